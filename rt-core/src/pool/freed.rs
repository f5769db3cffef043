//! Blocks that have been freed in stream order, while earlier work may still be using them.

use super::store::Block;
use crate::stream::{Point, QueueId};
use alloc::{collections::BTreeMap, vec::Vec};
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

impl Freed {
    /// Whether it was freed in the queue of `limit`, and by then.
    fn is_by(&self, limit: Point) -> bool {
        self.point.queue == limit.queue && self.point.position <= limit.position
    }
}

/// A queue, two numbers and a block's address. The indexes share this type, and so their code.
type Key = (Option<QueueId>, u64, u64, GpuAddress);

fn key_at(point: Point, address: GpuAddress) -> Key {
    (point.queue, point.position, 0, address)
}

/// Comes after the key at each point of the same queue.
fn key_past(point: Point) -> Key {
    key_at(point.at(u64::MAX), GpuAddress::new(u64::MAX))
}

fn first_from(index: &BTreeMap<Key, Freed>, key: Key) -> Option<Freed> {
    index.range(key..).next().map(|(_, freed)| *freed)
}

/// Each search is of one index, and there are few queues however many streams there are. So every
/// call takes time that is logarithmic in the number of blocks.
#[derive(Default)]
pub(super) struct FreedBlocks {
    /// By stream, and by the rounded size that each was last asked for as. A stream that asks for the
    /// same sizes again is served from here, in constant time. Any other search indexes them first.
    unindexed: NumberMap<(u64, u64), Vec<Freed>>,
    /// By queue and position.
    by_point: BTreeMap<Key, Freed>,
    /// By stream and size, whatever the queue.
    by_stream: BTreeMap<Key, Freed>,
    /// By queue, size and position.
    by_queue: BTreeMap<Key, Freed>,
    bytes: u64,
}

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

    /// Each index, with the key that a block has there.
    fn indexes(&mut self, freed: &Freed) -> [(&mut BTreeMap<Key, Freed>, Key); 3] {
        let Freed { block: Block { address, capacity }, stream, point } = *freed;
        [
            (&mut self.by_point, key_at(point, address)),
            (&mut self.by_stream, (None, stream, capacity, address)),
            (&mut self.by_queue, (point.queue, capacity, point.position, address)),
        ]
    }

    /// Adds a block to the indexes.
    pub fn insert(&mut self, freed: Freed) {
        for (index, key) in self.indexes(&freed) {
            index.insert(key, freed);
        }
        self.bytes += freed.block.capacity;
    }

    fn index_all(&mut self) {
        for freed in core::mem::take(&mut self.unindexed).into_values().flatten() {
            self.bytes -= freed.block.capacity;
            self.insert(freed);
        }
    }

    fn remove(&mut self, freed: Freed) -> Freed {
        for (index, key) in self.indexes(&freed) {
            index.remove(&key);
        }
        self.bytes -= freed.block.capacity;
        freed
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
        let best = first_from(&self.by_stream, (None, stream, fit.0, GpuAddress::NULL))?;
        (best.stream == stream && fit.admits(best.block.capacity)).then(|| self.remove(best))
    }

    /// Takes the earliest of the best fits in the queue of `limit`, if it was freed by then.
    pub fn take_by(&mut self, limit: Point, fit: Fit) -> Option<Freed> {
        self.index_all();
        let best = first_from(&self.by_queue, (limit.queue, fit.0, 0, GpuAddress::NULL))?;
        (best.is_by(limit) && fit.admits(best.block.capacity)).then(|| self.remove(best))
    }

    /// Takes one that fits, wherever it was freed.
    pub fn take_any(&mut self, fit: Fit) -> Option<Freed> {
        self.fronts().into_iter().find_map(|front| self.take_by(front.at(u64::MAX), fit))
    }

    /// Takes the earliest in the queue of `limit`, if it was freed by then.
    pub fn pop_by(&mut self, limit: Point) -> Option<Freed> {
        self.index_all();
        let earliest = first_from(&self.by_point, key_at(limit.at(0), GpuAddress::NULL))?;
        earliest.is_by(limit).then(|| self.remove(earliest))
    }

    /// The earliest free in each queue.
    pub fn fronts(&mut self) -> Vec<Point> {
        self.index_all();
        let point_from = |key| first_from(&self.by_point, key).map(|freed| freed.point);
        let first = point_from(key_at(Point::REACHED, GpuAddress::NULL));
        iter::successors(first, |&front| point_from(key_past(front))).collect()
    }

    /// The latest free in each queue.
    pub fn backs(&mut self) -> Vec<Point> {
        let fronts = self.fronts();
        let back =
            |front: Point| self.by_point.range(..key_past(front)).next_back().map(|it| it.1.point);
        fronts.into_iter().filter_map(back).collect()
    }
}
