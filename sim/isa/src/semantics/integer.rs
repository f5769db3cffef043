//! Integer and bitwise lane operations.

use super::kernel::{LaneOp, lanes};
use super::values::{LaneId, Value};
use crate::instruction::Modifiers;

pub fn named(name: &str) -> Option<LaneOp> {
    (bitwise(name))
        .or_else(|| sum(name))
        .or_else(|| product(name))
        .or_else(|| byte_wise(name))
        .or_else(|| match name.rsplit_once('_')? {
            (stem, "u16") => selection::<u16>(stem),
            (stem, "i16") => selection::<i16>(stem),
            (stem, "u32") => selection::<u32>(stem),
            (stem, "i32") => selection::<i32>(stem),
            _ => None,
        })
}

fn bitwise(name: &str) -> Option<LaneOp> {
    Some(match name {
        "mov_b16" => lanes(|a: u16| a),
        "mov_b32" => lanes(|a: u32| a),
        "mov_b64" => lanes(|a: u64| a),
        "cndmask_b16" => lanes(|a: u16, b: u16, take_b: bool| if take_b { b } else { a }),
        "cndmask_b32" => lanes(|a: u32, b: u32, take_b: bool| if take_b { b } else { a }),

        "not_b16" => lanes(|a: u16| !a),
        "and_b16" => lanes(|a: u16, b: u16| a & b),
        "or_b16" => lanes(|a: u16, b: u16| a | b),
        "xor_b16" => lanes(|a: u16, b: u16| a ^ b),
        "not_b32" => lanes(|a: u32| !a),
        "and_b32" => lanes(|a: u32, b: u32| a & b),
        "or_b32" => lanes(|a: u32, b: u32| a | b),
        "xor_b32" => lanes(|a: u32, b: u32| a ^ b),
        "xnor_b32" => lanes(|a: u32, b: u32| !(a ^ b)),
        "or3_b32" => lanes(|a: u32, b: u32, c: u32| a | b | c),
        "xor3_b32" => lanes(|a: u32, b: u32, c: u32| a ^ b ^ c),
        "and_or_b32" => lanes(|a: u32, b: u32, c: u32| a & b | c),
        "bfi_b32" => lanes(|mask: u32, a: u32, b: u32| mask & a | !mask & b),
        "bitop3_b32" => lanes(by_truth_table),
        "bitop3_b16" => lanes(|a: u16, b: u16, c: u16, table: Modifiers| {
            by_truth_table(a.into(), b.into(), c.into(), table) as u16
        }),

        "lshlrev_b16" => lanes(|by: u16, a: u16| a.wrapping_shl(by.into())),
        "lshrrev_b16" => lanes(|by: u16, a: u16| a.wrapping_shr(by.into())),
        "ashrrev_i16" => lanes(|by: u16, a: i16| a.wrapping_shr(by.into())),
        "lshlrev_b32" => lanes(|by: u32, a: u32| a.wrapping_shl(by)),
        "lshrrev_b32" => lanes(|by: u32, a: u32| a.wrapping_shr(by)),
        "ashrrev_i32" => lanes(|by: u32, a: i32| a.wrapping_shr(by)),
        "lshlrev_b64" => lanes(|by: u32, a: u64| a.wrapping_shl(by)),
        "lshrrev_b64" => lanes(|by: u32, a: u64| a.wrapping_shr(by)),
        "ashrrev_i64" => lanes(|by: u32, a: i64| a.wrapping_shr(by)),
        "lshl_or_b32" => lanes(|a: u32, by: u32, c: u32| a.wrapping_shl(by) | c),
        "alignbit_b32" => {
            lanes(|high: u32, low: u32, by: u16| (join(high, low) >> (by % 32)) as u32)
        }
        "alignbyte_b32" => {
            lanes(|high: u32, low: u32, by: u16| (join(high, low) >> (by % 4 * 8)) as u32)
        }

        "bfe_u32" => lanes(|a: u32, from: u32, width: u32| a.wrapping_shr(from) & ones(width)),
        "bfe_i32" => lanes(|a: i32, from: u32, width: u32| {
            let unused = width.wrapping_neg() % 32;
            if unused == 0 { 0 } else { a.wrapping_shr(from) << unused >> unused }
        }),
        "bfm_b32" => lanes(|width: u32, from: u32| ones(width).wrapping_shl(from)),
        "bfrev_b32" => lanes(u32::reverse_bits),
        "bcnt_u32_b32" => lanes(|a: u32, b: u32| a.count_ones().wrapping_add(b)),
        "clz_i32_u32" | "ffbh_u32" => lanes(|a: u32| found(a.leading_zeros())),
        "ctz_i32_b32" | "ffbl_b32" => lanes(|a: u32| found(a.trailing_zeros())),
        "cls_i32" | "ffbh_i32" => lanes(|a: i32| found((a ^ a >> 31).leading_zeros())),
        "mbcnt_lo_u32_b32" => lanes(|mask: u32, sum: u32, LaneId(lane): LaneId| {
            let below = if lane < 32 { ones(lane) } else { u32::MAX };
            (mask & below).count_ones().wrapping_add(sum)
        }),
        "mbcnt_hi_u32_b32" => lanes(|mask: u32, sum: u32, LaneId(lane): LaneId| {
            (mask & ones(lane.saturating_sub(32))).count_ones().wrapping_add(sum)
        }),
        _ => return None,
    })
}

fn sum(name: &str) -> Option<LaneOp> {
    let add_with_carry = |a: u32, b: u32, carry: bool| {
        (a.wrapping_add(b).wrapping_add(carry.into()), (a > !b) | (a == !b) & carry)
    };
    let saturated = |(sum, carry), limit: u32| (if carry { limit } else { sum }, carry);
    Some(match name {
        "add_nc_u16" | "add_u16" => lanes(u16::wrapping_add).or_saturating(u16::saturating_add),
        "sub_nc_u16" | "sub_u16" => lanes(u16::wrapping_sub).or_saturating(u16::saturating_sub),
        "add_nc_i16" | "add_i16" => lanes(u16::wrapping_add).or_saturating(i16::saturating_add),
        "sub_nc_i16" | "sub_i16" => lanes(u16::wrapping_sub).or_saturating(i16::saturating_sub),
        "add_nc_u32" | "add_u32" => lanes(u32::wrapping_add).or_saturating(u32::saturating_add),
        "sub_nc_u32" | "sub_u32" => lanes(u32::wrapping_sub).or_saturating(u32::saturating_sub),
        "add_nc_i32" | "add_i32" => lanes(u32::wrapping_add).or_saturating(i32::saturating_add),
        "sub_nc_i32" | "sub_i32" => lanes(u32::wrapping_sub).or_saturating(i32::saturating_sub),
        "subrev_u16" => lanes(|a: u16, b: u16| b.wrapping_sub(a))
            .or_saturating(|a: u16, b: u16| b.saturating_sub(a)),
        "subrev_nc_u32" | "subrev_u32" => lanes(|a: u32, b: u32| b.wrapping_sub(a))
            .or_saturating(|a: u32, b: u32| b.saturating_sub(a)),

        "add_co_u32" => lanes(|a: u32, b: u32| (a.wrapping_add(b), a > !b))
            .or_saturating(|a: u32, b: u32| (a.saturating_add(b), a > !b)),
        "sub_co_u32" => lanes(|a: u32, b: u32| (a.wrapping_sub(b), a < b))
            .or_saturating(|a: u32, b: u32| (a.saturating_sub(b), a < b)),
        "subrev_co_u32" => lanes(|a: u32, b: u32| (b.wrapping_sub(a), b < a))
            .or_saturating(|a: u32, b: u32| (b.saturating_sub(a), b < a)),
        "add_co_ci_u32" | "addc_co_u32" => lanes(add_with_carry)
            .or_saturating(move |a, b, carry| saturated(add_with_carry(a, b, carry), u32::MAX)),
        "sub_co_ci_u32" | "subb_co_u32" => lanes(u32::borrowing_sub)
            .or_saturating(move |a: u32, b, borrow| saturated(a.borrowing_sub(b, borrow), 0)),
        "subrev_co_ci_u32" | "subbrev_co_u32" => {
            lanes(|a, b: u32, borrow| b.borrowing_sub(a, borrow))
                .or_saturating(move |a, b: u32, borrow| saturated(b.borrowing_sub(a, borrow), 0))
        }

        "add3_u32" => lanes(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_add(c)),
        "xad_u32" => lanes(|a: u32, b: u32, c: u32| (a ^ b).wrapping_add(c)),
        "add_lshl_u32" => lanes(|a: u32, b: u32, by: u32| a.wrapping_add(b).wrapping_shl(by)),
        "lshl_add_u32" => lanes(|a: u32, by: u32, c: u32| a.wrapping_shl(by).wrapping_add(c)),
        "lshl_add_u64" => lanes(|a: u64, by: u32, c: u64| (a << (by % 8)).wrapping_add(c)),
        _ => return None,
    })
}

/// An operation whose exact result wraps to `$result`, or saturates under the clamp bit.
macro_rules! narrowed {
    ($result:ty, |$($name:ident: $type:ty),*| $exact:expr) => {
        lanes(move |$($name: $type),*| $exact as $result).or_saturating(move |$($name: $type),*| {
            i64::clamp($exact, <$result>::MIN.into(), <$result>::MAX.into()) as $result
        })
    };
}
pub(super) use narrowed;

fn product(name: &str) -> Option<LaneOp> {
    #[inline(always)]
    fn mad(a: impl Into<i64>, b: impl Into<i64>, c: impl Into<i64>) -> i64 {
        a.into() * b.into() + c.into()
    }
    let u24 = |a: u32| a & 0xff_ffff;
    let i24 = |a: i32| a << 8 >> 8;
    Some(match name {
        "mul_lo_u16" => lanes(u16::wrapping_mul),
        "mul_lo_u32" => lanes(u32::wrapping_mul),
        "mul_hi_u32" => lanes(|a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32),
        "mul_hi_i32" => lanes(|a: i32, b: i32| (mad(a, b, 0) >> 32) as i32),
        "mul_hi_u32_u24" => lanes(move |a: u32, b: u32| (mad(u24(a), u24(b), 0) >> 32) as u32),
        "mul_hi_i32_i24" => lanes(move |a: i32, b: i32| (mad(i24(a), i24(b), 0) >> 32) as i32),
        "mul_u32_u24" => narrowed!(u32, |a: u32, b: u32| mad(u24(a), u24(b), 0)),
        "mul_i32_i24" => narrowed!(i32, |a: i32, b: i32| mad(i24(a), i24(b), 0)),
        "mad_u32_u24" => narrowed!(u32, |a: u32, b: u32, c: u32| mad(u24(a), u24(b), c)),
        "mad_i32_i24" => narrowed!(i32, |a: i32, b: i32, c: i32| mad(i24(a), i24(b), c)),
        "mad_u16" | "mad_legacy_u16" => narrowed!(u16, |a: u16, b: u16, c: u16| mad(a, b, c)),
        "mad_i16" | "mad_legacy_i16" => narrowed!(i16, |a: i16, b: i16, c: i16| mad(a, b, c)),
        "mad_u32_u16" => narrowed!(u32, |a: u16, b: u16, c: u32| mad(a, b, c)),
        "mad_i32_i16" => narrowed!(i32, |a: i16, b: i16, c: i32| mad(a, b, c)),
        // The mask is bit 64 of the exact result.
        "mad_u64_u32" | "mad_co_u64_u32" => lanes(|a: u32, b: u32, c: u64| {
            let sum = (u64::from(a) * u64::from(b)).wrapping_add(c);
            (sum, sum < c)
        }),
        "mad_i64_i32" | "mad_co_i64_i32" => lanes(|a: i32, b: i32, c: i64| {
            let (sum, overflowed) = mad(a, b, 0).overflowing_add(c);
            (sum, (sum < 0) != overflowed)
        }),
        _ => return None,
    })
}

fn selection<T: Value + Ord>(stem: &str) -> Option<LaneOp> {
    Some(match stem {
        "min" => lanes(T::min),
        "max" => lanes(T::max),
        "min3" => lanes(|a: T, b: T, c: T| a.min(b).min(c)),
        "max3" => lanes(|a: T, b: T, c: T| a.max(b).max(c)),
        "med3" => lanes(|a: T, b: T, c: T| a.min(b).max(a.max(b).min(c))),
        "minmax" => lanes(|a: T, b: T, c: T| a.min(b).max(c)),
        "maxmin" => lanes(|a: T, b: T, c: T| a.max(b).min(c)),
        _ => return None,
    })
}

fn byte_wise(name: &str) -> Option<LaneOp> {
    type Bytes = [u8; 4];
    Some(match name {
        "perm_b32" => lanes(|high: u32, low: u32, selectors: u32| {
            let byte = |i: u32| permuted_byte(join(high, low), selectors >> i & 0xff) << i;
            byte(0) | byte(8) | byte(16) | byte(24)
        }),
        "lerp_u8" => lanes(|a: Bytes, b: Bytes, round: Bytes| -> Bytes {
            let sum = |i: usize| u16::from(a[i]) + u16::from(b[i]) + u16::from(round[i] & 1);
            std::array::from_fn(|i| (sum(i) / 2) as u8)
        }),
        "sad_u8" => narrowed!(u32, |a: Bytes, b: Bytes, c: u32| sad(a, b, false) + i64::from(c)),
        "msad_u8" => narrowed!(u32, |a: Bytes, b: Bytes, c: u32| sad(a, b, true) + i64::from(c)),
        "sad_hi_u8" => {
            lanes(|a: Bytes, b: Bytes, c: u32| c.wrapping_add((sad(a, b, false) as u32) << 16))
        }
        "sad_u16" => lanes(|a: u32, b: u32, c: u32| {
            let half = |at: u32| (a >> at & 0xffff).abs_diff(b >> at & 0xffff);
            c.wrapping_add(half(0) + half(16))
        }),
        "sad_u32" => lanes(|a: u32, b: u32, c: u32| a.abs_diff(b).wrapping_add(c)),
        "qsad_pk_u16_u8" | "mqsad_pk_u16_u8" => {
            let masked = name.starts_with('m');
            lanes(move |window: u64, b: Bytes, sums: u64| {
                (0..4).fold(0, |packed, i| {
                    let a = ((window >> (8 * i)) as u32).to_le_bytes();
                    let sum = (sums >> (16 * i)).wrapping_add(sad(a, b, masked) as u64);
                    packed | (sum & 0xffff) << (16 * i)
                })
            })
        }
        _ => return None,
    })
}

#[inline(always)]
fn join(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// A mask of `width % 32` bits.
#[inline(always)]
fn ones(width: u32) -> u32 {
    !u32::MAX.wrapping_shl(width)
}

/// A bit's position, or -1 if the search ran off the end.
#[inline(always)]
fn found(position: u32) -> u32 {
    if position == 32 { u32::MAX } else { position }
}

#[inline(always)]
fn by_truth_table(a: u32, b: u32, c: u32, modifiers: Modifiers) -> u32 {
    let spread = |bit: u8| u32::from(bit & 1).wrapping_neg();
    (0..8).fold(0, |result, row| {
        let differs = a ^ spread(row >> 2) | b ^ spread(row >> 1) | c ^ spread(row);
        result | !differs & spread(modifiers.truth_table() >> row)
    })
}

#[inline(always)]
fn permuted_byte(bytes: u64, selector: u32) -> u32 {
    match selector {
        0..8 => (bytes >> (8 * selector)) as u32 & 0xff,
        8..12 => (bytes >> (16 * (selector - 8) + 15)) as u32 % 2 * 0xff,
        12 => 0,
        _ => 0xff,
    }
}

/// The sum of absolute differences. The masked form skips zeros in `reference`.
fn sad(bytes: [u8; 4], reference: [u8; 4], masked: bool) -> i64 {
    let pairs = bytes.into_iter().zip(reference).filter(|&(_, b)| !masked || b != 0);
    pairs.map(|(a, b)| i64::from(a.abs_diff(b))).sum()
}
