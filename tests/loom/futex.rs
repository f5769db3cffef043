//! The real `kfd::Mutex`, on a model of the kernel's futex.

use crate::{
    lock::Mutex,
    model_with_preemptions, spawn,
    sync::{
        atomic::{AtomicU32, Ordering::*},
        weaken,
    },
};
use loom::{
    cell::Cell,
    thread::{self, Thread},
};
use std::{sync::Arc, time::Duration};

/// The part of `kfd::Host` that the lock uses.
pub trait Host {
    fn wait(&self, word: &AtomicU32, expected: u32, timeout: Option<Duration>);
    fn wake(&self, word: &AtomicU32, count: u32);
}

#[derive(Default)]
struct Futex {
    sleepers: loom::sync::Mutex<Vec<Thread>>,
    /// How many wake-ups to lose.
    to_lose: std::cell::Cell<u32>,
}

impl Host for Futex {
    fn wait(&self, word: &AtomicU32, expected: u32, _: Option<Duration>) {
        let mut sleepers = self.sleepers.lock().unwrap();
        // The kernel reads the latest value, as only an update does in loom.
        if word.compare_exchange(expected, expected, Relaxed, Relaxed).is_ok() {
            sleepers.push(thread::current());
            drop(sleepers);
            thread::park();
        }
    }

    fn wake(&self, _: &AtomicU32, count: u32) {
        let mut sleepers = self.sleepers.lock().unwrap();
        match self.to_lose.get() {
            0 => (0..count).map_while(|_| sleepers.pop()).for_each(|sleeper| sleeper.unpark()),
            left => self.to_lose.set(left - 1),
        }
    }
}

#[allow(clippy::arc_with_non_send_sync, reason = "loom's threads share one of the system's")]
fn contend(threads: usize, to_lose: u32) {
    model_with_preemptions(3, move || {
        let host: Arc<dyn Host> = Arc::new(Futex { to_lose: to_lose.into(), ..Futex::default() });
        let counter = Arc::new(Mutex::new(&host, Cell::new(0)));
        let count = |counter: &Mutex<Cell<usize>>| {
            let held = counter.lock();
            held.set(held.get() + 1);
        };
        let counting: Vec<_> = (0..threads).map(|_| spawn(&counter, count)).collect();
        counting.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(counter.lock().get(), threads);
    });
}

#[test]
fn the_lock_excludes_and_leaves_nobody_asleep() {
    contend(3, 0);
}

#[test]
#[should_panic = "Causality violation"]
fn locking_needs_acquire() {
    weaken("lock.rs", Acquire);
    contend(2, 0);
}

#[test]
#[should_panic = "Causality violation"]
fn unlocking_needs_release() {
    weaken("lock.rs", Release);
    contend(2, 0);
}

#[test]
#[should_panic = "deadlock"]
fn a_sleeper_needs_its_wake_up() {
    contend(2, 1);
}
