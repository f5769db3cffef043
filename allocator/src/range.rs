//! Best-fit allocation of aligned ranges.

use crate::{Error, Freed};
use alloc::{
    collections::{BTreeMap, BTreeSet},
    vec::Vec,
};
use core::ops::Range;

/// Hands out aligned ranges from the regions that it has been given.
///
/// A request goes to the free block with the least room after its first aligned address, and to
/// the lowest of those. It fails only if no block can hold it. Regions never merge, so an
/// allocation lies within one, even when two are adjacent.
///
/// With `n` blocks, and `k` different alignments asked for so far, a call takes `O(k log n)`. The
/// first request with each alignment also indexes the free blocks.
#[derive(Debug, Default)]
pub struct RangeAllocator {
    /// By start. They tile each region, and no two free ones of a region touch.
    blocks: BTreeMap<u64, Block>,
    indexes: Vec<RoomIndex>,
}

#[derive(Clone, Copy, Debug)]
struct Block {
    end: u64,
    free: bool,
    opens_region: bool,
    closes_region: bool,
}

impl Block {
    fn is_idle_region(self) -> bool {
        self.free && self.opens_region && self.closes_region
    }
}

/// The free blocks, ordered for one alignment. Ordering by size alone would leave a request to
/// walk past any number of blocks that are large enough but start in the wrong place.
#[derive(Debug)]
struct RoomIndex {
    alignment: u64,
    /// Each block's room and start.
    blocks: BTreeSet<(u64, u64)>,
}

impl RoomIndex {
    /// A block's entry, unless it holds no aligned address.
    fn key(&self, start: u64, end: u64) -> Option<(u64, u64)> {
        let aligned = start.checked_next_multiple_of(self.alignment)?;
        (aligned < end).then(|| (end - aligned, start))
    }

    fn insert(&mut self, start: u64, end: u64) {
        self.blocks.extend(self.key(start, end));
    }

    fn remove(&mut self, start: u64, end: u64) {
        if let Some(key) = self.key(start, end) {
            self.blocks.remove(&key);
        }
    }
}

impl RangeAllocator {
    /// An allocator with no regions.
    pub const fn new() -> Self {
        Self { blocks: BTreeMap::new(), indexes: Vec::new() }
    }

    /// Makes `region` available.
    pub fn add_region(&mut self, region: Range<u64>) -> Result<(), Error> {
        let below = self.blocks.range(..region.end).next_back();
        if region.is_empty() || below.is_some_and(|(_, block)| block.end > region.start) {
            return Err(Error::BadRegion(region.start));
        }
        let block = Block { end: region.end, free: true, opens_region: true, closes_region: true };
        self.put(region.start, block);
        Ok(())
    }

    /// Takes back the idle region that begins at `start`.
    pub fn remove_region(&mut self, start: u64) -> Result<Range<u64>, Error> {
        let block = self.blocks.get(&start).copied().filter(|block| block.is_idle_region());
        let block = block.ok_or(Error::NotIdle(start))?;
        self.remove(start, block);
        Ok(start..block.end)
    }

    /// Allocates `bytes` at a multiple of `alignment`, and returns their start.
    pub fn allocate(&mut self, bytes: u64, alignment: u64) -> Result<u64, Error> {
        if bytes == 0 {
            return Err(Error::BadSize(bytes));
        }
        if !alignment.is_power_of_two() {
            return Err(Error::BadAlignment(alignment));
        }
        let best = self.index(alignment).blocks.range((bytes, 0)..).next();
        let &(room, block_start) = best.ok_or(Error::Exhausted)?;
        let block = self.blocks[&block_start];
        self.unlist(block_start, block);

        let start = block.end - room;
        let mut taken = Block { end: start + bytes, free: false, ..block };
        if start > block_start {
            self.put(block_start, Block { end: start, closes_region: false, ..block });
            taken.opens_region = false;
        }
        if taken.end < block.end {
            self.put(taken.end, Block { opens_region: false, ..block });
            taken.closes_region = false;
        }
        self.put(start, taken);
        Ok(start)
    }

    /// Frees the allocation that begins at `address`.
    pub fn free(&mut self, address: u64) -> Result<Freed, Error> {
        let block = self.blocks.get(&address).copied().filter(|block| !block.free);
        let block = block.ok_or(Error::NotAllocated(address))?;
        let (mut start, mut merged) = (address, Block { free: true, ..block });

        if !block.closes_region
            && let Some(&next) = self.blocks.get(&block.end)
            && next.free
        {
            self.remove(block.end, next);
            (merged.end, merged.closes_region) = (next.end, next.closes_region);
        }
        if !block.opens_region
            && let Some((&previous_start, &previous)) = self.blocks.range(..address).next_back()
            && previous.free
        {
            self.unlist(previous_start, previous);
            self.remove(address, block);
            (start, merged.opens_region) = (previous_start, previous.opens_region);
        }
        self.put(start, merged);
        let idle = merged.is_idle_region().then_some(start..merged.end);
        Ok(Freed { bytes: block.end - address, idle })
    }

    /// The allocation that holds `address`.
    pub fn find(&self, address: u64) -> Option<Range<u64>> {
        let (&start, block) = self.blocks.range(..address.checked_add(1)?).next_back()?;
        (!block.free && address < block.end).then_some(start..block.end)
    }

    /// Whether `address` lies in a region, allocated or not.
    pub fn contains(&self, address: u64) -> bool {
        self.blocks.range(..=address).next_back().is_some_and(|(_, block)| address < block.end)
    }

    fn index(&mut self, alignment: u64) -> &RoomIndex {
        let known = self.indexes.iter().position(|index| index.alignment == alignment);
        let position = known.unwrap_or_else(|| {
            let mut index = RoomIndex { alignment, blocks: BTreeSet::new() };
            for (&start, block) in self.blocks.iter().filter(|(_, block)| block.free) {
                index.insert(start, block.end);
            }
            self.indexes.push(index);
            self.indexes.len() - 1
        });
        &self.indexes[position]
    }

    /// Records a block, in place of any unlisted one with the same start.
    fn put(&mut self, start: u64, block: Block) {
        self.blocks.insert(start, block);
        if block.free {
            self.indexes.iter_mut().for_each(|index| index.insert(start, block.end));
        }
    }

    /// Takes a block out of everything but `blocks`.
    fn unlist(&mut self, start: u64, block: Block) {
        if block.free {
            self.indexes.iter_mut().for_each(|index| index.remove(start, block.end));
        }
    }

    fn remove(&mut self, start: u64, block: Block) {
        self.unlist(start, block);
        self.blocks.remove(&start);
    }
}
