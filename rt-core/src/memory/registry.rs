//! Which allocation each address belongs to.
//!
//! Nothing here calls the driver. Buffers that are no longer needed are returned, so that they are
//! freed after the registry has been unlocked.

use super::{
    Allocation, MemoryClass,
    heap::{Heap, Tier},
};
use crate::code::CodeObject;
use alloc::{collections::BTreeMap, sync::Arc, vec::Vec};
use amdgpu_pm4::GpuAddress;
use core::ops::Range;
use kfd::{Buffer, PAGE_SIZE};

/// What a driver buffer is used for.
pub(crate) enum Contents {
    /// One allocation of this size.
    Whole(u64),
    /// Many allocations of a heap.
    Shared(usize, Tier),
    /// A module's code and variables.
    Code(Arc<CodeObject>),
    /// The process's own pages.
    Registered,
    /// The pages around this range of the process's own memory, at another address.
    Alias(Range<u64>),
}

struct Block {
    buffer: Arc<Buffer>,
    class: MemoryClass,
    contents: Contents,
}

impl Block {
    fn holds_allocations(&self) -> bool {
        matches!(self.contents, Contents::Whole(_) | Contents::Shared(..))
    }
}

#[derive(Default)]
pub(crate) struct Registry {
    blocks: BTreeMap<u64, Block>,
    /// The base of each alias, by the start of its host range.
    aliases: BTreeMap<u64, u64>,
    heaps: Vec<(MemoryClass, Heap)>,
}

impl Registry {
    fn heap_index(&mut self, class: MemoryClass) -> usize {
        self.heaps.iter().position(|(other, _)| *other == class).unwrap_or_else(|| {
            self.heaps.push((class, Heap::default()));
            self.heaps.len() - 1
        })
    }

    /// Allocates from the buffers that the class's heap has already.
    pub(super) fn allocate(&mut self, class: MemoryClass, tier: Tier, bytes: u64) -> Option<u64> {
        let heap = self.heap_index(class);
        self.heaps[heap].1.allocate(tier, bytes)
    }

    /// Gives a buffer to the class's heap, and allocates from that.
    pub(super) fn grow(
        &mut self,
        class: MemoryClass,
        tier: Tier,
        buffer: Arc<Buffer>,
        bytes: u64,
    ) -> Option<u64> {
        let heap = self.heap_index(class);
        let address = self.heaps[heap].1.grow(tier, buffer.address().get(), bytes)?;
        self.insert(buffer, class, Contents::Shared(heap, tier));
        Some(address)
    }

    pub fn insert(&mut self, buffer: Arc<Buffer>, class: MemoryClass, contents: Contents) {
        self.blocks.insert(buffer.address().get(), Block { buffer, class, contents });
    }

    /// Gives the buffer back if part of `host` is the runtime's own, or has an alias already.
    pub(super) fn insert_alias(
        &mut self,
        buffer: Arc<Buffer>,
        class: MemoryClass,
        host: Range<u64>,
    ) -> Result<(), Arc<Buffer>> {
        let mut starts = self
            .aliases
            .range(host.clone())
            .map(|_| ())
            .chain(self.blocks.range(host.clone()).map(|_| ()));
        if starts.next().is_some() || self.owns(host.start) || self.find(host.start).is_some() {
            return Err(buffer);
        }
        self.aliases.insert(host.start, buffer.address().get());
        self.insert(buffer, class, Contents::Alias(host));
        Ok(())
    }

    pub fn remove(&mut self, base: u64) -> Option<Arc<Buffer>> {
        self.blocks.remove(&base).map(|block| block.buffer)
    }

    fn block(&self, address: u64) -> Option<(u64, &Block)> {
        let (&base, block) = self.blocks.range(..=address).next_back()?;
        (address - base < block.buffer.size() as u64).then_some((base, block))
    }

    /// Whether the address lies in one of the runtime's buffers, allocated or not.
    pub fn owns(&self, address: u64) -> bool {
        self.block(address).is_some()
    }

    pub fn find(&self, address: u64) -> Option<Allocation> {
        let (base, block) = self
            .block(address)
            .or_else(|| self.block(*self.aliases.range(..=address).next_back()?.1))?;
        let gpu = match &block.contents {
            Contents::Whole(bytes) => base..base + bytes,
            Contents::Shared(heap, tier) => self.heaps[*heap].1.find(*tier, address)?,
            Contents::Code(_) | Contents::Registered => base..base + block.buffer.size() as u64,
            Contents::Alias(host) => {
                let start = base + host.start % PAGE_SIZE as u64;
                start..start + (host.end - host.start)
            }
        };
        let host = if let Contents::Alias(host) = &block.contents { host } else { &gpu };
        let range = [&gpu, host].into_iter().find(|range| range.contains(&address))?;
        Some(Allocation {
            address: GpuAddress::new(range.start),
            starts: [gpu.start, host.start],
            bytes: (range.end - range.start) as usize,
            class: block.class,
            can_be_freed: block.holds_allocations(),
        })
    }

    /// Frees the allocation that starts at `address`, if there is one.
    pub(super) fn free(&mut self, address: u64) -> Option<Option<Arc<Buffer>>> {
        let (base, block) = self.block(address)?;
        let surplus = match block.contents {
            Contents::Whole(_) if base == address => Some(base),
            Contents::Shared(heap, tier) => self.heaps[heap].1.free(tier, address).ok()?,
            _ => return None,
        };
        Some(surplus.and_then(|base| self.remove(base)))
    }

    pub(super) fn unregister(&mut self, base: u64) -> Option<Arc<Buffer>> {
        matches!(self.blocks.get(&base)?.contents, Contents::Registered)
            .then(|| self.remove(base))?
    }

    pub(super) fn remove_alias(&mut self, host: u64) -> Option<Arc<Buffer>> {
        self.aliases.remove(&host).and_then(|base| self.remove(base))
    }

    /// Takes out everything that was allocated or pinned through a device.
    pub(super) fn remove_allocations(&mut self, device: usize) -> Vec<Arc<Buffer>> {
        self.heaps
            .iter_mut()
            .filter(|(class, _)| class.device == device)
            .for_each(|(_, heap)| *heap = Heap::default());
        self.aliases.retain(|_, base| self.blocks[base].class.device != device);
        let is_users = |block: &Block| {
            block.holds_allocations() || matches!(block.contents, Contents::Alias(_))
        };
        let blocks =
            self.blocks.extract_if(.., |_, block| block.class.device == device && is_users(block));
        blocks.map(|(_, block)| block.buffer).collect()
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
