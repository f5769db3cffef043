//! Who may use a mapping.

use super::region::{Mapping, Mappings, whole};
use crate::{Device, Error, MemoryKind, Result, Runtime, memory};
use alloc::{sync::Arc, vec::Vec};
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
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Who {
    Device(usize),
    Host,
}

/// Each of them once. A machine has few.
pub(super) fn distinct(all: impl Iterator<Item = Who>) -> Vec<Who> {
    let mut seen = Vec::new();
    for who in all {
        if !seen.contains(&who) {
            seen.push(who);
        }
    }
    seen
}

impl Mapping {
    /// `gpu` is that of `who`, if it is a device. A failure leaves it no access.
    fn grant(&mut self, who: Who, gpu: Option<&Arc<Gpu>>, access: Access) -> Result<()> {
        self.grants.retain(|grant| grant.0 != who);
        let mapped = match gpu {
            _ if access == Access::None => return Ok(()),
            Some(gpu) => vmm::Mapping::on_gpu(gpu, &self.window, access == Access::ReadWrite),
            // SAFETY: mappings do not overlap, and this one has no grant for the CPU now.
            None => unsafe { vmm::Mapping::on_cpu(&self.window) },
        };
        self.grants.push((who, access, mapped?));
        Ok(())
    }
}

/// One accessor's change to one of some mappings.
struct Change {
    /// Its start.
    mapping: u64,
    who: Who,
    before: Access,
    after: Access,
}

impl Runtime {
    /// Sets what each accessor may do with some whole mappings, which lie end to end. Others keep
    /// what they have. It first waits for any GPU that is to have different access than it has.
    ///
    /// The CPU cannot be given read-only access, nor any to VRAM behind a small BAR, or to a
    /// mapping that leaves out the start of its memory.
    pub fn set_access<A: Clone + Into<Accessor>>(
        &self,
        address: GpuAddress,
        bytes: usize,
        grants: &[(A, Access)],
    ) -> Result<()> {
        self.check()?;
        let reserved = self.reserved_at(address)?;
        let mut wanted = Vec::new();
        for (accessor, access) in grants {
            let who = self.who(accessor.clone().into())?;
            wanted.retain(|&(earlier, _)| earlier != who);
            wanted.push((who, *access));
        }
        let planned = self.plan(&whole(&reserved.mappings.lock(), address, bytes)?, &wanted)?;
        let users = planned.iter().filter(|change| change.before != Access::None);
        self.wait_for_accessors(&distinct(users.map(|change| change.who)))?;
        // Another thread may have made changes during the wait.
        let mappings = &mut *reserved.mappings.lock();
        let changes = self.plan(&whole(mappings, address, bytes)?, &wanted)?;
        let undo = |mappings| _ = self.apply(&changes, mappings, |change| change.before);
        self.apply(&changes, mappings, |change| change.after).inspect_err(|_| undo(mappings))
    }

    /// The changes that are wanted, if all of them can be made.
    fn plan(&self, mappings: &[&Mapping], wanted: &[(Who, Access)]) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        changes.try_reserve_exact(mappings.len() * wanted.len())?;
        for mapping in mappings {
            for &(who, after) in wanted.iter().filter(|it| mapping.access(it.0) != it.1) {
                let change = Change {
                    mapping: mapping.start().get(),
                    who,
                    before: mapping.access(who),
                    after,
                };
                self.check_change(mapping, &change)?;
                changes.push(change);
            }
        }
        Ok(changes)
    }

    /// Gives each accessor the access at one end of its change.
    fn apply(
        &self,
        changes: &[Change],
        mappings: &mut Mappings,
        end: fn(&Change) -> Access,
    ) -> Result<()> {
        for change in changes {
            let mapping =
                mappings.get_mut(change.mapping).expect("changes are planned under the same lock");
            if mapping.access(change.who) != end(change) {
                mapping.grant(change.who, self.gpu_of(change.who)?.as_ref(), end(change))?;
            }
        }
        for who in distinct(changes.iter().map(|change| change.who)) {
            self.gpu_of(who)?.as_ref().map_or(Ok(()), vmm::settle)?;
        }
        Ok(())
    }

    fn gpu_of(&self, who: Who) -> Result<Option<Arc<Gpu>>> {
        let Who::Device(index) = who else { return Ok(None) };
        Ok(Some(self.device(index)?.gpu()?.clone()))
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
            _ if change.after == Access::None => Ok(()),
            // A render node maps a buffer only from its start (M2).
            Who::Host if mapping.window.memory_offset != 0 => {
                Err(Error::Unsupported("the host can map physical memory only from its start"))
            }
            _ if class.kind == MemoryKind::Pinned => Ok(()),
            Who::Host if !owner.local_memory()?.large_bar => {
                Err(Error::Unsupported("the host cannot reach a GPU's memory through a small BAR"))
            }
            Who::Device(device) => self.device(device)?.check_reaches(&owner),
            Who::Host => Ok(()),
        }
    }

    pub(super) fn wait_for_accessors(&self, accessors: &[Who]) -> Result<()> {
        accessors.iter().try_for_each(|&who| match who {
            Who::Device(index) => self.device(index)?.synchronize(),
            // Any stream may have a copy that the CPU is to make.
            Who::Host => self.synchronize(),
        })
    }
}
