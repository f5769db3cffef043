//! A graph with its children flattened, in an order that depends only on how it was built. It is
//! what the core compiles, and what an update compares.

use super::{
    model::{Body, Graph, Node},
    objects::Payload,
    work::{Mismatch, Parameters, Work},
};
use crate::{Result, fallible, types::*};
use core::ops::Range;
use std::{collections::HashMap, sync::Arc};

/// A child graph is an entry of its node's kind, then its own entries, then one with no node that
/// follows them all.
pub struct Entry {
    /// Null at the end of a child graph.
    pub node: hipGraphNode_t,
    pub kind: hipGraphNodeType,
    pub work: Arc<Work>,
    /// How far back each entry that it waits for is, so that a part compares alike wherever it lies.
    pub follows: Vec<usize>,
    /// How many entries stand for the node.
    pub span: usize,
    /// Whether an executable's launches run it.
    pub is_enabled: bool,
}

#[derive(Default)]
pub struct Outline {
    pub entries: Vec<Entry>,
    pub objects: Vec<Arc<Payload>>,
}

/// The first entry that does not match, if the counts agree.
pub struct Difference(pub Option<usize>, pub Mismatch);

/// A node as it waits for its place.
struct Vertex<'a> {
    node: &'a Node,
    /// How many dependencies it has.
    needs: usize,
    /// The last entries of those that have their places.
    after: Vec<usize>,
    dependents: Range<usize>,
}

/// Numbers the nodes in their order of creation, and lists the dependents of all, in linear time.
fn number(body: &Body) -> Result<(Vec<Vertex<'_>>, Vec<usize>)> {
    let mut numbers = HashMap::new();
    numbers.try_reserve(body.nodes.len())?;
    numbers.extend(body.nodes.keys().zip(0..));
    let mut dependents = fallible::with_capacity(body.edges().len())?;
    // Nodes, and edges by their sources, are in the same order.
    let mut edges = body.edges().iter().peekable();
    let vertex = |(id, node)| {
        let first = dependents.len();
        while let Some((_, to)) = edges.next_if(|(from, _)| from == id) {
            dependents.push(numbers[to]);
        }
        Vertex { node, needs: 0, after: Vec::new(), dependents: first..dependents.len() }
    };
    let mut vertices = fallible::with_capacity(body.nodes.len())?;
    vertices.extend(body.nodes.iter().map(vertex));
    dependents.iter().for_each(|&index: &usize| vertices[index].needs += 1);
    Ok((vertices, dependents))
}

impl Outline {
    pub fn of(body: &Body) -> Result<Self> {
        let mut outline = Self::default();
        outline.push_graph(body, None)?;
        Ok(outline)
    }

    /// The entries of one node alone.
    pub fn of_work(work: Work) -> Result<Self> {
        let mut outline = Self::default();
        outline.push_node(hipGraphNode_t(0), &Arc::new(work), Vec::new())?;
        Ok(outline)
    }

    /// Returns `start`, and the last entry of each node that no other follows.
    fn push_graph(&mut self, body: &Body, start: Option<usize>) -> Result<Vec<usize>> {
        body.objects.payloads().try_for_each(|object| fallible::push(&mut self.objects, object))?;
        let (mut vertices, dependents) = number(body)?;
        // Kahn's algorithm. The queue keeps the nodes that have been through it.
        let mut queue = fallible::with_capacity(vertices.len())?;
        queue.extend((0..vertices.len()).filter(|&it| vertices[it].needs == 0));

        let (mut leaves, mut done) = (fallible::with_capacity(vertices.len() + 1)?, 0);
        leaves.extend(start);
        while let Some(&index) = queue.get(done) {
            let vertex = &mut vertices[index];
            let mut after = core::mem::take(&mut vertex.after);
            after.extend(start.filter(|_| vertex.needs == 0));
            let end = self.push_node(vertex.node.handle, &vertex.node.work, after)?;
            leaves.extend(vertex.dependents.is_empty().then_some(end));
            for &next in &dependents[vertex.dependents.clone()] {
                let Vertex { after, needs, .. } = &mut vertices[next];
                fallible::push(after, end)?;
                queue.extend((after.len() == *needs).then_some(next));
            }
            done += 1;
        }
        if done == vertices.len() { Ok(leaves) } else { Err(rt_core::Error::Cycle.into()) }
    }

    /// Returns the node's last entry.
    fn push_node(
        &mut self,
        node: hipGraphNode_t,
        work: &Arc<Work>,
        after: Vec<usize>,
    ) -> Result<usize> {
        let Parameters::Child(child) = &work.parameters else {
            return self.push(node, work.kind(), work.clone(), after);
        };
        // An executable must not keep the child graph, whose handles die with its parent.
        let nothing = Arc::new(Work::idle(Parameters::Empty));
        let start = self.push(node, hipGraphNodeTypeGraph, nothing.clone(), after)?;
        let ends = self.push_graph(&Graph::lock(&child.graph), Some(start))?;
        let end = self.push(hipGraphNode_t(0), hipGraphNodeTypeGraph, nothing, ends)?;
        self.entries[start].span = end + 1 - start;
        Ok(end)
    }

    fn push(
        &mut self,
        node: hipGraphNode_t,
        kind: hipGraphNodeType,
        work: Arc<Work>,
        mut after: Vec<usize>,
    ) -> Result<usize> {
        let index = self.entries.len();
        after.iter_mut().for_each(|earlier| *earlier = index - *earlier);
        fallible::push(
            &mut self.entries,
            Entry { node, kind, work, follows: after, span: 1, is_enabled: true },
        )?;
        Ok(index)
    }

    /// Checks that these entries can take the place of some of an executable's.
    pub fn check_against(&self, old: &[Entry], part: Range<usize>) -> Result<(), Difference> {
        let topology = |what| Mismatch(hipGraphExecUpdateErrorTopologyChanged, what);
        if self.entries.len() != part.len() {
            return Err(Difference(None, topology("the number of nodes differs")));
        }
        for (index, (old, new)) in old[part].iter().zip(&self.entries).enumerate() {
            let result = if old.kind != new.kind {
                Err(Mismatch(hipGraphExecUpdateErrorNodeTypeChanged, "a node is of another kind"))
            // The first entry follows nothing within the part.
            } else if old.span != new.span || (index > 0 && old.follows != new.follows) {
                Err(topology("a node has other dependencies"))
            } else {
                old.work.may_become(&new.work)
            };
            result.map_err(|mismatch| Difference(Some(index), mismatch))?;
        }
        Ok(())
    }
}
