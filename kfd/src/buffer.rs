//! Memory that the driver allocates and maps into GPUs' address spaces.

use crate::{Errno, Error, Gpu, Mutex, PAGE_SIZE, Result, addresses::Reservation, uapi};
use alloc::{sync::Arc, vec::Vec};
use amdgpu_pm4::GpuAddress;
use core::ptr::NonNull;

/// Where a buffer lives, and who caches it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// The GPU's own memory, which the CPU cannot touch.
    Vram,
    /// The GPU's own memory, mapped for the CPU too. It needs a large BAR (M5).
    VisibleVram,
    /// Host memory that the GPU keeps coherent while a kernel runs (M9).
    Host,
    /// Host memory that the GPU does not cache: for what firmware reads and writes (M9).
    UncachedHost,
}

/// What a buffer is to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BufferKind {
    /// Where it lives.
    pub placement: Placement,
    /// Whether the GPU may fetch instructions or packets from it.
    pub executable: bool,
}

impl Placement {
    /// A buffer of data.
    pub const fn data(self) -> BufferKind {
        BufferKind { placement: self, executable: false }
    }

    /// A buffer of instructions or packets.
    pub const fn executable(self) -> BufferKind {
        BufferKind { placement: self, executable: true }
    }
}

impl BufferKind {
    /// The flags that ROCr uses for each kind (libhsakmt: fmm.c).
    fn flags(self) -> u32 {
        use uapi::*;
        let host = KFD_IOC_ALLOC_MEM_FLAGS_GTT | KFD_IOC_ALLOC_MEM_FLAGS_COHERENT;
        let vram = KFD_IOC_ALLOC_MEM_FLAGS_VRAM;
        let placement = match self.placement {
            Placement::Vram => vram,
            Placement::VisibleVram => vram | KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC,
            Placement::Host => host,
            Placement::UncachedHost => host | KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED,
        };
        let executable = if self.executable { KFD_IOC_ALLOC_MEM_FLAGS_EXECUTABLE } else { 0 };
        placement
            | executable
            | KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE
            | KFD_IOC_ALLOC_MEM_FLAGS_NO_SUBSTITUTE
    }
}

/// Whole pages of memory, at the same address for the CPU and for every GPU that maps them.
///
/// Dropping a buffer does not wait for the GPU: work that still touches it faults (M4).
pub struct Buffer {
    handle: u64,
    kind: BufferKind,
    /// Dropped after the driver's object, since a CPU mapping keeps the memory alive.
    addresses: Reservation,
    mapped_on: Mutex<Vec<u32>>,
    owner: Arc<Gpu>,
    freeable: bool,
}

impl Buffer {
    /// Allocates at least `len` bytes and maps them on `gpu`. Their contents are unspecified.
    pub fn new(gpu: &Arc<Gpu>, kind: BufferKind, len: usize) -> Result<Self> {
        let driver = gpu.driver();
        let too_long = Error { operation: "reserving addresses", errno: Errno::ENOMEM };
        let len = len.max(1).checked_next_multiple_of(PAGE_SIZE).ok_or(too_long)?;
        let addresses = Reservation::new(driver, len)?;
        let request = uapi::AllocMemoryOfGpuArgs {
            va_addr: addresses.start().as_ptr() as u64,
            size: len as u64,
            gpu_id: gpu.id(),
            flags: kind.flags(),
            ..Default::default()
        };
        // SAFETY: the addresses are reserved, and the driver does not touch them.
        let allocated = unsafe { driver.file.ioctl(request) }?;
        let mut buffer = Self {
            handle: allocated.handle,
            kind,
            addresses,
            mapped_on: Mutex::new(driver.host(), Vec::new()),
            owner: gpu.clone(),
            freeable: true,
        };
        if kind.placement != Placement::Vram {
            buffer.addresses.map(&gpu.render.0, allocated.mmap_offset)?;
        }
        buffer.map_on(gpu)?;
        Ok(buffer)
    }

    /// Lets `gpu` touch the buffer (M2). Doing so again changes nothing.
    pub fn map_on(&self, gpu: &Gpu) -> Result<()> {
        let mut mapped_on = self.mapped_on.lock();
        let id = gpu.id();
        if !mapped_on.contains(&id) {
            let request = uapi::MapMemoryToGpuArgs {
                handle: self.handle,
                device_ids_array_ptr: &raw const id as u64,
                n_devices: 1,
                n_success: 0,
            };
            // SAFETY: the array holds the one id.
            unsafe { self.owner.driver().file.ioctl(request) }?;
            mapped_on.push(id);
        }
        Ok(())
    }

    /// Its first address.
    pub fn address(&self) -> GpuAddress {
        GpuAddress::new(self.addresses.start().as_ptr() as u64)
    }

    /// Its first byte for the CPU, which must not follow the pointer into [`Placement::Vram`].
    pub fn as_ptr(&self) -> NonNull<u8> {
        self.addresses.start()
    }

    /// Its size, in bytes.
    pub fn size(&self) -> usize {
        self.addresses.len()
    }

    /// What it was allocated as.
    pub fn kind(&self) -> BufferKind {
        self.kind
    }

    pub(crate) fn handle(&self) -> u64 {
        self.handle
    }

    /// Leaves the buffer, and its addresses, to the driver for the life of the process.
    pub(crate) fn abandon(&mut self) {
        self.freeable = false;
    }

    fn free(&mut self) -> Result<()> {
        let file = &self.owner.driver().file;
        let mapped_on = self.mapped_on.get_mut();
        let unmap = uapi::UnmapMemoryFromGpuArgs {
            handle: self.handle,
            device_ids_array_ptr: mapped_on.as_ptr() as u64,
            n_devices: mapped_on.len() as u32,
            n_success: 0,
        };
        if !mapped_on.is_empty() {
            // SAFETY: the array is as long as the count says.
            unsafe { file.ioctl(unmap) }?;
        }
        // SAFETY: the argument holds no address.
        unsafe { file.ioctl(uapi::FreeMemoryOfGpuArgs { handle: self.handle }) }?;
        Ok(())
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if !self.freeable || self.free().is_err() {
            // A GPU may still map these addresses, so no other buffer can have them.
            self.addresses.retire();
        }
    }
}
