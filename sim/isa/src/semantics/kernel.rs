//! Turns a function of one lane, such as `|a: f32, b: f32| a + b`, into a loop over a row.
//!
//! The closure's Rust types also give the instruction's operand types, from which the decoder
//! knows register counts, constants and modifiers.

use crate::float::{F16, Float, Format};
use crate::instruction::Modifiers;
use crate::lanes::{LANES, Row, vectorised_into};
use crate::operand::Type;

/// The low and high dwords of each source, modifiers applied.
pub type Inputs<'a> = [[&'a Row; 2]; 4];

#[derive(Clone, Copy, Default)]
pub struct Outputs {
    pub rows: [Row; 2],
    pub mask: u32,
}

pub type Kernel = Box<dyn Fn(&Inputs, &mut Outputs) + Send + Sync>;

type Terms = Box<dyn Fn(&Inputs, usize) -> [f64; 3] + Send + Sync>;

/// An operation in which each lane works alone.
pub struct LaneOp {
    pub sources: Vec<Type>,
    pub result: Option<Type>,
    pub writes_mask: bool,
    pub kernel: Kernel,
    /// What an integer operation does under the clamp bit.
    pub saturating: Option<Kernel>,
    /// The operation as `a * b + c`, for rounding modes other than the host's.
    pub terms: Option<Terms>,
    /// Whether the float mode's flushing of denormals applies.
    pub obeys_denormal_mode: bool,
}

pub fn lanes<Args, F: LaneFn<Args, Output: Outcome>>(f: F) -> LaneOp {
    LaneOp::new(F::SOURCES, F::Output::RESULT, F::Output::WRITES_MASK, kernel(f))
}

fn kernel<Args, F: LaneFn<Args, Output: Outcome>>(f: F) -> Kernel {
    #[inline(always)]
    fn run<Args, F>(f: &F, inputs: &Inputs, outputs: &mut Outputs)
    where
        F: LaneFn<Args, Output: Outcome>,
    {
        let mut mask = 0;
        for lane in 0..LANES {
            mask |= u32::from(f.call(inputs, lane).store(&mut outputs.rows, lane)) << lane;
        }
        outputs.mask = mask;
    }
    Box::new(move |inputs, outputs| {
        vectorised_into(
            outputs,
            #[inline(always)]
            |outputs| run(&f, inputs, outputs),
        )
    })
}

impl LaneOp {
    #[inline(never)]
    fn new(sources: &[Type], result: Option<Type>, writes_mask: bool, kernel: Kernel) -> Self {
        let (sources, obeys_denormal_mode) = (sources.to_vec(), true);
        Self {
            sources,
            result,
            writes_mask,
            kernel,
            saturating: None,
            terms: None,
            obeys_denormal_mode,
        }
    }

    pub fn or_saturating<Args>(self, f: impl LaneFn<Args, Output: Outcome>) -> Self {
        Self { saturating: Some(kernel(f)), ..self }
    }

    pub fn or_rounding<Args>(self, f: impl LaneFn<Args, Output = [f64; 3]>) -> Self {
        Self { terms: Some(Box::new(move |inputs, lane| f.call(inputs, lane))), ..self }
    }

    pub fn keeping_denormals(self) -> Self {
        Self { obeys_denormal_mode: false, ..self }
    }
}

/// A closure of one to four [`Argument`]s.
pub trait LaneFn<Args>: Send + Sync + 'static {
    type Output;
    const SOURCES: &[Type];
    fn call(&self, inputs: &Inputs, lane: usize) -> Self::Output;
}

macro_rules! lane_fn {
    ($($argument:ident $index:literal),*) => {
        impl<F, R, $($argument: Argument),*> LaneFn<($($argument,)*)> for F
        where
            F: Fn($($argument),*) -> R + Send + Sync + 'static,
        {
            type Output = R;
            const SOURCES: &[Type] = &[$($argument::TYPE),*];

            #[inline(always)]
            fn call(&self, inputs: &Inputs, lane: usize) -> R {
                self($($argument::load(inputs[$index][0][lane], inputs[$index][1][lane], lane)),*)
            }
        }
    };
}
lane_fn!(A 0);
lane_fn!(A 0, B 1);
lane_fn!(A 0, B 1, C 2);
lane_fn!(A 0, B 1, C 2, D 3);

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
    fn store(self, rows: &mut [Row; 2], lane: usize) -> bool;
}

impl<T: Value> Outcome for T {
    const RESULT: Option<Type> = Some(T::TYPE);
    const WRITES_MASK: bool = false;

    #[inline(always)]
    fn store(self, rows: &mut [Row; 2], lane: usize) -> bool {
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
    fn store(self, _: &mut [Row; 2], _: usize) -> bool {
        self
    }
}

impl<T: Value> Outcome for (T, bool) {
    const RESULT: Option<Type> = Some(T::TYPE);
    const WRITES_MASK: bool = true;

    #[inline(always)]
    fn store(self, rows: &mut [Row; 2], lane: usize) -> bool {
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
    [F16; 2]: F16x2 = |bits| split(bits).map(F16), |[low, high]| join(low.0, high.0);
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
