//! The shapes of the matrix instructions, WMMA and MFMA, read from their mnemonics.

use amdgpu_pm4::Family;

use super::convert::eight_bit_format;
use crate::float::Format;
use crate::operand::Type;
use crate::{Arch, WaveSize};

/// `blocks` products of a `size`×`depth` matrix A and a `depth`×`size` matrix B, each added to C.
#[derive(Clone, Copy)]
pub struct Matrix {
    pub family: MatrixFamily,
    pub size: usize,
    pub depth: usize,
    pub blocks: usize,
    pub factors: [Element; 2],
    pub sum: Element,
    /// What inline constants are taken to be.
    pub source_types: [Type; 3],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MatrixFamily {
    Mfma,
    /// Every 16 lanes hold all of A and B, and each element of C has a register to itself.
    Wmma11,
    /// A and B are spread over the wave, and C is packed.
    Wmma12,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Element {
    Float(Format),
    /// A single of which only ten mantissa bits count.
    Xf32,
    /// Of this many bits. WMMA's `neg` bits say whether it is signed.
    Integer(u32),
}

impl Element {
    fn named(arch: Arch, name: &str) -> Option<Self> {
        Some(match name {
            "f64" => Self::Float(Format::F64),
            "f32" => Self::Float(Format::F32),
            "f16" => Self::Float(Format::F16),
            "bf16" => Self::Float(Format::BF16),
            "xf32" => Self::Xf32,
            "i32" => Self::Integer(32),
            "i8" | "iu8" => Self::Integer(8),
            "iu4" => Self::Integer(4),
            _ => Self::Float(eight_bit_format(arch, name)?),
        })
    }

    pub fn bits(self) -> usize {
        match self {
            Self::Float(format) => format.width() as usize,
            Self::Xf32 => 32,
            Self::Integer(bits) => bits as usize,
        }
    }

    fn constant_type(self) -> Type {
        match self {
            Self::Float(Format::F64) => Type::F64,
            Self::Float(Format::F16) => Type::F16,
            Self::Float(Format::BF16) => Type::Bf16,
            _ => Type::B32,
        }
    }
}

impl Matrix {
    /// Reads names such as `mfma_f32_4x4x4_16b_f16`, or gfx90a's `mfma_f32_4x4x4f16`.
    pub fn named(arch: Arch, name: &str) -> Option<Self> {
        let mut words = name.split('_').skip(1);
        let sum = Element::named(arch, words.next()?)?;
        let (size, rest) = words.next()?.split_once('x')?;
        let (_, rest) = rest.split_once('x')?;
        let (depth, attached) = rest.split_at(rest.find(char::is_alphabetic).unwrap_or(rest.len()));
        let (size, depth): (usize, usize) = (size.parse().ok()?, depth.parse().ok()?);
        let words: Vec<&str> = words.chain([attached]).collect();
        let mut elements = words.iter().filter_map(|word| Element::named(arch, word));
        let a = elements.next()?;
        let factors = [a, elements.next().unwrap_or(a)];
        let blocks = if attached.is_empty() {
            words.iter().find_map(|word| word.strip_suffix('b')?.parse().ok()).unwrap_or(1)
        } else {
            // gfx90a leaves the count unsaid: it is whatever fills the source registers.
            let wide = matches!(attached, "f16" | "f64") || words.contains(&"1k");
            let bits_in_lane = if wide { 64 } else { 32 };
            64 * bits_in_lane / (size * depth * a.bits())
        };
        let family = match arch.family() {
            Family::Gfx11 => MatrixFamily::Wmma11,
            Family::Gfx12 => MatrixFamily::Wmma12,
            _ => MatrixFamily::Mfma,
        };
        let source_types = [a, factors[1], sum].map(Element::constant_type);
        Some(Self { family, size, depth, blocks, factors, sum, source_types })
    }

    /// Elements of A, or of B, in each lane.
    pub fn factors_in_lane(&self, wave_size: WaveSize) -> usize {
        match self.family {
            MatrixFamily::Wmma11 => self.depth,
            _ => self.size * self.depth * self.blocks / wave_size.lanes(),
        }
    }

    /// Elements of C in each lane.
    pub fn sums_in_lane(&self, wave_size: WaveSize) -> usize {
        self.size * self.size * self.blocks / wave_size.lanes()
    }

    /// The distance in bits between a lane's elements of C.
    pub fn sum_stride(&self) -> usize {
        if self.family == MatrixFamily::Wmma11 { 32 } else { self.sum.bits() }
    }

    /// The registers of A, B and C.
    pub fn dwords(&self, wave_size: WaveSize) -> [u8; 3] {
        let factor = self.factors_in_lane(wave_size) * self.factors[0].bits();
        let sum = self.sums_in_lane(wave_size) * self.sum_stride();
        [factor, factor, sum].map(|bits| bits.div_ceil(32) as u8)
    }
}
