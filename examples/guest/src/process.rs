//! A Linux process in the part of the hypervisor: each call is one system call.

use crate::platform::syscall;
use alloc::{format, string::String, vec::Vec};
use core::{ptr::NonNull, time::Duration};
use guest::{Backing, Guest, Hypervisor, Topology};
use kfd::{Errno, Fd};

// linux: arch/x86/entry/syscalls/syscall_64.tbl
const READ: usize = 0;
const OPEN: usize = 2;
const CLOSE: usize = 3;
const MMAP: usize = 9;
const IOCTL: usize = 16;
const NANOSLEEP: usize = 35;
const CLOCK_GETTIME: usize = 228;
// linux: include/uapi/asm-generic/{fcntl,mman,mman-common}.h, include/uapi/linux/{mman,time}.h
const O_RDWR: usize = 2;
const PROT_READ_WRITE: usize = 3;
const MAP_SHARED: usize = 1;
const MAP_FIXED: usize = 0x10;
const MAP_PRIVATE_ANONYMOUS: usize = 0x22;
const MAP_NORESERVE: usize = 0x4000;
const CLOCK_MONOTONIC: usize = 1;

const WINDOW_BYTES: usize = 64 << 30;

pub struct Process;

/// # Safety
///
/// As for [`syscall`].
unsafe fn call<const N: usize>(number: usize, arguments: [usize; N]) -> Result<usize, Errno> {
    // SAFETY: the caller's promise.
    let result = unsafe { syscall(number, arguments) };
    usize::try_from(result).map_err(|_| Errno(-result as i32))
}

/// Starts a guest, whose topology comes on standard input.
pub fn boot() -> Result<Guest<Process>, Errno> {
    let (mut listing, mut part) = (Vec::new(), [0u8; 4096]);
    // SAFETY: the length is the buffer's.
    while let len @ 1.. = unsafe { call(READ, [0, part.as_mut_ptr() as usize, part.len()]) }? {
        listing.extend_from_slice(&part[..len]);
    }
    let topology = Topology::parse(&String::from_utf8_lossy(&listing));
    // SAFETY: the kernel picks unused addresses, which become the window.
    unsafe {
        let start = call(MMAP, [0, WINDOW_BYTES, 0, MAP_PRIVATE_ANONYMOUS | MAP_NORESERVE])?;
        Ok(Guest::new(Process, topology, start as u64..(start + WINDOW_BYTES) as u64))
    }
}

// SAFETY: each method is the system call that the trait describes, with its caller's promise or
// with a pointer to a local value of the right type.
#[allow(clippy::undocumented_unsafe_blocks)]
unsafe impl Hypervisor for Process {
    fn open(&self, path: &str) -> Result<Fd, Errno> {
        let path = format!("{path}\0");
        unsafe { call(OPEN, [path.as_ptr() as usize, O_RDWR]) }.map(|fd| Fd(fd as i32))
    }

    unsafe fn close(&self, fd: Fd) {
        _ = unsafe { call(CLOSE, [fd.0 as usize]) };
    }

    unsafe fn ioctl(&self, fd: Fd, request: u32, argument: *mut u8) -> Result<(), Errno> {
        unsafe { call(IOCTL, [fd.0 as usize, request as usize, argument as usize]) }.map(drop)
    }

    unsafe fn map(&self, at: NonNull<u8>, len: usize, backing: Backing) -> Result<(), Errno> {
        let [access, flags, fd, offset] = match backing {
            Backing::Nothing => [0, MAP_PRIVATE_ANONYMOUS | MAP_NORESERVE, 0, 0],
            Backing::Pages => [PROT_READ_WRITE, MAP_PRIVATE_ANONYMOUS, 0, 0],
            Backing::File(fd, offset) => {
                [PROT_READ_WRITE, MAP_SHARED, fd.0 as usize, offset as usize]
            }
        };
        unsafe { call(MMAP, [at.addr().get(), len, access, flags | MAP_FIXED, fd, offset]) }
            .map(drop)
    }

    fn pause(&self, time: Duration) {
        if time.is_zero() {
            return core::hint::spin_loop();
        }
        let timespec = [time.as_secs(), time.subsec_nanos().into()];
        _ = unsafe { call(NANOSLEEP, [timespec.as_ptr() as usize]) };
    }

    fn now(&self) -> Duration {
        let mut timespec = [0u64; 2];
        _ = unsafe { call(CLOCK_GETTIME, [CLOCK_MONOTONIC, timespec.as_mut_ptr() as usize]) };
        Duration::new(timespec[0], timespec[1] as u32)
    }
}
