//! Dropping what a graph has let go of, once the replays that use it have ended.
//!
//! Such a drop may run a user's code or wait for a GPU, so neither a queue nor the thread for
//! callbacks can do it.

use crate::{
    Chore, Result, Runtime,
    queue::{Marker, Milestone},
};
use alloc::{sync::Arc, vec::Vec};
use core::{
    sync::atomic::{AtomicU32, Ordering::*},
    time::Duration,
};
use kfd::{Host, Mutex};

/// How long the thread may take to notice that a GPU has failed, while it has nothing to do.
const IDLE_NAP: Duration = Duration::from_secs(1);

type Values = Vec<Arc<dyn Send + Sync>>;

/// A runtime's values that wait to be dropped. After a failure they stay.
pub(crate) struct Releases {
    pending: Mutex<Vec<(Arc<Marker>, Values)>>,
    /// Counts what has been added. The thread sleeps on it.
    added: AtomicU32,
}

impl Releases {
    pub fn new(host: &Arc<dyn Host>) -> Self {
        Self { pending: Mutex::new(host, Vec::new()), added: AtomicU32::new(0) }
    }
}

impl Milestone {
    /// Drops `values` now if it has been reached, and otherwise once it is.
    pub(super) fn release_after(&self, values: Values) {
        let event = match self.event() {
            Ok(Some(event)) => event,
            Ok(None) => return,
            // Their last use cannot be known.
            Err(_) => return core::mem::forget(values),
        };
        let runtime = event.device().runtime();
        let Releases { pending, added } = &runtime.0.releases;
        pending.lock().push((event.marker().clone(), values));
        added.fetch_add(1, Release);
        runtime.host().wake(added, 1);
        // If no thread can be had now, they wait for the next release to start one.
        _ = runtime.require(Chore::Release);
    }
}

impl Runtime {
    pub(crate) fn release_what_is_due(&self) {
        let mut pending = self.0.releases.pending.lock();
        let due: Vec<_> = pending.extract_if(.., |(end, _)| end.signal.is_done()).collect();
        drop(pending);
        drop(due);
    }

    /// Waits until something may be due.
    pub(crate) fn await_release(&self) -> Result<()> {
        let Releases { pending, added } = &self.0.releases;
        let seen = added.load(Acquire);
        let Some(oldest) = pending.lock().first().map(|(end, _)| end.clone()) else {
            self.host().wait(added, seen, Some(IDLE_NAP));
            return self.check();
        };
        // Another queue's marker raises another event, and is seen when a nap ends.
        let is_any_due = || pending.lock().iter().any(|(end, _)| end.signal.is_done());
        self.wait_until(oldest.signal.wake(), is_any_due)
    }
}
