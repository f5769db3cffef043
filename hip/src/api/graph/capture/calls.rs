//! Beginning a capture, asking about it, and ending it.

use super::{is_null, state};
use crate::{
    Out, Result,
    api::{
        graph::{
            editing::Handles,
            model::{Graph, Owned},
        },
        stream::{Resolved, resolve},
    },
    fallible,
    process::process,
    thread,
    types::*,
};
use core::ffi::{c_uint, c_void};
use rt_core::Stream;

fn check_mode(mode: hipStreamCaptureMode) -> Result {
    require!(mode.name().is_some(), "{} is not a capture mode", mode.0);
    Ok(())
}

/// The calls that begin and end a capture have a code of their own for a bad stream.
fn find(stream: hipStream_t) -> Result<Resolved> {
    process()?;
    resolve(stream).map_err(|error| error.with_code(hipErrorContextIsDestroyed))
}

/// With no graph, it makes one.
fn begin(
    stream: hipStream_t,
    mode: hipStreamCaptureMode,
    graph: Option<hipGraph_t>,
    after: Vec<hipGraphNode_t>,
) -> Result {
    let stream = &*find(stream)?;
    if is_null(stream)? {
        return Err(hipErrorStreamCaptureUnsupported.because("the null stream cannot be captured"));
    }
    check_mode(mode)?;
    let (handle, owned) = match graph {
        Some(handle) => (handle, None),
        None => Owned::empty().map(|owned| (owned.handle, Some(owned)))?,
    };
    let mut tips = state::Tips::default();
    tips.add(&after)?;
    let mut captures = state::all();
    if captures.of(stream).is_some() {
        return Err(hipErrorIllegalState.because("the stream is being captured already"));
    }
    captures.begin(stream, mode, handle, owned)?.tips = tips;
    Ok(())
}

/// Checks that nodes are a graph's.
fn nodes_of(graph: &Graph, nodes: Handles, count: usize) -> Result<Vec<hipGraphNode_t>> {
    let body = graph.lock();
    fallible::collect(nodes.first(count)?.map(|node| body.id_of(node).map(|_| node)))
}

fn end(stream: hipStream_t, graph: Out<hipGraph_t>) -> Result {
    let (graph, stream) = (graph.required()?.write(hipGraph_t(0)), &*find(stream)?);
    let mut captures = state::all();
    let none = || hipErrorIllegalState.because("the stream is not being captured");
    let capture = captures.of(stream).ok_or_else(none)?;
    if capture.origin != stream.id() {
        return Err(hipErrorStreamCaptureUnmatched.because("the capture began on another stream"));
    }
    if capture.mode != hipStreamCaptureModeRelaxed && capture.thread != thread::serial() {
        return Err(hipErrorStreamCaptureWrongThread
            .because("the capture began on another thread, and its mode is not relaxed"));
    }
    let id = capture.id;
    let mut capture = captures.end(id).ok_or_else(none)?;
    drop(captures);

    for member in capture.members.values() {
        member.waits.iter().try_for_each(|event| member.stream.wait(event))?;
    }
    if !capture.is_valid() {
        return Err(state::invalidated());
    }
    if !capture.is_joined() {
        return Err(hipErrorStreamCaptureUnjoined
            .because("a forked stream has work that the first stream has not waited for"));
    }
    *graph = capture.owned.map_or(capture.handle, Owned::release);
    Ok(())
}

/// Gives a stream's status, and lets `tell` read an active capture.
fn describe(
    stream: &Stream,
    status: Out<hipStreamCaptureStatus>,
    tell: impl FnOnce(&mut state::Capture),
) -> Result {
    let status = status.required()?.write(hipStreamCaptureStatusNone);
    if stream.follows_capture() {
        return Err(hipErrorStreamCaptureImplicit.into());
    }
    if stream.is_capturing()
        && let Some(capture) = state::all().of(stream)
    {
        *status = hipStreamCaptureStatusInvalidated;
        if capture.is_valid() {
            *status = hipStreamCaptureStatusActive;
            tell(capture);
        }
    }
    Ok(())
}

export!(
    /// Begins to turn a stream's work into a new graph.
    fn hipStreamBeginCapture(stream: hipStream_t, mode: hipStreamCaptureMode) -> Result {
        begin(stream, mode, None, Vec::new())
    }

    /// [`hipStreamBeginCapture`], with the thread's own stream as the default.
    fn hipStreamBeginCapture_spt(stream: hipStream_t, mode: hipStreamCaptureMode) -> Result {
        begin(stream.or_per_thread(), mode, None, Vec::new())
    }

    /// Ends a capture, and gives its graph. One that is invalid or unjoined ends with none.
    fn hipStreamEndCapture(stream: hipStream_t, graph: Out<hipGraph_t>) -> Result {
        end(stream, graph)
    }

    /// [`hipStreamEndCapture`], with the thread's own stream as the default.
    fn hipStreamEndCapture_spt(stream: hipStream_t, graph: Out<hipGraph_t>) -> Result {
        end(stream.or_per_thread(), graph)
    }

    /// Begins to add a stream's work to a graph that exists, after some of its nodes.
    fn hipStreamBeginCaptureToGraph(
        stream: hipStream_t,
        graph: hipGraph_t,
        after: Handles,
        edge_data: *const c_void,
        count: usize,
        mode: hipStreamCaptureMode,
    ) -> Result {
        if !edge_data.is_null() {
            return Err(hipErrorNotSupported.because("edges cannot carry data"));
        }
        require!(count > 0 || after.is_null(), "there is an array of nodes, but its count is zero");
        let after = nodes_of(&*Graph::find(graph)?, after, count)?;
        begin(stream, mode, Some(graph), after)
    }

    /// Adds to the nodes that a captured stream's next work will follow, or replaces them.
    fn hipStreamUpdateCaptureDependencies(
        stream: hipStream_t,
        nodes: Handles,
        count: usize,
        flags: c_uint,
    ) -> Result {
        let (stream, mut captures) = (resolve(stream)?, state::all());
        let capture = captures.active(&stream)?;
        require!(flags <= hipStreamSetCaptureDependencies, "{flags:#x} is neither add nor set");
        let nodes = nodes_of(&capture.graph, nodes, count)?;
        if flags != hipStreamSetCaptureDependencies {
            return capture.member(&stream).tips.add(&nodes);
        }
        let (mut tips, replaced) =
            (state::Tips::default(), capture.member(&stream).tips.list().len());
        tips.add(&nodes)?;
        capture.abandoned.try_reserve(replaced)?;
        let replaced = core::mem::replace(&mut capture.member(&stream).tips, tips);
        capture.abandoned.extend(replaced.list());
        Ok(())
    }

    /// Swaps the mode that decides which captures stop the thread's unsafe calls (B48).
    fn hipThreadExchangeStreamCaptureMode(mode: Option<&mut hipStreamCaptureMode>) -> Result {
        process()?;
        let mode = mode.ok_or_else(|| hipErrorInvalidValue.because("the mode is null"))?;
        check_mode(*mode)?;
        *mode = thread::swap_capture_mode(*mode);
        Ok(())
    }
);

export_with_stream!(
    /// Whether a stream is being captured.
    fn hipStreamIsCapturing / hipStreamIsCapturing_spt(stream: hipStream_t, status: Out<hipStreamCaptureStatus>) uses stream {
        describe(stream, status, |_| ())
    }

    /// [`hipStreamIsCapturing`], with a number that no other capture has.
    fn hipStreamGetCaptureInfo / hipStreamGetCaptureInfo_spt(stream: hipStream_t, status: Out<hipStreamCaptureStatus>, id: Out<u64>) uses stream {
        describe(stream, status, |capture| id.set_if_wanted(capture.id))
    }

    /// [`hipStreamGetCaptureInfo`], with the graph and the stream's last nodes. Their array lasts
    /// until the stream's next call.
    fn hipStreamGetCaptureInfo_v2 / hipStreamGetCaptureInfo_v2_spt(stream: hipStream_t, status: Out<hipStreamCaptureStatus>, id: Out<u64>, graph: Out<hipGraph_t>, nodes: Out<*const hipGraphNode_t>, count: Out<usize>) uses stream {
        describe(stream, status, |capture| {
            id.set_if_wanted(capture.id);
            graph.set_if_wanted(capture.handle);
            let tips = capture.member(stream).tips.list();
            nodes.set_if_wanted(if tips.is_empty() { core::ptr::null() } else { tips.as_ptr() });
            count.set_if_wanted(tips.len());
        })
    }
);
