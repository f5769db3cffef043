//! WMMA and MFMA. Register layouts are those of the "Matrix Arithmetic" chapters of AMD's guides.
//!
//! AMD does not say how narrow products are summed. Here they are summed as doubles and rounded
//! once. Singles and doubles are chains of fused multiply-adds, as documented.

use super::{Core, Result};
use crate::float::{F16, Float, Format};
use crate::instruction::{Modifiers, Vector, has};
use crate::lanes::{LANES, Row, each_lane, vectorised};
use crate::operand::Operand;
use crate::semantics::{Element, Matrix, MatrixFamily};
use crate::wiring::Rows;
use crate::{ErrorKind, WaveSize};

/// An element in each lane of half a wave.
type Values = [f64; LANES];

/// The elements of A and of B: for each place in a lane's registers, those of the whole wave.
pub type Factors = [Vec<[f64; 2 * LANES]>; 2];

impl Element {
    /// The elements in the low bits of each lane.
    #[inline(always)]
    fn decode(self, [low, high]: &Rows, signed: bool) -> Values {
        match self {
            Self::Float(Format::F64) => {
                each_lane(|l| f64::from_bits(u64::from(high[l]) << 32 | u64::from(low[l])))
            }
            Self::Float(Format::F32) => each_lane(|l| f32::from_bits(low[l]).into()),
            Self::Float(Format::F16) => each_lane(|l| F16(low[l] as u16).wide()),
            Self::Float(Format::BF16) => each_lane(|l| f32::from_bits(low[l] << 16).into()),
            Self::Float(format) => each_lane(|l| format.decode(low[l].into())),
            Self::Xf32 => each_lane(|l| f32::from_bits(low[l] & !0x1fff).into()),
            Self::Integer(width) => {
                let (unused, ones) = (32 - width, if signed { -1 } else { (1 << width) - 1 });
                each_lane(|l| ((low[l] << unused) as i32 >> unused & ones).into())
            }
        }
    }

    #[inline(always)]
    fn encode(self, values: &Values, clamp: bool) -> Rows {
        let low = match self {
            Self::Float(Format::F64) => {
                let dword = |shift: u32| Row(each_lane(|l| (values[l].to_bits() >> shift) as u32));
                return [dword(0), dword(32)];
            }
            Self::Float(Format::F32) => each_lane(|l| (values[l] as f32).to_bits()),
            Self::Float(Format::F16) => each_lane(|l| F16::narrow(values[l]).0.into()),
            Self::Float(format) => each_lane(|l| format.encode(values[l]) as u32),
            _ => {
                let [least, most] =
                    if clamp { [i32::MIN, i32::MAX].map(f64::from) } else { [f64::MIN, f64::MAX] };
                // The low bits of this sum are the integer's own.
                let shifter = (3u64 << 51) as f64;
                each_lane(|l| (values[l].clamp(least, most) + shifter).to_bits() as u32)
            }
        };
        [Row(low), Row::default()]
    }
}

impl Matrix {
    /// The block and row of `lane`'s `element` of C. Its column is `lane % size`.
    #[inline(always)]
    fn sum_position(&self, wave_size: WaveSize, lane: usize, element: usize) -> (usize, usize) {
        let doubles = self.sum == Element::Float(Format::F64);
        if doubles && self.size == 4 {
            return (lane / 4 % 4, lane / 16);
        }
        // Each group of `size` lanes holds a run of consecutive rows before the next takes over.
        let run_bits = match self.family {
            MatrixFamily::Mfma if !doubles => 2,
            MatrixFamily::Wmma12 => 3,
            _ => 0,
        };
        let size_bits = self.size.ilog2();
        let run = ((element >> run_bits) * wave_size.lanes() + lane) >> size_bits;
        let row = run << run_bits | element & ((1 << run_bits) - 1);
        (row >> size_bits, row & (self.size - 1))
    }
}

/// What a matrix instruction makes of its modifier bits.
#[derive(Default)]
struct Controls {
    signed: [bool; 2],
    /// For A and for B: whether to negate the even elements, and the odd.
    negate: [[bool; 2]; 2],
    negate_sum: bool,
    absolute_sum: bool,
    /// Sums of 16 bits are in the high halves of their registers.
    high_sums: bool,
    /// Of every `2^cbsz` blocks, all take their A from block `abid`.
    cbsz: u8,
    abid: u8,
    /// Picks the lanes that B is broadcast from.
    blgp: u8,
}

impl Controls {
    fn new(matrix: &Matrix, Modifiers { neg, abs, op_sel, .. }: Modifiers) -> Self {
        let (none, negate_sum) = (Self::default(), has(neg, 2));
        match (matrix.family, matrix.sum) {
            (MatrixFamily::Mfma, Element::Float(Format::F64)) => {
                Self { negate: [0, 1].map(|i| [has(neg, i); 2]), negate_sum, ..none }
            }
            (MatrixFamily::Mfma, _) => {
                Self { signed: [true; 2], cbsz: abs, abid: op_sel, blgp: neg, ..none }
            }
            (_, Element::Integer(_)) => Self { signed: [0, 1].map(|i| has(neg, i)), ..none },
            _ => Self {
                negate: [0, 1].map(|i| [has(neg, i), has(abs, i)]),
                negate_sum,
                absolute_sum: has(abs, 2),
                high_sums: has(op_sel, 2),
                ..none
            },
        }
    }

    fn block_of_a(&self, block: usize) -> usize {
        (block >> self.cbsz << self.cbsz) + (usize::from(self.abid) & ((1 << self.cbsz) - 1))
    }

    fn lane_of_b(&self, lane: usize) -> usize {
        match usize::from(self.blgp) {
            0 => lane,
            half @ (1 | 2) => (half - 1) * 32 + lane % 32,
            3 => (lane + 16) % 64,
            quarter => (quarter - 4) * 16 + lane % 16,
        }
    }
}

impl Core<'_, '_> {
    #[inline(never)]
    pub(super) fn matrix(&mut self, matrix: &Matrix, vector: &Vector) -> Result {
        let dst = self.check_matrix_operands(matrix, vector)?;
        vectorised(
            #[inline(always)]
            || self.multiply(matrix, vector, dst),
        );
        Ok(())
    }

    #[inline(always)]
    fn multiply(&mut self, matrix: &Matrix, vector: &Vector, dst: u16) {
        let (wave_size, controls) = (self.wave.size, Controls::new(matrix, vector.modifiers));
        for which in 0..2 {
            self.latch_factor(matrix, vector, which, &controls);
        }
        let padding = if controls.high_sums { matrix.sum_stride() - matrix.sum.bits() } else { 0 };
        let position = |element: usize| element * matrix.sum_stride() + padding;
        let (elements, halves) = (matrix.sums_in_lane(wave_size), wave_size.halves());
        // D may overlap C, so nothing is written until all is computed.
        let mut results = std::mem::take(&mut self.latches.sums);
        results.clear();
        for element in 0..elements {
            for half in 0..halves {
                let c = self.rows_at(vector.sources[2], half, position(element), matrix.sum);
                let mut sums = matrix.sum.decode(&c, true);
                if controls.absolute_sum {
                    sums = each_lane(|lane| sums[lane].abs());
                }
                if controls.negate_sum {
                    sums = each_lane(|lane| -sums[lane]);
                }
                let place = Place { matrix, controls: &controls, wave_size, half, element };
                place.accumulate(&self.latches.factors, &mut sums);
                results.push(matrix.sum.encode(&sums, vector.modifiers.clamp));
            }
        }
        for (index, [low, high]) in results.iter_mut().enumerate() {
            let (half, position) = (index % halves, position(index / halves));
            let (register, shift) = (dst + (position / 32) as u16, position % 32);
            let bits = u32::MAX >> (32 - matrix.sum.bits().min(32)) << shift;
            low.update(|_, value| value << shift);
            self.wave.vgprs.row_mut(half, register).merge(low, u32::MAX, bits);
            if matrix.sum.bits() == 64 {
                *self.wave.vgprs.row_mut(half, register + 1) = *high;
            }
        }
        self.latches.sums = results;
    }

    /// Returns D's first register. The operands' sizes depend on the wave's, so the decoder could
    /// not check them.
    fn check_matrix_operands(&self, matrix: &Matrix, vector: &Vector) -> Result<u16> {
        let [a, b, c, _] = vector.sources;
        let [factor, _, sum] = matrix.dwords(self.wave.size);
        let fits = |(operand, dwords)| match operand {
            Operand::Vgpr(first) => self.wave.vgprs.has_range(first, dwords),
            _ => true,
        };
        let all_fit = [(a, factor), (b, factor), (c, sum), (vector.dst, sum)].into_iter().all(fits);
        match vector.dst {
            _ if (matrix.family, self.wave.size) == (MatrixFamily::Wmma12, WaveSize::Wave64) => {
                Err(ErrorKind::UnknownInstruction(format!("{} in wave64", vector.opcode.stem())))
            }
            Operand::Vgpr(first) if all_fit => Ok(first),
            _ => Err(self.too_few_vgprs()),
        }
    }

    /// Decodes A, or B.
    #[inline(always)]
    fn latch_factor(
        &mut self,
        matrix: &Matrix,
        vector: &Vector,
        which: usize,
        controls: &Controls,
    ) {
        let (element, operand) = (matrix.factors[which], vector.sources[which]);
        let in_lane = matrix.factors_in_lane(self.wave.size);
        self.latches.factors[which].resize(in_lane, [0.0; _]);
        for index in 0..in_lane {
            for half in 0..self.wave.size.halves() {
                let rows = self.rows_at(operand, half, index * element.bits(), element);
                let mut values = element.decode(&rows, controls.signed[which]);
                if controls.negate[which][index % 2] {
                    values = each_lane(|lane| -values[lane]);
                }
                self.latches.factors[which][index].as_chunks_mut().0[half] = values;
            }
            if which == 1 && controls.blgp != 0 {
                let values = &mut self.latches.factors[which][index];
                *values = std::array::from_fn(|lane| values[controls.lane_of_b(lane)]);
            }
        }
    }

    /// The `element` at bit `position` of each lane's registers, with other bits above it.
    #[inline(always)]
    fn rows_at(&self, operand: Operand, half: usize, position: usize, element: Element) -> Rows {
        let Operand::Vgpr(first) = operand else {
            let bits = self.read(operand);
            return [Row::splat(bits as u32), Row::splat((bits >> 32) as u32)];
        };
        let register = first + (position / 32) as u16;
        let mut low = *self.wave.vgprs.row(half, register);
        low.update(|_, bits| bits >> (position % 32));
        [low, *self.wave.vgprs.row(half, register + u16::from(element.bits() == 64))]
    }
}

/// One element of C in each lane of half a wave.
struct Place<'a> {
    matrix: &'a Matrix,
    controls: &'a Controls,
    wave_size: WaveSize,
    half: usize,
    element: usize,
}

impl Place<'_> {
    /// Adds to each lane's sum the product of its row of A and its column of B.
    #[inline(always)]
    fn accumulate(&self, factors: &Factors, sums: &mut Values) {
        let single = |a: f64, b: f64, sum: f64| (a as f32).mul_add(b as f32, sum as f32).into();
        match (self.matrix.factors[0], self.matrix.size) {
            (Element::Float(Format::F32), 4) => self.chain::<4, 8>(factors, sums, single),
            (Element::Float(Format::F32), _) => self.chain::<16, 2>(factors, sums, single),
            (_, 4) => self.chain::<4, 8>(factors, sums, f64::mul_add),
            _ => self.chain::<16, 2>(factors, sums, f64::mul_add),
        }
    }

    /// Each of the `GROUPS` runs of `WIDTH` lanes has one row of A, and consecutive columns of B.
    #[inline(always)]
    fn chain<const WIDTH: usize, const GROUPS: usize>(
        &self,
        [a, b]: &Factors,
        sums: &mut Values,
        step: impl Fn(f64, f64, f64) -> f64,
    ) {
        let Matrix { size, depth, blocks, .. } = *self.matrix;
        let mut lines = [(0, 0); GROUPS];
        for (group, lines) in lines.iter_mut().enumerate() {
            let lane = LANES * self.half + WIDTH * group;
            let (block, row) = self.matrix.sum_position(self.wave_size, lane, self.element);
            // The counts are powers of two, and masks are far cheaper than divisions.
            let first_line = |block: usize| (block & (blocks - 1)) * size;
            let column = lane & (size - 1);
            *lines =
                (first_line(self.controls.block_of_a(block)) + row, first_line(block) + column);
        }
        let mut totals = *sums;
        // What one lane has no room for is in the lanes that follow.
        let (mut first_lane, mut done) = (0, 0);
        while done < depth {
            for (a, b) in a.iter().zip(b) {
                for (group, (row, column)) in lines.into_iter().enumerate() {
                    let (a, b) = (a[first_lane + row], &b[first_lane + column..][..WIDTH]);
                    for (total, &b) in totals[WIDTH * group..][..WIDTH].iter_mut().zip(b) {
                        *total = step(a, b, *total);
                    }
                }
            }
            (first_lane, done) = (first_lane + size * blocks, done + a.len());
        }
        *sums = totals;
    }
}
