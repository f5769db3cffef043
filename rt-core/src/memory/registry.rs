//! Which allocation each address belongs to.
//!
//! Nothing here calls the driver. Buffers that are no longer needed are returned, so that they are
//! freed after the registry has been unlocked.

use super::{
    Allocation, MemoryClass, MemoryKind, Origin,
    allocate::Supply,
    heap::{Heap, Shelf, Tier},
    notes::Notes,
    region::Regions,
};
use crate::code::CodeObject;
use alloc::{sync::Arc, vec::Vec};
use allocator::{NumberMap, OrderedMap, SLAB_BYTES};
use amdgpu_pm4::GpuAddress;
use core::ops::Range;
use kfd::{Buffer, PAGE_SIZE};

/// What a driver buffer is used for.
pub(crate) enum Contents {
    /// One allocation of this size.
    Whole(u64),
    /// Many allocations of a heap: see [`Slab`].
    Shared,
    /// What is left of those, by start and end, once another process can see the buffer.
    Sealed(OrderedMap<u64>),
    /// A module's code and variables.
    Code(Arc<CodeObject>),
    /// The process's own pages.
    Lent,
    /// The pages around this range of the process's own memory, at another address.
    Alias(Range<u64>),
}

struct Block {
    buffer: Arc<Buffer>,
    class: MemoryClass,
    origin: Origin,
    contents: Contents,
}

impl Block {
    fn holds_allocations(&self) -> bool {
        matches!(self.contents, Contents::Whole(_) | Contents::Shared | Contents::Sealed(_))
    }
}

/// A buffer that a heap shares out. It is aligned to its size, so any address in it gives its base.
struct Slab {
    heap: usize,
    shelf: Shelf,
    buffer: Arc<Buffer>,
}

#[inline(always)]
fn slab_base(address: u64) -> u64 {
    address - address % SLAB_BYTES
}

#[derive(Default)]
pub(crate) struct Registry {
    blocks: OrderedMap<Block>,
    /// The blocks that are slabs, by base. Most allocations are found here, in constant time.
    slabs: NumberMap<u64, Slab>,
    /// The base of each alias, by the start of its host range.
    aliases: OrderedMap<u64>,
    heaps: Vec<(Supply, Heap)>,
    pub(super) regions: Regions,
    pub(super) notes: Notes,
}

impl Registry {
    /// Allocates from the buffers that a heap has already.
    #[inline]
    pub(super) fn allocate(&mut self, supply: Supply, tier: Tier, bytes: u64) -> Option<u64> {
        self.heaps.iter_mut().find(|(other, _)| *other == supply)?.1.allocate(tier, bytes)
    }

    /// Gives the buffer at `base` to a heap, and allocates from that.
    pub(super) fn grow(
        &mut self,
        supply: Supply,
        tier: Tier,
        base: u64,
        bytes: u64,
    ) -> Option<u64> {
        let heap = self.heaps.iter().position(|(other, _)| *other == supply).unwrap_or_else(|| {
            self.heaps.push((supply, Heap::default()));
            self.heaps.len() - 1
        });
        let block = self.blocks.get_mut(base)?;
        let shelf = self.heaps[heap].1.grow(tier, base)?;
        block.contents = Contents::Shared;
        self.slabs.insert(base, Slab { heap, shelf, buffer: block.buffer.clone() });
        self.heaps[heap].1.allocate(tier, bytes)
    }

    pub fn insert(
        &mut self,
        buffer: Arc<Buffer>,
        class: MemoryClass,
        origin: Origin,
        contents: Contents,
    ) {
        self.blocks.insert(buffer.address().get(), Block { buffer, class, origin, contents });
    }

    /// Adds the alias of a range that [is free](Self::overlaps).
    pub(super) fn insert_alias(
        &mut self,
        buffer: Arc<Buffer>,
        class: MemoryClass,
        host: Range<u64>,
    ) {
        self.aliases.insert(host.start, buffer.address().get());
        self.insert(buffer, class, Origin::Registered, Contents::Alias(host));
    }

    /// Whether part of a range that is not empty is the runtime's own, or has an alias.
    pub(super) fn overlaps(&self, range: &Range<u64>) -> bool {
        let starts_inside = |first: Option<u64>| first.is_some_and(|start| start < range.end);
        starts_inside(self.aliases.at_or_above(range.start).map(|alias| alias.0))
            || starts_inside(self.blocks.at_or_above(range.start).map(|block| block.0))
            || self.regions.overlap(range)
            || self.block(range.start).is_some()
            || self.find(range.start).is_some()
    }

    #[inline(never)]
    pub fn remove(&mut self, base: u64) -> Option<Arc<Buffer>> {
        let buffer = self.blocks.remove(base)?.buffer;
        self.slabs.remove(&base);
        self.notes.forget_all(base..base + buffer.size() as u64);
        Some(buffer)
    }

    fn block(&self, address: u64) -> Option<(u64, &Block)> {
        let (base, block) = self.blocks.at_or_below(address)?;
        (address - base < block.buffer.size() as u64).then_some((base, block))
    }

    /// Whether the address lies in one of the runtime's buffers or regions, allocated or not.
    pub fn owns(&self, address: u64) -> bool {
        self.block(address).is_some() || self.regions.at(address).is_some()
    }

    /// The allocation that holds an address, unless it is a region's, and its buffer.
    #[inline(always)]
    pub fn find(&self, address: u64) -> Option<(Allocation, &Arc<Buffer>)> {
        let Some(slab) = self.slabs.get(&slab_base(address)) else {
            return self.find_outside_slabs(address);
        };
        let (supply, heap) = &self.heaps[slab.heap];
        let Range { start, end } = heap.find(slab.shelf, address)?;
        let found = Allocation {
            address: GpuAddress::new(start),
            starts: [start; 2],
            bytes: (end - start) as usize,
            class: supply.class,
            origin: supply.origin,
            can_be_freed: true,
            sync_memops: self.notes.sync_memops(start),
        };
        Some((found, &slab.buffer))
    }

    #[inline(never)]
    fn find_outside_slabs(&self, address: u64) -> Option<(Allocation, &Arc<Buffer>)> {
        let (base, block) =
            self.block(address).or_else(|| self.block(*self.aliases.at_or_below(address)?.1))?;
        let gpu = match &block.contents {
            Contents::Whole(bytes) => base..base + bytes,
            Contents::Shared => return None,
            Contents::Sealed(live) => live.at_or_below(address).map(|(start, &end)| start..end)?,
            Contents::Code(_) | Contents::Lent => base..base + block.buffer.size() as u64,
            Contents::Alias(host) => {
                let start = base + host.start % PAGE_SIZE as u64;
                start..start + (host.end - host.start)
            }
        };
        let host = if let Contents::Alias(host) = &block.contents { host } else { &gpu };
        let range = [&gpu, host].into_iter().find(|range| range.contains(&address))?;
        let found = Allocation {
            address: GpuAddress::new(range.start),
            starts: [gpu.start, host.start],
            bytes: (range.end - range.start) as usize,
            class: block.class,
            origin: block.origin,
            can_be_freed: block.holds_allocations(),
            sync_memops: self.notes.sync_memops(gpu.start),
        };
        Some((found, &block.buffer))
    }

    /// Frees the allocation that starts at `address`, if there is one.
    pub(super) fn free(&mut self, address: u64) -> Option<Option<Arc<Buffer>>> {
        let surplus = match self.slabs.get(&slab_base(address)) {
            Some(slab) => self.heaps[slab.heap].1.free(slab.shelf, address).ok()?,
            None => self.free_outside_slabs(address)?,
        };
        self.notes.forget(address);
        Some(surplus.and_then(|base| self.remove(base)))
    }

    /// [`free`](Self::free), if the allocation is in a slab that only one device maps, and that device
    /// `is_idle`.
    #[inline(always)]
    pub(super) fn free_if_unused(
        &mut self,
        address: u64,
        is_idle: impl FnOnce(usize) -> bool,
    ) -> Option<Option<Arc<Buffer>>> {
        let slab = self.slabs.get(&slab_base(address))?;
        let (Supply { class, .. }, heap) = &mut self.heaps[slab.heap];
        if class.kind != MemoryKind::Device || slab.buffer.is_shared() || !is_idle(class.device) {
            return None;
        }
        let surplus = heap.free(slab.shelf, address).ok()?;
        self.notes.forget(address);
        Some(surplus.and_then(|base| self.remove(base)))
    }

    /// Returns the base of its buffer, if nothing is left in that.
    fn free_outside_slabs(&mut self, address: u64) -> Option<Option<u64>> {
        let (base, _) = self.blocks.at_or_below(address)?;
        match &mut self.blocks.get_mut(base)?.contents {
            Contents::Whole(_) if base == address => Some(Some(base)),
            Contents::Sealed(live) => live.remove(address).map(|_| live.is_empty().then_some(base)),
            _ => None,
        }
    }

    /// Stops allocating from the buffer that holds an allocated address.
    pub(super) fn seal(&mut self, address: u64) -> Option<(Allocation, Arc<Buffer>)> {
        let (found, buffer) =
            self.find(address).filter(|found| found.0.origin == Origin::Allocated)?;
        let (base, buffer) = (buffer.address().get(), buffer.clone());
        let contents = &mut self.blocks.get_mut(base)?.contents;
        if let Some(Slab { heap, shelf, .. }) = self.slabs.remove(&base) {
            *contents = Contents::Sealed(self.heaps[heap].1.evict(shelf, base));
        }
        Some((found, buffer))
    }

    pub(super) fn unregister(&mut self, base: u64) -> Option<Arc<Buffer>> {
        matches!(self.blocks.get(base)?.contents, Contents::Lent).then(|| self.remove(base))?
    }

    pub(super) fn remove_alias(&mut self, host: u64) -> Option<Arc<Buffer>> {
        self.aliases.remove(host).and_then(|base| self.remove(base))
    }

    /// Takes out everything that was allocated or pinned through a device.
    pub(super) fn remove_allocations(&mut self, device: usize) -> Vec<Arc<Buffer>> {
        self.heaps
            .iter_mut()
            .filter(|(supply, _)| supply.class.device == device)
            .for_each(|(_, heap)| *heap = Heap::default());
        let is_own = |block: &Block| block.class.device == device;
        self.aliases.remove_where(|&base| self.blocks.get(base).is_some_and(is_own));
        let is_users = |block: &Block| {
            block.holds_allocations() || matches!(block.contents, Contents::Alias(_))
        };
        let own = self.blocks.iter().filter(|(_, block)| is_own(block) && is_users(block));
        let bases: Vec<_> = own.map(|(base, _)| base).collect();
        bases.into_iter().filter_map(|base| self.remove(base)).collect()
    }

    /// The buffers in a device's own memory.
    pub(super) fn device_buffers(&self, device: usize) -> Vec<Arc<Buffer>> {
        let is_own =
            |block: &&Block| block.class.kind == MemoryKind::Device && block.class.device == device;
        self.blocks.values().filter(is_own).map(|block| block.buffer.clone()).collect()
    }

    /// Takes the idle buffers out of every heap.
    pub(super) fn trim(&mut self) -> Vec<Arc<Buffer>> {
        let spares = |(_, heap): &mut (_, Heap)| {
            [Tier::Small, Tier::Medium].map(|tier| heap.give_up_spare(tier))
        };
        let bases: Vec<_> = self.heaps.iter_mut().flat_map(spares).flatten().collect();
        bases.into_iter().filter_map(|base| self.remove(base)).collect()
    }

    /// The bytes of the buffers whose class matches.
    pub(super) fn bytes(&self, matches: impl Fn(MemoryClass) -> bool) -> u64 {
        self.blocks
            .values()
            .filter(|block| matches(block.class))
            .map(|block| block.buffer.size() as u64)
            .sum()
    }

    /// The code object that is loaded at an address, and the address's offset in it.
    pub fn code_at(&self, address: u64) -> Option<(&CodeObject, u64)> {
        match self.block(address)? {
            (base, Block { contents: Contents::Code(object), .. }) => {
                Some((object, address - base))
            }
            _ => None,
        }
    }
}
