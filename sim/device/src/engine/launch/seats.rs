//! A grid's workgroups, in the order in which they start, and the storage that they run in.

use crate::harsh::Harsh;
use sim_isa::{Counters, Dispatch, Workgroup};

/// In harsh mode, how many start out of order.
const SHUFFLED: usize = 64;

/// A place for a workgroup on a compute unit.
pub(super) struct Seat {
    pub workgroup: Workgroup,
    first_scratch_slot: u32,
    /// Instructions since it started or last let another start.
    pub run: u64,
}

pub(super) struct Seats {
    dispatch: Dispatch,
    /// The ids that run are `first..first + counts`.
    first: [u32; 3],
    counts: [u32; 3],
    /// How many have been put in `upcoming`, which is taken from the back.
    listed: u128,
    upcoming: Vec<[u32; 3]>,
    /// Storage that has not become a seat yet.
    unused: Option<Workgroup>,
    vacant: Vec<Seat>,
    made: usize,
    pub most: usize,
    /// How many waves the scratch ring holds, or 0 if the kernel needs none.
    pub scratch_slots: u32,
}

impl Seats {
    /// `storage` shows that the dispatch is valid.
    pub fn new(
        dispatch: Dispatch,
        storage: Workgroup,
        [first, counts]: [[u32; 3]; 2],
        most: usize,
        scratch_slots: u32,
    ) -> Self {
        let (listed, upcoming, vacant, made) = Default::default();
        let unused = Some(storage);
        Self {
            dispatch,
            first,
            counts,
            listed,
            upcoming,
            unused,
            vacant,
            made,
            most,
            scratch_slots,
        }
    }

    pub fn dispatch(&self) -> &Dispatch {
        &self.dispatch
    }

    pub fn total(&self) -> u128 {
        self.counts.iter().map(|&count| u128::from(count)).product()
    }

    pub fn unstarted(&self) -> u128 {
        self.total() - self.listed + self.upcoming.len() as u128
    }

    /// Starts the next workgroup, if there is one and a seat for it. Only as many are shuffled as
    /// can be resident together, so a kernel whose workgroups wait for earlier ones still ends.
    pub fn start_next(&mut self, harsh: &mut Harsh) -> Option<Seat> {
        if self.vacant.is_empty() && self.made == self.most {
            return None;
        }
        if self.upcoming.is_empty() {
            let end = self.total().min(self.listed + SHUFFLED.min(self.most) as u128);
            let ([x, y, _], first) = (self.counts.map(u128::from), self.first);
            self.upcoming.extend((self.listed..end).rev().map(|index| {
                let id = [index % x, index / x % y, index / x / y];
                [0, 1, 2].map(|axis| first[axis] + id[axis] as u32)
            }));
            harsh.shuffle(&mut self.upcoming);
            self.listed = end;
        }
        let id = self.upcoming.pop()?;
        let mut seat = self.vacant.pop().unwrap_or_else(|| self.make(harsh));
        seat.workgroup.start(id, seat.first_scratch_slot);
        Some(Seat { run: 0, ..seat })
    }

    /// Harsh mode fills the scratch ring from its far end, where a short backing shows.
    fn make(&mut self, harsh: &Harsh) -> Seat {
        let waves = self.dispatch.waves_per_workgroup();
        let before = self.made as u32 * waves;
        let first_scratch_slot = match (self.scratch_slots, harsh.is_on()) {
            (0, _) => 0,
            (_, false) => before,
            (slots, true) => slots - before - waves,
        };
        self.made += 1;
        let another = || Workgroup::new(&self.dispatch).expect("the dispatch has made one already");
        Seat { workgroup: self.unused.take().unwrap_or_else(another), first_scratch_slot, run: 0 }
    }

    pub fn vacate(&mut self, seat: Seat) {
        self.vacant.push(seat);
    }

    /// The work done in each vacant seat.
    pub fn counters(&self) -> impl Iterator<Item = Counters> {
        self.vacant.iter().map(|seat| seat.workgroup.counters())
    }
}
