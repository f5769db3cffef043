//! The firmware behind an AQL queue.
//!
//! Packets begin in order. A dispatch then joins the pipeline and the next packet may begin; any
//! other packet holds the queue until it completes. Slots go back to the client in order.

use super::dispatch::{Kernel, Origin};
use super::pm4::Interpreter;
use super::{Port, Position, Progress, Step, blame, hang, reject};
use super::{pipeline::Pipeline, scratch::ScratchFields};
use crate::driver::{LDS_APERTURE, SCRATCH_APERTURE};
use crate::{Record, Rule, timing};
use amdgpu_pm4::aql::{Fences, Header, PACKET_BYTES, Packet, PacketType, Pm4Indirect, Scope, Slot};
use amdgpu_pm4::{GpuAddress, cache::CacheActions, queue::AmdQueue};
use kfd::uapi::*;
use sim_isa::AccessKind;
use std::collections::{BTreeMap, VecDeque};
use std::mem::offset_of;
use std::time::Duration;
use zerocopy::IntoBytes;

const READ_INDEX: u64 = offset_of!(AmdQueue, read_dispatch_id) as u64;
const PACKETS_PER_STEP: usize = 16;

#[derive(Default)]
pub(crate) struct AqlQueue {
    is_mapped: bool,
    /// The read index that the client has been told.
    read: u64,
    /// The packets from there on that have been fetched, and whether firmware is done with each.
    slots: VecDeque<(Slot, bool)>,
    /// The write index at the last doorbell.
    limit: u64,
    /// The next packet, if it was seen before its doorbell.
    early: Option<Slot>,
    /// The packet that holds the queue.
    head: Option<(Begun, Phase)>,
    pipeline: Pipeline,
    /// The dispatches in the pipeline, by index.
    running: BTreeMap<u64, Begun>,
    scratch: ScratchFields,
    /// When harsh mode will next tell the read index.
    read_due: Option<Duration>,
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

fn descriptor_address(port: &Port) -> u64 {
    port.ring.read_pointer.wrapping_sub(READ_INDEX)
}

fn descriptor(port: &mut Port) -> Step<AmdQueue> {
    port.bus.get(descriptor_address(port)).map_err(blame(Rule::Q11, "the amd_queue_t"))
}

fn capacity(port: &Port) -> u64 {
    port.ring.bytes / PACKET_BYTES as u64
}

fn slot_address(port: &Port, index: u64) -> u64 {
    port.ring.base + index % capacity(port) * PACKET_BYTES as u64
}

/// Reads a packet's header, and only then its body (Q12).
fn read_slot(port: &mut Port, index: u64) -> Step<Option<Slot>> {
    let (address, mut slot) = (slot_address(port, index), Slot::EMPTY);
    let mut read = |address, words: &mut [u32]| {
        let fetched = port.bus.read(address, words.as_mut_bytes(), AccessKind::Fetch);
        fetched.map_err(blame(Rule::Q2, "the ring"))
    };
    read(address, &mut slot.0[..1])?;
    if slot.header().packet_type() == Ok(PacketType::Invalid) {
        return Ok(None);
    }
    read(address + 4, &mut slot.0[1..]).map(|()| Some(slot))
}

fn acquire(port: &mut Port, scope: Scope) {
    let near = CacheActions::INVALIDATE_VECTOR | CacheActions::INVALIDATE_SCALAR;
    match scope {
        Scope::None => {}
        Scope::Agent => port.act_on_caches(near),
        Scope::System => port.act_on_caches(near | CacheActions::INVALIDATE_L2),
    }
}

/// Checks what the runtime must fill in before it creates a queue (Q11, Q12, S7).
fn check_new_queue(port: &mut Port, queue: &AmdQueue) -> Step {
    let (chip, ring) = (port.chip, port.ring);
    let write_index = offset_of!(AmdQueue, write_dispatch_id) as u64;
    let wrong = [
        ("its address", descriptor_address(port) % 64, 0),
        (
            "write_dispatch_id's offset",
            ring.write_pointer.wrapping_sub(descriptor_address(port)),
            write_index,
        ),
        (
            "the read index's offset",
            queue.read_dispatch_id_field_base_byte_offset.into(),
            READ_INDEX,
        ),
        ("base_address", queue.hsa_queue.base_address.get(), ring.base),
        ("size", queue.hsa_queue.size.into(), capacity(port)),
        ("the LDS aperture", queue.group_segment_aperture_base_hi.into(), LDS_APERTURE >> 32),
        (
            "the scratch aperture",
            queue.private_segment_aperture_base_hi.into(),
            SCRATCH_APERTURE >> 32,
        ),
        ("max_cu_id", queue.max_cu_id.into(), (chip.cus - 1).into()),
        (
            "max_wave_id",
            queue.max_wave_id.into(),
            (chip.simds_per_cu * chip.waves_per_simd - 1).into(),
        ),
        ("PTR64", (queue.queue_properties & AmdQueue::PROPERTY_IS_PTR64 != 0).into(), 1),
    ];
    for (field, found, expected) in wrong.into_iter().filter(|(_, found, wanted)| found != wanted) {
        port.imprudent(
            Rule::Q11,
            format!("in amd_queue_t, {field} is {found:#x}, not {expected:#x}"),
        );
    }
    if queue.caps != 0 {
        port.imprudent(Rule::S7, "amd_queue_t's caps ask for the larger struct");
    }
    let mut slots = vec![[0u16; PACKET_BYTES / 2]; capacity(port) as usize];
    let fetched = port.bus.read(ring.base, slots.as_mut_bytes(), AccessKind::Fetch);
    fetched.map_err(blame(Rule::Q2, "the ring"))?;
    let is_stray = |slot: &[u16; _]| Header(slot[0]).packet_type() != Ok(PacketType::Invalid);
    if let Some(index) = slots.iter().position(is_stray) {
        port.imprudent(Rule::Q12, format!("slot {index} of a new ring is not INVALID"));
    }
    Ok(())
}

impl AqlQueue {
    pub(super) fn map(&mut self, port: &mut Port) -> Step {
        let queue = descriptor(port)?;
        if !std::mem::replace(&mut self.is_mapped, true) {
            check_new_queue(port, &queue)?;
            self.read = queue.read_dispatch_id;
        }
        self.scratch.reload(port, &queue);
        self.limit = port.write_pointer()?;
        Ok(())
    }

    /// A poller misses some values, so any ring means "read the write index again".
    pub(super) fn ring_doorbell(&mut self, port: &mut Port, value: u64) -> Step {
        self.limit = port.write_pointer()?;
        if value >= self.limit {
            let why = format!("the doorbell names packet {value}, but wptr is {}", self.limit);
            port.imprudent(Rule::Q10, why);
        }
        Ok(())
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
        Ok(progress.max(ran).max(self.tell_read_index_lazily(port)?))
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
        let index = self.read + self.slots.len() as u64;
        port.at = Position { index: Some(index), ..Position::default() };
        if self.slots.len() as u64 == capacity(port) {
            return Ok(Progress::Blocked);
        } else if index >= self.limit {
            if port.harsh.is_on() && self.early.is_none() && index < port.write_pointer()? {
                self.early = read_slot(port, index)?;
            }
            return Ok(Progress::Idle);
        }
        let Some(slot) = read_slot(port, index)? else { return Ok(Progress::Blocked) };
        if self.early.take().is_some_and(|early| early != slot) {
            port.imprudent(Rule::Q12, "the packet changed after its header was made valid");
        }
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
        self.slots.push_back((slot, false));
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
            Phase::Stalled(kernel) => match self.scratch_answer(port)? {
                None => Turn::Wait(Phase::Stalled(kernel)),
                Some(queue) => {
                    self.scratch.reload(port, &queue);
                    Turn::Next(Phase::Dispatch(kernel))
                }
            },
            Phase::UsingScratchOnce if !self.pipeline.is_empty() => Turn::Wait(phase),
            Phase::UsingScratchOnce => {
                self.call_runtime(port, AmdQueue::INACTIVE_SCRATCH_USED)?;
                Turn::Next(Phase::ReturningScratch)
            }
            Phase::ReturningScratch => match self.scratch_answer(port)? {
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
            self.call_runtime(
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
            self.finish_slot(index);
        }
        Ok(if once { Turn::Next(Phase::UsingScratchOnce) } else { Turn::Done })
    }

    fn call_runtime(&mut self, port: &mut Port, code: i64) -> Step {
        let signal = descriptor(port)?.queue_inactive_signal;
        if signal.is_null() {
            return hang(
                Rule::S5,
                "the kernel needs scratch, and the queue has no inactive signal",
            );
        }
        self.tell_read_index(port)?;
        port.raise_signal(signal.get(), code)
    }

    /// The queue's fields, once the runtime has stored 0 to the inactive signal.
    fn scratch_answer(&mut self, port: &mut Port) -> Step<Option<AmdQueue>> {
        let signal = descriptor(port)?.queue_inactive_signal;
        (port.signal_value(signal.get())? == 0).then(|| descriptor(port)).transpose()
    }

    fn finish_slot(&mut self, index: u64) {
        if let Some(slot) =
            index.checked_sub(self.read).and_then(|i| self.slots.get_mut(i as usize))
        {
            slot.1 = true;
        }
    }

    fn complete(&mut self, port: &mut Port, begun: &Begun) -> Step {
        match begun.fences.release {
            Scope::None => {}
            Scope::Agent => port.release_to_agent(),
            Scope::System => port.act_on_caches(CacheActions::WRITE_BACK_L2),
        }
        self.finish_slot(begun.index);
        if !port.harsh.is_on() {
            self.tell_read_index(port)?;
        }
        if begun.signal.is_null() {
            return Ok(());
        }
        port.at = begun.position();
        let timed = descriptor(port)?.queue_properties & AmdQueue::PROPERTY_ENABLE_PROFILING != 0;
        let times = timed.then(|| [begun.start_ticks, port.ticks().max(begun.start_ticks + 1)]);
        port.complete_signal(begun.signal.get(), times)
    }

    fn tell_read_index_lazily(&mut self, port: &mut Port) -> Step<Progress> {
        if !self.slots.front().is_some_and(|&(_, done)| done) {
            return Ok(Progress::Idle);
        }
        let now = port.clock.now();
        if now < *self.read_due.get_or_insert_with(|| now + port.harsh.delay()) {
            return Ok(Progress::Dawdling);
        }
        self.tell_read_index(port).map(|()| Progress::Worked)
    }

    /// Marks finished slots INVALID and gives them back.
    fn tell_read_index(&mut self, port: &mut Port) -> Step {
        let at = port.at;
        while let Some((slot, _)) = self.slots.pop_front_if(|(_, done)| *done) {
            port.at = Position { index: Some(self.read), ..Position::default() };
            if read_slot(port, self.read)? != Some(slot) {
                port.imprudent(Rule::Q13, "the slot was overwritten before rptr had passed it");
            }
            let emptied = port.bus.put(slot_address(port, self.read), &Slot::EMPTY.0[0]);
            emptied.map_err(blame(Rule::Q2, "the ring"))?;
            self.read += 1;
        }
        (self.read_due, port.at) = (None, at);
        port.bus.put(port.ring.read_pointer, &self.read).map_err(blame(Rule::Q1, "the read index"))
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

fn is_satisfied(port: &mut Port, packet: &mut Packet) -> Step<bool> {
    match packet {
        Packet::BarrierAnd(barrier) => {
            for signal in barrier.dep_signal.iter_mut().filter(|signal| !signal.is_null()) {
                if port.signal_value(signal.get())? != 0 {
                    return Ok(false);
                }
                *signal = GpuAddress::NULL;
            }
            Ok(true)
        }
        Packet::BarrierOr(barrier) => {
            let mut signals = barrier.dep_signal.iter().filter(|signal| !signal.is_null());
            signals.try_fold(false, |any, signal| Ok(any || port.signal_value(signal.get())? == 0))
        }
        Packet::BarrierValue(barrier) if !barrier.signal.is_null() => match barrier.condition() {
            Ok(condition) => {
                let value = port.signal_value(barrier.signal.get())? & barrier.mask;
                Ok(condition.holds(value, barrier.value))
            }
            Err(error) => reject(Rule::Q16, EC_QUEUE_PACKET_VENDOR_UNSUPPORTED, error),
        },
        _ => Ok(true),
    }
}
