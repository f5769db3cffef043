//! Address range allocators for GPU runtimes.
//!
//! The allocators deal in numbers. They keep their records apart from the ranges that they manage,
//! which may be VRAM that the CPU cannot reach, or addresses with no memory behind them.
//!
//! - [`RangeAllocator`] serves any size and alignment, in logarithmic time.
//! - [`SlabAllocator`] serves small sizes, in constant time.
//! - [`VmHeap`] and [`VmHeapArray`] put memory behind reserved addresses only where it is used.
//! - [`OrderedMap`] and [`NumberMap`] keep records by address.
//! - `StaticHeap`, with the `heap` feature, is a global allocator for a host that has none.
//!
//! ```
//! let mut addresses = allocator::RangeAllocator::new();
//! addresses.add_region(0x1000..0x9000)?;
//! assert_eq!(addresses.allocate(0x100, 0x4000)?, 0x4000);
//! assert_eq!(addresses.free(0x4000)?.idle, Some(0x1000..0x9000));
//! # Ok::<(), allocator::Error>(())
//! ```

#![no_std]
#![deny(unsafe_code)]

extern crate alloc;

#[cfg(feature = "heap")]
#[allow(unsafe_code)]
mod heap;
mod ordered_map;
mod range;
mod slab;
mod vm_heap;
mod vm_heap_array;

#[cfg(feature = "heap")]
pub use heap::StaticHeap;
pub use ordered_map::OrderedMap;
pub use range::RangeAllocator;
pub use slab::{MAX_SMALL_BYTES, SLAB_BYTES, SlabAllocator, SlabIndex};
pub use vm_heap::{Backing, VM_HEAP_ALIGNMENT, VmHeap};
pub use vm_heap_array::VmHeapArray;

use core::ops::Range;

/// A hash map for keys that no adversary picks, such as addresses and ids.
pub type NumberMap<K, V> = hashbrown::HashMap<K, V, rustc_hash::FxBuildHasher>;

/// An empty [`NumberMap`], which has allocated nothing.
pub const fn number_map<K, V>() -> NumberMap<K, V> {
    NumberMap::with_hasher(rustc_hash::FxBuildHasher)
}

/// What freeing an allocation did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Freed {
    /// The size that the allocation was made with.
    pub bytes: u64,
    /// Its region or slab, if nothing in that is allocated any more.
    pub idle: Option<Range<u64>>,
}

/// Why an allocator refused a call. A refused call changes nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// No free range can hold the request. Add a region or slab, and ask again.
    #[error("no free range is large enough")]
    Exhausted,
    /// The size is zero, or more than this allocator serves.
    #[error("{0} bytes is not a size that can be allocated here")]
    BadSize(u64),
    /// The alignment is not a power of two.
    #[error("the alignment {0} is not a power of two")]
    BadAlignment(u64),
    /// The new region or slab is empty or misplaced, or overlaps another.
    #[error("the region at {0:#x} is empty, misplaced or overlaps another")]
    BadRegion(u64),
    /// No allocation starts at this address.
    #[error("no allocation starts at {0:#x}")]
    NotAllocated(u64),
    /// No region or slab starts at this address, or something in it is still allocated.
    #[error("no idle region starts at {0:#x}")]
    NotIdle(u64),
}
