//! Whole graphs, and the edges between their nodes.

use super::{
    capture,
    editing::{Handles, work_of},
    model::{Body, Graph, Id, Owned},
};
use crate::{Out, Result, process::process, types::*};
use core::ffi::c_uint;
use std::collections::BTreeSet;

/// An array in which C receives nodes. It is null, or has the room that its count says.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct HandlesOut(*mut hipGraphNode_t);

impl HandlesOut {
    /// Stores as many as fit and nulls after them, and counts them. With no array it counts all.
    fn receive(self, room: usize, body: &Body, mut ids: impl Iterator<Item = Id>) -> usize {
        if self.0.is_null() {
            return ids.count();
        }
        let store = |&index: &usize| {
            let handle = ids.next().map(|id| body.handle_of(id));
            // SAFETY: the type promises the room.
            unsafe { self.0.add(index).write(handle.unwrap_or(hipGraphNode_t(0))) };
            handle.is_some()
        };
        (0..room).filter(store).count()
    }

    fn list(self, count: Count, body: &Body, ids: impl Iterator<Item = Id>) -> Result {
        let count = required(count)?;
        *count = self.receive(self.room(count), body, ids);
        Ok(())
    }

    /// A count that comes with no array need not have been set.
    fn room(self, count: &usize) -> usize {
        if self.0.is_null() { 0 } else { *count }
    }
}

/// The room in an array, and then how much of it was used.
type Count<'a> = Option<&'a mut usize>;

fn required(count: Count<'_>) -> Result<&mut usize> {
    count.ok_or_else(|| hipErrorInvalidValue.because("the pointer to the count is null"))
}

/// Checks that each edge is named once, and is or is not in the graph.
fn edges(
    body: &Body,
    [from, to]: [Handles; 2],
    count: usize,
    exist: bool,
) -> Result<BTreeSet<(Id, Id)>> {
    let mut edges = BTreeSet::new();
    for (from, to) in from.first(count)?.zip(to.first(count)?) {
        let edge = (body.id_of(from)?, body.id_of(to)?);
        require!(edge.0 != edge.1, "a node cannot depend on itself");
        require!(edges.insert(edge), "an edge is named twice");
        require!(
            body.edges().contains(&edge) == exist,
            "the graph has {}",
            if exist { "no such edge" } else { "that edge already" }
        );
    }
    Ok(edges)
}

export!(
    /// Creates a graph with no nodes.
    fn hipGraphCreate(graph: Out<hipGraph_t>, flags: c_uint) -> Result {
        process()?;
        require!(flags == 0, "the flags must be zero");
        graph.required()?.write(Owned::empty()?.release());
        Ok(())
    }

    /// Destroys a graph and its nodes. Its executables live on.
    fn hipGraphDestroy(graph: hipGraph_t) -> Result {
        let code = if graph.0 == 0 { hipErrorInvalidValue } else { hipErrorIllegalState };
        let found = Graph::find(graph).map_err(|error| error.with_code(code))?;
        require!(found.lock().depth == 0, "the graph is a child node's, and goes with that node");
        if capture::is_building(graph) {
            return Err(hipErrorIllegalState.because("a stream is being captured into the graph"));
        }
        Graph::destroy(graph)
    }

    /// Copies a graph, with its child graphs.
    fn hipGraphClone(clone: Out<hipGraph_t>, graph: hipGraph_t) -> Result {
        clone.required()?.write(Graph::find(graph)?.copy(0)?.release());
        Ok(())
    }

    /// Finds a clone's copy of a node.
    fn hipGraphNodeFindInClone(
        copy: Out<hipGraphNode_t>,
        node: hipGraphNode_t,
        clone: hipGraph_t,
    ) -> Result {
        let (clone, (_, id)) = (Graph::find(clone)?, Graph::of_node(node)?);
        require!(clone.is_clone, "the graph is not a clone");
        let body = clone.lock();
        require!(body.nodes.contains_key(&id), "the clone has no copy of the node");
        copy.set(body.handle_of(id))
    }

    /// Removes a node and its edges.
    fn hipGraphDestroyNode(node: hipGraphNode_t) -> Result {
        let (graph, id) = Graph::of_node(node)?;
        let mut body = graph.lock();
        if [hipGraphNodeTypeMemAlloc, hipGraphNodeTypeMemFree].contains(&body.node(id)?.work.kind())
        {
            return Err(hipErrorNotSupported
                .because("a node that allocates or frees memory cannot be destroyed"));
        }
        body.ledger.allow_removal()?;
        let _removed = body.remove(id);
        drop(body);
        Ok(())
    }

    /// What kind of node it is.
    fn hipGraphNodeGetType(node: hipGraphNode_t, kind: Out<hipGraphNodeType>) -> Result {
        kind.set(work_of(node)?.kind())
    }

    /// Adds all of these edges, or none. A cycle is refused only at instantiation.
    fn hipGraphAddDependencies(
        graph: hipGraph_t,
        from: Handles,
        to: Handles,
        count: usize,
    ) -> Result {
        let graph = Graph::find(graph)?;
        let mut body = graph.lock();
        let edges = edges(&body, [from, to], count, false)?;
        edges.into_iter().for_each(|(from, to)| body.connect(from, to));
        Ok(())
    }

    /// Removes all of these edges, or none.
    fn hipGraphRemoveDependencies(
        graph: hipGraph_t,
        from: Handles,
        to: Handles,
        count: usize,
    ) -> Result {
        let graph = Graph::find(graph)?;
        let mut body = graph.lock();
        for (from, to) in edges(&body, [from, to], count, true)? {
            body.ledger.allow_removal()?;
            body.disconnect(from, to);
        }
        Ok(())
    }

    /// A graph's nodes, in the order in which they were added.
    fn hipGraphGetNodes(graph: hipGraph_t, nodes: HandlesOut, count: Count) -> Result {
        let graph = Graph::find(graph)?;
        let (body, count) = (graph.lock(), required(count)?);
        if nodes.0.is_null() {
            *count = body.nodes.len();
            return Ok(());
        }
        nodes.list(Some(count), &body, body.nodes.keys().copied())
    }

    /// The nodes that depend on no other.
    fn hipGraphGetRootNodes(graph: hipGraph_t, nodes: HandlesOut, count: Count) -> Result {
        let graph = Graph::find(graph)?;
        let body = graph.lock();
        nodes.list(count, &body, body.roots())
    }

    /// A graph's edges.
    fn hipGraphGetEdges(
        graph: hipGraph_t,
        from: HandlesOut,
        to: HandlesOut,
        count: Count,
    ) -> Result {
        let (graph, count) = (Graph::find(graph)?, required(count)?);
        require!(from.0.is_null() == to.0.is_null(), "only one of the two arrays is null");
        let body = graph.lock();
        if from.0.is_null() {
            *count = body.edges().len();
            return Ok(());
        }
        from.receive(*count, &body, body.edges().iter().map(|edge| edge.0));
        to.list(Some(count), &body, body.edges().iter().map(|edge| edge.1))
    }

    /// The nodes that a node waits for.
    fn hipGraphNodeGetDependencies(
        node: hipGraphNode_t,
        nodes: HandlesOut,
        count: Count,
    ) -> Result {
        let (graph, id) = Graph::of_node(node)?;
        let body = graph.lock();
        nodes.list(count, &body, body.dependencies(id))
    }

    /// The nodes that wait for a node.
    fn hipGraphNodeGetDependentNodes(
        node: hipGraphNode_t,
        nodes: HandlesOut,
        count: Count,
    ) -> Result {
        let (graph, id) = Graph::of_node(node)?;
        let body = graph.lock();
        nodes.list(count, &body, body.dependents(id))
    }
);
