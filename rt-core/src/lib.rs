//! A GPU runtime for AMD hardware that needs only the kernel driver.
//!
//! A [`Runtime`] finds the [`Device`]s. A device allocates [`Buffer`]s, loads [`Module`]s and
//! makes [`Stream`]s, which run [`Kernel`]s and copies in order. Everything releases itself, and
//! waits for the GPU first where it must. Only running GPU code is `unsafe`.
//!
//! ```
//! use rt_core::{Runtime, Shape};
//!
//! # let host = sim_device::SimHost::default();
//! # let image = include_bytes!("../../examples/kernels/saxpy.hipfb");
//! // `host` is `rt_core::Linux` for a real GPU, and `image` is what clang compiled.
//! let device = Runtime::new(host)?.device(0)?;
//! let stream = device.stream();
//! let x = stream.upload(&[1.0f32, 2.0, 3.0])?;
//! let mut y = stream.upload(&[10.0f32, 20.0, 30.0])?;
//!
//! // SAFETY: the module has no constructors, and saxpy touches only three elements of each.
//! unsafe {
//!     let saxpy = device.load(image)?.kernel("saxpy")?;
//!     stream.launch(&saxpy, Shape::covering(3, 256), (3u32, 2.0f32, &x, &mut y))?;
//! }
//! assert_eq!(stream.download(&y)?, [12.0, 24.0, 36.0]);
//! # Ok::<(), rt_core::Error>(())
//! ```
//!
//! The crate needs an allocator and a [`Host`], and starts no thread. Rule numbers such as Q12 are
//! those of the project's `docs/driver-contract.md`.

#![no_std]

extern crate alloc;

mod arguments;
mod callback;
pub mod code;
pub mod copy;
mod cu_mask;
mod device;
mod discovery;
mod error;
mod event;
mod failure;
mod generation;
pub mod graph;
mod hostcall;
pub mod ipc;
mod memory;
mod module;
pub mod pool;
mod properties;
mod queue;
pub mod raw;
mod runtime;
pub mod schedule;
mod settings;
mod shape;
mod shared_memory;
mod signal;
mod stream;
mod system;
pub mod texture;
pub mod trace;
mod visibility;
pub mod vmm;
mod wait;

pub use amdgpu_pm4::GpuAddress;
pub use arguments::{Argument, Arguments, ByValue, RawArguments};
pub use cu_mask::CuMask;
pub use device::Device;
pub use discovery::Unavailable;
pub use error::{Error, LaunchError, Result};
pub use event::Event;
pub use failure::{Cause, Failure};
#[cfg(feature = "linux")]
pub use kfd::Linux;
pub use kfd::{Host, topology::PeerLink};
pub use memory::{
    Advice, Advised, Allocation, Backing, Buffer, Home, MemoryClass, MemoryInfo, MemoryKind,
    Origin, PinnedBuffer, Plain,
};
pub use module::{Kernel, Module, Variable};
pub use properties::*;
pub use runtime::Runtime;
pub use settings::*;
pub use shape::{Dim3, Shape};
pub use stream::*;
