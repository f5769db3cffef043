//! What waits, and a shortage of memory, do to all pools.

use super::ledger::Ledger;
use crate::{Runtime, stream::Look};
use alloc::{
    sync::{Arc, Weak},
    vec::Vec,
};
use allocator::OrderedMap;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use kfd::{Host, Mutex};

/// All of a runtime's pools. Its locks come after a pool's.
pub(crate) struct Pools {
    all: Mutex<Vec<Weak<Ledger>>>,
    /// Those that a wait may have something to do for, by id.
    watched: Mutex<OrderedMap<Weak<Ledger>>>,
    any_watched: AtomicBool,
    /// Set by the first pool, so that a program which makes none links none of their code.
    trimmers: spin::Once<Trimmers>,
}

struct Trimmers {
    watched: fn(&Pools, &Runtime),
    all: fn(&Pools, &Runtime),
}

impl Pools {
    pub fn new(host: &Arc<dyn Host>) -> Self {
        Self {
            all: Mutex::new(host, Vec::new()),
            watched: Mutex::new(host, OrderedMap::new()),
            any_watched: AtomicBool::new(false),
            trimmers: spin::Once::new(),
        }
    }

    pub(super) fn add(&self, ledger: &Arc<Ledger>) {
        self.trimmers.call_once(|| Trimmers { watched: Self::trim_watched, all: Self::trim_all });
        let all = &mut *self.all.lock();
        if all.len() == all.capacity() {
            all.retain(|ledger| ledger.strong_count() > 0);
            all.reserve(all.len());
        }
        all.push(Arc::downgrade(ledger));
    }

    pub(super) fn watch(&self, id: u64, ledger: Weak<Ledger>) {
        let mut watched = self.watched.lock();
        watched.insert(id, ledger);
        self.any_watched.store(true, Relaxed);
    }

    pub(super) fn unwatch(&self, id: u64) {
        let mut watched = self.watched.lock();
        watched.remove(id);
        self.any_watched.store(!watched.is_empty(), Relaxed);
    }

    /// A stream, an event or a device has been waited for.
    #[inline]
    pub fn after_wait(&self, runtime: &Runtime) {
        if self.any_watched.load(Relaxed)
            && let Some(trim) = self.trimmers.get()
        {
            (trim.watched)(self, runtime);
        }
    }

    #[cold]
    fn trim_watched(&self, runtime: &Runtime) {
        let watched = Vec::from_iter(self.watched.lock().iter().map(|(id, it)| (id, it.clone())));
        for (id, ledger) in watched {
            match ledger.upgrade() {
                Some(ledger) => ledger.trim(runtime, Look::AtMarkers, None),
                None => self.unwatch(id),
            }
        }
    }

    /// Memory is short, so thresholds do not count. The caller may hold a queue's lock.
    pub fn release_idle(&self, runtime: &Runtime) {
        if let Some(trim) = self.trimmers.get() {
            (trim.all)(self, runtime);
        }
    }

    fn trim_all(&self, runtime: &Runtime) {
        let all: Vec<_> = self.all.lock().iter().filter_map(Weak::upgrade).collect();
        all.iter().for_each(|ledger| ledger.trim(runtime, Look::IfUnlocked, Some(0)));
    }
}
