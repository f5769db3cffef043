//! The dull part of a [`Host`](kfd::Host) that wraps another.

/// Writes the methods that a host needs, but for `ioctl` and `read_file`, as calls to `self.0`.
macro_rules! pass_on {
    () => {
        pass_on! {
            [] open(path: &str) -> Result<kfd::Fd, kfd::Errno>;
            [unsafe] close(fd: kfd::Fd) -> ();
            [] reserve(len: usize) -> Result<std::ptr::NonNull<u8>, kfd::Errno>;
            [unsafe] map(at: std::ptr::NonNull<u8>, len: usize, fd: kfd::Fd, offset: u64)
                -> Result<(), kfd::Errno>;
            [unsafe] unmap(at: std::ptr::NonNull<u8>, len: usize) -> Result<(), kfd::Errno>;
            [unsafe] release(at: std::ptr::NonNull<u8>, len: usize) -> ();
            [] wait(word: &std::sync::atomic::AtomicU32, old: u32, most: Option<std::time::Duration>)
                -> ();
            [] wake(word: &std::sync::atomic::AtomicU32, count: u32) -> ();
            [] now() -> std::time::Duration;
        }
    };
    ($([$($unsafe:tt)?] $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        $($unsafe)? fn $name(&self, $($argument: $type),*) -> $result {
            // SAFETY: the caller's promise is the same.
            $($unsafe)? { self.0.$name($($argument),*) }
        }
    )*};
}

pub(crate) use pass_on;
