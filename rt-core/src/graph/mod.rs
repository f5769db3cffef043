//! Graphs: work that is compiled once and replayed for almost nothing.
//!
//! A [`Graph`] holds [`Operation`]s and the order that they need. Compiling it lays out every
//! kernel's arguments and packets, and gives an [`Executable`], which any stream can launch.
//!
//! ```
//! use rt_core::{Shape, graph::{Graph, Operation}};
//!
//! # let device = rt_core::Runtime::new(sim_device::SimHost::default())?.device(0)?;
//! # let image = include_bytes!("../../../examples/kernels/saxpy.hipfb");
//! # let saxpy = unsafe { device.load(image) }?.kernel("saxpy")?;
//! let stream = device.stream();
//! let (x, y) = (stream.upload(&[1.0f32, 2.0])?, stream.upload(&[0.0f32, 0.0])?);
//! // SAFETY: saxpy touches only two elements of each buffer, and both outlive the launches.
//! let add = |a: f32| unsafe { Operation::kernel(&saxpy, Shape::new(1, 2), (2u32, a, &x, &y)) };
//!
//! let mut graph = Graph::new();
//! let first = graph.add(add(1.0)?, &[])?;
//! graph.add(add(10.0)?, &[first])?;
//! let mut executable = graph.compile()?;
//!
//! executable.launch(&stream)?;
//! executable.update(first, add(100.0)?)?;
//! executable.launch(&stream)?;
//! assert_eq!(stream.download(&y)?, [121.0, 242.0]);
//! # Ok::<(), rt_core::Error>(())
//! ```

pub(crate) mod commands;
pub(crate) mod dispatch;
mod executable;
mod image;
mod layout;
mod operation;
mod program;
mod release;
mod schedule;
mod transfer;

pub use executable::Executable;
pub use operation::Operation;
pub(crate) use release::Releases;

use crate::{Error, Result};
use alloc::{collections::TryReserveError, sync::Arc, vec::Vec};

/// How an [`Executable`] gives its kernels to the GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Backend {
    /// Prebuilt AQL packets, copied to the stream's queue.
    #[default]
    Aql,
    /// A PM4 indirect buffer, on a PM4 queue that signals join to the stream's. The host's cost does
    /// not depend on the number of kernels. The join is unproven on silicon. What PM4 cannot run
    /// stays on AQL.
    Pm4,
}

/// An operation's place in a [`Graph`], and in the [`Executable`] made from that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Node(usize);

impl Node {
    /// The node that was added after `index` others.
    pub fn new(index: usize) -> Self {
        Self(index)
    }

    /// How many nodes were added before it.
    pub fn index(self) -> usize {
        self.0
    }

    fn among(self, nodes: usize) -> Result<usize> {
        (self.0 < nodes).then_some(self.0).ok_or(Error::Invalid("the graph has no such node"))
    }
}

/// `vec![value; len]`, for a length that a graph decides.
fn filled<T: Clone>(value: T, len: usize) -> core::result::Result<Vec<T>, TryReserveError> {
    let mut values = room_for(len)?;
    values.extend(core::iter::repeat_n(value, len));
    Ok(values)
}

fn room_for<T>(len: usize) -> core::result::Result<Vec<T>, TryReserveError> {
    let mut values = Vec::new();
    values.try_reserve_exact(len).map(|()| values)
}

/// Operations, and edges that say which must finish before which.
#[derive(Clone, Default)]
pub struct Graph {
    operations: Vec<Operation>,
    edges: Vec<(usize, usize)>,
    kept: Vec<Arc<dyn Send + Sync>>,
}

impl Graph {
    /// A graph with no nodes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a node that runs `after` some others.
    pub fn add(&mut self, operation: Operation, after: &[Node]) -> Result<Node> {
        let index = self.operations.len();
        after.iter().try_for_each(|node| node.among(index).map(drop))?;
        self.edges.try_reserve(after.len())?;
        self.operations.try_reserve(1)?;
        self.edges.extend(after.iter().map(|node| (node.0, index)));
        self.operations.push(operation);
        Ok(Node(index))
    }

    /// Makes `to` run after `from`. An edge that others imply costs a replay nothing.
    pub fn add_edge(&mut self, from: Node, to: Node) -> Result<()> {
        let nodes = self.operations.len();
        self.edges.try_reserve(1)?;
        self.edges.push((from.among(nodes)?, to.among(nodes)?));
        Ok(())
    }

    /// Keeps something alive until the executable has been dropped and its last replay has ended.
    pub fn keep(&mut self, value: Arc<dyn Send + Sync>) {
        self.kept.push(value);
    }

    /// Compiles it for the back end that `BELLPULL_GRAPH` names, or else for AQL. That takes time in
    /// proportion to the nodes and edges. A cycle is [`Error::Cycle`].
    pub fn compile(self) -> Result<Executable> {
        let device = self.operations.iter().find_map(Operation::device);
        let backend = device.map(|device| device.runtime().settings().graph_backend);
        Executable::new(self, backend)
    }

    /// Compiles it for a back end.
    pub fn compile_for(self, backend: Backend) -> Result<Executable> {
        Executable::new(self, Some(backend))
    }
}
