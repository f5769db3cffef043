//! Address ranges whose allocations are kept elsewhere than in the registry: those of pools,
//! reservations, imports and managed memory.

use super::{Access, Allocation, Place};
use crate::{Device, Error, Result, Runtime};
use alloc::{sync::Arc, vec::Vec};
use allocator::OrderedMap;
use amdgpu_pm4::GpuAddress;
use core::{any::Any, ops::Range};

/// The owner of a range of addresses. No lock of the registry's is held while it is called.
///
/// The runtime keeps it alive, so it must not hold a [`Runtime`], a [`Device`] or a stream.
pub(crate) trait Region: Any + Send + Sync {
    /// The allocation that holds an address of the range.
    fn find(&self, address: GpuAddress) -> Option<Allocation>;

    /// Where `bytes` at an address of the range lie for `device`, if all of them may be used so.
    fn place(
        &self,
        device: &Device,
        address: GpuAddress,
        bytes: usize,
        access: Access,
    ) -> Result<Place>;

    /// [`Runtime::free`] of the start of an allocation that [can be](Allocation::can_be_freed).
    fn free(&self, _runtime: &Runtime, address: GpuAddress) -> Result<()> {
        Err(Error::NotAllocated(address))
    }

    /// `device` has been given access to the memory of device `owner`.
    fn admit_peer(&self, _device: &Device, _owner: usize) -> Result<()> {
        Ok(())
    }

    /// All work has finished, and all that was allocated through `device` is to go.
    fn reset(&self, _device: &Device) {}
}

/// Each region with its end, by its start.
#[derive(Default)]
pub(super) struct Regions(OrderedMap<(u64, Arc<dyn Region>)>);

impl Regions {
    pub fn add(&mut self, range: Range<u64>, region: Arc<dyn Region>) {
        self.0.insert(range.start, (range.end, region));
    }

    pub fn at(&self, address: u64) -> Option<Arc<dyn Region>> {
        let (_, (end, region)) = self.0.at_or_below(address)?;
        (address < *end).then(|| region.clone())
    }

    /// Whether any has part of a range that is not empty.
    pub fn overlap(&self, range: &Range<u64>) -> bool {
        self.0.at_or_below(range.end - 1).is_some_and(|(_, &(end, _))| end > range.start)
    }

    pub fn all(&self) -> Vec<Arc<dyn Region>> {
        self.0.values().map(|(_, region)| region.clone()).collect()
    }
}

impl Runtime {
    /// Has `region` answer for addresses that nothing else has.
    pub(crate) fn add_region(&self, range: Range<GpuAddress>, region: Arc<dyn Region>) {
        self.0.memory.lock().regions.add(range.start.get()..range.end.get(), region);
    }

    /// Undoes [`add_region`](Self::add_region).
    pub(crate) fn remove_region(&self, start: GpuAddress) -> Option<Arc<dyn Region>> {
        let mut registry = self.0.memory.lock();
        let (end, region) = registry.regions.0.remove(start.get())?;
        registry.notes.forget_all(start.get()..end);
        Some(region)
    }

    /// The owner of an address, if it is an `R`.
    pub(crate) fn region_at<R: Region>(&self, address: GpuAddress) -> Option<Arc<R>> {
        let region: Arc<dyn Any + Send + Sync> = self.0.memory.lock().regions.at(address.get())?;
        region.downcast().ok()
    }
}
