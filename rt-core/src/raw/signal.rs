//! Signals that the caller names in packets.

use crate::{Device, GpuAddress, Result, signal};

/// A word that goes from 1 to 0, which the host and every GPU can reach.
pub struct Signal(signal::Signal);

impl Signal {
    /// A signal whose value is 1.
    pub fn new(device: &Device) -> Result<Self> {
        device.activate()?;
        signal::Signal::new(device, None).map(Self)
    }

    /// How AQL packets name it, as a dependency or for their completion.
    pub fn handle(&self) -> GpuAddress {
        self.0.handle()
    }

    /// Where its value is, for PM4 and SDMA packets to poll or to clear.
    pub fn value_address(&self) -> GpuAddress {
        self.0.value_address()
    }

    /// Whether its value is 0.
    pub fn is_done(&self) -> bool {
        self.0.is_done()
    }

    /// Completes it from the host, which lets packets that wait for it go on.
    pub fn complete(&self) {
        self.0.complete();
    }

    /// Sets its value to 1 again. A packet that has yet to see it complete would wait for ever (Q14).
    pub fn rearm(&mut self) {
        self.0.rearm();
    }
}
