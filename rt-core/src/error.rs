//! What can go wrong.

use crate::{Failure, Unavailable, code};
use alloc::{boxed::Box, collections::TryReserveError, sync::Arc};
use amdgpu_pm4::{EncodeError, GpuAddress};

/// The result of a call to the runtime.
pub type Result<T> = core::result::Result<T, Error>;

/// Why a call failed. Its text names the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    /// No GPU can be used, for these reasons.
    #[error("no usable AMD GPU: {}", crate::discovery::Reasons(.0))]
    NoDevice(Arc<[Unavailable]>),
    #[error("there is no device {index}: there are {count}")]
    NoSuchDevice { index: usize, count: usize },
    /// An environment variable has a value that makes no sense.
    #[error("{0}")]
    Setting(Box<str>),
    /// The driver serves one runtime for the life of a process (K2).
    #[error(
        "another GPU runtime in this process, such as ROCr or a second copy of this one, has \
         the driver already ({0})"
    )]
    SecondRuntime(kfd::Error),
    #[error(transparent)]
    Driver(#[from] kfd::Error),
    #[error(transparent)]
    Topology(Box<kfd::topology::Unreadable>),
    #[error("a thread that the GPU's work needs could not be started")]
    NoThread,
    #[error("out of memory: {bytes} bytes could not be allocated")]
    OutOfMemory { bytes: usize },
    #[error("out of memory on the host")]
    OutOfHostMemory,
    #[error("{0} is not the address of a live allocation")]
    NotAllocated(GpuAddress),
    #[error("the range at {0} overlaps memory that GPUs can reach already")]
    AlreadyPinned(GpuAddress),
    #[error(
        "{bytes} bytes at {address} overrun their allocation, which has {available} from there"
    )]
    Overrun { address: GpuAddress, bytes: usize, available: usize },
    #[error("the two sides of a copy have {0} and {1} elements")]
    Lengths(usize, usize),
    #[error(transparent)]
    Code(Box<code::Error>),
    #[error("the module has no {what} named {name:?}")]
    NotFound { what: &'static str, name: Box<str> },
    #[error("cannot launch {}: {problem}", kernel.escape_debug())]
    Launch { kernel: Box<str>, problem: LaunchError },
    #[error("a packet could not be built: {0}")]
    Encode(#[from] EncodeError),
    #[error("the work has not finished yet")]
    NotReady,
    #[error("{0}")]
    Invalid(&'static str),
    /// The GPU or its driver lacks something.
    #[error("{0}")]
    Unsupported(&'static str),
    #[error("device {device} has no link by which to reach the memory of device {peer}")]
    NoPeerAccess { device: usize, peer: usize },
    #[error("a pitch of {pitch} bytes is less than a row of {row}")]
    Pitch { pitch: usize, row: usize },
    #[error("the stream is being captured, and this cannot be recorded")]
    Capturing,
    #[error("the null stream would wait for a stream that is being captured")]
    CapturingImplicitly,
    #[error("{what} is {size}, and the limit is {limit}")]
    TooLarge { what: &'static str, size: usize, limit: usize },
    #[error("the process that recorded the event failed or ended before reaching it")]
    Abandoned,
    #[error("the graph's edges form a cycle")]
    Cycle,
    /// A GPU has failed. Every later call gives this too.
    #[error("{0}")]
    Failed(Arc<Failure>),
}

/// Why a kernel cannot be launched as asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum LaunchError {
    #[error("a dimension of the grid is zero")]
    EmptyGrid,
    #[error("a dimension of the block is zero")]
    EmptyBlock,
    #[error("the block has {threads} threads, and the GPU allows {limit}")]
    Block { threads: u64, limit: u32 },
    #[error("the block has {threads} threads, and the kernel was compiled for at most {limit}")]
    LaunchBounds { threads: u32, limit: u32 },
    #[error("the grid has {threads} threads along one axis, and the GPU allows 4294967295")]
    Grid { threads: u64 },
    #[error("a block needs {bytes} bytes of shared memory, and the GPU has {limit}")]
    SharedMemory { bytes: u64, limit: u32 },
    #[error("a thread needs {bytes} bytes of scratch, and the GPU allows {limit}")]
    Scratch { bytes: u32, limit: u32 },
    #[error("it takes {expected} arguments, and {given} were given")]
    ArgumentCount { expected: usize, given: usize },
    #[error("argument {index} is {expected} bytes, and {given} were given")]
    ArgumentSize { index: usize, expected: usize, given: usize },
    #[error("its arguments are {expected} bytes, and {given} were given")]
    ArgumentBytes { expected: usize, given: usize },
    #[error("the pointer to argument {0} is null")]
    NullArgument(usize),
    #[error("its arguments take {bytes} bytes, and the limit is {limit}")]
    ArgumentsTooLarge { bytes: u32, limit: u32 },
    #[error("it was loaded on device {loaded}, and the stream is on device {stream}")]
    WrongDevice { loaded: usize, stream: usize },
    #[error(
        "it may call the host (printf, assert or malloc), which needs PCIe atomics, and the GPU's link has none"
    )]
    NoAtomics,
    #[error(
        "a cooperative launch needs a grid barrier that this GPU or its link lacks, and cannot use buffered printf"
    )]
    NotCooperative,
    #[error("the grid has {blocks} blocks, and the GPU can run only {limit} of them at once")]
    NotResident { blocks: u64, limit: u64 },
}

impl From<code::Error> for Error {
    fn from(error: code::Error) -> Self {
        Self::Code(error.into())
    }
}

impl From<kfd::topology::Unreadable> for Error {
    fn from(error: kfd::topology::Unreadable) -> Self {
        match error.errno {
            errno if errno.is_shortage() => kfd::Error { operation: "open", errno }.into(),
            _ => Self::Topology(error.into()),
        }
    }
}

impl From<TryReserveError> for Error {
    fn from(_: TryReserveError) -> Self {
        Self::OutOfHostMemory
    }
}
