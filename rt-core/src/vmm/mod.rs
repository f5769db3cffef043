//! Reserved addresses, and memory that is mapped into them.
//!
//! An [`AddressRange`] has no memory and [`PhysicalMemory`] has no address. Mapping joins the two,
//! and [`Runtime::set_access`] says who may use the result. So a buffer can grow without moving,
//! appear at several addresses, or be passed to another process.
//!
//! ```
//! use rt_core::vmm::{Access, GRANULARITY};
//!
//! # let runtime = rt_core::Runtime::new(sim_device::SimHost::default())?;
//! let device = runtime.device(0)?;
//! let range = runtime.reserve(1 << 30, 0)?;
//! range.map(0, &device.create_physical(GRANULARITY, 0)?)?;
//! runtime.set_access(range.address(), GRANULARITY, &[(&device, Access::ReadWrite)])?;
//! // SAFETY: the range waits for the device before it unmaps.
//! unsafe { device.stream().fill_raw(range.address(), 7u8, GRANULARITY) }?;
//! # Ok::<(), rt_core::Error>(())
//! ```

mod access;
mod physical;
mod region;

pub use access::{Access, Accessor};
pub use physical::PhysicalMemory;

use crate::{Error, Result, Runtime};
use access::distinct;
use alloc::sync::Arc;
use amdgpu_pm4::GpuAddress;
use core::ops::Range;
use kfd::vmm::{Addresses, Window};
use region::{Mapping, Reserved, whole};

/// What sizes and offsets are multiples of.
pub const GRANULARITY: usize = kfd::PAGE_SIZE;
/// Mappings that are multiples of this use the GPU's large pages.
pub const RECOMMENDED_GRANULARITY: usize = kfd::LARGE_PAGE_SIZE;

fn check_size(bytes: usize) -> Result<()> {
    let is_whole = bytes != 0 && bytes.is_multiple_of(GRANULARITY);
    is_whole.then_some(()).ok_or(Error::Invalid("the size is not a positive multiple of 4096"))
}

/// Addresses that mean the same to the CPU and every GPU, with no memory until some is mapped.
///
/// Dropping it waits for the GPUs that have access to any of it, and unmaps it all.
pub struct AddressRange {
    reserved: Arc<Reserved>,
    runtime: Runtime,
}

impl AddressRange {
    /// The first address.
    pub fn address(&self) -> GpuAddress {
        self.reserved.addresses.start()
    }

    /// Its size.
    pub fn bytes(&self) -> usize {
        self.reserved.addresses.size()
    }

    /// Whether nothing is mapped in it.
    pub fn is_vacant(&self) -> bool {
        self.reserved.mappings.lock().is_empty()
    }

    /// Maps all of `memory` at `offset`. Nothing can use it there until it is given
    /// [access](Runtime::set_access). The mapping keeps the memory alive.
    pub fn map(&self, offset: usize, memory: &PhysicalMemory) -> Result<()> {
        self.map_part(offset, memory, 0..memory.bytes())
    }

    /// [`map`](Self::map) of some whole pages of `memory`.
    pub fn map_part(
        &self,
        offset: usize,
        memory: &PhysicalMemory,
        part: Range<usize>,
    ) -> Result<()> {
        memory.check_runtime(&self.runtime)?;
        check_size(part.len())?;
        if !(offset | part.start).is_multiple_of(GRANULARITY) {
            return Err(Error::Invalid("a mapping starts at a multiple of 4096"));
        }
        if part.end > memory.bytes() {
            let what = "the end of the part of the physical memory";
            return Err(Error::TooLarge { what, size: part.end, limit: memory.bytes() });
        }
        let end = offset.saturating_add(part.len());
        if end > self.bytes() {
            let what = "the end of the mapping in its reserved range";
            return Err(Error::TooLarge { what, size: end, limit: self.bytes() });
        }
        let window = Window {
            memory: memory.memory.clone(),
            memory_offset: part.start,
            addresses: self.reserved.addresses.clone(),
            offsets: offset..end,
        };
        self.reserved.insert(memory.clone(), window)
    }
}

impl Drop for AddressRange {
    fn drop(&mut self) {
        let users = distinct(self.reserved.mappings.lock().values().flat_map(Mapping::accessors));
        // After a failure the mappings stay until the runtime goes.
        if self.runtime.wait_for_accessors(&users).is_ok() {
            self.runtime.remove_region(self.address());
        }
    }
}

impl Runtime {
    /// Reserves `bytes` of addresses at a multiple of `alignment`, which is a power of two or zero.
    /// It binds no GPU.
    pub fn reserve(&self, bytes: usize, alignment: usize) -> Result<AddressRange> {
        self.reserve_near(GpuAddress::NULL, bytes, alignment)
    }

    /// [`reserve`](Self::reserve), at `hint` if that is aligned and the addresses there are free.
    pub fn reserve_near(
        &self,
        hint: GpuAddress,
        bytes: usize,
        alignment: usize,
    ) -> Result<AddressRange> {
        check_size(bytes)?;
        if alignment.count_ones() > 1 {
            return Err(Error::Invalid("the alignment is not a power of two"));
        }
        let driver = &self.0.driver;
        let hint =
            Some(hint).filter(|at| at.get().is_multiple_of(alignment.max(GRANULARITY) as u64));
        let addresses = match hint.and_then(|at| Addresses::reserve_at(driver, at, bytes)) {
            Some(addresses) => addresses,
            None => Addresses::reserve(driver, bytes, alignment)?,
        };
        let range = addresses.start()..addresses.start() + addresses.size() as u64;
        let reserved = Arc::new(Reserved::new(self.host(), addresses));
        self.add_region(range, reserved.clone());
        Ok(AddressRange { reserved, runtime: self.clone() })
    }

    /// The memory that is mapped at an address.
    pub fn physical_at(&self, address: GpuAddress) -> Result<PhysicalMemory> {
        self.reserved_at(address)?.with_mapping(address, |mapping| mapping.memory.clone())
    }

    /// Waits for the GPUs that have access to some whole mappings, which lie end to end, and
    /// removes those.
    ///
    /// # Safety
    ///
    /// They are not used again.
    pub unsafe fn unmap(&self, address: GpuAddress, bytes: usize) -> Result<()> {
        let reserved = self.reserved_at(address)?;
        let users = distinct(
            whole(&reserved.mappings.lock(), address, bytes)?
                .into_iter()
                .flat_map(Mapping::accessors),
        );
        self.wait_for_accessors(&users)?;
        // SAFETY: no GPU is using them, and the caller gives them up.
        unsafe { self.unmap_idle(address, bytes) }
    }

    /// [`unmap`](Self::unmap), without the wait.
    ///
    /// # Safety
    ///
    /// Nothing uses the mappings, now or later.
    pub unsafe fn unmap_idle(&self, address: GpuAddress, bytes: usize) -> Result<()> {
        self.reserved_at(address)?.remove(self, address, bytes)
    }

    fn reserved_at(&self, address: GpuAddress) -> Result<Arc<Reserved>> {
        self.region_at(address).ok_or(Error::Invalid("the address is in no reserved range"))
    }
}
