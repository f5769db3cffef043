//! What stopped a GPU.

use alloc::{string::String, vec::Vec};
use amdgpu_pm4::GpuAddress;
use core::fmt;
use kfd::uapi;

/// A fault on a GPU. The driver cannot resume after one, so every later call reports it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// The index of the device.
    pub device: usize,
    /// What happened.
    pub cause: Cause,
    /// The kernels that were running or next to run, oldest first.
    pub kernels: Vec<String>,
}

/// The kinds of [`Failure`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// An access that the page tables refused.
    #[error("memory access fault at address {address} ({reason})")]
    PageFault {
        /// The page that was accessed.
        address: GpuAddress,
        /// Why it was refused.
        reason: &'static str,
    },
    /// An access outside every aperture, or past the end of LDS or scratch.
    #[error("a kernel accessed an address that no memory can have")]
    MemoryViolation,
    /// A kernel called `abort`, or failed an assertion.
    #[error("a kernel aborted")]
    Abort,
    /// A kernel ran into a trap instruction, or an arithmetic exception that it had enabled.
    #[error("a kernel trapped")]
    Trap,
    /// A kernel ran into bytes that are not an instruction.
    #[error("a kernel ran an illegal instruction")]
    IllegalInstruction,
    /// The firmware refused a packet (Q16).
    #[error("the firmware refused a packet for its {0}")]
    Packet(&'static str),
    /// A kernel asked the host for a service that the runtime lacks, or asked for it wrongly.
    #[error("a kernel made a hostcall, for service {0}, that cannot be answered")]
    Hostcall(u32),
    /// Memory returned an error that ECC could not correct.
    #[error("uncorrectable memory error")]
    Ecc,
    /// The driver reset the GPU, and its memory is lost.
    #[error("the driver reset the GPU")]
    Reset,
    /// The driver reset a GPU that the runtime does not use.
    #[error("the driver reset another GPU, which stops the work of all")]
    ResetElsewhere,
    /// A stream waits for a [shared event](crate::ipc::SharedEvent), whose record will never be reached.
    #[error("a stream waits for an event whose recorder failed or ended before reaching it")]
    Abandoned,
    /// A [scheduling policy](crate::schedule) did what the program cannot go on after.
    #[error("{0}")]
    Policy(&'static str),
    /// The firmware stopped a queue with a code that the runtime does not expect.
    #[error("the firmware stopped a queue with code {0:#x}")]
    Unknown(u64),
}

/// Each cause with its exception code in a queue's error word (Q6), and its bit in the inactive
/// signal, where firmware reports it without RUNTIME_ENABLE (ROCr: amd_aql_queue.cpp).
const QUEUE_ERRORS: [(Cause, u32, u64); 13] = [
    (Cause::Abort, uapi::EC_QUEUE_WAVE_ABORT, 0),
    (Cause::Trap, uapi::EC_QUEUE_WAVE_TRAP, 1 << 31),
    (Cause::Trap, uapi::EC_QUEUE_WAVE_MATH_ERROR, 0),
    (Cause::IllegalInstruction, uapi::EC_QUEUE_WAVE_ILLEGAL_INSTRUCTION, 1 << 30),
    (Cause::MemoryViolation, uapi::EC_QUEUE_WAVE_MEMORY_VIOLATION, 0),
    (Cause::MemoryViolation, uapi::EC_QUEUE_WAVE_APERTURE_VIOLATION, 1 << 29),
    (Cause::Packet("dimensions"), uapi::EC_QUEUE_PACKET_DISPATCH_DIM_INVALID, 2),
    (Cause::Packet("LDS size"), uapi::EC_QUEUE_PACKET_DISPATCH_GROUP_SEGMENT_SIZE_INVALID, 4),
    (Cause::Packet("code"), uapi::EC_QUEUE_PACKET_DISPATCH_CODE_INVALID, 8),
    (Cause::Packet("type"), uapi::EC_QUEUE_PACKET_UNSUPPORTED, 32),
    (Cause::Packet("workgroup size"), uapi::EC_QUEUE_PACKET_DISPATCH_WORK_GROUP_SIZE_INVALID, 64),
    (Cause::Packet("register count"), uapi::EC_QUEUE_PACKET_DISPATCH_REGISTER_INVALID, 128),
    (Cause::Packet("type"), uapi::EC_QUEUE_PACKET_VENDOR_UNSUPPORTED, 256),
];

impl Cause {
    /// None while the word is clear.
    pub(crate) fn from_error_word(word: u64) -> Option<Self> {
        let known = || QUEUE_ERRORS.iter().find(|(_, code, _)| word & 1 << (code - 1) != 0);
        (word != 0).then(|| known().map_or(Self::Unknown(word), |&(cause, ..)| cause))
    }

    pub(crate) fn from_inactive_signal(value: u64) -> Self {
        let known = QUEUE_ERRORS.iter().find(|(.., bit)| value & bit != 0);
        known.map_or(Self::Unknown(value), |&(cause, ..)| cause)
    }

    /// The cause, and the driver's id for the GPU.
    pub(crate) fn from_exception(exception: kfd::Exception) -> (Self, u32) {
        match exception {
            kfd::Exception::Reset(reset) => (Self::Reset, reset.gpu_id),
            kfd::Exception::Memory(fault) => {
                let page_fault =
                    |reason| Self::PageFault { address: GpuAddress::new(fault.va), reason };
                let cause = match fault.error_type {
                    uapi::KFD_MEM_ERR_GPU_HANG => Self::Reset,
                    uapi::KFD_MEM_ERR_SRAM_ECC | uapi::KFD_MEM_ERR_POISON_CONSUMED => Self::Ecc,
                    // From gfx9 on this flag only says that the access was a write (linux:
                    // kfd_int_process_v9.c).
                    _ if fault.failure.read_only != 0 => {
                        page_fault("a write where nothing writable is mapped")
                    }
                    _ => page_fault("a read or a jump where nothing suitable is mapped"),
                };
                (cause, fault.gpu_id)
            }
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GPU {} failed: {}", self.device, self.cause)?;
        for (index, kernel) in self.kernels.iter().enumerate() {
            let lead = if index == 0 { "; kernels in flight: " } else { ", " };
            write!(f, "{lead}{}", kernel.escape_debug())?;
        }
        Ok(())
    }
}
