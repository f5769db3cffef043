//! Sharing memory and events between processes.
//!
//! Memory travels as a dma-buf (M12), and an event lives in host pages that the processes share.
//! Passing the descriptors and mapping the pages is the caller's job.
//!
//! ```
//! # let runtime = rt_core::Runtime::new(sim_device::SimHost::default())?;
//! let device = runtime.device(0)?;
//! let stream = device.stream();
//! let primes = stream.upload(&[2u8, 3, 5, 7])?;
//! let export = runtime.export(primes.address())?;
//!
//! // In the process that has been sent the descriptor and the extent:
//! let import = device.import(export.dmabuf.as_raw(), export.extent)?;
//! let mut seen = [0u8; 4];
//! // SAFETY: both sides have four bytes.
//! unsafe { stream.copy_and_wait(seen.as_mut_ptr(), import.address().get() as _, 4) }?;
//! assert_eq!(seen, [2, 3, 5, 7]);
//! # Ok::<(), rt_core::Error>(())
//! ```

mod event;
mod lanes;
mod memory;
mod pool;
mod semaphore;

pub use crate::callback::Hold;
pub use event::{EventPage, Record, SharedEvent, SharedPages};
pub use kfd::{Fd, dmabuf::DmaBuf};
pub use memory::{Export, Extent, Import};
pub use semaphore::{Semaphore, SemaphoreKind};
