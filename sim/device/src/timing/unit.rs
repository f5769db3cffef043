//! One compute unit, or one pair that pools its workgroups: how its residents share its time.

use std::time::Duration;

/// A unit's room. A workgroup takes the share that its waves, registers and LDS need.
pub(super) const ROOM: u32 = 1 << 20;

/// A workgroup that has started.
pub(super) struct Resident {
    pub grid: u64,
    pub key: u64,
    pub waves: u32,
    pub room: u32,
    /// Picoseconds to the end of the instructions that have been run for it, if each wave had a
    /// SIMD. It is `None` while it waits for more to be run.
    pub left: Option<u64>,
    /// Whether those are its last.
    pub ends: bool,
}

pub(super) struct Unit {
    simds: u64,
    residents: Vec<Resident>,
    used: u32,
    /// The time for which the residents' `left` holds.
    updated: Duration,
    /// When the next of them runs out.
    pub due: Option<Duration>,
}

impl Unit {
    pub fn new(simds: u32) -> Self {
        Self {
            simds: simds.into(),
            residents: Vec::new(),
            used: 0,
            updated: Duration::ZERO,
            due: None,
        }
    }

    pub fn free_room(&self) -> u32 {
        ROOM - self.used
    }

    /// Brings the residents up to `now`, and lets `change` add, remove or alter some.
    pub fn change<T>(&mut self, now: Duration, change: impl FnOnce(&mut Vec<Resident>) -> T) -> T {
        let picoseconds = (now - self.updated).as_nanos() * 1000;
        let progress = picoseconds * u128::from(self.simds) / u128::from(self.sharers());
        for left in self.residents.iter_mut().filter_map(|resident| resident.left.as_mut()) {
            *left -= progress.min((*left).into()) as u64;
        }
        let result = change(&mut self.residents);

        self.updated = now;
        self.used = self.residents.iter().map(|resident| resident.room).sum();
        let least = self.residents.iter().filter_map(|resident| resident.left).min();
        let wait = |left: u64| (left * self.sharers()).div_ceil(self.simds * 1000);
        self.due = least.map(|left| now + Duration::from_nanos(wait(left)));
        result
    }

    /// Waves share the SIMDs equally, and none can use more than one.
    fn sharers(&self) -> u64 {
        self.residents.iter().map(|resident| u64::from(resident.waves)).sum::<u64>().max(self.simds)
    }
}
