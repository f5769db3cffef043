//! A compiled graph: launching it, and changing it between launches.

use super::{
    Backend, Graph, Node, Operation, filled,
    image::Nodes,
    layout::{Order, Room},
    operation::Work,
    program::Program,
    schedule::{Edges, Lanes, Schedule, Wave},
};
use crate::{Device, Result, Stream, queue::Milestone};
use alloc::{sync::Arc, vec::Vec};

/// A compiled [`Graph`].
///
/// A change affects later launches only. Dropping it waits for nothing: if a replay is in flight,
/// what it [keeps](Self::keep) is dropped afterwards, by [`Chore::Release`](crate::Chore::Release).
pub struct Executable {
    nodes: Nodes,
    edges: Edges,
    /// None until a node names a device, whose runtime's settings then decide.
    backend: Option<Backend>,
    rooms: Vec<Room>,
    /// None after an update that does not fit it, until the next launch.
    compiled: Option<Compiled>,
    /// Any device of the runtime that it belongs to.
    device: Option<Device>,
    /// The id of the last launch's stream, and where that launch ends.
    last_stream: u64,
    last_end: Option<Milestone>,
    kept: Vec<Arc<dyn Send + Sync>>,
}

struct Compiled {
    /// For the lanes from 1 on.
    programs: Vec<Program>,
    steps: Vec<Step>,
    /// The program and place of each node that is a dispatch.
    places: Vec<Option<(usize, usize)>>,
}

struct Step {
    lane: usize,
    after: Lanes,
    action: Action,
}

enum Action {
    /// Publishes a batch of the lane's program.
    Batch(usize),
    /// Calls a node's function.
    Enqueue(usize),
}

/// Ends a launch as it is dropped. So even if a node's function panics, what the earlier nodes use
/// stays until they have run.
struct Replay<'a> {
    compiled: &'a mut Compiled,
    stream: &'a Stream,
    end: &'a mut Option<Milestone>,
    /// Whether the stream has been made to follow the nodes on other devices.
    joined: &'a mut Result<()>,
}

impl Drop for Replay<'_> {
    fn drop(&mut self) {
        let mut sides = self.compiled.side_streams(self.stream);
        *self.joined = sides.try_for_each(|side| follow(self.stream, side));
        self.stream.note_end(self.end);
    }
}

impl Executable {
    pub(super) fn new(graph: Graph, backend: Option<Backend>) -> Result<Self> {
        let Graph { operations, edges, kept } = graph;
        let count = operations.len();
        let mut executable = Self {
            device: operations.iter().find_map(Operation::device).cloned(),
            nodes: Nodes { operations, enabled: filled(true, count)? },
            edges: Edges::new(count, &edges)?,
            backend,
            rooms: filled(Room::default(), count)?,
            compiled: None,
            last_stream: 0,
            last_end: None,
            kept,
        };
        executable.compile()?;
        Ok(executable)
    }

    fn compile(&mut self) -> Result<()> {
        let Schedule { devices, order, waves } =
            Schedule::new(&self.nodes.operations, &self.edges)?;
        let program = |device: Device| {
            let backend = self.backend.unwrap_or(device.runtime().settings().graph_backend);
            Program::new(device, backend)
        };
        let mut compiled = Compiled {
            programs: devices.into_iter().map(program).collect(),
            steps: Vec::new(),
            places: filled(None, self.rooms.len())?,
        };
        for wave in &waves {
            compiled.add(wave, &order[wave.nodes.clone()], &self.nodes, &mut self.rooms)?;
        }
        compiled.programs.iter_mut().try_for_each(|program| program.prepare(&self.nodes))?;
        self.compiled = Some(compiled);
        Ok(())
    }

    /// Replays the graph after the stream's earlier work, and after its own last launch, whichever
    /// stream had that. The stream's later work follows all of its nodes, on any device.
    ///
    /// It waits only for room, as any launch may. If a node fails, those before it still run.
    pub fn launch(&mut self, stream: &Stream) -> Result<()> {
        if self.try_launch(stream) {
            return Ok(());
        }
        let runtime = stream.device().runtime();
        runtime.check()?;
        stream.check_capture()?;
        self.adopt(stream.device())?;
        if self.compiled.is_none() {
            self.compile()?;
        }
        if self.last_stream != stream.id() {
            let earlier = self.last_end.as_ref().map_or(Ok(None), Milestone::event)?;
            earlier.map_or(Ok(()), |event| stream.wait(&event))?;
        }
        let compiled = self.compiled.as_mut().expect("it has just been compiled");
        self.last_stream = stream.id();
        let mut joined = Ok(());
        let replay = Replay { compiled, stream, end: &mut self.last_end, joined: &mut joined };
        let replayed = replay.compiled.replay(stream, &self.nodes);
        drop(replay);
        replayed.and(joined)?;
        if runtime.settings().launch_blocking { stream.synchronize() } else { Ok(()) }
    }

    /// [`launch`](Self::launch), if that takes nothing but writing packets that are ready to the queue
    /// of the last launch's stream. If this returns false, nothing has happened.
    #[inline(never)]
    pub fn try_launch(&mut self, stream: &Stream) -> bool {
        let Some(Compiled { programs, steps, .. }) = &mut self.compiled else { return false };
        let ([program], [_]) = (&mut **programs, &**steps) else { return false };
        self.last_stream == stream.id()
            && !stream.device().runtime().settings().launch_blocking
            && program.try_publish(stream, &mut self.last_end).is_some()
    }

    /// Gives a node another operation. If that is like the old one, the next launch patches only this
    /// node. If it is of another kind or device, or needs more room than the node has ever had, the
    /// next launch compiles the graph again.
    pub fn update(&mut self, node: Node, operation: Operation) -> Result<()> {
        let node = node.among(self.rooms.len())?;
        operation.device().map_or(Ok(()), |device| self.adopt(device))?;
        let old = core::mem::replace(&mut self.nodes.operations[node], operation);
        let new = &self.nodes.operations[node];
        if !new.is_scheduled_like(&old) {
            self.compiled = None;
        } else if let (Some(old), Some(new)) = (old.dispatch(), new.dispatch())
            && old != new
            && let Some((program, place)) = self.compiled.as_mut().and_then(|all| all.find(node))
        {
            match program.layout.replace(place, old, new) {
                Ok(()) => program.images.note_change(&program.layout, place),
                Err(room) => (self.rooms[node], self.compiled) = (room, None),
            }
        }
        self.release(
            old.unless_quick_to_drop().map(|old| Arc::new(old) as _).into_iter().collect(),
        );
        Ok(())
    }

    /// Says whether later launches run a node. One that they skip still orders those around it.
    pub fn set_enabled(&mut self, node: Node, is_enabled: bool) -> Result<()> {
        let node = node.among(self.rooms.len())?;
        if core::mem::replace(&mut self.nodes.enabled[node], is_enabled) != is_enabled
            && let Some((program, place)) = self.compiled.as_mut().and_then(|all| all.find(node))
        {
            program.images.note_change(&program.layout, place);
        }
        Ok(())
    }

    /// Whether launches run a node, as they do at first.
    pub fn is_enabled(&self, node: Node) -> Result<bool> {
        Ok(self.nodes.enabled[node.among(self.rooms.len())?])
    }

    /// What a node does.
    pub fn operation(&self, node: Node) -> Result<&Operation> {
        Ok(&self.nodes.operations[node.among(self.rooms.len())?])
    }

    /// Keeps something alive until this has been dropped and its last replay has ended.
    pub fn keep(&mut self, value: Arc<dyn Send + Sync>) {
        self.kept.push(value);
    }

    /// Lets go of all that it keeps, once the replays so far have ended.
    pub fn release_kept(&mut self) {
        let kept = core::mem::take(&mut self.kept);
        self.release(kept);
    }

    fn release(&self, values: Vec<Arc<dyn Send + Sync>>) {
        if let Some(end) = self.last_end.as_ref().filter(|_| !values.is_empty()) {
            end.release_after(values);
        }
    }

    fn adopt(&mut self, device: &Device) -> Result<()> {
        self.device.get_or_insert_with(|| device.clone()).same_runtime(device)
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        // This collects in place, so it needs no memory.
        let operations = core::mem::take(&mut self.nodes.operations).into_iter();
        let slow: Vec<_> = operations.filter_map(Operation::unless_quick_to_drop).collect();
        if !slow.is_empty() {
            self.keep(Arc::new(slow));
        }
        self.release_kept();
    }
}

impl Compiled {
    /// Adds a wave, which has these `members`.
    fn add(
        &mut self,
        wave: &Wave,
        members: &[usize],
        nodes: &Nodes,
        rooms: &mut [Room],
    ) -> Result<()> {
        let &Wave { lane, after, .. } = wave;
        let mut order = match self.steps.last() {
            Some(Step { lane: last, action: Action::Batch(_), .. }) if *last == lane => {
                Order::Leads
            }
            _ => Order::First,
        };
        for &node in members {
            self.steps.try_reserve(1)?;
            let Some(dispatch) = nodes.operations[node].dispatch() else {
                self.steps.push(Step { lane, after, action: Action::Enqueue(node) });
                continue;
            };
            let layout = &mut self.programs[lane - 1].layout;
            let batches = layout.batches.len();
            self.places[node] = Some((lane - 1, layout.places.len()));
            layout.push(node, dispatch, order, &mut rooms[node])?;
            match self.steps.last_mut() {
                Some(step) if layout.batches.len() == batches => step.after.add(after),
                _ => self.steps.push(Step { lane, after, action: Action::Batch(batches) }),
            }
            order = Order::Follows;
        }
        Ok(())
    }

    fn find(&mut self, node: usize) -> Option<(&mut Program, usize)> {
        self.places[node].map(|(program, place)| (&mut self.programs[program], place))
    }

    fn side_streams<'a>(&'a self, launch: &'a Stream) -> impl Iterator<Item = &'a Stream> {
        self.programs.iter().filter_map(|program| program.side_stream(launch))
    }

    fn stream<'a>(&'a self, lane: usize, launch: &'a Stream) -> &'a Stream {
        let program = lane.checked_sub(1).map(|index| &self.programs[index]);
        program.and_then(|program| program.side_stream(launch)).unwrap_or(launch)
    }

    fn replay(&mut self, launch: &Stream, nodes: &Nodes) -> Result<()> {
        if self.side_streams(launch).next().is_none() {
            return (0..self.steps.len()).try_for_each(|step| self.run(step, launch, nodes));
        }
        let start = launch.record()?;
        self.side_streams(launch).try_for_each(|side| side.wait(&start))?;
        (0..self.steps.len()).try_for_each(|step| {
            let Step { lane, after, .. } = self.steps[step];
            (0..=self.programs.len()).filter(|&other| after.contains(other)).try_for_each(
                |other| follow(self.stream(lane, launch), self.stream(other, launch)),
            )?;
            self.run(step, launch, nodes)
        })
    }

    fn run(&mut self, step: usize, launch: &Stream, nodes: &Nodes) -> Result<()> {
        let Step { lane, ref action, .. } = self.steps[step];
        match *action {
            Action::Batch(batch) => self.programs[lane - 1].publish(launch, batch, nodes),
            Action::Enqueue(node) => match nodes.operations[node].work() {
                Work::Enqueue { function, .. } if nodes.enabled[node] => {
                    function(self.stream(lane, launch))
                }
                _ => Ok(()),
            },
        }
    }
}

/// Makes a stream's later work wait for another's work so far.
fn follow(stream: &Stream, other: &Stream) -> Result<()> {
    if stream.id() == other.id() {
        return Ok(());
    }
    other.tail()?.map_or(Ok(()), |event| stream.wait(&event))
}
