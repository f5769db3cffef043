//! A software AMD GPU, from the kernel driver down to the command processor and SDMA engine.
//!
//! It is modelled on Linux 6.12 and on what AMD's runtime expects of firmware, and it is stricter
//! than hardware: a client that breaks a [`Rule`] of the driver contract gets a [`Finding`].
//!
//! [`SimHost`] serves a runtime in this process. Other front ends build on [`Machine`].
//!
//! ```
//! use kfd::{Host, uapi::{GetVersionArgs, Ioctl}};
//!
//! let host = sim_device::SimHost::default();
//! let driver = host.open("/dev/kfd")?;
//! let mut version = GetVersionArgs::default();
//! // SAFETY: The argument has the request's type.
//! unsafe { host.ioctl(driver, GetVersionArgs::REQUEST, (&raw mut version).cast())? };
//! assert_eq!((version.major_version, version.minor_version), (1, 17));
//! # Ok::<(), kfd::Errno>(())
//! ```

mod chip;
mod client;
mod clock;
mod config;
mod defect;
mod driver;
mod engine;
mod finding;
mod harsh;
mod host;
mod journal;
mod machine;
mod memory;
pub mod timing;
mod topology;
mod trace;

pub use client::{Client, FileId, FileKind, OpenFile};
pub use config::{Config, ConfigError, GpuConfig, MAX_GPUS};
pub use defect::Defect;
pub use driver::{Faults, Injected, Usage};
pub use finding::{Finding, Rule, Verdict};
pub use host::{Calls, SimHost};
pub use machine::{Machine, Process, Reply, Wait};
pub use sim_isa::{Arch, AtomicWidth};
pub use trace::{DispatchRecord, QueueRecord, Record};
