//! Signals for packets that need one each, with no pool to take them from.

use super::PACKETS;
use crate::{Device, Result, signal::SignalAt};
use amdgpu_pm4::queue::AmdSignal;
use kfd::{Buffer, Placement};

/// A signal for each slot of an AQL ring, which is free whenever that slot is.
pub(crate) struct SlotSignals(Buffer);

impl SlotSignals {
    /// Each raises `event` as it completes.
    pub fn new(device: &Device, event: Option<&kfd::Event>) -> Result<Self> {
        let bytes = PACKETS as usize * size_of::<AmdSignal>();
        let signals = Self(Buffer::new(device.gpu()?, Placement::UncachedHost.data(), bytes)?);
        (0..PACKETS).for_each(|position| signals.at(position).reset(0, event));
        Ok(signals)
    }

    #[inline(always)]
    fn at(&self, position: u64) -> SignalAt<'_> {
        SignalAt(&self.0, (position % PACKETS) as usize * size_of::<AmdSignal>())
    }

    /// Arms the signal of the packet at `position`, for which the ring has room.
    #[inline(always)]
    pub fn arm(&self, position: u64) -> SignalAt<'_> {
        let signal = self.at(position);
        signal.arm();
        signal
    }
}
