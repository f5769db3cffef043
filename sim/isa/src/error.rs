//! The ways in which a dispatch ends badly.

use crate::{Arch, Fault};

/// Bytes that give no [`Instruction`](crate::Instruction).
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// The bytes end too soon.
    #[error("the instruction is cut short")]
    Truncated,
    /// The architecture has no such instruction.
    #[error("{word:#010x} starts no {} instruction", arch.name())]
    Invalid {
        /// The architecture.
        arch: Arch,
        /// The first dword.
        word: u32,
    },
    /// The architecture has this instruction, or feature, but the simulator does not.
    #[error("the simulator does not implement {0}")]
    Unimplemented(&'static str),
}

/// Registers that no hardware could launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DispatchError {
    /// A workgroup is empty or too large.
    #[error("a workgroup must have 1 to 1024 work-items, not {0:?}")]
    WorkgroupSize([u32; 3]),
    /// More LDS than a workgroup can have.
    #[error("a workgroup asks for {asked} bytes of LDS, and the limit is {limit}")]
    LdsSize {
        /// What the dispatch wants.
        asked: u32,
        /// What the architecture has.
        limit: u32,
    },
    /// Wave32 on an architecture without it.
    #[error("{0} has no wave32")]
    Wave32(&'static str),
}

/// A wave that cannot go on. Its workgroup must not be run again.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{kind} (pc {pc:#x}, workgroup {workgroup:?}, wave {wave})")]
pub struct Error {
    /// What happened.
    pub kind: ErrorKind,
    /// The address of the instruction.
    pub pc: u64,
    /// The workgroup's id.
    pub workgroup: [u32; 3],
    /// The wave's index in its workgroup.
    pub wave: u32,
}

/// What stopped a wave.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ErrorKind {
    /// A page fault, which the driver reports as a memory exception.
    #[error("page fault: {0}")]
    Fault(Fault),
    /// What hardware calls a memory violation, such as a misaligned atomic.
    #[error("memory violation at {address:#x}: {reason}")]
    MemoryViolation {
        /// The address, in the instruction's own address space.
        address: u64,
        /// What is wrong with it.
        reason: &'static str,
    },
    /// `s_trap` with no handler installed. Id 2 is `llvm.trap`: an abort or a failed assertion.
    #[error("s_trap {0}")]
    Trap(u8),
    /// The wave halted itself, as a trap handler does after it has reported an error.
    #[error("the wave halted")]
    Halted,
    /// An instruction that hardware refuses too.
    #[error("illegal instruction: {0}")]
    IllegalInstruction(String),
    /// An instruction that the simulator lacks.
    #[error("the simulator does not implement {0}")]
    UnknownInstruction(String),
}

impl From<DecodeError> for ErrorKind {
    fn from(error: DecodeError) -> Self {
        match error {
            DecodeError::Unimplemented(what) => Self::UnknownInstruction(what.into()),
            _ => Self::IllegalInstruction(error.to_string()),
        }
    }
}
