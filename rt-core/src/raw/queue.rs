//! Batches, doorbells and waits.

use super::{Compute, Kind, Packet, Signal, kind::RING_DWORDS};
use crate::{CuMask, Device, Error, Failure, Priority, Result};
use alloc::{sync::Arc, vec::Vec};

/// Half a ring fits when that is empty, wherever its end falls.
const MAX_BATCH_BYTES: usize = 4 * RING_DWORDS / 2;

/// A hardware queue, and the batch of packets that is being written for it.
///
/// Dropping it destroys the queue, with any work that has not run.
pub struct Queue<K> {
    hardware: K,
    batch: Vec<u32>,
    device: Device,
}

impl<K: Kind> Queue<K> {
    /// Creates a queue of normal priority.
    pub fn new(device: &Device) -> Result<Self> {
        device.runtime().check()?;
        device.activate()?;
        Ok(Self { hardware: K::new(device)?, batch: Vec::new(), device: device.clone() })
    }

    /// The GPU that it is on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Adds a packet to the batch, which holds 128 KiB. After an error the batch is as it was.
    pub fn push(&mut self, packet: impl Packet<K>) -> Result<&mut Self> {
        let before = self.batch.len();
        let mut pushed = packet.encode_to(&self.device, &mut self.batch);
        let size = size_of_val(&*self.batch);
        if size > MAX_BATCH_BYTES {
            pushed = Err(Error::TooLarge {
                what: "the batch's size in bytes",
                size,
                limit: MAX_BATCH_BYTES,
            });
        } else if !size.is_multiple_of(K::PACKET_UNIT) {
            pushed = Err(Error::Invalid("an AQL packet is 64 bytes long"));
        }
        if pushed.is_err() {
            self.batch.truncate(before);
        }
        pushed.map(|()| self)
    }

    /// Hands the batch to the GPU with one doorbell, and starts a new one. If the ring is full this
    /// waits, or fails if the queue is suspended. After an error the batch is as it was.
    ///
    /// # Safety
    ///
    /// Packets can write to any memory that the GPU maps. All that they name, signals and launches
    /// included, must stay valid, and what they write must be left alone, until they have completed
    /// or the queue is dropped.
    pub unsafe fn publish(&mut self) -> Result<()> {
        if self.batch.is_empty() {
            return Err(Error::Invalid("the batch has no packets"));
        }
        self.wait_until(|| self.hardware.has_room(self.batch.len()))?;
        self.check()?;
        // SAFETY: the ring has room, and the caller promises the rest.
        unsafe { self.hardware.publish(&self.batch) };
        self.batch.clear();
        Ok(())
    }

    /// Waits for a signal that this queue completes. It fails if the queue or the GPU does, or if
    /// the queue is suspended.
    pub fn wait(&self, signal: &Signal) -> Result<()> {
        self.wait_until(|| signal.is_done())
    }

    /// Takes it off the GPU, which saves the waves of a kernel that is running. It still takes
    /// batches.
    pub fn suspend(&mut self) -> Result<()> {
        Ok(self.hardware.driver().set_suspended(true)?)
    }

    /// Lets it go on from where it was suspended.
    pub fn resume(&mut self) -> Result<()> {
        Ok(self.hardware.driver().set_suspended(false)?)
    }

    /// Tells the GPU's scheduler how much to prefer it.
    pub fn set_priority(&mut self, priority: Priority) -> Result<()> {
        Ok(self.hardware.driver().set_priority(priority.for_driver())?)
    }

    fn wait_until(&self, done: impl Fn() -> bool) -> Result<()> {
        // Nothing can resume it while it is borrowed.
        let is_suspended = self.hardware.driver().is_suspended();
        let is_over = || done() || is_suspended || self.hardware.error().is_some();
        self.device.runtime().wait_until(None, is_over)?;
        if done() {
            return Ok(());
        }
        self.check()?;
        Err(Error::Invalid("the queue is suspended, so waiting for it would never end"))
    }

    /// A trap or a bad packet stops this queue alone.
    fn check(&self) -> Result<()> {
        let Some(cause) = self.hardware.error() else { return Ok(()) };
        self.device.runtime().await_page_fault(cause);
        self.device.runtime().check()?;
        let failure = Failure { device: self.device.index(), cause, kernels: Vec::new() };
        Err(Error::Failed(Arc::new(failure)))
    }
}

impl<K: Compute> Queue<K> {
    /// Confines its kernels to some compute units.
    pub fn set_cu_mask(&mut self, mask: &CuMask) -> Result<()> {
        mask.apply_to(self.hardware.driver())
    }
}
