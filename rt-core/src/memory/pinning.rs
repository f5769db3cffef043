//! Letting GPUs reach the process's own pages (M6).

use super::{Contents, MemoryClass, MemoryKind, Origin};
use crate::{Device, Error, Result, Runtime};
use amdgpu_pm4::GpuAddress;
use core::ptr::NonNull;
use kfd::{Errno, PAGE_SIZE};

impl Device {
    /// Lets every GPU reach whole pages of the process's own memory, as if they were pinned, until
    /// [`Runtime::unregister`].
    ///
    /// # Safety
    ///
    /// The pages stay mapped until then.
    pub unsafe fn register(&self, start: NonNull<u8>, bytes: usize, tag: u32) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { self.lend(start, bytes, tag, Origin::Registered) }
    }

    /// # Safety
    ///
    /// As for [`register`](Self::register).
    pub(super) unsafe fn lend(
        &self,
        start: NonNull<u8>,
        bytes: usize,
        tag: u32,
        origin: Origin,
    ) -> Result<()> {
        // SAFETY: passed on to the caller.
        let buffer =
            self.system()?.share(unsafe { kfd::Buffer::register(self.gpu()?, start, bytes) }?)?;
        let class = MemoryClass { kind: MemoryKind::Pinned, device: self.index(), tag };
        self.runtime().0.memory.lock().insert(buffer, class, origin, Contents::Lent);
        Ok(())
    }

    /// Makes any range of the process's own memory pinned memory, until [`Runtime::unpin`].
    /// Kernels reach it only at the address that is returned. Copies and fills take either.
    ///
    /// # Safety
    ///
    /// The range stays mapped for as long as a GPU uses it.
    pub unsafe fn pin(&self, start: NonNull<u8>, bytes: usize, tag: u32) -> Result<GpuAddress> {
        self.runtime().check()?;
        let host = start.as_ptr().expose_provenance();
        let (into_page, unusable) = (host % PAGE_SIZE, || {
            Error::Invalid("the range is not writable memory of the process")
        });
        let end = host
            .checked_add(bytes)
            .filter(|&end| end > host && end <= isize::MAX as usize)
            .ok_or_else(unusable)?;
        let pages = NonNull::new(start.as_ptr().wrapping_sub(into_page)).ok_or_else(unusable)?;
        let taken = || Error::AlreadyPinned(GpuAddress::new(host as u64));
        // The driver would refuse its own memory with a less helpful error.
        if self.runtime().find(GpuAddress::new(host as u64)).is_some() {
            return Err(taken());
        }
        let len = (into_page + bytes).next_multiple_of(PAGE_SIZE);
        // SAFETY: passed on to the caller.
        let buffer = match unsafe { kfd::Buffer::alias(self.gpu()?, pages, len) } {
            Err(error) if [Errno::EFAULT, Errno::EPERM].contains(&error.errno) => Err(unusable()),
            buffer => self.system()?.share(buffer?).map_err(Error::from),
        }?;
        let address = buffer.address() + into_page as u64;
        let class = MemoryClass { kind: MemoryKind::Pinned, device: self.index(), tag };
        let inserted =
            self.runtime().0.memory.lock().insert_alias(buffer, class, host as u64..end as u64);
        inserted.map(|()| address).map_err(|_| taken())
    }
}

impl Runtime {
    /// Waits for the work so far, and undoes [`Device::register`] or [`Device::register_managed`].
    pub fn unregister(&self, start: GpuAddress) -> Result<()> {
        self.synchronize()?;
        if self.unmanage(start) {
            return Ok(());
        }
        let buffer = self.0.memory.lock().unregister(start.get());
        buffer.map(drop).ok_or(Error::NotAllocated(start))
    }

    /// Waits for the work so far, and undoes [`Device::pin`] of the range that starts here.
    pub fn unpin(&self, start: NonNull<u8>) -> Result<()> {
        self.synchronize()?;
        let start = start.addr().get() as u64;
        let buffer = self.0.memory.lock().remove_alias(start);
        buffer.map(drop).ok_or(Error::NotAllocated(GpuAddress::new(start)))
    }
}
