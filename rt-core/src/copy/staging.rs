//! The pinned buffers through which copies pass when no GPU maps both of their ends.
//!
//! A buffer goes back to the pool as soon as its work is published, with a marker that tells when
//! it is free. A stream never waits for another's buffer, since that stream may be waiting for it.

use crate::{Result, Stream, queue::Marker};
use alloc::{sync::Arc, vec::Vec};
use amdgpu_pm4::GpuAddress;
use core::mem::ManuallyDrop;
use kfd::{Buffer, Host, Mutex, Placement};

/// Long enough to hide the markers around its copy, and short enough for the CPU's cache.
pub(super) const STAGE_BYTES: usize = 1 << 20;
/// How far a stream's caller can run ahead of it. AMD's runtime stages as much (clr: `stagedXferSize_`).
const STAGES_PER_STREAM: usize = 4;
/// Past this, a device gets another only for a stream that has finished its earlier work.
const STAGES_PER_DEVICE: usize = 32;

struct Slot {
    buffer: Arc<Buffer>,
    /// The device that it was allocated near.
    device: usize,
    /// The stream that had it last, and the end of the work that it was used for.
    stream: u64,
    busy_until: Option<Arc<Marker>>,
}

impl Slot {
    fn is_free(&self) -> bool {
        self.busy_until.as_ref().is_none_or(|marker| marker.signal.is_done())
    }
}

/// The buffers that no call holds, in the order in which they came back.
pub(crate) struct Staging(Mutex<Vec<Slot>>);

impl Staging {
    pub fn new(host: &Arc<dyn Host>) -> Self {
        Self(Mutex::new(host, Vec::new()))
    }

    /// Gives the free buffers back to the driver.
    pub fn trim(&self) {
        let free: Vec<_> = self.0.lock().extract_if(.., |slot| slot.is_free()).collect();
        drop(free);
    }

    /// A free buffer, or else the stream's oldest if it may have no more, or else a new one.
    fn take(&self, stream: &Stream) -> Result<Slot> {
        let (device, mut slots) = (stream.device(), self.0.lock());
        let is_near = |slot: &Slot| slot.device == device.index();
        if let Some(free) = slots.iter().rposition(|slot| is_near(slot) && slot.is_free()) {
            return Ok(slots.remove(free));
        }
        let is_crowded = slots.iter().filter(|slot| is_near(slot)).count() >= STAGES_PER_DEVICE;
        let mut own = (0..slots.len()).filter(|&index| slots[index].stream == stream.id());
        if let Some(oldest) = own.next()
            && (is_crowded || 1 + own.count() >= STAGES_PER_STREAM)
        {
            return Ok(slots.remove(oldest));
        }
        drop(slots);
        if is_crowded {
            stream.synchronize()?;
        }
        let buffer = device.allocate_portable(Placement::Host.data(), STAGE_BYTES)?;
        Ok(Slot { buffer, device: device.index(), stream: stream.id(), busy_until: None })
    }
}

/// A buffer that a call holds. Once dropped, it is in use until the work so far of `user` ends.
pub(super) struct Stage<'a> {
    slot: ManuallyDrop<Slot>,
    pub user: &'a Stream,
}

impl<'a> Stage<'a> {
    /// Borrows a buffer on the account of `stream`. If it is still in use, `wait` is given the end
    /// of that, and holds back whoever is to use it first.
    pub fn borrow(
        stream: &'a Stream,
        wait: impl FnOnce(&Arc<Marker>) -> Result<()>,
    ) -> Result<Self> {
        // A captured stream could not tell when the buffer is free again.
        stream.check_capture()?;
        let staging = &stream.device().runtime().0.staging;
        let slot = staging.take(stream)?;
        if let Some(marker) = slot.busy_until.as_ref().filter(|_| !slot.is_free())
            && let Err(error) = wait(marker)
        {
            staging.0.lock().push(slot);
            return Err(error);
        }
        Ok(Self { slot: ManuallyDrop::new(Slot { stream: stream.id(), ..slot }), user: stream })
    }

    /// Borrows a buffer that the CPU may use at once.
    pub fn for_cpu(stream: &'a Stream) -> Result<Self> {
        Self::borrow(stream, |marker| stream.device().runtime().wait_for(&marker.signal))
    }

    /// Where it is, for the CPU and for every GPU.
    pub fn address(&self) -> GpuAddress {
        self.slot.buffer.address()
    }
}

impl Drop for Stage<'_> {
    fn drop(&mut self) {
        // If the end of its work cannot be known, the buffer is never used again.
        let Ok(end) = self.user.tail() else { return };
        // SAFETY: this is the last use of the field.
        let slot = unsafe { ManuallyDrop::take(&mut self.slot) };
        let busy_until = end.map(|event| event.marker().clone()).or(slot.busy_until);
        self.user.device().runtime().0.staging.0.lock().push(Slot { busy_until, ..slot });
    }
}
