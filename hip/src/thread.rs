//! What HIP keeps for each thread.

use crate::abi::Abi;
use crate::types::{hipError_t, hipErrorNotReady, hipSuccess};
use core::cell::Cell;

/// Keep all of a thread's state here: finding a thread-local in a shared library is a call.
struct Thread {
    last_result: Cell<hipError_t>,
    last_failure: Cell<hipError_t>,
}

// With no destructor, it stays usable in other code's thread-exit and process-exit handlers.
const _: () = assert!(!core::mem::needs_drop::<Thread>());

thread_local! {
    static THREAD: Thread = const {
        Thread { last_result: Cell::new(hipSuccess), last_failure: Cell::new(hipSuccess) }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::abi::{HIP_6, HIP_7};
    use crate::types::hipErrorOutOfMemory;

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
