//! Addresses that are the same on the CPU and on every GPU.
//!
//! The driver lets its caller pick each buffer's address (M1). Reserving it from the host too means
//! that a pointer is never both a GPU's and the heap's.

use crate::{Driver, Errno, Error, Host, Mutex, PAGE_SIZE, Result, driver::File};
use alloc::sync::Arc;
use allocator::RangeAllocator;
use core::ptr::{self, NonNull};

/// How much is reserved from the host at a time.
const ARENA_BYTES: usize = 1 << 30;
/// The size of the GPU's large pages. A buffer of at least this size is aligned to it (M1).
pub const LARGE_PAGE_SIZE: usize = 2 << 20;

pub(crate) struct AddressSpace {
    ranges: Mutex<RangeAllocator>,
    host: Arc<dyn Host>,
}

fn pointer(address: u64) -> NonNull<u8> {
    NonNull::new(ptr::with_exposed_provenance_mut(address as usize))
        .expect("reservations are not null")
}

impl AddressSpace {
    pub(crate) fn new(host: &Arc<dyn Host>) -> Self {
        Self { ranges: Mutex::new(host, RangeAllocator::new()), host: host.clone() }
    }

    fn allocate(&self, len: usize) -> core::result::Result<u64, Errno> {
        let alignment = if len >= LARGE_PAGE_SIZE { LARGE_PAGE_SIZE } else { PAGE_SIZE };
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

/// Whole pages of addresses, which may have part of a device file mapped over them.
pub(crate) struct Reservation {
    start: NonNull<u8>,
    len: usize,
    mapped: bool,
    retired: bool,
    driver: Arc<Driver>,
}

// SAFETY: the pointer is only an address that this value owns.
unsafe impl Send for Reservation {}
// SAFETY: as above.
unsafe impl Sync for Reservation {}

impl Reservation {
    pub(crate) fn new(driver: &Arc<Driver>, len: usize) -> Result<Self> {
        let start = driver.addresses.allocate(len).map_err(Error::during("reserving addresses"))?;
        Ok(Self {
            start: pointer(start),
            len,
            mapped: false,
            retired: false,
            driver: driver.clone(),
        })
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
        if unmapped && !self.retired {
            self.driver.addresses.free(self.start.as_ptr() as u64);
        }
    }
}
