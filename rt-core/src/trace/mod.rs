//! Records of what the GPUs did: a [`Timeline`] in Chrome's trace format, which Perfetto opens, and a
//! [`PacketLog`].
//!
//! Both are [observers](crate::schedule::Observer), so they are attached before any GPU is used, and
//! a runtime without them pays nothing. They hand each piece of text to the host as it is made.
//!
//! ```
//! use rt_core::trace::{HEAD, TAIL, Timeline};
//! use std::sync::mpsc;
//!
//! # let runtime = rt_core::Runtime::new(sim_device::SimHost::default())?;
//! let (sender, events) = mpsc::channel();
//! let timeline = Timeline::attach(&runtime, move |event: &str| _ = sender.send(event.to_owned()))?;
//!
//! let device = runtime.device(0)?;
//! let (stream, mut buffer) = (device.stream(), device.alloc::<u32>(1024)?);
//! stream.fill(&mut buffer, 7)?;
//! stream.synchronize()?;
//!
//! timeline.finish();
//! let json = format!("{HEAD}{}{TAIL}", Vec::from_iter(events.try_iter()).join(",\n"));
//! assert!(json.contains(r#""cat":"fill""#));
//! # Ok::<(), rt_core::Error>(())
//! ```

mod clocks;
mod event;
mod packets;
mod timeline;
mod tracks;

pub use clocks::Clocks;
pub use event::{Event, HEAD, TAIL, Track};
pub use packets::PacketLog;
pub use timeline::{Sink, Timeline};
