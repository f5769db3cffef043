//! Turns a function of one lane, such as `|a: f32, b: f32| a + b`, into a loop over a row.
//!
//! The closure's Rust types also give the instruction's operand types, from which the decoder
//! knows register counts, constants and modifiers.

use super::values::{Argument, Outcome};
use crate::lanes::{LANES, Row, merge_apart};
use crate::operand::Type;
use crate::wave::Wave;
use crate::wiring::{Input, Output, Rows, Slot, Wiring};

/// Runs an operation on the active lanes of one half of a wave. It returns the lane mask, if the
/// operation has one, in which the bits of inactive lanes mean nothing.
pub type Kernel = dyn Fn(&Wiring, &mut Wave, usize, u32) -> u32 + Send + Sync;

/// Takes a half, and a lane in it.
type Terms = dyn Fn(&Wiring, &Wave, usize, usize) -> [f64; 3] + Send + Sync;

/// An operation in which each lane works alone.
pub struct LaneOp {
    pub sources: Vec<Type>,
    pub result: Option<Type>,
    pub writes_mask: bool,
    pub kernel: Box<Kernel>,
    /// What an integer operation does under the clamp bit.
    pub saturating: Option<Box<Kernel>>,
    /// The operation as `a * b + c`, for rounding modes other than the host's.
    pub terms: Option<Box<Terms>>,
    /// Whether the float mode's flushing of denormals applies.
    pub obeys_denormal_mode: bool,
}

pub fn lanes<Args, F: LaneFn<Args, Output: Outcome>>(f: F) -> LaneOp {
    LaneOp::new(F::SOURCES, F::Output::RESULT, F::Output::WRITES_MASK, kernel(f))
}

fn kernel<Args, F: LaneFn<Args, Output: Outcome>>(f: F) -> Box<Kernel> {
    #[cfg(target_arch = "x86_64")]
    {
        // A closure has the features of the function around it.
        #[target_feature(enable = "avx2,fma,bmi1,bmi2,popcnt")]
        fn with_avx2<Args, F: LaneFn<Args, Output: Outcome>>(f: F) -> Box<Kernel> {
            Box::new(move |wiring, wave, half, active| run(&f, wiring, wave, half, active, LANES))
        }
        if crate::lanes::has_avx2() {
            // SAFETY: the host has these features.
            return unsafe { with_avx2(f) };
        }
    }
    Box::new(move |wiring, wave, half, active| {
        run(&f, wiring, wave, half, active, LANES - active.leading_zeros() as usize)
    })
}

/// Computes the first `count` lanes, and writes the active ones.
#[inline(always)]
fn run<Args, F: LaneFn<Args, Output: Outcome>>(
    f: &F,
    wiring: &Wiring,
    wave: &mut Wave,
    half: usize,
    active: u32,
    count: usize,
) -> u32 {
    let (mut rows, mut mask) = (Rows::default(), 0);
    let views = F::views(wiring, wave, half);
    for lane in 0..count {
        mask |= u32::from(f.call(&views, lane).store(&mut rows, lane)) << lane;
    }
    if let Some(of) = F::Output::RESULT {
        let Output { slot, shift, kept } = wiring.output;
        let (shift, kept) = if of.is_16_bit() { (shift, kept) } else { (0, 0) };
        write(wave.vgprs.slot_mut(half, slot), &rows[0], active, shift, kept);
        if of.is_64_bit() {
            write(wave.vgprs.slot_mut(half, Slot(slot.0 + 1)), &rows[1], active, 0, 0);
        }
    }
    mask
}

#[inline(always)]
fn write(register: &mut Row, result: &Row, active: u32, shift: u8, kept: u32) {
    let mut placed = *result;
    placed.update(|_, value| value << shift);
    if active == u32::MAX {
        register.update(|lane, old| old & kept | placed[lane]);
    } else {
        merge_apart(register, &placed, active, !kept);
    }
}

/// An [`Input`] of one half of a wave. It does only what its argument's type can ask for.
#[derive(Clone, Copy)]
pub struct View<'a> {
    rows: [&'a Row; 2],
    uniform: [u32; 2],
    input: Input,
}

impl<'a> View<'a> {
    #[inline(always)]
    fn new<T: Argument>(input: &Input, wave: &'a Wave, half: usize) -> Self {
        let high = Slot(input.slot.0 + u16::from(T::TYPE.is_64_bit()));
        let rows = [wave.vgprs.slot(half, input.slot), wave.vgprs.slot(half, high)];
        let uniform = match T::TYPE {
            Type::Mask => [input.uniform.dword(wave, half % 2), 0],
            Type::LaneId => [(LANES * half) as u32, 0],
            _ => [input.uniform.dword(wave, 0), input.uniform.dword(wave, 1)],
        };
        Self { rows, uniform, input: *input }
    }

    #[inline(always)]
    fn get<T: Argument>(&self, lane: usize) -> T {
        let Input { shift, clear, flip, .. } = self.input;
        let [mut low, mut high] = self.uniform;
        if !matches!(T::TYPE, Type::LaneId | Type::Modifiers) {
            (low, high) = (low | self.rows[0][lane], high | self.rows[1][lane]);
        }
        if T::TYPE.is_16_bit() {
            low >>= shift;
        }
        match T::TYPE {
            Type::F16 | Type::F32 => low = low & !clear ^ flip,
            Type::F64 => high = high & !clear ^ flip,
            _ => {}
        }
        T::load(low, high, lane)
    }
}

impl LaneOp {
    #[inline(never)]
    fn new(sources: &[Type], result: Option<Type>, writes_mask: bool, kernel: Box<Kernel>) -> Self {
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

    pub fn or_rounding<Args, F: LaneFn<Args, Output = [f64; 3]>>(self, f: F) -> Self {
        let terms = move |wiring: &Wiring, wave: &Wave, half, lane| {
            f.call(&F::views(wiring, wave, half), lane)
        };
        Self { terms: Some(Box::new(terms)), ..self }
    }

    pub fn keeping_denormals(self) -> Self {
        Self { obeys_denormal_mode: false, ..self }
    }
}

/// A closure of one to four [`Argument`]s.
pub trait LaneFn<Args>: Send + Sync + 'static {
    type Output;
    const SOURCES: &[Type];
    type Views<'a>: Copy;
    fn views<'a>(wiring: &Wiring, wave: &'a Wave, half: usize) -> Self::Views<'a>;
    fn call(&self, views: &Self::Views<'_>, lane: usize) -> Self::Output;
}

macro_rules! lane_fn {
    ($count:literal: $($argument:ident $index:literal),*) => {
        impl<F, R, $($argument: Argument),*> LaneFn<($($argument,)*)> for F
        where
            F: Fn($($argument),*) -> R + Send + Sync + 'static,
        {
            type Output = R;
            const SOURCES: &[Type] = &[$($argument::TYPE),*];
            type Views<'a> = [View<'a>; $count];

            #[inline(always)]
            fn views<'a>(wiring: &Wiring, wave: &'a Wave, half: usize) -> Self::Views<'a> {
                [$(View::new::<$argument>(&wiring.inputs[$index], wave, half)),*]
            }

            #[inline(always)]
            fn call(&self, views: &Self::Views<'_>, lane: usize) -> R {
                self($(views[$index].get::<$argument>(lane)),*)
            }
        }
    };
}
lane_fn!(1: A 0);
lane_fn!(2: A 0, B 1);
lane_fn!(3: A 0, B 1, C 2);
lane_fn!(4: A 0, B 1, C 2, D 3);
