//! What the rest of the runtime knows of scheduling.
//!
//! With a policy or an observer, every AQL packet of a stream goes through the gate on its way to
//! the ring. It has its position and its arguments by then, so a marker behind held work is held
//! with it, and events and waits need nothing more. No kernel is [plain](crate::module::Plan), so a
//! steady launch has no test for any of this.
//!
//! The gate's lock comes after those of streams, queues and copy engines, and before memory's.

use super::{Observer, QueueId, QueueKind, Scheduler};
use crate::{
    Device, Result, Runtime, Shape, Stream,
    code::CodeObject,
    copy::Transfer,
    queue::{AqlQueue, Purpose},
    stream::Turn,
    wait::Interrupt,
};
use alloc::sync::Arc;
use amdgpu_pm4::{GpuAddress, aql::Slot, pm4::IndirectBuffer};
use core::time::Duration;

/// A piece of work, as its submitter describes it.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub stream: &'a Stream,
    /// Its code object, its index there and its shape.
    pub kernel: Option<(&'a Arc<CodeObject>, usize, &'a Shape)>,
    /// Its addresses are the GPU's.
    pub transfer: Option<&'a Transfer>,
    /// The queue that runs it, between the two packets of a handover.
    pub engine: Option<QueueId>,
    pub in_graph: bool,
}

impl<'a> Job<'a> {
    pub fn on(stream: &'a Stream) -> Self {
        Self { stream, kernel: None, transfer: None, engine: None, in_graph: false }
    }

    /// Lets a policy choose the queue. The stream must not be locked.
    #[inline]
    pub fn place(&self) -> Result<()> {
        self.stream.device().runtime().gate().map_or(Ok(()), |gate| gate.place(self))
    }
}

/// Gives the job that starts with the nth of some packets.
pub(crate) type Jobs<'a, 'b> = &'a dyn Fn(usize) -> Option<Job<'b>>;

pub(crate) trait Gate: Send + Sync {
    fn schedule(&self, scheduler: Scheduler) -> Result<()>;

    fn observe(&self, observer: Arc<dyn Observer>);

    /// Numbers a new queue.
    fn enrol(&self, device: usize, kind: QueueKind) -> QueueId;

    /// Takes over the publishing of a new, empty queue of the pool.
    fn adopt(
        &self,
        device: &Device,
        queue: QueueId,
        hardware: &Arc<AqlQueue>,
        purpose: &Purpose,
    ) -> Result<()>;

    /// Has a PM4 queue follow the settings of the AQL queue that it serves.
    fn accompany(&self, queue: QueueId, companion: &Arc<kfd::Queue>);

    fn place(&self, job: &Job) -> Result<()>;

    /// Takes a queue's next packets, and publishes them now or later.
    ///
    /// # Safety
    ///
    /// The ring has room, and all that they name stays valid until they complete.
    unsafe fn push(&self, queue: QueueId, first: Slot, rest: &[Slot], jobs: Jobs);

    /// Notes a signal that the next packets await, and that no packet so far completes.
    fn expect(&self, signal: GpuAddress);

    /// Gives a copy to an engine, or returns false if none can take it.
    ///
    /// # Safety
    ///
    /// The ring has room for a handover, and both ranges stay valid until the copy completes.
    unsafe fn copy(&self, stream: &Stream, turn: &mut Turn, copy: &Transfer) -> Result<bool>;

    /// Notes words that are being published to a queue that it has not adopted.
    fn log(&self, queue: QueueId, index: u64, words: &[u32]);

    /// # Safety
    ///
    /// The CPU can read the buffer, and nothing writes it meanwhile.
    unsafe fn log_indirect(&self, queue: QueueId, buffer: IndirectBuffer);

    /// Acts on completions and timers.
    fn serve(&self, runtime: &Runtime);

    /// Notes that the program is waiting for a GPU, or polling one.
    fn awaited(&self, runtime: &Runtime);

    /// Calls `sleep` with at most `nap`: less if the gate has something to do sooner.
    fn sleep(
        &self,
        runtime: &Runtime,
        interrupt: Interrupt,
        nap: Duration,
        sleep: &dyn Fn(Duration),
    );
}

/// A hardware queue's connection to the gate.
pub(crate) struct Port {
    pub gate: Arc<dyn Gate>,
    pub queue: QueueId,
}

impl Port {
    /// For a new queue, if the runtime has a gate.
    pub fn open(device: &Device, kind: QueueKind) -> Option<Self> {
        let gate = device.runtime().gate()?.clone();
        Some(Self { queue: gate.enrol(device.index(), kind), gate })
    }
}
