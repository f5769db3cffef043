//! Floating-point lane operations.
//!
//! Hardware's reciprocals, roots and transcendentals are approximations good to about 1 ulp.
//! These are correctly rounded or nearly so, which is within that promise but not bit for bit.

use std::f64::consts::{LN_2, TAU};

use super::kernel::{LaneOp, lanes};
use super::values::Value;
use crate::float::{F16, Float, Format, Rounding, power_of_two, product_terms};

pub fn named(name: &str) -> Option<LaneOp> {
    particular(name).or_else(|| match name.rsplit_once('_')? {
        (stem, "f16") => of_any_width::<F16>(stem),
        (stem, "f32") => of_any_width::<f32>(stem),
        (stem, "f64") => of_any_width::<f64>(stem),
        _ => None,
    })
}

fn of_any_width<T: Float + Value>(stem: &str) -> Option<LaneOp> {
    arithmetic::<T>(stem).or_else(|| selection::<T>(stem)).or_else(|| function::<T>(stem))
}

fn arithmetic<T: Float + Value>(stem: &str) -> Option<LaneOp> {
    Some(match stem {
        "add" => lanes(|a: T, b: T| T::from_host(a.host() + b.host()))
            .or_rounding(|a: T, b: T| [a.wide(), 1.0, b.wide()]),
        "sub" => lanes(|a: T, b: T| T::from_host(a.host() - b.host()))
            .or_rounding(|a: T, b: T| [a.wide(), 1.0, -b.wide()]),
        "subrev" => lanes(|a: T, b: T| T::from_host(b.host() - a.host()))
            .or_rounding(|a: T, b: T| [b.wide(), 1.0, -a.wide()]),
        "mul" => lanes(|a: T, b: T| T::from_host(a.host() * b.host()))
            .or_rounding(|a: T, b: T| product_terms(a.wide(), b.wide())),
        "fma" => lanes(T::fma).or_rounding(|a: T, b: T, c: T| [a.wide(), b.wide(), c.wide()]),
        "div_fixup" | "div_fixup_legacy" => lanes(division_fixup::<T>),
        "floor" => lanes(|a: T| T::narrow(a.wide().floor())),
        "ceil" => lanes(|a: T| T::narrow(a.wide().ceil())),
        "trunc" => lanes(|a: T| T::narrow(a.wide().trunc())),
        "rndne" => lanes(|a: T| T::narrow(a.wide().round_ties_even())),
        "rcp" | "rcp_iflag" => lanes(|a: T| approximation(a, f64::recip)),
        "sqrt" => lanes(|a: T| approximation(a, f64::sqrt)),
        "exp" => lanes(|a: T| approximation(a, exp2)),
        "rsq" => lanes(|a: T| approximation(a, |a| a.sqrt().recip())),
        _ => return None,
    })
}

/// Functions that do not vectorise, and so can share one loop.
fn function<T: Float + Value>(stem: &str) -> Option<LaneOp> {
    let function: fn(T) -> T = match stem {
        "log" => |a| approximation(a, f64::log2),
        "sin" => |a| T::narrow(sine_of_turns(a.wide())),
        "cos" => |a| T::narrow(sine_of_turns(0.25 - (a.wide() - a.wide().round()).abs())),
        "frexp_mant" => |a| T::narrow(libm::frexp(a.wide()).0),
        "fract" => |a| {
            let below_one = T::with_bits(T::narrow(1.0).bits() - 1);
            let fraction = T::narrow(a.wide() - a.wide().floor());
            if fraction.wide() == 1.0 { below_one } else { fraction }
        },
        _ => return None,
    };
    Some(lanes(function))
}

fn selection<T: Float + Value>(stem: &str) -> Option<LaneOp> {
    let (stem, nans) = match stem.strip_suffix("_num") {
        Some(stem) => (stem, Nans::Ignored),
        None if stem.contains("imum") => (stem, Nans::Win),
        None => (stem, Nans::SignallingWin),
    };
    let [min, max] = [false, true].map(|greater| Extreme { greater, nans });
    let one = |only: Extreme| lanes(move |a: T, b: T| only.of(a, b));
    let two =
        |first: Extreme, then: Extreme| lanes(move |a: T, b: T, c: T| then.of(first.of(a, b), c));
    Some(match stem {
        "min" | "minimum" => one(min),
        "max" | "maximum" => one(max),
        "min3" | "minimum3" => two(min, min),
        "max3" | "maximum3" => two(max, max),
        "minmax" | "minimummaximum" => two(min, max),
        "maxmin" | "maximumminimum" => two(max, min),
        "med3" => lanes(move |a: T, b: T, c: T| {
            let (low, high) = (min.of(a, b), max.of(a, b));
            if a.nan() | b.nan() | c.nan() { min.of(low, c) } else { max.of(low, min.of(high, c)) }
        }),
        _ => return None,
    })
}

fn particular(name: &str) -> Option<LaneOp> {
    // DirectX 9's rule: zero times anything is zero.
    let annuls = |a: f32, b: f32| a == 0.0 || b == 0.0;
    Some(match name {
        "mad_f32" => lanes(unfused::<f32>),
        "mad_f16" | "mad_legacy_f16" => lanes(unfused::<F16>),
        "fma_legacy_f16" => arithmetic::<F16>("fma")?,
        "mul_dx9_zero_f32" | "mul_legacy_f32" => {
            lanes(move |a: f32, b: f32| if annuls(a, b) { 0.0 } else { a * b })
        }
        // For lighting (RDNA3 ISA, V_MULLIT_F32). A NaN fails both comparisons.
        "mullit_f32" => lanes(move |a: f32, b: f32, c: f32| match b > f32::MIN && c > 0.0 {
            true if annuls(a, b) => 0.0,
            true => a * b,
            false => f32::MIN,
        }),
        "fma_dx9_zero_f32" | "fma_legacy_f32" => {
            lanes(move |a: f32, b: f32, c: f32| if annuls(a, b) { c } else { a.mul_add(b, c) })
        }

        "ldexp_f16" => scaling::<F16, i16>(),
        "ldexp_f32" => scaling::<f32, i32>(),
        "ldexp_f64" => lanes(libm::ldexp),
        "frexp_exp_i16_f16" => lanes(|a: F16| libm::frexp(a.wide()).1 as i16),
        "frexp_exp_i32_f32" => lanes(|a: f32| libm::frexp(a.wide()).1),
        "frexp_exp_i32_f64" => lanes(|a: f64| libm::frexp(a).1),
        "trig_preop_f64" => lanes(two_over_pi_segment),

        "div_scale_f32" => lanes(division_scale::<f32, 64>),
        "div_scale_f64" => lanes(division_scale::<f64, 128>),
        "div_fmas_f32" => lanes(division_fma::<f32, 64>).keeping_denormals(),
        "div_fmas_f64" => lanes(division_fma::<f64, 128>).keeping_denormals(),

        "cubeid_f32" | "cubesc_f32" | "cubetc_f32" | "cubema_f32" => {
            let part = ["id", "sc", "tc", "ma"].iter().position(|part| name.contains(part))?;
            lanes(move |x, y, z| cube_face(x, y, z)[part])
        }
        _ => return None,
    })
}

/// `ldexp`, for the types whose every result a double holds exactly.
fn scaling<T: Float + Value, E: Value + Into<i32>>() -> LaneOp {
    let factor = |by: E| power_of_two(by.into().clamp(-400, 400));
    lanes(move |a: T, by: E| T::narrow(a.wide() * factor(by)))
        .or_rounding(move |a: T, by: E| product_terms(a.wide(), factor(by)))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Nans {
    /// IEEE 754-2019's `minimumNumber`.
    Ignored,
    /// IEEE 754-2008's `minNum`.
    SignallingWin,
    /// IEEE 754-2019's `minimum`.
    Win,
}

/// A minimum or a maximum, in which -0 is less than +0.
#[derive(Clone, Copy)]
pub struct Extreme {
    greater: bool,
    nans: Nans,
}

impl Extreme {
    pub const MIN: Self = Self { greater: false, nans: Nans::Ignored };
    pub const MAX: Self = Self { greater: true, nans: Nans::Ignored };

    #[inline(always)]
    pub fn of<T: Float>(self, a: T, b: T) -> T {
        let wins = |x: T| {
            x.nan() & (self.nans == Nans::Win) | x.signalling() & (self.nans != Nans::Ignored)
        };
        let a_is_less = (a.wide() < b.wide()) | a.negative() & !b.negative();
        let number = if b.nan() | !a.nan() & (a_is_less != self.greater) { a } else { b };
        let nan = if wins(b) & !wins(a) { b } else { a };
        if wins(a) | wins(b) | a.nan() & b.nan() { nan.quieted() } else { number }
    }
}

/// The single-precision approximations know no denormals, whatever the mode.
#[inline(always)]
fn approximation<T: Float>(a: T, function: impl Fn(f64) -> f64) -> T {
    let flush = |x: T| if T::FORMAT == Format::F32 { x.flushed() } else { x };
    flush(T::narrow(function(flush(a).wide())))
}

/// `v_mad` rounds its product, and knows no denormals.
#[inline(always)]
fn unfused<T: Float>(a: T, b: T, c: T) -> T {
    let product = T::narrow(a.flushed().wide() * b.flushed().wide()).flushed();
    T::narrow(product.wide() + c.flushed().wide()).flushed()
}

/// `2^power` to 13 digits, within the range of a single. libm's would not vectorise.
#[inline(always)]
fn exp2(power: f64) -> f64 {
    const SHIFTER: f64 = (3u64 << 51) as f64;
    let power = power.clamp(-200.0, 200.0);
    // The sum's low bits are the nearest integer.
    let shifted = power + SHIFTER;
    let rest = (power - (shifted - SHIFTER)) * LN_2;
    let mut series = 1.0;
    for term in [11.0, 10.0, 9.0, 8.0, 7.0, 6.0, 5.0, 4.0, 3.0, 2.0, 1.0] {
        series = 1.0 + series * (rest * (1.0 / term));
    }
    series * f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52)
}

fn sine_of_turns(turns: f64) -> f64 {
    if turns == 0.0 {
        return turns;
    }
    // Folding into a quarter turn either way makes the zeros exact.
    let turns = turns - turns.round();
    let folded = if turns.abs() > 0.25 { 0.5f64.copysign(turns) - turns } else { turns };
    (folded * TAU).sin()
}

/// Scales `value`, which is one of the other two, so that Newton's method meets no denormal. The
/// mask says that only one of them was scaled, which [`division_fma`] must undo.
fn division_scale<T: Float, const STEP: i32>(value: T, divisor: T, dividend: T) -> (T, bool) {
    let (v, d, n) = (value.wide(), divisor.wide(), dividend.wide());
    let (huge_gap, tiny_exponent) = if T::FORMAT == Format::F32 { (96, 23) } else { (768, 53) };
    let gap = dividend.exponent() - divisor.exponent();
    let lopsided = gap.abs() >= huge_gap;
    let only = |scaled: f64, by: i32| if v == scaled { by } else { 0 };
    let reciprocal_is_denormal = divisor.exponent() >= 2 * T::FORMAT.bias - 1;
    let by = match (reciprocal_is_denormal, lopsided) {
        _ if n == 0.0 || d == 0.0 => return (T::narrow(f64::NAN), lopsided),
        _ if gap >= huge_gap => only(d, STEP),
        _ if divisor.exponent() == 0 => STEP,
        (true, true) => only(d, -STEP),
        (true, false) => -STEP,
        (false, true) => only(n, STEP),
        _ if dividend.exponent() <= tiny_exponent => STEP,
        _ => 0,
    };
    (T::narrow(v * power_of_two(by)), lopsided)
}

#[inline(always)]
fn division_fma<T: Float, const STEP: i32>(a: T, b: T, quotient: T, lopsided: bool) -> T {
    if !lopsided {
        return a.fma(b, quotient);
    }
    let scale = if quotient.exponent() > T::FORMAT.bias { STEP } else { -STEP };
    T::narrow(T::FORMAT.fused([a, b, quotient].map(T::wide), scale, Rounding::NearestEven))
}

#[inline(always)]
fn division_fixup<T: Float>(quotient: T, divisor: T, dividend: T) -> T {
    let (sign, infinity) = (T::FORMAT.sign_bit(), T::FORMAT.exponent_mask());
    let (n, d) = (dividend.bits() & !sign, divisor.bits() & !sign);
    let vanishing = -T::FORMAT.bias - T::FORMAT.mantissa_bits as i32;
    let vanishes =
        (d == infinity) | (n == 0) | (dividend.exponent() - divisor.exponent() < vanishing);
    // A quotient that is NaN means that the iteration overflowed.
    let magnitude = if vanishes { 0 } else { (quotient.bits() & !sign).min(infinity) };
    let magnitude = if (d == 0) | (n == infinity) { infinity } else { magnitude };
    let number = T::with_bits(magnitude | (dividend.bits() ^ divisor.bits()) & sign);
    let is_undefined = (n == d) & ((n == 0) | (n == infinity));
    let nan = if divisor.nan() { divisor } else { T::with_bits(sign | infinity) };
    let nan = if dividend.nan() { dividend } else { nan };
    if dividend.nan() | divisor.nan() | is_undefined { nan.quieted() } else { number }
}

/// The first 1201 bits of 2/π.
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9_836e_4e44_1529,
    0xfc27_57d1_f534_ddc0,
    0xdb62_9599_3c43_9041,
    0xfe51_63ab_debb_c561,
    0xb724_6e3a_424d_d2e0,
    0x0649_2eea_09d1_921c,
    0xfe1d_eb1c_b129_a73e,
    0xe882_35f5_2ebb_4484,
    0xe99c_7026_b45f_7e41,
    0x3991_d639_8353_39f4,
    0x9c84_5f8b_bdf9_283b,
    0x1ff8_97ff_de05_980f,
    0xef2f_118b_5a0a_6d1f,
    0x6d36_7ecf_27cb_09b7,
    0x4f46_3f66_9e5f_ea2d,
    0x7527_bac7_ebe5_f17b,
    0x3d07_39f7_8a52_92ea,
    0x6bfb_5fb1_1f8d_5d08,
    0x5603_3046_fc7b_0000,
];

/// The 53 bits of 2/π that step `segment` of the Payne-Hanek reduction of `angle` needs.
fn two_over_pi_segment(angle: f64, segment: u32) -> f64 {
    let skipped = (segment % 32 * 53) as i32 + (angle.exponent() - 1077).max(0);
    let word = |i: i32| u128::from(TWO_OVER_PI.get(i as usize).copied().unwrap_or(0));
    let window = (word(skipped / 64) << 64 | word(skipped / 64 + 1)) << (skipped % 64);
    let rescale = if angle.exponent() >= 1968 { 128 } else { 0 };
    libm::ldexp((window >> (128 - 53)) as f64, rescale - 53 - skipped)
}

/// A direction's cube-map face, its two coordinates there, and twice its major axis.
fn cube_face(x: f32, y: f32, z: f32) -> [f32; 4] {
    if z.abs() >= x.abs() && z.abs() >= y.abs() {
        if z < 0.0 { [5.0, -x, -y, 2.0 * z] } else { [4.0, x, -y, 2.0 * z] }
    } else if y.abs() >= x.abs() {
        if y < 0.0 { [3.0, x, -z, 2.0 * y] } else { [2.0, x, z, 2.0 * y] }
    } else if x < 0.0 {
        [1.0, z, -y, 2.0 * x]
    } else {
        [0.0, -z, -y, 2.0 * x]
    }
}
