//! How a launch's failures reach the client.

use crate::engine::{Effect, Port, Step, Stop, reject};
use crate::{Rule, Verdict};
use kfd::uapi::*;
use sim_isa::{Dispatch, DispatchError, ErrorKind, Workgroup};
use std::ops::Range;

/// The hole between the two halves of the address space (linux: AMDGPU_GMC_HOLE_START).
const UNTRANSLATED: Range<u64> = 1 << 47..0xffff_8000_0000_0000;

/// What the client learns of a wave that cannot go on.
pub(super) fn wave_error(port: &Port, trap_report: Option<u32>, error: &sim_isa::Error) -> Stop {
    let stop =
        |effect, verdict, more: &str| Stop { effect, verdict, message: format!("{error}{more}") };
    let report = trap_report.filter(|data| data & 0x3ff == port.ring.doorbell);
    match (&error.kind, port.shaders.trap_handler, report) {
        // An address with no page table at all never reaches the driver as a page fault.
        (ErrorKind::Fault(fault), Some(_), _) if UNTRANSLATED.contains(&fault.address) => {
            let errors = 1 << (EC_QUEUE_WAVE_APERTURE_VIOLATION - 1);
            stop(Effect::QueueError(errors), Verdict::KernelFault, "")
        }
        (&ErrorKind::Fault(fault), ..) => stop(Effect::WaveFault(fault), Verdict::KernelFault, ""),
        (ErrorKind::UnknownInstruction(_), ..) => stop(Effect::Hang, Verdict::Unsupported, ""),
        (_, None, _) => stop(Effect::Hang, Verdict::Refused(Rule::K13), "; no trap handler is set"),
        (ErrorKind::Halted, _, None) => stop(
            Effect::Hang,
            Verdict::Refused(Rule::K14),
            "; no interrupt named its queue and a cause",
        ),
        (ErrorKind::Halted, _, Some(data)) => {
            let causes = trap_causes(data);
            let names = [
                "an abort",
                "a trap",
                "a math error",
                "an illegal instruction",
                "a memory violation",
                "an aperture violation",
            ];
            let more = format!(" after {}", names[causes.trailing_zeros() as usize]);
            stop(Effect::QueueError(causes.into()), Verdict::KernelFault, &more)
        }
        // The interpreter enters the handler only for `s_trap`, so this stands in for it.
        (kind, ..) => {
            let code = match kind {
                ErrorKind::MemoryViolation { .. } => EC_QUEUE_WAVE_MEMORY_VIOLATION,
                _ => EC_QUEUE_WAVE_ILLEGAL_INSTRUCTION,
            };
            stop(Effect::QueueError(1 << (code - 1)), Verdict::KernelFault, "")
        }
    }
}

/// linux: KFD_CTXID0_TRAP_CODE.
pub(super) fn trap_causes(interrupt: u32) -> u32 {
    interrupt >> 10 & 0x3f
}

pub(super) fn new_workgroup(dispatch: &Dispatch) -> Step<Workgroup> {
    Workgroup::new(dispatch).or_else(|error| {
        let code = match error {
            DispatchError::WorkgroupSize(_) => EC_QUEUE_PACKET_DISPATCH_WORK_GROUP_SIZE_INVALID,
            DispatchError::LdsSize { .. } => EC_QUEUE_PACKET_DISPATCH_GROUP_SEGMENT_SIZE_INVALID,
            _ => EC_QUEUE_PACKET_DISPATCH_REGISTER_INVALID,
        };
        reject(Rule::Q16, code, error)
    })
}
