//! Dot products within a lane.

use super::integer::narrowed;
use super::kernel::{LaneOp, lanes};
use super::values::Bf16;
use crate::float::{F16, Float};
use crate::instruction::{Modifiers, has};

pub fn named(name: &str) -> Option<LaneOp> {
    type Pair = [u16; 2];
    let signs = |modifiers: Modifiers| [has(modifiers.neg, 0), has(modifiers.neg, 1)];
    let word = |[low, high]: Pair| u32::from(low) | u32::from(high) << 16;
    Some(match name {
        "dot2_f32_f16" => lanes(|a, b, c: f32| halves(a, b, c.into()) as f32),
        "dot2_f16_f16" => lanes(|a, b, c: F16| F16::narrow(halves(a, b, c.wide()))),
        "dot2_f32_bf16" => lanes(brain_floats),
        "dot2_bf16_bf16" => lanes(|a, b, c: Bf16| Bf16::from_f32(brain_floats(a, b, c.to_f32()))),
        "dot2_u32_u16" => {
            narrowed!(u32, |a: Pair, b: Pair, c: u32| dot::<16>(word(a), word(b), [false; 2], c))
        }
        "dot2_i32_i16" => {
            narrowed!(i32, |a: Pair, b: Pair, c: i32| dot::<16>(word(a), word(b), [true; 2], c))
        }
        "dot4_u32_u8" => narrowed!(u32, |a: u32, b: u32, c: u32| dot::<8>(a, b, [false; 2], c)),
        "dot4_i32_i8" => narrowed!(i32, |a: u32, b: u32, c: i32| dot::<8>(a, b, [true; 2], c)),
        "dot8_u32_u4" => narrowed!(u32, |a: u32, b: u32, c: u32| dot::<4>(a, b, [false; 2], c)),
        "dot8_i32_i4" => narrowed!(i32, |a: u32, b: u32, c: i32| dot::<4>(a, b, [true; 2], c)),
        "dot4_i32_iu8" => {
            narrowed!(i32, |a: u32, b: u32, c: i32, m: Modifiers| dot::<8>(a, b, signs(m), c))
        }
        "dot8_i32_iu4" => {
            narrowed!(i32, |a: u32, b: u32, c: i32, m: Modifiers| dot::<4>(a, b, signs(m), c))
        }
        _ => return None,
    })
}

#[inline(always)]
fn halves(a: [F16; 2], b: [F16; 2], sum: f64) -> f64 {
    // A single holds the product of two halves exactly.
    let product = |i: usize| f64::from(a[i].to_f32() * b[i].to_f32());
    product(0) + product(1) + sum
}

#[inline(always)]
fn brain_floats(a: [Bf16; 2], b: [Bf16; 2], sum: f32) -> f32 {
    let product = |i: usize| f64::from(a[i].to_f32()) * f64::from(b[i].to_f32());
    (product(0) + product(1) + f64::from(sum)) as f32
}

/// `sum` plus the products of the `BITS`-wide fields of `a` and `b`.
#[inline(always)]
fn dot<const BITS: u32>(a: u32, b: u32, signed: [bool; 2], sum: impl Into<i64>) -> i64 {
    let ones = signed.map(|signed| if signed { -1 } else { (1 << BITS) - 1 });
    let field = |word: u32, index: u32| (word << (BITS * index)) as i32 >> (32 - BITS);
    let mut sum = sum.into();
    for i in 0..32 / BITS {
        sum += i64::from(field(a, i) & ones[0]) * i64::from(field(b, i) & ones[1]);
    }
    sum
}
