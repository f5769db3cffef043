//! What a graph allocates and frees.
//!
//! A node's address is fixed when it is added. A block that the graph frees is passed down the edges
//! from its free node, so that an allocation which must follow that node can have the same address.
//! Allocation and free nodes then send nothing to the GPU: a launch makes sure beforehand that every
//! block has memory, and notes afterwards which are free.

use super::{
    block::{Block, Placement},
    model::Id,
    work::Parameters,
};
use crate::{Result, fallible, types::*};
use rt_core::{GpuAddress, Stream};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Weak},
};

/// What one launch does with a block, all told.
#[derive(Clone)]
struct Use {
    block: Arc<Block>,
    /// Otherwise another graph does.
    allocates: bool,
    ends_free: bool,
}

/// Blocks that are free by the time that some node has run.
type Spares = BTreeMap<(Placement, usize, GpuAddress), Arc<Block>>;

#[derive(Default)]
pub struct Ledger {
    uses: BTreeMap<GpuAddress, Use>,
    /// Each set goes to the first node that is added after its holder.
    spares: BTreeMap<Id, Spares>,
    /// Whether its edges keep two allocations at one address apart.
    shares_blocks: bool,
    /// Alive while it has an executable.
    instance: Weak<()>,
}

/// What an executable's launches do with memory.
pub struct Needs {
    uses: Vec<Use>,
    instance: Arc<()>,
}

impl Ledger {
    pub fn is_used(&self) -> bool {
        !self.uses.is_empty()
    }

    /// A block for an allocation that will follow these nodes.
    pub fn block_for(
        &self,
        placement: &Placement,
        bytes: usize,
        after: &BTreeSet<Id>,
    ) -> Result<Arc<Block>> {
        let smallest = (placement.clone(), bytes, GpuAddress::NULL);
        let sets = after.iter().filter_map(|id| self.spares.get(id));
        let fitting = sets.filter_map(|spares| spares.range(&smallest..).next());
        let spare = fitting.filter(|(key, _)| key.0 == *placement).min_by_key(|(key, _)| key.1);
        spare.map_or_else(
            || Block::reserve(placement.clone(), bytes),
            |(_, block)| Ok(block.clone()),
        )
    }

    /// The block that a new free node may free.
    pub fn block_to_free(&self, address: GpuAddress) -> Result<Arc<Block>> {
        let foreign = || {
            hipErrorInvalidValue
                .because(format_args!("{:#x} is not an allocation of a graph", address.get()))
        };
        let block = Block::at(address).ok_or_else(foreign)?;
        let is_freed_here = self.uses.get(&address).is_some_and(|known| known.ends_free);
        require!(!is_freed_here && !block.is_freed_by_owner(), "a node frees that address already");
        Ok(block)
    }

    /// Takes in a new node.
    pub fn note(&mut self, id: Id, parameters: &Parameters, after: &BTreeSet<Id>) {
        let mut spares = Spares::new();
        for mut inherited in after.iter().filter_map(|id| self.spares.remove(id)) {
            if inherited.len() > spares.len() {
                core::mem::swap(&mut spares, &mut inherited);
            }
            spares.extend(inherited);
        }
        let (block, frees) = match parameters {
            Parameters::Allocate(allocation) => (Some(&allocation.block), false),
            Parameters::Free(block) => (Some(block), true),
            _ => (None, false),
        };
        if let Some(block) = block {
            let first = Use { block: block.clone(), allocates: !frees, ends_free: frees };
            let known = self.uses.entry(block.address()).or_insert(first);
            known.ends_free = frees;
            let key = (block.placement.clone(), block.bytes(), block.address());
            if known.allocates {
                block.set_freed_by_owner(frees);
                match frees {
                    true => _ = spares.insert(key, block.clone()),
                    false => self.shares_blocks |= spares.remove(&key).is_some(),
                }
            }
        }
        self.spares.extend((!spares.is_empty()).then_some((id, spares)));
    }

    /// Asks leave to remove an edge or a node, after which a spare may no longer be free in time.
    pub fn allow_removal(&mut self) -> Result {
        if self.shares_blocks {
            return Err(hipErrorNotSupported
                .because("the graph reuses memory that it frees, so its edges must stay"));
        }
        self.spares.clear();
        Ok(())
    }

    pub fn instantiate(&mut self) -> Result<Needs> {
        let mut needs = Needs { uses: Vec::new(), instance: Arc::default() };
        self.update(&mut needs).map(|()| needs)
    }

    /// Makes an executable this graph's. Two would allocate the same addresses.
    pub fn update(&mut self, needs: &mut Needs) -> Result {
        let has_another =
            self.instance.upgrade().is_some_and(|it| !Arc::ptr_eq(&it, &needs.instance));
        if has_another && self.is_used() {
            return Err(hipErrorNotSupported.because(
                "a graph that allocates or frees memory can have only one executable at a time",
            ));
        }
        let uses = fallible::collect(self.uses.values().cloned().map(Ok))?;
        *needs = Needs { uses, instance: Arc::default() };
        if self.is_used() {
            self.instance = Arc::downgrade(&needs.instance);
        }
        Ok(())
    }
}

impl Needs {
    /// Whether a launch allocates and frees nothing.
    pub fn is_empty(&self) -> bool {
        self.uses.is_empty()
    }

    /// The same, for a launch that holds no lock.
    pub fn try_clone(&self) -> Result<Self> {
        let uses = fallible::collect(self.uses.iter().cloned().map(Ok))?;
        Ok(Self { uses, instance: self.instance.clone() })
    }

    pub fn back(&self) -> Result {
        self.uses.iter().filter(|it| it.allocates).try_for_each(|it| it.block.back())
    }

    /// Allocates before a launch, and frees after it. With `frees_first`, what the last launch left
    /// allocated is no obstacle.
    #[inline]
    pub fn around_launch(
        &self,
        stream: &Stream,
        frees_first: bool,
        launch: impl FnOnce() -> Result,
    ) -> Result {
        if self.is_empty() {
            return launch();
        }
        // After a failure, those that have been taken are given back.
        let mut freed = fallible::with_capacity(self.uses.len())?;
        let result = self.take(stream, frees_first, &mut freed).and_then(|()| launch());
        if result.is_ok() {
            freed.clear();
            freed.extend(self.uses.iter().filter(|it| it.ends_free).map(|it| &it.block));
        }
        if freed.is_empty() {
            return result;
        }
        // If this fails the blocks stay allocated, since the GPU may be using them.
        let end = stream.record().map(Arc::new);
        let end = end.map(|end| freed.iter().for_each(|block| _ = block.free(Some(end.clone()))));
        result.and(end.map_err(Into::into))
    }

    fn take<'a>(
        &'a self,
        stream: &Stream,
        frees_first: bool,
        taken: &mut Vec<&'a Arc<Block>>,
    ) -> Result {
        // A stream that cannot take the launch says so before any block changes hands.
        if stream.is_capturing() || stream.follows_capture() {
            stream.record()?;
        }
        let mut awaited = None;
        for Use { block, allocates, .. } in &self.uses {
            match (allocates, block.is_allocated()) {
                (true, false) => {
                    block.allocate(stream, &mut awaited)?;
                    taken.push(block);
                }
                (true, true) => require!(
                    frees_first,
                    "what the graph's last launch allocated at {:#x} has not been freed",
                    block.address().get()
                ),
                (false, is_allocated) => require!(
                    is_allocated,
                    "the graph frees {:#x}, which is not allocated",
                    block.address().get()
                ),
            }
        }
        Ok(())
    }
}
