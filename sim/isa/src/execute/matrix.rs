//! WMMA and MFMA. Register layouts are those of the "Matrix Arithmetic" chapters of AMD's guides.
//!
//! AMD does not say how narrow products are summed. Here they are summed as doubles and rounded
//! once. Singles and doubles are chains of fused multiply-adds, as documented.

use super::{Core, Result};
use crate::float::Format;
use crate::instruction::{Modifiers, Vector, has};
use crate::operand::Operand;
use crate::semantics::{Element, Matrix, MatrixFamily};
use crate::{ErrorKind, WaveSize};

impl Element {
    fn value(self, bits: u64, signed: bool) -> f64 {
        match self {
            Self::Float(format) => format.decode(bits),
            Self::Xf32 => Format::F32.decode(bits & !0x1fff),
            Self::Integer(width) if signed => {
                ((bits << (64 - width)) as i64 >> (64 - width)) as f64
            }
            Self::Integer(width) => (bits & ((1 << width) - 1)) as f64,
        }
    }

    /// `sum` plus the dot product of `a` and `b`, which are of this type.
    fn accumulate(self, a: &[f64], b: &[f64], sum: f64) -> f64 {
        let pairs = a.iter().zip(b);
        match self {
            Self::Float(Format::F64) => pairs.fold(sum, |sum, (a, &b)| a.mul_add(b, sum)),
            Self::Float(Format::F32) => {
                pairs.fold(sum as f32, |sum, (&a, &b)| (a as f32).mul_add(b as f32, sum)).into()
            }
            _ => pairs.fold(sum, |sum, (a, b)| a * b + sum),
        }
    }

    fn encode(self, value: f64, clamp: bool) -> u64 {
        match self {
            Self::Float(format) => format.encode(value),
            _ if clamp => value as i32 as u64,
            _ => value as i64 as u64,
        }
    }
}

impl Matrix {
    /// The block and row of `lane`'s `element` of C. Its column is `lane % size`.
    fn sum_position(&self, wave_size: WaveSize, lane: usize, element: usize) -> (usize, usize) {
        let doubles = self.sum == Element::Float(Format::F64);
        if doubles && self.size == 4 {
            return (lane / 4 % 4, lane / 16);
        }
        // Each group of `size` lanes holds this many consecutive rows before the next takes over.
        let run = match self.family {
            MatrixFamily::Mfma if !doubles => 4,
            MatrixFamily::Wmma12 => 8,
            _ => 1,
        };
        let groups = wave_size.lanes() / self.size;
        let row = (element / run * groups + lane / self.size) * run + element % run;
        (row / self.size, row % self.size)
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
        (block >> self.cbsz << self.cbsz) + usize::from(self.abid) % (1 << self.cbsz)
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
    pub(super) fn matrix(&mut self, matrix: &Matrix, vector: &Vector) -> Result {
        let dst = self.check_matrix_operands(matrix, vector)?;
        let (wave_size, controls) = (self.wave.size, Controls::new(matrix, vector.modifiers));
        let [a, b] = [0, 1].map(|which| self.factor(matrix, vector, which, &controls));
        let line = |block: usize, index: usize| {
            let start = (block % matrix.blocks * matrix.size + index) * matrix.depth;
            start..start + matrix.depth
        };
        let padding = if controls.high_sums { matrix.sum_stride() - matrix.sum.bits() } else { 0 };
        // D may overlap the sources, so nothing is written until all is computed.
        let mut results = Vec::with_capacity(matrix.size * matrix.size * matrix.blocks);
        for lane in 0..wave_size.lanes() {
            for element in 0..matrix.sums_in_lane(wave_size) {
                let (block, row) = matrix.sum_position(wave_size, lane, element);
                let position = element * matrix.sum_stride() + padding;
                let c = matrix
                    .sum
                    .value(self.bits_at(vector.sources[2], lane, position, matrix.sum), true);
                let c = if controls.absolute_sum { c.abs() } else { c };
                let sum = matrix.factors[0].accumulate(
                    &a[line(controls.block_of_a(block), row)],
                    &b[line(block, lane % matrix.size)],
                    if controls.negate_sum { -c } else { c },
                );
                results.push((lane, position, matrix.sum.encode(sum, vector.modifiers.clamp)));
            }
        }
        for (lane, position, bits) in results {
            let (register, shift) = (dst + (position / 32) as u16, position % 32);
            let mask = u32::MAX >> (32 - matrix.sum.bits().min(32)) << shift;
            let cell = self.wave.vgprs.lane_mut(register, lane);
            *cell = *cell & !mask | (bits as u32) << shift & mask;
            if matrix.sum.bits() == 64 {
                *self.wave.vgprs.lane_mut(register + 1, lane) = (bits >> 32) as u32;
            }
        }
        Ok(())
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

    /// A's rows or B's columns, block after block.
    fn factor(
        &self,
        matrix: &Matrix,
        vector: &Vector,
        which: usize,
        controls: &Controls,
    ) -> Vec<f64> {
        let (element, operand) = (matrix.factors[which], vector.sources[which]);
        let lines = matrix.size * matrix.blocks;
        let in_lane = matrix.factors_in_lane(self.wave.size);
        let value = |line: usize, k: usize| {
            let lane = k / in_lane * lines + line;
            let lane = if which == 1 { controls.lane_of_b(lane) } else { lane };
            let bits = self.bits_at(operand, lane, k % in_lane * element.bits(), element);
            let value = element.value(bits, controls.signed[which]);
            if controls.negate[which][k % 2] { -value } else { value }
        };
        (0..lines).flat_map(|line| (0..matrix.depth).map(move |k| value(line, k))).collect()
    }

    /// The `element` at bit `position` of a lane's registers, with other bits above it.
    fn bits_at(&self, operand: Operand, lane: usize, position: usize, element: Element) -> u64 {
        let Operand::Vgpr(first) = operand else { return self.read(operand) };
        let dword =
            |n: usize| u64::from(self.wave.vgprs.lane(first + (position / 32 + n) as u16, lane));
        if element.bits() == 64 { dword(1) << 32 | dword(0) } else { dword(0) >> (position % 32) }
    }
}
