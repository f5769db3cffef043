//! What all active GPUs share: the event page, and host memory that each of them can reach.

use crate::{Result, signal::Signals, wait::Wake};
use alloc::{
    sync::{Arc, Weak},
    vec::Vec,
};
use kfd::{Buffer, BufferKind, Errno, Gpu, Lazy, Mutex};

/// Made when the first GPU is activated.
pub(crate) struct System {
    /// Raised by queue errors, scratch stalls, hostcalls and a policy's work.
    /// Every sleeper listens for it.
    pub attention: Arc<Wake>,
    pub events: Arc<kfd::Events>,
    callbacks: Lazy<Option<Arc<Wake>>>,
    pub signals: Arc<Signals>,
    /// Made once every GPU has been bound, as managed memory needs.
    pub all_bound: Lazy<()>,
    portable: Mutex<Portable>,
}

#[derive(Default)]
struct Portable {
    gpus: Vec<Arc<Gpu>>,
    buffers: Vec<Weak<Buffer>>,
}

impl System {
    pub fn new(events: &Arc<kfd::Events>, gpu: &Gpu) -> kfd::Result<Self> {
        let host = gpu.driver().host();
        Ok(Self {
            attention: Arc::new(Wake::new(events.create()?)),
            events: events.clone(),
            callbacks: Lazy::new(host),
            signals: Arc::new(Signals::new(host)),
            all_bound: Lazy::new(host),
            portable: Mutex::new(host, Portable::default()),
        })
    }

    /// An event for a queue's signals, if the driver has one left. Without one, waits poll (K10).
    pub fn create_wake(&self) -> Result<Option<Arc<Wake>>> {
        match self.events.create() {
            Err(error) if error.errno == Errno::ENOSPC => Ok(None),
            event => Ok(Some(Arc::new(Wake::new(event?)))),
        }
    }

    /// Raised when a stream reaches a callback.
    pub fn callback_wake(&self) -> Result<Option<&Arc<Wake>>> {
        self.callbacks.get_or_make(|| self.create_wake()).map(Option::as_ref)
    }

    pub fn is_callback_wake(&self, wake: &Wake) -> bool {
        self.callbacks.get().and_then(Option::as_deref).is_some_and(|own| core::ptr::eq(own, wake))
    }

    /// Maps the event page and all portable memory on a GPU that is about to be used (K9, M2).
    pub fn admit(&self, gpu: &Arc<Gpu>) -> Result<()> {
        self.events.map_on(gpu)?;
        let mut portable = self.portable.lock();
        portable
            .buffers
            .iter()
            .filter_map(Weak::upgrade)
            .try_for_each(|buffer| buffer.map_on(gpu))?;
        // An earlier try to bind it may have come this far.
        portable.gpus.retain(|other| other.id() != gpu.id());
        portable.gpus.push(gpu.clone());
        Ok(())
    }

    /// Allocates host memory, through `gpu`, that every active GPU can reach, now or later.
    pub fn allocate(
        &self,
        gpu: &Arc<Gpu>,
        kind: BufferKind,
        len: usize,
    ) -> kfd::Result<Arc<Buffer>> {
        self.share(Buffer::new(gpu, kind, len)?)
    }

    /// Maps host memory on every active GPU, now or later.
    pub fn share(&self, buffer: Buffer) -> kfd::Result<Arc<Buffer>> {
        let buffer = Arc::new(buffer);
        let Portable { gpus, buffers } = &mut *self.portable.lock();
        gpus.iter().try_for_each(|gpu| buffer.map_on(gpu))?;
        if buffers.len() == buffers.capacity() {
            buffers.retain(|buffer| buffer.strong_count() > 0);
            buffers.reserve(buffers.len());
        }
        buffers.push(Arc::downgrade(&buffer));
        Ok(buffer)
    }
}
