//! Managed memory: ordinary pages that every GPU can reach, and that the driver may move (M14).

use super::{
    Access, Allocation, Backing, Contents, MemoryClass, MemoryKind, Origin, Place, Region,
};
use crate::{Device, Error, Result, Runtime, code::Feature};
use alloc::{sync::Arc, vec::Vec};
use amdgpu_pm4::GpuAddress;
use core::{ops::Range, ptr::NonNull};
use kfd::{
    Errno, Gpu, RenderNode, Version,
    svm::{Attribute, Pages},
    uapi,
};

/// Ordinary pages that the driver maps on every GPU, at the address that they have.
pub(super) struct SvmRange {
    pub allocation: Allocation,
    /// None if they are the caller's.
    pub pages: Option<Pages>,
}

impl Region for SvmRange {
    fn find(&self, _: GpuAddress) -> Option<Allocation> {
        Some(self.allocation)
    }

    fn place(&self, _: &Device, address: GpuAddress, bytes: usize, _: Access) -> Result<Place> {
        self.allocation.check_extent(address, bytes).map(|()| Place::Pinned)
    }

    fn free(&self, runtime: &Runtime, address: GpuAddress) -> Result<()> {
        runtime.synchronize()?;
        runtime.remove_region(address).map(drop).ok_or(Error::NotAllocated(address))
    }

    fn reset(&self, device: &Device) {
        // A module's managed variables outlast a reset.
        let goes = self.pages.is_some() || self.allocation.origin == Origin::Registered;
        if goes && self.allocation.class.device == device.index() {
            device.runtime().remove_region(self.allocation.address);
        }
    }
}

impl Device {
    /// Allocates at least one byte that the host and every GPU share, until [`Runtime::free`].
    /// Where [memory cannot move](Runtime::can_move_memory), it is pinned memory.
    pub fn allocate_managed(&self, tag: u32, bytes: usize) -> Result<GpuAddress> {
        let runtime = self.runtime();
        runtime.check()?;
        if runtime.can_move_memory() {
            match Pages::new(&runtime.0.driver, bytes) {
                Ok(pages) => return self.manage(pages.as_ptr(), bytes.max(1), tag, Some(pages)),
                Err(error) if error.errno == Errno::ENOMEM => {
                    return Err(Error::OutOfMemory { bytes });
                }
                Err(error) if error.errno == Errno::ENOSYS => {}
                Err(error) => return Err(error.into()),
            }
        }
        let mut supply = self.supply(Backing::Pinned, tag);
        supply.origin = Origin::Managed;
        self.allocate_from(supply, bytes)
    }

    /// Makes whole pages of the process's own memory managed memory, until [`Runtime::unregister`].
    ///
    /// # Safety
    ///
    /// The pages stay mapped until then.
    pub unsafe fn register_managed(
        &self,
        start: NonNull<u8>,
        bytes: usize,
        tag: u32,
    ) -> Result<()> {
        if self.runtime().can_move_memory() {
            return self.manage(start, bytes, tag, None).map(drop);
        }
        // SAFETY: passed on to the caller.
        let buffer = unsafe { kfd::Buffer::register(self.gpu()?, start, bytes) }?;
        let (buffer, class) = (self.system()?.share(buffer)?, self.pinned_class(tag));
        self.runtime().0.memory.lock().insert(buffer, class, Origin::Managed, Contents::Lent);
        Ok(())
    }

    pub(super) fn pinned_class(&self, tag: u32) -> MemoryClass {
        MemoryClass { kind: MemoryKind::Pinned, device: self.index(), tag }
    }

    fn manage(
        &self,
        start: NonNull<u8>,
        bytes: usize,
        tag: u32,
        pages: Option<Pages>,
    ) -> Result<GpuAddress> {
        let runtime = self.runtime();
        let address = GpuAddress::new(start.as_ptr().expose_provenance() as u64);
        let end = address + bytes as u64;
        runtime.admit_all(address.get()..end.get(), uapi::KFD_IOCTL_SVM_ATTR_ACCESS)?;
        let mut allocation =
            Allocation::new(address, bytes, self.pinned_class(tag), Origin::Managed);
        allocation.can_be_freed = pages.is_some();
        runtime.add_region(address..end, Arc::new(SvmRange { allocation, pages }));
        Ok(address)
    }
}

impl Runtime {
    /// Whether the driver can move managed memory between the host and GPUs, and takes
    /// [advice](Self::advise) on that.
    pub fn can_move_memory(&self) -> bool {
        let is_capable =
            |device: Device| device.node().capability & uapi::HSA_CAP_SVMAPI_SUPPORTED != 0;
        self.driver_version() >= Version::SVM && self.devices().all(is_capable)
    }

    /// Whether kernels can use all of the process's memory, as they can with XNACK.
    pub fn reaches_pageable_memory(&self) -> bool {
        self.can_move_memory() && self.devices().all(|device| device.target().xnack == Feature::On)
    }

    /// The driver maps a range on each GPU that it admits, without checking that the GPU has been
    /// bound. With XNACK it admits hidden ones too (M14).
    pub(super) fn prepare_to_move_memory(&self) -> Result<()> {
        if !self.can_move_memory() {
            return Err(Error::Unsupported("the driver cannot move memory: it lacks HSA_AMD_SVM"));
        }
        let bind_all = || {
            self.devices().try_for_each(|device| device.activate().map(drop))?;
            if self.devices().any(|device| device.target().xnack == Feature::On) {
                let nodes = kfd::topology::gpus(&**self.host()).into_iter().flatten();
                for node in nodes.filter(|node| self.devices().all(|device| device.node() != node))
                {
                    if let Ok(render) = RenderNode::open(&self.0.driver, &node) {
                        Gpu::acquire(&self.0.driver, &node, &render)?;
                    }
                }
            }
            Ok(())
        };
        self.device(0)?.system()?.all_bound.get_or_make(bind_all).copied()
    }

    /// Gives every GPU a kind of `access` to the pages that hold a range, and makes those coherent.
    pub(super) fn admit_all(&self, range: Range<u64>, access: u32) -> Result<()> {
        self.prepare_to_move_memory()?;
        let coherent = Attribute {
            kind: uapi::KFD_IOCTL_SVM_ATTR_SET_FLAGS,
            value: uapi::KFD_IOCTL_SVM_FLAG_COHERENT,
        };
        let admit = |device: Device| Attribute { kind: access, value: device.node().gpu_id };
        let attributes: Vec<_> = self.devices().map(admit).chain([coherent]).collect();
        let bytes = (range.end - range.start) as usize;
        self.under_pressure(bytes, || self.0.driver.set_svm(range.clone(), &attributes))
    }

    /// Waits for the work so far, and undoes [`Device::register_managed`].
    pub fn unregister(&self, start: GpuAddress) -> Result<()> {
        self.synchronize()?;
        if self.forget_lent_range(start, Origin::Managed) {
            return Ok(());
        }
        let buffer = self.0.memory.lock().unregister(start.get());
        buffer.map(drop).ok_or(Error::NotAllocated(start))
    }

    /// Returns false if no range of the caller's own pages starts here. The driver never unmaps one
    /// from the GPUs before its pages go (linux: `svm_range_set_attr`), so it is not asked.
    pub(super) fn forget_lent_range(&self, start: GpuAddress, origin: Origin) -> bool {
        let is_lent =
            |range: Arc<SvmRange>| range.pages.is_none() && range.allocation.origin == origin;
        self.region_at(start).is_some_and(is_lent) && self.remove_region(start).is_some()
    }
}
