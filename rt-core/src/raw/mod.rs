//! Hardware queues that the caller drives, packet by packet.
//!
//! A [`Queue`] takes the packets of its [`Kind`]: those of [`aql`], [`pm4`] or [`sdma`], and three
//! that suit each GPU by themselves: [`Acquire`], [`Release`] and [`Launch`].
//!
//! ```
//! use rt_core::raw::{Acquire, Queue, Release, Sdma, Signal, sdma};
//!
//! # let device = rt_core::Runtime::new(sim_device::SimHost::default())?.device(0)?;
//! let (mut from, to) = (device.alloc_pinned::<u8>(5)?, device.alloc_pinned::<u8>(5)?);
//! from.copy_from_slice(b"hello");
//! let done = Signal::new(&device)?;
//!
//! let mut queue = Queue::<Sdma>::new(&device)?;
//! let copy = sdma::CopyLinear { dst: to.address(), src: from.address(), bytes: 5 };
//! queue.push(Acquire)?.push(copy)?.push(Release(&done))?;
//! // SAFETY: the buffers and the signal are left alone until the wait is over.
//! unsafe { queue.publish() }?;
//! queue.wait(&done)?;
//! assert_eq!(&*to, b"hello");
//! # Ok::<(), rt_core::Error>(())
//! ```
//!
//! Streams know nothing of these queues: no `synchronize` waits for them, freeing memory does not,
//! and no scheduling policy sees their work.

mod kind;
mod launch;
mod packet;
mod queue;
mod signal;

pub use amdgpu_pm4::{AtomicOp, Compare, Family, aql, cache, pm4, sdma};
pub use kind::{Aql, Compute, Kind, Pm4, Sdma};
pub use launch::Launch;
pub use packet::{Acquire, Packet, Release};
pub use queue::Queue;
pub use signal::Signal;
