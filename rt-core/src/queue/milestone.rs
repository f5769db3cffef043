//! Remembering where some work ends, without a packet for it.

use super::ComputeQueue;
use crate::{Device, Event, Result};
use alloc::sync::Arc;
use core::ptr::NonNull;

/// A position in a queue. It gets a marker only if someone asks whether it has been reached.
pub(crate) struct Milestone {
    device: Device,
    queue: NonNull<ComputeQueue>,
    position: u64,
}

// SAFETY: the pointer stands for a shared reference to a queue.
unsafe impl Send for Milestone {}
// SAFETY: as above.
unsafe impl Sync for Milestone {}

impl Milestone {
    /// Moves a milestone, or sets one, to a position in one of `device`'s queues.
    #[inline(always)]
    pub fn advance(this: &mut Option<Self>, device: &Device, queue: &ComputeQueue, position: u64) {
        let queue = NonNull::from(queue);
        match this {
            Some(this) if this.queue == queue => this.position = position,
            _ => Self::set(this, device, queue, position),
        }
    }

    #[cold]
    fn set(this: &mut Option<Self>, device: &Device, queue: NonNull<ComputeQueue>, position: u64) {
        *this = Some(Self { device: device.clone(), queue, position });
    }

    fn queue(&self) -> &ComputeQueue {
        // SAFETY: a device keeps each of its queues, in a box, for as long as it lives.
        unsafe { self.queue.as_ref() }
    }

    /// An event that follows it, unless it is known to have been reached.
    pub fn event(&self) -> Result<Option<Event>> {
        let marker = self.queue().state.lock().ring.covering(&self.device, self.position)?;
        Ok(marker.map(|marker| Event::new(self.device.clone(), marker)))
    }

    /// Keeps memory until it has been reached.
    pub fn retain(&self, memory: Arc<kfd::Buffer>) {
        let ring = &mut self.queue().state.lock().ring;
        ring.retire();
        if ring.completed() < self.position {
            ring.retain(memory);
        }
    }
}
