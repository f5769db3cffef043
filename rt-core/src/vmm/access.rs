//! Who may use a mapping.

use super::region::Mapping;
use crate::{Device, Error, MemoryKind, Result, Runtime, memory};
use alloc::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    vec::Vec,
};
use amdgpu_pm4::GpuAddress;
use kfd::{Gpu, vmm};

/// What may be done with memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Access {
    None,
    Read,
    ReadWrite,
}

impl Access {
    pub(crate) fn allows(self, wanted: memory::Access) -> bool {
        self >= if wanted == memory::Access::Write { Self::ReadWrite } else { Self::Read }
    }
}

/// What can be given [`Access`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Accessor {
    /// A GPU's kernels and copies.
    Device(Device),
    /// The CPU.
    Host,
}

impl From<Device> for Accessor {
    fn from(device: Device) -> Self {
        Self::Device(device)
    }
}

impl From<&Device> for Accessor {
    fn from(device: &Device) -> Self {
        Self::Device(device.clone())
    }
}

/// An [`Accessor`] that does not keep the runtime alive.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Who {
    Device(usize),
    Host,
}

impl Mapping {
    /// `gpu` is that of `who`, if it is a device. A failure leaves it no access.
    fn grant(&mut self, who: Who, gpu: Option<&Arc<Gpu>>, access: Access) -> Result<()> {
        self.grants.remove(&who);
        let mapped = match gpu {
            _ if access == Access::None => return Ok(()),
            Some(gpu) => vmm::Mapping::on_gpu(gpu, &self.window, access == Access::ReadWrite),
            // SAFETY: mappings do not overlap, and this one has no grant for the CPU now.
            None => unsafe { vmm::Mapping::on_cpu(&self.window) },
        };
        self.grants.insert(who, (access, mapped?));
        Ok(())
    }
}

/// One accessor's change to one of some mappings.
struct Change {
    mapping: usize,
    who: Who,
    before: Access,
    after: Access,
}

fn changes(mappings: &[&mut Mapping], grants: &BTreeMap<Who, Access>) -> Result<Vec<Change>> {
    let to_one = |mapping: usize| {
        let change = move |(&who, &after)| Change {
            mapping,
            who,
            before: mappings[mapping].access(who),
            after,
        };
        grants.iter().map(change).filter(|change| change.before != change.after)
    };
    let mut changes = Vec::new();
    changes.try_reserve_exact(mappings.len() * grants.len())?;
    changes.extend((0..mappings.len()).flat_map(to_one));
    Ok(changes)
}

impl Runtime {
    /// Sets what each accessor may do with some whole mappings, which lie end to end. Others keep
    /// what they have. It first waits for any GPU that is to have different access than it has.
    ///
    /// The CPU cannot be given read-only access, nor any to VRAM behind a small BAR.
    pub fn set_access<A: Clone + Into<Accessor>>(
        &self,
        address: GpuAddress,
        bytes: usize,
        grants: &[(A, Access)],
    ) -> Result<()> {
        self.check()?;
        let reserved = self.reserved_at(address)?;
        let mut wanted = BTreeMap::new();
        for (who, access) in grants {
            wanted.insert(self.who(who.clone().into())?, *access);
        }
        let plan = |mappings: &[&mut Mapping]| -> Result<_> {
            let planned = changes(mappings, &wanted)?;
            planned.iter().try_for_each(|it| self.check_change(mappings[it.mapping], it))?;
            Ok(planned)
        };

        let planned = reserved.with_whole(address, bytes, |mappings| plan(mappings))?;
        let had_access =
            |who: &Who| planned.iter().any(|it| it.who == *who && it.before != Access::None);
        self.wait_for_accessors(wanted.keys().copied().filter(had_access).collect())?;
        // Another thread may have made changes during the wait.
        reserved.with_whole(address, bytes, |mappings| self.apply(&plan(mappings)?, mappings))
    }

    /// Makes all of the changes, or none.
    fn apply(&self, changes: &[Change], mappings: &mut [&mut Mapping]) -> Result<()> {
        let mut gpus = BTreeMap::new();
        for change in changes {
            if let Who::Device(index) = change.who {
                gpus.insert(change.who, self.device(index)?.gpu()?.clone());
            }
        }
        let mut set = |pick: fn(&Change) -> Access| -> Result<()> {
            for change @ &Change { mapping, who, .. } in changes {
                if mappings[mapping].access(who) != pick(change) {
                    mappings[mapping].grant(who, gpus.get(&who), pick(change))?;
                }
            }
            Ok(gpus.values().try_for_each(vmm::settle)?)
        };
        set(|change| change.after).inspect_err(|_| _ = set(|change| change.before))
    }

    /// What `accessor` may do with the mapping that holds `address`.
    pub fn access(&self, address: GpuAddress, accessor: impl Into<Accessor>) -> Result<Access> {
        let who = self.who(accessor.into())?;
        self.reserved_at(address)?.with_mapping(address, |mapping| mapping.access(who))
    }

    fn who(&self, accessor: Accessor) -> Result<Who> {
        let Accessor::Device(device) = accessor else { return Ok(Who::Host) };
        self.device(0)?.same_runtime(&device)?;
        Ok(Who::Device(device.index()))
    }

    fn check_change(&self, mapping: &Mapping, change: &Change) -> Result<()> {
        let class = mapping.memory.class();
        let owner = self.device(class.device)?;
        match change.who {
            Who::Host if change.after == Access::Read => {
                Err(Error::Unsupported("the host cannot be given read-only access"))
            }
            _ if change.after == Access::None || class.kind == MemoryKind::Pinned => Ok(()),
            Who::Host if !owner.local_memory()?.large_bar => {
                Err(Error::Unsupported("the host cannot reach a GPU's memory through a small BAR"))
            }
            Who::Device(device) => self.device(device)?.check_reaches(&owner),
            Who::Host => Ok(()),
        }
    }

    pub(super) fn wait_for_accessors(&self, accessors: BTreeSet<Who>) -> Result<()> {
        accessors.into_iter().try_for_each(|who| match who {
            Who::Device(index) => self.device(index)?.synchronize(),
            // Any stream may have a copy that the CPU is to make.
            Who::Host => self.synchronize(),
        })
    }
}

impl Device {
    /// Refuses a device whose memory this one cannot map (M5).
    pub(crate) fn check_reaches(&self, owner: &Device) -> Result<()> {
        let reaches = self == owner || self.try_link_to(owner)?.is_some();
        let unlinked = Error::NoPeerAccess { device: self.index(), peer: owner.index() };
        reaches.then_some(()).ok_or(unlinked)
    }
}
