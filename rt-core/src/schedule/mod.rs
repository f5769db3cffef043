//! Scheduling: policies that decide when work reaches the GPU, and observers that hear of it.
//!
//! A [`Policy`] is shown each piece of [`Work`] before it is published, and releases it when it
//! sees fit. It cannot break the order of a stream or an event: it is offered only work whose
//! dependencies have been released. It orders the work of one process, and no other's.
//!
//! ```
//! use rt_core::schedule::{Gpu, Policy, Scheduler};
//!
//! /// One piece of work at a time, newest first.
//! struct Stack;
//!
//! impl Policy for Stack {
//!     fn decide(&mut self, gpu: &mut dyn Gpu) {
//!         if let (0, Some(newest)) = (gpu.in_flight(), gpu.ready().last()) {
//!             gpu.release(newest.id);
//!         }
//!     }
//! }
//!
//! let runtime = rt_core::Runtime::new(sim_device::SimHost::default())?;
//! runtime.schedule(Scheduler::new("stack", "", |_| Ok(Stack))?)?;
//! let stream = runtime.device(0)?.stream();
//! assert_eq!(stream.download(&stream.upload(&[1, 2, 3])?)?, [1, 2, 3]);
//! # Ok::<(), rt_core::Error>(())
//! ```
//!
//! On a host with no [`spawn`](crate::Options::spawn), held work moves on only inside later
//! submissions, waits, queries and [`Runtime::poll`].

mod common;
mod copy;
mod gate;
mod keys;
mod lane;
pub mod plugin;
mod policies;
mod policy;
mod scheduler;
mod station;
mod supervisor;
mod vigil;
mod work;

pub(crate) use gate::{Gate, Job, Jobs, Port};
pub use keys::{Keys, PerStream};
pub use kfd::QueueKind;
pub use policy::{Gpu, Observer, Place, Policy};
pub use scheduler::Scheduler;
pub use work::{KernelInfo, Kind, QueueId, Ran, StreamInfo, Work};

use crate::{Error, Result, Runtime};
use alloc::sync::Arc;
use supervisor::Supervisor;

impl Runtime {
    /// Puts all later work under a policy. A runtime takes one, before any GPU is in use.
    pub fn schedule(&self, scheduler: Scheduler) -> Result<()> {
        if scheduler.is_direct() { Ok(()) } else { self.supervise()?.schedule(scheduler) }
    }

    /// Tells `observer` of all work and packets. It must come before any GPU is in use.
    pub fn observe(&self, observer: Arc<dyn Observer>) -> Result<()> {
        self.supervise().map(|gate| gate.observe(observer))
    }

    /// Tells observers and the policy of the work that has ended, and publishes what can then go.
    /// It never waits for a GPU, and runs no callback.
    pub fn flush_scheduling(&self) {
        self.gate().inspect(|gate| gate.serve(self));
    }

    /// Only this names the supervisor, so a program that never calls it does not link that.
    fn supervise(&self) -> Result<&Arc<dyn Gate>> {
        if self.0.system.get().is_some() {
            return Err(Error::Invalid("a policy or an observer must come before any GPU is used"));
        }
        Ok(self.0.gate.call_once(|| Arc::new(Supervisor::new(self))))
    }
}
