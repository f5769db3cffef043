//! Getting memory from the driver.

use super::{Contents, MemoryClass, MemoryKind, Origin, heap::Tier};
use crate::{Device, Error, Result, Runtime};
use alloc::sync::Arc;
use amdgpu_pm4::GpuAddress;
use kfd::{BufferKind, Errno, Placement, Version};

/// Older drivers ignore the flag (K5).
const CONTIGUOUS_SINCE: Version = Version { major: 1, minor: 16 };

/// What an allocation is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backing {
    /// The GPU's own memory.
    Device,
    /// Device memory that the host and peers can share with a running kernel, through atomics and
    /// fences of system scope. The host reaches it only through a large BAR.
    FineGrained,
    /// [`FineGrained`](Self::FineGrained) memory that the GPU does not cache.
    Uncached,
    /// Device memory in one physical piece, for other devices that read it directly.
    Contiguous,
    /// Host memory that every GPU can reach, near this one.
    Pinned,
    /// The same, on the NUMA node that the calling thread's memory policy names, if it names one.
    PinnedByPolicy,
    /// Host memory that no GPU caches. gfx950 and gfx12 cache the other kinds (M9).
    PinnedUncached,
}

/// The buffers that allocations may share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Supply {
    pub class: MemoryClass,
    pub origin: Origin,
    backing: Backing,
    /// The NUMA node, where there is a choice.
    node: Option<u32>,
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
        let backing = if kind == MemoryKind::Device { Backing::Device } else { Backing::Pinned };
        self.allocate_in(backing, tag, bytes)
    }

    /// [`allocate`](Self::allocate) of any backing.
    #[inline]
    pub fn allocate_in(&self, backing: Backing, tag: u32, bytes: usize) -> Result<GpuAddress> {
        self.allocate_from(self.supply(backing, tag), bytes)
    }

    /// Allocates whole pages that nothing shares, aligned to a large page if they fill one. It
    /// waits for no work, so a running kernel may be what asks.
    pub(crate) fn allocate_pages(&self, bytes: usize) -> Result<GpuAddress> {
        self.allocate_anew(self.supply(Backing::Device, 0), None, bytes)
    }

    #[inline]
    pub(super) fn supply(&self, backing: Backing, tag: u32) -> Supply {
        let near = || self.host_link().ok()?.numa_node;
        let (kind, node) = match backing {
            Backing::Pinned => (MemoryKind::Pinned, near()),
            Backing::PinnedByPolicy => {
                (MemoryKind::Pinned, self.runtime().host().policy_node().or_else(near))
            }
            Backing::PinnedUncached => (MemoryKind::Pinned, None),
            _ => (MemoryKind::Device, None),
        };
        let class = MemoryClass { kind, device: self.index(), tag };
        Supply { class, origin: Origin::Allocated, backing, node }
    }

    #[inline]
    pub(super) fn allocate_from(&self, supply: Supply, bytes: usize) -> Result<GpuAddress> {
        let (runtime, wanted) = (self.runtime(), bytes.max(1) as u64);
        runtime.check()?;
        let tier = Tier::of(wanted).filter(|_| supply.backing != Backing::Contiguous);
        if let Some(address) =
            tier.and_then(|tier| runtime.0.memory.lock().allocate(supply, tier, wanted))
        {
            return Ok(GpuAddress::new(address));
        }
        self.allocate_or_wait(supply, tier, bytes)
    }

    #[cold]
    fn allocate_or_wait(
        &self,
        supply: Supply,
        tier: Option<Tier>,
        bytes: usize,
    ) -> Result<GpuAddress> {
        match self.allocate_anew(supply, tier, bytes) {
            // Work in flight may hold scratch, and memory that was freed in stream order. What is
            // left may then be less than a slab.
            Err(Error::OutOfMemory { .. }) if self.could_ever_hold(supply, bytes as u64)? => {
                self.synchronize()?;
                self.allocate_anew(supply, None, bytes)
            }
            result => result,
        }
    }

    fn could_ever_hold(&self, supply: Supply, bytes: u64) -> Result<bool> {
        Ok(supply.class.kind == MemoryKind::Device && bytes <= self.memory_bytes()?)
    }

    #[cold]
    fn allocate_anew(
        &self,
        supply: Supply,
        tier: Option<Tier>,
        bytes: usize,
    ) -> Result<GpuAddress> {
        let (runtime, wanted) = (self.runtime(), bytes.max(1) as u64);
        let buffer = match self.new_buffer(supply, tier.map_or(bytes, |_| Tier::BUFFER_BYTES)) {
            Err(Error::OutOfMemory { .. }) => Err(Error::OutOfMemory { bytes }),
            buffer => buffer,
        }?;
        let base = buffer.address();
        // Nothing is handed out of the buffer before the peers have it.
        runtime.0.memory.lock().insert(
            buffer.clone(),
            supply.class,
            supply.origin,
            Contents::Whole(wanted),
        );
        if supply.class.kind == MemoryKind::Device {
            self.map_on_peers(&buffer)
                .inspect_err(|_| _ = runtime.0.memory.lock().remove(base.get()))?;
        }
        let Some(tier) = tier else { return Ok(base) };
        let address = runtime.0.memory.lock().grow(supply, tier, base.get(), wanted);
        address.map(GpuAddress::new).ok_or(Error::OutOfMemory { bytes })
    }

    fn new_buffer(&self, supply: Supply, len: usize) -> Result<Arc<kfd::Buffer>> {
        let kind = match supply.backing {
            Backing::Pinned | Backing::PinnedByPolicy => return self.new_pinned(supply.node, len),
            Backing::PinnedUncached => {
                return self.allocate_portable(Placement::UncachedHost.data(), len);
            }
            Backing::Contiguous if self.runtime().driver_version() < CONTIGUOUS_SINCE => {
                return Err(Error::Unsupported(
                    "the driver is too old to allocate contiguous memory",
                ));
            }
            Backing::Contiguous => self.local_placement()?.contiguous(),
            backing => self.placement_of(backing)?.data(),
        };
        self.allocate_buffer(kind, len).map(Arc::new)
    }

    /// The driver's own host memory never moves, so it comes first. But that has no NUMA node, and
    /// all processes together get only half of the RAM (M6).
    fn new_pinned(&self, node: Option<u32>, len: usize) -> Result<Arc<kfd::Buffer>> {
        let (gpu, system) = (self.gpu()?, self.system()?);
        self.runtime().under_pressure(len, || {
            if node.is_none() {
                match system.allocate(gpu, Placement::Host.data(), len) {
                    Err(error) if error.errno == Errno::ENOMEM => {}
                    result => return result,
                }
            }
            system.share(kfd::Buffer::in_pages(gpu, node, len)?)
        })
    }

    /// All of the device's memory.
    pub(crate) fn memory_bytes(&self) -> Result<u64> {
        Ok(self.local_memory()?.bytes)
    }

    /// The device's free and total memory.
    pub fn memory_info(&self) -> Result<MemoryInfo> {
        let total = self.memory_bytes()?;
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

    /// The placement of ordinary device memory.
    pub(crate) fn local_placement(&self) -> Result<Placement> {
        self.placement_of(Backing::Device)
    }

    /// As with AMD's runtime, the CPU can touch device memory where the BAR allows it.
    pub(crate) fn placement_of(&self, backing: Backing) -> Result<Placement> {
        let [private, visible] = match backing {
            Backing::FineGrained => [Placement::PrivateFineGrainedVram, Placement::FineGrainedVram],
            Backing::Uncached => [Placement::PrivateUncachedVram, Placement::UncachedVram],
            _ => [Placement::Vram, Placement::VisibleVram],
        };
        Ok(if self.local_memory()?.large_bar { visible } else { private })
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
    /// Tries once more, after giving back what is idle, if the driver has no memory. It waits for
    /// no work.
    pub(crate) fn under_pressure<T>(
        &self,
        bytes: usize,
        allocate: impl Fn() -> kfd::Result<T>,
    ) -> Result<T> {
        let lacks_memory =
            |result: &kfd::Result<T>| matches!(result, Err(error) if error.errno == Errno::ENOMEM);
        let mut result = allocate();
        if lacks_memory(&result) {
            self.release_idle()?;
            result = allocate();
        }
        if lacks_memory(&result) { Err(Error::OutOfMemory { bytes }) } else { Ok(result?) }
    }

    #[cold]
    #[inline(never)]
    fn release_idle(&self) -> Result<()> {
        self.trim();
        self.0.pools.release_idle(self);
        for device in self.active_devices() {
            device.queues().try_for_each(|queue| queue.reclaim_scratch(0))?;
        }
        Ok(())
    }
}
