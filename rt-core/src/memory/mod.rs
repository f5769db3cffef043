//! Device and pinned memory, by address. [`Buffer`] and [`PinnedBuffer`] are the typed forms.

mod advice;
mod allocate;
mod allocation;
mod buffer;
mod heap;
mod locate;
mod managed;
mod notes;
mod peers;
mod pinning;
mod region;
mod registry;

pub use advice::{Advice, Advised, Home};
pub use allocate::{Backing, MemoryInfo};
pub use allocation::{Allocation, MemoryClass, MemoryKind, Origin};
pub use buffer::{Buffer, PinnedBuffer, Plain};
pub(crate) use locate::{Access, Location, Place};
pub(crate) use peers::Peers;
pub(crate) use region::Region;
pub(crate) use registry::{Contents, Registry};

use crate::{Device, Error, Result, Runtime};
use alloc::sync::Arc;
use amdgpu_pm4::GpuAddress;

impl Runtime {
    /// The allocation that holds `address`.
    #[inline(always)]
    pub fn find(&self, address: GpuAddress) -> Option<Allocation> {
        let found = self.0.memory.lock().find(address.get()).map(|(found, _)| found);
        found.or_else(|| self.find_in_region(address))
    }

    /// Refuses an `address` that was worked out from `base`, and has left its allocation. A copy
    /// would otherwise take it for pageable memory, or for part of another allocation.
    pub fn check_offset(&self, base: GpuAddress, address: GpuAddress) -> Result<()> {
        let is_in_region =
            |address: GpuAddress| self.0.memory.lock().regions.at(address.get()).is_some();
        match self.find(base) {
            // A program may pin only a part of its buffer.
            Some(found) if found.origin == Origin::Registered => Ok(()),
            Some(found) if found.origin != Origin::Mapped => {
                found.check_extent(base, ((address - base) as usize).saturating_add(1))
            }
            // Mappings may follow each other in a reserved range.
            _ if is_in_region(base) && !is_in_region(address) => Err(Error::NotAllocated(address)),
            _ => Ok(()),
        }
    }

    #[inline(never)]
    fn find_in_region(&self, address: GpuAddress) -> Option<Allocation> {
        let region = self.0.memory.lock().regions.at(address.get())?;
        let found = region.find(address)?;
        Some(Allocation {
            sync_memops: self.0.memory.lock().notes.sync_memops(found.address.get()),
            ..found
        })
    }

    /// The driver's buffer behind an [allocated](Origin::Allocated) address, for another process to
    /// map. That process sees the whole buffer, so nothing more is allocated from it (M12).
    pub(crate) fn expose(&self, address: GpuAddress) -> Result<(Allocation, Arc<kfd::Buffer>)> {
        self.0.memory.lock().seal(address.get()).ok_or(Error::NotAllocated(address))
    }

    /// Waits for the work so far on each GPU that can reach an allocation, and then frees it.
    ///
    /// After a GPU has failed, its work may never finish, so nothing more is freed.
    ///
    /// # Safety
    ///
    /// The allocation does not belong to a [`Buffer`] or a [`PinnedBuffer`], and is not used again.
    pub unsafe fn free(&self, address: GpuAddress) -> Result<()> {
        let is_idle = |device| self.is_known_idle(device);
        let freed = self.0.memory.lock().free_if_unused(address.get(), is_idle);
        let Some(surplus) = freed else {
            // SAFETY: passed on to the caller.
            return unsafe { self.wait_and_free(address) };
        };
        drop(surplus);
        self.0.pools.after_wait(self);
        Ok(())
    }

    /// # Safety
    ///
    /// As for [`free`](Self::free).
    #[inline(never)]
    unsafe fn wait_and_free(&self, address: GpuAddress) -> Result<()> {
        let is_start = |found: &Allocation| found.address == address && found.can_be_freed;
        let registry = self.0.memory.lock();
        let Some((found, buffer)) = registry.find(address.get()).filter(|found| is_start(&found.0))
        else {
            let region = registry.regions.at(address.get());
            drop(registry);
            let region =
                region.filter(|region| region.find(address).as_ref().is_some_and(is_start));
            return region.ok_or(Error::NotAllocated(address))?.free(self, address);
        };
        let is_shared = found.class.kind != MemoryKind::Device || buffer.is_shared();
        drop(registry);
        self.wait_for_users(found.class.device, is_shared)?;
        // SAFETY: no GPU is using it, and the caller gives it up.
        unsafe { self.free_idle(address) }
    }

    /// Waits for the work so far that may use some memory of device `owner`: every GPU's, if another
    /// maps it too.
    #[inline(always)]
    pub(crate) fn wait_for_users(&self, owner: usize, is_shared: bool) -> Result<()> {
        if is_shared { self.synchronize() } else { self.device(owner)?.synchronize() }
    }

    /// # Safety
    ///
    /// Nothing uses the allocation, now or later.
    pub(crate) unsafe fn free_idle(&self, address: GpuAddress) -> Result<()> {
        let surplus = self.0.memory.lock().free(address.get());
        surplus.map(drop).ok_or(Error::NotAllocated(address))
    }

    /// Gives idle buffers back to the driver.
    pub fn trim(&self) {
        self.0.staging.trim();
        let idle = self.0.memory.lock().trim();
        drop(idle);
    }
}

impl Device {
    /// Waits for all work, and frees all that was allocated through this device, by kernels too. It
    /// loses its access to peers.
    ///
    /// # Safety
    ///
    /// None of it is used again, and none belongs to a [`Buffer`], a [`PinnedBuffer`] or a module.
    pub unsafe fn free_all(&self) -> Result<()> {
        let shared = &self.runtime().0;
        self.runtime().synchronize()?;
        self.reset_heap()?;
        shared.staging.trim();
        shared.peers.lock().retain(|&(_, peer)| peer != self.index());
        let regions = shared.memory.lock().regions.all();
        regions.iter().for_each(|region| region.reset(self));
        let freed = shared.memory.lock().remove_allocations(self.index());
        drop(freed);
        self.synchronize()?;
        self.queues().try_for_each(|queue| queue.reclaim_scratch(0))
    }
}
