//! A pool's memory: chunks behind the addresses of its heaps, and buffers that hold one block.
//!
//! A chunk is an ordinary buffer of amdkfd's at a fixed address. It never moves or appears twice, so
//! it has no use for `GEM_VA`, whose mappings can lag (M13), and it works on any driver.

use super::{CHUNK_BYTES, PoolOptions, freed::Fit, ledger::Ledger};
use crate::{Device, Result, Runtime, runtime::Shared, vmm::Access};
use alloc::{
    sync::{Arc, Weak},
    vec::Vec,
};
use allocator::{Backing, OrderedMap, VM_HEAP_ALIGNMENT, VmHeap, VmHeapArray};
use amdgpu_pm4::GpuAddress;
use core::ops::Range;
use kfd::{Buffer, BufferKind, Errno, Gpu, PAGE_SIZE, vmm::Addresses};

/// Memory that has been taken from a [`Store`].
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub address: GpuAddress,
    pub capacity: u64,
}

/// What a store needs to have its addresses lead to its pool.
#[derive(Clone)]
pub(super) struct Home {
    pub runtime: Weak<Shared>,
    pub ledger: Weak<Ledger>,
}

/// Addresses that lead to the pool. They stop doing so before they are given back.
struct Listed<T> {
    start: GpuAddress,
    runtime: Weak<Shared>,
    owner: Arc<T>,
}

impl Home {
    fn list<T>(&self, start: GpuAddress, bytes: usize, owner: Arc<T>) -> Listed<T> {
        if let Some((runtime, ledger)) = self.runtime.upgrade().zip(self.ledger.upgrade()) {
            Runtime(runtime).add_region(start..start + bytes as u64, ledger);
        }
        Listed { start, runtime: self.runtime.clone(), owner }
    }
}

impl<T> Drop for Listed<T> {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.upgrade() {
            Runtime(runtime).remove_region(self.start);
        }
    }
}

/// What backs the heaps during one allocation.
struct Supplier {
    home: Home,
    gpu: Arc<Gpu>,
    kind: BufferKind,
    peers: Vec<Arc<Gpu>>,
    /// How much more the pool's limit allows.
    room: u64,
}

impl Backing for Supplier {
    type Addresses = Listed<Addresses>;
    type Chunk = Buffer;
    type Error = kfd::Error;

    fn reserve(&mut self, bytes: u64) -> kfd::Result<(u64, Self::Addresses)> {
        let addresses = Addresses::reserve(self.gpu.driver(), bytes as usize, 0)?;
        let start = addresses.start();
        Ok((start.get(), self.home.list(start, addresses.size(), addresses)))
    }

    fn map(&mut self, addresses: &Self::Addresses, offsets: Range<u64>) -> kfd::Result<Buffer> {
        let full = kfd::Error { operation: "growing a pool", errno: Errno::ENOMEM };
        self.room = self.room.checked_sub(offsets.end - offsets.start).ok_or(full)?;
        let offsets = offsets.start as usize..offsets.end as usize;
        // SAFETY: a heap maps only a chunk that it does not have.
        let chunk = unsafe { addresses.owner.allocate(&self.gpu, self.kind, offsets) }?;
        self.peers.iter().try_for_each(|peer| chunk.map_on(peer))?;
        Ok(chunk)
    }
}

pub(super) struct Store {
    heaps: VmHeapArray<Supplier>,
    /// The blocks that are buffers of their own.
    buffers: OrderedMap<Listed<Buffer>>,
    buffer_bytes: u64,
    /// Those of them that are idle, by size.
    spares: OrderedMap<Vec<GpuAddress>>,
    spare_bytes: u64,
    /// The other devices that have access, by index.
    peers: OrderedMap<(Arc<Gpu>, Access)>,
    device: usize,
    /// The most that it may reserve.
    limit: u64,
    options: PoolOptions,
    home: Home,
}

impl Store {
    pub fn new(device: usize, options: PoolOptions, memory_bytes: u64, home: Home) -> Self {
        Self {
            heaps: VmHeapArray::new(memory_bytes, CHUNK_BYTES),
            buffers: OrderedMap::new(),
            buffer_bytes: 0,
            spares: OrderedMap::new(),
            spare_bytes: 0,
            peers: OrderedMap::new(),
            device,
            limit: options.max_bytes.map_or(memory_bytes, |most| most.min(memory_bytes)),
            options,
            home,
        }
    }

    /// The size of the block for a request, unless the pool could never hold it.
    pub fn capacity_for(&self, bytes: usize) -> Option<u64> {
        let unit = if self.options.exportable { PAGE_SIZE as u64 } else { VM_HEAP_ALIGNMENT };
        (bytes as u64).checked_next_multiple_of(unit).filter(|&capacity| capacity <= self.limit)
    }

    pub fn reserved_bytes(&self) -> u64 {
        self.heaps.mapped_bytes() + self.buffer_bytes
    }

    pub fn idle_bytes(&self) -> u64 {
        self.heaps.idle_bytes() + self.spare_bytes
    }

    fn room(&self) -> u64 {
        self.limit.saturating_sub(self.reserved_bytes())
    }

    /// Takes a block from what is idle, or from the driver. Gives none if that would pass the limit.
    pub fn take(
        &mut self,
        gpu: &Arc<Gpu>,
        kind: BufferKind,
        fit: Fit,
    ) -> kfd::Result<Option<Block>> {
        let pages = Fit(fit.0.next_multiple_of(PAGE_SIZE as u64));
        if let Some((capacity, _)) = self.spares.at_or_above(pages.0)
            && pages.admits(capacity)
        {
            return Ok(self.take_spare(capacity));
        }
        if !self.options.exportable {
            let peers = self.peers.values().map(|(peer, _)| peer.clone()).collect();
            let (home, gpu, room) = (self.home.clone(), gpu.clone(), self.room());
            match self.heaps.allocate(&mut Supplier { home, gpu, kind, peers, room }, fit.0) {
                Ok(Some(at)) => {
                    return Ok(Some(Block { address: GpuAddress::new(at), capacity: fit.0 }));
                }
                Err(error) if error.errno != Errno::ENOMEM => return Err(error),
                // There may be room for its pages, though not for whole chunks.
                _ => {}
            }
        }
        if pages.0 > self.room() {
            self.trim(0);
        }
        if pages.0 > self.room() {
            return Ok(None);
        }
        self.adopt(Arc::new(Buffer::new(gpu, kind, pages.0 as usize)?)).map(Some)
    }

    fn take_spare(&mut self, capacity: u64) -> Option<Block> {
        let alike = self.spares.get_mut(capacity)?;
        let address = alike.pop()?;
        if alike.is_empty() {
            self.spares.remove(capacity);
        }
        self.spare_bytes -= capacity;
        Some(Block { address, capacity })
    }

    /// Makes a buffer a block that has been taken.
    pub fn adopt(&mut self, buffer: Arc<Buffer>) -> kfd::Result<Block> {
        self.peers.values().try_for_each(|(peer, _)| buffer.map_on(peer))?;
        let (address, capacity) = (buffer.address(), buffer.size() as u64);
        self.buffers.insert(address.get(), self.home.list(address, buffer.size(), buffer));
        self.buffer_bytes += capacity;
        Ok(Block { address, capacity })
    }

    /// Takes back a block that no GPU is using.
    pub fn give_back(&mut self, Block { address, capacity }: Block) {
        if self.buffer(address).is_none() {
            self.heaps.free(address.get()).expect("a block is given back once");
            return;
        }
        self.spares.get_or_insert_with(capacity, Vec::new).push(address);
        self.spare_bytes += capacity;
        if self.options.imported {
            self.trim(0);
        }
    }

    /// Gives memory back to the driver, for as long as more than `keep` bytes are idle.
    pub fn trim(&mut self, keep: u64) {
        while self.idle_bytes() > keep
            && let Some((largest, _)) = self.spares.at_or_below(u64::MAX)
            && let Some(spare) = self.take_spare(largest)
        {
            self.buffers.remove(spare.address.get());
            self.buffer_bytes -= spare.capacity;
        }
        self.heaps.trim(keep.saturating_sub(self.spare_bytes));
    }

    pub fn buffer(&self, address: GpuAddress) -> Option<&Arc<Buffer>> {
        self.buffers.get(address.get()).map(|listed| &listed.owner)
    }

    pub fn is_shared(&self) -> bool {
        !self.peers.is_empty()
    }

    pub fn access(&self, device: usize) -> Access {
        let own = if device == self.device { Access::ReadWrite } else { Access::None };
        self.peers.get(device as u64).map_or(own, |peer| peer.1)
    }

    /// `device` is active, unless it has no access and is to have none. After a failure it counts as
    /// having access, so that taking that away again unmaps whatever was mapped.
    pub fn set_access(&mut self, device: &Device, access: Access) -> Result<()> {
        let index = device.index();
        if index == self.device || (access == Access::None && self.access(index) == access) {
            return Ok(());
        }
        let gpu = device.gpu()?;
        let chunks = self.heaps.heaps().iter().flat_map(VmHeap::chunks);
        let mut buffers = chunks.chain(self.buffers.values().map(|listed| &*listed.owner));
        if access == Access::None {
            buffers.try_for_each(|buffer| buffer.unmap_from(gpu))?;
            self.peers.remove(index as u64);
        } else {
            self.peers.insert(index as u64, (gpu.clone(), access));
            buffers.try_for_each(|buffer| buffer.map_on(gpu))?;
        }
        Ok(())
    }
}
