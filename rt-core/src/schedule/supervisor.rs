//! The gate of a runtime that has a policy or an observer.

use super::{
    Gate, Job, Jobs, Observer, Place, QueueId, QueueKind, Scheduler, Work, common::Common,
    lane::Lane, station::Station, vigil::Vigil,
};
use crate::{
    Chore, Device, Error, Result, Runtime, Stream,
    copy::Transfer,
    queue::{AqlQueue, Purpose},
    stream::Turn,
    wait::Interrupt,
};
use alloc::{sync::Arc, vec, vec::Vec};
use amdgpu_pm4::{GpuAddress, aql::Slot, pm4::IndirectBuffer};
use core::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};
use kfd::{Host, Mutex, MutexGuard};

/// It keeps no `Runtime` or `Device`, since those keep it.
pub(super) struct Supervisor {
    pub host: Arc<dyn Host>,
    pub state: Mutex<State>,
    /// Whether there is a policy, for callers that need no lock otherwise.
    has_policy: AtomicBool,
}

pub(super) struct State {
    pub scheduler: Option<Scheduler>,
    /// Those of the GPUs that have had a queue.
    pub stations: Vec<Station>,
    pub common: Common,
    pub vigil: Vigil,
    /// After a failure nothing more is sent.
    pub has_failed: bool,
    /// For each GPU, how many queues of each kind it has had.
    queues: Vec<[u32; 3]>,
    last_id: u64,
}

impl Supervisor {
    pub fn new(runtime: &Runtime) -> Self {
        let state = State {
            scheduler: None,
            stations: Vec::new(),
            common: Common::default(),
            vigil: Vigil::default(),
            has_failed: false,
            queues: vec![[0; 3]; runtime.devices().len()],
            last_id: 0,
        };
        let host = runtime.host();
        Self { host: host.clone(), state: Mutex::new(host, state), has_policy: false.into() }
    }

    pub fn has_policy(&self) -> bool {
        self.has_policy.load(Relaxed)
    }

    /// Starts a round: reads the clock, and finds what has ended.
    pub fn begin(&self) -> MutexGuard<'_, State> {
        let mut guard = self.state.lock();
        let State { scheduler, stations, common, .. } = &mut *guard;
        common.now = self.host.now();
        let patience = scheduler.as_ref().map(|scheduler| scheduler.rules.patience);
        stations.iter_mut().for_each(|station| station.survey(patience, common));
        guard
    }
}

impl State {
    /// Ends a round: sends all that can go.
    pub fn finish(&mut self) {
        while !self.has_failed {
            self.stations.iter_mut().for_each(|station| station.proceed(&mut self.common));
            if !core::mem::take(&mut self.common.has_freed) {
                return self.rouse();
            }
        }
    }

    fn station(&self, device: usize) -> Option<usize> {
        self.stations.iter().position(|station| station.device() == device)
    }

    /// The indexes of an adopted queue's station and lane.
    pub fn locate(&self, queue: QueueId) -> (usize, usize) {
        let found = self.station(queue.device as usize);
        let found = found.and_then(|station| Some((station, self.stations[station].find(queue)?)));
        found.expect("the queue was adopted")
    }

    /// The index of a GPU's station, which is made at its first use.
    fn station_for(&mut self, device: &Device) -> Result<usize> {
        if let Some(index) = self.station(device.index()) {
            return Ok(index);
        }
        let policy = self.scheduler.as_ref().map_or(Ok(None), Scheduler::instance)?;
        self.stations.push(Station::new(device, device.properties()?.wall_clock_khz, policy));
        Ok(self.stations.len() - 1)
    }

    fn describe(&self, job: &Job) -> Work {
        let mut work = Work::describe(job, self.common.now);
        if let Some(scheduler) = &self.scheduler {
            scheduler.rules.apply(&mut work.stream);
        }
        work
    }
}

impl Gate for Supervisor {
    fn schedule(&self, scheduler: Scheduler) -> Result<()> {
        let mut state = self.state.lock();
        if state.scheduler.is_some() {
            return Err(Error::Invalid("the runtime has a scheduling policy already"));
        }
        (state.scheduler, state.common.holds) = (Some(scheduler), true);
        self.has_policy.store(true, Relaxed);
        Ok(())
    }

    fn observe(&self, observer: Arc<dyn Observer>) {
        self.state.lock().common.observers.push(observer);
    }

    fn enrol(&self, device: usize, kind: QueueKind) -> QueueId {
        let count = &mut self.state.lock().queues[device][kind as usize];
        *count += 1;
        QueueId { device: device as u32, kind, index: *count - 1 }
    }

    fn adopt(
        &self,
        device: &Device,
        queue: QueueId,
        hardware: &Arc<AqlQueue>,
        purpose: &Purpose,
    ) -> Result<()> {
        device.runtime().require(Chore::Service)?;
        let lane = Lane::new(device, queue, hardware, purpose, self.has_policy())?;
        let attention = &device.system()?.attention;
        let state = &mut *self.state.lock();
        state.vigil.attention = Arc::downgrade(attention);
        let station = state.station_for(device)?;
        state.stations[station].lanes.push(lane);
        Ok(())
    }

    fn accompany(&self, queue: QueueId, companion: &Arc<kfd::Queue>) {
        let state = &mut *self.state.lock();
        let (station, _) = state.locate(queue);
        state.stations[station].accompany(queue, companion);
    }

    fn place(&self, job: &Job) -> Result<()> {
        if !self.has_policy() || !job.stream.can_relocate() {
            return Ok(());
        }
        let place = {
            let state = &mut *self.begin();
            let (work, station) = (state.describe(job), state.station_for(job.stream.device())?);
            let place = state.stations[station]
                .ask(&mut state.common, |policy, gpu| policy.place(&work, gpu));
            state.finish();
            place
        };
        match place {
            None | Some(Place::Stay) => Ok(()),
            Some(Place::Idle) => job.stream.relocate(None),
            Some(Place::On(queue)) => job.stream.relocate(Some(queue)),
        }
    }

    unsafe fn push(&self, queue: QueueId, first: Slot, rest: &[Slot], jobs: Jobs) {
        let state = &mut *self.begin();
        let (station, lane) = state.locate(queue);
        let mut packets = core::iter::once(first).chain(rest.iter().copied()).enumerate();
        while let Some((nth, packet)) = packets.next() {
            let Some(job) = jobs(nth) else {
                state.stations[station].lanes[lane].hold(packet, &mut state.common);
                continue;
            };
            state.last_id += 1;
            let engine = job.engine.unwrap_or(queue);
            let work = Work { id: state.last_id, queue, engine, ..state.describe(&job) };
            let (station, common) = (&mut state.stations[station], &mut state.common);
            common.tell(|observer| observer.submitted(&work));
            let shown = (common.holds && !work.is_internal).then(|| work.clone());
            match job.engine.and_then(|_| packets.next()) {
                Some((_, end)) => station.lanes[lane].hold_handover([packet, end], work, common),
                None => station.lanes[lane].hold_kernel(packet, work, common),
            }
            if let Some(work) = shown {
                station.announce(&work, common);
            }
        }
        state.finish();
    }

    fn expect(&self, signal: GpuAddress) {
        if self.has_policy() {
            self.state.lock().common.unsent.insert(signal, ());
        }
    }

    unsafe fn copy(&self, stream: &Stream, turn: &mut Turn, copy: &Transfer) -> Result<bool> {
        // SAFETY: passed on to the caller.
        unsafe { self.hand_to_engine(stream, turn, copy) }
    }

    fn log(&self, queue: QueueId, index: u64, words: &[u32]) {
        self.state.lock().common.tell(|observer| observer.packets(queue, index, words));
    }

    unsafe fn log_indirect(&self, queue: QueueId, buffer: IndirectBuffer) {
        // SAFETY: passed on to the caller.
        unsafe { self.state.lock().common.tell_indirect(queue, buffer) };
    }

    fn serve(&self, runtime: &Runtime) {
        let mut state = self.begin();
        state.has_failed |= runtime.has_failed();
        state.finish();
        Self::punish(state, runtime);
    }

    fn awaited(&self, runtime: &Runtime) {
        if self.has_policy() {
            self.judge(runtime);
        }
    }

    fn sleep(
        &self,
        runtime: &Runtime,
        interrupt: Interrupt,
        nap: Duration,
        sleep: &dyn Fn(Duration),
    ) {
        if self.has_policy() { self.keep_vigil(runtime, interrupt, nap, sleep) } else { sleep(nap) }
    }
}
