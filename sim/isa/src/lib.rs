//! The shader cores of the software GPU: a decoder and interpreter of AMD GPU machine code.
//!
//! The device describes a launch as a [`Dispatch`], lends its address space as a [`Memory`], and
//! runs each [`Workgroup`] a slice at a time. Decoded code is kept in a [`CodeCache`].

mod arch;
mod code_cache;
mod decode;
mod dispatch;
mod error;
mod execute;
mod float;
mod instruction;
mod lanes;
mod launch;
mod memory;
mod operand;
mod print;
mod semantics;
mod wave;
mod workgroup;

pub use arch::{Arch, WaveSize};
pub use code_cache::CodeCache;
pub use dispatch::{Apertures, Dispatch, Scratch, TrapHandler};
pub use error::{DecodeError, DispatchError, Error, ErrorKind};
pub use instruction::Instruction;
pub use memory::{
    Access, AccessKind, AtomicWidth, CacheOp, Fault, FaultCause, Memory, Path, Scope, Window,
};
pub use workgroup::{Counters, Status, Workgroup};
