//! An instruction's bits, and the operands that they encode.

use amdgpu_pm4::Family;

use super::Result;
use crate::operand::{FIRST_AGPR, INLINE_FLOATS, Operand, Special, Type, sgpr};
use crate::{Arch, DecodeError, Instruction};

/// The operand code of the literal that follows an instruction.
pub const LITERAL: u32 = 255;

/// The operand code of v0.
pub const FIRST_VGPR: u32 = 256;

pub struct Reader {
    pub arch: Arch,
    pub family: Family,
    bits: u128,
    available: usize,
    /// The size of the encoding proper, after which a literal or an extension may come.
    fixed_size: u8,
    pub size: u8,
    pub register_ends: [u16; 2],
}

impl Reader {
    pub fn new(arch: Arch, bytes: &[u8]) -> Result<Self> {
        let available = bytes.len().min(Instruction::MAX_SIZE);
        let mut padded = [0; 16];
        padded[..available].copy_from_slice(&bytes[..available]);
        let (family, bits) = (arch.family(), u128::from_le_bytes(padded));
        let mut reader =
            Self { arch, family, bits, available, fixed_size: 0, size: 0, register_ends: [0; 2] };
        reader.need(4)?;
        Ok(reader)
    }

    pub fn need(&mut self, fixed_size: u8) -> Result<()> {
        (self.fixed_size, self.size) = (fixed_size, fixed_size);
        if usize::from(fixed_size) <= self.available { Ok(()) } else { Err(DecodeError::Truncated) }
    }

    /// Takes in the dword after the encoding, and returns the position of its first bit.
    pub fn extra_dword(&mut self) -> Result<u32> {
        self.size = self.fixed_size + 4;
        if usize::from(self.size) > self.available {
            return Err(DecodeError::Truncated);
        }
        Ok(u32::from(self.fixed_size) * 8)
    }

    pub fn invalid(&self) -> DecodeError {
        DecodeError::Invalid { arch: self.arch, word: self.bits as u32 }
    }

    pub fn field(&self, high: u32, low: u32) -> u32 {
        (self.bits >> low & ((1 << (high - low + 1)) - 1)) as u32
    }

    /// A field of at most eight bits.
    pub fn byte(&self, high: u32, low: u32) -> u8 {
        self.field(high, low) as u8
    }

    pub fn signed(&self, high: u32, low: u32) -> i32 {
        let unused = 31 - (high - low);
        (self.field(high, low) << unused) as i32 >> unused
    }

    pub fn flag(&self, bit: u32) -> bool {
        self.field(bit, bit) == 1
    }

    /// Notes the use of `dwords` vector registers from `index`.
    pub fn vgpr(&mut self, index: u32, dwords: u8, accumulator: bool) -> u16 {
        if dwords > 0 {
            let end = &mut self.register_ends[usize::from(accumulator)];
            *end = (index as u16 + u16::from(dwords)).max(*end);
        }
        index as u16 + if accumulator { FIRST_AGPR } else { 0 }
    }

    /// A 7-bit scalar register code.
    pub fn sgpr(&self, code: u32) -> Operand {
        // gfx11 swapped the codes of M0 and null.
        match (code, self.family >= Family::Gfx11) {
            (124, true) | (125, false) => Operand::Null,
            (125, true) => Operand::Sgpr(sgpr::M0),
            _ => Operand::Sgpr(code as u8 & 0x7f),
        }
    }

    /// A 9-bit source code.
    pub fn source(&mut self, code: u32, of: Type, dwords: u8) -> Result<Operand> {
        Ok(match code {
            0..128 => self.sgpr(code),
            128..=192 => Operand::Constant((code - 128).into()),
            193..=208 => Operand::Constant((192 - i64::from(code)) as u64),
            235 => Operand::Special(Special::SharedBase),
            236 => Operand::Special(Special::SharedLimit),
            237 => Operand::Special(Special::PrivateBase),
            238 => Operand::Special(Special::PrivateLimit),
            240..=248 => Operand::Constant(of.inline_float(INLINE_FLOATS[code as usize - 240])),
            251 => Operand::Special(Special::VccIsZero),
            252 => Operand::Special(Special::ExecIsZero),
            253 => Operand::Special(Special::Scc),
            // gfx9 has no literal after an encoding of two dwords.
            LITERAL if self.family > Family::Gfx9 || self.fixed_size == 4 => {
                let at = self.extra_dword()?;
                Operand::Literal(of.literal(self.field(at + 31, at)))
            }
            FIRST_VGPR.. => Operand::Vgpr(self.vgpr(code - FIRST_VGPR, dwords, false)),
            _ => return Err(self.invalid()),
        })
    }
}
