//! A graph with its children flattened, in an order that depends only on how it was built. It is
//! what the core compiles, and what an update compares.

use super::{
    model::{Body, Graph, Id},
    objects::Payload,
    work::{Mismatch, Parameters, Work},
};
use crate::{Result, types::*};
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
}

#[derive(Default)]
pub struct Outline {
    pub entries: Vec<Entry>,
    pub objects: Vec<Arc<Payload>>,
}

/// The first entry that does not match, if the counts agree.
pub struct Difference(pub Option<usize>, pub Mismatch);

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

    /// Returns the last entry of each node that no other follows.
    fn push_graph(&mut self, body: &Body, start: Option<usize>) -> Result<Vec<usize>> {
        self.objects.extend(body.objects.payloads());
        // Kahn's algorithm. A node's list holds the ends of those of its dependencies seen so far.
        let mut waiting = HashMap::<Id, (usize, Vec<usize>)>::new();
        let mut ready: std::collections::VecDeque<_> =
            body.roots().map(|id| (id, Vec::from_iter(start))).collect();
        let (mut leaves, mut pushed) = (Vec::new(), 0);
        while let Some((id, after)) = ready.pop_front() {
            let node = &body.nodes[&id];
            let end = self.push_node(node.handle, &node.work, after)?;
            pushed += 1;
            let mut dependents = body.dependents(id).peekable();
            leaves.extend(dependents.peek().is_none().then_some(end));
            for next in dependents {
                let (needed, ends) = waiting
                    .entry(next)
                    .or_insert_with(|| (body.dependencies(next).count(), Vec::new()));
                ends.push(end);
                if ends.len() == *needed {
                    ready.extend(waiting.remove(&next).map(|(_, ends)| (next, ends)));
                }
            }
        }
        if pushed == body.nodes.len() { Ok(leaves) } else { Err(rt_core::Error::Cycle.into()) }
    }

    /// Returns the node's last entry.
    fn push_node(
        &mut self,
        node: hipGraphNode_t,
        work: &Arc<Work>,
        after: Vec<usize>,
    ) -> Result<usize> {
        let Parameters::Child(child) = &work.parameters else {
            return Ok(self.push(node, work.kind(), work.clone(), after));
        };
        // An executable must not keep the child graph, whose handles die with its parent.
        let nothing = Arc::new(Work::idle(Parameters::Empty));
        let start = self.push(node, hipGraphNodeTypeGraph, nothing.clone(), after);
        let mut ends = vec![start];
        ends.extend(self.push_graph(&Graph::lock(&child.graph), Some(start))?);
        let end = self.push(hipGraphNode_t(0), hipGraphNodeTypeGraph, nothing, ends);
        self.entries[start].span = end + 1 - start;
        Ok(end)
    }

    fn push(
        &mut self,
        node: hipGraphNode_t,
        kind: hipGraphNodeType,
        work: Arc<Work>,
        after: Vec<usize>,
    ) -> usize {
        let index = self.entries.len();
        let follows = after.into_iter().map(|earlier| index - earlier).collect();
        self.entries.push(Entry { node, kind, work, follows, span: 1 });
        index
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
