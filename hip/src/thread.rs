//! What HIP keeps for each thread.

use crate::abi::Abi;
use crate::{Result, types::*};
use core::{cell::Cell, mem::MaybeUninit};

/// What stands between `<<<` and `>>>`.
#[derive(Clone, Copy)]
pub struct CallConfiguration {
    pub grid: dim3,
    pub block: dim3,
    pub shared_bytes: usize,
    pub stream: hipStream_t,
}

/// How deeply launches may nest in one another's arguments.
const MAX_CALLS: usize = 16;

/// Keep all of a thread's state here: finding a thread-local in a shared library is a call.
struct Thread {
    last_result: Cell<hipError_t>,
    last_failure: Cell<hipError_t>,
    device: Cell<usize>,
    chose_device: Cell<bool>,
    /// How many of `calls` have been pushed.
    call_depth: Cell<usize>,
    calls: [Cell<MaybeUninit<CallConfiguration>>; MAX_CALLS],
}

// With no destructor, it stays usable in other code's thread-exit and process-exit handlers.
const _: () = assert!(!core::mem::needs_drop::<Thread>());

thread_local! {
    static THREAD: Thread = const {
        Thread { last_result: Cell::new(hipSuccess), last_failure: Cell::new(hipSuccess), device: Cell::new(0),
            chose_device: Cell::new(false), call_depth: Cell::new(0), calls: [const { Cell::new(MaybeUninit::uninit()) }; MAX_CALLS] }
    };
}

impl Thread {
    /// What `hipGetLastError` reports.
    fn last_error(&self, abi: &Abi) -> &Cell<hipError_t> {
        if abi.failures_outlast_successes { &self.last_failure } else { &self.last_result }
    }
}

/// Notes the result of a call, and returns it.
#[inline(always)]
pub fn record(result: hipError_t) -> hipError_t {
    THREAD.with(|thread| {
        thread.last_result.set(result);
        if result != hipSuccess && result != hipErrorNotReady {
            thread.last_failure.set(result);
        }
    });
    result
}

pub fn last_error(abi: &Abi) -> hipError_t {
    THREAD.with(|thread| thread.last_error(abi).get())
}

pub fn take_last_error(abi: &Abi) -> hipError_t {
    THREAD.with(|thread| thread.last_error(abi).replace(hipSuccess))
}

pub fn take_last_result() -> hipError_t {
    THREAD.with(|thread| thread.last_result.replace(hipSuccess))
}

/// The index of the thread's device (B3).
#[inline]
pub fn device() -> usize {
    THREAD.with(|thread| thread.device.get())
}

pub fn set_device(index: usize) {
    THREAD.with(|thread| {
        thread.device.set(index);
        thread.chose_device.set(true);
    });
}

/// Changes the device of a thread that has not chosen one.
pub fn set_default_device(index: usize) {
    THREAD.with(|thread| {
        if !thread.chose_device.get() {
            thread.device.set(index);
        }
    });
}

#[inline]
pub fn push_call(call: CallConfiguration) -> Result {
    THREAD.with(|thread| {
        let depth = thread.call_depth.get();
        require!(
            depth < MAX_CALLS,
            "launches nest more than {MAX_CALLS} deep in one another's arguments"
        );
        thread.calls[depth].set(MaybeUninit::new(call));
        thread.call_depth.set(depth + 1);
        Ok(())
    })
}

#[inline]
pub fn pop_call() -> Result<CallConfiguration> {
    THREAD.with(|thread| {
        let missing = || hipErrorMissingConfiguration.because("a kernel was called without <<<>>>");
        let depth = thread.call_depth.get().checked_sub(1).ok_or_else(missing)?;
        thread.call_depth.set(depth);
        // SAFETY: every entry below the depth has been pushed.
        Ok(unsafe { thread.calls[depth].get().assume_init() })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::abi::{HIP_6, HIP_7};

    #[test]
    fn in_7_a_failure_stays_until_it_is_taken() {
        for result in [hipErrorOutOfMemory, hipSuccess, hipErrorNotReady] {
            record(result);
        }
        assert_eq!(last_error(&HIP_7), hipErrorOutOfMemory);
        assert_eq!(take_last_result(), hipErrorNotReady);
        assert_eq!(take_last_result(), hipSuccess);
        assert_eq!(take_last_error(&HIP_7), hipErrorOutOfMemory);
        assert_eq!(take_last_error(&HIP_7), hipSuccess);
    }

    #[test]
    fn in_6_any_call_replaces_it() {
        record(hipErrorOutOfMemory);
        assert_eq!(last_error(&HIP_6), hipErrorOutOfMemory);
        record(hipSuccess);
        assert_eq!(last_error(&HIP_6), hipSuccess);
        record(hipErrorNotReady);
        assert_eq!(take_last_error(&HIP_6), hipErrorNotReady);
        assert_eq!(take_last_error(&HIP_6), hipSuccess);
    }

    #[test]
    fn threads_do_not_share_errors() {
        std::thread::spawn(|| record(hipErrorOutOfMemory)).join().unwrap();
        assert_eq!(last_error(&HIP_7), hipSuccess);
    }
}
