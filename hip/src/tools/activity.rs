//! The records of kernels and copies that a tracer gets through its callback (B58). The protocol is
//! that of clr's activity.cpp and prof_protocol.h.

use super::roctracer;
use crate::{handles::lock, variables};
use allocator::NumberMap;
use core::{ffi::c_int, ptr};
use rt_core::{
    Runtime,
    copy::{Ends, Residence::Device},
    schedule::{Kind, Observer, Ran, Work},
    trace::Clocks,
};
use std::{
    ffi::CString,
    sync::{Arc, Mutex, OnceLock},
};

const ACTIVITY_DOMAIN_HIP_OPS: u32 = 2;
const OP_ID_DISPATCH: u32 = 0;
const OP_ID_COPY: u32 = 1;

/// `activity_record_t`.
#[repr(C)]
struct Record {
    domain: u32,
    /// What `hipGetCmdName` names.
    kind: u32,
    operation: u32,
    correlation_id: u64,
    begin_ns: u64,
    end_ns: u64,
    /// The driver's node.
    device_id: c_int,
    queue_id: u64,
    kernel_name_or_bytes: usize,
}

struct Activity {
    nodes: Vec<u32>,
    state: Mutex<State>,
}

struct State {
    /// The call that submitted each piece of work that the tracer wants, by the work's id.
    correlations: NumberMap<u64, u64>,
    clocks: Clocks,
}

/// Set once the runtime is observed, which is for good.
static OBSERVED: OnceLock<Runtime> = OnceLock::new();

/// Starts the records, if there is a tracer or one is expected. It fails if a GPU is in use already.
pub fn observe(runtime: &Runtime) -> rt_core::Result<()> {
    static STARTING: Mutex<()> = Mutex::new(());
    let _alone = lock(&STARTING);
    let is_wanted = roctracer::is_on() || variables::is_on("BELLPULL_TRACER");
    if is_wanted && OBSERVED.get().is_none() {
        let state = State { correlations: NumberMap::default(), clocks: Clocks::new(runtime) };
        let nodes = runtime.devices().map(|device| device.node().index).collect();
        runtime.observe(Arc::new(Activity { nodes, state: Mutex::new(state) }))?;
        _ = OBSERVED.set(runtime.clone());
    }
    Ok(())
}

/// Gives the tracer the work that has ended. Tracers expect that of a call that has waited.
pub fn catch_up() {
    OBSERVED
        .get()
        .filter(|_| !crate::process::is_forked())
        .inspect(|runtime| runtime.flush_scheduling());
}

/// The operation and the kind of work that tracers have a record for.
fn classify(work: &Work) -> Option<(u32, u32)> {
    Some(match (work.kind, work.ends) {
        _ if work.is_internal => return None,
        (Kind::Wait | Kind::Write, _) => return None,
        (Kind::Kernel, _) => (OP_ID_DISPATCH, 0x11f0),
        (Kind::Graph, _) => (OP_ID_DISPATCH, 0x11f1),
        (Kind::Fill, _) => (OP_ID_COPY, 0x1207),
        (Kind::Copy, Some(Ends { src: Some(Device(_)), dst: Device(_) }) | None) => {
            (OP_ID_COPY, 0x11f5)
        }
        (Kind::Copy, Some(Ends { dst: Device(_), .. })) => (OP_ID_COPY, 0x11f4),
        (Kind::Copy, _) => (OP_ID_COPY, 0x11f3),
    })
}

/// With no record, it asks whether the tracer wants one.
fn tell(operation: u32, record: Option<&mut Record>) -> bool {
    let record = record.map_or(ptr::null_mut(), ptr::from_mut);
    // SAFETY: the tracer vouches for its function.
    let call = |callback: roctracer::Callback| unsafe {
        callback(ACTIVITY_DOMAIN_HIP_OPS, operation, record.cast())
    };
    roctracer::callback().map(call) == Some(0)
}

impl Observer for Activity {
    fn submitted(&self, work: &Work) {
        if classify(work).is_some_and(|(operation, _)| tell(operation, None)) {
            lock(&self.state).correlations.insert(work.id, roctracer::correlation_id());
        }
    }

    fn completed(&self, work: &Work, ran: Ran) {
        let mut state = lock(&self.state);
        let (Some(correlation_id), Some((operation, kind))) =
            (state.correlations.remove(&work.id), classify(work))
        else {
            return;
        };
        let start = state.clocks.start_of(work.device, ran).unwrap_or_default().max(work.submitted);
        // The tracer may be slow, and launches take this lock.
        drop(state);
        let name = CString::new(work.name()).unwrap_or_default();
        let mut record = Record {
            domain: ACTIVITY_DOMAIN_HIP_OPS,
            kind,
            operation,
            correlation_id,
            begin_ns: start.as_nanos() as u64,
            end_ns: (start + ran.duration()).as_nanos() as u64,
            device_id: self.nodes[work.device] as c_int,
            queue_id: work.queue.index.into(),
            kernel_name_or_bytes: match operation {
                OP_ID_DISPATCH => name.as_ptr().expose_provenance(),
                _ => work.bytes as usize,
            },
        };
        tell(operation, Some(&mut record));
    }
}
