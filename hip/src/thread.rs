//! What HIP keeps for each thread.

use crate::abi::Abi;
use crate::{hazards::Hazards, types::*};
use core::{
    cell::Cell,
    mem::MaybeUninit,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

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

/// It starts as zeros.
struct Thread {
    last_result: Cell<hipError_t>,
    last_failure: Cell<hipError_t>,
    hazards: Cell<Option<&'static Hazards>>,
    device: Cell<usize>,
    chose_device: Cell<bool>,
    /// The handle that `hipStreamPerThread` last stood for on that device, or zero.
    own_stream: Cell<usize>,
    capture_mode: Cell<hipStreamCaptureMode>,
    /// Zero until it is asked for.
    serial: Cell<u64>,
    /// How many of `calls` have been pushed.
    call_depth: Cell<usize>,
    calls: [Cell<MaybeUninit<CallConfiguration>>; MAX_CALLS],
}

// With no destructor, it stays usable in other code's thread-exit and process-exit handlers.
const _: () = assert!(!core::mem::needs_drop::<Thread>());

// `thread_local!` in a shared library calls `__tls_get_addr`, which with the registers saved around
// it is a fifth of a `<<<>>>` launch. A TLS descriptor does the same in four instructions.
core::arch::global_asm!(
    ".pushsection .tbss.bellpull_hip_thread, \"awT\", @nobits",
    ".balign {align}",
    ".globl bellpull_hip_thread",
    ".hidden bellpull_hip_thread",
    ".type bellpull_hip_thread, @tls_object",
    "bellpull_hip_thread: .zero {size}",
    ".popsection",
    align = const align_of::<Thread>(),
    size = const size_of::<Thread>(),
);

#[inline(always)]
fn with<R>(use_it: impl FnOnce(&Thread) -> R) -> R {
    let thread: *const Thread;
    // SAFETY: this is the x86-64 ABI's sequence, which gives the calling thread's copy. Zero is a
    // value of every field. Before glibc 2.40 a thread's first call may change vector registers.
    unsafe {
        core::arch::asm!(
            "leaq bellpull_hip_thread@tlsdesc(%rip), %rax",
            "call *bellpull_hip_thread@tlscall(%rax)",
            "addq %fs:0, %rax",
            out("rax") thread,
            out("xmm0") _, out("xmm1") _, out("xmm2") _, out("xmm3") _, out("xmm4") _, out("xmm5") _,
            out("xmm6") _, out("xmm7") _, out("xmm8") _, out("xmm9") _, out("xmm10") _, out("xmm11") _,
            out("xmm12") _, out("xmm13") _, out("xmm14") _, out("xmm15") _,
            options(att_syntax, pure, nomem),
        );
        use_it(&*thread)
    }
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
    with(|thread| {
        thread.last_result.set(result);
        if result != hipSuccess && result != hipErrorNotReady {
            thread.last_failure.set(result);
        }
    });
    result
}

pub fn last_error(abi: &Abi) -> hipError_t {
    with(|thread| thread.last_error(abi).get())
}

pub fn take_last_error(abi: &Abi) -> hipError_t {
    with(|thread| thread.last_error(abi).replace(hipSuccess))
}

pub fn take_last_result() -> hipError_t {
    with(|thread| thread.last_result.replace(hipSuccess))
}

#[inline(always)]
pub fn hazards() -> &'static Hazards {
    #[cold]
    fn adopt() -> &'static Hazards {
        let hazards = Hazards::adopt(|| with(|thread| thread.hazards.set(None)));
        with(|thread| thread.hazards.set(Some(hazards)));
        hazards
    }
    with(|thread| thread.hazards.get()).unwrap_or_else(adopt)
}

/// The thread's hazards, if it has any yet. The call counts as a success from here on, unless another
/// result is recorded.
#[inline(always)]
pub fn begin_steady_call() -> Option<&'static Hazards> {
    with(|thread| {
        thread.last_result.set(hipSuccess);
        thread.hazards.get()
    })
}

/// The handle that `hipStreamPerThread` last stood for on the thread's device, or zero.
#[inline(always)]
pub fn own_stream() -> usize {
    with(|thread| thread.own_stream.get())
}

pub fn remember_own_stream(handle: usize) {
    with(|thread| thread.own_stream.set(handle));
}

/// The index of the thread's device (B3).
#[inline(always)]
pub fn device() -> usize {
    with(|thread| thread.device.get())
}

pub fn set_device(index: usize) {
    with(|thread| {
        thread.device.set(index);
        thread.chose_device.set(true);
        thread.own_stream.set(0);
    });
}

/// Changes the device of a thread that has not chosen one.
pub fn set_default_device(index: usize) {
    with(|thread| {
        if !thread.chose_device.get() {
            thread.device.set(index);
            thread.own_stream.set(0);
        }
    });
}

/// A number that no other thread has, or has had.
pub fn serial() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    with(|thread| {
        if thread.serial.get() == 0 {
            thread.serial.set(NEXT.fetch_add(1, Relaxed));
        }
        thread.serial.get()
    })
}

pub fn capture_mode() -> hipStreamCaptureMode {
    with(|thread| thread.capture_mode.get())
}

pub fn swap_capture_mode(mode: hipStreamCaptureMode) -> hipStreamCaptureMode {
    with(|thread| thread.capture_mode.replace(mode))
}

/// Both halves of `<<<>>>` leave the last result to the launch that follows.
#[inline(always)]
pub fn push_call(call: CallConfiguration) -> hipError_t {
    with(|thread| {
        let depth = thread.call_depth.get();
        let Some(slot) = thread.calls.get(depth) else { return refuse_push() };
        slot.set(MaybeUninit::new(call));
        thread.call_depth.set(depth + 1);
        hipSuccess
    })
}

#[cold]
extern "C" fn refuse_push() -> hipError_t {
    let cause = format_args!("launches nest more than {MAX_CALLS} deep in one another's arguments");
    hipErrorInvalidValue.because(cause).deliver("<<<>>>")
}

#[inline(always)]
pub fn pop_call(use_it: impl FnOnce(CallConfiguration) -> hipError_t) -> hipError_t {
    with(|thread| {
        let depth = thread.call_depth.get().wrapping_sub(1);
        let Some(call) = thread.calls.get(depth) else { return refuse_pop() };
        thread.call_depth.set(depth);
        // SAFETY: every entry below the depth has been pushed.
        use_it(unsafe { call.get().assume_init() })
    })
}

#[cold]
extern "C" fn refuse_pop() -> hipError_t {
    hipErrorMissingConfiguration
        .because("a kernel was launched with no configuration")
        .deliver("<<<>>>")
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
