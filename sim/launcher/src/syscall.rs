//! What intercepted system calls ask for. Those that can name a file are reduced to one form.

use crate::{caller::Caller, seccomp::Notification};
use kfd::uapi::{self, Ioctl};
use libc::*;
use zerocopy::IntoBytes;

/// The calls that [`FileCall::decode`] knows.
pub const ON_FILES: &[i64] = &[
    SYS_open,
    SYS_openat,
    SYS_openat2,
    SYS_stat,
    SYS_lstat,
    SYS_fstat,
    SYS_newfstatat,
    SYS_statx,
    SYS_access,
    SYS_faccessat,
    SYS_faccessat2,
    SYS_readlink,
    SYS_readlinkat,
    SYS_getxattr,
    SYS_lgetxattr,
    SYS_listxattr,
    SYS_llistxattr,
];

pub struct FileCall {
    /// The descriptor that `path` is relative to.
    pub at: i32,
    /// An empty path means the descriptor itself.
    pub path: std::path::PathBuf,
    pub operation: Operation,
}

#[derive(Clone, Copy)]
pub enum Operation {
    Open { flags: i32 },
    Stat { result: u64 },
    Statx { result: u64 },
    Access { mode: i32 },
    ReadLink,
    ReadAttributes,
}

impl FileCall {
    /// `None` for a call that is malformed, which is the kernel's to refuse.
    #[expect(non_upper_case_globals, reason = "libc's names")]
    pub fn decode(call: &Notification) -> Option<Self> {
        use Operation::*;
        let caller = Caller(call.thread);
        let [a, b, c, d, e, _] = call.arguments;
        let cwd = AT_FDCWD as u64;
        let (at, path, flags, operation) = match call.number {
            SYS_open => (cwd, a, 0, Open { flags: b as i32 }),
            SYS_openat => (a, b, 0, Open { flags: c as i32 }),
            SYS_openat2 => {
                let mut how = [0; size_of::<i32>()];
                caller.read(c, &mut how).ok()?;
                (a, b, 0, Open { flags: i32::from_ne_bytes(how) })
            }
            SYS_stat | SYS_lstat => (cwd, a, 0, Stat { result: b }),
            SYS_fstat => (a, 0, AT_EMPTY_PATH as u64, Stat { result: b }),
            SYS_newfstatat => (a, b, d, Stat { result: c }),
            SYS_statx => (a, b, c, Statx { result: e }),
            SYS_access => (cwd, a, 0, Access { mode: b as i32 }),
            SYS_faccessat | SYS_faccessat2 => (a, b, 0, Access { mode: c as i32 }),
            SYS_readlink => (cwd, a, 0, ReadLink),
            SYS_readlinkat => (a, b, 0, ReadLink),
            SYS_getxattr | SYS_lgetxattr | SYS_listxattr | SYS_llistxattr => {
                (cwd, a, 0, ReadAttributes)
            }
            _ => return None,
        };
        let path = if path == 0 { Default::default() } else { caller.path(path)? };
        let is_named = !path.as_os_str().is_empty() || flags as i32 & AT_EMPTY_PATH != 0;
        is_named.then_some(Self { at: at as i32, path, operation })
    }
}

/// Whether an ioctl may let a GPU reach the caller's ordinary memory.
pub fn lends_memory(call: &Notification) -> bool {
    let [_, request, argument, ..] = call.arguments;
    // The size of an argument differs between versions, so only the kind and the number count.
    let is = |known: u32| request as u16 == known as u16;
    let read = |bytes: &mut [u8]| Caller(call.thread).read(argument, bytes).is_ok();
    if is(uapi::AllocMemoryOfGpuArgs::REQUEST) {
        let mut asked = uapi::AllocMemoryOfGpuArgs::default();
        read(asked.as_mut_bytes()) && asked.flags & uapi::KFD_IOC_ALLOC_MEM_FLAGS_USERPTR != 0
    } else if is(uapi::SetXnackModeArgs::REQUEST) {
        let mut asked = uapi::SetXnackModeArgs::default();
        read(asked.as_mut_bytes()) && asked.xnack_enabled > 0
    } else {
        is(uapi::SvmArgs::REQUEST)
    }
}
