//! Memory that is mapped apart from its allocation (M13).
//!
//! amdkfd fixes a buffer's address when it allocates. [`Memory`] has none: as in ROCr, it is
//! exported, imported on a GPU's render node, and mapped there with `GEM_VA`, any number of times.

pub use crate::addresses::Addresses;
use crate::{
    Buffer, BufferKind, Fd, Gpu, Placement, Result, Version,
    addresses::Reservation,
    dmabuf::{DmaBuf, DmaBufInfo},
    uapi,
};
use alloc::sync::Arc;
use core::ops::Range;

/// The first driver that restores `GEM_VA`'s mappings after an eviction (K5).
pub const DRIVER_VERSION: Version = Version { major: 1, minor: 15 };

/// Past all of the process's addresses. Only for VRAM does the driver take address 0 to mean none:
/// other memory there collides with any SVM range below its size (M13).
const NOWHERE: u64 = 1 << 47;

impl Addresses {
    /// Allocates an ordinary buffer at some whole pages of these addresses.
    ///
    /// # Safety
    ///
    /// No other buffer or mapping has any of them.
    pub unsafe fn allocate(
        self: &Arc<Self>,
        gpu: &Arc<Gpu>,
        kind: BufferKind,
        offsets: Range<usize>,
    ) -> Result<Buffer> {
        let len = offsets.len();
        // SAFETY: passed on to the caller.
        Buffer::in_reservation(gpu, kind, unsafe { self.part(offsets) }?, len)
    }
}

/// Whole pages of memory that have no address.
pub struct Memory {
    handle: u64,
    len: usize,
    owner: Arc<Gpu>,
}

impl Memory {
    /// Allocates `len` bytes, which are whole pages. Their contents are unspecified.
    pub fn new(gpu: &Arc<Gpu>, kind: BufferKind, len: usize) -> Result<Self> {
        let request = uapi::AllocMemoryOfGpuArgs {
            va_addr: if kind.placement == Placement::Host { NOWHERE } else { 0 },
            size: len as u64,
            gpu_id: gpu.id(),
            flags: kind.flags(),
            ..Default::default()
        };
        // SAFETY: neither of the argument's addresses is the process's.
        let handle = unsafe { gpu.driver().file.ioctl(request) }?.handle;
        Ok(Self { handle, len, owner: gpu.clone() })
    }

    /// Takes a hold of a dma-buf that was allocated through `gpu`. The descriptor stays the caller's.
    pub fn import(gpu: &Arc<Gpu>, dmabuf: Fd) -> Result<Self> {
        let len = DmaBufInfo::of(gpu.driver(), dmabuf)?.size;
        let (gpu_id, dmabuf_fd) = (gpu.id(), dmabuf.0 as u32);
        let request = uapi::ImportDmabufArgs { gpu_id, dmabuf_fd, ..Default::default() };
        // SAFETY: the argument's address is null.
        let handle = unsafe { gpu.driver().file.ioctl(request) }?.handle;
        Ok(Self { handle, len, owner: gpu.clone() })
    }

    /// A new descriptor for all of it.
    pub fn export(&self) -> Result<DmaBuf> {
        DmaBuf::export(self.owner.driver(), self.handle)
    }

    /// Its size, in bytes.
    pub fn size(&self) -> usize {
        self.len
    }

    /// The GPU that it was allocated through.
    pub fn owner(&self) -> &Arc<Gpu> {
        &self.owner
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        let request = uapi::FreeMemoryOfGpuArgs { handle: self.handle };
        // SAFETY: the argument holds no address.
        _ = unsafe { self.owner.driver().file.ioctl(request) };
    }
}

/// A render node's name for some memory. A node gives one handle however often the memory is
/// imported, and the first close ends it, so the users are counted here.
struct GemHandle {
    handle: u32,
    gpu: Arc<Gpu>,
    /// amdkfd keeps memory resident only for as long as it has a handle of its own.
    _memory: Arc<Memory>,
}

impl GemHandle {
    fn new(gpu: &Arc<Gpu>, memory: &Arc<Memory>) -> Result<Self> {
        let dmabuf = memory.export()?;
        let request = uapi::DrmPrimeFdToHandle { fd: dmabuf.as_raw().0, ..Default::default() };
        let mut users = gpu.driver().addresses.gem_handles.lock();
        // SAFETY: the argument holds no address.
        let handle = unsafe { gpu.render.0.ioctl(request) }?.handle;
        let new = Self { handle, gpu: gpu.clone(), _memory: memory.clone() };
        *users.get_or_insert_with(new.key(), || 0) += 1;
        Ok(new)
    }

    /// Tells it from the handles of all GPUs.
    fn key(&self) -> u64 {
        u64::from(self.gpu.id()) << 32 | u64::from(self.handle)
    }
}

impl Drop for GemHandle {
    fn drop(&mut self) {
        let mut users = self.gpu.driver().addresses.gem_handles.lock();
        let Some(count) = users.get_mut(self.key()) else { return };
        *count -= 1;
        if *count == 0 {
            users.remove(self.key());
            let request = uapi::DrmGemClose { handle: self.handle, pad: 0 };
            // SAFETY: the argument holds no address.
            _ = unsafe { self.gpu.render.0.ioctl(request) };
        }
    }
}

/// Whole pages of some memory, and where they are to appear.
#[derive(Clone)]
pub struct Window {
    /// The memory.
    pub memory: Arc<Memory>,
    /// The first byte of it that appears.
    pub memory_offset: usize,
    /// The addresses that it appears among.
    pub addresses: Arc<Addresses>,
    /// Which of them it has.
    pub offsets: Range<usize>,
}

/// A [`Window`] in the page tables of one GPU, or of the CPU.
///
/// Dropping it does not wait for the GPU: work that still touches it faults (M4).
pub struct Mapping {
    /// What made it, if it is a GPU's.
    request: Option<uapi::AmdgpuGemVa>,
    reservation: Reservation,
    handle: GemHandle,
}

impl Mapping {
    /// Maps a window on `gpu`. It is usable after [`settle`].
    pub fn on_gpu(gpu: &Arc<Gpu>, window: &Window, writable: bool) -> Result<Self> {
        // SAFETY: the CPU's side of this part is left alone.
        let reservation = unsafe { window.addresses.part(window.offsets.clone()) }?;
        let handle = GemHandle::new(gpu, &window.memory)?;
        // libdrm's `amdgpu_bo_va_op`, which ROCr calls, always sets all three.
        let readable = uapi::AMDGPU_VM_PAGE_READABLE | uapi::AMDGPU_VM_PAGE_EXECUTABLE;
        let request = uapi::AmdgpuGemVa {
            handle: handle.handle,
            operation: uapi::AMDGPU_VA_OP_MAP,
            flags: readable | if writable { uapi::AMDGPU_VM_PAGE_WRITEABLE } else { 0 },
            va_address: reservation.start().as_ptr() as u64,
            offset_in_bo: window.memory_offset as u64,
            map_size: window.offsets.len() as u64,
            _pad: 0,
        };
        // SAFETY: the addresses are reserved, and the driver refuses any that are mapped.
        unsafe { gpu.render.0.ioctl(request) }?;
        Ok(Self { request: Some(request), reservation, handle })
    }

    /// Maps a window for the CPU to read and write. It must start where its memory does (M2), and
    /// VRAM needs a large BAR (M5).
    ///
    /// # Safety
    ///
    /// The CPU has no other mapping of any of the addresses.
    pub unsafe fn on_cpu(window: &Window) -> Result<Self> {
        let gpu = window.memory.owner();
        let handle = GemHandle::new(gpu, &window.memory)?;
        let query = uapi::AmdgpuGemMmap { handle_or_offset: handle.handle.into() };
        // SAFETY: the argument holds no address.
        let offset = unsafe { gpu.render.0.ioctl(query) }?.handle_or_offset;
        // SAFETY: passed on to the caller.
        let mut reservation = unsafe { window.addresses.part(window.offsets.clone()) }?;
        reservation.map(&gpu.render.0, offset + window.memory_offset as u64)?;
        Ok(Self { request: None, reservation, handle })
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        let Some(request) = self.request else { return };
        let request = uapi::AmdgpuGemVa { operation: uapi::AMDGPU_VA_OP_UNMAP, ..request };
        // SAFETY: this only removes the mapping.
        if unsafe { self.handle.gpu.render.0.ioctl(request) }.is_err() {
            self.reservation.retire();
        }
    }
}

/// Makes the changes so far to a GPU's mappings take effect.
///
/// `GEM_VA` only queues its writes to the page tables, and leaves the wait and the TLB flush to the
/// next graphics submission, which a compute process never makes. amdkfd's own MAP waits for its
/// writes, which queue behind those, and then flushes (linux: `kfd_ioctl_map_memory_to_gpu`). So
/// this maps a page, and frees it again.
pub fn settle(gpu: &Arc<Gpu>) -> Result<()> {
    Buffer::new(gpu, Placement::Host.data(), 1).map(drop)
}
