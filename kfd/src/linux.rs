//! The [`Host`] of an ordinary Linux process, on raw system calls.

use crate::{Errno, Fd, Host, LARGE_PAGE_SIZE, PAGE_SIZE};
use core::{
    ffi::c_void,
    ptr::{NonNull, null_mut},
    sync::atomic::AtomicU32,
    time::Duration,
};
use rustix::{
    fd::{BorrowedFd, IntoRawFd},
    fs::{Access, Mode, OFlags},
    ioctl::{IoctlOutput, Opcode},
    mm::{Advice, MapFlags, ProtFlags},
    thread::futex,
    time::ClockId,
};
use syscalls::{Sysno, syscall};

// linux: include/uapi/linux/mempolicy.h
const MPOL_PREFERRED: u32 = 1;
const MPOL_BIND: u32 = 2;
const MPOL_PREFERRED_MANY: u32 = 5;
const MPOL_MODE_FLAGS: u32 = 0b111 << 13;
/// The most that a kernel can be built for (linux: `NODES_SHIFT`).
const MAX_NODES: u32 = 1024;
type NodeMask = [u64; MAX_NODES as usize / 64];

/// The running Linux kernel. It needs no libc.
#[derive(Clone, Copy, Debug, Default)]
pub struct Linux;

impl From<rustix::io::Errno> for Errno {
    fn from(errno: rustix::io::Errno) -> Self {
        Self(errno.raw_os_error())
    }
}

struct RawIoctl {
    request: u32,
    argument: *mut u8,
}

// SAFETY: `Host::ioctl`'s caller vouches for the request and its argument.
unsafe impl rustix::ioctl::Ioctl for RawIoctl {
    type Output = ();
    const IS_MUTATING: bool = true;

    fn opcode(&self) -> Opcode {
        self.request
    }

    fn as_ptr(&mut self) -> *mut c_void {
        self.argument.cast()
    }

    unsafe fn output_from_ptr(_: IoctlOutput, _: *mut c_void) -> rustix::io::Result<()> {
        Ok(())
    }
}

/// Maps inaccessible addresses at `at`, or anywhere if that is null.
///
/// # Safety
///
/// Nothing uses the range at `at`.
unsafe fn map_nothing(at: *mut c_void, len: usize) -> Result<*mut c_void, Errno> {
    let place = if at.is_null() { MapFlags::empty() } else { MapFlags::FIXED };
    let flags = MapFlags::PRIVATE | MapFlags::NORESERVE | place;
    // SAFETY: the caller gives the range up.
    Ok(unsafe { rustix::mm::mmap_anonymous(at, len, ProtFlags::empty(), flags) }?)
}

/// A child that inherited a mapping would keep its buffer alive (M7).
fn keep_from_children(at: *mut c_void, len: usize) -> Result<(), Errno> {
    // SAFETY: this advice changes nothing in the calling process.
    Ok(unsafe { rustix::mm::madvise(at, len, Advice::LinuxDontFork) }?)
}

// SAFETY: each method is the system call that the trait describes.
unsafe impl Host for Linux {
    fn open(&self, path: &str) -> Result<Fd, Errno> {
        let file = rustix::fs::open(path, OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())?;
        Ok(Fd(file.into_raw_fd()))
    }

    fn may_open(&self, path: &str) -> bool {
        // This asks the device cgroup too (linux: inode_permission).
        rustix::fs::access(path, Access::READ_OK | Access::WRITE_OK).is_ok()
    }

    unsafe fn close(&self, fd: Fd) {
        // SAFETY: the caller gives the descriptor up.
        unsafe { rustix::io::close(fd.0) }
    }

    fn read_file(&self, path: &str, contents: &mut [u8; PAGE_SIZE]) -> Result<usize, Errno> {
        let file = rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
        // sysfs gives a whole file to one read.
        Ok(rustix::io::read(&file, contents)?)
    }

    unsafe fn ioctl(&self, fd: Fd, request: u32, argument: *mut u8) -> Result<(), Errno> {
        // SAFETY: the descriptor is open, and the caller vouches for the argument.
        unsafe {
            rustix::ioctl::ioctl(BorrowedFd::borrow_raw(fd.0), RawIoctl { request, argument })
        }?;
        Ok(())
    }

    fn reserve(&self, len: usize) -> Result<NonNull<u8>, Errno> {
        // SAFETY: the kernel picks unused addresses.
        let at = unsafe { map_nothing(null_mut(), len) }?;
        let start = NonNull::new(at.cast()).ok_or(Errno::ENOMEM)?;
        // SAFETY: nothing has seen the reservation yet.
        keep_from_children(at, len).inspect_err(|_| unsafe { self.release(start, len) })?;
        Ok(start)
    }

    fn reserve_at(&self, at: NonNull<u8>, len: usize) -> Result<(), Errno> {
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE | MapFlags::FIXED_NOREPLACE;
        // SAFETY: the kernel replaces nothing.
        let start = unsafe {
            rustix::mm::mmap_anonymous(at.as_ptr().cast(), len, ProtFlags::empty(), flags)
        }?;
        // SAFETY: nothing has seen the reservation yet.
        keep_from_children(start, len).inspect_err(|_| unsafe { self.release(at, len) })
    }

    unsafe fn map(&self, at: NonNull<u8>, len: usize, fd: Fd, offset: u64) -> Result<(), Errno> {
        let at = at.as_ptr().cast();
        let access = ProtFlags::READ | ProtFlags::WRITE;
        let flags = MapFlags::SHARED | MapFlags::FIXED;
        // SAFETY: the descriptor is open, and the caller gives the range up.
        unsafe { rustix::mm::mmap(at, len, access, flags, BorrowedFd::borrow_raw(fd.0), offset) }?;
        keep_from_children(at, len)
    }

    unsafe fn map_pages(
        &self,
        at: NonNull<u8>,
        len: usize,
        node: Option<u32>,
    ) -> Result<(), Errno> {
        let (at, access) = (at.as_ptr().cast(), ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: the caller gives the range up.
        unsafe {
            rustix::mm::mmap_anonymous(at, len, access, MapFlags::PRIVATE | MapFlags::FIXED)
        }?;
        if len >= LARGE_PAGE_SIZE {
            // As in ROCr: the GPU's large pages need the CPU's. A kernel may have none.
            // SAFETY: this advice changes no contents.
            _ = unsafe { rustix::mm::madvise(at, len, Advice::LinuxHugepage) };
        }
        if let Some(node) = node.filter(|&node| node < MAX_NODES) {
            let mut mask = NodeMask::default();
            mask[node as usize / 64] = 1 << (node % 64);
            // A policy of the range's own also keeps NUMA balancing from moving the pages, which would
            // pause every queue (M6). Containers often forbid the call, and the pages still serve.
            // SAFETY: the kernel reads one bit fewer than it is told.
            _ = unsafe {
                syscall!(Sysno::mbind, at, len, MPOL_PREFERRED, mask.as_ptr(), MAX_NODES + 1, 0)
            };
        }
        keep_from_children(at, len)
    }

    fn policy_node(&self) -> Option<u32> {
        let (mut mode, mut mask) = (0u32, NodeMask::default());
        // SAFETY: the kernel writes the mode, and no more bits than the mask has.
        unsafe {
            syscall!(Sysno::get_mempolicy, &raw mut mode, mask.as_mut_ptr(), MAX_NODES, 0, 0)
        }
        .ok()?;
        let names_nodes =
            [MPOL_PREFERRED, MPOL_BIND, MPOL_PREFERRED_MANY].contains(&(mode & !MPOL_MODE_FLAGS));
        (0..MAX_NODES).find(|node| names_nodes && mask[*node as usize / 64] >> (node % 64) & 1 == 1)
    }

    unsafe fn unmap(&self, at: NonNull<u8>, len: usize) -> Result<(), Errno> {
        // SAFETY: the caller gives the range up.
        keep_from_children(unsafe { map_nothing(at.as_ptr().cast(), len) }?, len)
    }

    unsafe fn release(&self, at: NonNull<u8>, len: usize) {
        // SAFETY: the caller gives the range up. A failure only leaves addresses reserved.
        _ = unsafe { rustix::mm::munmap(at.as_ptr().cast(), len) };
    }

    fn wait(&self, word: &AtomicU32, expected: u32, timeout: Option<Duration>) {
        let timeout = timeout.and_then(|timeout| timeout.try_into().ok());
        // Every failure is an early return, which the trait allows.
        _ = futex::wait(word, futex::Flags::PRIVATE, expected, timeout.as_ref());
    }

    fn wake(&self, word: &AtomicU32, count: u32) {
        // The kernel reads the count as signed. It fails only for a bad address.
        _ = futex::wake(word, futex::Flags::PRIVATE, count.min(i32::MAX as u32));
    }

    fn now(&self) -> Duration {
        rustix::time::clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default()
    }
}
