//! Time: waking a policy when it is due, and reporting one that holds work for ever.

use super::{
    lane::Lane,
    supervisor::{State, Supervisor},
};
use crate::{
    Cause, Output, Runtime,
    wait::{Interrupt, Wake},
};
use alloc::{format, sync::Weak};
use core::time::Duration;
use kfd::MutexGuard;

/// This close to a timer, the host's own timeouts are used.
const DRIVER_LATENESS: Duration = kfd::Events::LATENESS;
/// No interrupt ends those, so they are short.
const SHORT_NAP: Duration = Duration::from_micros(50);
const SHORTEST_DRIVER_NAP: Duration = Duration::from_millis(1);
/// A program that has not waited or polled for this long has stopped waiting.
const ABSENCE: Duration = Duration::from_secs(1);
/// While other work runs, holding may be right. It earns a warning after this many limits.
const LIMITS_BEFORE_WARNING: u32 = 4;

#[derive(Default)]
pub(super) struct Vigil {
    pub attention: Weak<Wake>,
    /// When the thread that keeps the timers will wake, if it sleeps.
    alarm: Option<Duration>,
    /// When the program began to wait, and when it was last seen to.
    waiting: Option<(Duration, Duration)>,
    has_warned: bool,
}

/// Whether only the policy keeps the lane from going on.
fn is_withheld(lane: &Lane) -> bool {
    lane.settings.is_suspended || lane.ready().is_some()
}

impl State {
    fn lanes(&self) -> impl Iterator<Item = &Lane> {
        self.stations.iter().flat_map(|station| &station.lanes)
    }

    fn next_timer(&self) -> Option<Duration> {
        self.stations.iter().filter_map(|station| station.timer).min()
    }

    /// When a queue next stalls, if the policy could then let anything go.
    fn next_stall(&self) -> Option<Duration> {
        let patience = self.scheduler.as_ref()?.rules.patience;
        let lanes = self.lanes().any(is_withheld).then(|| self.lanes())?;
        lanes.filter(|lane| !lane.is_stalled).filter_map(|lane| lane.stalls_at(patience)).min()
    }

    /// Wakes the thread that keeps the timers, if it would oversleep.
    pub(super) fn rouse(&mut self) {
        let Some(alarm) = self.vigil.alarm else { return };
        let timer = self.next_timer().map(|timer| timer.saturating_sub(DRIVER_LATENESS));
        let is_due = |time: Option<Duration>| time.is_some_and(|time| time < alarm);
        if self.common.offence.is_some() || is_due(timer) || is_due(self.next_stall()) {
            self.vigil.alarm = None;
            // If this fails, the thread finds out when its nap ends.
            _ = self.vigil.attention.upgrade().map(|attention| attention.event.raise());
        }
    }
}

impl Supervisor {
    pub(super) fn keep_vigil(
        &self,
        runtime: &Runtime,
        interrupt: Interrupt,
        nap: Duration,
        sleep: &dyn Fn(Duration),
    ) {
        let is_service = matches!(interrupt, Interrupt::NotNeeded);
        let system = runtime.0.system.get();
        let is_for_callbacks = matches!((interrupt, system),
            (Interrupt::On(wake), Some(system)) if system.is_callback_wake(wake));
        if !is_service && !is_for_callbacks {
            self.judge(runtime);
        }
        if !is_service && runtime.0.spawn.is_some() {
            return sleep(nap);
        }

        let (mut state, now) = (self.state.lock(), self.host.now());
        let until = |time: Option<Duration>| time.map_or(Duration::MAX, |t| t.saturating_sub(now));
        let timer = until(state.next_timer());
        if timer < DRIVER_LATENESS + SHORTEST_DRIVER_NAP {
            drop(state);
            runtime.doze(timer.min(SHORT_NAP));
            return sleep(Duration::ZERO);
        }
        // An interrupt may be lost (K10), which must not idle the GPU for much longer than it has run.
        let holding =
            state.lanes().any(is_withheld).then(|| state.lanes().map(|lane| lane.moved).max());
        let quiet = holding.flatten().map_or(nap, |moved| now.saturating_sub(moved));
        let nap = nap.min(quiet).min(timer - DRIVER_LATENESS).min(until(state.next_stall()));
        state.vigil.alarm = Some(now + nap);
        drop(state);
        sleep(nap.max(SHORTEST_DRIVER_NAP));
        self.state.lock().vigil.alarm = None;
    }

    /// Called while the program waits.
    pub(super) fn judge(&self, runtime: &Runtime) {
        let (mut state, now) = (self.state.lock(), self.host.now());
        let Some(limit) = state.scheduler.as_ref().map(|scheduler| scheduler.rules.limit) else {
            return;
        };
        let ongoing = state.vigil.waiting.filter(|&(_, seen)| now <= seen + ABSENCE);
        let since = ongoing.map_or(now, |(since, _)| since);
        state.vigil.waiting = Some((since, now));

        let still_for = |lane: &Lane| now.saturating_sub(lane.moved.max(since));
        let longest = state.lanes().filter(|lane| is_withheld(lane)).min_by_key(|lane| lane.moved);
        let Some(lane) = longest.filter(|lane| still_for(lane) >= limit) else { return };
        let (queue, time) = (lane.id, still_for(lane));
        let deed = match lane.ready().filter(|_| !lane.settings.is_suspended) {
            Some(work) => format!("held {:?} of stream {}", work.name(), work.stream.number),
            None => format!("kept {queue} suspended"),
        };
        let deed = format!("has {deed} for {:.1} s while the program waited", time.as_secs_f64());

        if state.lanes().all(|lane| !lane.is_busy() && still_for(lane) >= limit) {
            let offence = deed + ", with nothing running; the key `limit` allows it longer";
            state.common.offence.get_or_insert((queue.device as usize, offence));
            Self::punish(state, runtime);
        } else if time >= LIMITS_BEFORE_WARNING * limit && !state.vigil.has_warned {
            state.vigil.has_warned = true;
            let name = state.scheduler.as_ref().map_or("", |scheduler| scheduler.name());
            let warning = format!("bellpull: the scheduling policy {name:?} {deed}\n");
            drop(state);
            if let Some(print) = &runtime.0.print {
                print(Output::Stderr, warning.as_bytes());
            }
        }
    }

    /// Fails the runtime if the policy has offended. That takes the queues' locks.
    pub(super) fn punish(mut state: MutexGuard<State>, runtime: &Runtime) {
        let Some((device, offence)) = state.common.offence.take() else { return };
        if core::mem::replace(&mut state.has_failed, true) {
            return;
        }
        let name = state.scheduler.as_ref().map_or("", |scheduler| scheduler.name());
        // A runtime fails once.
        let report = format!("the scheduling policy {name:?} {offence}").leak();
        drop(state);
        runtime.fail(device, Cause::Policy(report));
    }
}
