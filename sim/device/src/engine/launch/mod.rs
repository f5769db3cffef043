//! A dispatch in flight: which of its workgroups run when.

mod errors;
mod seats;
mod threads;
mod timed;

use super::{Port, Position, Progress, Step, hang};
use crate::memory::{Bus, Observed, ShaderBus};
use crate::{Defect, Record, Rule};
use amdgpu_pm4::descriptor::Rsrc1;
use errors::{new_workgroup, trap_causes, wave_error};
use seats::{Seat, Seats};
use sim_isa::{CodeCache, Dispatch, GlobalWaveSync, Status};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

/// Instructions in one step, during which ioctls and other queues wait.
const SLICE: u64 = 16 << 10;
/// A workgroup that runs for longer may be spinning on one that has not started.
const PATIENCE: u64 = 256 << 10;
/// In harsh mode, how many workgroups interleave.
const INTERLEAVED: usize = 3;

pub(super) struct Launch {
    id: u64,
    pub at: Position,
    seats: Seats,
    running: VecDeque<Seat>,
    timed: Option<timed::Timed>,
    scratch_claim: Option<Arc<()>>,
    wants_company: bool,
    /// Steps since it started, or since a workgroup slept or interrupted.
    busy_steps: u32,
    saw_stale_data: bool,
    /// The last interrupt that had a cause in it, as a trap handler's has (K14).
    trap_report: Option<u32>,
}

/// What a launch's workgroups see in one turn, besides memory.
#[derive(Clone, Copy)]
struct Moment {
    dispatch: u64,
    real_time: u64,
    shader_cycles: u64,
}

/// How a workgroup's turn went.
struct Turn {
    result: Result<Status, sim_isa::Error>,
    instructions: u64,
    observed: Observed,
}

impl Moment {
    fn run(
        self,
        seat: &mut Seat,
        bus: &mut Bus,
        code: &mut CodeCache,
        gws: Option<&mut GlobalWaveSync>,
        budget: u64,
    ) -> Turn {
        let Self { dispatch, real_time, shader_cycles } = self;
        let (observed, read_ahead) = Default::default();
        let mut memory =
            ShaderBus { bus, dispatch, real_time, shader_cycles, gws, observed, read_ahead };
        let before = seat.workgroup.counters().instructions;
        let result = seat.workgroup.run(code, &mut memory, budget);
        let instructions = seat.workgroup.counters().instructions - before;
        seat.run += instructions;
        Turn { result, instructions, observed: memory.observed }
    }
}

impl Launch {
    /// `scratch_slots` is how many waves the scratch ring holds, or 0 if the kernel needs none.
    pub fn new(
        port: &mut Port,
        mut dispatch: Dispatch,
        first: [u32; 3],
        scratch_slots: u32,
    ) -> Step<Self> {
        dispatch.scratch.wave_bytes /= if port.has(Defect::ShortScratch) { 4 } else { 1 };
        let storage = new_workgroup(&dispatch)?;
        let (chip, waves) = (port.chip, dispatch.waves_per_workgroup());
        if port.ring.cus == 0 {
            return hang(Rule::Q2, "the queue's mask leaves it no compute unit");
        }
        let resident =
            |cus: u32| cus.div_ceil(chip.pooled_cus()) * workgroups_per_unit(port, &dispatch);
        // In virtual time the units apply the mask, which may change while the kernel runs.
        let (mut masked, unmasked) = (resident(port.ring.cus), resident(chip.cus));
        if port.has(Defect::IgnoredMasks) {
            masked = unmasked;
        }
        let mut most_seats = if port.timing.is_some() { unmasked } else { masked };
        let mut scratch_claim = None;
        if scratch_slots > 0 {
            if scratch_slots / chip.scratch_partitions() < waves {
                return hang(Rule::S3, format!("TMPRING has no room for {waves} waves together"));
            }
            most_seats = most_seats.min(scratch_slots / waves);
            masked = masked.min(most_seats);
            let bytes = u64::from(scratch_slots) * u64::from(dispatch.scratch.wave_bytes);
            let range = dispatch.scratch.base..dispatch.scratch.base.saturating_add(bytes);
            if range.start != 0 {
                if !port.bus.vm.covers(range.clone(), |mapping| mapping.writable) {
                    port.imprudent(Rule::S3, format!("TMPRING's waves overrun into {range:x?}"));
                }
                scratch_claim = Some(port.claim_scratch(range));
            }
        }
        let mut all = dispatch.workgroup_counts();
        all[2] -= u32::from(all[2] > 1 && port.has(Defect::LostBlocks));
        let counts = [0, 1, 2].map(|axis| all[axis].saturating_sub(first[axis]));
        // Without execution, kernels in host memory still run: loaders upload code with them.
        let in_vram = port.bus.buffer(dispatch.entry).is_some_and(|buffer| buffer.is_vram());
        let counts = if port.execute || !in_vram { counts } else { [0; 3] };
        let seats =
            Seats::new(dispatch, storage, [first, counts], most_seats as usize, scratch_slots);
        if port.ring.has_gws && seats.total() > masked.into() {
            port.imprudent(Rule::Q23, format!("only {masked} workgroups can be resident"));
        }
        port.shaders.launches += 1;
        Ok(Self {
            id: port.shaders.launches,
            at: port.at,
            seats,
            running: VecDeque::new(),
            timed: None,
            scratch_claim,
            wants_company: false,
            busy_steps: 0,
            saw_stale_data: false,
            trap_report: None,
        })
    }

    pub fn uses_scratch(&self) -> bool {
        self.seats.scratch_slots > 0
    }

    pub fn has_started(&self) -> bool {
        self.seats.unstarted() < self.seats.total()
    }

    pub fn is_finished(&self) -> bool {
        self.seats.unstarted() == 0 && self.running.is_empty() && self.timed.is_none()
    }

    /// Runs one slice.
    pub fn run(&mut self, port: &mut Port) -> Step<Progress> {
        port.at = self.at;
        self.busy_steps = self.busy_steps.saturating_add(1);
        let progress = match port.timing {
            Some(_) => self.run_in_virtual_time(port)?,
            None if self.is_worth_threads(port) => self.run_on_threads(port)?,
            None => self.run_in_turns(port)?,
        };
        Ok(if self.is_finished() { Progress::Worked } else { progress })
    }

    fn run_in_turns(&mut self, port: &mut Port) -> Step<Progress> {
        let least = if port.harsh.is_on() { INTERLEAVED } else { 1 };
        let (mut spent, mut sleepers, mut progress) = (0, 0, Progress::Blocked);
        while spent < SLICE && (sleepers == 0 || sleepers < self.running.len()) {
            let wanted = std::mem::take(&mut self.wants_company) || self.running.len() < least;
            if wanted && let Some(seat) = self.seats.start_next(port.harsh) {
                self.running.push_front(seat);
                progress = Progress::Worked;
            }
            let Some(mut seat) = self.running.pop_front() else { break };
            let budget = SLICE >> port.harsh.below(10);
            let turn = self.run_workgroup(port, &mut seat, budget);
            spent += turn.instructions.max(16);
            let status = self.conclude(port, turn)?;
            match status {
                Status::Sleeping => sleepers += 1,
                _ => progress = Progress::Worked,
            }
            self.put_back(port, seat, status);
        }
        port.clock.advance(Duration::from_nanos(spent));
        Ok(progress)
    }

    fn put_back(&mut self, port: &Port, mut seat: Seat, status: Status) {
        if status == Status::Finished {
            self.seats.vacate(seat);
        } else if status == Status::Sleeping || seat.run >= PATIENCE {
            (self.wants_company, seat.run) = (true, 0);
            self.running.push_back(seat);
        } else if port.harsh.is_on() {
            self.running.push_back(seat);
        } else {
            self.running.push_front(seat);
        }
    }

    fn moment(&self, port: &Port) -> Moment {
        let shader_cycles = port.clock.ticks(port.bus.config.shader_mhz * 1000);
        Moment { dispatch: self.id, real_time: port.ticks(), shader_cycles }
    }

    fn run_workgroup(&self, port: &mut Port, seat: &mut Seat, budget: u64) -> Turn {
        let moment = self.moment(port);
        let gws = port.ring.has_gws.then_some(&mut port.shaders.gws);
        moment.run(seat, &mut port.bus, &mut port.shaders.code, gws, budget)
    }

    /// Acts on what a workgroup did in its turn.
    fn conclude(&mut self, port: &mut Port, turn: Turn) -> Step<Status> {
        let Observed { stale_read, lost_atomic, invalidated_code } = turn.observed;
        if let Some(caches) = &mut port.bus.caches {
            caches.make_room(port.bus.client);
        }
        if invalidated_code {
            port.shaders.forget_code();
        }
        if let Some(address) = lost_atomic {
            port.imprudent(Rule::M11, format!("an atomic on {address:#x} needs PCIe atomics"));
        }
        if let Some(address) = stale_read
            && !std::mem::replace(&mut self.saw_stale_data, true)
        {
            self.record(port, |queue, kernel| Record::StaleRead { queue, kernel, address });
        }
        let status = turn.result.map_err(|error| wave_error(port, self.trap_report, &error))?;
        if let Status::Interrupt { data } = status {
            self.trap_report = (trap_causes(data) != 0).then_some(data).or(self.trap_report);
            port.events.interrupt(data & 0xff_ffff);
        }
        if !matches!(status, Status::Finished | Status::Preempted) {
            self.busy_steps = 0;
        }
        Ok(status)
    }

    fn record(&self, port: &mut Port, record: impl FnOnce(u32, String) -> Record) {
        if port.journal.tracing {
            let kernel = port.kernel_name(self.at.kernel.unwrap_or_default());
            port.journal.record(|| record(port.ring.queue, kernel));
        }
    }

    pub fn end(self, port: &mut Port) {
        port.bus.caches.iter_mut().for_each(|caches| caches.end_dispatch(self.id));
        self.record(port, |queue, kernel| Record::DispatchDone {
            queue,
            kernel,
            instructions: self.seats.counters().map(|counters| counters.instructions).sum(),
            lane_operations: self.seats.counters().map(|counters| counters.lane_operations).sum(),
        });
        drop(self.scratch_claim);
    }
}

/// How many workgroups one compute unit holds, or one pair that pools them.
fn workgroups_per_unit(port: &Port, dispatch: &Dispatch) -> u32 {
    let (chip, lanes) = (port.chip, dispatch.wave_size.lanes() as u32);
    let pooled = chip.pooled_cus();
    let wave_bytes = Rsrc1(dispatch.rsrc1).vgprs(chip.packets(), lanes) * lanes * 4;
    let per_simd =
        chip.waves_per_simd.min((chip.vgpr_kib_per_cu << 10) / chip.simds_per_cu / wave_bytes);
    let by_waves = pooled * chip.simds_per_cu * per_simd / dispatch.waves_per_workgroup();
    let by_lds = pooled * (chip.lds_kib << 10) / dispatch.lds_bytes.max(1);
    by_waves.min(by_lds).max(1)
}
