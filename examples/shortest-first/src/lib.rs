//! Shortest first: of the work that is ready, release what was quickest last time.

use rt_core::schedule::{Gpu, Keys, Policy, Ran, Work};
use std::{collections::HashMap, time::Duration};

struct ShortestFirst {
    window: usize,
    last_time: HashMap<String, Duration>,
}

impl ShortestFirst {
    fn new(keys: &mut Keys) -> rt_core::Result<Self> {
        Ok(Self { window: keys.count("window")?.unwrap_or(1), last_time: HashMap::new() })
    }
}

impl Policy for ShortestFirst {
    fn completed(&mut self, work: &Work, ran: Ran, _: &mut dyn Gpu) {
        self.last_time.insert(work.name().into(), ran.duration());
    }

    fn decide(&mut self, gpu: &mut dyn Gpu) {
        // A kernel that has never run sorts first.
        let next = gpu.ready().into_iter().min_by_key(|work| self.last_time.get(work.name()));
        if let Some(next) = next.filter(|_| gpu.in_flight() < self.window) {
            gpu.release(next.id);
        }
    }
}

rt_core::export_policy!(c"shortest-first", ShortestFirst::new);
