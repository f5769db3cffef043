//! Events, interrupts and waiting (linux: kfd_events.c).

use super::file::{EVENT_PAGE_BYTES, KfdRegion};
use super::{Answer, Call, Outcome, ioctl::Argument, refuse};
use crate::{Rule, journal::Journal, memory::Buffer};
use kfd::{Errno, uapi::*};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, atomic::Ordering::SeqCst};
use std::time::Duration;

/// linux: KFD_FIRST_NONSIGNAL_EVENT_ID.
const FIRST_NONSIGNAL_ID: u32 = 1 << 30;
const UNSIGNALED: u64 = u64::MAX;
const FOREVER: u32 = u32::MAX;
/// A longer sleep counts as unbounded (K10).
const LONGEST_BOUNDED_SLEEP_MS: u32 = 2000;
/// A tick of a kernel that runs at 250 Hz, as Debian's does.
const TICK_MS: u64 = 4;

pub(crate) type WaitId = u64;

struct Event {
    kind: u32,
    auto_reset: bool,
    signaled: bool,
    age: u64,
    /// What a memory or hardware exception tells its waiters.
    payload: [u64; 4],
}

/// A `WAIT_EVENTS` in progress.
struct Waiter {
    argument: Argument,
    args: WaitEventsArgs,
    watches: Vec<Watch>,
    deadline: Option<Duration>,
    lost_an_event: bool,
}

struct Watch {
    id: u32,
    activated: bool,
    /// Whether it is on the event's wait queue, having found the event unsignalled.
    queued: bool,
    aged: bool,
}

impl Waiter {
    fn is_satisfied(&self) -> bool {
        let activated = self.watches.iter().filter(|watch| watch.activated).count();
        activated == self.watches.len() || (activated > 0 && self.args.wait_for_all == 0)
    }

    fn sleeps_on(&self, id: u32) -> bool {
        self.watches.iter().any(|watch| watch.id == id && !watch.activated)
    }
}

#[derive(Default)]
pub(crate) struct Events {
    events: BTreeMap<u32, Event>,
    page: Option<Arc<Buffer>>,
    waiters: BTreeMap<WaitId, Waiter>,
    last_wait: WaitId,
    /// Events whose interrupts harsh mode dropped.
    dropped: BTreeSet<u32>,
    /// Whether a waiter has something to look at.
    pub woken: bool,
}

impl Events {
    pub fn len(&self) -> usize {
        self.events.len()
    }

    pub fn sleepers(&self) -> usize {
        self.waiters.len()
    }

    pub(super) fn page(&self) -> Option<&Arc<Buffer>> {
        self.page.as_ref()
    }

    pub(super) fn is_signal(&self, id: u32) -> bool {
        self.events.get(&id).is_some_and(|event| event.kind == KFD_IOC_EVENT_SIGNAL)
    }

    /// The ids of events of a kind that has no slot.
    pub(super) fn of_kind(&self, kind: u32) -> Vec<u32> {
        let events = self.events.range(FIRST_NONSIGNAL_ID..);
        events.filter(|(_, event)| event.kind == kind).map(|(&id, _)| id).collect()
    }

    fn set_page(&mut self, page: Arc<Buffer>) {
        (0..KFD_SIGNAL_EVENT_LIMIT).for_each(|slot| page.word(slot).store(UNSIGNALED, SeqCst));
        self.page = Some(page);
    }

    fn signal_event(&mut self, id: u32) -> Answer<&mut Event> {
        match self.events.get_mut(&id) {
            Some(event) if event.kind == KFD_IOC_EVENT_SIGNAL => Ok(event),
            _ => refuse(Rule::K10, Errno::EINVAL, format!("{id} is not a signal event")),
        }
    }

    pub(super) fn destroy(&mut self, id: u32) -> Answer {
        if self.events.remove(&id).is_none() {
            return refuse(Rule::K10, Errno::EINVAL, format!("there is no event {id}"));
        }
        self.dropped.remove(&id);
        for waiter in self.waiters.values_mut() {
            waiter.lost_an_event |= waiter.watches.iter().any(|watch| watch.id == id);
            self.woken |= waiter.lost_an_event;
        }
        Ok(())
    }

    pub(super) fn set_from_cpu(&mut self, id: u32) -> Answer {
        self.signal_event(id)?;
        self.set(id);
        Ok(())
    }

    pub(super) fn reset(&mut self, id: u32) -> Answer {
        self.signal_event(id).map(|event| event.signaled = false)
    }

    pub(super) fn set(&mut self, id: u32) {
        let Some(event) = self.events.get_mut(&id) else { return };
        let mut watched = false;
        for watch in self.waiters.values_mut().flat_map(|waiter| &mut waiter.watches) {
            if watch.id == id && watch.queued {
                (watch.activated, watched) = (true, true);
            }
        }
        event.signaled = !event.auto_reset || !watched;
        event.age += 1;
        self.woken |= watched;
        self.dropped.remove(&id);
    }

    /// Sets every event of a kind that has no slot.
    pub(super) fn raise(&mut self, kind: u32, payload: [u64; 4]) {
        for id in self.of_kind(kind) {
            self.events.entry(id).and_modify(|event| event.payload = payload);
            self.set(id);
        }
    }

    /// An interrupt wakes its event if the slot was written, and otherwise all whose slots were.
    pub fn interrupt(&mut self, id: u32) {
        let Some(page) = self.page.clone() else { return };
        let acknowledge = |id: &u32| page.word(*id).swap(UNSIGNALED, SeqCst) != UNSIGNALED;
        if id < KFD_SIGNAL_EVENT_LIMIT && self.events.contains_key(&id) && acknowledge(&id) {
            return self.set(id);
        }
        let slotted = self.events.range(..KFD_SIGNAL_EVENT_LIMIT).map(|(&id, _)| id);
        slotted.filter(acknowledge).collect::<Vec<_>>().into_iter().for_each(|id| self.set(id));
    }

    pub fn drop_interrupt(&mut self, id: u32) {
        if self.events.contains_key(&id) {
            self.dropped.insert(id);
        } else {
            self.interrupt(id);
        }
    }

    /// Delivers a dropped interrupt after all to a client that would otherwise sleep for good.
    pub(super) fn rescue_sleepers(&mut self, journal: &mut Journal) {
        let unbounded = self.waiters.values().filter(|w| w.args.timeout > LONGEST_BOUNDED_SLEEP_MS);
        let is_stuck = |id: &u32| unbounded.clone().any(|waiter| waiter.sleeps_on(*id));
        for id in self.dropped.extract_if(.., is_stuck).collect::<Vec<_>>() {
            let why = format!("WAIT_EVENTS sleeps without bound on {id}, whose interrupt was lost");
            journal.imprudent(Rule::K10, why);
            self.interrupt(id);
        }
    }
}

impl Call<'_> {
    pub(super) fn create_event(&mut self, args: &mut CreateEventArgs) -> Answer {
        if args.event_page_offset != 0 {
            self.adopt_event_page(args.event_page_offset)?;
        }
        let slotted = matches!(args.event_type, KFD_IOC_EVENT_SIGNAL | KFD_IOC_EVENT_DEBUG_EVENT);
        if let (true, None, Some(kfd)) = (slotted, self.process.events.page(), &self.process.kfd) {
            self.process.events.set_page(KfdRegion::Events.buffer(kfd)?);
            self.imprudent(
                Rule::K9,
                "a signal event comes before any event page that GPUs can map",
            );
        }
        let mut ids = if slotted { 1..KFD_SIGNAL_EVENT_LIMIT } else { FIRST_NONSIGNAL_ID..1 << 31 };
        let events = &mut self.process.events;
        let mut taken = events.events.range(ids.clone()).map(|(&id, _)| id);
        let id = ids.find(|&id| taken.next() != Some(id)).ok_or(Errno::ENOSPC)?;
        let (kind, auto_reset) = (args.event_type, args.auto_reset != 0);
        let age = self.common.config.first_count + 1;
        events.events.insert(id, Event { kind, auto_reset, signaled: false, age, payload: [0; 4] });
        (args.event_id, args.event_trigger_data, args.event_page_offset) = (id, id, 0);
        if let (true, Some(page)) = (slotted, &events.page) {
            page.word(id).store(UNSIGNALED, SeqCst);
            (args.event_slot_index, args.event_page_offset) =
                (id, self.offset_of(KfdRegion::Events));
        }
        Ok(())
    }

    fn adopt_event_page(&mut self, handle: u64) -> Answer {
        if self.process.events.page.is_some() {
            return refuse(Rule::K9, Errno::EINVAL, "there is an event page already");
        }
        let page = self.allocation(handle, Rule::K9, Errno::EINVAL)?.buffer.clone();
        if page.is_userptr() || page.is_mmio() || page.size < EVENT_PAGE_BYTES {
            return refuse(Rule::K9, Errno::EINVAL, "the event page is not 32 KiB of GTT");
        }
        if page.is_vram() || !page.has(KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED) {
            self.imprudent(Rule::K9, "the event page is not UNCACHED GTT");
        }
        self.process.events.set_page(page);
        Ok(())
    }

    pub(super) fn wait_events(&mut self, argument: Argument) -> Outcome {
        let mut args: WaitEventsArgs = match self.copy_in(argument) {
            Ok(args) => args,
            Err(errno) => return Outcome::Done(Err(errno)),
        };
        let watches = match self.watch(&args) {
            Ok(watches) => watches,
            Err(refusal) => {
                args.wait_result = KFD_IOC_WAIT_RESULT_FAIL;
                return Outcome::Done(self.conclude(argument, &args, Err(refusal)));
            }
        };
        let deadline = (args.timeout != FOREVER)
            .then(|| self.common.clock.now() + self.sleep_of(args.timeout));
        let events = &mut self.process.events;
        events.last_wait += 1;
        let id = events.last_wait;
        events
            .waiters
            .insert(id, Waiter { argument, args, watches, deadline, lost_an_event: false });
        match self.poll_wait(id) {
            Some(result) => Outcome::Done(result),
            None if self.maybe_interrupted().is_err() => Outcome::Done(self.interrupt_wait(id)),
            None => Outcome::Parked(id),
        }
    }

    /// How long a timeout lasts: at worst whole ticks, and one more (linux: user_timeout_to_jiffies).
    /// On a real clock that would only slow tests down.
    fn sleep_of(&self, timeout: u32) -> Duration {
        let is_coarse = self.common.harsh.is_on() && self.common.config.has_virtual_clock();
        Duration::from_millis(match u64::from(timeout) {
            millis if is_coarse && millis > 0 => millis.next_multiple_of(TICK_MS) + TICK_MS,
            millis => millis,
        })
    }

    /// linux: init_event_waiter.
    fn watch(&mut self, args: &WaitEventsArgs) -> Answer<Vec<Watch>> {
        let list: Vec<EventData> = self.client().get_array(args.events_ptr, args.num_events)?;
        let has_ages = self.common.config.driver_minor >= 14;
        let events = &mut self.process.events;
        let mut watches = Vec::new();
        for data in list {
            let id = data.event_id;
            let Some(event) = events.events.get_mut(&id) else {
                return refuse(Rule::K11, Errno::EINVAL, format!("there is no event {id}"));
            };
            let is_signal = event.kind == KFD_IOC_EVENT_SIGNAL;
            let aged = has_ages && is_signal && data.last_event_age() != 0;
            let activated = event.signaled || (aged && data.last_event_age() != event.age);
            event.signaled &= !event.auto_reset;
            let shared = || events.waiters.values().any(|waiter| waiter.sleeps_on(id));
            if is_signal && event.auto_reset && !aged && args.timeout != 0 && shared() {
                let why = format!("two threads wait on the auto-reset event {id} without ages");
                self.common.journal.imprudent(Rule::K11, why);
            }
            watches.push(Watch { id, activated, queued: !activated, aged });
        }
        Ok(watches)
    }

    /// How long a parked wait has left, if it has a timeout.
    pub fn wait_remaining(&self, id: WaitId) -> Option<Duration> {
        let deadline = self.process.events.waiters.get(&id)?.deadline?;
        Some(deadline.saturating_sub(self.common.clock.now()))
    }

    /// Ends a wait, if its events or its timeout have come.
    pub fn poll_wait(&mut self, id: WaitId) -> Option<Result<(), Errno>> {
        let waiter = self.process.events.waiters.get(&id)?;
        let (wait_result, answer) = if waiter.lost_an_event {
            (KFD_IOC_WAIT_RESULT_FAIL, Err(Errno::EIO))
        } else if waiter.is_satisfied() {
            (KFD_IOC_WAIT_RESULT_COMPLETE, self.copy_event_data(waiter))
        } else if self.wait_remaining(id) == Some(Duration::ZERO) {
            // A waiter that has timed out is still on the wait queues for a moment, and an
            // auto-reset event that is set then is lost (K11).
            if self.common.harsh.is_on() {
                self.step();
            }
            (KFD_IOC_WAIT_RESULT_TIMEOUT, Ok(()))
        } else {
            return None;
        };
        let Waiter { argument, args, .. } = self.process.events.waiters.remove(&id)?;
        let args = WaitEventsArgs { wait_result, ..args };
        Some(self.conclude(argument, &args, answer.map_err(Into::into)))
    }

    fn copy_event_data(&self, waiter: &Waiter) -> Result<(), Errno> {
        for (index, watch) in (0..).zip(&waiter.watches).filter(|(_, watch)| watch.activated) {
            let address = waiter.args.events_ptr + index * size_of::<EventData>() as u64;
            let event = &self.process.events.events[&watch.id];
            match event.kind {
                KFD_IOC_EVENT_MEMORY => self.client().put(address, &event.payload)?,
                KFD_IOC_EVENT_HW_EXCEPTION => self.client().put(address, &event.payload[..2])?,
                _ if watch.aged => self.client().put(address, &event.age)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// Ends a wait as a signal does, leaving the remaining timeout for the retry (K6).
    pub fn interrupt_wait(&mut self, id: WaitId) -> Result<(), Errno> {
        let remaining = self.wait_remaining(id);
        let Waiter { argument, args, .. } = self.abandon(id).ok_or(Errno::EINTR)?;
        let timeout = remaining.map_or(FOREVER, |left| left.as_nanos().div_ceil(1_000_000) as u32);
        let args = WaitEventsArgs { timeout, wait_result: KFD_IOC_WAIT_RESULT_FAIL, ..args };
        self.conclude(argument, &args, Err(Errno::EINTR.into()))
    }

    /// Ends a wait whose thread is gone, without touching the client's memory.
    pub fn cancel_wait(&mut self, id: WaitId) {
        self.abandon(id);
    }

    /// Gives back the auto-reset events that the wait consumed.
    fn abandon(&mut self, id: WaitId) -> Option<Waiter> {
        let events = &mut self.process.events;
        let waiter = events.waiters.remove(&id)?;
        for watch in waiter.watches.iter().filter(|watch| watch.activated) {
            if events.events.get(&watch.id).is_some_and(|event| event.auto_reset) {
                events.set(watch.id);
            }
        }
        Some(waiter)
    }
}
