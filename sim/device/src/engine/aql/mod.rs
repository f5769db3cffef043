//! The firmware behind an AQL queue.
//!
//! Packets begin in order. A dispatch then joins the pipeline and the next packet may begin; any
//! other packet holds the queue until it completes. Slots go back to the client in order.

mod barrier;
mod descriptor;
mod ring;

use super::dispatch::{Kernel, Origin};
use super::pm4::Interpreter;
use super::{Port, Position, Progress, Step, reject};
use super::{pipeline::Pipeline, scratch::ScratchFields};
use crate::{Record, Rule, timing};
use amdgpu_pm4::aql::{Fences, Packet, PacketType, Pm4Indirect, Scope};
use amdgpu_pm4::{GpuAddress, cache::CacheActions, queue::AmdQueue};
use barrier::is_satisfied;
use descriptor::{call_runtime, check_new_queue, descriptor, descriptor_address, scratch_answer};
use kfd::uapi::*;
use ring::{Fetched, Ring, slot_address};
use std::collections::BTreeMap;

const PACKETS_PER_STEP: usize = 16;

#[derive(Default)]
pub(crate) struct AqlQueue {
    is_mapped: bool,
    ring: Ring,
    /// The packet that holds the queue.
    head: Option<(Begun, Phase)>,
    pipeline: Pipeline,
    /// The dispatches in the pipeline, by index.
    running: BTreeMap<u64, Begun>,
    scratch: ScratchFields,
}

/// What completing a packet takes.
#[derive(Clone, Copy)]
struct Begun {
    index: u64,
    fences: Fences,
    signal: GpuAddress,
    kernel: Option<u64>,
    start_ticks: u64,
}

impl Begun {
    fn position(&self) -> Position {
        Position { index: Some(self.index), address: None, kernel: self.kernel }
    }
}

enum Phase {
    /// Waits for earlier packets, if its barrier bit says so.
    Fetched(Packet),
    /// Barrier-AND clears each signal that it has seen at zero.
    Barrier(Packet),
    /// One for each XCC that has not finished.
    Pm4(Vec<Interpreter>),
    Dispatch(Kernel),
    /// The runtime has been asked for scratch (S5).
    Stalled(Kernel),
    /// The dispatch's scratch is for it alone, and is given back when it ends (S7).
    UsingScratchOnce,
    ReturningScratch,
}

/// How far a packet got.
enum Turn {
    Next(Phase),
    Wait(Phase),
    Done,
}

fn acquire(port: &mut Port, scope: Scope) {
    let near = CacheActions::INVALIDATE_VECTOR | CacheActions::INVALIDATE_SCALAR;
    match scope {
        Scope::None => {}
        Scope::Agent => port.act_on_caches(near),
        Scope::System => port.act_on_caches(near | CacheActions::INVALIDATE_L2),
    }
}

impl AqlQueue {
    pub(super) fn map(&mut self, port: &mut Port) -> Step {
        let queue = descriptor(port)?;
        if !std::mem::replace(&mut self.is_mapped, true) {
            check_new_queue(port, &queue)?;
            self.ring.read = queue.read_dispatch_id;
        }
        self.scratch.reload(port, &queue);
        self.ring.limit = port.write_pointer()?;
        Ok(())
    }

    pub(super) fn ring_doorbell(&mut self, port: &mut Port, value: u64) -> Step {
        self.ring.ring_doorbell(port, value)
    }

    pub(super) fn step(&mut self, port: &mut Port) -> Step<Progress> {
        let mut progress = Progress::Idle;
        for _ in 0..PACKETS_PER_STEP {
            let turn = self.advance_head(port)?;
            progress = progress.max(turn);
            if turn != Progress::Worked {
                break;
            }
        }
        let (ran, ended) = self.pipeline.run(port)?;
        if let Some(begun) = ended.and_then(|index| self.running.remove(&index)) {
            self.complete(port, &begun)?;
        }
        Ok(progress.max(ran).max(self.ring.tell_read_index_lazily(port)?))
    }

    fn advance_head(&mut self, port: &mut Port) -> Step<Progress> {
        if port.is_busy() {
            return Ok(Progress::Blocked);
        }
        let Some((mut begun, phase)) = self.head.take() else { return self.fetch(port) };
        port.at = begun.position();
        let (phase, progress) = match self.turn(port, &mut begun, phase)? {
            Turn::Next(phase) => (Some(phase), Progress::Worked),
            Turn::Wait(phase) => (Some(phase), Progress::Blocked),
            Turn::Done => (None, Progress::Worked),
        };
        self.head = phase.map(|phase| (begun, phase));
        Ok(progress)
    }

    fn fetch(&mut self, port: &mut Port) -> Step<Progress> {
        let (index, slot) = match self.ring.fetch(port)? {
            Fetched::Packet(index, slot) => (index, slot),
            Fetched::Nothing(progress) => return Ok(progress),
        };
        let (Ok(packet), Ok(fences)) = (slot.decode(), slot.header().fences()) else {
            let why = format!("no packet starts with {:#010x}", slot.0[0]);
            return match slot.header().packet_type() {
                Ok(PacketType::VendorSpecific) => {
                    reject(Rule::Q16, EC_QUEUE_PACKET_VENDOR_UNSUPPORTED, why)
                }
                _ => reject(Rule::Q16, EC_QUEUE_PACKET_UNSUPPORTED, why),
            };
        };
        let (kind, kernel) = match packet {
            Packet::KernelDispatch(dispatch) => ("dispatch", Some(dispatch.kernel_object.get())),
            Packet::BarrierAnd(_) | Packet::Invalid => ("barrier_and", None),
            Packet::BarrierOr(_) => ("barrier_or", None),
            Packet::BarrierValue(_) => ("barrier_value", None),
            Packet::Pm4Indirect(_) => ("pm4", None),
        };
        let signal = slot.completion_signal();
        port.journal.record(|| Record::Aql {
            queue: port.ring.queue,
            index,
            kind,
            header: slot.header().0,
            barrier: fences.barrier,
            acquire: fences.acquire as u8,
            release: fences.release as u8,
            signal: signal.get(),
        });
        let begun = Begun { index, fences, signal, kernel, start_ticks: 0 };
        self.head = Some((begun, Phase::Fetched(packet)));
        Ok(Progress::Worked)
    }

    fn turn(&mut self, port: &mut Port, begun: &mut Begun, phase: Phase) -> Step<Turn> {
        // Plain mode treats every packet as if it had the barrier bit.
        let ordered = begun.fences.barrier || !port.harsh.is_on();
        Ok(match phase {
            Phase::Fetched(_)
                if self.pipeline.is_full() || (ordered && !self.pipeline.is_empty()) =>
            {
                Turn::Wait(phase)
            }
            Phase::Fetched(packet) => {
                begun.start_ticks = port.ticks();
                port.spend(timing::AQL_PACKET);
                Turn::Next(begin(port, begun, packet)?)
            }
            Phase::Barrier(mut packet) => {
                if !is_satisfied(port, &mut packet)? {
                    return Ok(Turn::Wait(Phase::Barrier(packet)));
                }
                acquire(port, begun.fences.acquire);
                self.complete(port, begun).map(|()| Turn::Done)?
            }
            Phase::Pm4(xccs) if xccs.is_empty() => {
                self.complete(port, begun).map(|()| Turn::Done)?
            }
            Phase::Pm4(xccs) => self.run_pm4(port, xccs)?,
            Phase::Dispatch(kernel) => self.dispatch(port, begun, kernel)?,
            Phase::Stalled(kernel) => match scratch_answer(port)? {
                None => Turn::Wait(Phase::Stalled(kernel)),
                Some(queue) => {
                    self.scratch.reload(port, &queue);
                    Turn::Next(Phase::Dispatch(kernel))
                }
            },
            Phase::UsingScratchOnce if !self.pipeline.is_empty() => Turn::Wait(phase),
            Phase::UsingScratchOnce => {
                self.ring.tell_read_index(port)?;
                call_runtime(port, AmdQueue::INACTIVE_SCRATCH_USED)?;
                Turn::Next(Phase::ReturningScratch)
            }
            Phase::ReturningScratch => match scratch_answer(port)? {
                Some(queue)
                    if queue.queue_properties & AmdQueue::PROPERTY_USE_SCRATCH_ONCE == 0 =>
                {
                    self.scratch.reload(port, &queue);
                    Turn::Done
                }
                _ => Turn::Wait(phase),
            },
        })
    }

    fn run_pm4(&mut self, port: &mut Port, xccs: Vec<Interpreter>) -> Step<Turn> {
        let (mut unfinished, mut worked) = (Vec::new(), false);
        for mut xcc in xccs {
            let progress = xcc.run(port, None, &mut self.pipeline)?;
            worked |= progress != Progress::Blocked;
            unfinished.extend((progress != Progress::Idle).then_some(xcc));
        }
        Ok(if worked { Turn::Next } else { Turn::Wait }(Phase::Pm4(unfinished)))
    }

    fn dispatch(&mut self, port: &mut Port, begun: &Begun, kernel: Kernel) -> Step<Turn> {
        let (needed, mut once) = (kernel.wave_bytes(), false);
        if needed > 0 {
            let queue = descriptor(port)?;
            once = queue.queue_properties & AmdQueue::PROPERTY_USE_SCRATCH_ONCE != 0;
            // ROCr fills in a descriptor of no scratch just after it has created the queue.
            let fields = ScratchFields::of(&queue);
            if fields != self.scratch && (fields.holds(1) || self.scratch.holds(1)) {
                port.imprudent(Rule::S6, "the scratch fields changed while the queue was running");
                if !port.harsh.is_on() || !self.scratch.holds(needed) {
                    self.scratch.reload(port, &queue);
                }
            }
        }
        if !self.scratch.holds(needed) {
            if !self.pipeline.is_empty() {
                return Ok(Turn::Wait(Phase::Dispatch(kernel)));
            }
            let (queue, wave_bytes) = (port.ring.queue, needed);
            port.journal.record(|| Record::ScratchStall { queue, wave_bytes });
            self.ring.tell_read_index(port)?;
            call_runtime(
                port,
                match kernel.descriptor.wave_size() {
                    32 => AmdQueue::INACTIVE_SCRATCH_WAVE32,
                    _ => AmdQueue::INACTIVE_SCRATCH_WAVE64,
                },
            )?;
            return Ok(Turn::Next(Phase::Stalled(kernel)));
        }
        acquire(port, begun.fences.acquire);
        let index = begun.index;
        let origin =
            Origin { queue: descriptor_address(port), packet: slot_address(port, index), index };
        self.pipeline.launch(kernel.launch(port, &origin, &self.scratch)?, Some(index));
        self.running.insert(index, *begun);
        // The slot may go back at once, unless the kernel reads its own packet (Q13).
        if port.harsh.is_on()
            && !kernel.descriptor.kernel_code_properties.enable_sgpr_dispatch_ptr()
        {
            self.ring.finish_slot(index);
        }
        Ok(if once { Turn::Next(Phase::UsingScratchOnce) } else { Turn::Done })
    }

    fn complete(&mut self, port: &mut Port, begun: &Begun) -> Step {
        match begun.fences.release {
            Scope::None => {}
            Scope::Agent => port.release_to_agent(),
            Scope::System => port.act_on_caches(CacheActions::WRITE_BACK_L2),
        }
        self.ring.finish_slot(begun.index);
        if !port.harsh.is_on() {
            self.ring.tell_read_index(port)?;
        }
        if begun.signal.is_null() {
            return Ok(());
        }
        port.at = begun.position();
        let timed = descriptor(port)?.queue_properties & AmdQueue::PROPERTY_ENABLE_PROFILING != 0;
        let times = timed.then(|| [begun.start_ticks, port.ticks().max(begun.start_ticks + 1)]);
        port.complete_signal(begun.signal.get(), times)
    }
}

fn begin(port: &mut Port, begun: &Begun, packet: Packet) -> Step<Phase> {
    Ok(match packet {
        Packet::KernelDispatch(packet) => Phase::Dispatch(Kernel::accept(port, packet)?),
        Packet::Pm4Indirect(packet) => {
            let buffer = packet.indirect_buffer().ok().filter(|buffer| buffer.valid);
            let (Some(buffer), Pm4Indirect::DWORDS_REMAINING) = (buffer, packet.dw_cnt_remain)
            else {
                let why = "the vendor packet does not hold a valid INDIRECT_BUFFER";
                return reject(Rule::Q20, EC_QUEUE_PACKET_VENDOR_UNSUPPORTED, why);
            };
            acquire(port, begun.fences.acquire);
            Phase::Pm4((0..port.chip.xccs).map(|xcc| Interpreter::of_buffer(xcc, buffer)).collect())
        }
        Packet::BarrierValue(_) if !port.chip.is_cdna() => {
            port.imprudent(Rule::Q14, "barrier-value is proven only on Instinct parts");
            Phase::Barrier(packet)
        }
        _ => Phase::Barrier(packet),
    })
}
