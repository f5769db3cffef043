//! AQL, PM4 and SDMA packets for AMD GPUs, encoded and decoded.
//!
//! This crate turns values into words and back. It does no I/O and never allocates. An encoder
//! refuses a value that does not fit its field, where a C bit-field would truncate it.
//!
//! ```
//! use amdgpu_pm4::{Family, GpuAddress, sdma};
//!
//! let copy = sdma::CopyLinear {
//!     dst: GpuAddress::new(0x7f00_0000_2000),
//!     src: GpuAddress::new(0x7f00_0000_1000),
//!     bytes: 4096,
//! };
//! let words = copy.encode()?;
//! assert_eq!(words, [1, 4095, 0, 0x1000, 0x7f00, 0x2000, 0x7f00]);
//! assert_eq!(sdma::Packet::decode(&words, Family::Gfx11)?, (sdma::Packet::CopyLinear(copy), 7));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![no_std]
#![forbid(unsafe_code)]

mod address;
pub mod aql;
mod atomic;
pub mod cache;
mod compare;
pub mod descriptor;
mod error;
mod field;
pub mod image;
pub mod pm4;
pub mod queue;
pub mod scratch;
pub mod sdma;

pub use address::GpuAddress;
pub use atomic::AtomicOp;
pub use compare::Compare;
pub use error::{DecodeError, EncodeError};

/// A GPU's major version, which decides the layouts that vary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Family {
    /// gfx90a, gfx942 and gfx950.
    Gfx9,
    /// gfx10.3.
    Gfx10,
    /// gfx11.0 and gfx11.5.
    Gfx11,
    /// gfx12.0.
    Gfx12,
}
