//! Where an operation finds its sources and leaves its result, worked out when it is decoded.
//!
//! Registers, constants and the common modifiers all take one form here, so that running an
//! instruction takes no decision about them. A branch costs more than 32 lanes of arithmetic.

use crate::lanes::Row;
use crate::operand::{FIRST_AGPR, Operand};
use crate::wave::Wave;

/// A row of a half-wave's register file, in which some latches come before the VGPRs. A 64-bit
/// value takes the next row too.
#[derive(Clone, Copy)]
pub struct Slot(pub u16);

impl Slot {
    /// Two rows that are never written.
    pub const ZEROS: Self = Self(0);
    pub const FIRST_VGPR: Self = Self::result(2);

    /// The latch of one of four sources.
    pub const fn source(position: usize) -> Self {
        Self(2 + 2 * position as u16)
    }

    /// The latch of one of two results.
    pub const fn result(pass: usize) -> Self {
        Self::source(4 + pass)
    }

    /// `None` but for a VGPR. Where the AGPRs are depends on the dispatch.
    pub fn of(operand: Operand) -> Option<Self> {
        match operand {
            Operand::Vgpr(register @ ..FIRST_AGPR) => Some(Self(Self::FIRST_VGPR.0 + register)),
            _ => None,
        }
    }
}

/// A constant or an SGPR.
#[derive(Clone, Copy, Default)]
pub struct Uniform {
    constant: [u32; 2],
    sgpr: u8,
    /// For each dword, all ones if it comes from the SGPRs.
    from_sgpr: [i8; 2],
}

impl Uniform {
    /// The high dword is zero unless `wide`. `None` for any other kind of operand.
    pub fn of(operand: Operand, wide: bool) -> Option<Self> {
        let none = Self::default();
        Some(match operand {
            Operand::Sgpr(sgpr) => Self { sgpr, from_sgpr: [-1, -i8::from(wide)], ..none },
            Operand::Constant(bits) | Operand::Literal(bits) => {
                Self { constant: [bits as u32, if wide { (bits >> 32) as u32 } else { 0 }], ..none }
            }
            Operand::Null => none,
            Operand::Vgpr(_) | Operand::Special(_) => return None,
        })
    }

    #[inline(always)]
    pub fn dword(&self, wave: &Wave, index: usize) -> u32 {
        let register = wave.sgpr(self.sgpr.wrapping_add(index as u8));
        register & self.from_sgpr[index] as u32 | self.constant[index]
    }

    #[inline(always)]
    pub fn value(&self, wave: &Wave) -> u64 {
        u64::from(self.dword(wave, 1)) << 32 | u64::from(self.dword(wave, 0))
    }
}

/// A source is the OR of a row and a uniform value, one of which is zero.
#[derive(Clone, Copy)]
pub struct Input {
    pub slot: Slot,
    pub uniform: Uniform,
    /// Where a 16-bit value is in its dword.
    pub shift: u8,
    /// A float's sign bit, if it is to be cleared and if it is then to be flipped.
    pub clear: u32,
    pub flip: u32,
}

impl Input {
    pub fn plain(slot: Slot) -> Self {
        Self { slot, uniform: Uniform::default(), shift: 0, clear: 0, flip: 0 }
    }
}

#[derive(Clone, Copy)]
pub struct Output {
    pub slot: Slot,
    /// Where a 16-bit value goes in its dword, and the bits that it leaves alone.
    pub shift: u8,
    pub kept: u32,
}

impl Output {
    pub fn plain(slot: Slot) -> Self {
        Self { slot, shift: 0, kept: 0 }
    }
}

#[derive(Clone, Copy)]
pub struct Wiring {
    pub inputs: [Input; 4],
    pub output: Output,
}

/// The low and high dwords of a value.
pub type Rows = [Row; 2];
