//! The host's part of a kernel's `malloc` and `free` (H6).
//!
//! The device library carves small blocks out of slabs by itself. It asks the host for each slab and
//! for each large block, so the heap grows until the GPU is full.

use crate::{Device, Result};
use amdgpu_pm4::GpuAddress;
use kfd::{Buffer, Placement};

/// The device library's own state, which starts as zeros.
const STATE_BYTES: usize = 128 << 10;

/// Frees `address`, or if that is null allocates `bytes`. Null is the answer when memory is short.
pub(super) fn answer(device: &Device, address: u64, bytes: u64) -> Option<u64> {
    if address == 0 {
        // `free` tells slabs from large blocks by their alignment, which pages of their own have.
        return Some(device.allocate_pages(bytes as usize).map_or(0, GpuAddress::get));
    }
    // SAFETY: the kernel has given the memory up. Waiting for the GPU here would be a deadlock.
    unsafe { device.runtime().free_idle(GpuAddress::new(address)) }.ok().map(|()| address)
}

impl Device {
    /// Where the device library keeps the state of its `malloc`.
    pub(crate) fn heap(&self) -> Result<GpuAddress> {
        let make = || {
            let state = self.allocate_buffer(Placement::Vram.data(), STATE_BYTES)?;
            self.zero(&state).map(|()| state)
        };
        self.activate()?.heap.get_or_make(make).map(Buffer::address)
    }

    /// Makes the device library forget its slabs.
    pub(crate) fn reset_heap(&self) -> Result<()> {
        self.active().and_then(|active| active.heap.get()).map_or(Ok(()), |state| self.zero(state))
    }

    fn zero(&self, state: &Buffer) -> Result<()> {
        let stream = self.own_stream();
        // SAFETY: this GPU maps the buffer, and the fill is waited for.
        unsafe { stream.fill_by_kernel(state.address(), 0, STATE_BYTES) }.and(stream.synchronize())
    }
}
