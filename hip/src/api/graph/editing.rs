//! What the calls for every kind of node share: adding one, reading it, and changing it.

use super::{
    model::{Body, Graph, Id},
    work::Work,
};
use crate::{Error, Out, Result, process::current_device, types::*};
use rt_core::Device;
use std::{collections::BTreeSet, sync::Arc};

/// Defines the three calls that take the same parameters: one adds a node, one changes it in its
/// graph, and one changes it in an executable. The body makes the work for a [`Site`].
macro_rules! node_calls {
    ($(
        $(#[$attribute:meta])*
        fn $add:ident / $set:ident / $patch:ident($($argument:ident: $type:ty),* $(,)?) at $site:tt $body:block
    )*) => {$(
        export!(
            $(#[$attribute])*
            fn $add(node: Out<hipGraphNode_t>, graph: hipGraph_t, after: Handles, count: usize, $($argument: $type),*) -> Result {
                super::editing::add(node, graph, after.first(count)?, |$site| $body)
            }

            #[doc = concat!("Changes a node that [`", stringify!($add), "`] could have added.")]
            fn $set(node: hipGraphNode_t, $($argument: $type),*) -> Result {
                super::editing::set(node, |$site| $body)
            }

            #[doc = concat!("[`", stringify!($set), "`], for an executable's later launches only.")]
            fn $patch(executable: hipGraphExec_t, node: hipGraphNode_t, $($argument: $type),*) -> Result {
                super::executable::patch(executable, node, |$site| $body)
            }
        );
    )*};
}

/// An array of nodes that C passes with its length. It is null, or has that length.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Handles(*const hipGraphNode_t);

impl Handles {
    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// Each is read only when it is needed, so nothing after a bad one is.
    pub fn first(self, count: usize) -> Result<impl Iterator<Item = hipGraphNode_t>> {
        require!(count == 0 || !self.0.is_null(), "the array of {count} nodes is null");
        // SAFETY: the type promises the array.
        Ok((0..count).map(move |index| unsafe { self.0.add(index).read() }))
    }
}

/// Where new work is to go.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    /// The device of the work that it replaces, or else the thread's.
    pub device: &'a Device,
    /// How many graphs its graph is nested in.
    pub depth: usize,
    pub replaces: Option<&'a Work>,
}

/// Makes the work that is to replace `old`.
pub fn remake(old: &Work, depth: usize, make: impl FnOnce(Site) -> Result<Work>) -> Result<Work> {
    let device = old.device.as_ref().unwrap_or(current_device()?);
    let new = make(Site { device, depth, replaces: Some(old) })?;
    if new.kind() == old.kind() { Ok(new) } else { Err(wrong_kind(old)) }
}

pub fn wrong_kind(work: &Work) -> Error {
    hipErrorInvalidValue.because(format_args!("this call is not for a {:?}", work.kind()))
}

pub fn add(
    out: Out<hipGraphNode_t>,
    graph: hipGraph_t,
    after: impl Iterator<Item = hipGraphNode_t>,
    make: impl FnOnce(Site) -> Result<Work>,
) -> Result {
    let depth = Graph::find(graph)?.lock().depth;
    // Making work may load code or copy this very graph, so the graph is not locked yet.
    let work = make(Site { device: current_device()?, depth, replaces: None })?;
    add_with(out, graph, after, |_, _| Ok(work))
}

/// Adds work that depends on what the graph holds.
pub fn add_with(
    out: Out<hipGraphNode_t>,
    graph: hipGraph_t,
    after: impl Iterator<Item = hipGraphNode_t>,
    make: impl FnOnce(&Body, &BTreeSet<Id>) -> Result<Work>,
) -> Result {
    let (graph, out) = (Graph::find(graph)?, out.required()?);
    let mut body = graph.lock();
    let after = body.ids_of(after)?;
    let work = make(&body, &after)?;
    out.write(body.add(work, &after)?);
    Ok(())
}

pub fn work_of(node: hipGraphNode_t) -> Result<Arc<Work>> {
    let (graph, id) = Graph::of_node(node)?;
    Ok(graph.lock().node(id)?.work.clone())
}

pub fn set(node: hipGraphNode_t, make: impl FnOnce(Site) -> Result<Work>) -> Result {
    let ((graph, id), old) = (Graph::of_node(node)?, work_of(node)?);
    let depth = graph.lock().depth;
    let new = Arc::new(remake(&old, depth, make)?);
    graph.lock().node(id)?.work = new;
    Ok(())
}

/// Gives what the pattern binds in a node's parameters, and refuses a node of another kind.
macro_rules! read_node {
    ($node:expr, $pattern:pat => $value:expr) => {{
        let work = super::editing::work_of($node)?;
        match &work.parameters {
            $pattern => $value,
            _ => return Err(super::editing::wrong_kind(&work)),
        }
    }};
}
