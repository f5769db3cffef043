//! A launch in virtual time, whose workgroups run when the compute units say.

use super::{Launch, Seat, workgroups_per_unit};
use crate::engine::{Port, Progress, Step};
use crate::timing::{Demand, SLEEP_CYCLES, Ticket, Units};
use sim_isa::Status;
use std::collections::HashMap;

/// Instructions that are run at one instant, and then paid for. Their stores show that much early.
const TURN: u64 = 4096;

pub(super) struct Timed {
    ticket: Ticket,
    /// The workgroups that have more instructions to run.
    unfinished: HashMap<u64, Seat>,
}

impl Launch {
    pub(super) fn run_in_virtual_time(&mut self, port: &mut Port) -> Step<Progress> {
        let mut timed = self.timed.take().unwrap_or_else(|| self.submit(port));
        let mut progress = Progress::Blocked;
        while let Some(due) = units(port).next_due(&timed.ticket) {
            let seat =
                timed.unfinished.remove(&due.key).or_else(|| self.seats.start_next(port.harsh));
            let mut seat = seat.expect("no more workgroups start than there are seats");
            let turn = self.run_workgroup(port, &mut seat, TURN);
            let (instructions, now) = (turn.instructions, port.clock.now());
            let status = self.conclude(port, turn)?;
            let idle_cycles = if status == Status::Sleeping { SLEEP_CYCLES } else { 0 };
            units(port).charge(now, due, instructions, idle_cycles, status == Status::Finished);
            match status {
                Status::Finished => self.seats.vacate(seat),
                _ => drop(timed.unfinished.insert(due.key, seat)),
            }
            progress = Progress::Worked;
        }
        self.timed = Some(timed).filter(|timed| !units(port).is_done(&timed.ticket));
        Ok(progress)
    }

    fn submit(&self, port: &mut Port) -> Timed {
        let dispatch = self.seats.dispatch();
        let demand = Demand {
            queue: port.timing.as_ref().expect("time is virtual").queue,
            workgroups: self.seats.total(),
            waves: dispatch.waves_per_workgroup(),
            lanes: dispatch.wave_size.lanes() as u32,
            per_unit: workgroups_per_unit(port, dispatch),
            most_started: self.seats.most,
        };
        Timed { ticket: units(port).submit(demand), unfinished: HashMap::new() }
    }
}

fn units<'a>(port: &'a mut Port) -> &'a mut Units {
    port.timing.as_mut().expect("time is virtual").units
}
