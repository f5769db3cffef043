//! The memory of allocation nodes: a fixed address, which gets memory when it is first needed.
//!
//! A freed block keeps its memory, so the next launch makes no system call. It gives that up when it
//! is trimmed, when another block would fail for want of it, and when no graph names it any more.

use crate::{Result, handles::lock, process::process, types::*};
use core::ffi::c_int;
use rt_core::{
    Device, Event, GpuAddress, Stream,
    vmm::{Access, AddressRange},
};
use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

/// Devices, by index.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Placement {
    pub device: usize,
    /// The others that may use the memory, in order.
    pub peers: Vec<usize>,
}

pub struct Block {
    pub placement: Placement,
    address: GpuAddress,
    bytes: usize,
    state: Mutex<State>,
}

struct State {
    /// None only as the block is dropped.
    range: Option<Range>,
    /// The block itself, since an allocation outlives the graph that made it.
    allocated: Option<Arc<Block>>,
    is_freed_by_owner: bool,
}

struct Range {
    addresses: AddressRange,
    device: usize,
    is_backed: bool,
    /// The end of the work that used it before it was freed.
    busy_until: Option<Arc<Event>>,
}

/// A number of bytes, and the most that it has been.
#[derive(Clone, Copy, Default)]
pub struct Gauge {
    pub current: usize,
    pub high: usize,
}

#[derive(Default)]
pub struct Usage {
    pub used: Gauge,
    pub reserved: Gauge,
}

static BLOCKS: Mutex<BTreeMap<GpuAddress, Weak<Block>>> = Mutex::new(BTreeMap::new());
/// Whether there has ever been a block. Until then, frees and copies need not take the lock.
static ANY: AtomicBool = AtomicBool::new(false);
/// What dropped blocks left, because the GPU was still using it.
static RETIRED: Mutex<Vec<Range>> = Mutex::new(Vec::new());
static USAGE: Mutex<BTreeMap<usize, Usage>> = Mutex::new(BTreeMap::new());

pub fn with_usage<R>(device: usize, use_it: impl FnOnce(&mut Usage) -> R) -> R {
    use_it(lock(&USAGE).entry(device).or_default())
}

impl Gauge {
    fn raise(&mut self, bytes: usize) {
        self.current += bytes;
        self.high = self.high.max(self.current);
    }
}

fn device(index: usize) -> Result<&'static Device> {
    process()?.device(index as c_int)
}

impl Range {
    fn is_idle(&self) -> bool {
        self.busy_until.as_ref().is_none_or(|end| end.is_complete().unwrap_or(false))
    }

    /// Gives up the memory of a range that is not allocated, if the GPU has done with it.
    fn release(&mut self) {
        if !(self.is_backed && self.is_idle()) {
            return;
        }
        let (address, bytes) = (self.addresses.address(), self.addresses.bytes());
        // SAFETY: the work that came before its free is complete.
        let unmap = |device: &Device| Ok(unsafe { device.runtime().unmap_idle(address, bytes) }?);
        if device(self.device).and_then(unmap).is_ok() {
            (self.is_backed, self.busy_until) = (false, None);
            with_usage(self.device, |usage| usage.reserved.current -= bytes);
        }
    }

    fn back(&mut self, placement: &Placement) -> Result {
        if self.is_backed {
            return Ok(());
        }
        let owner = device(placement.device)?;
        let users = placement.peers.iter().chain([&placement.device]);
        let access = users.map(|&index| Ok((device(index)?.clone(), Access::ReadWrite)));
        let access = access.collect::<Result<Vec<_>>>()?;
        let (address, bytes) = (self.addresses.address(), self.addresses.bytes());
        self.addresses.map(0, &owner.create_physical(bytes, 0)?)?;
        self.is_backed = true;
        with_usage(self.device, |usage| usage.reserved.raise(bytes));
        Ok(owner.runtime().set_access(address, bytes, &access).inspect_err(|_| self.release())?)
    }
}

impl Block {
    pub fn reserve(placement: Placement, bytes: usize) -> Result<Arc<Self>> {
        let owner = device(placement.device)?;
        let total = owner.properties()?.memory_bytes;
        if bytes as u64 > total {
            return Err(hipErrorOutOfMemory
                .because(format_args!("{bytes} bytes are asked for, and the device has {total}")));
        }
        let bytes = bytes.next_multiple_of(kfd::PAGE_SIZE);
        let addresses = owner.runtime().reserve(bytes, kfd::PAGE_SIZE)?;
        let address = addresses.address();
        let range = Range { addresses, device: owner.index(), is_backed: false, busy_until: None };
        let state = State { range: Some(range), allocated: None, is_freed_by_owner: false };
        let block = Arc::new(Self { placement, address, bytes, state: Mutex::new(state) });
        ANY.store(true, Relaxed);
        lock(&BLOCKS).insert(address, Arc::downgrade(&block));
        Ok(block)
    }

    #[inline]
    pub fn containing(address: GpuAddress) -> Option<Arc<Self>> {
        if ANY.load(Relaxed) { Self::search(address) } else { None }
    }

    #[inline(never)]
    fn search(address: GpuAddress) -> Option<Arc<Self>> {
        let block = lock(&BLOCKS).range(..=address).next_back()?.1.upgrade()?;
        (address.get() - block.address.get() < block.bytes as u64).then_some(block)
    }

    #[inline]
    pub fn at(address: GpuAddress) -> Option<Arc<Self>> {
        Self::containing(address).filter(|block| block.address == address)
    }

    pub fn address(&self) -> GpuAddress {
        self.address
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn is_allocated(&self) -> bool {
        lock(&self.state).allocated.is_some()
    }

    /// Whether the graph that allocates it also frees it.
    pub fn is_freed_by_owner(&self) -> bool {
        lock(&self.state).is_freed_by_owner
    }

    pub fn set_freed_by_owner(&self, is_freed: bool) {
        lock(&self.state).is_freed_by_owner = is_freed;
    }

    fn with_range<R>(&self, use_it: impl FnOnce(&mut Range) -> R) -> R {
        use_it(lock(&self.state).range.as_mut().expect("a live block has its range"))
    }

    /// Gives it memory, taking back what other blocks hold idle if it must.
    pub fn back(&self) -> Result {
        let back = || self.with_range(|range| range.back(&self.placement));
        match back() {
            Err(error) if error.code == hipErrorOutOfMemory => {
                device(self.placement.device)?.synchronize()?;
                trim(self.placement.device);
                back()
            }
            result => result,
        }
    }

    /// Allocates it for a stream's later work. `awaited` is the last event that the stream was made
    /// to wait for, which many blocks may share.
    pub fn allocate(self: &Arc<Self>, stream: &Stream, awaited: &mut Option<Arc<Event>>) -> Result {
        // First, so that no trim takes the memory away again.
        let was_free = lock(&self.state).allocated.replace(self.clone()).is_none();
        require!(was_free, "another launch has allocated {:#x}", self.address.get());
        let result = self.back().and_then(|()| {
            let end = self.with_range(|range| range.busy_until.clone());
            let is_new =
                |end: &Arc<Event>| !awaited.as_ref().is_some_and(|it| Arc::ptr_eq(it, end));
            end.filter(is_new).map_or(Ok(()), |end| Ok(stream.wait(awaited.insert(end))?))
        });
        match result {
            Ok(()) => with_usage(self.placement.device, |usage| usage.used.raise(self.bytes)),
            Err(_) => lock(&self.state).allocated = None,
        }
        result
    }

    /// Frees it as of `end`, or as of now. Returns false if it was not allocated.
    pub fn free(&self, end: Option<Arc<Event>>) -> bool {
        let mut state = lock(&self.state);
        let was_allocated = state.allocated.take().is_some();
        if was_allocated && let Some(range) = &mut state.range {
            range.busy_until = end;
            with_usage(self.placement.device, |usage| usage.used.current -= self.bytes);
        }
        was_allocated
    }

    /// Gives up its memory, unless that is allocated or still in use.
    pub fn trim(&self) {
        let State { range, allocated, .. } = &mut *lock(&self.state);
        range.iter_mut().filter(|_| allocated.is_none()).for_each(Range::release);
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        lock(&BLOCKS).remove(&self.address);
        let Some(mut range) = lock(&self.state).range.take() else { return };
        range.release();
        let mut retired = lock(&RETIRED);
        // Looking them over only as the list would grow keeps each drop's share of that small.
        if retired.len() == retired.capacity() {
            sweep(&mut retired);
            let left = retired.len();
            retired.reserve(left);
        }
        retired.extend(range.is_backed.then_some(range));
    }
}

fn sweep(retired: &mut Vec<Range>) {
    retired.retain_mut(|range| {
        range.release();
        range.is_backed
    });
}

fn blocks_of(device: usize) -> impl Iterator<Item = Arc<Block>> {
    let all: Vec<_> = lock(&BLOCKS).values().filter_map(Weak::upgrade).collect();
    all.into_iter().filter(move |block| block.placement.device == device)
}

/// Gives up all of a device's memory that is neither allocated nor still in use.
pub fn trim(device: usize) {
    blocks_of(device).for_each(|block| block.trim());
    sweep(&mut lock(&RETIRED));
}

/// Frees all the blocks of an idle device.
pub fn free_all(device: usize) {
    blocks_of(device).for_each(|block| _ = block.free(None));
    trim(device);
}
