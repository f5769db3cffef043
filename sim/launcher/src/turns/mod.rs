//! Virtual time for a whole program: its threads take turns with each other and with the GPUs.
//!
//! A thread's turn lasts until its next intercepted call, and takes no time. Clocks, sleeps and
//! futexes are among those calls, and are served here. Only when every thread stands still does the
//! clock move, to whichever thread or GPU is due next, the oldest thread first. So nothing depends
//! on how Linux schedules them.

mod calls;
mod roster;
mod thread;
mod vdso;

pub use calls::CALLS;

use crate::Error;
use crate::seccomp::{Answer, Notification};
use crate::server::{PATROL, Served, Server};
use calls::Request;
use roster::Roster;
use sim_device::{Machine, timing};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};
use thread::{Sleep, State};

/// While the world outside may act, virtual time skips no more than this ahead of real time.
const PACE: Duration = Duration::from_millis(1);

/// Turns off address randomisation where that is allowed, since hashes and orders depend on it.
pub fn fix_addresses(command: &mut Command) {
    const QUERY: libc::c_ulong = 0xffff_ffff;
    // SAFETY: these are plain system calls, which are safe after a fork.
    unsafe {
        command.pre_exec(|| {
            libc::personality(
                (libc::personality(QUERY) | libc::ADDR_NO_RANDOMIZE) as libc::c_ulong,
            );
            Ok(())
        });
    }
}

/// Answers calls until no filtered thread is left.
pub fn serve(server: Server, observe: &mut impl FnMut(&Machine)) -> Result<(), Error> {
    let roster = Roster::new(server.listener.clone());
    let mut turns = Turns { machine: server.machine, server, roster };
    let mut last_patrol = Instant::now();
    while turns.roster.await_stillness(turns.machine.now()) {
        if turns.roster.take_deaths() {
            turns.server.forget_the_dead();
        }
        turns.next();
        // This comes at a real time, so it must change nothing unless the world outside has.
        if last_patrol.elapsed() >= PATROL {
            last_patrol = Instant::now();
            turns.roster.stir();
            observe(turns.machine);
        }
    }
    turns.roster.clock_error.map_or(Ok(()), |error| Err(Error::RealClock(error)))
}

struct Turns<'a> {
    machine: &'a Machine,
    server: Server<'a>,
    roster: Roster,
}

impl Turns<'_> {
    /// Does the next thing that is due.
    fn next(&mut self) {
        let now = self.machine.now();
        self.roster.threads.iter_mut().for_each(|thread| thread.poll_driver(now));
        let dues = self.roster.threads.iter().enumerate();
        let next = dues.filter_map(|(index, thread)| Some((thread.due()?, index))).min();
        let until = next.map_or(Duration::MAX, |(due, _)| due);
        if !self.machine.advance(until) {
            return;
        }
        let now = self.machine.now();
        if until.saturating_sub(now) > PACE && self.roster.hears_from_outside() {
            self.roster.listen(now, PACE);
            return self.machine.skip_to(now + PACE);
        }
        let Some((due, index)) = next else { return self.roster.listen(now, PATROL) };
        self.machine.skip_to(due);
        self.take_turn(index, due.max(now));
    }

    fn take_turn(&mut self, index: usize, now: Duration) {
        let thread = &mut self.roster.threads[index];
        match std::mem::replace(&mut thread.state, State::RUNNING) {
            State::Asking { call, .. } => self.take_call(index, call, now),
            State::Answered { call, answer, .. } => self.server.listener.answer(&call, answer),
            State::Sleeping { call, sleep, .. } => {
                thread.state = State::woken(call, sleep.time_out(), now);
            }
            unparked => thread.state = unparked,
        }
    }

    fn take_call(&mut self, index: usize, call: Notification, now: Duration) {
        let process = self.roster.threads[index].process;
        let answer = match Request::decode(&call, now) {
            Err(errno) => Answer::Return(Err(errno)),
            Ok(Request::Done(value)) => Answer::Return(Ok(value)),
            Ok(Request::Sleep { sleep, deadline }) => {
                return self.roster.threads[index].state =
                    State::Sleeping { call, sleep, deadline };
            }
            Ok(Request::Wake { futex, count }) => {
                let wakes =
                    self.roster.threads.iter_mut().filter(|t| t.is_woken_by(process, futex));
                let mut sleepers: Vec<_> = wakes.collect();
                sleepers.sort_by_key(|thread| thread.last_call);
                sleepers.truncate(count);
                sleepers.iter_mut().for_each(|thread| thread.wake(now));
                Answer::Return(Ok(sleepers.len() as i64))
            }
            Ok(Request::OtherFutex(futexes)) => {
                for thread in &mut self.roster.threads {
                    if futexes.iter().any(|&futex| thread.is_woken_by(process, futex)) {
                        thread.wake(now);
                    }
                }
                Answer::NotOurs
            }
            Ok(Request::Stirs) => {
                self.roster.expect_change(process, call.number);
                Answer::NotOurs
            }
            Ok(Request::NotTime) => return self.take_gpu_call(index, call, now),
        };
        self.server.listener.answer(&call, answer);
    }

    fn take_gpu_call(&mut self, index: usize, call: Notification, now: Duration) {
        self.roster.threads[index].state = match self.server.serve(call) {
            Served::Answer(answer @ Answer::Return(_)) if call.number == libc::SYS_ioctl => {
                State::Answered {
                    call,
                    answer,
                    due: now + timing::of_ioctl(call.arguments[1] as u32),
                }
            }
            Served::Answer(answer) => return self.server.listener.answer(&call, answer),
            Served::Sleeps(wait) => {
                let deadline = wait.remaining().map(|time| now + time);
                State::Sleeping { call, sleep: Sleep::Driver(wait), deadline }
            }
            Served::ComesAgain => return,
        };
    }
}
