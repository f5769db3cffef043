//! Decoded instructions, kept by address.

/// The instruction cache of one address space on one GPU. Like hardware's, it goes stale when
/// code is overwritten.
#[derive(Default)]
pub struct CodeCache {
    pages: std::collections::HashMap<u64, Vec<u32>>,
}

impl CodeCache {
    /// Forgets all code. Workgroups in flight fetch theirs again.
    pub fn invalidate(&mut self) {
        self.pages.clear();
    }
}
