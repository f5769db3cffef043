//! Places in a stream that cost no packet.
//!
//! Positions in a queue never restart, whichever streams have it, so a queue and a position say when
//! some work ends. Only whoever needs to learn that it has ended pays for a marker.

use crate::{
    Device, Event, Result, Runtime, Stream,
    queue::{ComputeQueue, Marker, Need},
};
use alloc::vec::Vec;
use amdgpu_pm4::GpuAddress;

/// One of the runtime's compute queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct QueueId {
    /// How its markers name it.
    ring: GpuAddress,
    device: u32,
    /// Its place among the device's.
    index: u32,
}

impl QueueId {
    fn find(self, device: &Device) -> &ComputeQueue {
        device.queues().nth(self.index as usize).expect("a device keeps its queues")
    }
}

/// The end of some of a stream's work. Points of one queue are in the order in which they are reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Point {
    /// None if the stream had no work.
    pub queue: Option<QueueId>,
    pub position: u64,
}

/// How hard to look at a queue's progress.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Look {
    /// Only if it is not locked, perhaps by the caller.
    IfUnlocked,
    /// At the markers that it has.
    AtMarkers,
    /// The same, and it gets a marker for the point if it has none, so that a later look can tell.
    AndMark,
}

impl Point {
    /// The first of all points.
    pub const REACHED: Self = Self { queue: None, position: 0 };

    /// The point of the same queue at a position.
    pub fn at(self, position: u64) -> Self {
        Self { position, ..self }
    }

    /// An event at or after it, unless it is known to have been reached.
    pub fn event(self, runtime: &Runtime) -> Result<Option<Event>> {
        let Some(queue) = self.queue else { return Ok(None) };
        let device = runtime.device(queue.device as usize)?;
        let marker = queue.find(&device).state.lock().ring.covering(&device, self.position)?;
        Ok(marker.map(|marker| Event::new(device, marker)))
    }

    /// The last point of its queue that is known to have been reached.
    pub fn progress(self, runtime: &Runtime, look: Look) -> Option<Self> {
        let Some(queue) = self.queue else { return Some(self) };
        let device = runtime.device(queue.device as usize).ok()?;
        let state = &queue.find(&device).state;
        let mut state = if look == Look::IfUnlocked { state.try_lock()? } else { state.lock() };
        if look == Look::AndMark {
            // With no marker to be had, the point is only known to be reached later than it might be.
            _ = state.ring.covering(&device, self.position);
        }
        state.ring.retire();
        Some(self.at(state.ring.completed()))
    }
}

/// The furthest that a stream has been made to wait for in each queue.
#[derive(Default)]
pub(super) struct Followed(Vec<(GpuAddress, u64)>);

impl Followed {
    #[inline(always)]
    pub fn note(&mut self, marker: &Marker) {
        let (ring, position) = marker.place();
        match self.0.iter_mut().find(|(known, _)| *known == ring) {
            Some((_, furthest)) => *furthest = position.max(*furthest),
            None => self.0.push((ring, position)),
        }
    }
}

impl Stream {
    /// The end of its work so far, and of all that it follows.
    pub(crate) fn point(&self) -> Result<Point> {
        let (device, inner) = (&self.device, &*self.inner);
        device.runtime().check()?;
        let mut state = inner.state.lock();
        let mut is_behind = !inner.activity.is_seen(inner.class, state.seen_activity);
        while core::mem::take(&mut is_behind) || !state.waits.is_empty() {
            drop(state);
            self.submit(Need::packets(0), |_| Ok(()))?;
            state = inner.state.lock();
        }
        self.check_capture()?;
        let Some((queue, locked)) = state.lease.lock(device) else { return Ok(Point::REACHED) };
        let index = device.queues().take_while(|other| !core::ptr::eq(*other, queue)).count();
        let id =
            QueueId { ring: locked.ring.id(), device: device.index() as u32, index: index as u32 };
        Ok(Point { queue: Some(id), position: state.end })
    }

    /// The last point of the queue of `point` that later work follows because of a
    /// [`wait`](Self::wait).
    pub(crate) fn followed(&self, point: Point) -> Option<Point> {
        let Some(queue) = point.queue else { return Some(point) };
        let state = self.inner.state.lock();
        let furthest = state.followed.0.iter().find(|(ring, _)| *ring == queue.ring);
        furthest.map(|&(_, position)| point.at(position))
    }
}
