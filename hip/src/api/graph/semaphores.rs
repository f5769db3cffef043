//! Nodes that signal or wait for external semaphores.

use super::{
    editing::{Handles, work_of, wrong_kind},
    work::{Parameters, Work},
};
use crate::{Out, Result, api::ipc::Steps, boundary::given, types::*};
use rt_core::{Stream, graph::Operation};

/// A wait's parameters have the layout of a signal's.
type Lists = hipExternalSemaphoreSignalNodeParams;

/// The node's own copy of its lists.
pub struct Semaphores {
    pub are_waits: bool,
    handles: Box<[hipExternalSemaphore_t]>,
    parameters: Box<[hipExternalSemaphoreSignalParams]>,
}

/// # Safety
///
/// Each array is null, or is as long as the count says.
pub unsafe fn make(are_waits: bool, lists: Option<&Lists>) -> Result<Work> {
    // SAFETY: passed on to the caller.
    let (handles, parameters) = unsafe { given(lists, "the parameters")?.lists() }?;
    let steps = Steps::new(are_waits, handles, parameters)?;
    let on_stream = if are_waits { Operation::waiting_on_stream } else { Operation::on_stream };
    let operation = on_stream(None, move |stream: &Stream| steps.clone().run(stream));
    let lists = Semaphores { are_waits, handles: handles.into(), parameters: parameters.into() };
    Ok(Work { parameters: Parameters::Semaphores(lists), operation, device: None })
}

fn read(node: hipGraphNode_t, are_waits: bool, out: Out<Lists>) -> Result {
    let work = work_of(node)?;
    match &work.parameters {
        Parameters::Semaphores(own) if own.are_waits == are_waits => out.set(Lists {
            extSemArray: own.handles.as_ptr(),
            paramsArray: own.parameters.as_ptr(),
            numExtSems: own.handles.len() as u32,
        }),
        _ => Err(wrong_kind(&work)),
    }
}

node_calls! {
    /// Adds a node that signals external semaphores.
    fn hipGraphAddExternalSemaphoresSignalNode / hipGraphExternalSemaphoresSignalNodeSetParams / hipGraphExecExternalSemaphoresSignalNodeSetParams(lists: Option<&Lists>) at _ {
        // SAFETY: the caller vouches for the arrays.
        unsafe { make(false, lists) }
    }

    /// Adds a node that waits for external semaphores.
    fn hipGraphAddExternalSemaphoresWaitNode / hipGraphExternalSemaphoresWaitNodeSetParams / hipGraphExecExternalSemaphoresWaitNodeSetParams(lists: Option<&Lists>) at _ {
        // SAFETY: the caller vouches for the arrays.
        unsafe { make(true, lists) }
    }
}

export!(
    /// A signal node's lists, which last until it is changed or destroyed.
    fn hipGraphExternalSemaphoresSignalNodeGetParams(
        node: hipGraphNode_t,
        out: Out<Lists>,
    ) -> Result {
        read(node, false, out)
    }

    /// A wait node's lists, which last until it is changed or destroyed.
    fn hipGraphExternalSemaphoresWaitNodeGetParams(
        node: hipGraphNode_t,
        out: Out<Lists>,
    ) -> Result {
        read(node, true, out)
    }
);
