//! Copies and fills of any rank, as values.
//!
//! A [`Transfer`] says what is to move, and [`Stream::transfer`](crate::Stream::transfer) chooses
//! the CPU, a kernel or a copy engine to move it.
//!
//! ```
//! use rt_core::copy::{Extent, Pitched, Transfer};
//!
//! # let runtime = rt_core::Runtime::new(sim_device::SimHost::default())?;
//! let stream = runtime.device(0)?.stream();
//! let image = stream.upload(&[0u8; 4 * 3])?;
//! let window = Pitched::rows(image.address() + 5, 4);
//! // SAFETY: the memory is the GPU's, and the host does not use it.
//! unsafe { stream.transfer(&Transfer::fill_box(window, 7u8, Extent::new(2, 2, 1))?) }?;
//! assert_eq!(stream.download(&image)?, [0, 0, 0, 0, 0, 7, 7, 0, 0, 7, 7, 0]);
//! # Ok::<(), rt_core::Error>(())
//! ```

mod cpu;
mod kernel;
mod prepared;
mod route;
mod staged;
mod staging;
mod steady;
mod transfer;

pub(crate) use cpu::store_through_bar;
pub use prepared::Prepared;
pub use route::{Ends, Residence};
pub(crate) use route::{Mover, SMALL_BYTES};
pub(crate) use staging::Staging;
pub use transfer::{Extent, Pitched, Transfer};
