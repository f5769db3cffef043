//! Halves, singles and doubles as lane operations see them.

use std::num::FpCategory;
use std::ops::{Add, Mul, Sub};

use super::Format;

/// An IEEE half, as its bits.
#[derive(Clone, Copy)]
pub struct F16(pub u16);

/// These work in 32-bit lanes, and with selects for branches, so that they vectorise well.
impl F16 {
    /// The difference between a single's exponent field and a half's, in place.
    const REBIAS: u32 = (127 - 15) << 23;
    const LEAST_NORMAL: f32 = 1.0 / 16384.0;

    #[inline(always)]
    pub fn to_f32(self) -> f32 {
        let bits = u32::from(self.0);
        let aligned = (bits & 0x7fff) << 13;
        let normal = aligned + Self::REBIAS;
        let denormal = f32::from_bits(normal + (1 << 23)) - Self::LEAST_NORMAL;
        let finite = if (aligned as i32) < 1 << 23 { denormal.to_bits() } else { normal };
        let special = if aligned as i32 >= 0x1f << 23 { 0xff << 23 } else { 0 };
        f32::from_bits(finite | special | (bits & 0x8000) << 16)
    }

    /// The nearest half, ties to even.
    #[inline(always)]
    pub fn from_f32(value: f32) -> Self {
        let bits = value.to_bits();
        let magnitude = if value.abs() < 65536.0 { value.abs() } else { 65536.0 };
        let least_exponent = Self::LEAST_NORMAL.to_bits();
        let exponent = (magnitude.to_bits() & 0xff << 23).max(least_exponent);
        // As in `Format::encode`, the host rounds for us.
        let shifter = f32::from_bits(exponent + (13 << 23));
        let significand = (magnitude + shifter).to_bits() - shifter.to_bits();
        let rounded = ((exponent - least_exponent) >> 13) + significand;
        let payload = if value.is_nan() { 0x200 | bits >> 13 & 0x1ff } else { 0 };
        Self((rounded | payload | bits >> 16 & 0x8000) as u16)
    }
}

/// What the three IEEE types share. A double holds enough bits that computing a sum, product,
/// quotient or root in it and then narrowing rounds correctly.
pub trait Float: Copy {
    const FORMAT: Format;

    /// The narrowest host type in which a sum or product, once narrowed, is correctly rounded.
    type Host: Add<Output = Self::Host> + Sub<Output = Self::Host> + Mul<Output = Self::Host>;

    fn host(self) -> Self::Host;

    fn from_host(value: Self::Host) -> Self;

    fn bits(self) -> u64;

    fn with_bits(bits: u64) -> Self;

    fn fma(self, b: Self, c: Self) -> Self;

    fn wide(self) -> f64;

    fn narrow(value: f64) -> Self;

    #[inline(always)]
    fn negative(self) -> bool {
        self.bits() & Self::FORMAT.sign_bit() != 0
    }

    /// The exponent field, with its bias.
    #[inline(always)]
    fn exponent(self) -> i32 {
        ((self.bits() & Self::FORMAT.exponent_mask()) >> Self::FORMAT.mantissa_bits) as i32
    }

    #[inline(always)]
    fn category(self) -> FpCategory {
        match self.bits() & (Self::FORMAT.sign_bit() - 1) {
            0 => FpCategory::Zero,
            magnitude if magnitude < 1 << Self::FORMAT.mantissa_bits => FpCategory::Subnormal,
            magnitude if magnitude < Self::FORMAT.exponent_mask() => FpCategory::Normal,
            magnitude if magnitude == Self::FORMAT.exponent_mask() => FpCategory::Infinite,
            _ => FpCategory::Nan,
        }
    }

    #[inline(always)]
    fn nan(self) -> bool {
        self.bits() & (Self::FORMAT.sign_bit() - 1) > Self::FORMAT.exponent_mask()
    }

    #[inline(always)]
    fn signalling(self) -> bool {
        self.nan() & (self.bits() & Self::FORMAT.quiet_bit() == 0)
    }

    #[inline(always)]
    fn quieted(self) -> Self {
        Self::with_bits(self.bits() | Self::FORMAT.quiet_bit())
    }

    /// Zero in place of a denormal.
    #[inline(always)]
    fn flushed(self) -> Self {
        let sign = Self::with_bits(self.bits() & Self::FORMAT.sign_bit());
        if self.exponent() == 0 { sign } else { self }
    }
}

impl Float for F16 {
    const FORMAT: Format = Format::F16;
    type Host = f32;

    #[inline(always)]
    fn host(self) -> f32 {
        self.to_f32()
    }

    #[inline(always)]
    fn from_host(value: f32) -> Self {
        Self::from_f32(value)
    }

    #[inline(always)]
    fn wide(self) -> f64 {
        self.to_f32().into()
    }

    /// The bits that a single lacks stay as a sticky last bit, so only the second step rounds.
    #[inline(always)]
    fn narrow(value: f64) -> Self {
        const DROPPED: u64 = (1 << 29) - 1;
        let bits = value.to_bits();
        Self::from_f32(f64::from_bits((bits | ((bits & DROPPED) + DROPPED)) & !DROPPED) as f32)
    }

    #[inline(always)]
    fn bits(self) -> u64 {
        self.0.into()
    }

    #[inline(always)]
    fn with_bits(bits: u64) -> Self {
        Self(bits as u16)
    }

    #[inline(always)]
    fn fma(self, b: Self, c: Self) -> Self {
        Self::narrow(f64::from(self.to_f32() * b.to_f32()) + c.wide())
    }
}

macro_rules! host_float {
    ($float:ty, $format:expr) => {
        impl Float for $float {
            const FORMAT: Format = $format;
            type Host = Self;

            #[inline(always)]
            fn host(self) -> Self {
                self
            }

            #[inline(always)]
            fn from_host(value: Self) -> Self {
                value
            }

            #[inline(always)]
            fn bits(self) -> u64 {
                self.to_bits().into()
            }

            #[inline(always)]
            fn with_bits(bits: u64) -> Self {
                Self::from_bits(bits as _)
            }

            #[inline(always)]
            fn fma(self, b: Self, c: Self) -> Self {
                self.mul_add(b, c)
            }

            #[inline(always)]
            fn wide(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn narrow(value: f64) -> Self {
                value as Self
            }
        }
    };
}
host_float!(f32, Format::F32);
host_float!(f64, Format::F64);
