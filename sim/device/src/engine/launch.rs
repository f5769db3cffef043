//! A dispatch in flight: which of its workgroups run when.

use super::{Effect, Port, Position, Progress, Step, Stop, hang, reject};
use crate::memory::ShaderBus;
use crate::{Record, Rule, Verdict};
use amdgpu_pm4::descriptor::Rsrc1;
use kfd::uapi::*;
use sim_isa::{Dispatch, DispatchError, ErrorKind, Status, Workgroup};
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

/// Instructions in one step, during which ioctls and other queues wait.
const SLICE: u64 = 16 << 10;
/// A workgroup that runs for longer may be spinning on one that has not started.
const PATIENCE: u64 = 256 << 10;
/// In harsh mode: how many workgroups interleave, and how many start out of order.
const INTERLEAVED: usize = 3;
const SHUFFLED: usize = 64;

/// The hole between the two halves of the address space (linux: AMDGPU_GMC_HOLE_START).
const UNTRANSLATED: Range<u64> = 1 << 47..0xffff_8000_0000_0000;

/// A place for a workgroup on a compute unit.
struct Seat {
    workgroup: Workgroup,
    first_scratch_slot: u32,
    /// Instructions since it started or last let another start.
    run: u64,
}

pub(super) struct Launch {
    id: u64,
    pub at: Position,
    dispatch: Dispatch,
    /// The ids that run are `first..first + counts`.
    first: [u32; 3],
    counts: [u32; 3],
    /// How many have been put in `upcoming`, which is taken from the back.
    listed: u128,
    upcoming: Vec<[u32; 3]>,
    running: VecDeque<Seat>,
    vacant: Vec<Seat>,
    most_seats: usize,
    scratch_slots: u32,
    scratch_claim: Option<Arc<()>>,
    wants_company: bool,
    saw_stale_data: bool,
    /// The last interrupt that had a cause in it, as a trap handler's has (K14).
    trap_report: Option<u32>,
}

impl Launch {
    /// `scratch_slots` is how many waves the scratch ring holds, or 0 if the kernel needs none.
    pub fn new(
        port: &mut Port,
        dispatch: Dispatch,
        first: [u32; 3],
        scratch_slots: u32,
    ) -> Step<Self> {
        let workgroup = new_workgroup(&dispatch)?;
        let (chip, waves) = (port.chip, dispatch.waves_per_workgroup());
        if port.ring.cus == 0 {
            return hang(Rule::Q2, "the queue's mask leaves it no compute unit");
        }
        let mut most_seats = resident_workgroups(port, &dispatch);
        let mut scratch_claim = None;
        if scratch_slots > 0 {
            if scratch_slots / chip.scratch_partitions() < waves {
                return hang(Rule::S3, format!("TMPRING has no room for {waves} waves together"));
            }
            most_seats = most_seats.min(scratch_slots / waves);
            let bytes = u64::from(scratch_slots) * u64::from(dispatch.scratch.wave_bytes);
            let range = dispatch.scratch.base..dispatch.scratch.base.saturating_add(bytes);
            if range.start != 0 {
                if !port.bus.vm.covers(range.clone(), |mapping| mapping.writable) {
                    port.imprudent(Rule::S3, format!("TMPRING's waves overrun into {range:x?}"));
                }
                scratch_claim = Some(port.claim_scratch(range));
            }
        }
        let all = dispatch.workgroup_counts();
        let counts = [0, 1, 2].map(|axis| all[axis].saturating_sub(first[axis]));
        // Without execution, kernels in host memory still run: loaders upload code with them.
        let in_vram = port.bus.buffer(dispatch.entry).is_some_and(|buffer| buffer.is_vram());
        let counts = if port.execute || !in_vram { counts } else { [0; 3] };
        port.shaders.launches += 1;
        let mut launch = Self {
            id: port.shaders.launches,
            at: port.at,
            dispatch,
            first,
            counts,
            listed: 0,
            upcoming: Vec::new(),
            running: VecDeque::new(),
            vacant: Vec::new(),
            most_seats: most_seats as usize,
            scratch_slots,
            scratch_claim,
            wants_company: false,
            saw_stale_data: false,
            trap_report: None,
        };
        if port.ring.has_gws && launch.total() > most_seats.into() {
            port.imprudent(Rule::Q23, format!("only {most_seats} workgroups can be resident"));
        }
        let seat = launch.new_seat(port, workgroup);
        launch.vacant.push(seat);
        Ok(launch)
    }

    pub fn uses_scratch(&self) -> bool {
        self.scratch_slots > 0
    }

    pub fn has_started(&self) -> bool {
        self.listed > 0
    }

    fn total(&self) -> u128 {
        self.counts.iter().map(|&count| u128::from(count)).product()
    }

    pub fn is_finished(&self) -> bool {
        self.listed == self.total() && self.upcoming.is_empty() && self.running.is_empty()
    }

    /// Harsh mode fills the scratch ring from its far end, where a short backing shows.
    fn new_seat(&self, port: &Port, workgroup: Workgroup) -> Seat {
        let waves = self.dispatch.waves_per_workgroup();
        let before = self.running.len() as u32 * waves;
        let first_scratch_slot = match (self.uses_scratch(), port.harsh.is_on()) {
            (false, _) => 0,
            (true, false) => before,
            (true, true) => self.scratch_slots - before - waves,
        };
        Seat { workgroup, first_scratch_slot, run: 0 }
    }

    /// Starts the next workgroup. Only as many are shuffled as can be resident together, so a
    /// kernel whose workgroups wait for earlier ones still ends.
    fn admit(&mut self, port: &mut Port) -> Step<bool> {
        if self.running.len() == self.most_seats {
            return Ok(false);
        }
        if self.upcoming.is_empty() {
            let end = self.total().min(self.listed + SHUFFLED.min(self.most_seats) as u128);
            let ([x, y, _], first) = (self.counts.map(u128::from), self.first);
            self.upcoming.extend((self.listed..end).rev().map(|index| {
                let id = [index % x, index / x % y, index / x / y];
                [0, 1, 2].map(|axis| first[axis] + id[axis] as u32)
            }));
            port.harsh.shuffle(&mut self.upcoming);
            self.listed = end;
        }
        let Some(id) = self.upcoming.pop() else { return Ok(false) };
        let mut seat = match self.vacant.pop() {
            Some(seat) => seat,
            None => self.new_seat(port, new_workgroup(&self.dispatch)?),
        };
        seat.workgroup.start(id, seat.first_scratch_slot);
        self.running.push_front(Seat { run: 0, ..seat });
        Ok(true)
    }

    /// Runs one slice.
    pub fn run(&mut self, port: &mut Port) -> Step<Progress> {
        port.at = self.at;
        let least = if port.harsh.is_on() { INTERLEAVED } else { 1 };
        let (mut spent, mut sleepers, mut progress) = (0, 0, Progress::Blocked);
        while spent < SLICE && (sleepers == 0 || sleepers < self.running.len()) {
            let wanted = std::mem::take(&mut self.wants_company) || self.running.len() < least;
            if wanted && self.admit(port)? {
                progress = Progress::Worked;
            }
            let Some(mut seat) = self.running.pop_front() else { break };
            let budget = SLICE >> port.harsh.below(10);
            let before = seat.workgroup.counters().instructions;
            let status = self.run_workgroup(port, &mut seat.workgroup, budget)?;
            let instructions = seat.workgroup.counters().instructions - before;
            (spent, seat.run) = (spent + instructions.max(16), seat.run + instructions);
            match status {
                Status::Sleeping => sleepers += 1,
                Status::Interrupt { data } => {
                    self.trap_report =
                        (trap_causes(data) != 0).then_some(data).or(self.trap_report);
                    port.events.interrupt(data & 0xff_ffff);
                    progress = Progress::Worked;
                }
                Status::Finished | Status::Preempted => progress = Progress::Worked,
            }
            if status == Status::Finished {
                self.vacant.push(seat);
            } else if status == Status::Sleeping || seat.run >= PATIENCE {
                self.wants_company = true;
                self.running.push_back(Seat { run: 0, ..seat });
            } else if port.harsh.is_on() {
                self.running.push_back(seat);
            } else {
                self.running.push_front(seat);
            }
        }
        port.clock.advance(Duration::from_nanos(spent));
        Ok(if self.is_finished() { Progress::Worked } else { progress })
    }

    fn run_workgroup(
        &mut self,
        port: &mut Port,
        group: &mut Workgroup,
        budget: u64,
    ) -> Step<Status> {
        let real_time = port.ticks();
        let shader_cycles = port.clock.ticks(port.chip.shader_mhz * 1000);
        let mut memory = ShaderBus {
            bus: &mut port.bus,
            dispatch: self.id,
            real_time,
            shader_cycles,
            gws: port.ring.has_gws.then_some(&mut port.shaders.gws),
            stale_read: None,
            lost_atomic: None,
            read_ahead: Default::default(),
        };
        let result = group.run(&mut port.shaders.code, &mut memory, budget);
        let ShaderBus { stale_read, lost_atomic, .. } = memory;
        if let Some(caches) = &mut port.bus.caches {
            caches.make_room(port.bus.client);
        }
        if let Some(address) = lost_atomic {
            port.imprudent(Rule::M11, format!("an atomic on {address:#x} needs PCIe atomics"));
        }
        if let Some(address) = stale_read
            && !std::mem::replace(&mut self.saw_stale_data, true)
        {
            self.record(port, |queue, kernel| Record::StaleRead { queue, kernel, address });
        }
        result.map_err(|error| self.wave_error(port, &error))
    }

    /// What the client learns of a wave that cannot go on.
    fn wave_error(&self, port: &Port, error: &sim_isa::Error) -> Stop {
        let stop = |effect, verdict, more: &str| Stop {
            effect,
            verdict,
            message: format!("{error}{more}"),
        };
        let report = self.trap_report.filter(|data| data & 0x3ff == port.ring.doorbell);
        match (&error.kind, port.shaders.trap_handler, report) {
            // An address with no page table at all never reaches the driver as a page fault.
            (ErrorKind::Fault(fault), Some(_), _) if UNTRANSLATED.contains(&fault.address) => {
                let errors = 1 << (EC_QUEUE_WAVE_APERTURE_VIOLATION - 1);
                stop(Effect::QueueError(errors), Verdict::KernelFault, "")
            }
            (&ErrorKind::Fault(fault), ..) => {
                stop(Effect::WaveFault(fault), Verdict::KernelFault, "")
            }
            (ErrorKind::UnknownInstruction(_), ..) => stop(Effect::Hang, Verdict::Unsupported, ""),
            (_, None, _) => {
                stop(Effect::Hang, Verdict::Refused(Rule::K13), "; no trap handler is set")
            }
            (ErrorKind::Halted, _, None) => stop(
                Effect::Hang,
                Verdict::Refused(Rule::K14),
                "; no interrupt named its queue and a cause",
            ),
            (ErrorKind::Halted, _, Some(data)) => {
                let causes = trap_causes(data);
                let names = [
                    "an abort",
                    "a trap",
                    "a math error",
                    "an illegal instruction",
                    "a memory violation",
                    "an aperture violation",
                ];
                let more = format!(" after {}", names[causes.trailing_zeros() as usize]);
                stop(Effect::QueueError(causes.into()), Verdict::KernelFault, &more)
            }
            // The interpreter enters the handler only for `s_trap`, so this stands in for it.
            (kind, ..) => {
                let code = match kind {
                    ErrorKind::MemoryViolation { .. } => EC_QUEUE_WAVE_MEMORY_VIOLATION,
                    _ => EC_QUEUE_WAVE_ILLEGAL_INSTRUCTION,
                };
                stop(Effect::QueueError(1 << (code - 1)), Verdict::KernelFault, "")
            }
        }
    }

    fn record(&self, port: &mut Port, record: impl FnOnce(u32, String) -> Record) {
        if port.journal.tracing {
            let kernel = port.kernel_name(self.at.kernel.unwrap_or_default());
            port.journal.record(|| record(port.ring.queue, kernel));
        }
    }

    pub fn end(self, port: &mut Port) {
        port.bus.caches.iter_mut().for_each(|caches| caches.end_dispatch(self.id));
        let counters = || self.vacant.iter().map(|seat| seat.workgroup.counters());
        self.record(port, |queue, kernel| Record::DispatchDone {
            queue,
            kernel,
            instructions: counters().map(|counters| counters.instructions).sum(),
            lane_operations: counters().map(|counters| counters.lane_operations).sum(),
        });
        drop(self.scratch_claim);
    }
}

/// How many workgroups the queue's compute units hold. From gfx10 on, they pool in pairs.
fn resident_workgroups(port: &Port, dispatch: &Dispatch) -> u32 {
    let (chip, lanes) = (port.chip, dispatch.wave_size.lanes() as u32);
    let pooled = if chip.is_cdna() { 1 } else { 2 };
    let wave_bytes = Rsrc1(dispatch.rsrc1).vgprs(chip.packets(), lanes) * lanes * 4;
    let per_simd =
        chip.waves_per_simd.min((chip.vgpr_kib_per_cu << 10) / chip.simds_per_cu / wave_bytes);
    let by_waves = pooled * chip.simds_per_cu * per_simd / dispatch.waves_per_workgroup();
    let by_lds = pooled * (chip.lds_kib << 10) / dispatch.lds_bytes.max(1);
    port.ring.cus.div_ceil(pooled) * by_waves.min(by_lds).max(1)
}

/// linux: KFD_CTXID0_TRAP_CODE.
fn trap_causes(interrupt: u32) -> u32 {
    interrupt >> 10 & 0x3f
}

fn new_workgroup(dispatch: &Dispatch) -> Step<Workgroup> {
    Workgroup::new(dispatch).or_else(|error| {
        let code = match error {
            DispatchError::WorkgroupSize(_) => EC_QUEUE_PACKET_DISPATCH_WORK_GROUP_SIZE_INVALID,
            DispatchError::LdsSize { .. } => EC_QUEUE_PACKET_DISPATCH_GROUP_SEGMENT_SIZE_INVALID,
            _ => EC_QUEUE_PACKET_DISPATCH_REGISTER_INVALID,
        };
        reject(Rule::Q16, code, error)
    })
}
