//! Operands, with the differences between generations decoded away.

use crate::float::Format;

/// Indices into the scalar register file, as gfx9 and gfx10 encode them.
pub mod sgpr {
    /// On gfx9 only; later generations have ordinary registers here.
    pub const FLAT_SCRATCH: u8 = 102;
    pub const VCC: u8 = 106;
    pub const TTMP: u8 = 108;
    pub const M0: u8 = 124;
    pub const EXEC: u8 = 126;
}

/// [`Operand::Vgpr`] numbers the accumulation registers from here.
pub const FIRST_AGPR: u16 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Sgpr(u8),
    Vgpr(u16),
    /// Reads as zero and ignores writes. Also stands for an operand that is absent or `off`.
    Null,
    /// An inline constant, expanded for its operand's type.
    Constant(u64),
    /// The dword after the instruction, likewise expanded.
    Literal(u64),
    Special(Special),
}

/// Read-only state that has an operand code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Special {
    SharedBase,
    SharedLimit,
    PrivateBase,
    PrivateLimit,
    VccIsZero,
    ExecIsZero,
    Scc,
}

impl Operand {
    /// The register `by` places further on. A constant's second dword is its high half.
    pub fn offset(self, by: u32) -> Self {
        match self {
            Self::Sgpr(index) => Self::Sgpr(index.wrapping_add(by as u8)),
            Self::Vgpr(index) => Self::Vgpr(index.wrapping_add(by as u16)),
            Self::Constant(bits) | Self::Literal(bits) => {
                Self::Constant(bits.unbounded_shr(by.saturating_mul(32)))
            }
            other => other,
        }
    }
}

/// What an instruction takes an operand to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    B16,
    B32,
    B64,
    /// Like `B64`, but a literal is sign-extended.
    I64,
    F16,
    Bf16,
    F32,
    F64,
    B16x2,
    F16x2,
    Bf16x2,
    /// A bit for each lane, in one SGPR or two.
    Mask,
    /// Not encoded: the lane's number.
    LaneId,
    /// Not encoded: the instruction's modifier bits, to which it gives a meaning of its own.
    Modifiers,
}

/// The inline float constants, from operand code 240 on. The last is 1/2π, as hardware has it.
pub const INLINE_FLOATS: [f64; 9] =
    [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, f64::from_bits(0x3fc4_5f30_6dc9_c882)];

impl Type {
    #[inline(always)]
    pub fn is_64_bit(self) -> bool {
        matches!(self, Self::B64 | Self::I64 | Self::F64)
    }

    pub fn is_16_bit(self) -> bool {
        matches!(self, Self::B16 | Self::F16 | Self::Bf16)
    }

    pub fn is_pair(self) -> bool {
        matches!(self, Self::B16x2 | Self::F16x2 | Self::Bf16x2)
    }

    pub fn dwords(self) -> u8 {
        1 + u8::from(self.is_64_bit())
    }

    /// The format of a type that the float mode governs.
    #[inline(always)]
    pub fn float_format(self) -> Option<Format> {
        match self {
            Self::F16 => Some(Format::F16),
            Self::F32 => Some(Format::F32),
            Self::F64 => Some(Format::F64),
            _ => None,
        }
    }

    /// The bits of an inline float constant. Even 16-bit integer operands get a single's.
    pub fn inline_float(self, value: f64) -> u64 {
        match self {
            Self::F16 | Self::F16x2 => Format::F16.encode(value),
            Self::Bf16 | Self::Bf16x2 => Format::F32.encode(value) >> 16,
            Self::B64 | Self::I64 | Self::F64 => value.to_bits(),
            _ => Format::F32.encode(value),
        }
    }

    /// The value of a 32-bit literal.
    pub fn literal(self, word: u32) -> u64 {
        match self {
            Self::F64 => u64::from(word) << 32,
            Self::I64 => word as i32 as u64,
            _ => word.into(),
        }
    }
}
