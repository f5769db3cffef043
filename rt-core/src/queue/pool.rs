//! Lending hardware queues to streams.
//!
//! A queue costs tens of megabytes and the GPU maps only a couple of dozen at once, while a program
//! may make thousands of streams. So a stream has a queue only while it has work there.

use super::{ComputeQueue, QueueState};
use crate::{CuMask, Device, Error, Priority, Result};
use alloc::{boxed::Box, sync::Arc, vec::Vec};
use core::{
    ptr::NonNull,
    sync::atomic::{AtomicUsize, Ordering::*},
};
use kfd::{Host, Mutex, MutexGuard};

/// The driver gives a process 127 on each GPU (Q7).
const MAX_QUEUES: usize = 120;

/// What a queue is set up for.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Purpose {
    Stream(Priority),
    /// Runs on some compute units only.
    Masked(Priority, CuMask),
    /// The runtime's own work, such as loading code.
    Runtime,
    /// Grids that must be resident all at once, and so run one at a time (Q23).
    Cooperative,
}

impl Purpose {
    pub fn priority(&self) -> Priority {
        match *self {
            Self::Stream(priority) | Self::Masked(priority, _) => priority,
            Self::Runtime | Self::Cooperative => Priority::Normal,
        }
    }

    /// Whether an idle queue that was set up for `other` will do.
    fn can_take(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Masked(ours, _), Self::Masked(theirs, _)) => ours == theirs,
            (Self::Runtime, Self::Stream(Priority::Normal)) => true,
            _ => self == other,
        }
    }
}

/// A stream's hold on a queue. It lapses once the stream's work there is complete and another
/// stream wants a queue.
#[derive(Clone, Copy)]
pub(crate) struct Lease {
    /// A pointer, since a stream is part of its device and cannot borrow from it.
    queue: Option<NonNull<ComputeQueue>>,
    epoch: u64,
}

// SAFETY: it stands for a shared reference to a queue.
unsafe impl Send for Lease {}

impl Lease {
    /// Holds no queue.
    pub const NONE: Self = Self { queue: None, epoch: 0 };

    pub fn of((queue, state): &Held) -> Self {
        Self { queue: Some(NonNull::from(*queue)), epoch: state.epoch }
    }

    #[inline(always)]
    fn queue(self, _lender: &Device) -> Option<&ComputeQueue> {
        // SAFETY: a device keeps each of its queues, in a box, for as long as it lives.
        self.queue.map(|queue| unsafe { queue.as_ref() })
    }

    /// Locks the queue, which `device` lent, unless the lease has lapsed.
    pub fn lock(self, device: &Device) -> Option<Held<'_>> {
        let queue = self.queue(device)?;
        let state = queue.state.lock();
        (state.epoch == self.epoch).then_some((queue, state))
    }

    /// The same, unless another thread has the queue locked.
    #[inline(always)]
    pub fn try_lock(self, device: &Device) -> Option<Held<'_>> {
        let queue = self.queue(device)?;
        let state = queue.state.try_lock()?;
        if state.epoch == self.epoch { Some((queue, state)) } else { None }
    }
}

pub(crate) type Held<'a> = (&'a ComputeQueue, MutexGuard<'a, QueueState>);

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

    /// Takes back a queue whose work is complete, or else makes one, or else shares one.
    #[cold]
    pub fn lend(&self, device: &Device, purpose: &Purpose) -> Result<Held<'_>> {
        let mut turn = self.lending.lock();
        if let Some(held) = self.take_back(device, purpose)? {
            return Ok(held);
        }

        // The caller waits for the runtime's own work, so that never shares with a program's, which
        // may be waiting for the caller.
        let ordinary = Purpose::Stream(Priority::Normal);
        let limit = device.runtime().settings().max_queues;
        let (purpose, limit) = match purpose {
            Purpose::Runtime if self.serving(&ordinary).len() < limit => (&ordinary, limit),
            Purpose::Runtime | Purpose::Cooperative => (purpose, 1),
            _ => (purpose, limit),
        };
        let pool = self.serving(purpose);
        let grown = (pool.len() < limit).then(|| self.grow(device, purpose));
        let queue = match grown {
            Some(Ok(grown)) => grown,
            Some(Err(error)) if pool.is_empty() => return Err(error),
            _ => {
                *turn += 1;
                for &queue in pool.iter().cycle().skip(*turn % pool.len()).take(pool.len()) {
                    // It stays locked, so that no other stream blocks it before the caller's turn.
                    let mut state = queue.state.lock();
                    if !state.is_blocked() {
                        return Ok((queue, state));
                    }
                }
                pool[*turn % pool.len()]
            }
        };
        Ok((queue, queue.state.lock()))
    }

    /// The same, but it gives none rather than share one.
    pub fn lend_unshared(&self, device: &Device, purpose: &Purpose) -> Result<Option<Held<'_>>> {
        let _lending = self.lending.lock();
        if let Some(held) = self.take_back(device, purpose)? {
            return Ok(Some(held));
        }
        let may_grow = self.serving(purpose).len() < device.runtime().settings().max_queues;
        let grown = may_grow.then(|| self.grow(device, purpose).ok()).flatten();
        Ok(grown.map(|queue| (queue, queue.state.lock())))
    }

    fn take_back(&self, device: &Device, purpose: &Purpose) -> Result<Option<Held<'_>>> {
        for queue in self.iter() {
            let mut state = queue.state.lock();
            // A busy queue gets a marker, so the next search can tell when it has finished.
            let end = state.ring.position();
            if purpose.can_take(&state.purpose) && state.ring.covering(device, end)?.is_none() {
                if let Purpose::Masked(_, mask) = purpose
                    && *purpose != state.purpose
                {
                    mask.apply_to(queue.hardware.driver())?;
                    state.purpose = purpose.clone();
                }
                state.epoch += 1;
                return Ok(Some((queue, state)));
            }
        }
        Ok(None)
    }

    fn serving(&self, purpose: &Purpose) -> Vec<&ComputeQueue> {
        self.iter().filter(|queue| queue.state.lock().purpose == *purpose).collect()
    }

    fn grow(&self, device: &Device, purpose: &Purpose) -> Result<&ComputeQueue> {
        let index = self.len.load(Relaxed);
        let slot =
            self.slots.get(index).ok_or(Error::Invalid("the GPU has no hardware queue left"))?;
        let queue = slot.try_call_once(|| ComputeQueue::new(device, purpose).map(Box::new))?;
        self.len.store(index + 1, Release);
        Ok(queue)
    }
}
