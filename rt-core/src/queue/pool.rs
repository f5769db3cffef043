//! Lending hardware queues to streams.
//!
//! A queue costs tens of megabytes and the GPU maps only a couple of dozen at once, while a program
//! may make thousands of streams. So a stream has a queue only while it has work there.

use super::{ComputeQueue, QueueState};
use crate::{Device, Error, Priority, Result};
use alloc::{boxed::Box, sync::Arc};
use core::sync::atomic::{AtomicUsize, Ordering::*};
use kfd::{Host, Mutex, MutexGuard};

/// The driver gives a process 127 on each GPU (Q7).
const MAX_QUEUES: usize = 120;

/// A stream's hold on a queue. It lapses once the stream's work there is complete and another
/// stream wants a queue.
#[derive(Clone, Copy)]
pub(crate) struct Lease {
    pub index: usize,
    epoch: u64,
}

impl Lease {
    /// Holds no queue.
    pub const NONE: Self = Self { index: usize::MAX, epoch: 0 };
}

type Held<'a> = (&'a ComputeQueue, MutexGuard<'a, QueueState>);

/// One GPU's compute queues. The list only grows, so reading it takes no lock.
pub(crate) struct Queues {
    slots: [spin::Once<Box<ComputeQueue>>; MAX_QUEUES],
    len: AtomicUsize,
    /// Held while lending. Counts the streams that had to share, to spread them.
    lending: Mutex<usize>,
}

impl Queues {
    pub fn new(host: &Arc<dyn Host>) -> Self {
        let slots = [const { spin::Once::new() }; MAX_QUEUES];
        Self { slots, len: AtomicUsize::new(0), lending: Mutex::new(host, 0) }
    }

    pub fn iter(&self) -> impl Iterator<Item = &ComputeQueue> + Clone {
        self.slots[..self.len.load(Acquire)]
            .iter()
            .filter_map(|slot| slot.get().map(|queue| &**queue))
    }

    /// Locks the queue of a lease, unless that has lapsed.
    #[inline]
    pub fn lock(&self, lease: Lease) -> Option<Held<'_>> {
        let queue = &**self.slots.get(lease.index)?.get()?;
        let state = queue.state.lock();
        (state.epoch == lease.epoch).then_some((queue, state))
    }

    /// Takes back a queue whose work is complete, or else makes one, or else shares one.
    #[cold]
    pub fn lend(&self, device: &Device, priority: Priority) -> Result<(Lease, Held<'_>)> {
        let mut shared = self.lending.lock();
        let pool = self.iter().enumerate().filter(|(_, queue)| queue.priority == priority);
        for (index, queue) in pool.clone() {
            let mut state = queue.state.lock();
            // A busy queue gets a marker, so the next search can tell when it has finished.
            let end = state.ring.position();
            if state.ring.covering(device, end)?.is_none() {
                state.epoch += 1;
                return Ok((Lease { index, epoch: state.epoch }, (queue, state)));
            }
        }

        let size = pool.clone().count();
        let grown = if size < device.runtime().settings().max_queues {
            Some(self.grow(device, priority))
        } else {
            None
        };
        let (index, queue) = match grown {
            Some(Ok(grown)) => grown,
            Some(Err(error)) if size == 0 => return Err(error),
            _ => {
                *shared += 1;
                pool.cycle().nth(*shared % size).expect("the pool is not empty")
            }
        };
        let state = queue.state.lock();
        Ok((Lease { index, epoch: state.epoch }, (queue, state)))
    }

    fn grow(&self, device: &Device, priority: Priority) -> Result<(usize, &ComputeQueue)> {
        let index = self.len.load(Relaxed);
        let slot =
            self.slots.get(index).ok_or(Error::Invalid("the GPU has no hardware queue left"))?;
        let queue = slot.try_call_once(|| ComputeQueue::new(device, priority).map(Box::new))?;
        self.len.store(index + 1, Release);
        Ok((index, queue))
    }
}
