//! Hardware queues, which streams borrow.

mod hardware;
mod milestone;
pub(crate) mod pm4;
mod pool;
mod ring;
mod save_area;
pub(crate) mod scratch;
pub(crate) mod sdma;
mod slot_signals;
mod words;

pub(crate) use hardware::{AqlQueue, PACKETS};
pub(crate) use milestone::Milestone;
pub(crate) use pool::{Held, Lease, Purpose, Queues};
pub(crate) use ring::{Full, MAX_ARGUMENT_BYTES, Marker, Need, Ring};
pub(crate) use slot_signals::SlotSignals;
pub(crate) use words::WordQueue;

use crate::{
    Cause, Device, Result, callback::Callback, hostcall::Hostcalls, module::Hidden, schedule::Port,
    stream::Class,
};
use alloc::{collections::VecDeque, sync::Arc};
use amdgpu_pm4::GpuAddress;
use core::sync::atomic::Ordering::Relaxed;
use kfd::{Lazy, Mutex, QueueKind};
use scratch::Scratch;

/// An AQL queue with all that its kernels need. It has cache lines to itself.
#[repr(align(64))]
pub(crate) struct ComputeQueue {
    hardware: Arc<AqlQueue>,
    pub state: Mutex<QueueState>,
    hostcalls: Lazy<Hostcalls>,
}

/// What publishing work changes.
pub(crate) struct QueueState {
    /// First, with the ring, so that both queues are destroyed before the memory below is freed.
    pm4: pm4::Companion,
    pub ring: Ring,
    pub scratch: Scratch,
    /// The hidden arguments of the latest launch. Most never change.
    pub hidden: Hidden,
    /// The position after the last work from each class of stream.
    pub class_end: [u64; Class::COUNT],
    /// The position after the last packet that waits for the host or for a value, which may take for ever.
    pub blocked_until: u64,
    pub callbacks: VecDeque<Callback>,
    pub purpose: Purpose,
    /// Rises each time the queue is taken back from the streams that had it.
    epoch: u64,
}

impl QueueState {
    /// Notes that the next `packets` may wait for ever. It first ends the work so far with a marker,
    /// which streams that share the queue can follow from another. The ring needs room for that.
    pub fn block(&mut self, device: &Device, packets: u64) -> Result<()> {
        self.ring.covering(device, self.ring.position())?;
        self.blocked_until = self.ring.position() + packets;
        Ok(())
    }

    pub fn is_blocked(&mut self) -> bool {
        self.ring.retire();
        self.blocked_until > self.ring.completed()
    }
}

impl Device {
    /// How often the doorbells of its AQL queues have been rung. Each is a write across PCIe.
    pub fn doorbells_rung(&self) -> u64 {
        self.queues().map(|queue| queue.state.lock().ring.doorbells()).sum()
    }
}

impl ComputeQueue {
    fn new(device: &Device, purpose: &Purpose) -> Result<Self> {
        let hardware = Arc::new(AqlQueue::new(device, purpose.priority().for_driver())?);
        match purpose {
            Purpose::Masked(_, mask) => mask.apply_to(hardware.driver())?,
            // Even where grids meet through atomics, this has the scheduler run the queue alone.
            Purpose::Cooperative if device.node().num_gws > 0 => hardware.driver().take_gws()?,
            _ => {}
        }
        let mut state = QueueState {
            pm4: Default::default(),
            ring: Ring::new(device, hardware.clone())?,
            scratch: Scratch::default(),
            hidden: Hidden::new(device.gpu()?, hardware.descriptor()),
            class_end: [0; Class::COUNT],
            blocked_until: 0,
            callbacks: VecDeque::new(),
            purpose: purpose.clone(),
            epoch: 0,
        };
        if let Some(port) = Port::open(device, QueueKind::Aql) {
            port.gate.adopt(device, port.queue, &hardware, purpose)?;
            state.ring.port = Some(port);
        }
        let host = device.runtime().host();
        Ok(Self { hardware, state: Mutex::new(host, state), hostcalls: Lazy::new(host) })
    }

    /// Where its kernels call the host (H1).
    pub fn hostcall_buffer(&self, device: &Device) -> Result<GpuAddress> {
        Ok(self.hostcalls.get_or_make(|| Hostcalls::new(device))?.address())
    }

    /// Waits until the rings may have room. The queue must not be locked.
    #[cold]
    pub fn wait_for_room(&self, device: &Device, full: Full) -> Result<()> {
        match full {
            Full::Until(marker) => device.runtime().wait_for(&marker.signal),
            Full::UntilRead(index) => {
                device.runtime().wait_until(None, || self.hardware.read_index() >= index)
            }
        }
    }

    /// Answers the firmware and the queue's kernels, and says whether either needed it.
    pub fn serve(&self, device: &Device) -> core::result::Result<bool, Cause> {
        self.hardware.driver().mend();
        // An assertion's message comes before its trap.
        let called = self.hostcalls.get().map_or(Ok(false), |hostcalls| hostcalls.serve(device))?;
        self.hardware.error().map_or(Ok(()), Err)?;
        let stalled = self.hardware.stall().load(Relaxed) != 0;
        if stalled {
            let state = &mut *self.state.lock();
            state.scratch.serve(&self.hardware, state.ring.position())?;
        }
        Ok(called || stalled)
    }

    /// Frees the scratch that the queue keeps, if that is over `limit` bytes and the queue is known
    /// to be idle. A queue that is locked, perhaps by the caller, is not.
    pub fn reclaim_scratch(&self, limit: u64) -> Result<()> {
        let Some(mut state) = self.state.try_lock() else { return Ok(()) };
        if state.ring.is_idle() {
            state.scratch.reclaim(&self.hardware, limit)?;
        }
        Ok(())
    }

    /// The kernels of the packets around the read pointer, which is all that firmware shows of
    /// its progress. It may have passed the running kernel or lag behind it (Q13).
    pub fn kernels_in_flight(&self) -> impl Iterator<Item = GpuAddress> {
        const BEHIND: u64 = 2;
        const AHEAD: u64 = 16;
        let ring = &mut self.state.lock().ring;
        ring.retire();
        let first = self.hardware.read_index().saturating_sub(BEHIND).max(ring.completed());
        (first..self.hardware.write_index().min(first + BEHIND + AHEAD))
            .map(|index| self.hardware.peek(index).kernel_object)
    }
}
