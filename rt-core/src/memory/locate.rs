//! Where a range of addresses lies, for the GPU that is to read or write it.

use super::MemoryKind;
use crate::{Device, Error, Result};
use amdgpu_pm4::GpuAddress;
use core::ptr;

/// What is to be done with a range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// The GPU's own memory.
    Local,
    /// The memory of another GPU, which this one may map.
    Peer { owner: usize, mapped: bool },
    /// Host or managed memory that every GPU maps.
    Pinned,
    /// Ordinary host memory.
    Pageable,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Location {
    pub place: Place,
    pub gpu: GpuAddress,
    pub host: *mut u8,
    /// Whether the CPU can follow `host`. For a GPU's memory that takes a large BAR (M5, M10).
    pub host_visible: bool,
}

impl Location {
    /// Where the GPUs and the CPU have one address for the range.
    pub fn as_given(place: Place, address: GpuAddress) -> Self {
        let host = ptr::with_exposed_provenance_mut(address.get() as usize);
        Self {
            place,
            gpu: address,
            host,
            host_visible: matches!(place, Place::Pinned | Place::Pageable),
        }
    }
}

impl Device {
    /// Refuses a range that is the runtime's and is not all allocated. A peer's ordinary memory is
    /// mapped here on the way, if a link allows it.
    #[inline]
    pub(crate) fn locate(
        &self,
        address: GpuAddress,
        bytes: usize,
        access: Access,
    ) -> Result<Location> {
        let registry = self.runtime().0.memory.lock();
        let Some((found, buffer)) = registry.find(address.get()) else {
            drop(registry);
            return self.locate_outside_registry(address, bytes, access);
        };
        found.check_extent(address, bytes)?;
        let host_visible = !buffer.kind().placement.is_private();
        let place = match (found.class.kind, found.class.device) {
            (MemoryKind::Pinned, _) => Place::Pinned,
            (MemoryKind::Device, owner) if owner == self.index() => Place::Local,
            (MemoryKind::Device, owner) => {
                let buffer = buffer.clone();
                drop(registry);
                Place::Peer { owner, mapped: self.map_from_peer(&buffer, owner)? }
            }
        };
        let (gpu, host) = (found.for_gpu(address), found.for_host(address));
        Ok(Location { place, gpu, host, host_visible })
    }

    #[inline(never)]
    fn locate_outside_registry(
        &self,
        address: GpuAddress,
        bytes: usize,
        access: Access,
    ) -> Result<Location> {
        let as_given = |place| Location::as_given(place, address);
        let registry = self.runtime().0.memory.lock();
        if let Some(region) = registry.regions.at(address.get()) {
            drop(registry);
            return region.place(self, address, bytes, access).map(as_given);
        }
        let is_unallocated = registry.owns(address.get());
        drop(registry);
        let wraps = address.get().checked_add(bytes as u64).is_none();
        // The CPU would fault on addresses that have been freed.
        let is_bad = address.is_null()
            || wraps
            || is_unallocated
            || self.runtime().0.driver.has_reserved(address.get());
        if is_bad { Err(Error::NotAllocated(address)) } else { Ok(as_given(Place::Pageable)) }
    }
}
