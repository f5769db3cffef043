//! All the program's threads, and how to know that none of them runs.
//!
//! Most turns end in a call to us. Nothing announces that a thread has begun, ended, or gone to
//! sleep in the kernel, so /proc tells those.

use super::thread::{LONGEST_TURN, State, Thread};
use super::vdso;
use crate::caller::Caller;
use crate::seccomp::{Listener, Notification, Received};
use crate::server::PATROL;
use sim_device::timing;
use std::sync::{Arc, Once};
use std::time::Duration;
use std::{io, mem};

/// How long a turn lasts before we first look whether it has ended silently.
const FIRST_LOOK: Duration = Duration::from_millis(1);

pub struct Roster {
    listener: Arc<Listener>,
    /// Oldest first.
    pub threads: Vec<Thread>,
    /// Whether threads may have begun or ended, or been sent a signal.
    stirred: bool,
    has_deaths: bool,
    has_ended: bool,
    /// Processes in an exec, which brings them the real clock.
    renewing: Vec<u32>,
    pub clock_error: Option<io::Error>,
    told_of_spin: Once,
}

impl Roster {
    pub fn new(listener: Arc<Listener>) -> Self {
        let (threads, has_deaths, has_ended, renewing, clock_error) = Default::default();
        let (stirred, told_of_spin) = (true, Once::new());
        Self {
            listener,
            threads,
            stirred,
            has_deaths,
            has_ended,
            renewing,
            clock_error,
            told_of_spin,
        }
    }

    pub fn stir(&mut self) {
        self.stirred = true;
    }

    /// Prepares for a call that may start, end or signal threads.
    pub fn expect_change(&mut self, process: u32, call: i64) {
        self.stir();
        if [libc::SYS_execve, libc::SYS_execveat].contains(&call) {
            self.renewing.push(process);
            self.has_deaths = true;
        } else if call == libc::SYS_exit_group {
            let doomed = self.threads.iter_mut().filter(|thread| thread.process == process);
            doomed.for_each(|thread| thread.state = State::Dying);
        }
    }

    /// Whether an address space may have ended since this was last asked.
    pub fn take_deaths(&mut self) -> bool {
        mem::take(&mut self.has_deaths)
    }

    /// Whether some thread can act at a time that is not ours to choose.
    pub fn hears_from_outside(&self) -> bool {
        self.threads.iter().any(Thread::is_at_large)
    }

    /// Waits until no thread has the turn. Returns whether any is left.
    pub fn await_stillness(&mut self, now: Duration) -> bool {
        let mut patience = FIRST_LOOK;
        while !self.has_ended {
            if self.threads.iter().any(Thread::is_running) {
                if !self.receive(now, patience) {
                    patience = PATROL.min(2 * patience);
                    self.inspect(now, Thread::is_running);
                }
                continue;
            }
            // The last turn may have woken a thread that slept in the kernel, or made a new one.
            if mem::take(&mut self.stirred) {
                self.survey(now);
                self.inspect(now, |thread| thread.call().is_none());
                self.stirred |= self.threads.iter().any(Thread::is_running);
            } else if self.hears_from_outside() {
                self.inspect(now, Thread::is_at_large);
            }
            if !self.stirred && !self.threads.iter().any(Thread::is_running) {
                return true;
            }
        }
        false
    }

    /// Spends real time in which only a thread that is at large can make a call.
    pub fn listen(&mut self, now: Duration, time: Duration) {
        self.receive(now, time);
    }

    /// Returns whether a call came.
    fn receive(&mut self, now: Duration, timeout: Duration) -> bool {
        match self.listener.receive(Some(timeout)) {
            Received::Call(call) => self.arrive(call, now),
            Received::Nothing => return false,
            Received::End => {
                self.has_ended = true;
                return false;
            }
        }
        true
    }

    fn arrive(&mut self, call: Notification, now: Duration) {
        self.enrol(Caller(call.thread));
        let Some(thread) = self.threads.iter_mut().find(|t| t.id.0 == call.thread) else { return };
        thread.state = State::Asking { call, due: now + timing::SYSTEM_CALL };
        thread.last_call = now;
        if self.renewing.contains(&thread.process) {
            self.renewing.retain(|&process| process != thread.process);
            // The thread may have been killed since its call.
            let failed =
                vdso::redirect(thread.id).err().filter(|_| self.listener.is_waiting(&call));
            self.clock_error = self.clock_error.take().or(failed);
        }
    }

    fn enrol(&mut self, id: Caller) {
        if self.threads.iter().all(|thread| thread.id.0 != id.0) {
            self.threads.extend(Thread::find(id));
        }
    }

    /// Looks at threads that are in no call of ours.
    fn inspect(&mut self, now: Duration, chosen: fn(&Thread) -> bool) {
        let before = self.threads.len();
        self.threads.retain_mut(|thread| !chosen(thread) || thread.inspect());
        if self.threads.len() < before {
            (self.has_deaths, self.stirred) = (true, true);
            // The kernel has cleared the words on which others wait for these threads' end.
            let joiners = self.threads.iter_mut().filter(|thread| thread.futex_has_changed());
            joiners.for_each(|thread| thread.wake(now));
        }
        if let Some(thread) = self.threads.iter().find(|thread| thread.spins) {
            self.told_of_spin.call_once(|| {
                crate::warn(format!(
                    "thread {} has run for {LONGEST_TURN:?} without sleeping or reading a clock, so \
                     virtual time goes on beside it, and this run's times may not repeat",
                    thread.id.0
                ));
            });
        }
        // A thread that seemed to sleep in the kernel may have been on its way to us.
        while self.receive(now, Duration::ZERO) {}
    }

    /// Finds new threads, those that have been killed in a call, and those that a signal wakes.
    fn survey(&mut self, now: Duration) {
        let mut processes = Caller(std::process::id()).children();
        while let Some(process) = processes.pop() {
            process.threads().for_each(|thread| self.enrol(thread));
            processes.extend(process.children());
        }
        for thread in &mut self.threads {
            if thread.call().is_some_and(|call| !self.listener.is_waiting(call)) {
                thread.state = State::Dying;
            }
            thread.interrupt_if_signalled(now);
        }
    }
}
