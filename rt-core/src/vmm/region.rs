//! What is mapped where in one reserved range.

use super::{Access, PhysicalMemory, access::Who};
use crate::{
    Allocation, Device, Error, MemoryKind, Origin, Result, Runtime,
    memory::{self, Place, Region},
};
use alloc::{sync::Arc, vec::Vec};
use allocator::OrderedMap;
use amdgpu_pm4::GpuAddress;
use kfd::{
    Host, Mutex,
    vmm::{Addresses, Window},
};

pub(super) struct Reserved {
    /// By their first address. Page tables change only while this is locked, so that two mappings
    /// of one address never meet there.
    pub mappings: Mutex<Mappings>,
    pub addresses: Arc<Addresses>,
}

pub(super) type Mappings = OrderedMap<Mapping>;

pub(super) struct Mapping {
    /// Nothing is in the page tables of those that have no access.
    pub grants: Vec<(Who, Access, kfd::vmm::Mapping)>,
    pub window: Window,
    pub memory: PhysicalMemory,
}

impl Mapping {
    pub fn start(&self) -> GpuAddress {
        self.window.addresses.start() + self.window.offsets.start as u64
    }

    fn end(&self) -> GpuAddress {
        self.start() + self.window.offsets.len() as u64
    }

    pub fn access(&self, who: Who) -> Access {
        self.grants.iter().find(|grant| grant.0 == who).map_or(Access::None, |grant| grant.1)
    }

    pub fn accessors(&self) -> impl Iterator<Item = Who> {
        self.grants.iter().map(|grant| grant.0)
    }
}

fn holder(mappings: &Mappings, address: GpuAddress) -> Result<&Mapping> {
    let below = mappings.at_or_below(address.get()).map(|(_, mapping)| mapping);
    below.filter(|mapping| address < mapping.end()).ok_or(Error::NotAllocated(address))
}

/// The mappings under a range, which must have no gap.
fn span(mappings: &Mappings, address: GpuAddress, bytes: usize) -> Result<Vec<&Mapping>> {
    let mut reached = holder(mappings, address)?.start();
    let mut spanned = Vec::new();
    for (_, mapping) in mappings.iter_from(reached.get()) {
        if mapping.start() != reached {
            break;
        }
        spanned.try_reserve(1)?;
        spanned.push(mapping);
        reached = mapping.end();
        if reached - address >= bytes as u64 {
            return Ok(spanned);
        }
    }
    Err(Error::Overrun { address, bytes, available: (reached - address) as usize })
}

/// The mappings that a range consists of.
pub(super) fn whole(
    mappings: &Mappings,
    address: GpuAddress,
    bytes: usize,
) -> Result<Vec<&Mapping>> {
    let spanned = span(mappings, address, bytes)?;
    let is_whole =
        spanned[0].start() == address && spanned[spanned.len() - 1].end() == address + bytes as u64;
    is_whole.then_some(spanned).ok_or(Error::Invalid("the range starts or ends inside a mapping"))
}

impl Reserved {
    pub fn new(host: &Arc<dyn Host>, addresses: Arc<Addresses>) -> Self {
        Self { mappings: Mutex::new(host, Mappings::new()), addresses }
    }

    pub fn insert(&self, memory: PhysicalMemory, window: Window) -> Result<()> {
        let new = Mapping { grants: Vec::new(), window, memory };
        let mut mappings = self.mappings.lock();
        let below = mappings.at_or_below(new.end().get() - 1);
        if below.is_some_and(|(_, other)| other.end() > new.start()) {
            return Err(Error::Invalid("part of the range is mapped already"));
        }
        mappings.insert(new.start().get(), new);
        Ok(())
    }

    pub fn remove(&self, runtime: &Runtime, address: GpuAddress, bytes: usize) -> Result<()> {
        let mut mappings = self.mappings.lock();
        whole(&mappings, address, bytes)?;
        while let Some((_, mapping)) = mappings.pop_in(address.get()..address.get() + bytes as u64)
        {
            runtime.forget_allocation(mapping.start());
        }
        Ok(())
    }

    /// Reads the mapping that holds an address.
    pub fn with_mapping<R>(
        &self,
        address: GpuAddress,
        read: impl FnOnce(&Mapping) -> R,
    ) -> Result<R> {
        holder(&self.mappings.lock(), address).map(read)
    }
}

impl Region for Reserved {
    fn find(&self, address: GpuAddress) -> Option<Allocation> {
        let describe = |mapping: &Mapping| {
            let (bytes, class) = (mapping.window.offsets.len(), mapping.memory.class());
            Allocation::new(mapping.start(), bytes, class, Origin::Mapped)
        };
        self.with_mapping(address, describe).ok()
    }

    fn place(
        &self,
        device: &Device,
        address: GpuAddress,
        bytes: usize,
        access: memory::Access,
    ) -> Result<Place> {
        let mappings = self.mappings.lock();
        let spanned = span(&mappings, address, bytes)?;
        let may = |who| spanned.iter().all(|mapping| mapping.access(who).allows(access));
        let classes = || spanned.iter().map(|mapping| mapping.memory.class());
        let here = device.index();

        let host_may = may(Who::Host);
        if may(Who::Device(here)) {
            if host_may && classes().all(|class| class.kind == MemoryKind::Pinned) {
                return Ok(Place::Pinned);
            }
            let foreign = classes().map(|class| class.device).find(|&owner| owner != here);
            return Ok(foreign.map_or(Place::Local, |owner| Place::Peer { owner, mapped: true }));
        }
        // Another GPU must do the work, and best the one whose memory it is.
        let backing = Who::Device(spanned[0].memory.class().device);
        match [backing].into_iter().chain(spanned[0].accessors()).find(|&who| may(who)) {
            Some(Who::Device(owner)) => Ok(Place::Peer { owner, mapped: false }),
            Some(Who::Host) => Ok(Place::Pageable),
            None => Err(Error::Invalid(match access {
                memory::Access::Read => {
                    "no device has been given access to all of the mapped range"
                }
                memory::Access::Write => "no device may write to all of the mapped range",
            })),
        }
    }
}
