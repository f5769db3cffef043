//! A GPU's compute units in virtual time, and which workgroups get room on them.
//!
//! Only time is kept here. A launch runs each resident workgroup's next instructions when it is
//! [due](Units::next_due), and then [charges](Units::charge) for them.

use super::unit::{ROOM, Resident, Unit};
use crate::{GpuConfig, driver::ProcessId};
use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Duration;

pub(crate) type QueueKey = (ProcessId, u32);

/// What a launch needs.
pub(crate) struct Demand {
    pub queue: QueueKey,
    pub workgroups: u128,
    pub waves: u32,
    /// The lanes of each wave.
    pub lanes: u32,
    /// How many workgroups fit in one unit, and how many may have started but not ended.
    pub per_unit: u32,
    pub most_started: usize,
}

/// On what terms a queue is on the GPU.
#[derive(Clone, Copy)]
pub(crate) struct Terms<'a> {
    pub priority: u32,
    pub mask: &'a [bool],
}

/// A launch's claim to the units, which ends when this is dropped.
pub(crate) struct Ticket(Arc<u64>);

/// A workgroup whose next instructions must be run.
#[derive(Clone, Copy)]
pub(crate) struct Due {
    unit: usize,
    /// Tells it from the launch's others.
    pub key: u64,
}

struct Grid {
    demand: Demand,
    ticket: Weak<u64>,
    unstarted: u128,
    /// How many workgroups are on units.
    resident: usize,
    /// Those that left with their queue.
    saved: VecDeque<Resident>,
    due: VecDeque<Due>,
    /// When it last got room, as a count of placings.
    last_turn: u64,
}

impl Grid {
    fn wants_room(&self) -> bool {
        !self.saved.is_empty() || (self.unstarted > 0 && self.resident < self.demand.most_started)
    }

    fn room(&self) -> u32 {
        ROOM / self.demand.per_unit
    }
}

pub(crate) struct Units {
    gpu: GpuConfig,
    units: Vec<Unit>,
    grids: BTreeMap<u64, Grid>,
    submitted: u64,
    placed: u64,
}

impl Units {
    pub fn new(gpu: &GpuConfig) -> Self {
        let (chip, pooled) = (gpu.chip(), gpu.chip().pooled_cus());
        let units = (0..chip.cus / pooled).map(|_| Unit::new(pooled * chip.simds_per_cu)).collect();
        Self { gpu: *gpu, units, grids: BTreeMap::new(), submitted: 0, placed: 0 }
    }

    pub fn submit(&mut self, demand: Demand) -> Ticket {
        self.submitted += 1;
        let ticket = Arc::new(self.submitted);
        let grid = Grid {
            ticket: Arc::downgrade(&ticket),
            unstarted: demand.workgroups,
            resident: 0,
            saved: VecDeque::new(),
            due: VecDeque::new(),
            last_turn: 0,
            demand,
        };
        self.grids.insert(self.submitted, grid);
        Ticket(ticket)
    }

    pub fn next_due(&mut self, ticket: &Ticket) -> Option<Due> {
        self.grids.get_mut(&ticket.0)?.due.pop_front()
    }

    /// Keeps a workgroup busy with so many instructions, spread evenly over its waves, and then
    /// for `idle_cycles`.
    pub fn charge(
        &mut self,
        now: Duration,
        due: Due,
        instructions: u64,
        idle_cycles: u64,
        ends: bool,
    ) {
        // A SIMD has 16 lanes on Instinct parts, and 32 from gfx10 on.
        let simd_lanes = if self.gpu.chip().is_cdna() { 16 } else { 32 };
        let (grids, mhz) = (&self.grids, u64::from(self.gpu.shader_mhz));
        self.units[due.unit].change(now, |residents| {
            let Some(resident) = residents.iter_mut().find(|r| r.key == due.key) else { return };
            let passes = u64::from(grids[&resident.grid].demand.lanes / simd_lanes);
            let cycles = (instructions * passes).div_ceil(resident.waves.into()) + idle_cycles;
            (resident.left, resident.ends) = (Some(cycles.max(1) * 1_000_000 / mhz), ends);
        });
    }

    pub fn is_done(&self, ticket: &Ticket) -> bool {
        self.grids.get(&ticket.0).is_none_or(|grid| grid.resident == 0 && !grid.wants_room())
    }

    /// When some workgroup will have used up what it has been charged.
    pub fn next_event(&self) -> Option<Duration> {
        self.units.iter().filter_map(|unit| unit.due).min()
    }

    /// Ends the workgroups whose time is up, or makes them due.
    pub fn catch_up(&mut self, now: Duration) {
        for (index, unit) in self.units.iter_mut().enumerate() {
            if unit.due.is_none_or(|due| now < due) {
                continue;
            }
            unit.change(now, |residents| {
                residents.retain_mut(|resident| {
                    let spent = resident.left.take_if(|left| *left == 0).is_some();
                    match self.grids.get_mut(&resident.grid) {
                        Some(grid) if spent && resident.ends => grid.resident -= 1,
                        Some(grid) if spent => {
                            grid.due.push_back(Due { unit: index, key: resident.key })
                        }
                        _ => {}
                    }
                    !(spent && resident.ends)
                });
            });
        }
    }

    /// Clears the units of queues that have no terms, and gives out free room. Returns whether any
    /// workgroup got some.
    ///
    /// The highest priority goes first, and equals take turns. A workgroup that finds no room keeps
    /// its queue's units from all that come after it, or small ones would starve it.
    pub fn arbitrate<'a>(
        &mut self,
        now: Duration,
        terms: impl Fn(QueueKey) -> Option<Terms<'a>>,
    ) -> bool {
        let mut waiting = Vec::new();
        for (&id, grid) in &mut self.grids {
            match terms(grid.demand.queue).filter(|_| grid.ticket.strong_count() > 0) {
                Some(terms) => waiting.extend(grid.wants_room().then_some((id, terms))),
                None if grid.resident > 0 => {
                    for unit in &mut self.units {
                        unit.change(now, |all| {
                            grid.saved.extend(all.extract_if(.., |r| r.grid == id))
                        });
                    }
                    grid.resident = 0;
                    grid.due.clear();
                }
                None => {}
            }
        }
        self.grids.retain(|_, grid| grid.ticket.strong_count() > 0);

        let (placed_before, pooled) = (self.placed, self.gpu.chip().pooled_cus() as usize);
        let mut kept = vec![false; self.units.len()];
        let rank = |grids: &BTreeMap<u64, Grid>, (id, terms): &(u64, Terms)| {
            (Reverse(terms.priority), grids[id].last_turn, *id)
        };
        while let Some(first) = (0..waiting.len()).min_by_key(|&i| rank(&self.grids, &waiting[i])) {
            let (id, terms) = waiting[first];
            let allowed = || (0..self.units.len()).filter(|&unit| terms.mask[unit * pooled]);
            let free = |unit: &usize| if kept[*unit] { 0 } else { self.units[*unit].free_room() };
            let emptiest = allowed().min_by_key(|unit| Reverse(free(unit)));
            match emptiest.filter(|unit| free(unit) >= self.grids[&id].room()) {
                Some(unit) if self.place(now, id, terms.priority, unit) => continue,
                Some(_) => {}
                None => (0..kept.len()).for_each(|unit| kept[unit] |= terms.mask[unit * pooled]),
            }
            waiting.swap_remove(first);
        }
        self.placed > placed_before
    }

    /// Puts a grid's next workgroup on a unit, and returns whether it has another.
    fn place(&mut self, now: Duration, id: u64, priority: u32, unit: usize) -> bool {
        let Some(grid) = self.grids.get_mut(&id) else { return false };
        self.placed += 1;
        let resident = grid.saved.pop_front().unwrap_or_else(|| {
            grid.unstarted -= 1;
            let (waves, room) = (grid.demand.waves, grid.room());
            Resident { grid: id, key: self.placed, priority, waves, room, left: None, ends: false }
        });
        if resident.left.is_none() {
            grid.due.push_back(Due { unit, key: resident.key });
        }
        (grid.resident, grid.last_turn) = (grid.resident + 1, self.placed);
        self.units[unit].change(now, |residents| residents.push(Resident { priority, ..resident }));
        grid.wants_room()
    }
}
