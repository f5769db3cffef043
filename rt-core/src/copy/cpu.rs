//! Copies and fills by the CPU's own loads and stores.

use super::{
    Pitched, Transfer,
    transfer::{Extent, Source},
};
use amdgpu_pm4::GpuAddress;
use core::ptr;

pub(crate) fn address(pointer: *const u8) -> GpuAddress {
    GpuAddress::new(pointer.expose_provenance() as u64)
}

fn pointer(side: Pitched) -> *mut u8 {
    ptr::with_exposed_provenance_mut(side.address.get() as usize)
}

/// # Safety
///
/// The addresses are the CPU's and are valid for the transfer, and nothing else uses the memory.
pub(super) unsafe fn run(transfer: &Transfer) {
    let Extent { width, height, depth } = transfer.extent;
    for (y, z) in (0..depth).flat_map(|z| (0..height).map(move |y| (y, z))) {
        let row = pointer(transfer.dst.inside(0, y, z));
        // SAFETY: passed on to the caller.
        unsafe {
            match transfer.source {
                Source::Memory(src) => ptr::copy(pointer(src.inside(0, y, z)), row, width),
                Source::Pattern(word) => {
                    (0..width / 4).for_each(|at| row.cast::<u32>().add(at).write_unaligned(word));
                    let rest = width % 4;
                    row.add(width - rest).copy_from(word.to_le_bytes().as_ptr(), rest);
                }
            }
        }
    }
}

/// Returns once the stores of a transfer to a GPU's memory have arrived. The last byte is written
/// again behind the others, and reading it cannot pass that (M10).
///
/// # Safety
///
/// As for [`run`], which has been called.
pub(super) unsafe fn drain_stores(transfer: &Transfer) {
    let Extent { width, height, depth } = transfer.extent;
    let (x, y, z) = (width - 1, height - 1, depth - 1);
    let last = pointer(transfer.dst.inside(x, y, z));
    // SAFETY: both bytes are the transfer's.
    unsafe {
        let value = match transfer.source {
            Source::Memory(src) => pointer(src.inside(x, y, z)).read(),
            Source::Pattern(word) => word.to_le_bytes()[x % 4],
        };
        core::arch::asm!("sfence", options(nostack, preserves_flags));
        last.write_volatile(value);
        core::arch::asm!("mfence", options(nostack, preserves_flags));
        last.read_volatile();
    }
}

/// Copies at least one byte to a GPU's memory, and returns once all have arrived.
///
/// # Safety
///
/// The CPU maps the destination, and nothing else uses it.
pub(crate) unsafe fn store_through_bar(dst: GpuAddress, src: &[u8]) {
    let copy = Transfer::copy(dst, address(src.as_ptr()), src.len());
    // SAFETY: passed on to the caller.
    unsafe {
        run(&copy);
        drain_stores(&copy);
    }
}
