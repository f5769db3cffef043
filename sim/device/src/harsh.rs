//! The dice of harsh mode. In plain mode every roll gives the gentlest outcome.

use fastrand::Rng;
use std::time::Duration;

pub(crate) const LONGEST_DELAY: Duration = Duration::from_millis(2);

pub(crate) struct Harsh(Option<Rng>);

impl Harsh {
    pub fn new(seed: Option<u64>) -> Self {
        Self(seed.map(Rng::with_seed))
    }

    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    pub fn one_in(&mut self, n: u64) -> bool {
        self.0.as_mut().is_some_and(|rng| rng.u64(..n) == 0)
    }

    /// A number below `n`, or 0 in plain mode.
    pub fn below(&mut self, n: u64) -> u64 {
        self.0.as_mut().map_or(0, |rng| rng.u64(..n.max(1)))
    }

    /// How long hardware takes to get round to something: usually short, and sometimes long.
    pub fn delay(&mut self) -> Duration {
        let longest = if self.one_in(16) { LONGEST_DELAY.as_micros() as u64 } else { 100 };
        Duration::from_micros(self.below(longest))
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        if let Some(rng) = &mut self.0 {
            rng.shuffle(items);
        }
    }
}
