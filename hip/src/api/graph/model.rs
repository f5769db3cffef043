//! A graph that can be edited. No edit looks at more of it than it changes.

use super::{
    kernel::LentArguments,
    ledger::Ledger,
    objects::Holdings,
    work::{Parameters, Work},
};
use crate::{
    Result,
    handles::{Kind, Table, lock},
    process::process,
    types::*,
};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard},
};

/// Child graphs are walked by recursion.
const MAX_DEPTH: usize = 200;

static GRAPHS: Table<Graph> = Table::new(Kind::Graph);
static NODES: Table<(hipGraph_t, Id)> = Table::new(Kind::Node);

/// Names a node, and its copy in each clone. A later node has a greater one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(u64);

pub struct Graph {
    pub is_clone: bool,
    body: Mutex<Body>,
}

pub struct Body {
    pub handle: hipGraph_t,
    /// How many graphs it is nested in.
    pub depth: usize,
    pub nodes: BTreeMap<Id, Node>,
    forward: Edges,
    /// The same edges, each turned round.
    backward: Edges,
    pub objects: Holdings,
    pub ledger: Ledger,
}

pub struct Node {
    pub handle: hipGraphNode_t,
    pub work: Arc<Work>,
    pub lent: Option<Box<LentArguments>>,
}

#[derive(Clone, Default)]
struct Edges(BTreeSet<(Id, Id)>);

impl Edges {
    fn from(&self, id: Id) -> impl Iterator<Item = Id> {
        self.0.range((id, Id(0))..=(id, Id(u64::MAX))).map(|&(_, to)| to)
    }
}

/// A graph whose handle dies with this value.
pub struct Owned {
    pub handle: hipGraph_t,
    pub graph: Arc<Graph>,
}

impl Owned {
    pub fn empty() -> Result<Self> {
        Self::new(0, false)
    }

    fn new(depth: usize, is_clone: bool) -> Result<Self> {
        require!(depth <= MAX_DEPTH, "child graphs nest more than {MAX_DEPTH} deep");
        let body = Mutex::new(Body {
            handle: hipGraph_t(0),
            depth,
            nodes: BTreeMap::new(),
            forward: Edges::default(),
            backward: Edges::default(),
            objects: Holdings::default(),
            ledger: Ledger::default(),
        });
        let handle = hipGraph_t(GRAPHS.insert(Graph { is_clone, body })?);
        let graph = GRAPHS.get(handle.0)?;
        graph.lock().handle = handle;
        Ok(Self { handle, graph })
    }

    /// Leaves the graph for the program to destroy.
    pub fn release(mut self) -> hipGraph_t {
        core::mem::replace(&mut self.handle, hipGraph_t(0))
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        _ = GRAPHS.remove(self.handle.0);
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        _ = NODES.remove(self.handle.0);
    }
}

impl Node {
    fn new(graph: hipGraph_t, id: Id, work: Arc<Work>) -> Result<Self> {
        Ok(Self { handle: hipGraphNode_t(NODES.insert((graph, id))?), work, lent: None })
    }
}

impl Graph {
    pub fn find(handle: hipGraph_t) -> Result<Arc<Self>> {
        process()?;
        GRAPHS.find(handle.0).ok_or_else(|| GRAPHS.refuse(hipErrorInvalidValue, handle.0))
    }

    /// The graph that a node is in, and its name there.
    pub fn of_node(handle: hipGraphNode_t) -> Result<(Arc<Self>, Id)> {
        let (graph, id) = locate(handle)?;
        Ok((Self::find(graph)?, id))
    }

    pub fn destroy(handle: hipGraph_t) -> Result {
        GRAPHS.remove(handle.0).map(drop)
    }

    pub fn lock(&self) -> MutexGuard<'_, Body> {
        lock(&self.body)
    }

    /// Copies it, with its children, to be nested in `depth` graphs.
    pub fn copy(&self, depth: usize) -> Result<Owned> {
        let copy = Owned::new(depth, true)?;
        let original = self.lock();
        if original.ledger.is_used() {
            return Err(hipErrorNotSupported
                .because("a graph that allocates or frees memory cannot be cloned or be a child"));
        }
        let mut nodes = BTreeMap::new();
        for (&id, node) in &original.nodes {
            let work = match &node.work.parameters {
                Parameters::Child(child) => Arc::new(Work::child(child.graph.copy(depth + 1)?)),
                _ => node.work.clone(),
            };
            nodes.insert(id, Node::new(copy.handle, id, work)?);
        }
        *copy.graph.lock() = Body {
            handle: copy.handle,
            depth,
            nodes,
            forward: original.forward.clone(),
            backward: original.backward.clone(),
            objects: original.objects.clone(),
            ledger: Ledger::default(),
        };
        Ok(copy)
    }
}

fn locate(handle: hipGraphNode_t) -> Result<(hipGraph_t, Id)> {
    process()?;
    let found = NODES.find(handle.0).map(|place| *place);
    found.ok_or_else(|| NODES.refuse(hipErrorInvalidValue, handle.0))
}

impl Body {
    /// Fails if another thread has destroyed the node since its handle was looked up.
    pub fn node(&mut self, id: Id) -> Result<&mut Node> {
        let destroyed = || hipErrorInvalidValue.because("the node has been destroyed");
        self.nodes.get_mut(&id).ok_or_else(destroyed)
    }

    pub fn handle_of(&self, id: Id) -> hipGraphNode_t {
        self.nodes[&id].handle
    }

    /// Refuses a node that is not this graph's.
    pub fn id_of(&self, handle: hipGraphNode_t) -> Result<Id> {
        let (graph, id) = locate(handle)?;
        require!(
            graph == self.handle && self.nodes.contains_key(&id),
            "the node is another graph's"
        );
        Ok(id)
    }

    /// Refuses a node that is not this graph's, or is named twice.
    pub fn ids_of(&self, handles: impl Iterator<Item = hipGraphNode_t>) -> Result<BTreeSet<Id>> {
        let mut ids = BTreeSet::new();
        for handle in handles {
            require!(ids.insert(self.id_of(handle)?), "a dependency is named twice");
        }
        Ok(ids)
    }

    pub fn add(&mut self, work: Work, after: &BTreeSet<Id>) -> Result<hipGraphNode_t> {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let id = Id(NEXT.fetch_add(1, Relaxed));
        let node = Node::new(self.handle, id, Arc::new(work))?;
        self.ledger.note(id, &node.work.parameters, after);
        after.iter().for_each(|&from| self.connect(from, id));
        Ok(self.nodes.entry(id).or_insert(node).handle)
    }

    /// The caller drops the node once it holds no lock, since that may unload a module.
    pub fn remove(&mut self, id: Id) -> Option<Node> {
        let any_edge = |body: &Self| {
            let before = body.dependencies(id).map(|from| (from, id));
            before.chain(body.dependents(id).map(|to| (id, to))).next()
        };
        while let Some((from, to)) = any_edge(self) {
            self.disconnect(from, to);
        }
        self.nodes.remove(&id)
    }

    pub fn connect(&mut self, from: Id, to: Id) {
        self.forward.0.insert((from, to));
        self.backward.0.insert((to, from));
    }

    pub fn disconnect(&mut self, from: Id, to: Id) {
        self.forward.0.remove(&(from, to));
        self.backward.0.remove(&(to, from));
    }

    pub fn edges(&self) -> &BTreeSet<(Id, Id)> {
        &self.forward.0
    }

    pub fn dependencies(&self, id: Id) -> impl Iterator<Item = Id> {
        self.backward.from(id)
    }

    pub fn dependents(&self, id: Id) -> impl Iterator<Item = Id> {
        self.forward.from(id)
    }

    pub fn roots(&self) -> impl Iterator<Item = Id> {
        self.nodes.keys().copied().filter(|&id| self.dependencies(id).next().is_none())
    }
}
