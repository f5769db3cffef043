//! A global allocator for hosts that have none.

use core::{
    alloc::{GlobalAlloc, Layout},
    cell::UnsafeCell,
    mem::MaybeUninit,
    ptr::{self, NonNull},
};
use linked_list_allocator::LockedHeap;

/// A heap of `BYTES` that needs no setting up. As a static it takes no room in the program's file.
///
/// ```
/// #[global_allocator]
/// // SAFETY: a static never moves.
/// static HEAP: allocator::StaticHeap<{ 1 << 20 }> = unsafe { allocator::StaticHeap::new() };
///
/// fn main() {
///     let before = HEAP.used();
///     let bytes = vec![1u8; 4096];
///     assert_eq!(HEAP.used(), before + bytes.len());
///     assert!(Vec::<u8>::new().try_reserve(2 << 20).is_err());
/// }
/// ```
pub struct StaticHeap<const BYTES: usize> {
    heap: LockedHeap,
    arena: UnsafeCell<MaybeUninit<[u8; BYTES]>>,
}

// SAFETY: the arena is reached only under the heap's lock, or through an allocation of one's own.
unsafe impl<const BYTES: usize> Sync for StaticHeap<BYTES> {}

impl<const BYTES: usize> StaticHeap<BYTES> {
    /// An empty heap.
    ///
    /// # Safety
    ///
    /// The heap points into itself, so it must not move after its first allocation.
    pub const unsafe fn new() -> Self {
        const { assert!(BYTES >= 64, "the heap needs room for its own list") };
        Self { heap: LockedHeap::empty(), arena: UnsafeCell::new(MaybeUninit::uninit()) }
    }

    /// The bytes that are allocated.
    pub fn used(&self) -> usize {
        self.heap.lock().used()
    }
}

// SAFETY: the linked list hands out disjoint parts of the arena, with the layouts asked for.
unsafe impl<const BYTES: usize> GlobalAlloc for StaticHeap<BYTES> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let mut heap = self.heap.lock();
        if heap.bottom().is_null() {
            // SAFETY: this runs once, nothing else uses the arena, and `new`'s caller keeps it here.
            unsafe { heap.init(self.arena.get().cast(), BYTES) };
        }
        heap.allocate_first_fit(layout).map_or(ptr::null_mut(), NonNull::as_ptr)
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller got `pointer` from `alloc`, with this layout.
        unsafe { self.heap.dealloc(pointer, layout) }
    }
}
