//! Everything that differs between GPU generations, in one table.

#![allow(clippy::inconsistent_digit_grouping)]

use crate::code::Processor;
use amdgpu_pm4::Family;
use core::ops::RangeInclusive;

const KIB: u32 = 1024;

/// What the runtime must know about a chip and cannot read from the driver.
#[derive(Debug)]
pub(crate) struct Generation {
    /// The `gfx_target_version`s that the row covers.
    versions: RangeInclusive<u32>,
    /// Decides the packet and register layouts.
    pub family: Family,
    /// The vector registers of a compute unit (linux: kfd_queue.c). Drivers that do not publish
    /// the save area's size disagree about some chips, so each figure is tried in turn (Q5).
    pub vgpr_bytes_per_cu: &'static [u32],
    /// Whether an AQL queue takes an end-of-pipe buffer (Q4; libhsakmt: queues.c).
    pub end_of_pipe_buffer: bool,
    /// Chips with the same value share their instruction encodings and kernel ABI, as LLVM's generic
    /// targets show.
    instruction_set: u32,
}

const fn row(versions: RangeInclusive<u32>, family: Family, vgprs: &'static [u32]) -> Generation {
    let instruction_set =
        if matches!(family, Family::Gfx9) { 9_04 } else { *versions.start() / 1_00_00 };
    Generation {
        versions,
        family,
        vgpr_bytes_per_cu: vgprs,
        end_of_pipe_buffer: true,
        instruction_set,
    }
}

// Versions are grouped as major, minor and stepping.
static GENERATIONS: [Generation; 9] = [
    // gfx90a
    Generation { instruction_set: 9_00, ..row(9_00_10..=9_00_10, Family::Gfx9, &[512 * KIB]) },
    // gfx942, gfx950
    Generation { end_of_pipe_buffer: false, ..row(9_04_02..=9_04_02, Family::Gfx9, &[512 * KIB]) },
    row(9_05_00..=9_05_00, Family::Gfx9, &[512 * KIB]),
    // gfx10.3
    row(10_03_00..=10_03_06, Family::Gfx10, &[256 * KIB]),
    // gfx11.0
    row(11_00_00..=11_00_01, Family::Gfx11, &[384 * KIB]),
    row(11_00_02..=11_00_03, Family::Gfx11, &[256 * KIB]),
    // gfx11.5
    row(11_05_01..=11_05_01, Family::Gfx11, &[384 * KIB, 256 * KIB]),
    row(11_05_00..=11_05_03, Family::Gfx11, &[256 * KIB]),
    // gfx12.0
    row(12_00_00..=12_00_01, Family::Gfx12, &[384 * KIB]),
];

impl Generation {
    /// The first row that covers a chip.
    pub fn of(gfx_target_version: u32) -> Option<&'static Self> {
        GENERATIONS.iter().find(|row| row.versions.contains(&gfx_target_version))
    }

    /// Whether a chip of this generation may be given the code of `other`.
    pub fn runs_code_of(&self, other: Processor) -> bool {
        let row = other.version().and_then(|[major, minor, stepping]| {
            Self::of(major * 1_00_00 + minor * 1_00 + stepping)
        });
        row.is_some_and(|row| row.instruction_set == self.instruction_set)
    }
}
