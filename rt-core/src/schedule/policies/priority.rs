//! `priority`: nothing is released while work of a higher priority is ready or running, and each
//! priority has at most `window` pieces in flight. With `suspend=1`, lower work that is running
//! already is taken off the GPU too.

use crate::{
    Result,
    schedule::{Gpu, Keys, Policy, Ran, Work},
};
use alloc::vec::Vec;
use core::cmp::Reverse;

pub struct StrictPriority {
    window: usize,
    suspends: bool,
    /// What has been released and has not ended. A kernel so long that its queue counts as stalled
    /// is the one most worth suspending.
    released: Vec<Work>,
}

impl StrictPriority {
    pub fn new(keys: &mut Keys) -> Result<Self> {
        let window = keys.count("window")?.unwrap_or(super::WINDOW);
        Ok(Self { window, suspends: keys.flag("suspend")?, released: Vec::new() })
    }
}

impl Policy for StrictPriority {
    fn completed(&mut self, work: &Work, _: Ran, _: &mut dyn Gpu) {
        self.released.retain(|released| released.id != work.id);
    }

    fn decide(&mut self, gpu: &mut dyn Gpu) {
        let mut running = gpu.running();
        if let Some(next) = gpu.ready().into_iter().min_by_key(|work| Reverse(work.stream.priority))
        {
            let priority = next.stream.priority;
            let peers = running.iter().filter(|work| work.stream.priority == priority).count();
            if peers < self.window && running.iter().all(|work| work.stream.priority <= priority) {
                gpu.set_priority(next.queue, priority);
                gpu.release(next.id);
                self.released.push(next.clone());
                running.push(next);
            }
        }
        if self.suspends {
            let top = running.iter().map(|work| work.stream.priority).max();
            for &Work { queue, .. } in &self.released {
                let mut of_queue = self.released.iter().filter(|work| work.queue == queue);
                gpu.set_suspended(queue, of_queue.all(|work| Some(work.stream.priority) < top));
            }
        }
    }
}
