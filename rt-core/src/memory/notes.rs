//! What few allocations ever need: an id, and a setting.

use crate::{Error, Result, Runtime};
use allocator::OrderedMap;
use amdgpu_pm4::GpuAddress;
use core::ops::Range;

struct Note {
    id: u64,
    sync_memops: bool,
}

#[derive(Default)]
pub(super) struct Notes {
    /// By the allocation's start for the GPUs.
    by_start: OrderedMap<Note>,
    last_id: u64,
}

impl Notes {
    fn of(&mut self, start: u64) -> &mut Note {
        self.by_start.get_or_insert_with(start, || {
            self.last_id += 1;
            Note { id: self.last_id, sync_memops: false }
        })
    }

    #[inline(always)]
    pub fn sync_memops(&self, start: u64) -> bool {
        !self.by_start.is_empty() && self.by_start.get(start).is_some_and(|note| note.sync_memops)
    }

    #[inline(always)]
    pub fn forget(&mut self, start: u64) {
        if !self.by_start.is_empty() {
            self.by_start.remove(start);
        }
    }

    pub fn forget_all(&mut self, starts: Range<u64>) {
        while self.by_start.pop_in(starts.clone()).is_some() {}
    }
}

impl Runtime {
    /// A number for the allocation that holds `address`, which no other has had or will have.
    pub fn allocation_id(&self, address: GpuAddress) -> Option<u64> {
        let start = self.find(address)?.starts[0];
        Some(self.0.memory.lock().notes.of(start).id)
    }

    /// Sets [`sync_memops`](super::Allocation::sync_memops) of the allocation that holds `address`.
    pub fn set_sync_memops(&self, address: GpuAddress, on: bool) -> Result<()> {
        let start = self.find(address).ok_or(Error::NotAllocated(address))?.starts[0];
        self.0.memory.lock().notes.of(start).sync_memops = on;
        Ok(())
    }

    /// Drops the id and the setting of a region's allocation that has gone.
    pub(crate) fn forget_allocation(&self, start: GpuAddress) {
        self.0.memory.lock().notes.forget(start.get());
    }
}
