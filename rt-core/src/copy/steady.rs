//! The commonest transfer: a range that one kernel moves, on a stream that is ready for it.

use super::{
    Pitched, SMALL_BYTES, Transfer,
    transfer::{Manner, Source},
};
use crate::{
    Device, MemoryKind, Stream,
    memory::Registry,
    stream::{Extras, ensure},
};
use amdgpu_pm4::GpuAddress;
use kfd::Placement;

/// A range within one allocation of a GPU's own memory, or of pinned memory.
struct End {
    gpu: GpuAddress,
    is_pinned: bool,
    /// Whether L2 may hold what the host has since overwritten (M9).
    may_be_stale: bool,
}

impl End {
    #[inline(always)]
    fn find(
        device: &Device,
        registry: &Registry,
        address: GpuAddress,
        bytes: usize,
    ) -> Option<Self> {
        let (found, buffer) = registry.find(address.get())?;
        found.check_extent(address, bytes).ok()?;
        let is_pinned = found.class.kind == MemoryKind::Pinned;
        ensure(is_pinned || found.class.device == device.index())?;
        let is_uncached = matches!(buffer.kind().placement, Placement::Host | Placement::User)
            && !device.generation().caches_host_memory;
        Some(Self {
            gpu: found.for_gpu(address),
            is_pinned,
            may_be_stale: is_pinned && !is_uncached,
        })
    }
}

impl Stream {
    /// Does a [`transfer`](Self::transfer) if it is a range of ordinary allocations, the GPU's own or
    /// pinned, and takes nothing but writing a kernel to the stream's queue. If this returns false,
    /// nothing has happened: `transfer` does whatever else is needed, or says what is wrong.
    ///
    /// # Safety
    ///
    /// As for [`transfer`](Self::transfer).
    #[inline(never)]
    pub unsafe fn try_transfer(&self, transfer: &Transfer) -> bool {
        let is_plain =
            transfer.is_range() && transfer.manner == Manner::Quickest && transfer.bytes() != 0;
        // SAFETY: passed on to the caller.
        is_plain && unsafe { self.try_range(transfer) }.is_some()
    }

    #[inline(always)]
    unsafe fn try_range(&self, transfer: &Transfer) -> Option<()> {
        let (device, bytes) = (self.device(), transfer.extent.width);
        // Loading the kernels waits for the GPU.
        let builtins = device.active()?.builtins.get()?;
        let registry = device.runtime().0.memory.lock();
        let dst = End::find(device, &registry, transfer.dst.address, bytes)?;
        let (source, reads_host) = match transfer.source {
            Source::Memory(src) => {
                let src = End::find(device, &registry, src.address, bytes)?;
                // More than this crosses the bus by a copy engine.
                ensure(src.is_pinned == dst.is_pinned || bytes <= SMALL_BYTES)?;
                (Source::Memory(Pitched::rows(src.gpu, 0)), src.may_be_stale)
            }
            pattern => (pattern, false),
        };
        drop(registry);
        let launch =
            device.launch_with(builtins, &Transfer::of_range(dst.gpu, source, bytes), reads_host);
        ensure(launch.plan.is_plain)?;
        // SAFETY: arguments have room for a cache line, and the kernel touches only the range.
        unsafe {
            self.try_dispatch(
                launch.plan,
                Extras::of(launch.plan),
                || launch.shape,
                |to| {
                    to.cast().write(launch.range_words());
                    true
                },
            )
        }
    }
}
