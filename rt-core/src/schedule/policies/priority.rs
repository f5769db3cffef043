//! `priority`: nothing is released while work of a higher priority is ready or running, and each
//! priority has at most `window` pieces in flight.
//!
//! With `suspend=1`, lower work that is running already is taken off the GPU too. That is slow, so
//! it stays off for `linger` after the higher work has ended, in case more follows.

use crate::{
    Priority, Result,
    schedule::{Gpu, Keys, Policy, Ran, Work},
};
use alloc::vec::Vec;
use core::{cmp::Reverse, time::Duration};

const LINGER: Duration = Duration::from_micros(100);

pub struct StrictPriority {
    window: usize,
    /// None unless it suspends.
    linger: Option<Duration>,
    /// A priority that counts as running until some time.
    lingering: Option<(Priority, Duration)>,
    /// What has been released and has not ended. A kernel so long that its queue counts as stalled
    /// is the one most worth suspending.
    released: Vec<Work>,
}

impl StrictPriority {
    pub fn new(keys: &mut Keys) -> Result<Self> {
        let window = keys.count("window")?.unwrap_or(super::WINDOW);
        let linger = keys.flag("suspend")?.then_some(keys.duration("linger")?.unwrap_or(LINGER));
        Ok(Self { window, linger, lingering: None, released: Vec::new() })
    }
}

impl Policy for StrictPriority {
    fn completed(&mut self, work: &Work, _: Ran, gpu: &mut dyn Gpu) {
        self.released.retain(|released| released.id != work.id);
        let priority = work.stream.priority;
        if self.released.iter().any(|other| other.stream.priority < priority) {
            let lingering = self.linger.map(|linger| (priority, gpu.now() + linger));
            self.lingering = self.lingering.max(lingering);
        }
    }

    fn decide(&mut self, gpu: &mut dyn Gpu) {
        self.lingering.take_if(|(_, until)| *until <= gpu.now());
        self.lingering.inspect(|&(_, until)| gpu.wake_at(until));
        let running: Vec<_> = gpu.running().iter().map(|work| work.stream.priority).collect();
        let lingering = self.lingering.map(|(priority, _)| priority);
        let mut top = running.iter().copied().chain(lingering).max();

        if let Some(next) = gpu.ready().into_iter().min_by_key(|work| Reverse(work.stream.priority))
            && let priority = next.stream.priority
            && Some(priority) >= top
            && running.iter().filter(|&&other| other == priority).count() < self.window
        {
            gpu.set_priority(next.queue, priority);
            gpu.release(next.id);
            self.released.push(next);
            top = Some(priority);
        }
        if self.linger.is_some() {
            for &Work { queue, .. } in &self.released {
                let mut of_queue = self.released.iter().filter(|work| work.queue == queue);
                gpu.set_suspended(queue, of_queue.all(|work| Some(work.stream.priority) < top));
            }
        }
    }
}
