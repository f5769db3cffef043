//! Device and pinned memory, by address. [`Buffer`] and [`PinnedBuffer`] are the typed forms.

mod buffer;
mod heap;
mod registry;

pub use buffer::{Buffer, PinnedBuffer, Plain};
pub(crate) use registry::{Contents, Registry};

use crate::{Device, Error, Result, Runtime};
use alloc::sync::Arc;
use amdgpu_pm4::GpuAddress;
use core::ptr::{self, NonNull};
use heap::Tier;
use kfd::{BufferKind, Errno, PAGE_SIZE, Placement};

/// Where memory lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemoryKind {
    /// A GPU's own memory.
    Device,
    /// Host memory that every GPU can reach.
    Pinned,
}

/// What an allocation was asked for as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryClass {
    /// Where it lives.
    pub kind: MemoryKind,
    /// The index of the device that it was allocated through.
    pub device: usize,
    /// The caller's own. Allocations with different tags share no buffer, so use few.
    pub tag: u32,
}

/// A live allocation, from [`Runtime::find`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allocation {
    /// Its start. That is the same for the CPU and the GPUs, but for memory from [`Device::pin`],
    /// where it is of the kind that was looked up.
    pub address: GpuAddress,
    /// For the GPUs, and for the CPU.
    starts: [u64; 2],
    /// The size that was asked for.
    pub bytes: usize,
    /// What it was asked for as.
    pub class: MemoryClass,
    /// False for a module's memory, and for registered pages.
    pub can_be_freed: bool,
}

impl Allocation {
    /// What kernels call an address of this allocation.
    pub fn for_gpu(&self, address: GpuAddress) -> GpuAddress {
        GpuAddress::new(self.starts[0] + (address - self.address))
    }

    /// What the CPU calls an address of this allocation.
    pub fn for_host(&self, address: GpuAddress) -> *mut u8 {
        ptr::with_exposed_provenance_mut((self.starts[1] + (address - self.address)) as usize)
    }
}

/// How much memory a device has, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryInfo {
    /// What can still be allocated.
    pub free: u64,
    /// All of it.
    pub total: u64,
}

impl Device {
    /// Allocates at least one byte, aligned to 256, until [`Runtime::free`]. The contents are
    /// unspecified.
    pub fn allocate(&self, kind: MemoryKind, tag: u32, bytes: usize) -> Result<GpuAddress> {
        self.runtime().check()?;
        let (class, wanted) =
            (MemoryClass { kind, device: self.index(), tag }, bytes.max(1) as u64);
        let registry = &self.runtime().0.memory;
        let tier = Tier::of(wanted);
        if let Some(address) = tier.and_then(|tier| registry.lock().allocate(class, tier, wanted)) {
            return Ok(GpuAddress::new(address));
        }

        self.allocate_anew(class, tier, bytes)
    }

    /// Allocates device memory that the host can share with a running kernel, through atomics and
    /// fences of system scope. A GPU with a small BAR has none.
    pub fn allocate_fine_grained(&self, tag: u32, bytes: usize) -> Result<GpuAddress> {
        self.runtime().check()?;
        if !self.local_memory()?.large_bar {
            return Err(Error::OutOfMemory { bytes });
        }
        let buffer = Arc::new(self.allocate_buffer(Placement::FineGrainedVram.data(), bytes)?);
        let (address, contents) = (buffer.address(), Contents::Whole(bytes.max(1) as u64));
        let class = MemoryClass { kind: MemoryKind::Device, device: self.index(), tag };
        self.runtime().0.memory.lock().insert(buffer, class, contents);
        Ok(address)
    }

    /// Allocates whole pages that nothing shares, aligned to a large page if they fill one.
    pub(crate) fn allocate_pages(&self, bytes: usize) -> Result<GpuAddress> {
        self.allocate_anew(
            MemoryClass { kind: MemoryKind::Device, device: self.index(), tag: 0 },
            None,
            bytes,
        )
    }

    fn allocate_anew(
        &self,
        class: MemoryClass,
        tier: Option<Tier>,
        bytes: usize,
    ) -> Result<GpuAddress> {
        let (registry, wanted) = (&self.runtime().0.memory, bytes.max(1) as u64);
        let len = tier.map_or(bytes, |_| Tier::BUFFER_BYTES);
        let buffer = match class.kind {
            MemoryKind::Device => {
                Arc::new(self.allocate_buffer(self.local_placement()?.data(), len)?)
            }
            MemoryKind::Pinned => self.allocate_portable(Placement::Host.data(), len)?,
        };
        let base = buffer.address();
        match tier {
            Some(tier) => registry.lock().grow(class, tier, buffer, wanted).map(GpuAddress::new),
            None => {
                registry.lock().insert(buffer, class, Contents::Whole(wanted));
                Some(base)
            }
        }
        .ok_or(Error::OutOfMemory { bytes })
    }

    /// Lets every GPU reach whole pages of the process's own memory, as if they were pinned, until
    /// [`Runtime::unregister`].
    ///
    /// # Safety
    ///
    /// The pages stay mapped until then.
    pub unsafe fn register(&self, start: NonNull<u8>, bytes: usize, tag: u32) -> Result<()> {
        // SAFETY: passed on to the caller.
        let buffer =
            self.system()?.share(unsafe { kfd::Buffer::register(self.gpu()?, start, bytes) }?)?;
        let class = MemoryClass { kind: MemoryKind::Pinned, device: self.index(), tag };
        self.runtime().0.memory.lock().insert(buffer, class, Contents::Registered);
        Ok(())
    }

    /// Makes any range of the process's own memory pinned memory, until [`Runtime::unpin`].
    /// Kernels reach it only at the address that is returned. Copies and fills take either.
    ///
    /// # Safety
    ///
    /// The range stays mapped for as long as a GPU uses it.
    pub unsafe fn pin(&self, start: NonNull<u8>, bytes: usize, tag: u32) -> Result<GpuAddress> {
        self.runtime().check()?;
        let host = start.as_ptr().expose_provenance();
        let (into_page, unusable) = (host % PAGE_SIZE, || {
            Error::Invalid("the range is not writable memory of the process")
        });
        let end = host
            .checked_add(bytes)
            .filter(|&end| end > host && end <= isize::MAX as usize)
            .ok_or_else(unusable)?;
        let pages = NonNull::new(start.as_ptr().wrapping_sub(into_page)).ok_or_else(unusable)?;
        let taken = || Error::AlreadyPinned(GpuAddress::new(host as u64));
        // The driver would refuse its own memory with a less helpful error.
        if self.runtime().find(GpuAddress::new(host as u64)).is_some() {
            return Err(taken());
        }
        let len = (into_page + bytes).next_multiple_of(PAGE_SIZE);
        // SAFETY: passed on to the caller.
        let buffer = match unsafe { kfd::Buffer::alias(self.gpu()?, pages, len) } {
            Err(error) if [Errno::EFAULT, Errno::EPERM].contains(&error.errno) => Err(unusable()),
            buffer => self.system()?.share(buffer?).map_err(Error::from),
        }?;
        let address = buffer.address() + into_page as u64;
        let class = MemoryClass { kind: MemoryKind::Pinned, device: self.index(), tag };
        let inserted =
            self.runtime().0.memory.lock().insert_alias(buffer, class, host as u64..end as u64);
        inserted.map(|()| address).map_err(|_| taken())
    }

    /// Waits for all work, and frees all that was allocated through this device, by kernels too.
    ///
    /// # Safety
    ///
    /// None of it is used again, and none belongs to a [`Buffer`], a [`PinnedBuffer`] or a module.
    pub unsafe fn free_all(&self) -> Result<()> {
        self.runtime().synchronize()?;
        self.reset_heap()?;
        let freed = self.runtime().0.memory.lock().remove_allocations(self.index());
        drop(freed);
        self.synchronize()?;
        self.queues().try_for_each(|queue| queue.reclaim_scratch(0))
    }

    /// The device's free and total memory.
    pub fn memory_info(&self) -> Result<MemoryInfo> {
        let total = self.local_memory()?.bytes;
        self.runtime().trim();
        let free = self.gpu()?.available_memory()?.unwrap_or_else(|| {
            // An old driver leaves this process to count for itself.
            let own = |class: MemoryClass| {
                class.kind == MemoryKind::Device && class.device == self.index()
            };
            total.saturating_sub(self.runtime().0.memory.lock().bytes(own))
        });
        Ok(MemoryInfo { free: free.min(total), total })
    }

    /// As with AMD's runtime, the CPU can touch device memory where the BAR allows it.
    pub(crate) fn local_placement(&self) -> Result<Placement> {
        Ok(if self.local_memory()?.large_bar { Placement::VisibleVram } else { Placement::Vram })
    }

    /// A driver buffer that only this GPU maps.
    pub(crate) fn allocate_buffer(&self, kind: BufferKind, bytes: usize) -> Result<kfd::Buffer> {
        let gpu = self.gpu()?;
        self.runtime().under_pressure(bytes, || kfd::Buffer::new(gpu, kind, bytes))
    }

    /// A driver buffer that every active GPU maps.
    pub(crate) fn allocate_portable(
        &self,
        kind: BufferKind,
        bytes: usize,
    ) -> Result<Arc<kfd::Buffer>> {
        let (gpu, system) = (self.gpu()?, self.system()?);
        self.runtime().under_pressure(bytes, || system.allocate(gpu, kind, bytes))
    }
}

impl Runtime {
    /// The allocation that holds `address`.
    pub fn find(&self, address: GpuAddress) -> Option<Allocation> {
        self.0.memory.lock().find(address.get())
    }

    /// Waits for the work so far on each GPU that can reach an allocation, and then frees it.
    ///
    /// After a GPU has failed, its work may never finish, so nothing more is freed.
    ///
    /// # Safety
    ///
    /// The allocation does not belong to a [`Buffer`] or a [`PinnedBuffer`], and is not used again.
    pub unsafe fn free(&self, address: GpuAddress) -> Result<()> {
        let found =
            self.find(address).filter(|found| found.address == address && found.can_be_freed);
        let class = found.ok_or(Error::NotAllocated(address))?.class;
        match class.kind {
            MemoryKind::Device => self.device(class.device)?.synchronize()?,
            MemoryKind::Pinned => self.synchronize()?,
        }
        // SAFETY: no GPU is using it, and the caller gives it up.
        unsafe { self.free_idle(address) }
    }

    /// # Safety
    ///
    /// Nothing uses the allocation, now or later.
    pub(crate) unsafe fn free_idle(&self, address: GpuAddress) -> Result<()> {
        let surplus = self.0.memory.lock().free(address.get());
        surplus.map(drop).ok_or(Error::NotAllocated(address))
    }

    /// Waits for the work so far, and undoes [`Device::register`].
    pub fn unregister(&self, start: GpuAddress) -> Result<()> {
        self.synchronize()?;
        let buffer = self.0.memory.lock().unregister(start.get());
        buffer.map(drop).ok_or(Error::NotAllocated(start))
    }

    /// Waits for the work so far, and undoes [`Device::pin`] of the range that starts here.
    pub fn unpin(&self, start: NonNull<u8>) -> Result<()> {
        self.synchronize()?;
        let start = start.addr().get() as u64;
        let buffer = self.0.memory.lock().remove_alias(start);
        buffer.map(drop).ok_or(Error::NotAllocated(GpuAddress::new(start)))
    }

    /// Gives idle buffers back to the driver.
    pub fn trim(&self) {
        let idle = self.0.memory.lock().trim();
        drop(idle);
    }

    fn under_pressure<T>(&self, bytes: usize, allocate: impl Fn() -> kfd::Result<T>) -> Result<T> {
        let attempt = || match allocate() {
            Err(error) if error.errno == Errno::ENOMEM => Err(Error::OutOfMemory { bytes }),
            result => Ok(result?),
        };
        match attempt() {
            Err(Error::OutOfMemory { .. }) => {
                self.trim();
                for device in self.active_devices() {
                    device.queues().try_for_each(|queue| queue.reclaim_scratch(0))?;
                }
                attempt()
            }
            result => result,
        }
    }
}
