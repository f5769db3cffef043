//! `edf`: the ready work whose deadline is earliest goes first, with at most `window` pieces in
//! flight. A deadline counts from the work's submission.

use crate::{
    Result,
    schedule::{Gpu, Keys, Policy, Work},
};
use core::time::Duration;

/// For streams that are given none. It is finite, so that they cannot starve.
const DEADLINE: Duration = Duration::from_secs(1);

pub struct EarliestDeadline {
    window: usize,
}

impl EarliestDeadline {
    pub fn new(keys: &mut Keys) -> Result<Self> {
        Ok(Self { window: keys.count("window")?.unwrap_or(super::WINDOW) })
    }
}

impl Policy for EarliestDeadline {
    fn decide(&mut self, gpu: &mut dyn Gpu) {
        let deadline = |work: &Work| work.submitted + work.stream.deadline.unwrap_or(DEADLINE);
        if gpu.in_flight() < self.window
            && let Some(next) = gpu.ready().into_iter().min_by_key(deadline)
        {
            gpu.release(next.id);
        }
    }
}
