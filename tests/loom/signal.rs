//! A model of `rt_core::signal::Signal`, and of how a ring uses its markers again.

use crate::{
    spawn,
    sync::{
        atomic::{AtomicU64, Ordering::*},
        weaken,
    },
};
use loom::cell::Cell;
use std::sync::Arc;

pub struct Signal(AtomicU64);

impl Signal {
    pub fn armed() -> Self {
        Self(AtomicU64::new(1))
    }

    /// What firmware does after a packet's release fence, and `Signal::complete`.
    pub fn complete(&self) {
        self.0.store(0, Release);
    }

    /// Mirrors `Signal::is_done`.
    pub fn is_done(&self) -> bool {
        self.0.load(Acquire) == 0
    }

    /// Mirrors `Signal::rearm`.
    fn rearm(&self) {
        self.0.store(1, Release);
    }
}

#[allow(clippy::arc_with_non_send_sync, reason = "loom's threads share one of the system's")]
fn read_results() {
    loom::model(|| {
        let shared = Arc::new((Signal::armed(), Cell::new(0)));
        let firmware = spawn(&shared, |(signal, result)| {
            result.set(42);
            signal.complete();
        });
        let (signal, result) = &*shared;
        if signal.is_done() {
            assert_eq!(result.get(), 42);
        }
        firmware.join().unwrap();
    });
}

#[test]
fn completion_shows_the_results() {
    read_results();
}

#[test]
#[should_panic = "Causality violation"]
fn polling_needs_acquire() {
    weaken("signal.rs", Acquire);
    read_results();
}

/// A waiter, which is a thread or another ring, holds a marker while its own ring wants one.
fn reuse(minds_holders: bool) {
    loom::model(move || {
        let signal = Arc::new(Signal::armed());
        let mut marker = loom::sync::Arc::new(());
        let held = marker.clone();
        let firmware = spawn(&signal, Signal::complete);
        let awaited = signal.clone();
        let waiter = loom::thread::spawn(move || {
            let _held = held;
            firmware.join().unwrap();
            awaited.is_done()
        });
        // Mirrors `Ring::retire` and `Marker::rearm`.
        let is_spare =
            signal.is_done() && (!minds_holders || loom::sync::Arc::get_mut(&mut marker).is_some());
        if is_spare {
            signal.rearm();
        }
        drop(marker);
        assert!(waiter.join().unwrap(), "the waiter would wait for ever");
    });
}

#[test]
fn a_marker_is_never_rearmed_while_it_is_awaited() {
    reuse(true);
}

#[test]
#[should_panic = "the waiter would wait for ever"]
fn completion_alone_does_not_free_a_marker() {
    reuse(false);
}
