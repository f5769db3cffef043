//! Linux error numbers, which every host reports its failures in.

use core::fmt;

/// A Linux error number.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Errno(pub i32);

impl Errno {
    /// Whether memory or descriptors have run out, so that a later try may work.
    pub fn is_shortage(self) -> bool {
        matches!(self, Self::ENOMEM | Self::ENFILE | Self::EMFILE)
    }
}

macro_rules! errnos {
    ($($name:ident = $number:literal, $meaning:literal;)*) => {
        impl Errno {
            $(#[doc = $meaning] pub const $name: Self = Self($number);)*
        }

        impl fmt::Display for Errno {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self.0 {
                    $($number => f.write_str(concat!($meaning, " (", stringify!($name), ")")),)*
                    other => write!(f, "error number {other}"),
                }
            }
        }
    };
}

// linux: include/uapi/asm-generic/errno{,-base}.h
errnos! {
    EPERM = 1, "operation not permitted";
    ENOENT = 2, "no such file or directory";
    ESRCH = 3, "no such process";
    EINTR = 4, "interrupted";
    EIO = 5, "input/output error";
    EBADF = 9, "bad file descriptor";
    EAGAIN = 11, "try again";
    ENOMEM = 12, "out of memory";
    EACCES = 13, "permission denied";
    EFAULT = 14, "bad address";
    EBUSY = 16, "busy";
    EEXIST = 17, "already exists";
    ENODEV = 19, "no such device";
    EINVAL = 22, "invalid argument";
    ENFILE = 23, "too many open files in the system";
    EMFILE = 24, "too many open files";
    ENOTTY = 25, "unknown ioctl";
    ENOSPC = 28, "no space left";
    ENOSYS = 38, "not implemented";
    ETIME = 62, "timer expired";
    EOPNOTSUPP = 95, "not supported";
    EADDRINUSE = 98, "address in use";
}

impl fmt::Debug for Errno {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl core::error::Error for Errno {}
