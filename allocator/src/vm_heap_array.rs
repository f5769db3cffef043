//! Heaps of rising size, so that a small user reserves few addresses.

use crate::{Backing, Error, VmHeap};

/// The size of each heap, in eighths of the memory. The first three together could hold all of it,
/// and the last holds what they cannot place.
const EIGHTHS: [u64; 4] = [1, 2, 5, 8];

/// Four [`VmHeap`]s, of 1/8, 1/4, 5/8 and all of a device's memory. A request goes to the first
/// that can place it, and a heap reserves its addresses only while it has a chunk.
pub struct VmHeapArray<B: Backing>([VmHeap<B>; EIGHTHS.len()]);

impl<B: Backing> VmHeapArray<B> {
    /// Heaps for a device that has `memory_bytes`. They reserve nothing yet.
    ///
    /// # Panics
    ///
    /// As [`VmHeap::new`] does.
    pub fn new(memory_bytes: u64, chunk_bytes: u64) -> Self {
        let capacity = |eighths| memory_bytes.div_ceil(8).saturating_mul(eighths);
        Self(EIGHTHS.map(|eighths| VmHeap::new(capacity(eighths), chunk_bytes)))
    }

    /// As [`VmHeap::allocate`].
    pub fn allocate(&mut self, backing: &mut B, bytes: u64) -> Result<Option<u64>, B::Error> {
        self.0.iter_mut().find_map(|heap| heap.allocate(backing, bytes).transpose()).transpose()
    }

    /// As [`VmHeap::free`].
    pub fn free(&mut self, address: u64) -> Result<u64, Error> {
        let holds =
            |heap: &&mut VmHeap<B>| heap.addresses().is_some_and(|it| it.contains(&address));
        self.0.iter_mut().find(holds).ok_or(Error::NotAllocated(address))?.free(address)
    }

    /// As [`VmHeap::trim`], largest heap first, where `keep` is for all of them together.
    pub fn trim(&mut self, keep: u64) {
        for index in (0..self.0.len()).rev() {
            let elsewhere = self.idle_bytes() - self.0[index].idle_bytes();
            self.0[index].trim(keep.saturating_sub(elsewhere));
        }
    }

    /// The heaps, smallest first.
    pub fn heaps(&self) -> &[VmHeap<B>] {
        &self.0
    }

    /// The bytes that have memory behind them.
    pub fn mapped_bytes(&self) -> u64 {
        self.0.iter().map(VmHeap::mapped_bytes).sum()
    }

    /// The bytes that are mapped and not allocated.
    pub fn idle_bytes(&self) -> u64 {
        self.0.iter().map(VmHeap::idle_bytes).sum()
    }
}
