//! This process as the driver's client: its memory, descriptors and reservations.

use crate::memory::{Buffer, Ranges};
use crate::{Client, FileId, OpenFile};
use kfd::Errno;
use rustix::thread::futex;
use sim_isa::AtomicWidth;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Far from real descriptors, so that passing one to the real kernel fails.
const FIRST_FD: i32 = 1 << 20;

#[derive(Default)]
pub(super) struct Local {
    tables: Mutex<Tables>,
    /// Counts wake-ups, and is the futex that sleeping ioctls wait on.
    pub wakes: AtomicU32,
}

#[derive(Default)]
pub(super) struct Tables {
    pub files: BTreeMap<i32, OpenFile>,
    last_fd: i32,
    pub reservations: Ranges<()>,
    /// A CPU mapping keeps its buffer alive (M4).
    pub mappings: Ranges<Arc<Buffer>>,
}

impl Local {
    /// The machine calls in here while it is locked, so it must not be called with this held.
    pub fn tables(&self) -> MutexGuard<'_, Tables> {
        self.tables.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The end of the host is the end of its simulated process, address space and all.
impl Drop for Local {
    fn drop(&mut self) {
        for (range, ()) in self.tables().reservations.remove(0..u64::MAX) {
            // SAFETY: The host reserved this range, and nobody holds the host any more.
            _ = unsafe { rustix::mm::munmap(range.start as _, (range.end - range.start) as usize) };
        }
    }
}

type Transfer = unsafe extern "C" fn(
    libc::pid_t,
    *const libc::iovec,
    libc::c_ulong,
    *const libc::iovec,
    libc::c_ulong,
    libc::c_ulong,
) -> libc::ssize_t;

/// Copies through the kernel, so that a bad address is `EFAULT` and not a crash.
///
/// # Safety
///
/// `ours` is valid for `len` bytes of what `transfer` does with it.
unsafe fn copy(
    transfer: Transfer,
    ours: *mut c_void,
    theirs: u64,
    len: usize,
) -> Result<(), Errno> {
    let local = libc::iovec { iov_base: ours, iov_len: len };
    let remote = libc::iovec { iov_base: theirs as *mut c_void, iov_len: len };
    // SAFETY: The caller vouches for our side. The client gave the driver the other, and the
    // kernel checks that it is mapped.
    let copied = unsafe { transfer(libc::getpid(), &local, 1, &remote, 1, 0) };
    if copied == len as isize { Ok(()) } else { Err(Errno::EFAULT) }
}

impl Client for Local {
    fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Errno> {
        // SAFETY: The slice is writable.
        unsafe { copy(libc::process_vm_readv, bytes.as_mut_ptr().cast(), address, bytes.len()) }
    }

    fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Errno> {
        let ours = bytes.as_ptr().cast_mut().cast();
        // SAFETY: The slice is only read.
        unsafe { copy(libc::process_vm_writev, ours, address, bytes.len()) }
    }

    fn update(
        &self,
        address: u64,
        width: AtomicWidth,
        update: &dyn Fn(u64) -> u64,
    ) -> Result<u64, Errno> {
        // SAFETY: Faulting a page in for writing changes no contents.
        let writable = unsafe {
            let page = (address & !(crate::memory::PAGE - 1)) as *mut c_void;
            libc::madvise(page, width.bytes(), libc::MADV_POPULATE_WRITE) == 0
        };
        // SAFETY: The address is aligned and writable, and the client lent it to the GPU.
        writable.then(|| unsafe { width.update(address as _, update) }).ok_or(Errno::EFAULT)
    }

    fn file(&self, fd: i32) -> Option<FileId> {
        self.tables().files.get(&fd).map(|file| file.id)
    }

    fn install(&self, file: OpenFile) -> Result<i32, Errno> {
        let mut tables = self.tables();
        tables.last_fd += 1;
        let fd = FIRST_FD + tables.last_fd;
        tables.files.insert(fd, file);
        Ok(fd)
    }

    fn wake(&self) {
        self.wakes.fetch_add(1, SeqCst);
        _ = futex::wake(&self.wakes, futex::Flags::PRIVATE, i32::MAX as u32);
    }

    fn has_reserved(&self, start: u64, len: u64) -> Option<bool> {
        Some(self.tables().reservations.covers(start..start + len, |()| true))
    }
}
