//! Blocks that have been freed in stream order, while earlier work may still be using them.

use super::store::Block;
use crate::stream::{Point, QueueId};
use alloc::{
    collections::{BTreeMap, BTreeSet},
    vec::Vec,
};
use allocator::{NumberMap, VM_HEAP_ALIGNMENT};
use amdgpu_pm4::GpuAddress;
use core::iter;

/// A request's size. A freed block serves it whole, so must be at most an eighth larger, as in AMD's
/// runtime (clr: hip_mempool_impl.cpp).
#[derive(Clone, Copy)]
pub(super) struct Fit(pub u64);

impl Fit {
    pub fn admits(self, capacity: u64) -> bool {
        (self.0..=self.0 + self.0 / 8).contains(&capacity)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Freed {
    pub block: Block,
    /// The id of the stream that freed it, and where that was.
    pub stream: u64,
    pub point: Point,
}

/// Each search is of one index, and there are few queues however many streams there are. So every
/// call takes time that is logarithmic in the number of blocks.
#[derive(Default)]
pub(super) struct FreedBlocks {
    /// By stream, and by the rounded size that each was last asked for as. A stream that asks for the
    /// same sizes again is served from here, in constant time. Any other search indexes them first.
    unindexed: NumberMap<(u64, u64), Vec<Freed>>,
    by_point: BTreeMap<(Point, GpuAddress), Freed>,
    /// By stream and size.
    by_stream: BTreeMap<(u64, u64, GpuAddress), Point>,
    /// By queue, size and position.
    by_queue: BTreeSet<(Option<QueueId>, u64, u64, GpuAddress)>,
    bytes: u64,
}

const LAST_ADDRESS: GpuAddress = GpuAddress::new(u64::MAX);

fn rounded(bytes: usize) -> u64 {
    (bytes as u64).div_ceil(VM_HEAP_ALIGNMENT)
}

impl FreedBlocks {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    /// Adds a block that served a request for `bytes`.
    #[inline]
    pub fn push(&mut self, freed: Freed, bytes: usize) {
        self.unindexed.entry((freed.stream, rounded(bytes))).or_default().push(freed);
        self.bytes += freed.block.capacity;
    }

    /// Adds a block to the indexes.
    pub fn insert(&mut self, freed: Freed) {
        let Freed { block: Block { address, capacity }, stream, point } = freed;
        self.by_point.insert((point, address), freed);
        self.by_stream.insert((stream, capacity, address), point);
        self.by_queue.insert((point.queue, capacity, point.position, address));
        self.bytes += capacity;
    }

    fn index_all(&mut self) {
        for freed in core::mem::take(&mut self.unindexed).into_values().flatten() {
            self.bytes -= freed.block.capacity;
            self.insert(freed);
        }
    }

    fn remove(&mut self, point: Point, address: GpuAddress) -> Option<Freed> {
        let freed = self.by_point.remove(&(point, address))?;
        let capacity = freed.block.capacity;
        self.by_stream.remove(&(freed.stream, capacity, address));
        self.by_queue.remove(&(point.queue, capacity, point.position, address));
        self.bytes -= capacity;
        Some(freed)
    }

    /// Takes one that `stream` freed, for a request of `bytes`.
    #[inline]
    pub fn take_own(&mut self, stream: u64, bytes: usize, fit: Fit) -> Option<Freed> {
        let alike = self.unindexed.get_mut(&(stream, rounded(bytes))).and_then(Vec::pop);
        alike
            .inspect(|freed| self.bytes -= freed.block.capacity)
            .or_else(|| self.search_own(stream, fit))
    }

    /// Indexing only as a last resort lets a stream's usual sizes all leave the indexes for good.
    #[inline(never)]
    fn search_own(&mut self, stream: u64, fit: Fit) -> Option<Freed> {
        self.take_best(stream, fit).or_else(|| {
            self.index_all();
            self.take_best(stream, fit)
        })
    }

    fn take_best(&mut self, stream: u64, fit: Fit) -> Option<Freed> {
        let (&(owner, capacity, address), &point) =
            self.by_stream.range((stream, fit.0, GpuAddress::NULL)..).next()?;
        (owner == stream && fit.admits(capacity)).then(|| self.remove(point, address))?
    }

    /// Takes the earliest of the best fits in the queue of `limit`, if it was freed by then.
    pub fn take_by(&mut self, limit: Point, fit: Fit) -> Option<Freed> {
        self.index_all();
        let &(queue, capacity, position, address) =
            self.by_queue.range((limit.queue, fit.0, 0, GpuAddress::NULL)..).next()?;
        let will_do = queue == limit.queue && fit.admits(capacity) && position <= limit.position;
        will_do.then(|| self.remove(limit.at(position), address))?
    }

    /// Takes one that fits, wherever it was freed.
    pub fn take_any(&mut self, fit: Fit) -> Option<Freed> {
        self.fronts().into_iter().find_map(|front| self.take_by(front.at(u64::MAX), fit))
    }

    /// Takes the earliest in the queue of `limit`, if it was freed by then.
    pub fn pop_by(&mut self, limit: Point) -> Option<Freed> {
        self.index_all();
        let in_time = (limit.at(0), GpuAddress::NULL)..=(limit, LAST_ADDRESS);
        let (&(point, address), _) = self.by_point.range(in_time).next()?;
        self.remove(point, address)
    }

    /// The earliest free in each queue.
    pub fn fronts(&mut self) -> Vec<Point> {
        self.index_all();
        let first_from = |key| self.by_point.range(key..).next().map(|(key, _)| key.0);
        let first = first_from((Point::REACHED, GpuAddress::NULL));
        iter::successors(first, |front| first_from((front.at(u64::MAX), LAST_ADDRESS))).collect()
    }

    /// The latest free in each queue.
    pub fn backs(&mut self) -> Vec<Point> {
        let fronts = self.fronts();
        let back = |front: Point| {
            self.by_point.range(..(front.at(u64::MAX), LAST_ADDRESS)).next_back().map(|it| it.0.0)
        };
        fronts.into_iter().filter_map(back).collect()
    }
}
