//! `random`: does all that a policy can, at random, to show that a program and the runtime need no
//! particular schedule. `seed` chooses the dice.
//!
//! Only with `share=1` does it put streams behind each other in one queue, which hangs a program
//! whose kernels wait for each other.

use crate::{
    Priority, Result, cu_mask,
    schedule::{Gpu, Keys, Place, Policy, QueueId, Ran, Work},
};
use alloc::vec::Vec;
use core::time::Duration;
use fastrand::Rng;

/// A stream that moves keeps its old queue busy, so moves stop before they can drain the pool.
const MAX_BUSY_QUEUES: usize = 3;
const LONGEST_DELAY_MICROS: u64 = 300;

pub struct Random {
    dice: Rng,
    shares: bool,
    /// The unfinished work of each queue that has some.
    busy: Vec<(QueueId, usize)>,
    suspended: Vec<QueueId>,
}

impl Random {
    pub fn new(keys: &mut Keys) -> Result<Self> {
        let seed = keys.take("seed", "a whole number", |text| text.parse().ok())?;
        let (dice, shares) = (Rng::with_seed(seed.unwrap_or(0)), keys.flag("share")?);
        Ok(Self { dice, shares, busy: Vec::new(), suspended: Vec::new() })
    }

    fn meddle(&mut self, queue: QueueId, gpu: &mut dyn Gpu) {
        match self.dice.u8(..16) {
            0 | 1 if gpu.set_suspended(queue, true) => self.suspended.push(queue),
            2 => {
                let priorities = [Priority::Low, Priority::Normal, Priority::High];
                gpu.set_priority(queue, priorities[self.dice.usize(..priorities.len())]);
            }
            3 => {
                let units = gpu.compute_units();
                let (first, count) =
                    (self.dice.u32(..units), self.dice.u32(units.div_ceil(2)..=units));
                gpu.set_cu_mask(
                    queue,
                    &cu_mask::words(units, |unit| (unit + first) % units < count),
                );
            }
            _ => {}
        }
    }
}

impl Policy for Random {
    fn place(&mut self, _: &Work, _: &mut dyn Gpu) -> Place {
        match self.dice.u8(..8) {
            0 if self.busy.len() < MAX_BUSY_QUEUES => Place::Idle,
            1 if self.shares => {
                self.dice.choice(&self.busy).map_or(Place::Stay, |&(on, _)| Place::On(on))
            }
            _ => Place::Stay,
        }
    }

    fn submitted(&mut self, work: &Work, _: &mut dyn Gpu) {
        match self.busy.iter_mut().find(|(queue, _)| *queue == work.queue) {
            Some((_, count)) => *count += 1,
            None => self.busy.push((work.queue, 1)),
        }
    }

    fn completed(&mut self, work: &Work, _: Ran, _: &mut dyn Gpu) {
        self.busy.retain_mut(|(queue, count)| {
            *count -= usize::from(*queue == work.queue);
            *count > 0
        });
    }

    fn decide(&mut self, gpu: &mut dyn Gpu) {
        self.suspended.retain(|&queue| self.dice.bool() || !gpu.set_suspended(queue, false));
        let mut ready = gpu.ready();
        self.dice.shuffle(&mut ready);
        for work in &ready {
            if self.dice.u8(..4) > 0 {
                gpu.release(work.id);
                self.meddle(work.queue, gpu);
            }
        }
        if !(self.suspended.is_empty() && gpu.ready().is_empty()) {
            gpu.wake_at(gpu.now() + Duration::from_micros(self.dice.u64(..LONGEST_DELAY_MICROS)));
        }
    }
}
