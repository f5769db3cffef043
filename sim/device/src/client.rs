//! What the driver needs from a front end: a process's memory and its file table.

use kfd::Errno;
use sim_isa::AtomicWidth;
use std::os::fd::OwnedFd;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Names an open device node or dma-buf: the inode number of the memfd behind it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId(pub u64);

/// What an open file is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// `/dev/kfd`.
    Kfd,
    /// `/dev/dri/renderD{minor}`, which is character device 226:`minor`.
    Render {
        /// 128 for the first GPU.
        minor: u32,
    },
    /// An exported buffer.
    DmaBuf,
}

/// A file to give to the client.
#[derive(Debug)]
pub struct OpenFile {
    /// Its identity, which survives `dup` and `fork`.
    pub id: FileId,
    /// A sparse memfd. The offsets that the driver returns can be mapped from it.
    pub memfd: OwnedFd,
}

/// One address space that uses the driver.
///
/// The machine is locked while it calls these methods, which must not call back into it.
pub trait Client: Send + Sync + 'static {
    /// Reads the client's memory, or fails with `EFAULT`.
    fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Errno>;

    /// Writes the client's memory, or fails with `EFAULT`.
    fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Errno>;

    /// Replaces an aligned value with `update(old)` and returns `old`, for a GPU atomic on
    /// userptr or SVM memory. `update` is pure, and may be called with any value.
    fn update(
        &self,
        address: u64,
        width: AtomicWidth,
        update: &dyn Fn(u64) -> u64,
    ) -> Result<u64, Errno>;

    /// What the client's descriptor `fd` refers to.
    fn file(&self, fd: i32) -> Option<FileId>;

    /// Gives the client a new close-on-exec descriptor, during an ioctl. The buffer behind a
    /// dma-buf lives until every copy of `file.memfd` is closed.
    fn install(&self, file: OpenFile) -> Result<i32, Errno>;

    /// Says that a parked [`Wait`](crate::Wait) may be over.
    fn wake(&self) {}

    /// Whether the client holds these CPU addresses (M1), if the front end can tell.
    fn has_reserved(&self, _start: u64, _len: u64) -> Option<bool> {
        None
    }
}

impl dyn Client {
    pub(crate) fn get<T: FromBytes + IntoBytes>(&self, address: u64) -> Result<T, Errno> {
        let mut value = T::new_zeroed();
        self.read(address, value.as_mut_bytes())?;
        Ok(value)
    }

    /// Reads an array whose length the client chose.
    pub(crate) fn get_array<T>(&self, address: u64, count: u32) -> Result<Vec<T>, Errno>
    where
        T: FromBytes + IntoBytes + Clone,
    {
        const KMALLOC_MAX_SIZE: usize = 4 << 20;
        if count as usize > KMALLOC_MAX_SIZE / size_of::<T>() {
            return Err(Errno::ENOMEM);
        }
        let mut values = vec![T::new_zeroed(); count as usize];
        self.read(address, values.as_mut_bytes())?;
        Ok(values)
    }

    pub(crate) fn put<T>(&self, address: u64, value: &T) -> Result<(), Errno>
    where
        T: IntoBytes + Immutable + ?Sized,
    {
        self.write(address, value.as_bytes())
    }
}
