//! The host's side of each system call: real reservations and mappings, and the simulated driver.

use super::SimHost;
use crate::{Client, Reply, driver::Purpose};
use kfd::{Errno, Fd, Host, PAGE_SIZE};
use rustix::mm::{self, MapFlags, ProtFlags};
use rustix::thread::futex;
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

// SAFETY: Reservations and mappings are real ones, and the driver's answers are Linux's.
unsafe impl Host for SimHost {
    fn open(&self, path: &str) -> Result<Fd, Errno> {
        self.count(|calls| &mut calls.open);
        self.check_path(path)?;
        self.0.local.install(self.0.process.open(path)?).map(Fd)
    }

    unsafe fn close(&self, fd: Fd) {
        self.count(|calls| &mut calls.close);
        let file = self.0.local.tables().files.remove(&fd.0);
        let id = file.unwrap_or_else(|| panic!("{fd:?} is not open")).id;
        self.0.process.call(|call| call.close(id));
    }

    fn read_file(&self, path: &str, contents: &mut [u8; PAGE_SIZE]) -> Result<usize, Errno> {
        self.count(|calls| &mut calls.read_file);
        self.check_path(path)?;
        // /sys/class/kfd/kfd is a link to the device's folder.
        let path = path.replacen("/sys/class/kfd/", "/sys/devices/virtual/kfd/", 1);
        let text = self.0.sysfs.get(&path).ok_or(Errno::ENOENT)?;
        contents[..text.len()].copy_from_slice(text.as_bytes());
        Ok(text.len())
    }

    unsafe fn ioctl(&self, fd: Fd, request: u32, argument: *mut u8) -> Result<(), Errno> {
        self.check_ioctl()?;
        let file = self.0.local.file(fd.0).ok_or(Errno::EBADF)?;
        let result = match self.0.process.ioctl(file, request, argument.expose_provenance() as u64)
        {
            Reply::Done(result) => result,
            Reply::Parked(wait) => self.finish(&wait),
        };
        self.0.enforce();
        result
    }

    fn reserve(&self, len: usize) -> Result<NonNull<u8>, Errno> {
        self.reserve_with(ptr::null_mut(), len, MapFlags::empty())
    }

    fn reserve_at(&self, at: NonNull<u8>, len: usize) -> Result<(), Errno> {
        self.reserve_with(at.as_ptr(), len, MapFlags::FIXED_NOREPLACE).map(drop)
    }

    unsafe fn map(&self, at: NonNull<u8>, len: usize, fd: Fd, offset: u64) -> Result<(), Errno> {
        self.count(|calls| &mut calls.map);
        self.inject(Purpose::Take)?;
        let range = self.reserved(at, len);
        let file = self.0.local.file(fd.0).ok_or(Errno::EBADF)?;
        let found = self.0.process.call(|call| call.mmap(file, offset, range.end - range.start));
        self.0.enforce();
        let buffer = found?;
        let (memfd, base) = buffer.file.as_ref().ok_or(Errno::EPERM)?;
        let (access, flags) =
            (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::FIXED);
        // SAFETY: The range is reserved and unused.
        unsafe { mm::mmap(at.as_ptr().cast(), len, access, flags, &memfd.fd, *base) }
            .map_err(errno)?;
        self.0.local.tables().mappings.insert(range, buffer);
        Ok(())
    }

    unsafe fn map_pages(&self, at: NonNull<u8>, len: usize, _: Option<u32>) -> Result<(), Errno> {
        self.count(|calls| &mut calls.map);
        self.inject(Purpose::Take)?;
        self.reserved(at, len);
        let (access, flags) =
            (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::FIXED);
        // SAFETY: The range is reserved and unused.
        unsafe { mm::mmap_anonymous(at.as_ptr().cast(), len, access, flags) }
            .map(drop)
            .map_err(errno)
    }

    unsafe fn unmap(&self, at: NonNull<u8>, len: usize) -> Result<(), Errno> {
        self.count(|calls| &mut calls.unmap);
        self.inject(Purpose::Release)?;
        let range = self.reserved(at, len);
        // SAFETY: The range is reserved and unused.
        unsafe { map_inaccessible(at.as_ptr(), len, MapFlags::FIXED) }?;
        self.0.local.tables().mappings.remove(range);
        Ok(())
    }

    unsafe fn release(&self, at: NonNull<u8>, len: usize) {
        self.count(|calls| &mut calls.release);
        let range = self.reserved(at, len);
        self.0.process.call(|call| call.release_addresses(range.clone()));
        {
            let mut tables = self.0.local.tables();
            tables.reservations.remove(range.clone());
            tables.mappings.remove(range);
        }
        // SAFETY: The range is reserved and unused.
        _ = unsafe { mm::munmap(at.as_ptr().cast(), len) };
        self.0.enforce();
    }

    fn wait(&self, word: &AtomicU32, expected: u32, timeout: Option<Duration>) {
        self.count(|calls| &mut calls.wait);
        if word.load(SeqCst) == expected {
            self.doze(word, expected, timeout);
        }
    }

    fn wake(&self, word: &AtomicU32, count: u32) {
        self.count(|calls| &mut calls.wake);
        _ = futex::wake(word, futex::Flags::PRIVATE, count.min(i32::MAX as u32));
    }

    fn relax(&self) {
        self.spin();
    }

    fn now(&self) -> Duration {
        self.read_clock()
    }
}

impl SimHost {
    fn reserve_with(&self, at: *mut u8, len: usize, flags: MapFlags) -> Result<NonNull<u8>, Errno> {
        self.count(|calls| &mut calls.reserve);
        self.inject(Purpose::Take)?;
        // SAFETY: The kernel takes only an unused range.
        let at = unsafe { map_inaccessible(at, len, flags) }?;
        let start = at.addr().get() as u64;
        let range = start..start + len.next_multiple_of(PAGE_SIZE) as u64;
        self.0.local.tables().reservations.insert(range, ());
        Ok(at)
    }

    /// The addresses of a range that the caller has promised is reserved.
    fn reserved(&self, at: NonNull<u8>, len: usize) -> Range<u64> {
        let (start, len) = (at.addr().get() as u64, len.next_multiple_of(PAGE_SIZE) as u64);
        assert_eq!(self.0.local.has_reserved(start, len), Some(true), "{at:?} is not reserved");
        start..start + len
    }
}

fn errno(error: rustix::io::Errno) -> Errno {
    Errno(error.raw_os_error())
}

/// # Safety
///
/// With `MapFlags::FIXED`, nothing uses the range.
unsafe fn map_inaccessible(at: *mut u8, len: usize, flags: MapFlags) -> Result<NonNull<u8>, Errno> {
    let flags = flags | MapFlags::PRIVATE | MapFlags::NORESERVE;
    // SAFETY: The caller's promise.
    let mapped = unsafe { mm::mmap_anonymous(at.cast(), len, ProtFlags::empty(), flags) };
    NonNull::new(mapped.map_err(errno)?.cast()).ok_or(Errno::ENOMEM)
}
