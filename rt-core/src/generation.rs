//! Everything that differs between GPU generations, in one table.

#![allow(clippy::inconsistent_digit_grouping, reason = "major, minor and stepping")]

use crate::code::Processor;
use amdgpu_pm4::{Family, aql::Scope};
use core::ops::RangeInclusive;

const KIB: u32 = 1024;

/// What the runtime must know about a chip and cannot read from the driver.
#[derive(Debug)]
pub(crate) struct Generation {
    /// The `gfx_target_version`s that the row covers.
    versions: RangeInclusive<u32>,
    /// The versions whose code it may be told to run: those with its encodings and kernel ABI, as
    /// LLVM's generic targets show.
    runs: RangeInclusive<u32>,
    /// Decides the packet and register layouts.
    pub family: Family,
    /// The vector registers of a compute unit (linux: kfd_queue.c). Drivers that do not publish
    /// the save area's size disagree about some chips, so each figure is tried in turn (Q5).
    pub vgpr_bytes_per_cu: &'static [u32],
    /// Whether an AQL queue takes an end-of-pipe buffer (Q4; libhsakmt: queues.c).
    pub end_of_pipe_buffer: bool,
    /// What every kernel acquires. gfx12 caches coherent host memory (linux: gmc_v12_0.c), so AMD's
    /// runtime acquires from the system there (M9).
    pub kernel_acquire: Scope,
    /// Whether L2 may keep coherent host memory (M9). Of gfx942s, the APUs do (linux: gmc_v9_0.c).
    pub caches_host_memory: bool,
    /// Whether a grid's blocks meet in the global wave sync unit, rather than through atomics (Q23).
    pub gws_barrier: bool,
    /// Whether SDMA may only upload, and never wait. gfx90a's first engine has a RAS fault in the
    /// other direction, and its polls can end early (ROCr: amd_gpu_agent.cpp, amd_blit_sdma.cpp).
    pub sdma_only_uploads: bool,
    /// Whether the L2 cache snoops stores to the GPU's own memory, so that the CPU may write there,
    /// as AMD's runtime does for kernel arguments (M8, M10).
    pub snooped_vram: bool,
    /// Whether it has the image instructions (LLVM: `FeatureImageInsts`).
    pub images: bool,
    /// Whether an array with slices may have the linear filter (clr: hip_texture.cpp).
    pub filters_slices: bool,
    /// Built from `kernels/trap.s`.
    pub trap_handler: &'static [u8],
}

const GFX90A: Generation = Generation {
    versions: 9_00_10..=9_00_10,
    runs: 9_00_10..=9_00_10,
    family: Family::Gfx9,
    vgpr_bytes_per_cu: &[512 * KIB],
    end_of_pipe_buffer: true,
    kernel_acquire: Scope::Agent,
    caches_host_memory: false,
    gws_barrier: true,
    sdma_only_uploads: true,
    snooped_vram: false,
    images: true,
    filters_slices: false,
    trap_handler: include_bytes!("../kernels/trap-gfx90a.bin"),
};

const GFX950: Generation = Generation {
    versions: 9_05_00..=9_05_00,
    runs: 9_04_02..=9_05_00,
    caches_host_memory: true,
    gws_barrier: false,
    sdma_only_uploads: false,
    snooped_vram: true,
    images: false,
    trap_handler: include_bytes!("../kernels/trap-gfx9-4.bin"),
    ..GFX90A
};

const GFX942: Generation = Generation {
    versions: 9_04_02..=9_04_02,
    runs: 9_04_02..=9_04_02,
    end_of_pipe_buffer: false,
    ..GFX950
};

const GFX10_3: Generation = Generation {
    versions: 10_03_00..=10_03_06,
    runs: 10_03_00..=10_03_06,
    family: Family::Gfx10,
    vgpr_bytes_per_cu: &[256 * KIB],
    sdma_only_uploads: false,
    filters_slices: true,
    trap_handler: include_bytes!("../kernels/trap-gfx10-3.bin"),
    ..GFX90A
};

const GFX11: Generation = Generation {
    versions: 11_00_00..=11_00_03,
    runs: 11_00_00..=11_05_03,
    family: Family::Gfx11,
    gws_barrier: false,
    trap_handler: include_bytes!("../kernels/trap-gfx11.bin"),
    ..GFX10_3
};

const GFX12_0: Generation = Generation {
    versions: 12_00_00..=12_00_01,
    runs: 12_00_00..=12_00_01,
    family: Family::Gfx12,
    vgpr_bytes_per_cu: &[384 * KIB],
    end_of_pipe_buffer: true,
    kernel_acquire: Scope::System,
    caches_host_memory: true,
    gws_barrier: false,
    sdma_only_uploads: false,
    snooped_vram: false,
    images: true,
    filters_slices: true,
    trap_handler: include_bytes!("../kernels/trap-gfx12.bin"),
};

/// The first row that covers a chip is its own.
static GENERATIONS: [Generation; 9] = [
    GFX90A,
    GFX942,
    GFX950,
    GFX10_3,
    Generation { versions: 11_00_00..=11_00_01, vgpr_bytes_per_cu: &[384 * KIB], ..GFX11 },
    GFX11,
    Generation {
        versions: 11_05_01..=11_05_01,
        vgpr_bytes_per_cu: &[384 * KIB, 256 * KIB],
        ..GFX11
    },
    Generation { versions: 11_05_00..=11_05_03, ..GFX11 },
    GFX12_0,
];

impl Generation {
    pub fn of(gfx_target_version: u32) -> Option<&'static Self> {
        GENERATIONS.iter().find(|row| row.versions.contains(&gfx_target_version))
    }

    /// Whether a chip of this generation may be given the code of `other`.
    pub fn runs_code_of(&self, other: Processor) -> bool {
        let number = |[major, minor, stepping]: [u32; 3]| major * 1_00_00 + minor * 1_00 + stepping;
        other.version().is_some_and(|version| self.runs.contains(&number(version)))
    }
}
