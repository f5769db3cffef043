//! How time passes for a thread that polls or sleeps: by itself, by steps, or by the model.

use super::SimHost;
use crate::{Wait, engine::Progress, harsh::LONGEST_DELAY, timing};
use kfd::Errno;
use rustix::thread::futex;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

/// How often a sleeping thread looks for a broken rule.
const WATCH_PERIOD: Duration = Duration::from_millis(50);
/// How far virtual time moves while a blocked GPU polls.
const POLL_PERIOD: Duration = Duration::from_micros(50);

impl SimHost {
    /// Runs the GPUs until every queue is empty or waits for the client.
    pub fn settle(&self) {
        if self.0.virtual_time {
            while !self.0.machine.advance(Duration::MAX) {}
            return self.0.enforce();
        }
        let mut last_work = self.read_clock();
        loop {
            match self.step() {
                Progress::Worked | Progress::Dawdling => last_work = self.read_clock(),
                Progress::Blocked if self.read_clock() - last_work <= 2 * LONGEST_DELAY => {
                    self.skip(POLL_PERIOD)
                }
                Progress::Blocked | Progress::Idle => break,
            }
        }
        self.0.enforce();
    }

    /// One turn of a loop that polls.
    pub(super) fn spin(&self) {
        if self.0.virtual_time {
            self.let_pass(timing::SYSTEM_CALL);
        } else if self.0.deterministic {
            self.step();
        } else {
            self.0.machine.nudge();
            thread::yield_now();
        }
        self.0.enforce();
    }

    /// A look at a virtual clock moves it on, so that a loop that waits for a time ends.
    pub(super) fn read_clock(&self) -> Duration {
        if !self.0.deterministic {
            return crate::clock::Clock::Real.now();
        } else if self.0.virtual_time {
            self.let_pass(timing::SYSTEM_CALL);
            return self.0.machine.now();
        }
        self.0.machine.locked(|system| {
            system.common.clock.advance(Duration::from_nanos(100));
            system.common.clock.now()
        })
    }

    fn step(&self) -> Progress {
        self.0.machine.locked(|system| system.step()).unwrap_or(Progress::Idle)
    }

    /// Runs the GPUs for a stretch of virtual time, or until they wake a sleeper.
    fn let_pass(&self, time: Duration) {
        let until = self.0.machine.now().saturating_add(time);
        if self.0.machine.advance(until) {
            self.0.machine.skip_to(until);
        }
    }

    /// Moves the clock on, if it is virtual.
    fn skip(&self, time: Duration) {
        self.0.machine.locked(|system| system.common.clock.advance(time));
    }

    /// Spends some of a sleep that ends when `word` changes, or after `remaining`.
    pub(super) fn doze(&self, word: &AtomicU32, expected: u32, remaining: Option<Duration>) {
        let sleep = |time: Duration| {
            _ = futex::wait(word, futex::Flags::PRIVATE, expected, time.try_into().ok().as_ref());
        };
        if !self.0.deterministic {
            self.0.machine.nudge();
            sleep(remaining.map_or(WATCH_PERIOD, |time| time.min(WATCH_PERIOD)));
        } else if self.0.virtual_time {
            self.let_pass(remaining.unwrap_or(POLL_PERIOD));
        } else {
            match (self.step(), remaining) {
                _ if word.load(SeqCst) != expected => {}
                (Progress::Worked, _) => {}
                (Progress::Idle, Some(remaining)) => self.skip(remaining),
                // Only another thread can end this sleep.
                (Progress::Idle, None) => sleep(POLL_PERIOD),
                _ => self.skip(POLL_PERIOD),
            }
        }
        self.0.enforce();
    }

    pub(super) fn finish(&self, wait: &Wait) -> Result<(), Errno> {
        loop {
            let wakes = self.0.local.wakes.load(SeqCst);
            if let Some(result) = wait.poll() {
                return result;
            }
            self.doze(&self.0.local.wakes, wakes, wait.remaining());
        }
    }
}
