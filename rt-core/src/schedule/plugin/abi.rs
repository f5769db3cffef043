//! The types of `include/bellpull_scheduler.h`, which documents their fields.

use crate::{
    Priority, Shape,
    schedule::{KernelInfo, Kind, QueueId, QueueKind, StreamInfo, Work, work::Name},
};
use core::{
    ffi::{CStr, c_char, c_void},
    time::Duration,
};

/// It rises with every change to these types.
pub const VERSION: u32 = 1;

/// The name under which a plug-in exports its [`Descriptor`].
pub const SYMBOL: &CStr = c"bellpull_scheduler";

pub(super) const STAY: i64 = -1;
pub(super) const IDLE: i64 = -2;

// Each is in the order of C's numbers.
const KINDS: [Kind; 6] =
    [Kind::Kernel, Kind::Copy, Kind::Fill, Kind::Wait, Kind::Write, Kind::Graph];
const ENGINES: [QueueKind; 3] = [QueueKind::Aql, QueueKind::Pm4, QueueKind::Sdma];
pub(super) const PRIORITIES: [Priority; 3] = [Priority::Low, Priority::Normal, Priority::High];

pub(super) type State = *mut c_void;

/// What a plug-in exports: C's `bellpull_policy`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Descriptor {
    pub(super) version: u32,
    pub(super) name: *const c_char,
    pub(super) create: Option<unsafe extern "C" fn(*mut State, *const c_char) -> *const c_char>,
    pub(super) destroy: Option<unsafe extern "C" fn(State)>,
    pub(super) place: Option<unsafe extern "C" fn(State, *const RawWork, *mut RawGpu) -> i64>,
    pub(super) submitted: Option<unsafe extern "C" fn(State, *const RawWork, *mut RawGpu)>,
    pub(super) completed:
        Option<unsafe extern "C" fn(State, *const RawWork, u64, u64, *mut RawGpu)>,
    pub(super) decide: Option<unsafe extern "C" fn(State, *mut RawGpu)>,
}

// SAFETY: the name is a constant, and the header lets any thread call the functions.
unsafe impl Send for Descriptor {}
// SAFETY: as above.
unsafe impl Sync for Descriptor {}

#[repr(C)]
pub(super) struct RawGpu {
    pub device: u32,
    pub compute_units: u32,
    pub now_ns: u64,
    pub ready: unsafe extern "C" fn(*mut Self, *mut usize) -> *const RawWork,
    pub running: unsafe extern "C" fn(*mut Self, *mut usize) -> *const RawWork,
    pub in_flight: unsafe extern "C" fn(*mut Self) -> usize,
    pub release: unsafe extern "C" fn(*mut Self, u64) -> bool,
    pub wake_at: unsafe extern "C" fn(*mut Self, u64),
    pub set_suspended: unsafe extern "C" fn(*mut Self, u32, bool) -> bool,
    pub set_priority: unsafe extern "C" fn(*mut Self, u32, u32) -> bool,
    pub set_cu_mask: unsafe extern "C" fn(*mut Self, u32, *const u32, usize) -> bool,
}

#[repr(C)]
pub(super) struct RawWork {
    id: u64,
    name: *const c_char,
    kind: u32,
    queue: u32,
    engine_kind: u32,
    engine: u32,
    stream_id: u64,
    stream: u32,
    priority: u32,
    weight: u32,
    in_graph: bool,
    deadline_ns: u64,
    submitted_ns: u64,
    bytes: u64,
    grid: [u32; 3],
    block: [u32; 3],
    vgprs: u32,
    sgprs: u32,
    shared_bytes: u32,
    dynamic_shared_bytes: u32,
    private_bytes: u32,
}

const _: () = assert!(size_of::<RawWork>() == 128 && size_of::<RawGpu>() == 80);

pub(super) fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl RawWork {
    /// Its name is valid for as long as `work` is.
    pub fn new(work: &Work) -> Self {
        let of_kernel = |field: fn(&KernelInfo) -> u32| work.kernel.as_ref().map_or(0, field);
        let dimensions = work.kernel.as_ref().map(|kernel| kernel.shape.dimensions());
        let (grid, block, dynamic_shared_bytes) =
            dimensions.map_or(([0; 3], [0; 3], 0), |(grid, block, bytes)| (grid.0, block.0, bytes));
        Self {
            id: work.id,
            name: work.c_name().as_ptr(),
            kind: work.kind as u32,
            queue: work.queue.index,
            engine_kind: work.engine.kind as u32,
            engine: work.engine.index,
            stream_id: work.stream.id,
            stream: work.stream.number,
            priority: work.stream.priority as u32,
            weight: work.stream.weight,
            in_graph: work.in_graph,
            deadline_ns: work.stream.deadline.map_or(0, nanoseconds),
            submitted_ns: nanoseconds(work.submitted),
            bytes: work.bytes,
            grid,
            block,
            vgprs: of_kernel(|kernel| kernel.vgprs),
            sgprs: of_kernel(|kernel| kernel.sgprs),
            shared_bytes: of_kernel(|kernel| kernel.shared_bytes),
            dynamic_shared_bytes,
            private_bytes: of_kernel(|kernel| kernel.private_bytes),
        }
    }

    /// # Safety
    ///
    /// Its name is still valid.
    pub unsafe fn to_work(&self, device: u32) -> Work {
        let kernel = (self.block != [0; 3]).then(|| KernelInfo {
            // SAFETY: passed on to the caller.
            name: Name::Copied(unsafe { CStr::from_ptr(self.name) }.into()),
            shape: Shape::new(self.grid, self.block).with_shared_memory(self.dynamic_shared_bytes),
            vgprs: self.vgprs,
            sgprs: self.sgprs,
            shared_bytes: self.shared_bytes,
            private_bytes: self.private_bytes,
        });
        Work {
            id: self.id,
            device: device as usize,
            stream: StreamInfo {
                id: self.stream_id,
                number: self.stream,
                priority: PRIORITIES[self.priority as usize],
                weight: self.weight,
                deadline: (self.deadline_ns > 0).then(|| Duration::from_nanos(self.deadline_ns)),
            },
            kind: KINDS[self.kind as usize],
            kernel,
            bytes: self.bytes,
            ends: None,
            queue: QueueId::aql(device as usize, self.queue),
            engine: QueueId {
                device,
                kind: ENGINES[self.engine_kind as usize],
                index: self.engine,
            },
            in_graph: self.in_graph,
            is_internal: false,
            submitted: Duration::from_nanos(self.submitted_ns),
        }
    }
}
