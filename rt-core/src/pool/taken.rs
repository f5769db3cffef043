//! The blocks that have left a pool's store: the live ones, and those that wait to be used again.

use super::store::Block;
use alloc::vec::Vec;
use allocator::{NumberMap, OrderedMap};
use amdgpu_pm4::GpuAddress;

/// An allocation.
#[derive(Clone, Copy)]
pub(super) struct Live {
    /// The size that was asked for.
    pub bytes: usize,
    pub capacity: u64,
    /// Whether the stream that had freed it took it back.
    pub is_recycled: bool,
}

/// A block keeps its place here while it is freed and handed out again, so both take constant time.
#[derive(Default)]
pub(super) struct TakenBlocks {
    by_start: NumberMap<GpuAddress, Option<Live>>,
    /// For addresses inside a block.
    starts: OrderedMap<()>,
}

impl TakenBlocks {
    #[inline]
    pub fn hand_out(&mut self, address: GpuAddress, live: Live) {
        match self.by_start.get_mut(&address) {
            Some(known) => *known = Some(live),
            None => self.add(address, live),
        }
    }

    #[inline(never)]
    fn add(&mut self, address: GpuAddress, live: Live) {
        self.by_start.insert(address, Some(live));
        self.starts.insert(address.get(), ());
    }

    /// Ends the allocation that starts at `address`.
    #[inline]
    pub fn retire(&mut self, address: GpuAddress) -> Option<Live> {
        self.by_start.get_mut(&address)?.take()
    }

    /// Forgets a block that goes back to the store.
    pub fn remove(&mut self, block: Block) {
        self.by_start.remove(&block.address);
        self.starts.remove(block.address.get());
    }

    /// The allocation that starts at `address`.
    pub fn live_at(&self, address: GpuAddress) -> Option<Live> {
        *self.by_start.get(&address)?
    }

    /// The start and the size of the allocation that holds `address`.
    pub fn find(&self, address: GpuAddress) -> Option<(GpuAddress, usize)> {
        if let Some(live) = self.live_at(address) {
            return Some((address, live.bytes));
        }
        let start = GpuAddress::new(self.starts.at_or_below(address.get())?.0);
        let bytes = self.live_at(start)?.bytes;
        (address - start < bytes as u64).then_some((start, bytes))
    }

    /// The start of each allocation.
    pub fn live(&self) -> Vec<GpuAddress> {
        let starts = self.starts.iter().map(|(start, ())| GpuAddress::new(start));
        starts.filter(|&start| self.live_at(start).is_some()).collect()
    }
}
