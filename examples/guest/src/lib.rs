//! A [`Host`] for a guest with one thread, no scheduler and no file system.
//!
//! amdkfd runs elsewhere, behind a [`Hypervisor`]. The guest hands out its own addresses, and reads
//! the GPUs' description from a [`Topology`] that it was given at boot. See docs/porting.md.

#![no_std]

extern crate alloc;

use alloc::{collections::BTreeMap, string::String};
use allocator::RangeAllocator;
use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use core::{ops::Range, time::Duration};
use kfd::{Errno, Fd, Host, PAGE_SIZE};
use spin::mutex::SpinMutex;

/// The calls that leave the guest, for a Linux process in which its memory has the same addresses.
///
/// # Safety
///
/// Each method does what [`Host`]'s of the same name does.
#[allow(missing_docs, clippy::missing_safety_doc)]
pub unsafe trait Hypervisor: Send + Sync + 'static {
    fn open(&self, path: &str) -> Result<Fd, Errno>;
    unsafe fn close(&self, fd: Fd);
    unsafe fn ioctl(&self, fd: Fd, request: u32, argument: *mut u8) -> Result<(), Errno>;
    /// Replaces whatever lies behind these addresses of the guest's window.
    unsafe fn map(&self, at: NonNull<u8>, len: usize, backing: Backing) -> Result<(), Errno>;
    /// Halts for at most `time`. Zero is one turn of a loop that polls.
    fn pause(&self, time: Duration);
    fn now(&self) -> Duration;
}

/// What lies behind some addresses.
#[derive(Clone, Copy, Debug)]
pub enum Backing {
    /// No memory, and no access.
    Nothing,
    /// Zeroed pages.
    Pages,
    /// A device file, from an offset.
    File(Fd, u64),
}

/// The text of each of amdkfd's sysfs files, by its path.
#[derive(Clone, Default)]
pub struct Topology {
    files: BTreeMap<String, String>,
    last_node: Option<u32>,
}

fn node_of(path: &str) -> Option<u32> {
    path.split('/').skip_while(|&name| name != "nodes").nth(1)?.parse().ok()
}

impl Topology {
    /// Parses what `grep -r '' /sys/devices/virtual/kfd/kfd/topology/nodes` prints.
    pub fn parse(listing: &str) -> Self {
        let mut topology = Self::default();
        for (path, line) in listing.split_inclusive('\n').filter_map(|line| line.split_once(':')) {
            topology.append(path, line);
        }
        topology
    }

    /// Adds text to the end of a file.
    pub fn append(&mut self, path: &str, text: &str) {
        self.files.entry(path.into()).or_default().push_str(text);
        self.last_node = self.last_node.max(node_of(path));
    }

    /// A container withholds some GPUs' files (K4), and a node that is not found ends the list.
    fn read(&self, path: &str) -> Result<&str, Errno> {
        let missing = || if node_of(path) < self.last_node { Errno::EPERM } else { Errno::ENOENT };
        self.files.get(path).map(String::as_str).ok_or_else(missing)
    }
}

/// The host that the runtime is given.
pub struct Guest<H> {
    hypervisor: H,
    topology: Topology,
    window: SpinMutex<RangeAllocator>,
}

impl<H> Guest<H> {
    /// The runtime takes addresses from `window`, a gibibyte at a time.
    ///
    /// # Safety
    ///
    /// The window is whole pages that nothing else uses, with nothing behind them.
    pub unsafe fn new(hypervisor: H, topology: Topology, window: Range<u64>) -> Self {
        let mut addresses = RangeAllocator::new();
        addresses.add_region(window).expect("the window is empty");
        Self { hypervisor, topology, window: SpinMutex::new(addresses) }
    }
}

// SAFETY: reservations are disjoint parts of the window, and the hypervisor vouches for the rest.
// Each call to it passes our caller's promise on.
#[allow(clippy::undocumented_unsafe_blocks)]
unsafe impl<H: Hypervisor> Host for Guest<H> {
    fn open(&self, path: &str) -> Result<Fd, Errno> {
        self.hypervisor.open(path)
    }

    unsafe fn close(&self, fd: Fd) {
        unsafe { self.hypervisor.close(fd) }
    }

    fn read_file(&self, path: &str, contents: &mut [u8; PAGE_SIZE]) -> Result<usize, Errno> {
        let text = self.topology.read(path)?;
        contents.get_mut(..text.len()).ok_or(Errno::EINVAL)?.copy_from_slice(text.as_bytes());
        Ok(text.len())
    }

    unsafe fn ioctl(&self, fd: Fd, request: u32, argument: *mut u8) -> Result<(), Errno> {
        unsafe { self.hypervisor.ioctl(fd, request, argument) }
    }

    fn reserve(&self, len: usize) -> Result<NonNull<u8>, Errno> {
        let len = len.checked_next_multiple_of(PAGE_SIZE).ok_or(Errno::ENOMEM)?;
        let start = self.window.lock().allocate(len as u64, PAGE_SIZE as u64).ok();
        let pointer = |start| NonNull::new(ptr::with_exposed_provenance_mut(start as usize));
        start.and_then(pointer).ok_or(Errno::ENOMEM)
    }

    unsafe fn map(&self, at: NonNull<u8>, len: usize, fd: Fd, offset: u64) -> Result<(), Errno> {
        unsafe { self.hypervisor.map(at, len, Backing::File(fd, offset)) }
    }

    unsafe fn map_pages(&self, at: NonNull<u8>, len: usize, _: Option<u32>) -> Result<(), Errno> {
        unsafe { self.hypervisor.map(at, len, Backing::Pages) }
    }

    unsafe fn unmap(&self, at: NonNull<u8>, len: usize) -> Result<(), Errno> {
        unsafe { self.hypervisor.map(at, len, Backing::Nothing) }
    }

    unsafe fn release(&self, at: NonNull<u8>, len: usize) {
        // Addresses that may still have something behind them are not used again.
        if unsafe { self.unmap(at, len) }.is_ok() {
            self.window.lock().free(at.addr().get() as u64).expect("it is a reservation");
        }
    }

    fn wait(&self, word: &AtomicU32, expected: u32, timeout: Option<Duration>) {
        // No other thread can change the word, so only time is worth waiting for.
        if word.load(Relaxed) == expected {
            self.hypervisor.pause(timeout.unwrap_or_default());
        }
    }

    fn wake(&self, _: &AtomicU32, _: u32) {}

    fn relax(&self) {
        self.hypervisor.pause(Duration::ZERO);
    }

    fn now(&self) -> Duration {
        self.hypervisor.now()
    }
}
