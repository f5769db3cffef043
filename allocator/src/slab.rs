//! Constant-time allocation of small sizes.
//!
//! A slab is cut into runs, and a run in use is cut into slots of one size. Each size has a list
//! of its runs that have room, and runs with no size are spare.

use crate::{Error, Freed, NumberMap, number_map};
use alloc::vec::Vec;
use core::{array, ops::Range};

/// The size and alignment of a slab: one large GPU page.
pub const SLAB_BYTES: u64 = 2 << 20;
/// The largest request that a [`SlabAllocator`] serves.
pub const MAX_SMALL_BYTES: u64 = 32 << 10;

const RUNS_PER_SLAB: usize = 8;
const RUN_BYTES: u32 = SLAB_BYTES as u32 / RUNS_PER_SLAB as u32;

const MIN_SLOT: u32 = 256;
const PAGE: u32 = 4096;
/// Slots double from `MIN_SLOT` to half a page, and then grow a page at a time.
const DOUBLING_CLASSES: u32 = (PAGE / MIN_SLOT).ilog2();
const CLASSES: usize = (DOUBLING_CLASSES + MAX_SMALL_BYTES as u32 / PAGE) as usize;
/// The list of runs that belong to no class.
const SPARE: usize = CLASSES;

/// A slot's record is its allocation's size, or this bit and the next free slot.
const FREE: u32 = 1 << 31;
const END: u32 = u32::MAX;

/// The class that serves `bytes`, and the size of its slots.
#[inline]
fn class_of(bytes: u32) -> (usize, u32) {
    if bytes <= PAGE / 2 {
        let doublings = ((bytes - 1) | (MIN_SLOT - 1)).ilog2() + 1 - MIN_SLOT.ilog2();
        (doublings as usize, MIN_SLOT << doublings)
    } else {
        let pages = bytes.div_ceil(PAGE);
        ((DOUBLING_CLASSES + pages - 1) as usize, pages * PAGE)
    }
}

/// Serves sizes up to [`MAX_SMALL_BYTES`] from slabs.
///
/// Allocations are 256-byte aligned, and those over 2 KiB are page-aligned. The caller keeps each
/// slab's [`SlabIndex`] by its base, beside the memory behind it.
///
/// ```
/// use allocator::{Error, SLAB_BYTES, SlabAllocator};
///
/// let mut slabs = SlabAllocator::new();
/// assert_eq!(slabs.allocate(100), Err(Error::Exhausted));
/// let slab = slabs.add_slab(SLAB_BYTES)?;
/// let address = slabs.allocate(100)?;
/// assert_eq!(slabs.find(slab, address + 99), Some(address..address + 100));
///
/// let idle = slabs.free(slab, address)?.idle.expect("the slab's only allocation");
/// slabs.remove_slab(idle.start)?;
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug, Default)]
pub struct SlabAllocator {
    /// How many allocations each slab has.
    live: Vec<u32>,
    /// Slab `i` has the runs from `i * RUNS_PER_SLAB`.
    runs: Vec<Run>,
    /// Each slab's index.
    by_base: NumberMap<u64, usize>,
    /// The indexes of slabs that have been removed.
    vacant: Vec<usize>,
    /// The runs with room, by class, and then the spare ones. Each is drawn on from its end.
    lists: [Vec<usize>; CLASSES + 1],
}

/// Names a slab for as long as it is in its allocator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlabIndex(usize);

impl SlabIndex {
    /// The run that holds an address of the slab.
    #[inline(always)]
    fn run_at(self, address: u64) -> usize {
        self.0 * RUNS_PER_SLAB + ((address % SLAB_BYTES) as u32 / RUN_BYTES) as usize
    }
}

#[derive(Debug, Default)]
struct Run {
    base: u64,
    class: usize,
    /// Its place in its class's list, while it has room.
    position: usize,
    slot_bytes: u32,
    capacity: u32,
    live: u32,
    /// `FREE` and the most recently freed slot, or `END`.
    next_free: u32,
    /// The slots that have been used so far.
    slots: Vec<u32>,
}

impl Run {
    /// The index, start and size of the live allocation whose slot holds `address`.
    #[inline]
    fn slot_at(&self, address: u64) -> Option<(u32, u64, u32)> {
        let slot = (address.wrapping_sub(self.base) as u32).checked_div(self.slot_bytes)?;
        let bytes = *self.slots.get(slot as usize).filter(|&record| record & FREE == 0)?;
        Some((slot, self.base + u64::from(slot * self.slot_bytes), bytes))
    }
}

impl SlabAllocator {
    /// An allocator with no slabs.
    pub const fn new() -> Self {
        Self {
            live: Vec::new(),
            runs: Vec::new(),
            by_base: number_map(),
            vacant: Vec::new(),
            lists: [const { Vec::new() }; CLASSES + 1],
        }
    }

    /// Makes the [`SLAB_BYTES`] at `base`, a multiple of that size, available.
    pub fn add_slab(&mut self, base: u64) -> Result<SlabIndex, Error> {
        let placed = base.is_multiple_of(SLAB_BYTES) && base.checked_add(SLAB_BYTES).is_some();
        if !placed || self.by_base.contains_key(&base) {
            return Err(Error::BadRegion(base));
        }
        let slab = self.vacant.pop().unwrap_or_else(|| {
            self.live.push(0);
            self.runs.extend(array::from_fn::<_, RUNS_PER_SLAB, _>(|_| Run::default()));
            self.live.len() - 1
        });

        self.by_base.insert(base, slab);
        for nth in (0..RUNS_PER_SLAB).rev() {
            let run = slab * RUNS_PER_SLAB + nth;
            self.runs[run].base = base + nth as u64 * u64::from(RUN_BYTES);
            self.list(run, SPARE);
        }
        Ok(SlabIndex(slab))
    }

    /// Takes back the idle slab at `base`.
    pub fn remove_slab(&mut self, base: u64) -> Result<(), Error> {
        let idle = self.by_base.get(&base).copied().filter(|&slab| self.live[slab] == 0);
        let slab = idle.ok_or(Error::NotIdle(base))?;
        self.by_base.remove(&base);
        for run in slab * RUNS_PER_SLAB..(slab + 1) * RUNS_PER_SLAB {
            self.unlist(run);
            self.runs[run] = Run::default();
        }
        self.vacant.push(slab);
        Ok(())
    }

    /// Allocates `bytes`, and returns their start.
    #[inline]
    pub fn allocate(&mut self, bytes: u64) -> Result<u64, Error> {
        if !(1..=MAX_SMALL_BYTES).contains(&bytes) {
            return Err(Error::BadSize(bytes));
        }
        let (class, slot_bytes) = class_of(bytes as u32);
        let index = match self.lists[class].last() {
            Some(&index) => index,
            None => self.start_run(class, slot_bytes)?,
        };
        let run = &mut self.runs[index];
        let slot = if run.next_free == END {
            run.slots.push(bytes as u32);
            run.live
        } else {
            let slot = run.next_free & !FREE;
            run.next_free = core::mem::replace(&mut run.slots[slot as usize], bytes as u32);
            slot
        };
        run.live += 1;
        if run.live == run.capacity {
            self.lists[class].pop();
        }
        self.live[index / RUNS_PER_SLAB] += 1;
        Ok(run.base + u64::from(slot * slot_bytes))
    }

    /// Frees the allocation that begins at `address`, in `slab`.
    #[inline(always)]
    pub fn free(&mut self, slab: SlabIndex, address: u64) -> Result<Freed, Error> {
        let index = slab.run_at(address);
        let run = &mut self.runs[index];
        let found = run.slot_at(address).filter(|&(_, start, _)| start == address);
        let (slot, _, bytes) = found.ok_or(Error::NotAllocated(address))?;
        run.slots[slot as usize] = core::mem::replace(&mut run.next_free, FREE | slot);
        run.live -= 1;

        // A class keeps its last run even when that is empty, so that allocating and freeing
        // one buffer over and over does not start a run each time.
        let class = run.class;
        if run.live + 1 == run.capacity {
            self.list(index, class);
        } else if run.live == 0 && self.lists[class].len() > 1 {
            self.unlist(index);
            self.list(index, SPARE);
        }
        let live = &mut self.live[slab.0];
        *live -= 1;
        let base = address - address % SLAB_BYTES;
        Ok(Freed { bytes: bytes.into(), idle: (*live == 0).then_some(base..base + SLAB_BYTES) })
    }

    /// The allocation that holds `address`, in `slab`, with the size that was asked for.
    #[inline(always)]
    pub fn find(&self, slab: SlabIndex, address: u64) -> Option<Range<u64>> {
        let (_, start, bytes) = self.runs[slab.run_at(address)].slot_at(address)?;
        Some(start..start + u64::from(bytes)).filter(|range| range.contains(&address))
    }

    /// Gives `class` a spare run, or else an empty one that another class was keeping.
    #[cold]
    fn start_run(&mut self, class: usize, slot_bytes: u32) -> Result<usize, Error> {
        // A run is kept only when it is alone in its list, so it stays at the front.
        let kept = self.lists.iter().filter_map(|list| list.first());
        let mut candidates = self.lists[SPARE].last().into_iter().chain(kept);
        let &index = candidates.find(|&&run| self.runs[run].live == 0).ok_or(Error::Exhausted)?;
        self.unlist(index);
        let run = &mut self.runs[index];
        (run.slot_bytes, run.capacity, run.next_free) = (slot_bytes, RUN_BYTES / slot_bytes, END);
        run.slots.clear();
        self.list(index, class);
        Ok(index)
    }

    #[cold]
    fn list(&mut self, index: usize, class: usize) {
        let run = &mut self.runs[index];
        (run.class, run.position) = (class, self.lists[class].len());
        self.lists[class].push(index);
    }

    #[cold]
    fn unlist(&mut self, index: usize) {
        let Run { class, position, .. } = self.runs[index];
        let list = &mut self.lists[class];
        list.swap_remove(position);
        if let Some(&moved) = list.get(position) {
            self.runs[moved].position = position;
        }
    }
}
