//! Branches, barriers, messages, traps and the hardware registers.

use amdgpu_pm4::Family::*;

use super::{Core, Flow, Result, Stop};
use crate::instruction::Scalar;
use crate::operand::sgpr;
use crate::semantics::{Condition, Control};
use crate::wave::Mode;
use crate::{Arch, CacheOp, Clock, ErrorKind};

// SQ_WAVE_STATUS. gfx12 moved SCC and HALT to SQ_WAVE_STATE_PRIV.
const STATUS_SCC: u32 = 1 << 0;
const STATUS_HALT: u32 = 1 << 13;
const STATE_PRIV_SCC: u32 = 1 << 9;
const STATE_PRIV_HALT: u32 = 1 << 14;

/// In a trap register (Linux, cwsr_trap_handler_gfx9.asm: `TTMP_DEBUG_TRAP_ENABLED_MASK`).
const DEBUGGER_ATTACHED: u32 = 1 << 23;

/// Addresses have 48 bits; a trap keeps its id above them.
const PC_MASK: u64 = (1 << 48) - 1;

/// `llvm.debugtrap`, which does nothing unless a handler wants it.
const DEBUG_TRAP: u8 = 3;

#[derive(Clone, Copy)]
enum HardwareRegister {
    Mode,
    Status,
    FlatScratch {
        shift: u32,
    },
    WaveId,
    Cycles {
        shift: u32,
    },
    /// Exception flags, replay counters and scheduling hints, none of which arises here.
    Idle,
}

impl Core<'_, '_> {
    /// `next` is the address of the following instruction.
    #[inline(always)]
    pub(super) fn control(&mut self, control: Control, scalar: &Scalar, next: u64) -> Result<Flow> {
        let Control::Branch(condition) = control else {
            return self.other_control(control, scalar, next);
        };
        let taken = match condition {
            Condition::Always => true,
            Condition::Scc(set) => self.wave.scc == set,
            Condition::VccIsZero(zero) => (self.wave.mask(sgpr::VCC) == 0) == zero,
            Condition::ExecIsZero(zero) => (self.wave.exec() == 0) == zero,
            Condition::Debugging => false,
        };
        self.wave.pc = if taken { branch_target(next, scalar) } else { next };
        Ok(Flow::Continue)
    }

    fn other_control(&mut self, control: Control, scalar: &Scalar, next: u64) -> Result<Flow> {
        let (source, immediate) = (self.read(scalar.sources[0]), u32::from(scalar.immediate));
        let (mut pc, mut flow) = (next, Flow::Continue);
        match control {
            Control::Nop | Control::Branch(_) => {}
            Control::End => {
                self.wave.ended = true;
                flow = Flow::Stop(Stop::Yield);
            }
            Control::CodeEnd => return Err(ErrorKind::IllegalInstruction("s_code_end".into())),
            Control::GetPc => self.write(scalar.dst, next, true),
            Control::Call => {
                self.write(scalar.dst, next, true);
                pc = branch_target(next, scalar);
            }
            Control::SetPc | Control::SwapPc => {
                self.write(scalar.dst, next, true);
                pc = source & !3;
            }
            Control::Barrier { signal, wait } => {
                self.wave.barrier_signals += u64::from(signal);
                if wait {
                    self.wave.barrier_waits = self.wave.barrier_signals;
                    flow = Flow::Stop(Stop::Yield);
                }
            }
            Control::Sleep => flow = Flow::Stop(Stop::Sleep),
            Control::Trap => pc = self.trap(immediate as u8, next)?,
            Control::ReturnFromTrap if self.wave.status & self.status_bits().1 != 0 => {
                return Err(ErrorKind::Halted);
            }
            Control::ReturnFromTrap => pc = source & PC_MASK,
            Control::SetHalt if immediate & 1 == 0 => {}
            Control::SetHalt | Control::SendMessage { halt: true } => {
                return Err(ErrorKind::Halted);
            }
            Control::SendMessage { halt: false } => flow = self.send_message(immediate)?,
            Control::AskMessage => {
                let answer = self.answer(immediate)?;
                self.write(scalar.dst, answer, scalar.op.result.is_some_and(|of| of.is_64_bit()));
            }
            Control::GetRegister => {
                let (register, shift, mask) = self.hardware_field(immediate)?;
                let value = (self.hardware_register(register) & mask) >> shift;
                self.write(scalar.dst, value.into(), false);
            }
            Control::SetRegister => {
                let (register, shift, mask) = self.hardware_field(immediate)?;
                let kept = self.hardware_register(register) & !mask;
                self.set_hardware_register(register, kept | (source as u32) << shift & mask);
            }
            Control::SetRoundMode => self.wave.mode.0 = self.wave.mode.0 & !0xf | immediate & 0xf,
            Control::SetDenormalMode => {
                self.wave.mode.0 = self.wave.mode.0 & !0xf0 | (immediate & 0xf) << 4;
            }
            Control::IndexVgprs => {
                self.wave.mode.0 |= Mode::INDEXES_VGPRS;
                let m0 = self.m0() & !0xf0ff | (immediate & 0xf) << 12 | source as u32 & 0xff;
                self.wave.set_sgpr(sgpr::M0, m0);
            }
            Control::SetVgprIndex => {
                self.wave.set_sgpr(sgpr::M0, self.m0() & !0xff | source as u32 & 0xff);
            }
            Control::StopIndexingVgprs => self.wave.mode.0 &= !Mode::INDEXES_VGPRS,
            Control::InvalidateInstructions => {
                self.bus.memory.cache_op(CacheOp::InvalidateInstructions);
                flow = Flow::InvalidateCode;
            }
        }
        self.wave.pc = pc;
        Ok(flow)
    }

    /// Does what hardware and the kernel's first-level handler do, and returns the new PC.
    fn trap(&mut self, id: u8, next: u64) -> Result<u64> {
        let Some(handler) = self.dispatch.trap_handler else {
            return if id == DEBUG_TRAP { Ok(next) } else { Err(ErrorKind::Trap(id)) };
        };
        let id_shift = if self.dispatch.arch.family() == Gfx12 { 60 } else { 48 };
        let status = self.hardware_register(HardwareRegister::Status);
        self.wave.set_sgpr_pair(sgpr::TTMP, self.wave.pc & PC_MASK | u64::from(id) << id_shift);
        self.wave.set_sgpr(sgpr::TTMP + 12, status);
        let flags = sgpr::TTMP
            + if matches!(self.dispatch.arch, Arch::Gfx942 | Arch::Gfx950) { 13 } else { 11 };
        self.wave.set_sgpr(flags, self.wave.sgpr(flags) & !DEBUGGER_ATTACHED);
        self.wave.set_sgpr_pair(sgpr::TTMP + 14, handler.memory);
        Ok(handler.code)
    }

    fn send_message(&mut self, immediate: u32) -> Result<Flow> {
        let modern = self.dispatch.arch.family() >= Gfx11;
        match (immediate & if modern { 0xff } else { 0xf }, modern) {
            (1, _) => return Ok(Flow::Stop(Stop::Interrupt(self.m0()))),
            // MSG_DEALLOC_VGPRS, just before the end.
            (3, true) => {}
            // MSG_GET_DOORBELL answers in EXEC.
            (10, false) => self.wave.set_sgpr(sgpr::EXEC, self.dispatch.doorbell_id),
            (id, _) => return Err(ErrorKind::UnknownInstruction(format!("s_sendmsg {id}"))),
        }
        Ok(Flow::Continue)
    }

    fn answer(&mut self, message: u32) -> Result<u64> {
        match message {
            128 => Ok(self.dispatch.doorbell_id.into()),
            131 => Ok(self.bus.memory.clock(Clock::RealTime)),
            _ => Err(ErrorKind::UnknownInstruction(format!("s_sendmsg_rtn {message}"))),
        }
    }

    /// The register that a `hwreg` operand names, and the shift and mask of its field.
    fn hardware_field(&self, immediate: u32) -> Result<(HardwareRegister, u32, u32)> {
        use HardwareRegister::*;
        let (id, shift, bits) = (immediate & 0x3f, immediate >> 6 & 0x1f, (immediate >> 11) + 1);
        let arch = self.dispatch.arch;
        let register = match (id, arch.family()) {
            (1, _) => Mode,
            (2, Gfx9 | Gfx10 | Gfx11) | (4, Gfx12) => Status,
            (4, Gfx9) | (23, Gfx10 | Gfx11 | Gfx12) => WaveId,
            (20 | 21, Gfx10 | Gfx11 | Gfx12) => FlatScratch { shift: 32 * (id - 20) },
            (29, Gfx10 | Gfx11) | (29 | 30, Gfx12) => Cycles { shift: 32 * (id - 29) },
            (3 | 7, _) | (24, Gfx10 | Gfx11 | Gfx12) | (2 | 17..=19 | 26, Gfx12) => Idle,
            // XCC_ID
            (20, Gfx9) if arch != Arch::Gfx90a => Idle,
            _ => return Err(ErrorKind::UnknownInstruction(format!("hardware register {id}"))),
        };
        Ok((register, shift, u32::MAX >> (32 - bits) << shift))
    }

    /// The SCC and HALT bits.
    fn status_bits(&self) -> (u32, u32) {
        match self.dispatch.arch.family() {
            Gfx12 => (STATE_PRIV_SCC, STATE_PRIV_HALT),
            _ => (STATUS_SCC, STATUS_HALT),
        }
    }

    fn hardware_register(&mut self, register: HardwareRegister) -> u32 {
        match register {
            HardwareRegister::Mode => self.wave.mode.0,
            HardwareRegister::Status => {
                self.wave.status | if self.wave.scc { self.status_bits().0 } else { 0 }
            }
            HardwareRegister::FlatScratch { shift } => (self.wave.flat_scratch >> shift) as u32,
            HardwareRegister::WaveId => self.wave.slot % 16,
            HardwareRegister::Cycles { shift } => {
                (self.bus.memory.clock(Clock::ShaderCycles) >> shift) as u32
            }
            HardwareRegister::Idle => 0,
        }
    }

    fn set_hardware_register(&mut self, register: HardwareRegister, value: u32) {
        match register {
            HardwareRegister::Mode => self.wave.mode.0 = value,
            HardwareRegister::Status => {
                let (scc, _) = self.status_bits();
                (self.wave.status, self.wave.scc) = (value & !scc, value & scc != 0);
            }
            HardwareRegister::FlatScratch { shift } => {
                let kept = self.wave.flat_scratch & !(0xffff_ffff << shift);
                self.wave.flat_scratch = kept | u64::from(value) << shift;
            }
            HardwareRegister::WaveId | HardwareRegister::Cycles { .. } | HardwareRegister::Idle => {
            }
        }
    }
}

#[inline(always)]
fn branch_target(next: u64, scalar: &Scalar) -> u64 {
    next.wrapping_add_signed(i64::from(scalar.immediate as i16) * 4)
}
