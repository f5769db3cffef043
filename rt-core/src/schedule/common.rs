//! What the lanes of all GPUs share, and the one way in which the program's code is called from them.

use super::{Observer, QueueId};
use alloc::{string::String, sync::Arc, vec::Vec};
use allocator::NumberMap;
use amdgpu_pm4::{GpuAddress, pm4::IndirectBuffer};
use core::time::Duration;

#[derive(Default)]
pub(super) struct Common {
    pub observers: Vec<Arc<dyn Observer>>,
    /// The host's clock, when this round began.
    pub now: Duration,
    /// Whether a policy decides what is sent. If not, all is sent at once.
    pub holds: bool,
    /// The signals that no packet that has been sent will complete.
    pub unsent: NumberMap<GpuAddress, ()>,
    /// Whether a signal has left that set, so that another lane may be able to go on.
    pub has_freed: bool,
    /// Why the runtime must fail, and on which GPU.
    pub offence: Option<(usize, String)>,
}

impl Common {
    /// Calls each observer.
    #[inline]
    pub fn tell(&self, news: impl Fn(&dyn Observer)) {
        without_unwinding(|| self.observers.iter().for_each(|observer| news(&**observer)));
    }

    /// Shows them the PM4 packets in a buffer.
    ///
    /// # Safety
    ///
    /// The CPU can read the buffer, and nothing writes it meanwhile.
    pub unsafe fn tell_indirect(&self, queue: QueueId, buffer: IndirectBuffer) {
        let first = core::ptr::with_exposed_provenance(buffer.address.get() as usize);
        // SAFETY: passed on to the caller.
        let words = unsafe { core::slice::from_raw_parts(first, buffer.dwords as usize) };
        self.tell(|observer| observer.indirect(queue, buffer.address, words));
    }
}

/// Aborts if a policy or an observer panics. They are called while packets are half published, so
/// unwinding would let go of signals and arguments that the GPU has been given.
#[inline(always)]
pub(super) fn without_unwinding<R>(call: impl FnOnce() -> R) -> R {
    // No panic can leave a function that has C's ABI.
    #[inline]
    extern "C" fn fenced<R, F: FnOnce() -> R>(call: F) -> R {
        call()
    }
    fenced(call)
}
