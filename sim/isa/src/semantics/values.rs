//! The Rust types that a lane operation may take and give, and how each lies in registers.

use crate::float::{F16, Float, Format};
use crate::instruction::Modifiers;
use crate::operand::Type;
use crate::wiring::Rows;

pub trait Argument: Copy + 'static {
    const TYPE: Type;
    fn load(low: u32, high: u32, lane: usize) -> Self;
}

/// What fits in a VGPR or two.
pub trait Value: Argument {
    fn dwords(self) -> [u32; 2];
}

/// A [`Value`], a lane's bit of a mask, or both.
pub trait Outcome {
    const RESULT: Option<Type>;
    const WRITES_MASK: bool;
    fn store(self, rows: &mut Rows, lane: usize) -> bool;
}

impl<T: Value> Outcome for T {
    const RESULT: Option<Type> = Some(T::TYPE);
    const WRITES_MASK: bool = false;

    #[inline(always)]
    fn store(self, rows: &mut Rows, lane: usize) -> bool {
        let [low, high] = self.dwords();
        rows[0][lane] = low;
        if T::TYPE.is_64_bit() {
            rows[1][lane] = high;
        }
        false
    }
}

impl Outcome for bool {
    const RESULT: Option<Type> = None;
    const WRITES_MASK: bool = true;

    #[inline(always)]
    fn store(self, _: &mut Rows, _: usize) -> bool {
        self
    }
}

impl<T: Value> Outcome for (T, bool) {
    const RESULT: Option<Type> = Some(T::TYPE);
    const WRITES_MASK: bool = true;

    #[inline(always)]
    fn store(self, rows: &mut Rows, lane: usize) -> bool {
        self.0.store(rows, lane);
        self.1
    }
}

/// A lane's number in its wave.
#[derive(Clone, Copy)]
pub struct LaneId(pub u32);

/// A brain float, as its bits.
#[derive(Clone, Copy)]
pub struct Bf16(pub u16);

impl Bf16 {
    #[inline(always)]
    pub fn to_f32(self) -> f32 {
        f32::from_bits(u32::from(self.0) << 16)
    }

    #[inline(always)]
    pub fn from_f32(value: f32) -> Self {
        Self(Format::BF16.encode(value.into()) as u16)
    }
}

macro_rules! arguments {
    ($($rust:ty: $type:ident = |$low:pat_param, $lane:pat_param| $load:expr;)*) => {$(
        impl Argument for $rust {
            const TYPE: Type = Type::$type;

            #[inline(always)]
            fn load($low: u32, _: u32, $lane: usize) -> Self {
                $load
            }
        }
    )*};
}
arguments! {
    bool: Mask = |mask, lane| mask >> lane & 1 == 1;
    LaneId: LaneId = |first, lane| LaneId(first + lane as u32);
    Modifiers: Modifiers = |word, _| Modifiers::from_word(word);
}

macro_rules! values {
    ($($rust:ty: $type:ident = |$bits:ident| $load:expr, |$value:pat_param| $store:expr;)*) => {$(
        impl Argument for $rust {
            const TYPE: Type = Type::$type;

            #[inline(always)]
            fn load(low: u32, high: u32, _: usize) -> Self {
                let high = if Self::TYPE.is_64_bit() { high } else { 0 };
                let $bits = u64::from(high) << 32 | u64::from(low);
                $load
            }
        }

        impl Value for $rust {
            #[inline(always)]
            fn dwords(self) -> [u32; 2] {
                let $value = self;
                let bits: u64 = $store;
                [bits as u32, (bits >> 32) as u32]
            }
        }
    )*};
}
values! {
    u16: B16 = |bits| bits as u16, |value| value.into();
    i16: B16 = |bits| bits as i16, |value| (value as u16).into();
    u32: B32 = |bits| bits as u32, |value| value.into();
    i32: B32 = |bits| bits as i32, |value| value as u64;
    u64: B64 = |bits| bits, |value| value;
    i64: I64 = |bits| bits as i64, |value| value as u64;
    F16: F16 = |bits| F16::with_bits(bits), |value| value.bits();
    f32: F32 = |bits| f32::with_bits(bits), |value| value.bits();
    f64: F64 = |bits| f64::with_bits(bits), |value| value.bits();
    Bf16: Bf16 = |bits| Bf16(bits as u16), |value| value.0.into();
    [u8; 4]: B32 = |bits| (bits as u32).to_le_bytes(), |bytes| u32::from_le_bytes(bytes).into();
    [u16; 2]: B16x2 = |bits| split(bits), |[low, high]| join(low, high);
    [F16; 2]: F16x2 = |bits| [F16(bits as u16), F16((bits >> 16) as u16)], |[low, high]| join(low.0, high.0);
    [Bf16; 2]: Bf16x2 = |bits| split(bits).map(Bf16), |[low, high]| join(low.0, high.0);
}

#[inline(always)]
fn split(bits: u64) -> [u16; 2] {
    [bits as u16, (bits >> 16) as u16]
}

#[inline(always)]
fn join(low: u16, high: u16) -> u64 {
    u64::from(low) | u64::from(high) << 16
}
