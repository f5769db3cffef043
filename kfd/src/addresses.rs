//! Addresses that are the same on the CPU and on every GPU.
//!
//! The driver lets its caller pick each buffer's address (M1). Reserving it from the host too means
//! that a pointer is never both a GPU's and the heap's.

use crate::{Driver, Errno, Error, Host, Mutex, PAGE_SIZE, Result, driver::File};
use alloc::sync::Arc;
use allocator::{OrderedMap, RangeAllocator};
use amdgpu_pm4::GpuAddress;
use core::{
    ops::Range,
    ptr::{self, NonNull},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

/// How much is reserved from the host at a time.
const ARENA_BYTES: usize = 1 << 30;
/// The size of the GPU's large pages. A buffer of at least this size is aligned to it (M1).
pub const LARGE_PAGE_SIZE: usize = 2 << 20;

pub(crate) struct AddressSpace {
    ranges: Mutex<RangeAllocator>,
    /// How many [mappings](crate::vmm::Mapping) use each GEM handle, by its key.
    pub(crate) gem_handles: Mutex<OrderedMap<usize>>,
    host: Arc<dyn Host>,
}

fn pointer(address: u64) -> NonNull<u8> {
    NonNull::new(ptr::with_exposed_provenance_mut(address as usize))
        .expect("reservations are not null")
}

fn natural_alignment(len: usize) -> usize {
    if len >= LARGE_PAGE_SIZE { LARGE_PAGE_SIZE } else { PAGE_SIZE }
}

impl AddressSpace {
    pub(crate) fn new(host: &Arc<dyn Host>) -> Self {
        Self {
            ranges: Mutex::new(host, RangeAllocator::new()),
            gem_handles: Mutex::new(host, OrderedMap::new()),
            host: host.clone(),
        }
    }

    fn allocate(&self, len: usize) -> core::result::Result<u64, Errno> {
        let alignment = natural_alignment(len);
        // The extra page stays unmapped, so that an overrun faults and hits no neighbour.
        let len = len.checked_add(PAGE_SIZE).ok_or(Errno::ENOMEM)?;
        let mut ranges = self.ranges.lock();
        if let Ok(start) = ranges.allocate(len as u64, alignment as u64) {
            return Ok(start);
        }
        let arena = len.checked_add(alignment).ok_or(Errno::ENOMEM)?.max(ARENA_BYTES);
        let start = self.host.reserve(arena)?.as_ptr().expose_provenance() as u64;
        ranges.add_region(start..start + arena as u64).map_err(|_| Errno::EEXIST)?;
        ranges.allocate(len as u64, alignment as u64).map_err(|_| Errno::ENOMEM)
    }

    fn free(&self, start: u64) {
        let mut ranges = self.ranges.lock();
        if let Ok(allocator::Freed { idle: Some(arena), .. }) = ranges.free(start)
            && ranges.remove_region(arena.start).is_ok()
        {
            // SAFETY: the arena is one reservation, and nothing in it is allocated.
            unsafe { self.host.release(pointer(arena.start), (arena.end - arena.start) as usize) }
        }
    }
}

impl Driver {
    /// Whether an address is among those that have been reserved for buffers, in use or not.
    pub fn has_reserved(&self, address: u64) -> bool {
        self.addresses.ranges.lock().contains(address)
    }
}

/// Addresses whose user decides what lies where. They are a reservation of their own from the host,
/// so no other buffer keeps them from being given back.
pub struct Addresses {
    start: u64,
    len: usize,
    /// With what alignment skipped, and a page after the end that is never mapped.
    whole: Range<u64>,
    retired: AtomicBool,
    driver: Arc<Driver>,
}

impl Addresses {
    /// Reserves `len` bytes, which are whole pages, at a multiple of `alignment`. As with buffers,
    /// that is at least a large page if they fill one.
    pub fn reserve(driver: &Arc<Driver>, len: usize, alignment: usize) -> Result<Arc<Self>> {
        let failed = Error::during("reserving addresses");
        let alignment = alignment.max(natural_alignment(len));
        let padded = len.checked_add(alignment).ok_or_else(|| failed(Errno::ENOMEM))?;
        let first = driver.host().reserve(padded).map_err(failed)?;
        let first = first.as_ptr().expose_provenance() as u64;
        Ok(Self::own(driver, first.next_multiple_of(alignment as u64), len, first, padded))
    }

    /// Reserves `len` bytes at `start`, if those and the page after them are free.
    pub fn reserve_at(driver: &Arc<Driver>, start: GpuAddress, len: usize) -> Option<Arc<Self>> {
        let (start, padded) = (start.get(), len.checked_add(PAGE_SIZE)?);
        // A GPU's aperture is the lower half of the address space, less its first pages (K7).
        let is_usable =
            start >= LARGE_PAGE_SIZE as u64 && start.checked_add(padded as u64)? < 1 << 47;
        is_usable.then(|| driver.host().reserve_at(pointer(start), padded))?.ok()?;
        Some(Self::own(driver, start, len, start, padded))
    }

    fn own(driver: &Arc<Driver>, start: u64, len: usize, first: u64, padded: usize) -> Arc<Self> {
        let (whole, driver) = (first..first + padded as u64, driver.clone());
        Arc::new(Self { start, len, whole, retired: AtomicBool::new(false), driver })
    }

    /// The first of them.
    pub fn start(&self) -> GpuAddress {
        GpuAddress::new(self.start)
    }

    /// How many there are.
    pub fn size(&self) -> usize {
        self.len
    }

    /// # Safety
    ///
    /// Of parts that overlap, at most one is mapped on the CPU.
    pub(crate) unsafe fn part(self: &Arc<Self>, offsets: Range<usize>) -> Result<Reservation> {
        assert!(offsets.end <= self.len, "a part lies within the whole");
        if self.retired.load(Relaxed) {
            // The driver failed to unmap something here, so the caller must find room elsewhere.
            return Err(Error { operation: "reusing addresses", errno: Errno::ENOMEM });
        }
        let start = self.start + offsets.start as u64;
        Ok(Reservation::own(&self.driver, start, offsets.len(), Some(self.clone())))
    }
}

impl Drop for Addresses {
    fn drop(&mut self) {
        if !*self.retired.get_mut() {
            let Range { start, end } = self.whole;
            // SAFETY: the range is one reservation, and each part of it held on to this value.
            unsafe { self.driver.host().release(pointer(start), (end - start) as usize) }
        }
    }
}

/// Whole pages of addresses, which may have part of a device file mapped over them.
pub(crate) struct Reservation {
    start: NonNull<u8>,
    len: usize,
    mapped: bool,
    retired: bool,
    /// What they are a part of, unless that is the driver's [`AddressSpace`].
    whole: Option<Arc<Addresses>>,
    driver: Arc<Driver>,
}

// SAFETY: the pointer is only an address that this value owns.
unsafe impl Send for Reservation {}
// SAFETY: as above.
unsafe impl Sync for Reservation {}

impl Reservation {
    pub(crate) fn new(driver: &Arc<Driver>, len: usize) -> Result<Self> {
        let start = driver.addresses.allocate(len).map_err(Error::during("reserving addresses"))?;
        Ok(Self::own(driver, start, len, None))
    }

    fn own(driver: &Arc<Driver>, start: u64, len: usize, whole: Option<Arc<Addresses>>) -> Self {
        let (start, driver) = (pointer(start), driver.clone());
        Self { start, len, mapped: false, retired: false, whole, driver }
    }

    #[inline]
    pub(crate) fn start(&self) -> NonNull<u8> {
        self.start
    }

    pub(crate) fn map(&mut self, file: &File, offset: u64) -> Result<()> {
        // A failed mapping may have removed what was there, so it is undone too.
        self.mapped = true;
        // SAFETY: this value owns the range.
        unsafe { file.host.map(self.start, self.len, file.fd, offset) }
            .map_err(Error::during("mmap"))
    }

    pub(crate) fn map_pages(&mut self, node: Option<u32>) -> Result<()> {
        self.mapped = true;
        // SAFETY: this value owns the range.
        unsafe { self.driver.host().map_pages(self.start, self.len, node) }
            .map_err(Error::during("mmap"))
    }

    /// Keeps the addresses from ever being used again.
    pub(crate) fn retire(&mut self) {
        self.retired = true;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // SAFETY: this value owns the range, and its users have gone.
        let unmapped =
            !self.mapped || unsafe { self.driver.host().unmap(self.start, self.len) }.is_ok();
        match (&self.whole, unmapped && !self.retired) {
            (None, true) => self.driver.addresses.free(self.start.as_ptr() as u64),
            (Some(whole), false) => whole.retired.store(true, Relaxed),
            _ => {}
        }
    }
}
