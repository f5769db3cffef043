//! One AQL queue under the gate: its held packets, and its work in flight.

use super::{Kind, QueueId, Ran, Work, common::Common};
use crate::{
    Device, Priority, Result,
    queue::{AqlQueue, Purpose, SlotSignals},
    signal::SignalAt,
};
use alloc::{
    collections::VecDeque,
    sync::{Arc, Weak},
    vec::Vec,
};
use amdgpu_pm4::{
    GpuAddress,
    aql::{Barrier, KernelDispatch, Packet, PacketType, Slot},
    queue::AmdSignal,
};
use core::{
    mem::offset_of,
    ptr,
    sync::atomic::{AtomicU64, Ordering::*},
    time::Duration,
};

/// Work, and where firmware tells of it.
struct Flight {
    work: Work,
    /// The word that gets the tick at which it starts.
    start: GpuAddress,
    /// The signal of its last packet.
    done: GpuAddress,
}

/// What a policy has made of a queue.
pub(super) struct Settings {
    /// Whether the driver has yet to take them.
    pub are_pending: bool,
    pub is_suspended: bool,
    pub priority: Priority,
    /// Empty until a policy sets one.
    pub mask: Vec<u32>,
    pub takes_mask: bool,
}

pub(super) struct Lane {
    pub id: QueueId,
    /// Weak, since a queue must be destroyed before the memory that its ring keeps.
    hardware: Weak<AqlQueue>,
    pub companion: Weak<kfd::Queue>,
    signals: SlotSignals,
    /// The packets from position `sent` on, each with the work that it starts.
    held: VecDeque<(Slot, Option<Flight>)>,
    sent: u64,
    flights: VecDeque<Flight>,
    /// The pieces of work that are held, and those of `flights` that policies see.
    held_work: usize,
    shown: usize,
    /// Since when the oldest flight has been free to run.
    pub running_since: Duration,
    /// When it last sent or completed anything, or ceased to be empty.
    pub moved: Duration,
    pub is_stalled: bool,
    pub settings: Settings,
}

/// Reads a word of a signal.
///
/// # Safety
///
/// The signal is still mapped.
unsafe fn load(word: GpuAddress) -> u64 {
    // SAFETY: every buffer has the same address on the CPU, and the caller promises the rest.
    unsafe { &*ptr::with_exposed_provenance::<AtomicU64>(word.get() as usize) }.load(Acquire)
}

const VALUE: u64 = offset_of!(AmdSignal, value) as u64;
const START_TICK: u64 = offset_of!(AmdSignal, start_ts) as u64;
const END_TICK: u64 = offset_of!(AmdSignal, end_ts) as u64;

/// The signals that a packet waits for.
fn awaited(packet: Slot) -> impl Iterator<Item = GpuAddress> {
    let is_barrier = packet.header().packet_type() == Ok(PacketType::BarrierAnd);
    let barrier: Barrier = zerocopy::transmute!(packet);
    barrier.dep_signal.into_iter().filter(move |signal| is_barrier && !signal.is_null())
}

/// Every kind of packet has its signal in the same place.
fn completing(packet: Slot, completion_signal: GpuAddress) -> Slot {
    KernelDispatch { completion_signal, ..zerocopy::transmute!(packet) }.into()
}

impl Lane {
    /// If it `interrupts`, the end of each piece of work wakes the threads that sleep.
    pub fn new(
        device: &Device,
        id: QueueId,
        hardware: &Arc<AqlQueue>,
        purpose: &Purpose,
        interrupts: bool,
    ) -> Result<Self> {
        let event = interrupts.then_some(&device.system()?.attention.event);
        Ok(Self {
            id,
            hardware: Arc::downgrade(hardware),
            companion: Weak::new(),
            signals: SlotSignals::new(device, event)?,
            held: VecDeque::new(),
            sent: hardware.write_index(),
            flights: VecDeque::new(),
            held_work: 0,
            shown: 0,
            running_since: Duration::ZERO,
            moved: Duration::ZERO,
            is_stalled: false,
            settings: Settings {
                are_pending: false,
                is_suspended: false,
                priority: purpose.priority(),
                mask: Vec::new(),
                takes_mask: matches!(purpose, Purpose::Stream(_)),
            },
        })
    }

    /// Arms the signal of the nth packet to come. What has ended must have been
    /// [landed](Self::land), since that packet's slot may have had work a lap ago.
    pub fn arm(&self, nth: u64) -> SignalAt<'_> {
        self.signals.arm(self.sent + self.held.len() as u64 + nth)
    }

    fn enqueue(&mut self, packet: Slot, flight: Option<Flight>, common: &Common) {
        if self.held.is_empty() && self.flights.is_empty() {
            self.moved = common.now;
        }
        self.held_work += usize::from(flight.is_some());
        self.held.push_back((packet, flight));
    }

    /// Holds a packet that is not work.
    pub fn hold(&mut self, packet: Slot, common: &mut Common) {
        if common.holds && !packet.completion_signal().is_null() {
            common.unsent.insert(packet.completion_signal(), ());
        }
        self.enqueue(packet, None, common);
    }

    pub fn hold_kernel(&mut self, packet: Slot, work: Work, common: &Common) {
        let done = self.arm(0).handle();
        let flight = Flight { work, start: done + START_TICK, done };
        self.enqueue(completing(packet, done), Some(flight), common);
    }

    /// Holds work that another queue runs, from the end of one packet to the end of the next. The
    /// first has a signal that lasts as long as the ring.
    pub fn hold_handover(&mut self, [start, end]: [Slot; 2], work: Work, common: &Common) {
        let done = self.arm(1).handle();
        let flight = Flight { work, start: start.completion_signal() + END_TICK, done };
        self.enqueue(start, Some(flight), common);
        self.enqueue(completing(end, done), None, common);
    }

    /// The work that a policy can release.
    pub fn ready(&self) -> Option<&Work> {
        let flight = self.held.front()?.1.as_ref()?;
        (!self.is_stalled && !flight.work.is_internal).then_some(&flight.work)
    }

    /// The work in flight that a policy sees.
    pub fn running(&self) -> impl Iterator<Item = &Work> {
        let flights = self.flights.iter().take(if self.is_stalled { 0 } else { usize::MAX });
        flights.map(|flight| &flight.work).filter(|work| !work.is_internal)
    }

    pub fn in_flight(&self) -> usize {
        if self.is_stalled { 0 } else { self.shown }
    }

    pub fn has_work(&self) -> bool {
        self.held_work > 0 || !self.flights.is_empty()
    }

    /// Whether it has work in flight that the GPU can get on with.
    pub fn is_busy(&self) -> bool {
        let oldest = self.flights.front();
        !self.settings.is_suspended && oldest.is_some_and(|flight| flight.work.kind != Kind::Wait)
    }

    /// When it will count as stalled, if it makes no progress.
    pub fn stalls_at(&self, patience: Duration) -> Option<Duration> {
        match self.flights.back().filter(|_| !self.settings.is_suspended)?.work.kind {
            Kind::Wait => Some(Duration::ZERO),
            _ => Some(self.running_since + patience),
        }
    }

    /// Whether the next packet may go with no word from a policy. A wait is kept until what it
    /// waits for is on its way, so that the work behind it takes no place in a window meanwhile.
    fn next_may_pass(&self, common: &Common) -> bool {
        // SAFETY: the ring keeps the signals of a packet until that has completed.
        let is_coming =
            |signal| !common.unsent.contains_key(&signal) || unsafe { load(signal + VALUE) } == 0;
        match self.held.front() {
            None => false,
            Some(_) if !common.holds => true,
            Some(_) if self.is_stalled => false,
            Some((_, Some(flight))) => flight.work.is_internal,
            Some((packet, None)) => awaited(*packet).all(is_coming),
        }
    }

    /// Publishes all that may pass, after the [ready](Self::ready) work if it `releases` that.
    /// Returns whether it published anything.
    pub fn send(&mut self, releases: bool, common: &mut Common) -> bool {
        if !(releases || self.next_may_pass(common)) {
            return false;
        }
        let Some(hardware) = self.hardware.upgrade() else { return false };
        loop {
            let (packet, flight) = self.held.pop_front().expect("a packet may go");
            match flight {
                Some(flight) => self.take_off(flight, common),
                None if common.holds => {
                    awaited(packet).for_each(|signal| _ = common.unsent.remove(&signal));
                    common.has_freed |= common.unsent.remove(&packet.completion_signal()).is_some();
                }
                None => {}
            }
            common.tell(|observer| observer.packets(self.id, self.sent, &packet.0));
            if !common.observers.is_empty()
                && let Ok(Packet::Pm4Indirect(jump)) = packet.decode()
                && let Ok(buffer) = jump.indirect_buffer()
            {
                // SAFETY: the runtime's own packets name words in the ring of arguments.
                unsafe { common.tell_indirect(self.id, buffer) };
            }
            // SAFETY: only the lane publishes, in order, and whoever pushed the packet vouches for
            // its room and for what it names.
            unsafe { hardware.write(self.sent, packet) };
            self.sent += 1;
            if !self.next_may_pass(common) {
                break;
            }
        }
        hardware.ring_doorbell(self.sent - 1);
        self.moved = common.now;
        true
    }

    fn take_off(&mut self, flight: Flight, common: &Common) {
        common.tell(|observer| observer.released(&flight.work, common.now));
        if self.flights.is_empty() {
            self.running_since = common.now;
        }
        self.is_stalled =
            common.holds && flight.work.kind == Kind::Wait && !self.settings.is_suspended;
        self.held_work -= 1;
        self.shown += usize::from(!flight.work.is_internal);
        self.flights.push_back(flight);
    }

    /// Takes the oldest work in flight, if it has ended.
    pub fn land(&mut self, khz: u32, common: &Common) -> Option<(Work, Ran)> {
        // SAFETY: these signals last as long as the queue, and only a runtime that has that calls.
        let read = |word| unsafe { load(word) };
        let flight = self.flights.pop_front_if(|flight| read(flight.done + VALUE) == 0)?;
        let ran = Ran { start: read(flight.start), end: read(flight.done + END_TICK), khz };
        (self.running_since, self.moved) = (common.now, common.now);
        self.shown -= usize::from(!flight.work.is_internal);
        common.tell(|observer| observer.completed(&flight.work, ran));
        Some((flight.work, ran))
    }

    /// Gives the driver's queues all of the settings.
    pub fn apply_settings(&self) -> kfd::Result<()> {
        let Settings { is_suspended, priority, ref mask, .. } = self.settings;
        self.change(|queue| {
            if !mask.is_empty() {
                queue.set_cu_mask(mask)?;
            }
            queue.set_priority(priority.for_driver())?;
            queue.set_suspended(is_suspended)
        })
    }

    /// Changes the driver's queues: the AQL queue, and its PM4 companion if it has one.
    pub fn change(&self, change: impl Fn(&kfd::Queue) -> kfd::Result<()>) -> kfd::Result<()> {
        self.hardware.upgrade().map_or(Ok(()), |hardware| change(hardware.driver()))?;
        self.companion.upgrade().map_or(Ok(()), |companion| change(&companion))
    }
}
