//! Exporting device memory, and importing it.

use crate::memory::{Access, Place, Region};
use crate::{Allocation, Device, Error, MemoryClass, MemoryKind, Origin, Result, Runtime};
use alloc::sync::{Arc, Weak};
use amdgpu_pm4::GpuAddress;
use kfd::dmabuf::{DmaBuf, DmaBufInfo};
use kfd::{Buffer, Errno, Fd};

/// Where an allocation lies in a dma-buf.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    /// From the dma-buf's start.
    pub offset: usize,
    /// The allocation's size.
    pub bytes: usize,
}

/// What another process needs to [import](Device::import) an allocation.
pub struct Export {
    /// It keeps the memory from the driver, even after the allocation has been freed.
    pub dmabuf: DmaBuf,
    /// The allocation's part of it.
    pub extent: Extent,
}

impl Runtime {
    /// Exports the allocation of device memory that holds `address`. It may be an exportable
    /// [pool's](crate::pool), or a [mapping](crate::vmm).
    ///
    /// A small allocation shares its dma-buf with its neighbours, which an importer's kernels can
    /// then reach too. Nothing more is allocated from that buffer.
    pub fn export(&self, address: GpuAddress) -> Result<Export> {
        self.check()?;
        let found = self.find(address).ok_or(Error::NotAllocated(address))?;
        let whole_of =
            |dmabuf, offset| Export { dmabuf, extent: Extent { offset, bytes: found.bytes } };
        let buffer = match (found.class.kind, found.origin) {
            (MemoryKind::Device, Origin::Allocated) => self.expose(address)?.1,
            (MemoryKind::Device, Origin::Pool) => {
                let pool = self.pool_of(address).filter(|pool| pool.options().exportable);
                let block = pool.and_then(|pool| pool.buffer_of(found.address));
                block.ok_or(Error::Invalid("the allocation's pool is not exportable"))?.0
            }
            (MemoryKind::Device, Origin::Mapped) => {
                return match self.physical_at(address)? {
                    memory if memory.bytes() == found.bytes => Ok(whole_of(memory.export()?, 0)),
                    _ => Err(Error::Invalid("a mapping of part of its memory cannot be exported")),
                };
            }
            _ => return Err(Error::Invalid("only memory allocated on a device can be exported")),
        };
        Ok(whole_of(buffer.export()?, (found.address - buffer.address()) as usize))
    }

    /// The device that the driver knows by an id, unless it is hidden.
    pub(crate) fn device_with_id(&self, gpu_id: u32) -> Option<Device> {
        self.devices().find(|device| device.node().gpu_id == gpu_id)
    }

    /// The size of a dma-buf. It is an error if the descriptor is anything else.
    pub fn dmabuf_bytes(&self, dmabuf: Fd) -> Result<usize> {
        Ok(self.describe_dmabuf(dmabuf)?.size)
    }

    pub(crate) fn describe_dmabuf(&self, dmabuf: Fd) -> Result<DmaBufInfo> {
        self.check()?;
        DmaBufInfo::of(&self.0.driver, dmabuf).map_err(|error| match error.errno {
            Errno::EINVAL | Errno::EBADF => {
                Error::Invalid("the descriptor is not a dma-buf of an AMD GPU")
            }
            _ => error.into(),
        })
    }
}

impl Device {
    /// Maps part of a dma-buf for this device. The descriptor stays the caller's.
    ///
    /// The memory counts as that of the device that it was allocated on, or as this one's if the
    /// runtime does not have that device. The CPU cannot touch it.
    pub fn import(&self, dmabuf: Fd, extent: Extent) -> Result<Import> {
        self.map_import(dmabuf, extent, false)
    }

    /// [`import`](Self::import), until [`Runtime::free`].
    pub fn import_allocation(&self, dmabuf: Fd, extent: Extent) -> Result<GpuAddress> {
        let mut import = self.map_import(dmabuf, extent, true)?;
        import.mapping = Weak::new();
        Ok(import.address)
    }

    fn map_import(&self, dmabuf: Fd, extent: Extent, can_be_freed: bool) -> Result<Import> {
        let runtime = self.runtime();
        let owner = self.owner_of(dmabuf, extent)?;
        let buffer = Buffer::import(owner.gpu()?, dmabuf)?;
        let start = buffer.address();
        let class = MemoryClass { kind: MemoryKind::Device, device: owner.index(), tag: 0 };
        let address = start + extent.offset as u64;
        let mut allocation = Allocation::new(address, extent.bytes, class, Origin::Imported);
        allocation.can_be_freed = can_be_freed;
        let mapping = Arc::new(Mapping { buffer, allocation, importer: self.index() });
        runtime.add_region(start..start + mapping.buffer.size() as u64, mapping.clone());
        let import =
            Import { runtime: runtime.clone(), address, mapping: Arc::downgrade(&mapping) };
        owner.map_on_peers(&mapping.buffer)?;
        import.admit(self)?;
        Ok(import)
    }

    /// Checks an extent, and picks the device that is to import its dma-buf.
    pub(super) fn owner_of(&self, dmabuf: Fd, extent: Extent) -> Result<Device> {
        let runtime = self.runtime();
        let info = runtime.describe_dmabuf(dmabuf)?;
        if extent.bytes == 0 || extent.bytes > info.size.saturating_sub(extent.offset) {
            return Err(Error::Invalid("the range is empty, or passes the end of the dma-buf"));
        }
        // As in ROCr, the owner imports: through another GPU the driver may move the memory.
        Ok(runtime.device_with_id(info.gpu_id).unwrap_or_else(|| self.clone()))
    }
}

/// Memory of another process's. Dropping it waits for the GPUs that can reach it.
///
/// [`Device::free_all`] on the device that imported it closes it early.
pub struct Import {
    mapping: Weak<Mapping>,
    address: GpuAddress,
    runtime: Runtime,
}

impl Import {
    /// Its first byte.
    pub fn address(&self) -> GpuAddress {
        self.address
    }

    /// Whether it is still mapped.
    pub fn is_open(&self) -> bool {
        self.mapping.strong_count() > 0
    }

    /// Lets the kernels of another device use it.
    pub fn admit(&self, device: &Device) -> Result<()> {
        let mapping = self.mapping.upgrade().ok_or(Error::NotAllocated(self.address))?;
        let owner = self.runtime.device(mapping.allocation.class.device)?;
        device.same_runtime(&owner)?;
        if *device != owner && !device.map_from_peer(&mapping.buffer, owner.index())? {
            return Err(Error::NoPeerAccess { device: device.index(), peer: owner.index() });
        }
        Ok(())
    }

    /// Drops it, and tells of a GPU's failure, after which it stays mapped.
    pub fn close(mut self) -> Result<()> {
        self.unmap()
    }

    fn unmap(&mut self) -> Result<()> {
        let mapping = core::mem::take(&mut self.mapping).upgrade();
        mapping.map_or(Ok(()), |mapping| mapping.free(&self.runtime, self.address))
    }
}

impl Drop for Import {
    fn drop(&mut self) {
        _ = self.unmap();
    }
}

/// An imported buffer, of which only one allocation is the importer's to use.
struct Mapping {
    buffer: Buffer,
    allocation: Allocation,
    importer: usize,
}

impl Region for Mapping {
    fn find(&self, address: GpuAddress) -> Option<Allocation> {
        let offset = address.get().checked_sub(self.allocation.address.get())?;
        (offset < self.allocation.bytes as u64).then_some(self.allocation)
    }

    fn place(
        &self,
        device: &Device,
        address: GpuAddress,
        bytes: usize,
        _: Access,
    ) -> Result<Place> {
        self.find(address).ok_or(Error::NotAllocated(address))?.check_extent(address, bytes)?;
        Ok(match self.allocation.class.device {
            owner if owner == device.index() => Place::Local,
            owner => Place::Peer { owner, mapped: device.map_from_peer(&self.buffer, owner)? },
        })
    }

    fn free(&self, runtime: &Runtime, address: GpuAddress) -> Result<()> {
        runtime.wait_for_users(self.allocation.class.device, self.buffer.is_shared())?;
        runtime.remove_region(self.buffer.address()).map(drop).ok_or(Error::NotAllocated(address))
    }

    fn admit_peer(&self, device: &Device, owner: usize) -> Result<()> {
        if owner == self.allocation.class.device {
            self.buffer.map_on(device.gpu()?)?;
        }
        Ok(())
    }

    fn reset(&self, device: &Device) {
        if device.index() == self.importer {
            device.runtime().remove_region(self.buffer.address());
        }
    }
}
