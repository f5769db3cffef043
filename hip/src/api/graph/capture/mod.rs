//! Stream capture: work that is given to a stream becomes nodes of a graph.
//!
//! A captured stream is marked in the core, which refuses all work on it. So a steady launch needs no
//! test of its own, and a call with no hook here fails, and invalidates the capture.

mod calls;
mod state;

use super::{
    allocation::{self, Request},
    kernel::Launch,
    model::{Body, Id},
    nodes, transfer,
    work::Work,
};
use crate::{
    Result,
    api::{self, stream_work::BatchOperation},
    fallible,
    process::process,
    thread,
    types::*,
};
use core::ffi::c_int;
use rt_core::{Device, GpuAddress, RawArguments, Stream};
use state::Capture;
use std::collections::BTreeSet;
use zerocopy::FromZeros;

/// Adds a node after a stream's last, and makes it the last.
fn add_with(stream: &Stream, make: impl FnOnce(&Body, &BTreeSet<Id>) -> Result<Work>) -> Result {
    let mut captures = state::all();
    let capture = captures.active(stream)?;
    let graph = capture.graph.clone();
    let (mut body, tips) = (graph.lock(), &mut capture.member(stream).tips);
    let after = body.ids_of(tips.list().iter().copied())?;
    let work = make(&body, &after)?;
    tips.become_only(body.add(work, &after)?);
    Ok(())
}

fn add(stream: &Stream, work: Work) -> Result {
    add_with(stream, |_, _| Ok(work))
}

/// Records a kernel. `explain` gives the call's own codes for a bad launch.
///
/// # Safety
///
/// As for [`Stream::launch_raw`], at each launch of the graph.
pub(crate) unsafe fn kernel(
    stream: &Stream,
    launch: Launch,
    arguments: RawArguments,
    explain: fn(rt_core::Error) -> crate::Error,
) -> Result {
    let (loaded, wanted) = (launch.function.kernel.module().device(), stream.device());
    if loaded != wanted {
        return Err(hipErrorInvalidDevice.because(format_args!(
            "the kernel is loaded on device {}, and the stream is of device {}",
            loaded.index(),
            wanted.index()
        )));
    }
    // SAFETY: passed on to the caller.
    add(stream, unsafe { launch.prepare(arguments) }.map_err(explain)?)
}

/// Records a copy or a fill.
pub(crate) fn transfer(stream: &Stream, request: api::transfer::Request) -> Result {
    add(stream, transfer::prepare(stream.device(), request)?)
}

/// Records a call to the host.
pub(crate) fn call(stream: &Stream, parameters: hipHostNodeParams) -> Result {
    add(stream, nodes::host(parameters)?)
}

/// Records waits for words, and writes of them.
pub(crate) fn batch(stream: &Stream, operations: &[BatchOperation], mask: u64) -> Result {
    add(stream, nodes::batch(stream.device(), hipCtx_t(0), operations, mask)?)
}

/// Records signals of external semaphores, or waits for them.
///
/// # Safety
///
/// Each array is null, or is as long as the count says.
pub(crate) unsafe fn semaphores(
    stream: &Stream,
    are_waits: bool,
    lists: hipExternalSemaphoreSignalNodeParams,
) -> Result {
    // SAFETY: passed on to the caller.
    add(stream, unsafe { super::semaphores::make(are_waits, Some(&lists)) }?)
}

/// Records an allocation of `device`'s memory that `peers` may use too, and gives its address.
pub(crate) fn allocate(
    stream: &Stream,
    device: &Device,
    peers: &[Device],
    bytes: usize,
) -> Result<GpuAddress> {
    let location = |device: &Device| hipMemLocation {
        r#type: hipMemLocationTypeDevice,
        id: device.index() as c_int,
    };
    let access =
        |peer| hipMemAccessDesc { location: location(peer), flags: hipMemAccessFlagsProtReadWrite };
    let properties = hipMemPoolProps {
        allocType: hipMemAllocationTypePinned,
        location: location(device),
        ..FromZeros::new_zeroed()
    };
    let access = peers.iter().map(access).collect();
    let request = Request { properties, access, given_access: None, bytes };
    let mut placed = GpuAddress::NULL;
    add_with(stream, |body, after| {
        let work;
        (work, placed) = request.place(body, after)?;
        Ok(work)
    })?;
    Ok(placed)
}

/// Records the freeing of a graph's allocation.
pub(crate) fn free(stream: &Stream, address: GpuAddress) -> Result {
    add_with(stream, |body, _| allocation::free(body, address))
}

/// Records a node that records an event.
pub(crate) fn record_node(stream: &Stream, event: hipEvent_t) -> Result {
    add(stream, nodes::record(event)?)
}

/// Records a node that waits for an event.
pub(crate) fn wait_node(stream: &Stream, event: hipEvent_t) -> Result {
    add(stream, nodes::wait(event)?)
}

/// What an event stands for when a captured stream records it: no work, but that stream's last nodes.
#[derive(Clone)]
pub(crate) struct Mark {
    capture: u64,
    tips: std::sync::Arc<Vec<hipGraphNode_t>>,
}

impl Mark {
    pub fn of(stream: &Stream) -> Result<Self> {
        let mut captures = state::all();
        let capture = captures.active(stream)?;
        Ok(Self {
            capture: capture.id,
            tips: fallible::to_vec(capture.member(stream).tips.list())?.into(),
        })
    }

    /// The host cannot wait for nodes, nor time them.
    pub fn refuse_host(&self) -> Result {
        if state::any().is_some_and(|mut all| all.invalidate(|it| it.id == self.capture)) {
            return Err(hipErrorCapturedEvent
                .because("the event was recorded in a stream that is still being captured"));
        }
        Ok(())
    }

    /// Makes a stream follow the nodes, which forks it or joins it. Returns false if their capture
    /// has ended.
    pub fn hold(self, stream: &Stream) -> Result<bool> {
        let mut captures = state::all();
        if !captures.by_id.contains_key(&self.capture) {
            return Ok(false);
        }
        let own = captures.of(stream).map_or(self.capture, |capture| capture.id);
        let refusal = if is_null(stream)? {
            hipErrorStreamCaptureImplicit.because("the null stream cannot join a capture")
        } else if own != self.capture {
            hipErrorStreamCaptureMerge.because("the event and the stream are in different captures")
        } else {
            captures.join(own, stream).tips.add(&self.tips)?;
            return captures.active(stream).map(|_| true);
        };
        captures.invalidate(|capture| [own, self.capture].contains(&capture.id));
        Err(refusal)
    }
}

/// A captured stream waits for work from outside. That is no part of the graph.
pub(crate) fn wait_outside(stream: &Stream, event: Option<rt_core::Event>) -> Result {
    state::all().active(stream)?.member(stream).waits.extend(event);
    Ok(())
}

fn is_null(stream: &Stream) -> Result<bool> {
    Ok(process()?.null_streams[stream.device().index()].id() == stream.id())
}

fn unsupported(cause: &str) -> Result {
    Err(hipErrorStreamCaptureUnsupported
        .because(format_args!("{cause}, so the capture is invalidated")))
}

/// Refuses a call that is unsafe during a capture, unless the modes allow it (B48).
#[inline(always)]
pub(crate) fn forbid() -> Result {
    state::any().map_or(Ok(()), forbid_among)
}

#[cold]
fn forbid_among(mut captures: std::sync::MutexGuard<state::Captures>) -> Result {
    let (mode, thread) = (thread::capture_mode(), thread::serial());
    let objects = |capture: &Capture| {
        let is_own = capture.thread == thread && capture.mode != hipStreamCaptureModeRelaxed;
        let both_global = [mode, capture.mode] == [hipStreamCaptureModeGlobal; 2];
        mode != hipStreamCaptureModeRelaxed && (is_own || both_global)
    };
    match captures.invalidate(objects) {
        true => unsupported(
            "this call is unsafe while a stream is captured in a mode other than relaxed",
        ),
        false => Ok(()),
    }
}

/// Refuses to wait for a device that has a captured stream.
pub(crate) fn forbid_device_wait(device: &Device) -> Result {
    match state::any().is_some_and(|mut all| all.invalidate(|it| it.uses_device(device.index()))) {
        true => unsupported("a stream of the device is being captured"),
        false => Ok(()),
    }
}

/// Refuses a call that cannot be recorded, if the stream is being captured (B47, B49).
pub(crate) fn forbid_on(stream: &Stream) -> Result {
    if !stream.is_capturing() {
        return Ok(());
    }
    state::all().active(stream)?.invalidate();
    unsupported("the stream is being captured and this call cannot be recorded")
}

/// Refuses to let the host wait for a stream or ask about it, where a capture forbids that.
pub(crate) fn forbid_stream_wait(stream: &Stream) -> Result {
    forbid_on(stream)?;
    if is_null(stream)? { Ok(()) } else { forbid() }
}

/// Whether a stream is being captured into a graph.
pub(super) fn is_building(graph: hipGraph_t) -> bool {
    state::any().is_some_and(|all| all.by_id.values().any(|capture| capture.handle == graph))
}

/// Ends the captures that match, with no result.
fn abandon(matches: impl Fn(&Capture) -> bool) {
    let Some(mut captures) = state::any() else { return };
    let ids: Vec<_> = captures.by_id.values().filter(|it| matches(it)).map(|it| it.id).collect();
    let _ended: Vec<_> = ids.into_iter().filter_map(|id| captures.end(id)).collect();
    drop(captures);
}

/// A capture ends with the stream that began it.
pub(crate) fn forget(stream: &Stream) {
    if stream.is_capturing() {
        abandon(|capture| capture.origin == stream.id());
    }
}

/// Ends the captures of a device that is being reset.
pub(crate) fn reset(device: &Device) {
    abandon(|capture| capture.uses_device(device.index()));
}
