//! Sharing driver buffers among small allocations, each of which would otherwise cost several
//! ioctls and a whole page.

use allocator::{
    MAX_SMALL_BYTES, OrderedMap, RangeAllocator, SLAB_BYTES, SlabAllocator, SlabIndex,
};
use core::ops::Range;

/// What HIP promises of every allocation.
const ALIGNMENT: u64 = 256;

/// Which allocator serves a size.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tier {
    Small,
    Medium,
}

impl Tier {
    /// Both tiers take buffers of this size.
    pub const BUFFER_BYTES: usize = SLAB_BYTES as usize;

    /// None if the size is worth a buffer of its own.
    #[inline]
    pub fn of(bytes: u64) -> Option<Self> {
        if bytes <= MAX_SMALL_BYTES {
            Some(Self::Small)
        } else {
            (bytes <= SLAB_BYTES / 2).then_some(Self::Medium)
        }
    }
}

/// Where a heap keeps one of its buffers.
#[derive(Clone, Copy)]
pub(super) enum Shelf {
    Small(SlabIndex),
    Medium,
}

impl Shelf {
    fn tier(self) -> Tier {
        match self {
            Self::Small(_) => Tier::Small,
            Self::Medium => Tier::Medium,
        }
    }
}

/// The small allocations of one kind of memory.
#[derive(Default)]
pub(super) struct Heap {
    small: SlabAllocator,
    medium: RangeAllocator,
    /// The buffer that was last seen idle in each tier. One is kept, so that allocating and freeing
    /// in a loop does not go to the driver.
    spare: [Option<u64>; 2],
}

impl Heap {
    /// Adds a buffer.
    pub fn grow(&mut self, tier: Tier, base: u64) -> Option<Shelf> {
        match tier {
            Tier::Small => self.small.add_slab(base).ok().map(Shelf::Small),
            Tier::Medium => {
                self.medium.add_region(base..base + SLAB_BYTES).ok().map(|()| Shelf::Medium)
            }
        }
    }

    #[inline]
    pub fn allocate(&mut self, tier: Tier, bytes: u64) -> Option<u64> {
        match tier {
            Tier::Small => self.small.allocate(bytes).ok(),
            Tier::Medium => self.medium.allocate(bytes, ALIGNMENT).ok(),
        }
    }

    #[inline(always)]
    pub fn find(&self, shelf: Shelf, address: u64) -> Option<Range<u64>> {
        match shelf {
            Shelf::Small(slab) => self.small.find(slab, address),
            Shelf::Medium => self.medium.find(address),
        }
    }

    /// Returns the base of a buffer that the heap has no more use for.
    #[inline(always)]
    pub fn free(&mut self, shelf: Shelf, address: u64) -> Result<Option<u64>, allocator::Error> {
        let (freed, tier) = (self.release(shelf, address)?, shelf.tier());
        let Some(idle) = freed.idle.filter(|idle| self.spare[tier as usize] != Some(idle.start))
        else {
            return Ok(None);
        };
        let surplus = self.give_up_spare(tier);
        self.spare[tier as usize] = Some(idle.start);
        Ok(surplus)
    }

    /// Takes a buffer out of the heap, and returns the end of each of its allocations, by start.
    pub fn evict(&mut self, shelf: Shelf, base: u64) -> OrderedMap<u64> {
        let (tier, mut live) = (shelf.tier(), OrderedMap::new());
        for start in (base..base + SLAB_BYTES).step_by(ALIGNMENT as usize) {
            if let Ok(freed) = self.release(shelf, start) {
                live.insert(start, start + freed.bytes);
            }
        }
        self.remove(tier, base);
        self.spare[tier as usize].take_if(|spare| *spare == base);
        live
    }

    #[inline(always)]
    fn release(
        &mut self,
        shelf: Shelf,
        address: u64,
    ) -> Result<allocator::Freed, allocator::Error> {
        match shelf {
            Shelf::Small(slab) => self.small.free(slab, address),
            Shelf::Medium => self.medium.free(address),
        }
    }

    /// Returns false if the buffer is not idle.
    fn remove(&mut self, tier: Tier, base: u64) -> bool {
        match tier {
            Tier::Small => self.small.remove_slab(base).is_ok(),
            Tier::Medium => self.medium.remove_region(base).is_ok(),
        }
    }

    /// Returns the base of the tier's spare buffer, if that is still idle.
    #[inline(never)]
    pub fn give_up_spare(&mut self, tier: Tier) -> Option<u64> {
        self.spare[tier as usize].take().filter(|&base| self.remove(tier, base))
    }
}
