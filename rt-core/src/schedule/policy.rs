//! What policies and observers implement, and what a policy can do.

use super::{QueueId, Ran, Work};
use crate::{GpuAddress, Priority};
use alloc::vec::Vec;
use core::time::Duration;

/// Decides when the work of one GPU is published. Each GPU has its own instance.
///
/// Calls come from any thread, one at a time, with locks held: they must not block or call the
/// runtime. A panic in one aborts the program.
#[allow(unused_variables)]
pub trait Policy: Send {
    /// Chooses the hardware queue for work that is about to be submitted, and so has no id or queue
    /// yet. A graph is asked about once for each batch.
    fn place(&mut self, work: &Work, gpu: &mut dyn Gpu) -> Place {
        Place::Stay
    }

    /// Hears of new work, which is held until it is [released](Gpu::release).
    fn submitted(&mut self, work: &Work, gpu: &mut dyn Gpu) {}

    /// Hears that work has ended.
    fn completed(&mut self, work: &Work, ran: Ran, gpu: &mut dyn Gpu) {}

    /// Releases what it will. It is called after submissions and completions, after a round in
    /// which it released work if more is ready, when a wait passes, when a queue stalls, and when
    /// the timer is due.
    fn decide(&mut self, gpu: &mut dyn Gpu);
}

/// Where a [`Policy`] wants work to go. Its stream moves there, and keeps its order.
///
/// Streams with a CU mask of their own, and cooperative launches, always stay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// The queue that its stream has, or else one from the pool.
    Stay,
    /// A queue with no work, if the pool has one or may grow.
    Idle,
    /// This queue, behind any other stream's work, unless a callback or a value blocks that.
    On(QueueId),
}

/// A GPU, as its [`Policy`] sees and steers it.
///
/// A queue is *stalled* while its running work waits for a value, or has made no progress for the
/// scheduler's `patience`. Such work may be waiting for what is held, so it is left out of all that
/// is shown here, and a window never deadlocks.
///
/// The methods that change a queue cost a system call, unless they change nothing. They return
/// whether the queue is now as asked.
pub trait Gpu {
    /// Its index among the runtime's devices.
    fn device(&self) -> usize;

    /// How many compute units it has.
    fn compute_units(&self) -> u32;

    /// The host's clock, when this round of calls began.
    fn now(&self) -> Duration;

    /// The held work that can be released, oldest first: the next of each queue, if all that it
    /// depends on has been released.
    fn ready(&self) -> Vec<Work>;

    /// The work that has been released and has not ended.
    fn running(&self) -> Vec<Work>;

    /// How much work is [`running`](Self::running).
    fn in_flight(&self) -> usize;

    /// Publishes the work with this id, and returns true, if it is [`ready`](Self::ready).
    fn release(&mut self, id: u64) -> bool;

    /// Sets the one timer, which calls [`Policy::decide`] once [`now`](Self::now) reaches `time`.
    fn wake_at(&mut self, time: Duration);

    /// Takes a queue off the GPU, which saves the waves that are running, or puts it back. Only a
    /// queue with unfinished work can be suspended, and it resumes if that turns out to have ended.
    /// A copy engine finishes a copy that it has begun.
    fn set_suspended(&mut self, queue: QueueId, suspended: bool) -> bool;

    /// Sets the priority that the GPU gives a queue. It stays with the queue, whichever stream has
    /// that.
    fn set_priority(&mut self, queue: QueueId, priority: Priority) -> bool;

    /// Confines a queue to the compute units whose bits are set, until the next call. Where units
    /// come in pairs, either bit enables both. The queues of cooperative launches, and of streams
    /// with their own mask, refuse. A mask under which no kernel could run fails the program.
    fn set_cu_mask(&mut self, queue: QueueId, mask: &[u32]) -> bool;
}

/// Hears of all work and packets, with or without a [`Policy`].
///
/// Calls come one at a time, with locks held: they must not call the runtime. A panic in one aborts
/// the program.
#[allow(unused_variables)]
pub trait Observer: Send + Sync {
    /// Called on the submitting thread, inside its call.
    fn submitted(&self, work: &Work) {}

    /// Called just before the work is published, with the host's time.
    fn released(&self, work: &Work, at: Duration) {}

    /// Called some time after the work has ended, and at the latest by the next
    /// [`Runtime::flush_scheduling`](crate::Runtime::flush_scheduling).
    fn completed(&self, work: &Work, ran: Ran) {}

    /// One AQL packet, or one submission of PM4 or SDMA packets, as it is published. `index` is its
    /// place, in the units of the queue's write pointer (Q10).
    fn packets(&self, queue: QueueId, index: u64, words: &[u32]) {}

    /// The PM4 packets of a graph's indirect buffer, after the submission that runs it.
    fn indirect(&self, queue: QueueId, address: GpuAddress, words: &[u32]) {}
}
