//! Events: points in a stream.

use crate::{Device, Error, Result, queue::Marker};
use alloc::sync::Arc;

/// A point in a stream, from [`Stream::record`](crate::Stream::record).
///
/// ```
/// # let runtime = rt_core::Runtime::new(sim_device::SimHost::default())?;
/// let device = runtime.device(0)?;
/// let (stream, mut buffer) = (device.stream(), device.alloc::<u32>(1024)?);
/// let start = stream.record()?;
/// stream.fill(&mut buffer, 7)?;
/// let end = stream.record()?;
/// end.synchronize()?;
/// assert!(end.seconds_since(&start)? > 0.0);
/// # Ok::<(), rt_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Event {
    marker: Arc<Marker>,
    device: Device,
}

impl Event {
    pub(crate) fn new(device: Device, marker: Arc<Marker>) -> Self {
        Self { marker, device }
    }

    pub(crate) fn marker(&self) -> &Arc<Marker> {
        &self.marker
    }

    pub(crate) fn marker_mut(&mut self) -> &mut Arc<Marker> {
        &mut self.marker
    }

    /// The device of its stream.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Waits until the stream has reached it.
    pub fn synchronize(&self) -> Result<()> {
        let runtime = self.device.runtime();
        runtime.wait_for(&self.marker.signal)?;
        runtime.0.pools.after_wait(runtime);
        Ok(())
    }

    /// Whether the stream has reached it.
    pub fn is_complete(&self) -> Result<bool> {
        self.device.runtime().look()?;
        Ok(self.marker.signal.is_done())
    }

    /// The GPU's time from `start` to this event: negative if this came first. Both must be
    /// complete, and of one device.
    pub fn seconds_since(&self, start: &Self) -> Result<f64> {
        if self.device != start.device {
            return Err(Error::Invalid("the events were recorded on different devices"));
        }
        if !(start.is_complete()? && self.is_complete()?) {
            return Err(Error::NotReady);
        }
        let ticks = self.marker.signal.end_ticks().wrapping_sub(start.marker.signal.end_ticks());
        Ok(ticks as i64 as f64 / (f64::from(self.device.properties()?.wall_clock_khz) * 1e3))
    }
}
