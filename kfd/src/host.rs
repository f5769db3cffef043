//! The one seam between the runtime and whatever it runs on.

use crate::Errno;
use core::{ptr::NonNull, sync::atomic::AtomicU32, time::Duration};

/// The size of a CPU page, and of the smallest GPU page.
pub const PAGE_SIZE: usize = 4096;

/// A file that a [`Host`] has opened. The driver takes its number in ioctl arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fd(pub i32);

/// Everything that the runtime needs from an operating system.
///
/// Paths, ioctl numbers and error numbers are Linux's, because amdkfd must run somewhere. A host
/// may forward them to a kernel elsewhere, or serve them from a simulated device.
///
/// # Safety
///
/// The runtime reads and writes through the pointers that a host returns, and trusts the driver's
/// answers. Each method must do what its documentation says.
pub unsafe trait Host: Send + Sync + 'static {
    /// Opens a device node for reading and writing. Programs started later do not inherit it.
    fn open(&self, path: &str) -> Result<Fd, Errno>;

    /// Whether [`open`](Self::open) is known to be allowed, found without opening the node.
    fn may_open(&self, _path: &str) -> bool {
        false
    }

    /// Closes a file.
    ///
    /// # Safety
    ///
    /// `fd` came from this host and is not used again.
    unsafe fn close(&self, fd: Fd);

    /// Reads a sysfs file, which is at most a page long, and returns its length.
    fn read_file(&self, path: &str, contents: &mut [u8; PAGE_SIZE]) -> Result<usize, Errno>;

    /// Makes one ioctl. The caller retries when it is interrupted.
    ///
    /// # Safety
    ///
    /// `argument`, and each address in it, is valid for what `request` does with it.
    unsafe fn ioctl(&self, fd: Fd, request: u32, argument: *mut u8) -> Result<(), Errno>;

    /// Reserves page-aligned addresses that nothing else in the process will be given. They cost
    /// no memory, cannot be accessed, and are not inherited across a fork.
    fn reserve(&self, len: usize) -> Result<NonNull<u8>, Errno>;

    /// [`reserve`](Self::reserve), at these addresses. It fails if any is taken.
    fn reserve_at(&self, _at: NonNull<u8>, _len: usize) -> Result<(), Errno> {
        Err(Errno::EEXIST)
    }

    /// Maps part of a device file over reserved addresses: shared, readable and writable, and not
    /// inherited across a fork.
    ///
    /// # Safety
    ///
    /// The range lies in a reservation, and nothing uses it.
    unsafe fn map(&self, at: NonNull<u8>, len: usize, fd: Fd, offset: u64) -> Result<(), Errno>;

    /// Maps ordinary zeroed pages over reserved addresses: private, readable and writable, and not
    /// inherited across a fork. They come from the NUMA node `node` for as long as it has any.
    ///
    /// A host without them has no managed memory that moves, and leaves pinned memory to the driver.
    ///
    /// # Safety
    ///
    /// The range lies in a reservation, and nothing uses it.
    unsafe fn map_pages(
        &self,
        _at: NonNull<u8>,
        _len: usize,
        _node: Option<u32>,
    ) -> Result<(), Errno> {
        Err(Errno::ENOSYS)
    }

    /// The first NUMA node that the calling thread's memory policy binds it to or prefers.
    fn policy_node(&self) -> Option<u32> {
        None
    }

    /// Undoes [`map`](Self::map) or [`map_pages`](Self::map_pages). The addresses stay reserved.
    ///
    /// # Safety
    ///
    /// The range lies in a reservation, and nothing uses it.
    unsafe fn unmap(&self, at: NonNull<u8>, len: usize) -> Result<(), Errno>;

    /// Gives a reservation back.
    ///
    /// # Safety
    ///
    /// The range is one whole reservation, and nothing uses it.
    unsafe fn release(&self, at: NonNull<u8>, len: usize);

    /// Sleeps while `word` holds `expected`, until a [`wake`](Self::wake) or the timeout. It may
    /// return early, and a host with no scheduler returns at once.
    fn wait(&self, word: &AtomicU32, expected: u32, timeout: Option<Duration>);

    /// Wakes up to `count` threads that wait on `word`.
    fn wake(&self, word: &AtomicU32, count: u32);

    /// Called on each turn of a loop that polls memory that the GPU writes.
    fn relax(&self) {
        core::hint::spin_loop();
    }

    /// The time on a clock that never goes back.
    fn now(&self) -> Duration;
}
