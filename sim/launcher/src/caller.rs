//! A thread that is stopped in a system call, as seen from outside.

use crate::errno;
use kfd::{Errno, PAGE_SIZE};
use sim_device::FileId;
use std::ffi::OsString;
use std::fs;
use std::os::unix::{ffi::OsStringExt, fs::MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// A thread, by its id. It can be trusted only while the thread waits for its answer.
#[derive(Clone, Copy)]
pub struct Caller(pub u32);

type Transfer = unsafe extern "C" fn(
    libc::pid_t,
    *const libc::iovec,
    libc::c_ulong,
    *const libc::iovec,
    libc::c_ulong,
    libc::c_ulong,
) -> isize;

impl Caller {
    pub fn read(self, address: u64, bytes: &mut [u8]) -> Result<(), Errno> {
        // SAFETY: the kernel writes within `bytes`.
        unsafe { self.transfer(libc::process_vm_readv, address, bytes.as_mut_ptr(), bytes.len()) }
    }

    pub fn write(self, address: u64, bytes: &[u8]) -> Result<(), Errno> {
        let local = bytes.as_ptr().cast_mut();
        // SAFETY: the kernel only reads `bytes`.
        unsafe { self.transfer(libc::process_vm_writev, address, local, bytes.len()) }
    }

    /// # Safety
    ///
    /// `local` is valid for what `transfer` does with `len` bytes there.
    unsafe fn transfer(
        self,
        transfer: Transfer,
        remote: u64,
        local: *mut u8,
        len: usize,
    ) -> Result<(), Errno> {
        let [local, remote] =
            [local.cast(), remote as *mut _].map(|iov_base| libc::iovec { iov_base, iov_len: len });
        // SAFETY: the caller vouches for `local`, and the kernel checks `remote`.
        let done = unsafe { transfer(self.0 as i32, &local, 1, &remote, 1, 0) };
        if done == len as isize { Ok(()) } else { Err(Errno::EFAULT) }
    }

    /// The C string at `address`, unless the kernel would refuse it as a path.
    pub fn path(self, address: u64) -> Option<PathBuf> {
        let mut path = Vec::new();
        while path.len() < libc::PATH_MAX as usize {
            // The string may end just before an unmapped page.
            let next = address.checked_add(path.len() as u64)?;
            let chunk = &mut [0; 256][..256.min(PAGE_SIZE - next as usize % PAGE_SIZE)];
            self.read(next, chunk).ok()?;
            path.extend(chunk.iter().take_while(|&&byte| byte != 0));
            if chunk.contains(&0) {
                return Some(OsString::from_vec(path).into());
            }
        }
        None
    }

    /// The thread's file `name` in /proc.
    pub fn proc(self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.0).into()
    }

    /// The folder that a path relative to the descriptor `at` starts from.
    pub fn folder(self, at: i32) -> Option<PathBuf> {
        let name = if at == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{at}") };
        fs::read_link(self.proc(&name)).ok()
    }

    /// The identity of a descriptor's file, if that is a memfd as all the driver's files are.
    pub fn file(self, fd: i32) -> Option<FileId> {
        memfd_at(&self.proc(&format!("fd/{fd}")))
    }

    /// The id of the thread's process.
    pub fn process(self) -> Result<u32, Errno> {
        field(&self.status()?, "Tgid:").and_then(|id| id.parse().ok()).ok_or(Errno::ESRCH)
    }

    /// All the threads of the thread's process.
    pub fn threads(self) -> impl Iterator<Item = Self> {
        let entries = fs::read_dir(self.proc("task")).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Self))
    }

    /// The processes that any thread of the thread's process has started or adopted.
    pub fn children(self) -> Vec<Self> {
        let list =
            |thread: Self| fs::read_to_string(self.proc(&format!("task/{}/children", thread.0)));
        let lists: String = self.threads().filter_map(|thread| list(thread).ok()).collect();
        lists.split_whitespace().filter_map(|id| id.parse().ok().map(Self)).collect()
    }

    pub fn is_traced(self) -> bool {
        field(&self.status().unwrap_or_default(), "TracerPid:").is_some_and(|id| id != "0")
    }

    /// Whether a signal waits that would interrupt a sleep in the kernel.
    pub fn is_signalled(self) -> bool {
        let status = self.status().unwrap_or_default();
        let [own, mut shared, blocked] =
            ["SigPnd:", "ShdPnd:", "SigBlk:"].map(|name| mask(&status, name));
        // A signal for the whole process goes to its first thread, if that will take it.
        if shared != 0
            && let Some(first) = self.process().ok().filter(|&first| first != self.0)
            && let Ok(first) = Self(first).status()
            && !field(&first, "State:").is_some_and(|state| state.starts_with('Z'))
        {
            shared &= mask(&first, "SigBlk:");
        }
        (own | shared) & !blocked != 0
    }

    fn status(self) -> Result<String, Errno> {
        // It holds the thread's name, which is any bytes.
        Ok(String::from_utf8_lossy(&fs::read(self.proc("status")).map_err(errno)?).into())
    }
}

fn field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim)
}

fn mask(status: &str, name: &str) -> u64 {
    field(status, name).and_then(|mask| u64::from_str_radix(mask, 16).ok()).unwrap_or(0)
}

/// The identity of the memfd that a link in /proc leads to.
pub fn memfd_at(link: &Path) -> Option<FileId> {
    static MEMFD_DEVICE: LazyLock<Option<u64>> = LazyLock::new(|| {
        let probe = rustix::fs::memfd_create("probe", rustix::fs::MemfdFlags::CLOEXEC).ok()?;
        Some(rustix::fs::fstat(probe).ok()?.st_dev)
    });
    let file = fs::metadata(link).ok()?;
    (Some(file.dev()) == *MEMFD_DEVICE).then(|| FileId(file.ino()))
}
