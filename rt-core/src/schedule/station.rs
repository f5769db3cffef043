//! One GPU under the gate: its lanes, and its policy's hold on them.

use super::{
    Gpu, Policy, QueueId, Work,
    common::{Common, without_unwinding},
    lane::Lane,
};
use crate::{Device, Priority, cu_mask};
use alloc::{boxed::Box, format, string::String, sync::Arc, vec::Vec};
use core::time::Duration;

pub(super) struct Station {
    policy: Option<Box<dyn Policy>>,
    device: usize,
    khz: u32,
    compute_units: u32,
    xccs: u32,
    units_are_paired: bool,
    /// In the order of their ids.
    pub lanes: Vec<Lane>,
    pub timer: Option<Duration>,
    /// Whether anything has happened since the policy last decided.
    has_news: bool,
    has_released: bool,
}

impl Station {
    pub fn new(device: &Device, khz: u32, policy: Option<Box<dyn Policy>>) -> Self {
        Self {
            policy,
            device: device.index(),
            khz,
            compute_units: device.node().compute_units(),
            xccs: device.node().num_xcc,
            units_are_paired: cu_mask::has_pairs(device),
            lanes: Vec::new(),
            timer: None,
            has_news: false,
            has_released: false,
        }
    }

    pub fn device(&self) -> usize {
        self.device
    }

    pub fn find(&self, queue: QueueId) -> Option<usize> {
        self.lanes.binary_search_by_key(&queue, |lane| lane.id).ok()
    }

    /// Calls the policy, if there is one.
    pub fn ask<R>(
        &mut self,
        common: &mut Common,
        call: impl FnOnce(&mut dyn Policy, &mut dyn Gpu) -> R,
    ) -> Option<R> {
        let mut policy = self.policy.take()?;
        let answer =
            without_unwinding(|| call(&mut *policy, &mut Controls { station: self, common }));
        self.policy = Some(policy);
        Some(answer)
    }

    /// Tells the policy of work that is now held.
    pub fn announce(&mut self, work: &Work, common: &mut Common) {
        self.has_news = true;
        self.ask(common, |policy, gpu| policy.submitted(work, gpu));
    }

    /// Finds what has ended and what has stalled.
    pub fn survey(&mut self, patience: Option<Duration>, common: &mut Common) {
        for index in 0..self.lanes.len() {
            let lane = &mut self.lanes[index];
            lane.settings.are_pending = lane.settings.are_pending && lane.apply_settings().is_err();
            loop {
                let lane = &mut self.lanes[index];
                let landed = lane.land(self.khz, common);
                let stalls_at = patience.and_then(|patience| lane.stalls_at(patience));
                let is_stalled = stalls_at.is_some_and(|time| time <= common.now);
                self.has_news |= core::mem::replace(&mut lane.is_stalled, is_stalled) != is_stalled;
                let Some((work, ran)) = landed else { break };
                if !lane.has_work() {
                    // Its markers, which no policy knows of, must not be left to wait.
                    Controls { station: self, common }.set_suspended(work.queue, false);
                }
                if !work.is_internal {
                    self.has_news = true;
                    self.ask(common, |policy, gpu| policy.completed(&work, ran, gpu));
                }
            }
        }
        self.has_news |= self.timer.take_if(|time| *time <= common.now).is_some();
    }

    /// Sends what may pass, and lets the policy release more.
    pub fn proceed(&mut self, common: &mut Common) {
        for lane in &mut self.lanes {
            self.has_news |= lane.send(false, common) && lane.ready().is_some();
        }
        while core::mem::take(&mut self.has_news) {
            self.has_released = false;
            self.ask(common, |policy, gpu| policy.decide(gpu));
            self.has_news =
                self.has_released && self.lanes.iter().any(|lane| lane.ready().is_some());
        }
    }

    /// Gives a lane's new PM4 companion the lane's settings.
    pub fn accompany(&mut self, queue: QueueId, companion: &Arc<kfd::Queue>) {
        let Some(index) = self.find(queue).filter(|_| self.policy.is_some()) else { return };
        let lane = &mut self.lanes[index];
        lane.companion = Arc::downgrade(companion);
        lane.settings.are_pending = lane.apply_settings().is_err();
    }

    /// The words of a mask as the driver takes them.
    fn fit<'a>(&self, mask: &'a [u32]) -> impl Iterator<Item = u32> + Clone + use<'a> {
        let (units, is_paired) = (self.compute_units, self.units_are_paired);
        (0..units.div_ceil(u32::BITS)).map(move |index| {
            let missing = ((index + 1) * u32::BITS).saturating_sub(units);
            let word = mask.get(index as usize).map_or(0, |word| word & u32::MAX >> missing);
            if is_paired { cu_mask::with_whole_pairs(word) } else { word }
        })
    }
}

struct Controls<'a> {
    station: &'a mut Station,
    common: &'a mut Common,
}

impl Controls<'_> {
    fn offend(&mut self, offence: String) -> bool {
        self.common.offence.get_or_insert((self.station.device, offence));
        false
    }

    /// Returns whether the driver made the change, or is short of memory and will be asked again.
    fn change(&mut self, lane: usize, change: impl Fn(&kfd::Queue) -> kfd::Result<()>) -> bool {
        let lane = &mut self.station.lanes[lane];
        match lane.change(change) {
            Ok(()) => true,
            Err(error) if error.errno.is_shortage() => {
                lane.settings.are_pending = true;
                true
            }
            Err(error) => self.offend(format!("asked for what the driver refused: {error}")),
        }
    }
}

impl Gpu for Controls<'_> {
    fn device(&self) -> usize {
        self.station.device
    }

    fn compute_units(&self) -> u32 {
        self.station.compute_units
    }

    fn now(&self) -> Duration {
        self.common.now
    }

    fn ready(&self) -> Vec<Work> {
        let mut ready: Vec<_> =
            self.station.lanes.iter().filter_map(Lane::ready).cloned().collect();
        ready.sort_unstable_by_key(|work| work.id);
        ready
    }

    fn running(&self) -> Vec<Work> {
        self.station.lanes.iter().flat_map(Lane::running).cloned().collect()
    }

    fn in_flight(&self) -> usize {
        self.station.lanes.iter().map(Lane::in_flight).sum()
    }

    fn release(&mut self, id: u64) -> bool {
        let is_it = |lane: &&mut Lane| lane.ready().is_some_and(|work| work.id == id);
        let lane =
            self.station.lanes.iter_mut().find(is_it).filter(|_| self.common.offence.is_none());
        let is_sent = lane.is_some_and(|lane| lane.send(true, self.common));
        self.station.has_released |= is_sent;
        is_sent
    }

    fn wake_at(&mut self, time: Duration) {
        self.station.timer = Some(time);
    }

    fn set_suspended(&mut self, queue: QueueId, suspended: bool) -> bool {
        let Some(index) = self.station.find(queue) else { return false };
        let lane = &self.station.lanes[index];
        if lane.settings.is_suspended != suspended
            && (!suspended || lane.has_work())
            && self.change(index, |queue| queue.set_suspended(suspended))
        {
            let lane = &mut self.station.lanes[index];
            lane.settings.is_suspended = suspended;
            (lane.running_since, lane.moved) = (self.common.now, self.common.now);
        }
        self.station.lanes[index].settings.is_suspended == suspended
    }

    fn set_priority(&mut self, queue: QueueId, priority: Priority) -> bool {
        let Some(index) = self.station.find(queue) else { return false };
        let is_set = self.station.lanes[index].settings.priority == priority
            || self.change(index, |queue| queue.set_priority(priority.for_driver()));
        if is_set {
            self.station.lanes[index].settings.priority = priority;
        }
        is_set
    }

    fn set_cu_mask(&mut self, queue: QueueId, mask: &[u32]) -> bool {
        let Some(index) = self.station.find(queue) else { return false };
        let (settings, words) = (&self.station.lanes[index].settings, self.station.fit(mask));
        if !settings.takes_mask || words.clone().eq(settings.mask.iter().copied()) {
            return settings.takes_mask;
        }
        let mask: Vec<_> = words.collect();
        if cu_mask::empty_xccs(&mask, self.station.xccs).next().is_some() {
            let Station { compute_units, xccs, .. } = self.station;
            let part =
                if *xccs > 1 { format!(" in one of its {xccs} XCCs") } else { String::new() };
            let offence = format!("set a mask with none of the GPU's {compute_units} units{part}");
            return self.offend(offence);
        }
        let is_set = self.change(index, |queue| queue.set_cu_mask(&mask));
        if is_set {
            self.station.lanes[index].settings.mask = mask;
        }
        is_set
    }
}
