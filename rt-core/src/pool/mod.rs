//! Stream-ordered allocation.
//!
//! [`Runtime::free`] waits for the device. A [`Pool`] need not: [`Stream::free`] only notes how far
//! the stream has got, and the block goes to later work that cannot start before that point. Memory
//! stays with the pool until a wait finds more of it idle than the
//! [release threshold](Policy::release_threshold).
//!
//! ```
//! # let runtime = rt_core::Runtime::new(sim_device::SimHost::default())?;
//! let device = runtime.device(0)?;
//! let (pool, stream) = (device.pool()?, device.stream());
//! let first = pool.allocate(&stream, 4096)?;
//! // SAFETY: the fill comes before the free in the stream, and nothing else uses the block.
//! unsafe {
//!     stream.fill_raw(first, 0u8, 4096)?;
//!     stream.free(first)?;
//! }
//! assert_eq!(pool.allocate(&stream, 4096)?, first);
//! # Ok::<(), rt_core::Error>(())
//! ```
//!
//! A pool's lock comes after a queue's and before the memory registry's. So nothing here looks at a
//! queue, or relieves pressure, while it has a pool locked.

mod allocate;
mod every;
mod freed;
mod ledger;
mod store;
mod taken;

pub(crate) use every::Pools;

use crate::{Device, Error, Result, Runtime, Stream, stream::Look, vmm::Access};
use alloc::sync::Arc;
use amdgpu_pm4::GpuAddress;

use ledger::Ledger;

/// A pool takes memory from the driver, and gives it back, in pieces of this size, as AMD's does.
pub const CHUNK_BYTES: u64 = 32 << 20;

/// How a [`Pool`] is set up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PoolOptions {
    /// Whether its blocks can be shared with other processes. Each is then a driver buffer of its own.
    pub exportable: bool,
    /// Whether it holds another process's blocks, and allocates none.
    pub imported: bool,
    /// The most that it may [reserve](Usage::reserved), if that is less than the device has.
    pub max_bytes: Option<u64>,
}

/// When a pool hands a freed block to another stream, and how much idle memory it keeps.
///
/// A block can always go to the stream that freed it, and to any stream once a wait has found the
/// free complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy {
    /// It can go to a stream that [waits](Stream::wait) for an event recorded after the free.
    pub follow_events: bool,
    /// It can go to any stream if an allocation finds the free complete.
    pub opportunistic: bool,
    /// When memory runs out it can go to any stream, which is made to wait for the free.
    pub internal_dependencies: bool,
    /// The idle bytes that it keeps when a stream, an event or a device is waited for.
    pub release_threshold: u64,
}

impl Default for Policy {
    /// Every kind of reuse, and nothing kept.
    fn default() -> Self {
        Self {
            follow_events: true,
            opportunistic: true,
            internal_dependencies: true,
            release_threshold: 0,
        }
    }
}

/// A pool's memory, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// What it has from the driver.
    pub reserved: u64,
    /// The most that has been, since [`Pool::reset_reserved_high`].
    pub reserved_high: u64,
    /// What has been asked for and not freed.
    pub used: u64,
    /// The most that has been, since [`Pool::reset_used_high`].
    pub used_high: u64,
}

/// A source of one device's memory, in stream order. A clone is the same pool.
///
/// It has no addresses or memory until it is used. Its allocations outlive it, and its memory goes
/// back to the driver as they are freed.
#[derive(Clone)]
pub struct Pool(Arc<Open>);

/// What exists for as long as a [`Pool`] does.
struct Open {
    ledger: Arc<Ledger>,
    /// The caller's name for the pool that an imported one stands for.
    source: Option<u128>,
    device: Device,
}

impl Drop for Open {
    fn drop(&mut self) {
        let runtime = self.device.runtime();
        self.ledger.update(runtime, |state| state.policy = Policy::default());
        self.ledger.trim(runtime, Look::AtMarkers, Some(0));
    }
}

impl Device {
    /// A new pool of its memory.
    pub fn pool(&self) -> Result<Pool> {
        self.pool_with(PoolOptions::default())
    }

    /// A new pool of its memory. Making one does not bind the GPU.
    pub fn pool_with(&self, options: PoolOptions) -> Result<Pool> {
        self.open_pool(options, None)
    }

    pub(crate) fn open_pool(&self, options: PoolOptions, source: Option<u128>) -> Result<Pool> {
        let memory_bytes = self.memory_bytes()?;
        let open = Arc::new_cyclic(|open| Open {
            ledger: Ledger::new(self, options, memory_bytes, open.clone()),
            source,
            device: self.clone(),
        });
        self.runtime().0.pools.add(&open.ledger);
        Ok(Pool(open))
    }
}

impl Pool {
    /// The device whose memory it has.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// A number that no other pool in the process has, or has had.
    pub fn id(&self) -> u64 {
        self.0.ledger.id
    }

    /// How it was set up.
    pub fn options(&self) -> &PoolOptions {
        &self.0.ledger.options
    }

    /// How it reuses and keeps memory.
    pub fn policy(&self) -> Policy {
        self.0.ledger.state.lock().policy
    }

    /// Changes its [`policy`](Self::policy). A lower threshold takes effect at the next wait.
    pub fn update_policy(&self, change: impl Fn(&mut Policy)) {
        self.0.ledger.update(self.runtime(), |state| change(&mut state.policy));
    }

    /// Its memory now, and at its highest.
    pub fn usage(&self) -> Usage {
        self.0.ledger.state.lock().usage()
    }

    /// Starts [`Usage::reserved_high`] again from the current figure.
    pub fn reset_reserved_high(&self) {
        let state = &mut *self.0.ledger.state.lock();
        state.reserved_high = state.store.reserved_bytes();
    }

    /// Starts [`Usage::used_high`] again from the current figure.
    pub fn reset_used_high(&self) {
        let state = &mut *self.0.ledger.state.lock();
        state.used_high = state.used;
    }

    /// Gives memory back to the driver until at most `keep` bytes are idle, as far as the frees that
    /// are complete allow. It waits for nothing.
    pub fn trim_to(&self, keep: u64) {
        self.0.ledger.trim(self.runtime(), Look::AndMark, Some(keep));
    }

    /// What the kernels of `device` may do with the pool's memory.
    pub fn access(&self, device: &Device) -> Access {
        self.0.ledger.state.lock().store.access(device.index())
    }

    /// Sets what other devices may do with the pool's memory, now and later. It first waits for any
    /// that is to lose its access.
    ///
    /// amdkfd maps a buffer alike on every GPU, so a kernel with [`Access::Read`] can write too.
    pub fn set_access(&self, grants: &[(&Device, Access)]) -> Result<()> {
        for &(device, access) in grants {
            self.device().same_runtime(device)?;
            match access {
                Access::None | Access::Read if device == self.device() => {
                    return Err(Error::Invalid("a pool's own device can always read and write"));
                }
                Access::None if self.access(device) != access => device.synchronize()?,
                Access::None => {}
                _ => device.check_reaches(self.device()).and_then(|()| device.gpu().map(drop))?,
            }
        }
        let store = &mut self.0.ledger.state.lock().store;
        let mut before = alloc::vec::Vec::new();
        before.try_reserve_exact(grants.len())?;
        before.extend(grants.iter().map(|&(device, _)| (device, store.access(device.index()))));
        let mut set = |grants: &[(&Device, Access)]| {
            grants.iter().try_for_each(|&(device, access)| store.set_access(device, access))
        };
        set(grants).inspect_err(|_| _ = set(&before))
    }

    /// The buffer and the size of the live block that starts at `address`, if it has one of its own.
    pub(crate) fn buffer_of(&self, address: GpuAddress) -> Option<(Arc<kfd::Buffer>, usize)> {
        let state = self.0.ledger.state.lock();
        Some((state.store.buffer(address)?.clone(), state.taken.live_at(address)?.bytes))
    }

    /// Makes a buffer of the pool's device one of its live blocks.
    pub(crate) fn adopt(&self, buffer: Arc<kfd::Buffer>, bytes: usize) -> Result<GpuAddress> {
        let state = &mut *self.0.ledger.state.lock();
        let block = state.store.adopt(buffer)?;
        Ok(state.hand_out(block, bytes, false))
    }

    /// What [`Device::import_pool`] was given.
    pub fn source(&self) -> Option<u128> {
        self.0.source
    }

    fn runtime(&self) -> &Runtime {
        self.0.device.runtime()
    }
}

impl Runtime {
    /// The pool that an allocation came from, unless that has been dropped.
    pub fn pool_of(&self, address: GpuAddress) -> Option<Pool> {
        let ledger = self.region_at::<Ledger>(address)?;
        crate::memory::Region::find(&*ledger, address)?;
        ledger.open.upgrade().map(Pool)
    }
}

impl Stream {
    /// Frees a [pool's](Pool) allocation once the stream's work so far has finished. The caller does
    /// not wait. Any other allocation is passed to [`Runtime::free`], which does.
    ///
    /// # Safety
    ///
    /// All that uses the allocation comes before this point of the stream, and it does not belong
    /// to a [`Buffer`](crate::Buffer) or a [`PinnedBuffer`](crate::PinnedBuffer).
    pub unsafe fn free(&self, address: GpuAddress) -> Result<()> {
        let runtime = self.device().runtime();
        match runtime.region_at::<Ledger>(address) {
            Some(ledger) => ledger.free_in_order(self, address),
            None => {
                runtime.find(address).ok_or(Error::NotAllocated(address))?;
                // The stream may be that of a device which the memory's own free does not wait for.
                self.synchronize()?;
                // SAFETY: passed on to the caller.
                unsafe { runtime.free(address) }
            }
        }
    }
}
