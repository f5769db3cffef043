//! The `__managed__` variables of compiled programs.
//!
//! The host may use one before its first HIP call, when the driver must not be touched (B1). So each
//! lives in ordinary pages, which the GPUs are given once the runtime has started.

use crate::api::memory::address_of;
use core::ptr::{self, NonNull};
use rt_core::{Device, GpuAddress};

/// The pages are never unmapped, since exit handlers may still use the variable.
pub struct Storage {
    start: NonNull<u8>,
    len: usize,
    shared_through: Option<Device>,
}

// SAFETY: the pointer is only an address.
unsafe impl Send for Storage {}

impl Storage {
    pub fn new(first_value: &[u8]) -> Option<Self> {
        let len = first_value.len().max(1).next_multiple_of(kfd::PAGE_SIZE);
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: the pages are new, and hold the value.
        unsafe {
            let start = Some(libc::mmap(ptr::null_mut(), len, access, flags, -1, 0))
                .filter(|&start| start != libc::MAP_FAILED)?;
            start.cast::<u8>().copy_from_nonoverlapping(first_value.as_ptr(), first_value.len());
            Some(Self { start: NonNull::new(start.cast())?, len, shared_through: None })
        }
    }

    pub fn address(&self) -> GpuAddress {
        address_of(self.start.as_ptr().cast())
    }

    /// Lets every GPU reach it. A forked child still has it, at the price of a pause in the
    /// parent's queues when either first writes to it (M6).
    pub fn share(&mut self, device: &Device) -> rt_core::Result<()> {
        if self.shared_through.is_none() {
            // SAFETY: the pages are never unmapped.
            unsafe { device.register_managed(self.start, self.len, 0) }?;
            self.shared_through = Some(device.clone());
        }
        Ok(())
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        if let Some(device) = &self.shared_through {
            // After a failure the GPUs keep the pages, which stay mapped.
            _ = device.runtime().unregister(self.address());
        }
    }
}
