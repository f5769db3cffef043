//! A heap of addresses that has memory only where it is used.

use crate::{Error, OrderedMap, RangeAllocator};
use alloc::vec::Vec;
use core::ops::{Range, RangeInclusive};

/// What every allocation of a [`VmHeap`] is aligned to, and its size rounded up to.
pub const VM_HEAP_ALIGNMENT: u64 = 256;

/// Where a [`VmHeap`] gets addresses and memory. It gives both back by dropping them, and drops the
/// chunks before their addresses.
pub trait Backing {
    /// Reserved addresses.
    type Addresses;
    /// Memory behind some of them.
    type Chunk;
    /// Why either could not be had.
    type Error;

    /// Reserves `bytes` of addresses. Gives the first, a multiple of [`VM_HEAP_ALIGNMENT`].
    fn reserve(&mut self, bytes: u64) -> Result<(u64, Self::Addresses), Self::Error>;

    /// Puts memory behind the part of `addresses` at `offsets`.
    fn map(
        &mut self,
        addresses: &Self::Addresses,
        offsets: Range<u64>,
    ) -> Result<Self::Chunk, Self::Error>;
}

/// One range of addresses, reserved at the first allocation and backed a chunk at a time.
///
/// A request takes the free block that fits best, and any chunk that it touches is mapped. Freeing
/// unmaps nothing; [`trim`](Self::trim) does. With `n` allocations, a call takes `O(log n)` and as
/// much again for each chunk that it touches.
pub struct VmHeap<B: Backing> {
    capacity: u64,
    chunk_bytes: u64,
    reserved: Option<Reserved<B>>,
}

struct Reserved<B: Backing> {
    /// The chunks that are mapped, by number. They are dropped before the addresses.
    chunks: OrderedMap<Mapped<B::Chunk>>,
    /// Those of them that no allocation touches.
    idle: OrderedMap<()>,
    blocks: RangeAllocator,
    allocated_bytes: u64,
    start: u64,
    addresses: B::Addresses,
}

struct Mapped<C> {
    chunk: C,
    allocations: usize,
}

impl<B: Backing> VmHeap<B> {
    /// A heap of `capacity` bytes, rounded up to whole chunks. It reserves nothing yet.
    ///
    /// # Panics
    ///
    /// Unless `chunk_bytes` is a positive multiple of [`VM_HEAP_ALIGNMENT`].
    pub fn new(capacity: u64, chunk_bytes: u64) -> Self {
        assert!(chunk_bytes > 0 && chunk_bytes.is_multiple_of(VM_HEAP_ALIGNMENT));
        let chunks = capacity.div_ceil(chunk_bytes).min(u64::MAX / chunk_bytes);
        Self { capacity: chunks * chunk_bytes, chunk_bytes, reserved: None }
    }

    /// Allocates at least one byte, or gives `None` if no free block is large enough. Neither that
    /// nor a failure of `backing` changes anything.
    pub fn allocate(&mut self, backing: &mut B, bytes: u64) -> Result<Option<u64>, B::Error> {
        let rounded = bytes.max(1).checked_next_multiple_of(VM_HEAP_ALIGNMENT);
        let Some(bytes) = rounded.filter(|&bytes| bytes <= self.capacity) else { return Ok(None) };
        let reserved = match &mut self.reserved {
            Some(reserved) => reserved,
            vacant => vacant.insert(Reserved::new(backing, self.capacity)?),
        };
        let allocated = reserved.allocate(backing, bytes, self.chunk_bytes);
        self.release_if_empty();
        allocated
    }

    /// Frees the allocation that begins at `address`, and gives its rounded size.
    pub fn free(&mut self, address: u64) -> Result<u64, Error> {
        let reserved = self.reserved.as_mut().ok_or(Error::NotAllocated(address))?;
        let bytes = reserved.blocks.free(address)?.bytes;
        reserved.allocated_bytes -= bytes;
        for number in reserved.touched(address, bytes, self.chunk_bytes) {
            let mapped = reserved.chunks.get_mut(number).expect("an allocation has its chunks");
            mapped.allocations -= 1;
            if mapped.allocations == 0 {
                reserved.idle.insert(number, ());
            }
        }
        Ok(bytes)
    }

    /// Unmaps chunks that no allocation touches, highest first, until [`idle_bytes`](Self::idle_bytes)
    /// is at most `keep`. The addresses go with the last chunk.
    pub fn trim(&mut self, keep: u64) {
        while self.idle_bytes() > keep
            && let Some(reserved) = &mut self.reserved
            && let Some((number, ())) = reserved.idle.at_or_below(u64::MAX)
        {
            reserved.idle.remove(number);
            reserved.chunks.remove(number);
        }
        self.release_if_empty();
    }

    /// Its addresses, while they are reserved.
    pub fn addresses(&self) -> Option<Range<u64>> {
        self.reserved.as_ref().map(|reserved| reserved.start..reserved.start + self.capacity)
    }

    /// The chunks that are mapped, lowest first.
    pub fn chunks(&self) -> impl Iterator<Item = &B::Chunk> {
        self.reserved.iter().flat_map(|reserved| reserved.chunks.iter()).map(|it| &it.1.chunk)
    }

    /// The bytes that have memory behind them.
    pub fn mapped_bytes(&self) -> u64 {
        self.reserved.as_ref().map_or(0, |it| it.chunks.len() as u64 * self.chunk_bytes)
    }

    /// The bytes that are mapped and not allocated.
    pub fn idle_bytes(&self) -> u64 {
        self.mapped_bytes() - self.reserved.as_ref().map_or(0, |it| it.allocated_bytes)
    }

    fn release_if_empty(&mut self) {
        self.reserved.take_if(|reserved| reserved.chunks.is_empty());
    }
}

impl<B: Backing> Reserved<B> {
    fn new(backing: &mut B, capacity: u64) -> Result<Self, B::Error> {
        let (start, addresses) = backing.reserve(capacity)?;
        let mut blocks = RangeAllocator::new();
        blocks.add_region(start..start + capacity).expect("a first region overlaps no other");
        let (chunks, idle) = Default::default();
        Ok(Self { chunks, idle, blocks, allocated_bytes: 0, start, addresses })
    }

    /// The numbers of the chunks that an allocation lies in.
    fn touched(&self, address: u64, bytes: u64, chunk_bytes: u64) -> RangeInclusive<u64> {
        let offset = address - self.start;
        offset / chunk_bytes..=(offset + bytes - 1) / chunk_bytes
    }

    fn allocate(
        &mut self,
        backing: &mut B,
        bytes: u64,
        chunk_bytes: u64,
    ) -> Result<Option<u64>, B::Error> {
        let Ok(address) = self.blocks.allocate(bytes, VM_HEAP_ALIGNMENT) else { return Ok(None) };
        let touched = self.touched(address, bytes, chunk_bytes);
        let missing = touched.clone().filter(|&number| self.chunks.get(number).is_none());
        let map = |number| {
            let offsets = number * chunk_bytes..(number + 1) * chunk_bytes;
            Ok((number, Mapped { chunk: backing.map(&self.addresses, offsets)?, allocations: 0 }))
        };
        let new: Result<Vec<_>, _> = missing.map(map).collect();
        for (number, mapped) in new.inspect_err(|_| _ = self.blocks.free(address))? {
            self.chunks.insert(number, mapped);
        }

        for number in touched {
            let mapped = self.chunks.get_mut(number).expect("the missing ones have been mapped");
            if mapped.allocations == 0 {
                self.idle.remove(number);
            }
            mapped.allocations += 1;
        }
        self.allocated_bytes += bytes;
        Ok(Some(address))
    }
}
