//! Memory that has no address.

use super::check_size;
use crate::{Backing, Device, Error, MemoryClass, MemoryKind, Result, Runtime};
use alloc::sync::Arc;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use kfd::{
    Fd, Placement,
    dmabuf::DmaBuf,
    vmm::{DRIVER_VERSION, Memory},
};

/// Memory that can be [mapped](super::AddressRange::map). A clone is the same memory, which is freed
/// with the last clone, mapping and exported descriptor.
#[derive(Clone)]
pub struct PhysicalMemory {
    pub(super) memory: Arc<Memory>,
    class: MemoryClass,
    id: u64,
}

impl PhysicalMemory {
    fn new(memory: Memory, class: MemoryClass) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Self { memory: Arc::new(memory), class, id: NEXT_ID.fetch_add(1, Relaxed) }
    }

    /// Its size.
    pub fn bytes(&self) -> usize {
        self.memory.size()
    }

    /// Where it lives, and its tag.
    pub fn class(&self) -> MemoryClass {
        self.class
    }

    /// A number that only its clones have, or will have.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// A new descriptor for it, which any process can [import](Runtime::import_physical).
    pub fn export(&self) -> Result<DmaBuf> {
        Ok(self.memory.export()?)
    }

    pub(super) fn check_runtime(&self, runtime: &Runtime) -> Result<()> {
        let same = Arc::ptr_eq(self.memory.owner().driver(), &runtime.0.driver);
        same.then_some(()).ok_or(Error::Invalid("the objects belong to different runtimes"))
    }
}

impl Device {
    /// Allocates whole pages of the device's memory. Their contents are unspecified, and `tag` is
    /// the caller's own.
    pub fn create_physical(&self, bytes: usize, tag: u32) -> Result<PhysicalMemory> {
        self.create_physical_in(Backing::Device, bytes, tag)
    }

    /// [`create_physical`](Self::create_physical) of [device](Backing::Device),
    /// [uncached](Backing::Uncached) or [pinned](Backing::Pinned) memory.
    pub fn create_physical_in(
        &self,
        backing: Backing,
        bytes: usize,
        tag: u32,
    ) -> Result<PhysicalMemory> {
        let runtime = self.runtime();
        runtime.check_virtual_memory()?;
        check_size(bytes)?;
        let (kind, placement) = match backing {
            Backing::Device | Backing::Uncached => {
                (MemoryKind::Device, self.placement_of(backing)?)
            }
            Backing::Pinned => (MemoryKind::Pinned, Placement::Host),
            _ => return Err(Error::Unsupported("physical memory is plain, uncached or pinned")),
        };
        let gpu = self.gpu()?;
        let attempt =
            || runtime.under_pressure(bytes, || Memory::new(gpu, placement.data(), bytes));
        let memory = match attempt() {
            // As for any allocation (B35): work in flight holds scratch, and pools' freed blocks.
            Err(Error::OutOfMemory { .. }) if bytes as u64 <= self.memory_bytes()? => {
                self.synchronize().and_then(|()| attempt())
            }
            memory => memory,
        }?;
        Ok(PhysicalMemory::new(memory, MemoryClass { kind, device: self.index(), tag }))
    }
}

impl Runtime {
    /// Whether the driver can map [`PhysicalMemory`].
    pub fn has_virtual_memory(&self) -> bool {
        self.driver_version() >= DRIVER_VERSION
    }

    /// The memory behind a descriptor from [`PhysicalMemory::export`], which stays the caller's.
    pub fn import_physical(&self, descriptor: Fd, tag: u32) -> Result<PhysicalMemory> {
        self.check_virtual_memory()?;
        let info = self.describe_dmabuf(descriptor)?;
        let device = match self.device_with_id(info.gpu_id) {
            Some(device) => device,
            // Any GPU can take host memory, for which the driver may name the machine's first
            // (linux: `kfd_ioctl_get_dmabuf_info`).
            None if !info.in_vram => self.device(0)?,
            None => return Err(Error::Invalid("the memory's GPU is hidden from this process")),
        };
        // An APU's own memory is the host's to the driver (M5).
        let is_local = info.in_vram || device.properties()?.integrated;
        let kind = if is_local { MemoryKind::Device } else { MemoryKind::Pinned };
        let memory = Memory::import(device.gpu()?, descriptor)?;
        Ok(PhysicalMemory::new(memory, MemoryClass { kind, device: device.index(), tag }))
    }

    fn check_virtual_memory(&self) -> Result<()> {
        self.check()?;
        let too_old = Error::Unsupported("mapping physical memory takes amdkfd 1.15 or later");
        self.has_virtual_memory().then_some(()).ok_or(too_old)
    }
}
