//! Memory that the driver allocates and maps into GPUs' address spaces.

use crate::dmabuf::{DmaBuf, DmaBufInfo};
use crate::{
    BufferKind, Errno, Error, Fd, Gpu, Mutex, PAGE_SIZE, Placement, Result, addresses::Reservation,
    uapi,
};
use alloc::{sync::Arc, vec::Vec};
use amdgpu_pm4::GpuAddress;
use core::{
    ptr::NonNull,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

/// Whole pages of memory, at the same address for every GPU that maps them and, unless they are an
/// [alias](Buffer::alias), for the CPU.
///
/// Dropping a buffer does not wait for the GPU: work that still touches it faults (M4).
pub struct Buffer {
    handle: u64,
    kind: BufferKind,
    start: NonNull<u8>,
    len: usize,
    /// Dropped after the driver's object, since a CPU mapping keeps the memory alive.
    reservation: Option<Reservation>,
    mapped_on: Mutex<Vec<u32>>,
    shared: AtomicBool,
    owner: Arc<Gpu>,
    freeable: bool,
}

// SAFETY: the pointer is only an address.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

pub(crate) fn whole_pages(len: usize) -> Result<usize> {
    let too_long = Error { operation: "reserving addresses", errno: Errno::ENOMEM };
    len.max(1).checked_next_multiple_of(PAGE_SIZE).ok_or(too_long)
}

impl Buffer {
    /// Allocates at least `len` bytes and maps them on `gpu`. Their contents are unspecified.
    pub fn new(gpu: &Arc<Gpu>, kind: BufferKind, len: usize) -> Result<Self> {
        let len = whole_pages(len)?;
        Self::in_reservation(gpu, kind, Reservation::new(gpu.driver(), len)?, len)
    }

    /// [`new`](Self::new), at the addresses of a reservation of `len` bytes.
    pub(crate) fn in_reservation(
        gpu: &Arc<Gpu>,
        kind: BufferKind,
        reservation: Reservation,
        len: usize,
    ) -> Result<Self> {
        // SAFETY: the addresses are reserved.
        unsafe { Self::create(gpu, kind, reservation.start(), len, Some(reservation), None) }
    }

    /// Maps the whole of a dma-buf on `gpu`, at a new address (M12). The descriptor stays the
    /// caller's. The CPU cannot touch an import, so its placement is [`Placement::Vram`].
    ///
    /// Before Linux 6.8, `gpu` must be the one that the memory was allocated through.
    pub fn import(gpu: &Arc<Gpu>, dmabuf: Fd) -> Result<Self> {
        let driver = gpu.driver();
        let len = whole_pages(DmaBufInfo::of(driver, dmabuf)?.size)?;
        let reservation = Reservation::new(driver, len)?;
        let start = reservation.start();
        let request = uapi::ImportDmabufArgs {
            va_addr: start.as_ptr().expose_provenance() as u64,
            gpu_id: gpu.id(),
            dmabuf_fd: dmabuf.0 as u32,
            handle: 0,
        };
        // SAFETY: the addresses are reserved.
        let handle = unsafe { driver.file.ioctl(request) }?.handle;
        let buffer = Self::own(gpu, handle, Placement::Vram.data(), start, len, Some(reservation));
        buffer.map_on(gpu)?;
        Ok(buffer)
    }

    /// A new descriptor for the whole buffer, which must not be the process's own pages (M12).
    pub fn export(&self) -> Result<DmaBuf> {
        if self.kind.placement == Placement::User {
            return Err(Error { operation: "exporting the process's pages", errno: Errno::EPERM });
        }
        DmaBuf::export(self.owner.driver(), self.handle)
    }

    /// Allocates host memory from the process's own pages, as ROCr does (libhsakmt: fmm.c). Unlike
    /// the driver's, they can be asked of a NUMA node, and are not limited to half of the RAM (M6).
    pub fn in_pages(gpu: &Arc<Gpu>, node: Option<u32>, len: usize) -> Result<Self> {
        let len = whole_pages(len)?;
        let mut reservation = Reservation::new(gpu.driver(), len)?;
        match reservation.map_pages(node) {
            Err(error) if error.errno == Errno::ENOSYS => {
                return Self::new(gpu, Placement::Host.data(), len);
            }
            mapped => mapped?,
        }
        let (kind, start) = (Placement::User.data(), reservation.start());
        // SAFETY: the reservation holds the pages, and outlives the driver's object.
        unsafe { Self::create(gpu, kind, start, len, Some(reservation), Some(start)) }
    }

    /// Maps whole pages of the process's own memory on `gpu`, at the address that they have.
    ///
    /// # Safety
    ///
    /// The pages stay mapped for as long as the buffer lives (M6).
    pub unsafe fn register(gpu: &Arc<Gpu>, start: NonNull<u8>, len: usize) -> Result<Self> {
        // SAFETY: passed on to the caller.
        unsafe { Self::create(gpu, Placement::User.data(), start, len, None, Some(start)) }
    }

    /// Maps whole pages of the process's own memory on `gpu`, at a new address that only GPUs can
    /// use. Any number of aliases may share a page (M6).
    ///
    /// # Safety
    ///
    /// The pages stay mapped for as long as a GPU uses the buffer.
    pub unsafe fn alias(gpu: &Arc<Gpu>, pages: NonNull<u8>, len: usize) -> Result<Self> {
        let reservation = Reservation::new(gpu.driver(), len)?;
        let (kind, start) = (Placement::User.data(), reservation.start());
        // SAFETY: the addresses are reserved, and the caller vouches for the pages.
        unsafe { Self::create(gpu, kind, start, len, Some(reservation), Some(pages)) }
    }

    /// # Safety
    ///
    /// No other buffer has the addresses, and any pages stay mapped while a GPU uses them.
    unsafe fn create(
        gpu: &Arc<Gpu>,
        kind: BufferKind,
        start: NonNull<u8>,
        len: usize,
        reservation: Option<Reservation>,
        user_pages: Option<NonNull<u8>>,
    ) -> Result<Self> {
        let (driver, address) = (gpu.driver(), start.as_ptr().expose_provenance() as u64);
        let request = uapi::AllocMemoryOfGpuArgs {
            va_addr: address,
            size: len as u64,
            mmap_offset: user_pages.map_or(0, |pages| pages.as_ptr().expose_provenance() as u64),
            gpu_id: gpu.id(),
            flags: kind.flags(),
            handle: 0,
        };
        // SAFETY: the caller vouches for the addresses.
        let allocated = unsafe { driver.file.ioctl(request) }?;
        let mut buffer = Self::own(gpu, allocated.handle, kind, start, len, reservation);
        let needs_cpu_mapping = !kind.placement.is_private() && user_pages.is_none();
        if let Some(reservation) = buffer.reservation.as_mut().filter(|_| needs_cpu_mapping) {
            reservation.map(&gpu.render.0, allocated.mmap_offset)?;
        }
        buffer.map_on(gpu)?;
        Ok(buffer)
    }

    /// Takes charge of a new handle.
    fn own(
        gpu: &Arc<Gpu>,
        handle: u64,
        kind: BufferKind,
        start: NonNull<u8>,
        len: usize,
        reservation: Option<Reservation>,
    ) -> Self {
        Self {
            handle,
            kind,
            start,
            len,
            reservation,
            mapped_on: Mutex::new(gpu.driver().host(), Vec::new()),
            shared: AtomicBool::new(false),
            owner: gpu.clone(),
            freeable: true,
        }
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
            self.shared.store(mapped_on.len() > 1, Relaxed);
        }
        Ok(())
    }

    /// Undoes [`map_on`](Self::map_on), if that was done. It does not wait for the GPU (M4).
    pub fn unmap_from(&self, gpu: &Gpu) -> Result<()> {
        let mut mapped_on = self.mapped_on.lock();
        if let Some(index) = mapped_on.iter().position(|&id| id == gpu.id()) {
            self.unmap(&[gpu.id()])?;
            mapped_on.swap_remove(index);
            self.shared.store(mapped_on.len() > 1, Relaxed);
        }
        Ok(())
    }

    fn unmap(&self, gpu_ids: &[u32]) -> Result<()> {
        let request = uapi::UnmapMemoryFromGpuArgs {
            handle: self.handle,
            device_ids_array_ptr: gpu_ids.as_ptr() as u64,
            n_devices: gpu_ids.len() as u32,
            n_success: 0,
        };
        // SAFETY: the array is as long as the count says.
        unsafe { self.owner.driver().file.ioctl(request) }.map(drop)
    }

    /// Whether more than one GPU maps it.
    #[inline]
    pub fn is_shared(&self) -> bool {
        self.shared.load(Relaxed)
    }

    /// Its first address.
    pub fn address(&self) -> GpuAddress {
        GpuAddress::new(self.start.as_ptr() as u64)
    }

    /// Its first byte for the CPU, which must not follow the pointer into
    /// [private](Placement::is_private) memory or an alias.
    pub fn as_ptr(&self) -> NonNull<u8> {
        self.start
    }

    /// Its size, in bytes.
    pub fn size(&self) -> usize {
        self.len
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
        let mapped_on = core::mem::take(self.mapped_on.get_mut());
        if !mapped_on.is_empty() {
            self.unmap(&mapped_on)?;
        }
        let file = &self.owner.driver().file;
        // SAFETY: the argument holds no address.
        unsafe { file.ioctl(uapi::FreeMemoryOfGpuArgs { handle: self.handle }) }?;
        Ok(())
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if !self.freeable || self.free().is_err() {
            // A GPU may still map these addresses, so no other buffer can have them.
            self.reservation.iter_mut().for_each(Reservation::retire);
        }
    }
}
