//! The machine's time, real or virtual.

use rustix::time::{ClockId, clock_gettime};
use std::time::Duration;

pub(crate) enum Clock {
    Real,
    /// Moves only when told to.
    Virtual(Duration),
}

impl Clock {
    pub fn new(is_virtual: bool) -> Self {
        if is_virtual { Self::Virtual(Duration::from_secs(1)) } else { Self::Real }
    }

    pub fn now(&self) -> Duration {
        match self {
            Self::Real => clock_gettime(ClockId::Boottime).try_into().unwrap_or_default(),
            Self::Virtual(now) => *now,
        }
    }

    /// A GPU's counter, whose origin is unlike the host's so that a client must pair them (K15).
    pub fn ticks(&self, khz: u32) -> u64 {
        (self.now().as_nanos() * u128::from(khz) / 1_000_000) as u64 + (1 << 36)
    }

    pub fn advance_to(&mut self, time: Duration) {
        self.advance(time.saturating_sub(self.now()));
    }

    pub fn advance(&mut self, by: Duration) {
        if let Self::Virtual(now) = self {
            *now = now.saturating_add(by);
        }
    }
}
