//! Instructions that move data between lanes.

use super::pass::{Field, Source};
use super::{Core, Result};
use crate::arch::Generation;
use crate::instruction::{Dpp, DppPattern, Lds, Modifiers, Vector, has};
use crate::lanes::Row;
use crate::operand::Operand;
use crate::semantics::{CrossLane, LdsOp};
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

    fn column(&self, register: u16) -> Column {
        let mut column = [0; 64];
        for (half, lanes) in column.chunks_mut(32).take(self.wave.size.halves()).enumerate() {
            lanes.copy_from_slice(&self.wave.vgprs.row(half, register).0);
        }
        column
    }

    /// Sets each active lane for which `value` has one.
    fn fill(&mut self, register: u16, value: impl Fn(usize) -> Option<u32>) {
        let exec = self.wave.exec();
        for lane in self.lanes().filter(|&lane| is_set(exec, lane)) {
            if let Some(value) = value(lane) {
                *self.wave.vgprs.lane_mut(register, lane) = value;
            }
        }
    }

    /// Latches the permuted source, and returns the lanes that are to write.
    pub(super) fn permute(&mut self, dpp: Dpp, source: &Source) -> u64 {
        let exec = self.wave.exec();
        let Operand::Vgpr(register) = source.operand else { return exec };
        self.latches.permuted = [[Row::default(); 2]; 2];
        let mut writing = 0;
        for lane in self.lanes() {
            let from =
                dpp.pattern.source(lane).filter(|&from| dpp.fetch_inactive || is_set(exec, from));
            let enabled = has(dpp.row_mask, lane / 16) && has(dpp.bank_mask, lane / 4 % 4);
            writing |= u64::from(enabled && (from.is_some() || dpp.bound_control)) << lane;
            let Some(from) = from else { continue };
            for dword in 0..source.of.dwords() {
                let value = self.wave.vgprs.lane(register + u16::from(dword), from);
                self.latches.permuted[lane / 32][usize::from(dword)][lane % 32] = value;
            }
        }
        writing & exec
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
    pub(super) fn crossbar(&mut self, lds: &Lds) {
        let exec = self.wave.exec();
        let addresses = self.column(lds.address);
        // Only gfx9 and gfx12 reach across the halves of a wave64.
        let span = match self.dispatch.arch.generation() {
            Generation::Gfx9 | Generation::Gfx12 => self.wave.size.lanes(),
            _ => 32,
        };
        let named = |lane: usize| {
            lane & !(span - 1)
                | (addresses[lane].wrapping_add(lds.offset.into()) / 4) as usize & (span - 1)
        };
        let take =
            |column: &Column, from: usize| Some(if is_set(exec, from) { column[from] } else { 0 });
        match lds.op {
            LdsOp::Swizzle => {
                self.fill(lds.dst, |lane| {
                    take(&addresses, swizzle_source(lds.offset.into(), lane))
                });
            }
            LdsOp::BackwardPermute => {
                let data = self.column(lds.data[0]);
                self.fill(lds.dst, |lane| take(&data, named(lane)));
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
