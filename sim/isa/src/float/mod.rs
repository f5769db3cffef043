//! Floating-point formats and rounding modes that the host does not have.

mod types;

pub use types::{F16, Float};

/// A binary floating-point format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    exponent_bits: u32,
    pub mantissa_bits: u32,
    pub bias: i32,
    specials: Specials,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Specials {
    /// The top exponent holds infinity and the NaNs.
    Ieee,
    /// All ones is NaN, and there is no infinity.
    TopIsNan,
    /// Negative zero is NaN, and there is no infinity ("FNUZ").
    NegativeZeroIsNan,
}

impl Format {
    pub const F64: Self = Self::new(11, 52, 1023, Specials::Ieee);
    pub const F32: Self = Self::new(8, 23, 127, Specials::Ieee);
    pub const F16: Self = Self::new(5, 10, 15, Specials::Ieee);
    pub const BF16: Self = Self::new(8, 7, 127, Specials::Ieee);
    pub const FP8: Self = Self::new(4, 3, 7, Specials::TopIsNan);
    pub const BF8: Self = Self::new(5, 2, 15, Specials::Ieee);
    pub const FP8_FNUZ: Self = Self::new(4, 3, 8, Specials::NegativeZeroIsNan);
    pub const BF8_FNUZ: Self = Self::new(5, 2, 16, Specials::NegativeZeroIsNan);

    const fn new(exponent_bits: u32, mantissa_bits: u32, bias: i32, specials: Specials) -> Self {
        Self { exponent_bits, mantissa_bits, bias, specials }
    }

    pub const fn width(self) -> u32 {
        1 + self.exponent_bits + self.mantissa_bits
    }

    pub const fn sign_bit(self) -> u64 {
        1 << (self.width() - 1)
    }

    pub const fn exponent_mask(self) -> u64 {
        self.sign_bit() - (1 << self.mantissa_bits)
    }

    pub const fn quiet_bit(self) -> u64 {
        1 << (self.mantissa_bits - 1)
    }

    /// The value of `bits`. Selects stand in for branches, so that lane loops vectorise.
    #[inline(always)]
    pub fn decode(self, bits: u64) -> f64 {
        match self {
            Self::F64 => return f64::from_bits(bits),
            Self::F32 => return f32::from_bits(bits as u32).into(),
            _ => {}
        }
        let magnitude = bits & (self.sign_bit() - 1);
        let negative = bits & self.sign_bit() != 0;
        let aligned = magnitude << (52 - self.mantissa_bits);
        let normal = f64::from_bits(aligned + (((1023 - self.bias) as u64) << 52));
        let denormal = 2.0 * normal - power_of_two(1 - self.bias);
        let finite = if magnitude >> self.mantissa_bits == 0 { denormal } else { normal };
        let value = match self.specials {
            Specials::Ieee if magnitude >= self.exponent_mask() => {
                f64::from_bits(aligned | Self::F64.exponent_mask())
            }
            Specials::TopIsNan if magnitude == self.sign_bit() - 1 => f64::NAN,
            Specials::NegativeZeroIsNan if magnitude == 0 && negative => f64::NAN,
            _ => finite,
        };
        if negative { -value } else { value }
    }

    /// The bits of the nearest value, ties to even. Overflow gives infinity, or NaN without one.
    #[inline(always)]
    pub fn encode(self, value: f64) -> u64 {
        match self {
            Self::F64 => return value.to_bits(),
            Self::F32 => return (value as f32).to_bits().into(),
            _ => {}
        }
        let too_large = power_of_two(self.bias + 3);
        let magnitude = if value.abs() < too_large { value.abs() } else { too_large };
        let least_exponent = (1024 - self.bias) as u64;
        let exponent = (magnitude.to_bits() >> 52).max(least_exponent);
        // The sum's last bit has the weight of the result's last bit, so the host rounds for us.
        let shifter = f64::from_bits((exponent + 52 - u64::from(self.mantissa_bits)) << 52);
        let significand = (magnitude + shifter).to_bits() - shifter.to_bits();
        let rounded = ((exponent - least_exponent) << self.mantissa_bits) + significand;
        let sign = if value.is_sign_negative() { self.sign_bit() } else { 0 };
        match self.specials {
            Specials::Ieee if value.is_nan() => {
                let payload = value.to_bits() >> (52 - self.mantissa_bits);
                sign | self.exponent_mask() | self.quiet_bit() | payload & (self.quiet_bit() - 1)
            }
            Specials::Ieee => sign | rounded.min(self.exponent_mask()),
            Specials::TopIsNan => sign | rounded.min(self.sign_bit() - 1),
            Specials::NegativeZeroIsNan if rounded == 0 => 0,
            Specials::NegativeZeroIsNan => sign | rounded.min(self.sign_bit()),
        }
    }

    /// `(a * b + c) * 2^scale`, rounded once to this IEEE format.
    pub fn fused(self, [a, b, c]: [f64; 3], scale: i32, rounding: Rounding) -> f64 {
        if !(a.is_finite() && b.is_finite() && c.is_finite()) {
            return a.mul_add(b, c);
        }
        let (product, addend) = (Exact::new(a).times(Exact::new(b)), Exact::new(c));
        let mut sum = product.plus(addend);
        if sum.significand == 0 {
            let cancelled = product.negative != addend.negative;
            let negative = if cancelled { rounding == Rounding::Down } else { addend.negative };
            return if negative { -0.0 } else { 0.0 };
        }
        sum.exponent += scale;
        self.round(sum.normalised(), rounding)
    }

    fn round(self, exact: Exact, rounding: Rounding) -> f64 {
        let precision = self.mantissa_bits as i32;
        let unit = (exact.exponent + Exact::TOP_BIT).max(1 - self.bias) - precision;
        let dropped = (unit - exact.exponent).min(127) as u32;
        let (kept, rest) = (exact.significand >> dropped, exact.significand % (1 << dropped));
        let outward = rounding == if exact.negative { Rounding::Down } else { Rounding::Up };
        let carry = match rounding {
            Rounding::NearestEven => rest + (kept & 1) > 1 << (dropped - 1),
            _ => outward && rest != 0,
        };
        let largest = self.decode(self.exponent_mask() - 1);
        let magnitude = match libm::ldexp((kept + u128::from(carry)) as f64, unit) {
            magnitude if magnitude <= largest => magnitude,
            _ if outward || rounding == Rounding::NearestEven => f64::INFINITY,
            _ => largest,
        };
        if exact.negative { -magnitude } else { magnitude }
    }
}

/// The terms for [`Format::fused`] that give `a * b`, with the right sign of zero in every mode.
pub fn product_terms(a: f64, b: f64) -> [f64; 3] {
    [a, b, 0f64.copysign(a * b)]
}

/// `2^exponent`, for a normal result.
#[inline(always)]
pub fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// A rounding mode, numbered as in the MODE register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    NearestEven,
    Up,
    Down,
    TowardZero,
}

/// `significand * 2^exponent`, with room for the product of two doubles.
#[derive(Clone, Copy)]
struct Exact {
    negative: bool,
    significand: u128,
    exponent: i32,
}

impl Exact {
    const TOP_BIT: i32 = 124;

    fn new(value: f64) -> Self {
        let (fraction, exponent) = libm::frexp(value.abs());
        let significand = ((fraction * power_of_two(53)) as u64).into();
        Self { negative: value.is_sign_negative(), significand, exponent: exponent - 53 }
    }

    fn times(self, other: Self) -> Self {
        Self {
            negative: self.negative != other.negative,
            significand: self.significand * other.significand,
            exponent: self.exponent + other.exponent,
        }
    }

    /// Bits that fall off the end stay as a sticky last bit, which is all that rounding needs.
    fn with_exponent(self, exponent: i32) -> Self {
        let significand = match exponent - self.exponent {
            left @ ..=0 => self.significand << -left,
            right => {
                let right = right.min(127);
                self.significand >> right | u128::from(!self.significand.is_multiple_of(1 << right))
            }
        };
        Self { significand, exponent, ..self }
    }

    fn normalised(self) -> Self {
        self.with_exponent(self.exponent + self.significand.ilog2() as i32 - Self::TOP_BIT)
    }

    fn plus(self, other: Self) -> Self {
        if self.significand == 0 || other.significand == 0 {
            return if self.significand == 0 { other } else { self };
        }
        let terms = [self.normalised(), other.normalised()];
        let exponent = terms[0].exponent.max(terms[1].exponent);
        let signed = |term: Self| {
            let significand = term.with_exponent(exponent).significand as i128;
            if term.negative { -significand } else { significand }
        };
        let sum = signed(terms[0]) + signed(terms[1]);
        Self { negative: sum < 0, significand: sum.unsigned_abs(), exponent }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sixteen_bit_formats_agree_with_the_half_crate() {
        let same = |a: f64, b: f64| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
        for bits in 0..=u16::MAX {
            assert!(same(Format::F16.decode(bits.into()), half::f16::from_bits(bits).to_f64()));
            assert!(same(F16(bits).wide(), half::f16::from_bits(bits).to_f64()));
            assert!(same(Format::BF16.decode(bits.into()), half::bf16::from_bits(bits).to_f64()));
            for low in [0, 1, 0x0fff, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001] {
                let value = f32::from_bits(u32::from(bits) << 16 | low);
                let expected =
                    [half::f16::from_f32(value).to_bits(), half::bf16::from_f32(value).to_bits()];
                let found = [Format::F16, Format::BF16].map(|f| f.encode(value.into()) as u16);
                assert_eq!(found, expected, "{value:e}");
                assert_eq!(F16::from_f32(value).0, expected[0], "{value:e}");
                let wide = f64::from(value);
                for near in [wide.next_down(), wide, wide.next_up()] {
                    assert_eq!(F16::narrow(near).bits(), Format::F16.encode(near), "{near:e}");
                }
            }
        }
    }

    #[test]
    fn eight_bit_formats_have_their_published_ranges() {
        for (format, largest, least) in [
            (Format::FP8, 448.0, -9),
            (Format::BF8, 57344.0, -16),
            (Format::FP8_FNUZ, 240.0, -10),
            (Format::BF8_FNUZ, 57344.0, -17),
        ] {
            let finite = (0..256).filter(|&bits| format.decode(bits).is_finite());
            assert!(finite.clone().all(|bits| format.encode(format.decode(bits)) == bits));
            assert_eq!(finite.map(|bits| format.decode(bits)).fold(0.0, f64::max), largest);
            assert_eq!(format.decode(1), power_of_two(least));
            assert!(!format.decode(format.encode(-2.0 * largest)).is_finite());
        }
    }

    #[test]
    fn fused_rounds_as_the_host_does_and_directed_modes_bracket_it() {
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..200_000 {
            let [a, b, c] = [(); 3].map(|()| f64::from_bits(random.u64(..)));
            let c = if round % 2 == 0 { c } else { -a * b * f64::from(random.u8(1..4)) };
            let nearest = a.mul_add(b, c);
            if nearest.is_nan() {
                continue;
            }
            let fused = |rounding| Format::F64.fused([a, b, c], 0, rounding);
            assert_eq!(fused(Rounding::NearestEven).to_bits(), nearest.to_bits());
            let (down, up) = (fused(Rounding::Down), fused(Rounding::Up));
            assert!((down == up || down.next_up() == up) && (nearest == down || nearest == up));
            assert_eq!(fused(Rounding::TowardZero).abs(), down.abs().min(up.abs()));
        }
    }
}
