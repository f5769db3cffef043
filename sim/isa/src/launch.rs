//! The state in which a wave starts, as "Initial Kernel Execution State" in LLVM's AMDGPU guide
//! describes it.

use amdgpu_pm4::Family;

use crate::lanes::{Row, vectorised};
use crate::operand::sgpr;
use crate::wave::{Mode, VgprFile, Wave, active_halves};
use crate::{Arch, Dispatch, DispatchError, WaveSize};

const MAX_WORK_ITEMS: u64 = 1024;

/// A wave's place in the dispatch.
#[derive(Clone, Copy)]
pub struct Place {
    pub workgroup: [u32; 3],
    /// The size of this workgroup, which at the grid's edge is partial.
    pub size: [u32; 3],
    pub wave: u32,
    pub scratch_slot: u32,
}

fn field(register: u32, low: u32, bits: u32) -> u32 {
    register >> low & ((1 << bits) - 1)
}

impl Dispatch {
    pub(crate) fn check(&self) -> Result<(), DispatchError> {
        let items = self.workgroup_size.iter().fold(1u64, |n, &size| n.saturating_mul(size.into()));
        let limit = if self.arch == Arch::Gfx950 { 160 << 10 } else { 64 << 10 };
        if !(1..=MAX_WORK_ITEMS).contains(&items) {
            Err(DispatchError::WorkgroupSize(self.workgroup_size))
        } else if self.lds_bytes > limit {
            Err(DispatchError::LdsSize { asked: self.lds_bytes, limit })
        } else if self.wave_size == WaveSize::Wave32 && !self.arch.has_wave32() {
            Err(DispatchError::Wave32(self.arch.name()))
        } else {
            Ok(())
        }
    }

    pub(crate) fn allocated_lds(&self) -> usize {
        self.lds_bytes.next_multiple_of(if self.arch == Arch::Gfx950 { 1280 } else { 512 }) as usize
    }

    pub(crate) fn allocate_wave(&self) -> Wave {
        let granules = field(self.rsrc1, 0, 6) as u16 + 1;
        let halves = self.wave_size.halves() as u16;
        // From gfx10.3 on, hardware allocates in larger steps than RSRC1 counts in.
        let (count, first_agpr) = match self.arch.family() {
            Family::Gfx9 => (granules * 8, (field(self.rsrc3, 0, 6) as u16 + 1) * 4),
            Family::Gfx10 => ((granules * 8).next_multiple_of(16) / halves, u16::MAX),
            _ => ((granules * 8).next_multiple_of(24) / halves, u16::MAX),
        };
        Wave::new(self.wave_size, VgprFile::new(self.wave_size, count, first_agpr))
    }

    pub(crate) fn launch(&self, wave: &mut Wave, place: Place) {
        (wave.pc, wave.ended, wave.slot) = (self.entry, false, place.scratch_slot);
        (wave.scc, wave.status, wave.barrier_signals, wave.barrier_waits) = (false, 0, 0, 0);
        wave.gws_wait = None;
        let (dx10_clamp, ieee) = (field(self.rsrc1, 21, 1), field(self.rsrc1, 23, 1));
        wave.mode = Mode(field(self.rsrc1, 12, 8) | dx10_clamp << 8 | ieee << 9);
        self.load_sgprs(wave, place);
        self.load_trap_registers(wave, place);
        vectorised(
            #[inline(always)]
            || self.load_work_item_ids(wave, place),
        );
    }

    fn load_sgprs(&self, wave: &mut Wave, place: Place) {
        let enabled = |bit| field(self.rsrc2, bit, 1) == 1;
        let user_count = field(self.rsrc2, 1, 5) | field(self.rsrc2, 27, 1) << 5;
        let user = self.user_sgprs.into_iter().take(user_count as usize);
        let ids = (7..).zip(place.workgroup).filter(|&(bit, _)| enabled(bit)).map(|(_, id)| id);
        let waves = place.size.iter().product::<u32>().div_ceil(self.wave_size.lanes() as u32);
        let info = u32::from(place.wave == 0) << 31 | place.wave << 20 | place.wave << 6 | waves;
        let scratch_offset = u64::from(place.scratch_slot) * u64::from(self.scratch.wave_bytes);
        let passes_offset = enabled(0) && !self.arch.has_architected_scratch();
        let values = (user.chain(ids))
            .chain(enabled(10).then_some(info))
            .chain(passes_offset.then_some(scratch_offset as u32));
        for (index, value) in (0..).zip(values) {
            wave.set_sgpr(index, value);
        }
        let architected = enabled(0) && self.arch.has_architected_scratch();
        wave.flat_scratch =
            if architected { self.scratch.base.wrapping_add(scratch_offset) } else { 0 };
        if self.arch.family() == Family::Gfx9 {
            wave.set_sgpr_pair(sgpr::FLAT_SCRATCH, wave.flat_scratch);
        }
    }

    /// The layouts are those that ROCr's trap handlers document.
    fn load_trap_registers(&self, wave: &mut Wave, place: Place) {
        let [x, y, z] = place.workgroup;
        let packet = field(self.packet_index, 0, 25);
        let ttmp6_to_11 = match self.arch {
            Arch::Gfx1201 => {
                [0, z << 16 | y & 0xffff, 1 << 30 | place.wave << 25 | packet, x, 0, 0]
            }
            Arch::Gfx942 | Arch::Gfx950 => [0, 0, x, y, z, packet << 6 | place.wave],
            _ => [packet, 0, x, y, z, place.wave],
        };
        for (index, value) in (sgpr::TTMP + 6..).zip(ttmp6_to_11) {
            wave.set_sgpr(index, value);
        }
    }

    #[inline(always)]
    fn load_work_item_ids(&self, wave: &mut Wave, place: Place) {
        let [width, height, depth] = place.size;
        let first = place.wave * self.wave_size.lanes() as u32;
        let lanes = (width * height * depth - first).min(self.wave_size.lanes() as u32);
        wave.set_sgpr_pair(sgpr::EXEC, u64::MAX >> (64 - lanes));
        let axes = field(self.rsrc2, 11, 2).min(2) as usize + 1;
        for (half, active) in active_halves(wave.exec()) {
            let [x, y, z] = work_item_ids(first + 32 * half as u32, width, height);
            if self.arch == Arch::Gfx1030 {
                for (register, coordinates) in (0..).zip(&[x, y, z][..axes]) {
                    wave.vgprs.row_mut(half, register).merge(coordinates, active, u32::MAX);
                }
            } else {
                let mut packed = x;
                packed.update(|l, x| field(x | y[l] << 10 | z[l] << 20, 0, 10 * axes as u32));
                wave.vgprs.row_mut(half, 0).merge(&packed, active, u32::MAX);
            }
        }
    }
}

/// The coordinates of 32 work-items, from the `first` of a workgroup on.
#[inline(always)]
fn work_item_ids(first: u32, width: u32, height: u32) -> [Row; 3] {
    // A multiplication stands in for a division, which would not vectorise. It is exact below 1,024.
    #[inline(always)]
    fn divide(row: &mut Row, by: u32) -> Row {
        let (reciprocal, mut quotients) = ((1u32 << 20).div_ceil(by), *row);
        quotients.update(|_, number| number.wrapping_mul(reciprocal) >> 20);
        row.update(|lane, number| number.wrapping_sub(quotients[lane] * by));
        quotients
    }
    let mut x = Row::default();
    x.update(|lane, _| first + lane as u32);
    let mut y = divide(&mut x, width);
    let z = divide(&mut y, height);
    [x, y, z]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_item_ids_are_exact_for_every_width() {
        for (width, first) in (1..=1024).flat_map(|w| (0..1024).step_by(32).map(move |f| (w, f))) {
            let [x, y, z] = work_item_ids(first, width, 3);
            for (lane, item) in (first..first + 32).enumerate() {
                let expected = [item % width, item / width % 3, item / width / 3];
                assert_eq!([x[lane], y[lane], z[lane]], expected);
            }
        }
    }
}
