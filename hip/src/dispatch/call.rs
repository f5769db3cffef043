//! A hooked call. One piece of code serves every function, since the calling convention says where
//! each argument is (System V ABI for x86-64, section 3.2.3).

use super::{Function, Index, Kind, Parameter};
use crate::tools;
use core::sync::atomic::Ordering::Acquire;
use zerocopy::IntoBytes;

const INTEGER_REGISTERS: usize = 6;
/// No function takes more floats than this.
const FLOAT_REGISTERS: usize = 2;
const REGISTERS: usize = INTEGER_REGISTERS + FLOAT_REGISTERS;
/// `hipExtModuleLaunchKernel` takes the most.
const STACK_WORDS: usize = 8;

/// Gives each parameter in turn its place among a call's words.
pub(super) struct Assigner {
    integers: usize,
    floats: usize,
    stack: usize,
}

impl Assigner {
    pub fn new(result: Kind) -> Self {
        // The address for a large result is passed first.
        Self { integers: matches!(result, Kind::Large(_)).into(), floats: 0, stack: 0 }
    }

    pub fn assign(&mut self, kind: Kind) -> usize {
        let words = kind.bytes().div_ceil(size_of::<u64>());
        let (first, used, limit) = match kind {
            Kind::Float => (INTEGER_REGISTERS, &mut self.floats, FLOAT_REGISTERS),
            _ if words <= 2 && self.integers + words <= INTEGER_REGISTERS => {
                (0, &mut self.integers, INTEGER_REGISTERS)
            }
            _ => (REGISTERS, &mut self.stack, STACK_WORDS),
        };
        *used += words;
        assert!(*used <= limit, "a function has more arguments than a call can hold");
        first + *used - words
    }

    pub fn stack_words(&self) -> usize {
        self.stack
    }
}

/// A call that has been intercepted.
pub struct Call {
    pub function: &'static Function,
    /// The registers, and then what was on the stack.
    words: [u64; REGISTERS + STACK_WORDS],
}

/// Passed by value, it lies on the stack just as the arguments that it holds did.
#[repr(C)]
struct Stack([u64; STACK_WORDS]);

/// Any function can be called as this. It ignores the registers and words that it does not take.
type Any = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, f64, f64, Stack) -> u64;

impl Call {
    /// The bytes of an argument.
    pub fn argument(&self, parameter: &Parameter) -> &[u8] {
        &self.words[parameter.word..].as_bytes()[..parameter.kind.bytes()]
    }

    /// Runs the function's body, and gives the register that holds its result.
    ///
    /// # Safety
    ///
    /// It is done once for each call.
    pub unsafe fn proceed(&self) -> u64 {
        let [a, b, c, d, e, f, x, y, stack @ ..] = self.words;
        // SAFETY: the body takes these arguments, and the program vouches for them.
        unsafe {
            let body = core::mem::transmute::<usize, Any>(self.function.index.body());
            body(a, b, c, d, e, f, f64::from_bits(x), f64::from_bits(y), Stack(stack))
        }
    }
}

/// How a hooked call goes on.
#[repr(C)]
pub(super) struct Outcome {
    result: u64,
    /// Unless it is zero, the call has not been made, and goes here with its arguments as they were.
    target: usize,
}

/// # Safety
///
/// The registers and the stack are those of a call to the function at `index`.
pub(super) unsafe extern "C" fn on_call(
    index: usize,
    registers: &[u64; REGISTERS],
    stack: *const u64,
) -> Outcome {
    let index = Index(index);
    // The first call starts again once there are tools. One that came through a profiler's wrapper
    // must not go through it twice.
    if index.slot().load(Acquire) == index.hook() && super::bind() {
        return Outcome { result: 0, target: index.slot().load(Acquire) };
    }
    if !tools::want(index) {
        return Outcome { result: 0, target: index.body() };
    }
    let function = Function::at(index);
    let mut words = [0; REGISTERS + STACK_WORDS];
    words[..REGISTERS].copy_from_slice(registers);
    // SAFETY: the caller passed this many words on the stack.
    unsafe { stack.copy_to_nonoverlapping(words[REGISTERS..].as_mut_ptr(), function.stack_words) };
    // SAFETY: the call has not been made.
    Outcome { result: unsafe { tools::observe(&Call { function, words }) }, target: 0 }
}
