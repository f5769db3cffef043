//! Letting GPUs reach the process's own memory.
//!
//! As in ROCr, that is done through SVM, at the address that it has (M14). Without SVM it gets an
//! alias at another (M6). An alias cannot be made of pages that SVM knows, as it does after advice,
//! and under XNACK it would keep kernels from the first address.

use super::{Allocation, MemoryClass, Origin, managed::SvmRange};
use crate::{Device, Error, Result, Runtime};
use alloc::sync::Arc;
use amdgpu_pm4::GpuAddress;
use core::{ops::Range, ptr::NonNull};
use kfd::{Errno, PAGE_SIZE, uapi::KFD_IOCTL_SVM_ATTR_ACCESS_IN_PLACE};

const UNUSABLE: Error = Error::Invalid("the range is not writable memory of the process");

/// Whether the driver objects to the range itself.
fn is_refusal(error: &Error) -> bool {
    let refusals = [Errno::EFAULT, Errno::EPERM, Errno::EADDRINUSE];
    matches!(error, Error::Driver(error) if refusals.contains(&error.errno))
}

fn taken(host: &Range<u64>) -> Error {
    Error::AlreadyPinned(GpuAddress::new(host.start))
}

impl Device {
    /// Makes any range of the process's own memory pinned memory, until [`Runtime::unpin`].
    /// Kernels reach it at the address that is returned, which is `start` itself where
    /// [memory can move](Runtime::can_move_memory). Copies and fills take either.
    ///
    /// # Safety
    ///
    /// The range stays mapped until then.
    pub unsafe fn pin(&self, start: NonNull<u8>, bytes: usize, tag: u32) -> Result<GpuAddress> {
        let (runtime, class) = (self.runtime(), self.pinned_class(tag));
        runtime.check()?;
        let first = start.as_ptr().expose_provenance() as u64;
        let host = first..first.saturating_add(bytes as u64);
        if first < PAGE_SIZE as u64 || host.is_empty() || host.end > isize::MAX as u64 {
            return Err(UNUSABLE);
        }
        // The driver would refuse its own memory with a less helpful error.
        if runtime.0.memory.lock().overlaps(&host) {
            return Err(taken(&host));
        }
        if runtime.can_move_memory() {
            match runtime.pin_in_place(host.clone(), class) {
                // SVM leaves out some kinds of mapping that an alias can have.
                Err(error) if is_refusal(&error) => {}
                result => return result,
            }
        }
        // SAFETY: passed on to the caller.
        unsafe { self.pin_by_alias(start, host, class) }
            .map_err(|error| if is_refusal(&error) { UNUSABLE } else { error })
    }

    /// # Safety
    ///
    /// As for [`pin`](Self::pin). `host` is the range at `start`.
    unsafe fn pin_by_alias(
        &self,
        start: NonNull<u8>,
        host: Range<u64>,
        class: MemoryClass,
    ) -> Result<GpuAddress> {
        let into_page = start.addr().get() % PAGE_SIZE;
        let pages = NonNull::new(start.as_ptr().wrapping_sub(into_page)).ok_or(UNUSABLE)?;
        let len = (host.end as usize).next_multiple_of(PAGE_SIZE) - pages.addr().get();
        // SAFETY: passed on to the caller.
        let buffer = unsafe { kfd::Buffer::alias(self.gpu()?, pages, len) }?;
        let buffer = self.system()?.share(buffer)?;
        let address = buffer.address() + into_page as u64;
        let mut registry = self.runtime().0.memory.lock();
        if registry.overlaps(&host) {
            return Err(taken(&host));
        }
        registry.insert_alias(buffer, class, host);
        Ok(address)
    }
}

impl Runtime {
    fn pin_in_place(&self, host: Range<u64>, class: MemoryClass) -> Result<GpuAddress> {
        self.admit_all(host.clone(), KFD_IOCTL_SVM_ATTR_ACCESS_IN_PLACE)?;
        let (address, bytes) = (GpuAddress::new(host.start), (host.end - host.start) as usize);
        let allocation = Allocation::new(address, bytes, class, Origin::Registered);
        let mut registry = self.0.memory.lock();
        if registry.overlaps(&host) {
            return Err(taken(&host));
        }
        registry.regions.add(host, Arc::new(SvmRange { allocation, pages: None }));
        Ok(address)
    }

    /// Waits for the work so far, and undoes [`Device::pin`] of the range that starts here.
    pub fn unpin(&self, start: NonNull<u8>) -> Result<()> {
        self.synchronize()?;
        let start = GpuAddress::new(start.addr().get() as u64);
        if self.forget_lent_range(start, Origin::Registered) {
            return Ok(());
        }
        let buffer = self.0.memory.lock().remove_alias(start.get());
        buffer.map(drop).ok_or(Error::NotAllocated(start))
    }
}
