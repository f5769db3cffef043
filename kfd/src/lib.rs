//! The amdkfd and amdgpu drivers, reached through one small host trait.
//!
//! A [`Host`] opens files, makes ioctls and maps memory. On that this crate builds the driver's
//! objects as values that release themselves: [`Buffer`]s, [`Event`]s and [`Queue`]s. It holds no
//! policy. Rule numbers such as K2 are those of the project's `docs/driver-contract.md`.
//!
//! ```
//! use kfd::{Buffer, Driver, Gpu, Host, Placement, RenderNode, topology};
//! use std::sync::Arc;
//!
//! # let host = sim_device::SimHost::default();
//! // With the `linux` feature, `kfd::Linux` is the real driver.
//! let host: Arc<dyn Host> = Arc::new(host);
//! let driver = Driver::open(&host)?;
//! let node = topology::gpus(&*host).remove(0)?;
//! let gpu = Gpu::acquire(&driver, &node, &RenderNode::open(&driver, &node)?)?;
//! let buffer = Buffer::new(&gpu, Placement::Vram.data(), 100)?;
//! assert_eq!(buffer.size(), kfd::PAGE_SIZE);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![no_std]

extern crate alloc;

mod addresses;
mod buffer;
pub mod dmabuf;
mod driver;
mod errno;
mod error;
mod event;
mod gpu;
mod host;
#[cfg(feature = "linux")]
mod linux;
mod lock;
mod placement;
mod queue;
pub mod svm;
mod sync_object;
pub mod topology;
pub mod uapi;
pub mod vmm;

pub use addresses::LARGE_PAGE_SIZE;
pub use buffer::Buffer;
pub use driver::{Driver, KFD_PATH, Version};
pub use errno::Errno;
pub use error::{Error, Result};
pub use event::{Event, Events, Exception, MAX_WAITED, Watch};
pub use gpu::{Gpu, RenderNode};
pub use host::{Fd, Host, PAGE_SIZE};
#[cfg(feature = "linux")]
pub use linux::Linux;
pub use lock::{Lazy, Mutex, MutexGuard};
pub use placement::{BufferKind, Placement};
pub use queue::{Queue, QueueKind, QueueMemory, SaveArea};
pub use sync_object::SyncObject;
