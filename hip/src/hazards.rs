//! Hazard pointers: how a thread uses an object that another may destroy, without a lock and without
//! writing to memory that other threads use.
//!
//! A thread announces the handle, and then checks that it is still live. A destroyer kills the
//! handle, and then checks that no thread has announced it. Both steps are sequentially consistent,
//! so at least one of the two sees the other.

use crate::handles::lock;
use core::{
    cell::Cell,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::*},
};
use std::sync::Mutex;

/// One thread's announcements, a word for each use that can nest. It has a cache line to itself.
#[derive(Default)]
#[repr(align(64))]
pub struct Hazards {
    handles: [AtomicUsize; 3],
    has_thread: AtomicBool,
}

/// Which of an [`Announcement`]'s words a handle takes.
#[derive(Clone, Copy)]
pub enum Use {
    Object,
    Stream,
}

/// Every thread's, and those that ended threads left for later ones.
static ALL: Mutex<Vec<&'static Hazards>> = Mutex::new(Vec::new());

/// Objects that were in use when they were destroyed, with their handles.
static DEFERRED: Mutex<Vec<(usize, Box<dyn Send>)>> = Mutex::new(Vec::new());
static ANY_DEFERRED: AtomicBool = AtomicBool::new(false);

impl Hazards {
    /// Finds a set for the calling thread, which must `forget` it when told to, as it ends.
    #[cold]
    pub fn adopt(forget: fn()) -> &'static Self {
        struct Return(&'static Hazards, fn());
        impl Drop for Return {
            fn drop(&mut self) {
                let Self(hazards, forget) = self;
                forget();
                hazards.has_thread.store(false, Release);
            }
        }
        thread_local!(static RETURN: Cell<Option<Return>> = const { Cell::new(None) });

        let mut all = lock(&ALL);
        let hazards =
            all.iter().copied().find(|hazards| !hazards.has_thread.load(Acquire)).unwrap_or_else(
                || {
                    let new = &*Box::leak(Box::default());
                    all.push(new);
                    new
                },
            );
        hazards.has_thread.store(true, Relaxed);
        // A call from a later exit handler keeps its set for good.
        _ = RETURN.try_with(|slot| slot.set(Some(Return(hazards, forget))));
        hazards
    }

    /// For one object, just long enough to take a reference count.
    #[inline(always)]
    pub fn brief(&self) -> Announcement<'_> {
        Announcement([&self.handles[0], &self.handles[0]])
    }

    /// For a stream and one object, for the length of a call that never waits.
    #[inline(always)]
    pub fn steady(&self) -> Announcement<'_> {
        Announcement([&self.handles[1], &self.handles[2]])
    }
}

/// Keeps the object of each of its handles alive, if the handle was live after it was added.
pub struct Announcement<'a>([&'a AtomicUsize; 2]);

impl Announcement<'_> {
    /// Each word takes one handle.
    #[inline(always)]
    pub fn add(&self, word: Use, handle: usize) {
        self.0[word as usize].store(handle, SeqCst);
    }
}

impl Drop for Announcement<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0[0].store(0, Release);
        self.0[1].store(0, Release);
        // If this misses the flag, any thread's next call sees it.
        if ANY_DEFERRED.load(Relaxed) {
            drop_deferred();
        }
    }
}

fn is_announced(handle: usize) -> bool {
    lock(&ALL).iter().flat_map(|hazards| &hazards.handles).any(|word| word.load(SeqCst) == handle)
}

/// Drops the object of a handle that has been killed, now or when its last user has done.
pub fn retire<T: Send + 'static>(handle: usize, object: T) {
    if is_announced(handle) {
        let mut deferred = lock(&DEFERRED);
        deferred.push((handle, Box::new(object)));
        ANY_DEFERRED.store(true, Relaxed);
    }
}

#[cold]
#[inline(never)]
fn drop_deferred() {
    let mut deferred = lock(&DEFERRED);
    let unused: Vec<_> = deferred.extract_if(.., |(handle, _)| !is_announced(*handle)).collect();
    ANY_DEFERRED.store(!deferred.is_empty(), Relaxed);
    drop(deferred);
    drop(unused);
}
