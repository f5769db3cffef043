//! Instructions that move data between lanes.

use amdgpu_pm4::Family;

use super::pass::{Field, Source};
use super::{Core, Result};
use crate::instruction::{Dpp, DppPattern, Lds, Modifiers, Vector, has};
use crate::lanes::{LANES, Row, lanes_where, vectorised};
use crate::operand::Operand;
use crate::semantics::{CrossLane, LdsOp};
use crate::wave::active_halves;
use crate::{ErrorKind, WaveSize};

/// A register's value in every lane of a wave.
type Column = [u32; 64];

fn is_set(mask: u64, lane: usize) -> bool {
    mask >> lane & 1 == 1
}

impl DppPattern {
    /// The lane from which `lane` takes its value, if there is one.
    fn source(self, lane: usize) -> Option<usize> {
        let (row, column) = (lane & !15, lane % 16);
        let in_row = |column: usize| (column < 16).then(|| row + column);
        match self {
            Self::Eight(lanes) => Some(lane & !7 | lanes as usize >> (lane % 8 * 3) & 7),
            Self::Quad(lanes) => Some(lane & !3 | usize::from(lanes) >> (lane % 4 * 2) & 3),
            Self::RowShiftLeft(by) => in_row(column + usize::from(by)),
            Self::RowShiftRight(by) => in_row(column.wrapping_sub(by.into())),
            Self::RowRotateRight(by) => in_row(column.wrapping_sub(by.into()) % 16),
            Self::WaveShiftLeft => (lane < 63).then_some(lane + 1),
            Self::WaveRotateLeft => Some((lane + 1) % 64),
            Self::WaveShiftRight => lane.checked_sub(1),
            Self::WaveRotateRight => Some((lane + 63) % 64),
            Self::RowMirror => Some(lane ^ 15),
            Self::RowHalfMirror => Some(lane ^ 7),
            Self::RowBroadcast15 => row.checked_sub(1),
            Self::RowBroadcast31 => (lane >= 32).then_some(31),
            Self::RowShare(column) => in_row(column.into()),
            Self::RowXor(mask) => Some(lane ^ usize::from(mask)),
        }
    }
}

/// What a [`Dpp`] does to each lane.
#[derive(Clone)]
pub struct Permutation {
    from: [u8; 64],
    /// The lanes that have a source, and those that the row and bank masks let write.
    sourced: u64,
    enabled: u64,
    dpp: Dpp,
}

impl Permutation {
    pub fn new(dpp: Dpp) -> Self {
        let mask = |test: &dyn Fn(usize) -> bool| (0..64).map(|l| u64::from(test(l)) << l).sum();
        Self {
            from: std::array::from_fn(|lane| dpp.pattern.source(lane).unwrap_or(0) as u8),
            sourced: mask(&|lane| dpp.pattern.source(lane).is_some()),
            enabled: mask(&|lane| has(dpp.row_mask, lane / 16) && has(dpp.bank_mask, lane / 4 % 4)),
            dpp,
        }
    }
}

/// The lane from which `ds_swizzle_b32` with this offset takes `lane`'s value.
fn swizzle_source(offset: usize, lane: usize) -> usize {
    let (low, middle, high) = (offset & 31, offset >> 5 & 31, offset >> 10 & 31);
    let within_32 = match offset >> 12 {
        // The shuffle of a fast Fourier transform.
        0xe.. => usize::from((lane as u8).reverse_bits() >> 3) >> low.count_ones() | lane & low,
        0xc.. => {
            let by = if high & 1 == 1 { 32 - middle } else { middle };
            lane & low | (lane + by) & !low
        }
        0x8.. => lane & !3 | offset >> (lane % 4 * 2) & 3,
        _ => (lane & low | middle) ^ high,
    };
    lane & 32 | within_32 & 31
}

impl Core<'_, '_> {
    fn lanes(&self) -> std::ops::Range<usize> {
        0..self.wave.size.lanes()
    }

    #[inline(always)]
    fn column(&self, register: u16) -> Column {
        let mut column = [0; 64];
        column[..LANES].copy_from_slice(&self.wave.vgprs.row(0, register).0);
        if self.wave.size == WaveSize::Wave64 {
            column[LANES..].copy_from_slice(&self.wave.vgprs.row(1, register).0);
        }
        column
    }

    /// As [`Self::column`], with zero in each lane but the `readable`.
    #[inline(always)]
    fn masked_column(&self, register: u16, readable: u64) -> Column {
        let mut column = [0; 64];
        for (half, lanes) in active_halves(readable) {
            let mut row = Row::default();
            row.merge(self.wave.vgprs.row(half, register), lanes, u32::MAX);
            column.as_chunks_mut().0[half] = row.0;
        }
        column
    }

    /// Sets each active lane for which `value` has one.
    #[inline(always)]
    fn fill(&mut self, register: u16, value: impl Fn(usize) -> Option<u32>) {
        for (half, active) in active_halves(self.wave.exec()) {
            let register = self.wave.vgprs.row_mut(half, register);
            let mut row = *register;
            row.update(|lane, old| value(LANES * half + lane).unwrap_or(old));
            register.merge(&row, active, u32::MAX);
        }
    }

    /// Latches the permuted source, and returns the lanes that are to write.
    #[inline(always)]
    pub(super) fn permute(&mut self, permutation: &Permutation, source: &Source) -> u64 {
        let Permutation { from, sourced, enabled, dpp } = permutation;
        let exec = self.wave.exec();
        let Operand::Vgpr(register) = source.operand else { return exec };
        let readable = if dpp.fetch_inactive { self.wave.every_lane } else { exec };
        let mut found = 0;
        for (half, _) in active_halves(exec) {
            let from = |lane: usize| usize::from(from[(LANES * half + lane) % 64]) % 64;
            let mut lanes = (sourced >> (32 * half)) as u32;
            if readable != self.wave.every_lane {
                lanes &= lanes_where(|lane| is_set(readable, from(lane)));
            }
            found |= u64::from(lanes) << (32 * half);
            for dword in 0..source.of.dwords() {
                let column = self.column(register + u16::from(dword));
                let latch = &mut self.latches.permuted[half][usize::from(dword)];
                latch.update(|lane, _| column[from(lane)]);
                latch.merge(&Row::default(), !lanes, u32::MAX);
            }
        }
        exec & enabled & if dpp.bound_control { u64::MAX } else { found }
    }

    pub(super) fn cross_lane(&mut self, op: CrossLane, vector: &Vector) -> Result {
        let exec = self.wave.exec();
        let [source, second, third, _] = vector.sources;
        let chosen_lane = self.read(second) as usize % self.wave.size.lanes();
        let op_sel = |index| has(vector.modifiers.op_sel, index);
        match (op, vector.dst, source) {
            (CrossLane::ReadLane, dst, Operand::Vgpr(source)) => {
                self.write(dst, self.wave.vgprs.lane(source, chosen_lane).into(), false);
            }
            (CrossLane::ReadFirstLane, dst, Operand::Vgpr(source)) => {
                let first = exec.trailing_zeros() as usize % 64;
                self.write(dst, self.wave.vgprs.lane(source, first).into(), false);
            }
            (CrossLane::WriteLane, Operand::Vgpr(dst), source) => {
                *self.wave.vgprs.lane_mut(dst, chosen_lane) = self.read(source) as u32;
            }
            (CrossLane::Permute16 { across }, Operand::Vgpr(dst), Operand::Vgpr(source)) => {
                let selectors = self.read(third) << 32 | self.read(second) & 0xffff_ffff;
                let (column, fetch_inactive, bound_control) =
                    (self.column(source), op_sel(0), op_sel(1));
                self.fill(dst, |lane| {
                    let row = lane & !15 ^ if across { 16 } else { 0 };
                    let from = row | (selectors >> (lane % 16 * 4)) as usize & 15;
                    let readable = fetch_inactive || is_set(exec, from);
                    if readable { Some(column[from]) } else { bound_control.then_some(0) }
                });
            }
            (CrossLane::Permute64, ..) if self.wave.size == WaveSize::Wave32 => {}
            (CrossLane::Permute64, Operand::Vgpr(dst), Operand::Vgpr(source)) => {
                let column = self.column(source);
                self.fill(dst, |lane| Some(column[lane ^ 32]));
            }
            (CrossLane::SwapRows(row), Operand::Vgpr(dst), Operand::Vgpr(source)) => {
                let (of_dst, of_source) = (self.column(dst), self.column(source));
                self.fill(dst, |lane| (lane & row != 0).then_some(of_source[lane ^ row]));
                self.fill(source, |lane| (lane & row == 0).then_some(of_dst[lane ^ row]));
            }
            (CrossLane::Swap(of), Operand::Vgpr(dst), Operand::Vgpr(source)) => {
                let field =
                    |index| if of.is_16_bit() { Field::half(op_sel(index)) } else { Field::WHOLE };
                let a = (dst, field(Modifiers::DST), self.column(dst));
                let b = (source, field(0), self.column(source));
                for ((to, to_field, _), (_, from_field, from)) in [(a, b), (b, a)] {
                    let old = self.column(to);
                    self.fill(to, |lane| {
                        let moved = from[lane] >> from_field.shift << to_field.shift;
                        Some(old[lane] & !to_field.mask() | moved & to_field.mask())
                    });
                }
            }
            _ => {
                let name = vector.opcode.stem();
                return Err(ErrorKind::IllegalInstruction(format!("{name} needs a VGPR source")));
            }
        }
        Ok(())
    }

    /// The swizzle and the two permutes, which use the LDS crossbar but no LDS. An inactive lane
    /// reads as zero.
    #[inline(never)]
    pub(super) fn crossbar(&mut self, lds: &Lds) {
        vectorised(
            #[inline(always)]
            || self.cross(lds),
        );
    }

    #[inline(always)]
    fn cross(&mut self, lds: &Lds) {
        let exec = self.wave.exec();
        let addresses = self.column(lds.address);
        // Only gfx9 and gfx12 reach across the halves of a wave64.
        let span = match self.dispatch.arch.family() {
            Family::Gfx9 | Family::Gfx12 => self.wave.size.lanes(),
            _ => 32,
        };
        let named = |lane: usize| {
            lane & !(span - 1)
                | (addresses[lane % 64].wrapping_add(lds.offset.into()) / 4) as usize & (span - 1)
        };
        match lds.op {
            LdsOp::Swizzle => {
                let data = self.masked_column(lds.address, exec);
                self.fill(lds.dst, |lane| Some(data[swizzle_source(lds.offset.into(), lane)]));
            }
            LdsOp::BackwardPermute => {
                let data = self.masked_column(lds.data[0], exec);
                self.fill(lds.dst, |lane| Some(data[named(lane) % 64]));
            }
            _ => {
                let (data, mut received) = (self.column(lds.data[0]), [0; 64]);
                for lane in self.lanes().filter(|&lane| is_set(exec, lane)) {
                    received[named(lane)] = data[lane];
                }
                self.fill(lds.dst, |lane| Some(received[lane]));
            }
        }
    }
}
