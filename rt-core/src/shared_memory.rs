//! Reaching memory that a GPU reads and writes too: through atomics, never plain references.

use core::{
    ptr::NonNull,
    sync::atomic::{AtomicU32, AtomicU64},
};
use kfd::Buffer;
use zerocopy::{Immutable, IntoBytes};

/// The CPU's view of a host buffer. Each method panics if it would reach outside the buffer.
pub(crate) trait SharedMemory {
    /// The place of a `T`, which must be aligned.
    fn place<T>(&self, offset: usize) -> NonNull<T>;

    #[inline]
    fn u32_at(&self, offset: usize) -> &AtomicU32 {
        // SAFETY: the place is mapped for as long as the buffer is borrowed.
        unsafe { self.place(offset).as_ref() }
    }

    #[inline]
    fn u64_at(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: as above.
        unsafe { self.place(offset).as_ref() }
    }

    /// Fills in memory that nothing else has been told of yet.
    fn initialize<T: IntoBytes + Immutable>(&mut self, offset: usize, value: T) {
        // SAFETY: the place is mapped, and no other thread has the buffer.
        unsafe { self.place(offset).write(value) }
    }

    /// The same, from the start.
    fn initialize_bytes(&mut self, bytes: &[u8]);
}

impl SharedMemory for Buffer {
    #[inline(always)]
    fn place<T>(&self, offset: usize) -> NonNull<T> {
        debug_assert!(!self.kind().placement.is_private());
        assert!(offset + size_of::<T>() <= self.size() && offset.is_multiple_of(align_of::<T>()));
        // SAFETY: the offset lies within the buffer.
        unsafe { self.as_ptr().add(offset) }.cast()
    }

    fn initialize_bytes(&mut self, bytes: &[u8]) {
        assert!(bytes.len() <= self.size());
        // SAFETY: that much is mapped, and no other thread has the buffer.
        unsafe {
            self.place::<u8>(0).as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        }
    }
}
