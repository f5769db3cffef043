//! Placing GPU timestamps on the host's clock (K15).

use crate::{Runtime, runtime::Shared, schedule::Ran};
use alloc::{
    sync::{Arc, Weak},
    vec::Vec,
};
use core::time::Duration;

/// Two crystals may differ by 100 parts in a million, so this keeps the drift within 5 µs.
const PAIR_LIFE_MILLIS: u64 = 50;
/// The quickest of these readings is the least disturbed.
const READINGS: usize = 3;

/// One moment, on a GPU's clock and on the host's.
#[derive(Clone, Copy)]
struct Pair {
    ticks: u64,
    time: Duration,
}

/// Converts the GPUs' ticks to the time of [`Host::now`](crate::Host::now).
///
/// The two clocks drift apart, so it pairs them again as time goes on. An observer may use it.
pub struct Clocks {
    /// The runtime owns its observers.
    runtime: Weak<Shared>,
    pairs: Vec<Option<Pair>>,
}

impl Clocks {
    /// It reads no clock until it is asked for a time.
    pub fn new(runtime: &Runtime) -> Self {
        Self {
            runtime: Arc::downgrade(&runtime.0),
            pairs: alloc::vec![None; runtime.devices().len()],
        }
    }

    /// When some work of `device` started. None if the driver has never given that GPU's time.
    pub fn start_of(&mut self, device: usize, ran: Ran) -> Option<Duration> {
        let khz = u64::from(ran.khz.max(1));
        let is_stale = |pair: Pair| ran.start > pair.ticks.saturating_add(PAIR_LIFE_MILLIS * khz);
        if self.pairs.get(device)?.is_none_or(is_stale) {
            self.pairs[device] = self.pair(device).or(self.pairs[device]);
        }
        let Pair { ticks, time } = self.pairs[device]?;
        let distance = ran.time(ran.start.abs_diff(ticks));
        Some(if ran.start < ticks { time.saturating_sub(distance) } else { time + distance })
    }

    /// The driver also gives two times of the host's, but a host need not use either clock.
    #[cold]
    fn pair(&self, device: usize) -> Option<Pair> {
        let device = Runtime(self.runtime.upgrade()?).device(device).ok()?;
        let (gpu, host) = (device.gpu().ok()?, device.runtime().host());
        let readings = (0..READINGS).filter_map(|_| {
            let before = host.now();
            let ticks = gpu.clocks().ok()?.gpu_clock_counter;
            let taken = host.now().saturating_sub(before);
            Some((taken, Pair { ticks, time: before + taken / 2 }))
        });
        readings.min_by_key(|&(taken, _)| taken).map(|(_, pair)| pair)
    }
}
