//! A model of `Runtime::sleep_until` and `kfd::Event`, against one of the driver's events (K10, K11).
//!
//! Sleeps here have no time limit, so a wake-up that a real nap would make up for is a deadlock.

use crate::{model_with_preemptions, signal::Signal, spawn};
use loom::sync::{
    Condvar, Mutex,
    atomic::{AtomicBool, AtomicU64, Ordering::*},
};
use std::sync::Arc;

/// An event that resets itself (linux: kfd_events.c).
struct DriverEvent {
    state: Mutex<EventState>,
    raised: Condvar,
}

struct EventState {
    signaled: bool,
    age: u64,
    waiters: usize,
}

impl DriverEvent {
    /// Mirrors `set_event`.
    fn raise(&self) {
        let mut state = self.state.lock().unwrap();
        state.signaled = state.waiters == 0;
        state.age += 1;
        self.raised.notify_all();
    }

    /// Mirrors `init_event_waiter` and `kfd_wait_on_events`. An age of zero asks for none.
    fn wait(&self, last_age: u64) -> u64 {
        let mut state = self.state.lock().unwrap();
        let age = state.age;
        if !std::mem::take(&mut state.signaled) && [0, age].contains(&last_age) {
            state.waiters += 1;
            while state.age == age {
                state = self.raised.wait(state).unwrap();
            }
            state.waiters -= 1;
        }
        if last_age == 0 { 0 } else { state.age }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    None,
    WatchesAfterChecking,
    SharesWithoutAges,
}

/// A queue's `Wake`, and two signals that share it.
struct Wake {
    event: DriverEvent,
    age: AtomicU64,
    taken: AtomicBool,
    signals: [Signal; 2],
}

impl Wake {
    /// Mirrors `Runtime::sleep_until`, with `Wake::claim`, `Event::watch` and `Events::wait`.
    fn sleep_until(&self, signal: usize, have_ages: bool, flaw: Flaw) {
        let shareable = have_ages || flaw == Flaw::SharesWithoutAges;
        loop {
            let is_claimed = shareable || !self.taken.swap(true, Acquire);
            let mut watched = if have_ages { self.age.load(Acquire) } else { 0 };
            let is_done = self.signals[signal].is_done();
            if flaw == Flaw::WatchesAfterChecking {
                watched = self.age.load(Acquire);
            }
            if is_claimed && !is_done {
                let age = self.event.wait(watched);
                if have_ages {
                    self.age.fetch_max(age, AcqRel);
                }
            }
            if is_claimed && !shareable {
                self.taken.store(false, Release);
            }
            if is_done {
                return;
            }
            if !is_claimed {
                // A blind nap, or as many as it takes.
                loom::thread::yield_now();
            }
        }
    }
}

/// Two threads wait, each for its own signal, while firmware completes both.
fn wait_together(have_ages: bool, flaw: Flaw) {
    model_with_preemptions(2, move || {
        let state = Mutex::new(EventState { signaled: false, age: 1, waiters: 0 });
        let wake = Arc::new(Wake {
            event: DriverEvent { state, raised: Condvar::new() },
            age: AtomicU64::new(1),
            taken: AtomicBool::new(false),
            signals: [Signal::armed(), Signal::armed()],
        });
        let sleepers = [0, 1]
            .map(|signal| spawn(&wake, move |wake| wake.sleep_until(signal, have_ages, flaw)));
        for signal in &wake.signals {
            signal.complete();
            wake.event.raise();
        }
        sleepers.into_iter().for_each(|sleeper| sleeper.join().unwrap());
    });
}

#[test]
fn with_ages_no_sleeper_misses_its_signal() {
    wait_together(true, Flaw::None);
}

#[test]
fn without_ages_the_one_sleeper_never_misses_its_signal() {
    wait_together(false, Flaw::None);
}

#[test]
#[should_panic = "deadlock"]
fn the_watch_must_start_before_the_check() {
    wait_together(true, Flaw::WatchesAfterChecking);
}

#[test]
#[should_panic = "deadlock"]
fn without_ages_an_event_cannot_be_shared() {
    wait_together(false, Flaw::SharesWithoutAges);
}
