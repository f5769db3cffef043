//! Conversions and packing. Rust's casts from float to integer do as hardware does: they truncate,
//! saturate, and turn NaN into zero.

use super::kernel::{LaneOp, lanes};
use super::values::{Bf16, Value};
use crate::Arch;
use crate::float::{F16, Float, Format, product_terms};
use crate::instruction::Modifiers;

pub fn named(arch: Arch, name: &str) -> Option<LaneOp> {
    match name {
        "pack_b32_f16" => Some(lanes(|a: F16, b: F16| [a, b])),
        "sat_pk_u8_i16" => Some(lanes(|a: u32| {
            u16::from_le_bytes([a, a >> 16].map(|half| (half as i16).clamp(0, 255) as u8))
        })),
        _ => {
            let name = name.strip_prefix("cvt_")?;
            single(name).or_else(|| packing(name)).or_else(|| eight_bit(arch, name))
        }
    }
}

fn single(name: &str) -> Option<LaneOp> {
    fn to_float<A: Value, R: Float + Value>(
        exact: impl Fn(A) -> f64 + Copy + Send + Sync + 'static,
    ) -> LaneOp {
        lanes(move |a| R::narrow(exact(a))).or_rounding(move |a| product_terms(exact(a), 1.0))
    }
    Some(match name {
        "f16_f32" => lanes(F16::from_f32).or_rounding(|a: f32| product_terms(a.into(), 1.0)),
        "f16_i16" => to_float::<i16, F16>(f64::from),
        "f16_u16" => to_float::<u16, F16>(f64::from),
        "f32_f64" => to_float::<f64, f32>(f64::from),
        "f32_i32" => to_float::<i32, f32>(f64::from),
        "f32_u32" => to_float::<u32, f32>(f64::from),
        "f32_f16" => lanes(|a: F16| if a.nan() { a.quieted() } else { a }.to_f32()),
        "f32_bf16" => lanes(Bf16::to_f32),
        "f64_f32" => lanes(|a: f32| f64::from(a)),
        "f64_i32" => lanes(|a: i32| f64::from(a)),
        "f64_u32" => lanes(|a: u32| f64::from(a)),
        "f32_ubyte0" | "f32_ubyte1" | "f32_ubyte2" | "f32_ubyte3" => {
            let shift = 8 * name.strip_prefix("f32_ubyte")?.parse::<u32>().ok()?;
            lanes(move |a: u32| f32::from((a >> shift) as u8))
        }
        "off_f32_i4" => lanes(|a: i32| (a << 28 >> 28) as f32 / 16.0),

        "i16_f16" => lanes(|a: F16| a.wide() as i16),
        "u16_f16" => lanes(|a: F16| a.wide() as u16),
        "i32_f32" => lanes(truncate_signed),
        "u32_f32" => lanes(truncate_unsigned),
        "i32_f64" => lanes(|a: f64| a as i32),
        "u32_f64" => lanes(|a: f64| a as u32),
        "floor_i32_f32" | "flr_i32_f32" => lanes(|a: f32| a.floor() as i32),
        "nearest_i32_f32" | "rpi_i32_f32" => lanes(|a: f32| (a.wide() + 0.5).floor() as i32),
        "norm_i16_f16" => lanes(signed_norm::<F16>),
        "norm_u16_f16" => lanes(unsigned_norm::<F16>),
        "i32_i16" => lanes(|a: i16| i32::from(a)),
        "u32_u16" => lanes(|a: u16| u32::from(a)),
        _ => return None,
    })
}

fn packing(name: &str) -> Option<LaneOp> {
    fn pair<A: Value>(convert: fn(A) -> u16) -> LaneOp {
        lanes(move |a: A, b: A| [convert(a), convert(b)])
    }
    Some(match name.strip_prefix("pk")?.trim_start_matches('_') {
        "rtz_f16_f32" => lanes(|a: f32, b: f32| [half_toward_zero(a), half_toward_zero(b)]),
        "f16_f32" => lanes(|a: f32, b: f32| [F16::from_f32(a).0, F16::from_f32(b).0]),
        "bf16_f32" => pair(|a: f32| Bf16::from_f32(a).0),
        "i16_f32" => pair(|a: f32| a as i16 as u16),
        "u16_f32" => pair(|a: f32| a as u16),
        "i16_i32" => pair(|a: i32| a.clamp(i16::MIN.into(), i16::MAX.into()) as u16),
        "u16_u32" => pair(|a: u32| a.min(u16::MAX.into()) as u16),
        "norm_i16_f16" => pair(signed_norm::<F16>),
        "norm_u16_f16" => pair(unsigned_norm::<F16>),
        "norm_i16_f32" => pair(signed_norm::<f32>),
        "norm_u16_f32" => pair(unsigned_norm::<f32>),
        "u8_f32" => {
            lanes(|a: f32, byte: u32, into| with_byte(into, byte, a.round_ties_even() as u8))
        }
        _ => return None,
    })
}

/// The format that `fp8` or `bf8` means.
pub fn eight_bit_format(arch: Arch, name: &str) -> Option<Format> {
    match (name, arch) {
        ("fp8", Arch::Gfx942) => Some(Format::FP8_FNUZ),
        ("bf8", Arch::Gfx942) => Some(Format::BF8_FNUZ),
        ("fp8", _) => Some(Format::FP8),
        ("bf8", _) => Some(Format::BF8),
        _ => None,
    }
}

fn eight_bit(arch: Arch, name: &str) -> Option<LaneOp> {
    let format = name.split('_').find_map(|word| eight_bit_format(arch, word))?;
    let decode = move |byte: u8| format.decode(byte.into()) as f32;
    let encode = move |value: f32| format.encode(value.into()) as u8;
    Some(match name.replace("bf8", "fp8").as_str() {
        // gfx12 picks the byte with two op_sel bits, swapped; gfx9 uses SDWA.
        "f32_fp8" => lanes(move |bytes: [u8; 4], modifiers: Modifiers| {
            decode(bytes[usize::from(modifiers.op_sel.reverse_bits() >> 6)])
        }),
        "pk_f32_fp8" => lanes(move |pair: u16| {
            let [low, high] = pair.to_le_bytes().map(decode);
            high.bits() << 32 | low.bits()
        }),
        "pk_fp8_f32" => lanes(move |a: f32, b: f32| u16::from_le_bytes([encode(a), encode(b)])),
        // Stochastic rounding: add noise below the last bit that is kept, and truncate.
        "sr_fp8_f32" => lanes(move |a: f32, noise: u32, into: [u8; 4], modifiers: Modifiers| {
            let exponent = (a.exponent() - Format::F32.bias).max(1 - format.bias);
            let unit = libm::ldexp(1.0, exponent - format.mantissa_bits as i32);
            let noise = libm::ldexp(
                (noise >> (9 + format.mantissa_bits)).into(),
                format.mantissa_bits as i32 - 23,
            );
            let rounded = ((a.wide().abs() / unit + noise).floor() * unit).copysign(a.wide());
            with_byte(into, (modifiers.op_sel >> 2).into(), encode(rounded as f32))
        }),
        _ => return None,
    })
}

#[inline(always)]
fn half_toward_zero(value: f32) -> u16 {
    let nearest = F16::from_f32(value);
    nearest.0 - u16::from(nearest.to_f32().abs() > value.abs())
}

/// `value as i32`, in a form that vectorises.
#[inline(always)]
fn truncate_signed(value: f32) -> i32 {
    const LIMIT: f32 = 2_147_483_648.0;
    let small = if value.abs() < LIMIT { value } else { 0.0 };
    // SAFETY: it is a number, and within the range of the type.
    let truncated: i32 = unsafe { small.to_int_unchecked() };
    truncated
        | if value >= LIMIT { i32::MAX } else { 0 }
        | if value <= -LIMIT { i32::MIN } else { 0 }
}

/// `value as u32`, likewise.
#[inline(always)]
fn truncate_unsigned(value: f32) -> u32 {
    const LIMIT: f32 = 4_294_967_296.0;
    let small = if (0.0..LIMIT).contains(&value) { value } else { 0.0 };
    // SAFETY: it is a number, and within the range of the type.
    let truncated: u32 = unsafe { small.to_int_unchecked() };
    truncated | if value >= LIMIT { u32::MAX } else { 0 }
}

fn with_byte(mut bytes: [u8; 4], index: u32, byte: u8) -> [u8; 4] {
    bytes[index as usize % 4] = byte;
    bytes
}

fn signed_norm<T: Float>(a: T) -> u16 {
    (a.wide().clamp(-1.0, 1.0) * 32767.0).round_ties_even() as i16 as u16
}

fn unsigned_norm<T: Float>(a: T) -> u16 {
    (a.wide() * 65535.0).round_ties_even() as u16
}
