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

/// MFMA's `blgp`: the lane whose B stands in for `lane`'s.
fn broadcast_lane(blgp: u8, lane: usize) -> usize {
    match blgp {
        0 => lane,
        1 | 2 => usize::from(blgp - 1) * 32 + lane % 32,
        3 => (lane + 16) % 64,
        _ => usize::from(blgp - 4) * 16 + lane % 16,
    }
}

impl Core<'_, '_> {
    pub(super) fn matrix(&mut self, matrix: &Matrix, vector: &Vector) -> Result {
        let (wave_size, modifiers) = (self.wave.size, vector.modifiers);
        let [a_dwords, b_dwords, sum_dwords] = matrix.dwords(wave_size);
        let [a, b, c, _] = vector.sources;
        for (operand, dwords) in
            [(a, a_dwords), (b, b_dwords), (c, sum_dwords), (vector.dst, sum_dwords)]
        {
            if matches!(operand, Operand::Vgpr(first) if !self.wave.vgprs.has_range(first, dwords))
            {
                return Err(self.too_few_vgprs());
            }
        }
        let (Operand::Vgpr(dst), false) =
            (vector.dst, matrix.family == MatrixFamily::Wmma12 && wave_size == WaveSize::Wave64)
        else {
            return Err(ErrorKind::UnknownInstruction(format!(
                "{} in wave64",
                vector.opcode.stem()
            )));
        };
        let mfma = matrix.family == MatrixFamily::Mfma;
        let doubles = matrix.sum == Element::Float(Format::F64);
        let broadcasts = mfma && !doubles;
        let [a, b] = [0, 1].map(|which| self.factor(matrix, vector, which, broadcasts));
        let (cbsz, abid) = if broadcasts { (modifiers.abs, modifiers.op_sel) } else { (0, 0) };
        let sum_offset = if !mfma && has(modifiers.op_sel, 2) {
            matrix.sum_stride() - matrix.sum.bits()
        } else {
            0
        };
        let position = |element: usize| element * matrix.sum_stride() + sum_offset;
        let singles = matrix.factors[0] == Element::Float(Format::F32);
        let elements = matrix.sums_in_lane(wave_size);
        let cells =
            || (0..wave_size.lanes()).flat_map(|lane| (0..elements).map(move |e| (lane, e)));
        let line = |block: usize, index: usize| {
            let start = (block % matrix.blocks * matrix.size + index) * matrix.depth;
            start..start + matrix.depth
        };
        let results: Vec<u64> = cells()
            .map(|(lane, element)| {
                let (block, row) = matrix.sum_position(wave_size, lane, element);
                let a_block = (block >> cbsz << cbsz) + usize::from(abid) % (1 << cbsz);
                let products =
                    a[line(a_block, row)].iter().zip(&b[line(block, lane % matrix.size)]);
                let mut sum =
                    matrix.sum.value(self.bits_at(c, lane, position(element), matrix.sum), true);
                if !broadcasts && !matches!(matrix.sum, Element::Integer(_)) {
                    sum = if !mfma && has(modifiers.abs, 2) { sum.abs() } else { sum };
                    sum = if has(modifiers.neg, 2) { -sum } else { sum };
                }
                let sum = products.fold(sum, |sum, (&a, &b)| match (singles, doubles) {
                    (true, _) => (a as f32).mul_add(b as f32, sum as f32).into(),
                    (_, true) => a.mul_add(b, sum),
                    _ => a * b + sum,
                });
                matrix.sum.encode(sum, modifiers.clamp)
            })
            .collect();
        for ((lane, element), bits) in cells().zip(results) {
            let (register, shift) = (dst + (position(element) / 32) as u16, position(element) % 32);
            let mask = u32::MAX >> (32 - matrix.sum.bits().min(32)) << shift;
            let cell = self.wave.vgprs.lane_mut(register, lane);
            *cell = *cell & !mask | (bits as u32) << shift & mask;
            if doubles {
                *self.wave.vgprs.lane_mut(register + 1, lane) = (bits >> 32) as u32;
            }
        }
        Ok(())
    }

    /// A's rows or B's columns, block after block.
    fn factor(&self, matrix: &Matrix, vector: &Vector, which: usize, broadcasts: bool) -> Vec<f64> {
        let Modifiers { neg, abs: neg_hi, .. } = vector.modifiers;
        let (element, mfma) = (matrix.factors[which], matrix.family == MatrixFamily::Mfma);
        let (lines, in_lane) =
            (matrix.size * matrix.blocks, matrix.factors_in_lane(self.wave.size));
        let cells = (0..lines).flat_map(|line| (0..matrix.depth).map(move |k| (line, k)));
        cells
            .map(|(line, k)| {
                let lane = k / in_lane * lines + line;
                let lane = if broadcasts && which == 1 { broadcast_lane(neg, lane) } else { lane };
                let bits = self.bits_at(
                    vector.sources[which],
                    lane,
                    k % in_lane * element.bits(),
                    element,
                );
                let value = element.value(bits, mfma || has(neg, which));
                let negated = has(if mfma || k % 2 == 0 { neg } else { neg_hi }, which);
                let float = !matches!(element, Element::Integer(_));
                if float && !broadcasts && negated { -value } else { value }
            })
            .collect()
    }

    /// The `element` at bit `position` of a lane's registers, with other bits above it.
    fn bits_at(&self, operand: Operand, lane: usize, position: usize, element: Element) -> u64 {
        let Operand::Vgpr(first) = operand else { return self.read(operand) };
        let dword =
            |n: usize| u64::from(self.wave.vgprs.lane(first + (position / 32 + n) as u16, lane));
        if element.bits() == 64 { dword(1) << 32 | dword(0) } else { dword(0) >> (position % 32) }
    }
}
