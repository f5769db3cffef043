//! Stream-ordered allocation.

use crate::Runtime;
use alloc::sync::Arc;
use kfd::Host;

/// All of a runtime's pools.
pub(crate) struct Pools;

impl Pools {
    pub fn new(_: &Arc<dyn Host>) -> Self {
        Self
    }

    /// A stream, an event or a device has been waited for.
    pub fn after_wait(&self, _: &Runtime) {}

    /// Memory is short. The caller may hold a queue's lock.
    pub fn release_idle(&self, _: &Runtime) {}
}
