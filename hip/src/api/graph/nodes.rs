//! Empty, host, event, batch and child nodes, and the calls that take a node of any kind.

use super::{
    allocation,
    editing::{Handles, Site, add, set},
    executable::patch,
    kernel,
    model::Graph,
    semaphores, transfer,
    work::{Parameters, Work},
};
use crate::{
    Out, Result,
    api::{
        event::{EVENTS, Event},
        stream_work::BatchOperation,
    },
    boundary::given,
    process::process,
    types::*,
};
use core::{ffi::c_int, ptr::with_exposed_provenance_mut};
use rt_core::{Device, Stream, graph::Operation};
use std::sync::Arc;

pub fn host(parameters: hipHostNodeParams) -> Result<Work> {
    let null = || hipErrorInvalidValue.because("the function is null");
    let (function, data) = (parameters.r#fn.ok_or_else(null)?, parameters.userData);
    let data = data.expose_provenance();
    // SAFETY: the program asked for this call.
    let operation = Operation::call(move || unsafe { function(with_exposed_provenance_mut(data)) });
    Ok(Work { parameters: Parameters::Host(parameters), operation, device: None })
}

/// The node keeps the event, so a graph can still be launched after that is destroyed.
fn event(handle: hipEvent_t) -> Result<Arc<Event>> {
    EVENTS.get(handle.0).map_err(|error| error.with_code(hipErrorInvalidValue))
}

pub fn record(handle: hipEvent_t) -> Result<Work> {
    let event = event(handle)?;
    let device = process()?.device(event.device as c_int)?;
    let operation = Operation::on_stream(Some(device), move |stream| event.record(stream));
    Ok(Work { parameters: Parameters::Record(handle), operation, device: None })
}

pub fn wait(handle: hipEvent_t) -> Result<Work> {
    let event = event(handle)?;
    let operation = Operation::waiting_on_stream(None, move |stream| event.hold(stream));
    Ok(Work { parameters: Parameters::Wait(handle), operation, device: None })
}

pub fn batch(
    device: &Device,
    context: hipCtx_t,
    operations: &[BatchOperation],
    mask: u64,
) -> Result<Work> {
    let steps = operations.iter().map(|operation| operation.check(mask));
    let steps = steps.collect::<Result<Vec<_>>>()?;
    let waits = steps.iter().any(|step| step.waits());
    let on_stream = if waits { Operation::waiting_on_stream } else { Operation::on_stream };
    let operation = on_stream(Some(device), move |stream: &Stream| {
        steps.iter().try_for_each(|step| step.run(stream))
    });
    let parameters = Parameters::Batch(context, operations.into());
    Ok(Work { parameters, operation, device: Some(device.clone()) })
}

fn child(site: Site, graph: hipGraph_t) -> Result<Work> {
    Graph::find(graph)?.copy(site.depth + 1).map(Work::child)
}

/// # Safety
///
/// The member that the type names is set, as the call for that kind of node needs.
unsafe fn any(site: Site, parameters: &hipGraphNodeParams) -> Result<Work> {
    let of = &parameters.of;
    // SAFETY: passed on to the caller.
    unsafe {
        match parameters.r#type {
            hipGraphNodeTypeKernel => kernel::make(site, &of.kernel),
            hipGraphNodeTypeMemcpy => transfer::copy(site, &of.memcpy.copyParams),
            hipGraphNodeTypeMemset => transfer::fill(site, &of.memset),
            hipGraphNodeTypeHost => host(of.host),
            hipGraphNodeTypeGraph => child(site, of.graph),
            hipGraphNodeTypeEmpty => Ok(Work::idle(Parameters::Empty)),
            hipGraphNodeTypeWaitEvent => wait(of.event),
            hipGraphNodeTypeEventRecord => record(of.event),
            hipGraphNodeTypeMemAlloc | hipGraphNodeTypeMemFree => Err(hipErrorNotSupported
                .because("a node that allocates or frees memory cannot be changed")),
            hipGraphNodeTypeExtSemaphoreSignal => semaphores::make(false, Some(&of.semaphores)),
            hipGraphNodeTypeExtSemaphoreWait => semaphores::make(true, Some(&of.semaphores)),
            kind => Err(hipErrorInvalidValue
                .because(format_args!("hipGraphNodeParams cannot describe a {kind:?}"))),
        }
    }
}

node_calls! {
    /// Adds a call to the host.
    fn hipGraphAddHostNode / hipGraphHostNodeSetParams / hipGraphExecHostNodeSetParams(parameters: Option<&hipHostNodeParams>) at _ {
        host(*given(parameters, "the parameters")?)
    }

    /// Adds a node that records an event at each launch.
    fn hipGraphAddEventRecordNode / hipGraphEventRecordNodeSetEvent / hipGraphExecEventRecordNodeSetEvent(event: hipEvent_t) at _ {
        record(event)
    }

    /// Adds a node that waits for the record that an event has at each launch.
    fn hipGraphAddEventWaitNode / hipGraphEventWaitNodeSetEvent / hipGraphExecEventWaitNodeSetEvent(event: hipEvent_t) at _ {
        wait(event)
    }

    /// Adds a node that waits for and writes words, in order.
    fn hipGraphAddBatchMemOpNode / hipGraphBatchMemOpNodeSetParams / hipGraphExecBatchMemOpNodeSetParams(parameters: Option<&hipBatchMemOpNodeParams>) at site {
        let hipBatchMemOpNodeParams { ctx, count, paramArray, flags } = *given(parameters, "the parameters")?;
        // SAFETY: the caller gave an array of that length.
        let operations = unsafe { BatchOperation::list(paramArray.cast(), count, flags) }?;
        batch(site.device, ctx, operations, u64::MAX)
    }
}

export!(
    /// Adds a node that only orders others.
    fn hipGraphAddEmptyNode(
        node: Out<hipGraphNode_t>,
        graph: hipGraph_t,
        after: Handles,
        count: usize,
    ) -> Result {
        add(node, graph, after.first(count)?, |_| Ok(Work::idle(Parameters::Empty)))
    }

    /// Adds a node that runs a clone of another graph.
    fn hipGraphAddChildGraphNode(
        node: Out<hipGraphNode_t>,
        graph: hipGraph_t,
        after: Handles,
        count: usize,
        original: hipGraph_t,
    ) -> Result {
        add(node, graph, after.first(count)?, |site| child(site, original))
    }

    /// Gives an executable's child graph the parameters of another with the same shape.
    fn hipGraphExecChildGraphNodeSetParams(
        executable: hipGraphExec_t,
        node: hipGraphNode_t,
        original: hipGraph_t,
    ) -> Result {
        patch(executable, node, |site| child(site, original))
    }

    /// A child node's own graph, which can be edited.
    fn hipGraphChildGraphNodeGetGraph(node: hipGraphNode_t, graph: Out<hipGraph_t>) -> Result {
        graph.set(read_node!(node, Parameters::Child(child) => child.handle))
    }

    /// A host node's function and data.
    fn hipGraphHostNodeGetParams(node: hipGraphNode_t, out: Out<hipHostNodeParams>) -> Result {
        out.set(read_node!(node, Parameters::Host(parameters) => *parameters))
    }

    /// The event that a node records.
    fn hipGraphEventRecordNodeGetEvent(node: hipGraphNode_t, out: Out<hipEvent_t>) -> Result {
        out.set(read_node!(node, Parameters::Record(event) => *event))
    }

    /// The event that a node waits for.
    fn hipGraphEventWaitNodeGetEvent(node: hipGraphNode_t, out: Out<hipEvent_t>) -> Result {
        out.set(read_node!(node, Parameters::Wait(event) => *event))
    }

    /// A batch node's operations, which last until it is changed or destroyed.
    fn hipGraphBatchMemOpNodeGetParams(
        node: hipGraphNode_t,
        out: Out<hipBatchMemOpNodeParams>,
    ) -> Result {
        out.set(read_node!(node, Parameters::Batch(ctx, operations) => hipBatchMemOpNodeParams {
            ctx: *ctx,
            count: operations.len() as u32,
            paramArray: operations.as_ptr().cast(),
            flags: 0,
        }))
    }

    /// Adds a node of any kind.
    fn hipGraphAddNode(
        node: Out<hipGraphNode_t>,
        graph: hipGraph_t,
        after: Handles,
        count: usize,
        parameters: Option<&mut hipGraphNodeParams>,
    ) -> Result {
        let (after, parameters) = (after.first(count)?, given(parameters, "the parameters")?);
        // SAFETY: the caller vouches for the member that the type names.
        unsafe {
            match parameters.r#type {
                hipGraphNodeTypeMemAlloc => {
                    allocation::add_allocation(node, graph, after, &mut parameters.of.alloc)
                }
                hipGraphNodeTypeMemFree => {
                    allocation::add_free(node, graph, after, parameters.of.free)
                }
                _ => add(node, graph, after, |site| any(site, parameters)),
            }
        }
    }

    /// Changes a node of any kind.
    fn hipGraphNodeSetParams(
        node: hipGraphNode_t,
        parameters: Option<&hipGraphNodeParams>,
    ) -> Result {
        // SAFETY: the caller vouches for the member that the type names.
        set(node, |site| unsafe { any(site, given(parameters, "the parameters")?) })
    }

    /// [`hipGraphNodeSetParams`], for an executable's later launches only.
    fn hipGraphExecNodeSetParams(
        executable: hipGraphExec_t,
        node: hipGraphNode_t,
        parameters: Option<&hipGraphNodeParams>,
    ) -> Result {
        // SAFETY: the caller vouches for the member that the type names.
        patch(executable, node, |site| unsafe { any(site, given(parameters, "the parameters")?) })
    }
);
