//! Signals: the words through which firmware tells that a packet has completed (Q15).

use crate::{Device, Result, shared_memory::SharedMemory, wait::Wake};
use alloc::{sync::Arc, vec::Vec};
use amdgpu_pm4::{GpuAddress, queue::AmdSignal};
use core::{
    mem::offset_of,
    sync::atomic::{AtomicU64, Ordering::*},
};
use kfd::{Buffer, Host, Mutex, Placement};

const SIGNALS_PER_BUFFER: usize = 1024;

/// The `AmdSignal` at an offset in a buffer.
#[derive(Clone, Copy)]
pub(crate) struct SignalAt<'a>(pub &'a Buffer, pub usize);

impl<'a> SignalAt<'a> {
    /// Sets the value, and the event that the GPU raises when it changes that.
    pub fn reset(self, value: u64, event: Option<&kfd::Event>) {
        let Self(buffer, start) = self;
        let (mailbox, id) = event.map_or((0, 0), |event| (event.mailbox().get(), event.id()));
        buffer
            .u64_at(start + offset_of!(AmdSignal, kind))
            .store(AmdSignal::KIND_USER as u64, Relaxed);
        buffer.u64_at(start + offset_of!(AmdSignal, event_mailbox_ptr)).store(mailbox, Relaxed);
        buffer.u32_at(start + offset_of!(AmdSignal, event_id)).store(id, Relaxed);
        self.value().store(value, Release);
    }

    /// Makes a signal that has been [`reset`](Self::reset) before await completion again.
    #[inline(always)]
    pub fn arm(self) {
        self.value().store(1, Release);
    }

    /// How packets name it.
    #[inline]
    pub fn handle(self) -> GpuAddress {
        self.0.address() + self.1 as u64
    }

    #[inline]
    pub fn value_address(self) -> GpuAddress {
        self.handle() + offset_of!(AmdSignal, value) as u64
    }

    #[inline]
    pub fn value(self) -> &'a AtomicU64 {
        self.0.u64_at(self.1 + offset_of!(AmdSignal, value))
    }
}

/// The signals that are not in use.
pub(crate) struct Signals(Mutex<Vec<(Arc<Buffer>, usize)>>);

impl Signals {
    pub fn new(host: &Arc<dyn Host>) -> Self {
        Self(Mutex::new(host, Vec::new()))
    }
}

/// A signal that goes from 1 to 0 once. Whoever names it in a packet keeps it until that packet
/// has completed, so it is never armed again while it is awaited (Q14).
pub(crate) struct Signal {
    /// That of its place in the buffer, which records and waits then need not look at.
    handle: GpuAddress,
    buffer: Arc<Buffer>,
    offset: usize,
    /// Raised on completion.
    wake: Option<Arc<Wake>>,
    pool: Arc<Signals>,
}

impl Signal {
    /// An armed signal that every active GPU can reach.
    pub fn new(device: &Device, wake: Option<&Arc<Wake>>) -> Result<Self> {
        let system = device.system()?;
        // The pool is not locked while it grows: making room for that may return signals to it.
        let spare = system.signals.0.lock().pop();
        let (buffer, offset) = match spare {
            Some(signal) => signal,
            None => {
                let len = SIGNALS_PER_BUFFER * size_of::<AmdSignal>();
                let buffer = device.allocate_portable(Placement::UncachedHost.data(), len)?;
                let rest = (1..SIGNALS_PER_BUFFER).rev();
                let mut free = system.signals.0.lock();
                free.extend(rest.map(|index| (buffer.clone(), index * size_of::<AmdSignal>())));
                (buffer, 0)
            }
        };
        let at = SignalAt(&buffer, offset);
        at.reset(1, wake.map(|wake| &wake.event));
        Ok(Self {
            handle: at.handle(),
            buffer,
            offset,
            wake: wake.cloned(),
            pool: system.signals.clone(),
        })
    }

    #[inline(always)]
    fn value(&self) -> &AtomicU64 {
        // SAFETY: it keeps its buffer, which has the same address on the CPU.
        unsafe { &*core::ptr::with_exposed_provenance(self.value_address().get() as usize) }
    }

    /// Uses a completed signal again.
    #[inline]
    pub fn rearm(&mut self) {
        self.value().store(1, Release);
    }

    /// How AQL packets name it.
    #[inline]
    pub fn handle(&self) -> GpuAddress {
        self.handle
    }

    /// Where its value is. SDMA's polls and fences reach only the low word (Q19).
    #[inline]
    pub fn value_address(&self) -> GpuAddress {
        self.handle + offset_of!(AmdSignal, value) as u64
    }

    /// Completes it from the host.
    pub fn complete(&self) {
        self.value().store(0, Release);
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.value().load(Acquire) == 0
    }

    pub fn wake(&self) -> Option<&Wake> {
        self.wake.as_deref()
    }

    /// When its packet completed, in GPU ticks.
    pub fn end_ticks(&self) -> u64 {
        self.buffer.u64_at(self.offset + offset_of!(AmdSignal, end_ts)).load(Acquire)
    }
}

impl Drop for Signal {
    fn drop(&mut self) {
        self.pool.0.lock().push((self.buffer.clone(), self.offset));
    }
}
