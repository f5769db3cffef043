//! How work is described to policies and observers.

use super::{Job, QueueKind};
use crate::{
    Device, GpuAddress, Priority, Shape,
    code::CodeObject,
    copy::{Ends, Residence},
    memory::{Access, Place},
};
use alloc::sync::Arc;
use core::{ffi::CStr, fmt, time::Duration};

/// One kernel, copy or fill. Events, waits between streams and callbacks are not work: they pass
/// as soon as the work before them has.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Work {
    /// Counts from 1 in the order of submission, over all GPUs.
    pub id: u64,
    /// The index of its GPU.
    pub device: usize,
    /// The stream that it was submitted to.
    pub stream: StreamInfo,
    /// What it does.
    pub kind: Kind,
    /// The kernel that does it, if one does. Most copies and fills have one of the runtime's.
    pub kernel: Option<KernelInfo>,
    /// What it copies or fills.
    pub bytes: u64,
    /// Where that memory lies. All of the host's counts as pinned. A plug-in is not told.
    pub ends: Option<Ends>,
    /// The AQL queue that orders it.
    pub queue: QueueId,
    /// The queue that runs it: the same, or a copy engine's, or a graph's PM4 queue.
    pub engine: QueueId,
    /// Whether it is one of a graph's prebuilt packets.
    pub in_graph: bool,
    /// Whether it is the runtime's own, such as loading code. Policies never see that.
    pub is_internal: bool,
    /// When it was submitted, by the host's clock.
    pub submitted: Duration,
}

/// What a piece of [`Work`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Kind {
    /// Runs a program's kernel.
    Kernel,
    /// Copies memory.
    Copy,
    /// Fills memory.
    Fill,
    /// Waits for a word of memory to change.
    Wait,
    /// Writes a word of memory.
    Write,
    /// Runs a batch of a graph's kernels on a PM4 queue.
    Graph,
}

/// A stream, and what the scheduler's keys say of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StreamInfo {
    /// Its [id](crate::Stream::id).
    pub id: u64,
    /// Its [number](crate::Stream::number), by which keys name it.
    pub number: u32,
    /// The key `priority`, or else its own.
    pub priority: Priority,
    /// The key `weight`, or else 1.
    pub weight: u32,
    /// The key `deadline`: how soon after its submission work should end.
    pub deadline: Option<Duration>,
}

/// A kernel, its grid and its resources.
#[derive(Clone, Debug)]
pub struct KernelInfo {
    pub(super) name: Name,
    /// Its grid and blocks.
    pub shape: Shape,
    /// The vector registers of a thread.
    pub vgprs: u32,
    /// The scalar registers of a wave.
    pub sgprs: u32,
    /// The shared memory of a block, static and dynamic.
    pub shared_bytes: u32,
    /// The scratch of a thread.
    pub private_bytes: u32,
}

#[derive(Clone)]
pub(super) enum Name {
    Loaded(Arc<CodeObject>, usize),
    /// A plug-in's copy.
    Copied(Arc<CStr>),
}

/// One of the process's hardware queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueId {
    /// The index of its GPU.
    pub device: u32,
    /// The packets that it takes.
    pub kind: QueueKind,
    /// Counts the GPU's queues of that kind, in the order of their creation.
    pub index: u32,
}

/// When work ran, in ticks of its GPU's clock (K15).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ran {
    /// When it started.
    pub start: u64,
    /// When it ended.
    pub end: u64,
    /// The ticks in a millisecond.
    pub khz: u32,
}

impl Ran {
    /// From its start to its end, with any time for which it was preempted.
    pub fn duration(&self) -> Duration {
        self.time(self.end.saturating_sub(self.start))
    }

    /// The time that some ticks take.
    pub fn time(&self, ticks: u64) -> Duration {
        let nanoseconds = u128::from(ticks) * 1_000_000 / u128::from(self.khz.max(1));
        Duration::from_nanos(nanoseconds as u64)
    }
}

fn residence(device: &Device, address: GpuAddress) -> Residence {
    match device.locate(address, 1, Access::Read).map(|location| location.place) {
        Ok(Place::Local) => Residence::Device(device.index()),
        Ok(Place::Peer { owner, .. }) => Residence::Device(owner),
        _ => Residence::Pinned,
    }
}

impl Work {
    /// It has no id and no queue yet.
    pub(super) fn describe(job: &Job, now: Duration) -> Self {
        let (stream, device) = (job.stream, job.stream.device());
        let builtins = device.active().and_then(|active| active.builtins.get());
        let builtin = job.kernel.and_then(|(object, index, _)| {
            Arc::ptr_eq(object, &builtins?.wait_value.object).then(|| &object.kernels()[index])
        });
        let kind = match builtin.map(|kernel| kernel.name()) {
            Some("copy" | "copy_box") => Kind::Copy,
            Some("fill" | "fill_box") => Kind::Fill,
            Some("wait_value") => Kind::Wait,
            Some("write_value") => Kind::Write,
            _ if job.kernel.is_some() => Kind::Kernel,
            _ if job.in_graph => Kind::Graph,
            _ => Kind::Copy,
        };
        let kernel = job.kernel.map(|(object, index, &shape)| {
            let kernel = &object.kernels()[index];
            let stack = if kernel.uses_dynamic_stack { device.stack_limit() } else { 0 };
            KernelInfo {
                name: Name::Loaded(object.clone(), index),
                shape,
                vgprs: kernel.vgprs,
                sgprs: kernel.sgprs,
                shared_bytes: kernel.descriptor.group_segment_fixed_size + shape.shared_bytes,
                private_bytes: kernel.descriptor.private_segment_fixed_size.max(stack),
            }
        });
        let queue = QueueId::aql(device.index(), QueueId::UNPLACED);
        Self {
            id: 0,
            device: device.index(),
            stream: StreamInfo {
                id: stream.id(),
                number: stream.number(),
                priority: stream.options().priority,
                weight: 1,
                deadline: None,
            },
            kind,
            kernel,
            bytes: job.transfer.map_or(0, |transfer| transfer.bytes() as u64),
            ends: job.transfer.map(|transfer| Ends {
                dst: residence(device, transfer.destination()),
                src: transfer.source().map(|source| residence(device, source)),
            }),
            queue,
            engine: queue,
            in_graph: job.in_graph,
            is_internal: stream.is_internal() || (builtin.is_some() && kind == Kind::Kernel),
            submitted: now,
        }
    }

    /// The name of a program's kernel, or else of the kind, such as `copy`.
    pub fn name(&self) -> &str {
        self.c_name().to_str().unwrap_or_default()
    }

    pub(super) fn c_name(&self) -> &CStr {
        match self.kind {
            Kind::Kernel => self.kernel.as_ref().map_or(c"kernel", |kernel| kernel.name.get()),
            Kind::Copy => c"copy",
            Kind::Fill => c"fill",
            Kind::Wait => c"wait",
            Kind::Write => c"write",
            Kind::Graph => c"graph",
        }
    }
}

impl KernelInfo {
    /// Its name, which is mangled unless it was declared `extern "C"`.
    pub fn name(&self) -> &str {
        match &self.name {
            Name::Loaded(object, index) => object.kernels()[*index].name(),
            Name::Copied(name) => name.to_str().unwrap_or_default(),
        }
    }
}

impl Name {
    pub fn get(&self) -> &CStr {
        match self {
            Self::Loaded(object, index) => object.kernels()[*index].c_name(),
            Self::Copied(name) => name,
        }
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}

impl QueueId {
    /// The index of the queues of work that is [being placed](super::Policy::place).
    pub const UNPLACED: u32 = u32::MAX;

    pub(super) fn aql(device: usize, index: u32) -> Self {
        Self { device: device as u32, kind: QueueKind::Aql, index }
    }
}

impl fmt::Display for QueueId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            QueueKind::Aql => "AQL",
            QueueKind::Pm4 => "PM4",
            QueueKind::Sdma => "SDMA",
        };
        write!(f, "GPU {} {kind} queue {}", self.device, self.index)
    }
}
