//! The shared memory in which events live.

use super::failed;
use crate::Result;
use core::ptr::{self, NonNull};
use rt_core::ipc::{EventPage, SharedPages};
use rustix::fs::{self, MemfdFlags, SealFlags};
use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;

/// A file of zeroes that cannot shrink under those who map it.
pub fn create_file() -> Result<OwnedFd> {
    let create = || {
        let file = fs::memfd_create("hip-events", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        fs::ftruncate(&file, EventPage::BYTES as u64)?;
        fs::fcntl_add_seals(&file, SealFlags::SHRINK)?;
        rustix::io::Result::Ok(file)
    };
    create().map_err(failed("making shared memory"))
}

/// A mapping of such a file. While it lasts, it holds a lock on the byte that its member's number
/// names, so the kernel tells others when its process has ended.
pub struct Mapping {
    start: NonNull<u8>,
    member: u64,
    file: Arc<OwnedFd>,
}

// SAFETY: the pointer is only an address that this value owns.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub fn new(file: Arc<OwnedFd>) -> io::Result<Self> {
        // A lock lasts as long as its open file. Only the mapping keeps this one, and no child
        // inherits that.
        let path = format!("/proc/thread-self/fd/{}", file.as_raw_fd());
        let own = File::options().read(true).write(true).open(path)?;
        if own.metadata()?.len() < EventPage::BYTES as u64 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let member = RandomState::new().hash_one(std::process::id()) >> 2;
        lock_byte(&own, libc::F_OFD_SETLK, member)?;
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel picks unused addresses, and the advice changes nothing here.
        unsafe {
            let at = mm::mmap(ptr::null_mut(), EventPage::BYTES, access, MapFlags::SHARED, own, 0)?;
            let mapping = Self { start: NonNull::new_unchecked(at.cast()), member, file };
            mm::madvise(at, EventPage::BYTES, Advice::LinuxDontFork)?;
            Ok(mapping)
        }
    }
}

/// Takes a lock, or asks about one. Returns the kind of lock that the kernel reports.
fn lock_byte(file: &impl AsRawFd, command: i32, byte: u64) -> io::Result<i32> {
    let (l_type, l_whence) = (libc::F_WRLCK as _, libc::SEEK_SET as _);
    let mut lock = libc::flock { l_type, l_whence, l_start: byte as _, l_len: 1, l_pid: 0 };
    // SAFETY: both commands take this type.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &mut lock) } {
        0 => Ok(lock.l_type.into()),
        _ => Err(io::Error::last_os_error()),
    }
}

// SAFETY: the value owns a mapping of that size.
unsafe impl SharedPages for Mapping {
    fn start(&self) -> NonNull<u8> {
        self.start
    }

    fn member(&self) -> u64 {
        self.member
    }

    fn has_member(&self, member: u64) -> bool {
        lock_byte(&*self.file, libc::F_OFD_GETLK, member).ok() != Some(libc::F_UNLCK)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the value owns the mapping, and its page has finished with it.
        _ = unsafe { mm::munmap(self.start.as_ptr().cast(), EventPage::BYTES) };
    }
}
