//! The shader cores of the software GPU: a decoder and interpreter of AMD GPU machine code.
//!
//! The device describes a launch as a [`Dispatch`], lends its address space as a [`Memory`], and
//! runs each [`Workgroup`] a slice at a time. Decoded code is kept in a [`CodeCache`].
//!
//! The decoder is also a disassembler:
//!
//! ```
//! use sim_isa::{Arch, Instruction, WaveSize};
//!
//! let instruction = Instruction::decode(Arch::Gfx1100, &[0x02, 0x06, 0x02, 0x56])?;
//! assert_eq!(instruction.text(WaveSize::Wave32), "v_fmac_f32_e32 v1, s2, v3");
//! # Ok::<(), sim_isa::DecodeError>(())
//! ```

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
mod texture;
mod wave;
mod wiring;
mod workgroup;

pub use arch::{Arch, WaveSize};
pub use code_cache::CodeCache;
pub use dispatch::{Apertures, Dispatch, Scratch, TrapHandler};
pub use error::{DecodeError, DispatchError, Error, ErrorKind};
pub use execute::GlobalWaveSync;
pub use instruction::Instruction;
pub use memory::{
    Access, AccessKind, AtomicWidth, CacheOp, Clock, Fault, FaultCause, Memory, Path, Scope, Window,
};
pub use workgroup::{Counters, Status, Workgroup};
