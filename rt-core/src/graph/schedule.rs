//! Putting a graph's nodes in order.
//!
//! Nodes go out in *waves*: each has all the nodes of one kind whose predecessors are in earlier
//! waves. The kernels of a wave overlap, and one barrier comes before them. So an implied edge costs
//! nothing, and a graph of kernels has as many barriers as its longest path has nodes, which is the
//! least that a queue can do with.

use super::{Operation, filled, operation::Work, room_for};
use crate::{Device, Error, Result};
use alloc::{collections::VecDeque, vec::Vec};
use core::ops::Range;

/// Each node's successors, in one array.
pub(super) struct Edges {
    starts: Vec<usize>,
    targets: Vec<usize>,
}

impl Edges {
    pub fn new(nodes: usize, edges: &[(usize, usize)]) -> Result<Self> {
        let mut starts = filled(0, nodes + 1)?;
        edges.iter().for_each(|&(from, _)| starts[from] += 1);
        (1..=nodes).for_each(|node| starts[node] += starts[node - 1]);
        let mut targets = filled(0, edges.len())?;
        for &(from, to) in edges.iter().rev() {
            starts[from] -= 1;
            targets[starts[from]] = to;
        }
        Ok(Self { starts, targets })
    }

    fn successors(&self, node: usize) -> &[usize] {
        &self.targets[self.starts[node]..self.starts[node + 1]]
    }
}

/// A set of lanes. A *lane* is where nodes run: 0 is the launch's stream, and `n + 1` is the stream
/// for the schedule's device `n`. Lanes from 64 on share bits, which costs only a needless wait.
#[derive(Clone, Copy, Default)]
pub(super) struct Lanes(u64);

impl Lanes {
    fn of(lane: usize) -> Self {
        Self(1 << (lane % 64))
    }

    pub fn contains(self, lane: usize) -> bool {
        self.0 & Self::of(lane).0 != 0
    }

    pub fn add(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

pub(super) struct Wave {
    /// A range of [`Schedule::order`].
    pub nodes: Range<usize>,
    pub lane: usize,
    /// The lanes of its nodes' predecessors.
    pub after: Lanes,
}

pub(super) struct Schedule {
    pub devices: Vec<Device>,
    /// Every node but the empty ones.
    pub order: Vec<usize>,
    pub waves: Vec<Wave>,
}

/// The nodes whose predecessors have all been placed.
struct Ready {
    empty: Vec<usize>,
    /// For each lane.
    dispatches: Vec<Vec<usize>>,
    enqueued: VecDeque<usize>,
    waiting: VecDeque<usize>,
}

impl Ready {
    fn push(&mut self, node: usize, operation: &Operation, lane: usize) {
        match operation.work() {
            Work::Nothing => self.empty.push(node),
            Work::Dispatch(_) => self.dispatches[lane].push(node),
            Work::Enqueue { waits: false, .. } => self.enqueued.push_back(node),
            Work::Enqueue { waits: true, .. } => self.waiting.push_back(node),
        }
    }

    /// Appends the next wave to `order`. Kernels stay with `lane` if they can, so that runs of
    /// packets are long. Other work goes before kernels that were added after it, which forgives a
    /// graph that lacks that edge.
    fn take_wave(&mut self, lane: usize, order: &mut Vec<usize>) {
        let mut lanes = [lane].into_iter().chain(0..self.dispatches.len());
        let is_first = |node: &usize| self.enqueued.front().is_none_or(|other| node < other);
        match lanes.find(|&lane| self.dispatches[lane].first().is_some_and(is_first)) {
            Some(lane) => order.append(&mut self.dispatches[lane]),
            None => order.extend(self.enqueued.pop_front().or_else(|| self.waiting.pop_front())),
        }
    }
}

impl Schedule {
    pub fn new(operations: &[Operation], edges: &Edges) -> Result<Self> {
        let (devices, lanes) = assign_lanes(operations)?;
        let count = operations.len();
        let mut unplaced_before = filled(0usize, count)?;
        edges.targets.iter().for_each(|&node| unplaced_before[node] += 1);
        let mut ready = Ready {
            empty: room_for(count)?,
            dispatches: Vec::new(),
            enqueued: room_for(count)?.into(),
            waiting: room_for(count)?.into(),
        };
        for lane in 0..=devices.len() {
            ready.dispatches.push(room_for(lanes.iter().filter(|&&other| other == lane).count())?);
        }
        for node in (0..operations.len()).filter(|&node| unplaced_before[node] == 0) {
            ready.push(node, &operations[node], lanes[node]);
        }

        let mut after = filled(Lanes::default(), count)?;
        let mut placed = 0;
        let mut place = |node: usize, lane: Option<usize>, ready: &mut Ready| {
            // An empty node passes on the lanes that it follows.
            let (own, passed) = (after[node], lane.map_or(after[node], Lanes::of));
            for &next in edges.successors(node) {
                after[next].add(passed);
                unplaced_before[next] -= 1;
                if unplaced_before[next] == 0 {
                    ready.push(next, &operations[next], lanes[next]);
                }
            }
            placed += 1;
            own
        };
        let (mut order, mut waves) = (room_for(count)?, Vec::<Wave>::new());
        loop {
            while let Some(node) = ready.empty.pop() {
                place(node, None, &mut ready);
            }
            let start = order.len();
            ready.take_wave(waves.last().map_or(0, |wave| wave.lane), &mut order);
            let Some(lane) = order.get(start).map(|&node| lanes[node]) else { break };
            let mut after = Lanes::default();
            order[start..].iter().for_each(|&node| after.add(place(node, Some(lane), &mut ready)));
            waves.try_reserve(1)?;
            waves.push(Wave { nodes: start..order.len(), lane, after });
        }
        if placed < operations.len() {
            return Err(Error::Cycle);
        }
        Ok(Self { devices, order, waves })
    }
}

/// The devices that the operations name, and each operation's lane.
fn assign_lanes(operations: &[Operation]) -> Result<(Vec<Device>, Vec<usize>)> {
    let (mut devices, mut lanes) = (Vec::<Device>::new(), room_for(operations.len())?);
    for operation in operations {
        let Some(device) = operation.device() else {
            lanes.push(0);
            continue;
        };
        let index = devices.iter().position(|known| known == device).unwrap_or(devices.len());
        if index == devices.len() {
            devices.push(device.clone());
            devices[0].same_runtime(device)?;
        }
        lanes.push(index + 1);
    }
    Ok((devices, lanes))
}
