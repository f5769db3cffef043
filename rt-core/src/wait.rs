//! Waiting for the GPU, and answering it meanwhile.
//!
//! A wait holds no lock. It spins briefly and then sleeps in the driver, where it also hears of
//! faults. Every sleep is bounded, because the driver may drop an interrupt (K10).

use crate::{
    Cause, Chore, Device, Error, Failure, Result, Runtime, signal::Signal, system::System,
};
use alloc::sync::{Arc, Weak};
use core::{
    sync::atomic::{AtomicBool, AtomicU32, Ordering::*},
    time::Duration,
};
use kfd::Events;

/// About what sleeping and being woken costs, so a wait never costs much more than it must.
const SPIN: Duration = Duration::from_micros(100);
const POLLS_PER_CLOCK_READ: u32 = 16;
const FIRST_NAP: Duration = Duration::from_millis(1);
const LONGEST_NAP: Duration = Duration::from_millis(128);
/// When no interrupt will end a sleep, naps double from this, so a short wait ends soon.
const FIRST_BLIND_NAP: Duration = Duration::from_micros(125);
/// They are then at most this part of the wait so far, within these bounds: a long wait ends little
/// late, and costs little CPU.
const BLIND_NAP_DIVISOR: u32 = 8;
const BLIND_NAP: Duration = Duration::from_millis(8);
const LONGEST_BLIND_NAP: Duration = Duration::from_millis(32);
/// How long the driver's report of a page fault may lag behind the wave's trap.
const PAGE_FAULT_GRACE: Duration = Duration::from_millis(200);
/// How often queries, which never sleep, ask the driver about faults.
const FAULT_CHECK_INTERVAL: Duration = Duration::from_millis(1);

/// A driver event that threads sleep on, such as the one that a queue's signals share.
pub(crate) struct Wake {
    pub event: kfd::Event,
    /// On drivers without event ages only one thread may sleep on it (K11).
    taken: AtomicBool,
}

impl Wake {
    pub fn new(event: kfd::Event) -> Self {
        Self { event, taken: AtomicBool::new(false) }
    }

    fn claim(&self, shareable: bool) -> Option<Claim<'_>> {
        (shareable || !self.taken.swap(true, Acquire)).then(|| Claim(self))
    }
}

/// The right to sleep on an event.
struct Claim<'a>(&'a Wake);

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.0.taken.store(false, Release);
    }
}

/// What announces the condition that a thread sleeps for.
#[derive(Clone, Copy)]
pub(crate) enum Interrupt<'a> {
    On(&'a Wake),
    /// Nothing, so it must be polled.
    None,
    /// The thread only serves the GPUs.
    NotNeeded,
}

/// Something that streams can wait for, and whose failure no driver reports.
pub(crate) trait Lookout: Send + Sync {
    /// Gives a device that has a stream which would wait for ever. It is called now and then during
    /// waits, and when the runtime has failed.
    fn look(&self, runtime: &Runtime) -> Option<usize>;
}

impl Runtime {
    /// The error that every call gives once a GPU has failed.
    #[inline]
    pub fn check(&self) -> Result<()> {
        self.0.failure.get().map_or(Ok(()), |failure| Err(Error::Failed(failure.clone())))
    }

    #[inline(always)]
    pub(crate) fn has_failed(&self) -> bool {
        self.0.failure.is_completed()
    }

    /// Does every chore that is due, and looks for faults. It never sleeps.
    ///
    /// A host with no [`spawn`](crate::Options::spawn) calls it from any loop of its own that waits
    /// for a kernel or a callback.
    pub fn poll(&self) -> Result<()> {
        let status = self.look();
        if self.0.spawn.is_none() {
            self.run_callbacks();
            self.release_what_is_due();
        }
        status
    }

    /// What a query does in passing: it answers the GPUs, and looks for faults.
    pub(crate) fn look(&self) -> Result<()> {
        let Some(system) = self.0.system.get() else { return Ok(()) };
        self.0.host.relax();
        self.serve();
        self.gate().inspect(|gate| gate.awaited(self));
        let now = self.0.host.now().as_nanos() as u64;
        if now >= self.0.next_fault_check.load(Relaxed) {
            self.0.next_fault_check.store(now + FAULT_CHECK_INTERVAL.as_nanos() as u64, Relaxed);
            self.sleep(system, [None, None], Duration::ZERO);
        }
        self.check()
    }

    /// Does a chore until a GPU fails. It uses no CPU while there is nothing to do.
    pub fn work(&self, chore: Chore) -> Error {
        let turn = || match chore {
            Chore::Service => self.sleep_until(Interrupt::NotNeeded, || false),
            Chore::Callbacks => {
                let system = self.0.system.get().ok_or(Error::Invalid("no GPU is in use"))?;
                let waited = self.wait_until(system.callback_wake()?.map(Arc::as_ref), || {
                    self.callback_is_due()
                });
                self.run_callbacks();
                waited
            }
            Chore::Release => self.await_release().map(|()| self.release_what_is_due()),
        };
        loop {
            // What the driver refuses is tried again, since queues depend on this thread.
            if turn().is_err() {
                if let Err(failure) = self.check() {
                    return failure;
                }
                self.doze(BLIND_NAP);
            }
        }
    }

    /// Has the host start the thread for a chore, if it has threads and has not done so yet.
    pub(crate) fn require(&self, chore: Chore) -> Result<()> {
        let Some(spawn) = &self.0.spawn else { return Ok(()) };
        let start = || spawn(self.clone(), chore).then_some(()).ok_or(Error::NoThread);
        self.0.chores[chore as usize].get_or_make(start).copied()
    }

    pub(crate) fn wait_for(&self, signal: &Signal) -> Result<()> {
        self.wait_until(signal.wake(), || signal.is_done())
    }

    /// Profiles tell waiting from work by its name.
    #[inline(never)]
    pub(crate) fn wait_until(&self, wake: Option<&Wake>, done: impl Fn() -> bool) -> Result<()> {
        let mut deadline = None;
        loop {
            self.check()?;
            for _ in 0..POLLS_PER_CLOCK_READ {
                if done() {
                    return Ok(());
                }
                self.0.host.relax();
            }
            let now = self.0.host.now();
            if now >= *deadline.get_or_insert(now + SPIN) {
                break;
            }
        }
        self.sleep_until(wake.map_or(Interrupt::None, Interrupt::On), done)
    }

    fn sleep_until(&self, interrupt: Interrupt, done: impl Fn() -> bool) -> Result<()> {
        let system = self.0.system.get().ok_or(Error::Invalid("no GPU is in use"))?;
        let wake = if let Interrupt::On(wake) = interrupt { Some(wake) } else { None };
        let (mut nap, mut slept) = (Duration::ZERO, Duration::ZERO);
        loop {
            let claims =
                [wake, Some(&*system.attention)].map(|wake| wake?.claim(system.events.have_ages()));
            let watched =
                claims.each_ref().map(|claim| claim.as_ref().map(|claim| claim.0.event.watch()));
            let served = self.serve();
            self.check()?;
            if done() {
                return Ok(());
            }
            let is_heard = watched[0].is_some() || matches!(interrupt, Interrupt::NotNeeded);
            let blind = (slept / BLIND_NAP_DIVISOR).clamp(BLIND_NAP, LONGEST_BLIND_NAP);
            let longest = if is_heard && watched[1].is_some() { LONGEST_NAP } else { blind };
            let shortest = if is_heard { FIRST_NAP } else { FIRST_BLIND_NAP };
            nap = if served { shortest } else { nap.min(longest).max(shortest) };
            let sleep = |mut nap| {
                // Only the timeout would end it, and the driver's are far too coarse (K11).
                if !is_heard && nap < Events::LATENESS {
                    self.doze(core::mem::take(&mut nap));
                }
                self.sleep(system, watched, nap)
            };
            self.gate().map_or_else(|| sleep(nap), |gate| gate.sleep(self, interrupt, nap, &sleep));
            (nap, slept) = (2 * nap, slept + nap);
        }
    }

    /// Sleeps by the host's own timer, which no interrupt ends.
    pub(crate) fn doze(&self, nap: Duration) {
        self.0.host.wait(&AtomicU32::new(0), 0, Some(nap));
    }

    fn sleep(&self, system: &System, watched: [Option<kfd::Watch>; 2], nap: Duration) {
        let Ok(exceptions) = system.events.wait(watched, nap) else {
            // The driver allocates for each sleep (linux: alloc_event_waiters). The wait must go on,
            // since its caller may free what the GPU is using once it ends.
            return self.doze(nap.min(BLIND_NAP));
        };
        for exception in exceptions {
            let (cause, gpu_id) = Cause::from_exception(exception);
            let is_named = |device: &Device| [0, device.node().gpu_id].contains(&gpu_id);
            match self.active_devices().find(is_named) {
                Some(device) => self.fail(device.index(), cause),
                // The driver stops every process's queues for a reset, and resumes none (K12).
                None => {
                    let first = self.active_devices().next().map_or(0, |device| device.index());
                    self.fail(first, Cause::ResetElsewhere);
                }
            }
        }
        self.ask_lookouts();
    }

    /// Has waits ask `lookout`, for as long as it exists.
    pub(crate) fn post(&self, lookout: Weak<dyn Lookout>) {
        let lookouts = &mut *self.0.lookouts.lock();
        if lookouts.len() == lookouts.capacity() {
            lookouts.retain(|lookout| lookout.strong_count() > 0);
            lookouts.reserve(lookouts.len());
        }
        lookouts.push(lookout);
    }

    fn ask_lookouts(&self) {
        let stuck = self.0.lookouts.lock().iter().find_map(|lookout| lookout.upgrade()?.look(self));
        stuck.inspect(|&device| self.fail(device, Cause::Abandoned));
    }

    /// Returns whether any queue needed something.
    fn serve(&self) -> bool {
        self.flush_scheduling();
        let mut served = false;
        for device in self.active_devices() {
            for queue in device.queues() {
                match queue.serve(&device) {
                    Ok(needed) => served |= needed,
                    Err(cause) => {
                        self.await_page_fault(cause);
                        self.fail(device.index(), cause);
                    }
                }
            }
        }
        served
    }

    /// A page fault traps too, and the driver's report of it has the address.
    pub(crate) fn await_page_fault(&self, cause: Cause) {
        if let (Cause::MemoryViolation, Some(system)) = (cause, self.0.system.get()) {
            self.sleep(system, [None, None], PAGE_FAULT_GRACE);
        }
    }

    /// A failure ends the waits on all GPUs, since one GPU's queues may be waiting for another's.
    pub(crate) fn fail(&self, device: usize, cause: Cause) {
        if self.0.failure.get().is_some() {
            return;
        }
        let kernels = self.device(device).map(|device| device.kernels_in_flight());
        let failure = Failure { device, cause, kernels: kernels.unwrap_or_default() };
        self.devices().for_each(|device| device.null_stream().end_steady_work());
        self.0.failure.call_once(|| Arc::new(failure));
        self.ask_lookouts();
        if let Some(system) = self.0.system.get() {
            // If this fails, sleepers find out when their nap ends.
            _ = system.attention.event.raise();
        }
    }
}
