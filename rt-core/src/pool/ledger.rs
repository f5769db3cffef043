//! Which of a pool's blocks are live, and what becomes of those that are freed.

use super::{
    Open, Policy, PoolOptions, Usage,
    freed::{Freed, FreedBlocks},
    store::{Block, Home, Store},
    taken::{Live, TakenBlocks},
};
use crate::{
    Allocation, Device, Error, MemoryClass, MemoryKind, Origin, Result, Runtime, Stream,
    memory::{Access, Place, Region},
    stream::Look,
};
use alloc::sync::{Arc, Weak};
use amdgpu_pm4::GpuAddress;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use kfd::Mutex;

/// What the runtime keeps of a pool, for as long as that is open or has memory.
pub(super) struct Ledger {
    pub id: u64,
    pub options: PoolOptions,
    pub open: Weak<Open>,
    pub state: Mutex<State>,
    device: usize,
    this: Weak<Self>,
}

pub(super) struct State {
    pub taken: TakenBlocks,
    pub freed: FreedBlocks,
    pub store: Store,
    pub policy: Policy,
    pub used: u64,
    pub used_high: u64,
    pub reserved_high: u64,
    /// Whether waits look at the pool.
    is_watched: bool,
}

impl State {
    pub fn usage(&self) -> Usage {
        let Self { used, used_high, reserved_high, .. } = *self;
        Usage { reserved: self.store.reserved_bytes(), reserved_high, used, used_high }
    }

    #[inline]
    pub fn hand_out(&mut self, block: Block, bytes: usize, is_recycled: bool) -> GpuAddress {
        self.taken.hand_out(block.address, Live { bytes, capacity: block.capacity, is_recycled });
        self.used += bytes as u64;
        self.used_high = self.used_high.max(self.used);
        if !is_recycled {
            self.reserved_high = self.reserved_high.max(self.store.reserved_bytes());
        }
        block.address
    }

    /// Ends the allocation that starts at `address`.
    #[inline]
    fn retire(&mut self, runtime: &Runtime, address: GpuAddress) -> Result<(Block, Live)> {
        let Some(live) = self.taken.retire(address) else {
            return Err(Error::NotAllocated(address));
        };
        self.used -= live.bytes as u64;
        runtime.forget_allocation(address);
        Ok((Block { address, capacity: live.capacity }, live))
    }

    /// Returns a block that no GPU is using to the store.
    fn give_back(&mut self, block: Block) {
        self.taken.remove(block);
        self.store.give_back(block);
    }
}

impl Ledger {
    pub fn new(
        device: &Device,
        options: PoolOptions,
        memory_bytes: u64,
        open: Weak<Open>,
    ) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let (runtime, device) = (device.runtime(), device.index());
        Arc::new_cyclic(|this| {
            let home = Home { runtime: Arc::downgrade(&runtime.0), ledger: this.clone() };
            let state = State {
                taken: TakenBlocks::default(),
                freed: FreedBlocks::default(),
                store: Store::new(device, options, memory_bytes, home),
                policy: Policy::default(),
                used: 0,
                used_high: 0,
                reserved_high: 0,
                is_watched: false,
            };
            let (id, state) = (NEXT_ID.fetch_add(1, Relaxed), Mutex::new(runtime.host(), state));
            Self { id, options, open, state, device, this: this.clone() }
        })
    }

    /// Makes a change, after which a wait may have something to do for the pool.
    pub fn update<R>(&self, runtime: &Runtime, change: impl FnOnce(&mut State) -> R) -> R {
        let state = &mut *self.state.lock();
        let result = change(state);
        if !state.is_watched && self.has_work_for_waits(state) {
            state.is_watched = true;
            runtime.0.pools.watch(self.id, self.this.clone());
        }
        result
    }

    /// A pool that keeps all that it has leaves freed blocks with their streams, unless only a wait
    /// can release them.
    fn has_work_for_waits(&self, state: &State) -> bool {
        let needs_waits = self.options.imported || !state.policy.opportunistic;
        state.store.idle_bytes() + state.freed.bytes() > state.policy.release_threshold
            || (needs_waits && !state.freed.is_empty())
    }

    pub fn free_in_order(&self, stream: &Stream, address: GpuAddress) -> Result<()> {
        let (runtime, point) = (stream.device().runtime(), stream.point()?);
        let wants_marker = self.update(runtime, |state| -> Result<_> {
            let (block, live) = state.retire(runtime, address)?;
            state.freed.push(Freed { block, stream: stream.id(), point }, live.bytes);
            Ok(state.policy.opportunistic && !live.is_recycled)
        })?;
        // A marker lets other streams see at once that the free is complete. It also writes the
        // GPU's caches back, which a stream that keeps taking its own blocks again is spared.
        if wants_marker {
            point.progress(runtime, Look::AndMark);
        }
        Ok(())
    }

    /// Returns the blocks whose frees are known to be complete to the store.
    pub fn reclaim(&self, runtime: &Runtime, look: Look) {
        let fronts = self.state.lock().freed.fronts();
        for reached in fronts.into_iter().filter_map(|front| front.progress(runtime, look)) {
            let state = &mut *self.state.lock();
            while let Some(freed) = state.freed.pop_by(reached) {
                state.give_back(freed.block);
            }
        }
    }

    /// Keeps at most `keep` idle bytes, or else the release threshold.
    pub fn trim(&self, runtime: &Runtime, look: Look, keep: Option<u64>) {
        self.reclaim(runtime, look);
        let state = &mut *self.state.lock();
        let keep = keep.unwrap_or(state.policy.release_threshold);
        state.store.trim(keep);
        // Whatever is still over the threshold shares a chunk with a live block.
        if state.is_watched && state.freed.is_empty() && keep <= state.policy.release_threshold {
            state.is_watched = false;
            runtime.0.pools.unwatch(self.id);
        }
    }
}

impl Region for Ledger {
    fn find(&self, address: GpuAddress) -> Option<Allocation> {
        let (start, bytes) = self.state.lock().taken.find(address)?;
        let class = MemoryClass { kind: MemoryKind::Device, device: self.device, tag: 0 };
        Some(Allocation::new(start, bytes, class, Origin::Pool))
    }

    fn place(
        &self,
        device: &Device,
        address: GpuAddress,
        bytes: usize,
        access: Access,
    ) -> Result<Place> {
        self.find(address).ok_or(Error::NotAllocated(address))?.check_extent(address, bytes)?;
        if device.index() == self.device {
            return Ok(Place::Local);
        }
        let mapped = self.state.lock().store.access(device.index()).allows(access);
        Ok(Place::Peer { owner: self.device, mapped })
    }

    fn free(&self, runtime: &Runtime, address: GpuAddress) -> Result<()> {
        let is_shared = self.state.lock().store.is_shared();
        runtime.wait_for_users(self.device, is_shared)?;
        let state = &mut *self.state.lock();
        let (block, _) = state.retire(runtime, address)?;
        state.give_back(block);
        state.store.trim(state.policy.release_threshold);
        Ok(())
    }

    fn reset(&self, device: &Device) {
        if device.index() != self.device {
            return;
        }
        let (runtime, mut state) = (device.runtime(), self.state.lock());
        for address in state.taken.live() {
            if let Ok((block, _)) = state.retire(runtime, address) {
                state.give_back(block);
            }
        }
        drop(state);
        self.trim(runtime, Look::AtMarkers, Some(0));
    }
}
