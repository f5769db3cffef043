//! An allocator that counts what each thread takes, and gives a guest a fixed heap.

use allocator::StaticHeap;
use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
};

thread_local! {
    pub static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
    /// What the thread has allocated, less what it has freed.
    pub static LIVE_BYTES: Cell<isize> = const { Cell::new(0) };
    pub static IS_IN_GUEST: Cell<bool> = const { Cell::new(false) };
}

/// It holds the tests' own buffers too, which are far larger than anything of the runtime's.
static GUEST_HEAP: StaticHeap<{ 512 << 20 }> = unsafe { StaticHeap::new() };

fn heap(is_guests: bool) -> &'static dyn GlobalAlloc {
    if is_guests { &GUEST_HEAP } else { &System }
}

struct Counting;

fn count(layout: Layout) {
    ALLOCATIONS.set(ALLOCATIONS.get() + 1);
    LIVE_BYTES.set(LIVE_BYTES.get() + layout.size() as isize);
}

unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout);
        unsafe { heap(IS_IN_GUEST.get()).alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout);
        unsafe { heap(IS_IN_GUEST.get()).alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.set(LIVE_BYTES.get() - layout.size() as isize);
        let offset = pointer.addr().wrapping_sub((&raw const GUEST_HEAP).addr());
        unsafe { heap(offset < size_of_val(&GUEST_HEAP)).dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;
