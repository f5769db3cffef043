//! One compute unit, or one pair that pools its workgroups: how its residents share its time.

use std::{cmp::Reverse, time::Duration};

/// A unit's room. A workgroup takes the share that its waves, registers and LDS need.
pub(super) const ROOM: u32 = 1 << 20;
/// The SIMDs are shared out in these parts of one.
const PARTS: u64 = 16;

/// A workgroup that has started.
pub(super) struct Resident {
    pub grid: u64,
    pub key: u64,
    pub priority: u32,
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
    /// Highest priority first.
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
        self.each_left(|left, parts, wanted| {
            *left -=
                (picoseconds * u128::from(parts) / u128::from(wanted)).min((*left).into()) as u64;
        });
        let result = change(&mut self.residents);

        self.residents.sort_by_key(|resident| Reverse(resident.priority));
        self.used = self.residents.iter().map(|resident| resident.room).sum();
        let mut least = None;
        self.each_left(|left, parts, wanted| {
            let nanoseconds = (*left * wanted).div_ceil(parts * 1000);
            least = Some(nanoseconds.min(least.unwrap_or(u64::MAX)));
        });
        (self.updated, self.due) = (now, least.map(|least| now + Duration::from_nanos(least)));
        result
    }

    /// Visits what each resident has left, with the parts that the waves of its priority get, and
    /// those that they could use. A priority leaves at least one part for each that is lower, since
    /// its waves may be waiting for theirs.
    fn each_left(&mut self, mut visit: impl FnMut(&mut u64, u64, u64)) {
        let are_equal = |a: &Resident, b: &Resident| a.priority == b.priority;
        let mut lower = self.residents.chunk_by(are_equal).count() as u64;
        let mut free = self.simds * PARTS;
        for equals in self.residents.chunk_by_mut(are_equal) {
            lower -= 1;
            let wanted =
                equals.iter().map(|resident| u64::from(resident.waves) * PARTS).sum::<u64>();
            let parts = wanted.min(free - lower);
            free -= parts;
            let lefts = equals.iter_mut().filter_map(|resident| resident.left.as_mut());
            lefts.for_each(|left| visit(left, parts, wanted));
        }
    }
}
