//! The implicit order between the null stream and blocking streams.
//!
//! Each must wait for the other's earlier work. Queues record where each class's work ends, so
//! finding it never visits streams; and a counter tells when there is none to find.

use crate::{Device, Result, queue::Marker};
use alloc::{sync::Arc, vec::Vec};
use core::sync::atomic::{AtomicU64, Ordering::*};

/// How a stream is ordered against others on its device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Null,
    Blocking,
    Independent,
}

impl Class {
    pub const COUNT: usize = 4;

    /// The index of the class that this one waits for. Independent streams get one that no stream has.
    #[inline(always)]
    fn follows(self) -> usize {
        self as usize ^ 1
    }
}

/// A bit that no count reaches.
const CLOSED: u64 = 1 << 63;

/// A counter for each class: odd if the class has published work since anyone last looked. It is
/// written only when that changes, so streams that launch in parallel share no written line.
#[derive(Default)]
pub(crate) struct Activity {
    counters: [AtomicU64; Class::COUNT],
    /// How many streams the program has made on the device.
    pub streams: AtomicU64,
}

impl Activity {
    /// Notes new work. Its queue must still be locked: then a stream that has looked either finds
    /// the work there, or has made the counter even before this reads it.
    #[inline(always)]
    pub fn note(&self, class: Class) {
        let counter = &self.counters[class as usize];
        if counter.load(Relaxed) & 1 == 0 {
            counter.fetch_or(1, Release);
        }
    }

    /// From now on no stream has [seen](Self::is_seen) all, so none takes a steady path.
    pub fn close(&self) {
        self.counters.iter().for_each(|counter| _ = counter.fetch_or(CLOSED, Release));
    }

    /// Whether a stream of `class` that has `seen` this much has nothing new to follow.
    #[inline(always)]
    pub fn is_seen(&self, class: Class, seen: u64) -> bool {
        self.counters[class.follows()].load(Acquire) == seen
    }

    /// Adds to `waits` whatever a stream of `class` must follow and has not `seen`.
    pub fn gather(
        &self,
        device: &Device,
        class: Class,
        seen: &mut u64,
        waits: &mut Vec<Arc<Marker>>,
    ) -> Result<()> {
        if !self.is_seen(class, *seen) {
            *seen = self.collect(device, class.follows(), waits)?;
        }
        Ok(())
    }

    #[cold]
    fn collect(&self, device: &Device, class: usize, waits: &mut Vec<Arc<Marker>>) -> Result<u64> {
        let make_even = |count: u64| (count & 1 == 1).then_some(count + 1);
        let (Ok(count) | Err(count)) =
            self.counters[class].fetch_update(AcqRel, Acquire, make_even);
        waits.retain(|marker| !marker.signal.is_done());
        for queue in device.queues() {
            let mut state = queue.state.lock();
            let end = state.class_end[class];
            waits.extend(state.ring.covering(device, end)?);
        }
        Ok(count.next_multiple_of(2) & !CLOSED)
    }
}
