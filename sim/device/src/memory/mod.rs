//! Memory: buffers, page tables, caches, and the bus that joins them to the engines.

mod buffer;
mod bus;
mod cache;
mod ranges;
mod read_ahead;
mod svm;

pub(crate) use buffer::{Buffer, Heap, Place, SparseFile};
pub(crate) use bus::{Bus, Observed, ShaderBus};
pub(crate) use cache::Caches;
pub(crate) use ranges::Ranges;
pub(crate) use read_ahead::ReadAhead;
pub(crate) use svm::{Svm, SvmRange};

use std::sync::Arc;

pub(crate) const PAGE: u64 = kfd::PAGE_SIZE as u64;

/// One process's page tables on one GPU.
pub(crate) type Vm = Ranges<Mapping>;

#[derive(Clone)]
pub(crate) struct Mapping {
    pub buffer: Arc<Buffer>,
    /// The GPU address that the buffer's first byte has, or would have if it were all mapped.
    pub origin: u64,
    pub writable: bool,
    pub executable: bool,
    /// Whether L2 keeps these pages.
    pub cached: bool,
    /// How many queues use it, and so forbid unmapping it (Q8).
    pub queues: u32,
    /// The first launch that sees it, on a GPU with late mappings.
    pub live_from: u64,
}

impl Mapping {
    pub fn place(&self, address: u64) -> Place {
        self.buffer.place.plus(address.wrapping_sub(self.origin))
    }
}
