//! `fair`: streams that have work get the GPU's time in proportion to their weights.
//!
//! This is start-time fair queuing on measured times. One stream runs at a time, with at most
//! `window` pieces in flight, since kernels that overlap would each be charged for the other.

use crate::{
    Result,
    schedule::{Gpu, Keys, Policy, Ran, Work},
};
use allocator::NumberMap;
use core::time::Duration;

/// How far behind the others a stream can fall by being idle, and so how much it can catch up.
const CREDIT: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct FairShare {
    window: usize,
    /// Each stream's GPU time, divided by its weight.
    used: NumberMap<u32, Duration>,
    /// No stream counts as having used less.
    floor: Duration,
    /// The number of streams at which those below the floor are next forgotten.
    crowd: usize,
}

impl FairShare {
    pub fn new(keys: &mut Keys) -> Result<Self> {
        Ok(Self { window: keys.count("window")?.unwrap_or(super::WINDOW), ..Self::default() })
    }

    fn used(&self, work: &Work) -> Duration {
        self.used.get(&work.stream.number).map_or(self.floor, |&used| used.max(self.floor))
    }

    fn raise_floor(&mut self, work: &Work) {
        self.floor = self.floor.max(self.used(work).saturating_sub(CREDIT));
    }
}

impl Policy for FairShare {
    fn completed(&mut self, work: &Work, ran: Ran, gpu: &mut dyn Gpu) {
        self.used.insert(work.stream.number, self.used(work) + ran.duration() / work.stream.weight);
        if gpu.in_flight() == 0 && gpu.ready().is_empty() {
            self.raise_floor(work);
        }
        if self.used.len() > self.crowd {
            self.used.retain(|_, used| *used > self.floor);
            self.crowd = 2 * self.used.len();
        }
    }

    fn decide(&mut self, gpu: &mut dyn Gpu) {
        if gpu.in_flight() < self.window
            && let Some(next) = gpu.ready().into_iter().min_by_key(|work| self.used(work))
            && gpu.running().iter().all(|work| work.stream.number == next.stream.number)
        {
            self.raise_floor(&next);
            gpu.release(next.id);
        }
    }
}
