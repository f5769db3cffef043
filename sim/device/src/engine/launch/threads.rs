//! A long launch in plain mode, whose workgroups run on several host threads.
//!
//! The threads live for one step, so between steps the machine has one owner as ever. They only run
//! instructions: whatever else a workgroup needs ends the step, and is done afterwards.

use super::{Launch, Moment, SLICE, Seat, Seats, Turn};
use crate::engine::{Port, Progress, Step};
use crate::{harsh::Harsh, memory::Bus};
use sim_isa::{CodeCache, Status};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::thread;

/// A kernel that has kept busy for so many steps is likely to repay the threads' start.
const STEPS_ALONE: u32 = 4;
/// The instructions of each thread in one step, and between its looks at whether that is over.
const SHARE: u64 = 16 * SLICE;
const PIECE: u64 = SLICE / 2;

/// What the threads of one step share.
struct Crew<'a> {
    moment: Moment,
    work: Mutex<(&'a mut VecDeque<Seat>, &'a mut Seats)>,
    callers: &'a AtomicUsize,
    over: AtomicBool,
}

impl Launch {
    pub(super) fn is_worth_threads(&self, port: &Port) -> bool {
        self.busy_steps > STEPS_ALONE && !port.ring.has_gws && self.useful_threads(port) > 1
    }

    fn useful_threads(&self, port: &Port) -> usize {
        let workgroups = self.seats.unstarted() + self.running.len() as u128;
        workgroups.min(port.threads.min(self.seats.most) as u128) as usize
    }

    pub(super) fn run_on_threads(&mut self, port: &mut Port) -> Step<Progress> {
        if std::mem::take(&mut self.wants_company)
            && let Some(seat) = self.seats.start_next(port.harsh)
        {
            self.running.push_front(seat);
        }
        let (helpers, moment) = (self.useful_threads(port) - 1, self.moment(port));
        let (shaders, bus) = (&mut *port.shaders, &port.bus);
        shaders
            .helpers_code
            .resize_with(helpers.max(shaders.helpers_code.len()), CodeCache::default);
        let work = Mutex::new((&mut self.running, &mut self.seats));
        let crew = &Crew { moment, work, callers: port.callers, over: AtomicBool::new(false) };
        let last_turns: Vec<_> = thread::scope(|scope| {
            // The work of a thread that cannot be started falls to the others.
            let started = shaders.helpers_code[..helpers].iter_mut().filter_map(|code| {
                let bus = bus.uncached();
                thread::Builder::new().spawn_scoped(scope, move || crew.work(bus, code)).ok()
            });
            let helpers: Vec<_> = started.collect();
            let own = crew.work(bus.uncached(), &mut shaders.code);
            let joined = helpers.into_iter().map(|helper| helper.join());
            let theirs =
                joined.map(|last| last.unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            theirs.chain([own]).flatten().collect()
        });
        for (seat, turn) in last_turns {
            let status = self.conclude(port, turn)?;
            self.put_back(port, seat, status);
        }
        Ok(Progress::Worked)
    }
}

impl Crew<'_> {
    /// Runs workgroups until the step is over. Gives the last turn, unless no workgroup was left.
    fn work(&self, mut bus: Bus, code: &mut CodeCache) -> Option<(Seat, Turn)> {
        let (mut seat, mut spent) = (self.exchange(None)?, 0);
        loop {
            let turn = self.moment.run(&mut seat, &mut bus, code, None, PIECE);
            spent += turn.instructions.max(16);
            let is_ordinary = matches!(turn.result, Ok(Status::Finished | Status::Preempted))
                && turn.observed == Default::default();
            if !is_ordinary || spent >= SHARE || self.callers.load(Relaxed) > 0 {
                self.over.store(true, Relaxed);
                return Some((seat, turn));
            } else if self.over.load(Relaxed) {
                return Some((seat, turn));
            } else if matches!(turn.result, Ok(Status::Finished)) {
                seat = self.exchange(Some(seat))?;
            }
        }
    }

    /// Gives back a finished workgroup's seat, and takes the next workgroup.
    fn exchange(&self, finished: Option<Seat>) -> Option<Seat> {
        let (running, seats) = &mut *self.work.lock().unwrap_or_else(PoisonError::into_inner);
        finished.into_iter().for_each(|seat| seats.vacate(seat));
        running.pop_front().or_else(|| seats.start_next(&mut Harsh::new(None)))
    }
}
