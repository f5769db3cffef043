//! The interpreter. It runs one wave at a time, and each instruction for all its lanes at once.

mod alu;
mod buffer;
mod bus;
mod control;
mod cross_lane;
mod descriptors;
mod flat;
mod gws;
mod image;
mod lds;
mod matrix;
mod memory;
mod pass;
mod scalar;
mod smem;
mod texels;
mod transfer;

pub use bus::Bus;
pub use gws::GlobalWaveSync;

use crate::code_cache::{Block, Entry};
use crate::instruction::{Body, Buffer, CachePolicy, Flat, Image, Lds, Scalar, Smem, Vector};
use crate::lanes::{Row, vectorised};
use crate::operand::{Operand, Special, sgpr};
use crate::semantics::{
    Behaviour, CacheAction, Control, CrossLane, GwsOp, LdsOp, Matrix, Outputs, ScalarAction,
    TypedOp,
};
use crate::wave::Wave;
use crate::{CodeCache, Counters, Dispatch, ErrorKind, Instruction};
use pass::Pass;

type Result<T = ()> = std::result::Result<T, ErrorKind>;

/// An instruction, ready to run.
#[repr(u8)]
pub enum Step {
    Scalar(Scalar),
    Control(Control, Scalar),
    Alu(Pass),
    /// A packed or dual-issue instruction.
    AluPair(Box<[Pass; 2]>),
    CrossLane(CrossLane, Vector),
    Matrix(&'static Matrix, Vector),
    Smem(Smem),
    Lds(Lds),
    Gws(GwsOp, Lds),
    Flat(Flat),
    Buffer(Buffer),
    TypedBuffer(TypedOp, Buffer),
    Image(Image),
    Cache(CacheAction, CachePolicy),
}

impl Step {
    /// `None` for an instruction that has no effect here.
    pub fn new(instruction: &Instruction) -> Result<Option<Self>> {
        Ok(Some(match instruction.body {
            Body::Scalar(scalar) => match scalar.op.action {
                ScalarAction::Control(Control::Nop) => return Ok(None),
                ScalarAction::Control(control) => Self::Control(control, scalar),
                _ => Self::Scalar(scalar),
            },
            Body::Vector(vector) => match &vector.op.behaviour {
                Behaviour::Nop => return Ok(None),
                Behaviour::Illegal => {
                    return Err(ErrorKind::IllegalInstruction("v_illegal".into()));
                }
                Behaviour::CrossLane(op) => Self::CrossLane(*op, vector),
                Behaviour::Matrix(matrix) => Self::Matrix(matrix, vector),
                Behaviour::Lanes(_) if vector.op.is_packed() => {
                    Self::AluPair(Box::new([Pass::new(&vector, false)?, Pass::new(&vector, true)?]))
                }
                Behaviour::Lanes(_) => Self::Alu(Pass::new(&vector, false)?),
            },
            Body::Dual([x, y]) => {
                Self::AluPair(Box::new([Pass::new(&x, false)?, Pass::new(&y, false)?]))
            }
            Body::Lds(Lds { op: LdsOp::Nop, .. }) => return Ok(None),
            Body::Lds(lds @ Lds { op: LdsOp::Gws(op), .. }) => Self::Gws(op, lds),
            Body::Lds(lds) => Self::Lds(lds),
            Body::Smem(smem) => Self::Smem(smem),
            Body::Flat(flat) => Self::Flat(flat),
            Body::Buffer(buffer) => Self::Buffer(buffer),
            Body::TypedBuffer(op, buffer) => Self::TypedBuffer(op, buffer),
            Body::Image(image) => Self::Image(image),
            Body::Cache(action, policy) => Self::Cache(action, policy),
        }))
    }

    pub fn ends_block(&self) -> bool {
        matches!(self, Self::Control(..) | Self::Gws(..))
    }

    pub fn is_vector(&self) -> bool {
        match self {
            Self::Scalar(_) | Self::Control(..) | Self::Smem(_) | Self::Cache(..) => false,
            Self::Alu(pass) => !pass.uniform,
            _ => true,
        }
    }
}

/// Why a wave gave up the core.
pub enum Stop {
    /// It ended, reached a barrier, or used up its turn.
    Yield,
    Sleep,
    Interrupt(u32),
}

/// Where a wave goes after a block.
enum Flow {
    Continue,
    Stop(Stop),
    InvalidateCode,
}

/// Values on their way between registers and a unit.
#[derive(Default)]
pub struct Latches {
    sources: [[Row; 2]; 4],
    /// The first source of each half of the wave, after DPP.
    permuted: [[Row; 2]; 2],
    outputs: [Outputs; 2],
    data: transfer::Data,
    descriptors: descriptors::Descriptors,
}

/// A wave and all that it can reach.
pub struct Core<'a, 'm> {
    pub dispatch: &'a Dispatch,
    pub wave: &'a mut Wave,
    pub lds: &'a mut [u8],
    pub bus: &'a mut Bus<'m>,
    pub latches: &'a mut Latches,
    pub counters: &'a mut Counters,
}

impl Core<'_, '_> {
    /// Runs until the wave stops or the instruction counter passes `until`. After an error, the
    /// wave's PC is that of the instruction at fault.
    pub fn run(&mut self, code: &mut CodeCache, until: u64) -> Result<Stop> {
        vectorised(
            #[inline(always)]
            || {
                while self.counters.instructions < until {
                    let Some(block) = code.block(self.wave.pc) else {
                        code.fill(self.dispatch.arch, self.wave.pc, self.bus.memory)?;
                        continue;
                    };
                    match self.run_block(block)? {
                        Flow::Continue => {}
                        Flow::Stop(stop) => return Ok(stop),
                        Flow::InvalidateCode => code.invalidate(),
                    }
                }
                Ok(Stop::Yield)
            },
        )
    }

    #[inline(always)]
    fn run_block(&mut self, block: &Block) -> Result<Flow> {
        if !self.wave.vgprs.has(block.register_ends) {
            return Err(self.too_few_vgprs());
        }
        self.counters.instructions += block.instructions;
        for Entry { address, is_vector, step } in &block.entries {
            self.wave.pc = *address;
            if *is_vector {
                self.counters.lane_operations += u64::from(self.wave.exec().count_ones());
            }
            match step {
                Step::Scalar(scalar) => self.scalar(scalar),
                Step::Control(control, scalar) => return self.control(*control, scalar, block.end),
                Step::Alu(pass) => self.alu(std::array::from_ref(pass)),
                Step::AluPair(passes) => self.alu(passes),
                Step::CrossLane(op, vector) => self.cross_lane(*op, vector)?,
                Step::Matrix(matrix, vector) => self.matrix(matrix, vector)?,
                Step::Smem(smem) => self.smem(smem)?,
                Step::Lds(lds) => self.lds(lds)?,
                Step::Gws(op, lds) => return self.gws(*op, lds, block.end),
                Step::Flat(flat) => self.flat(flat)?,
                Step::Buffer(buffer) => self.buffer(buffer)?,
                Step::TypedBuffer(op, buffer) => self.typed_buffer(*op, buffer)?,
                Step::Image(image) => self.image(image)?,
                Step::Cache(action, policy) => self.cache(*action, *policy),
            }
        }
        self.wave.pc = block.end;
        Ok(Flow::Continue)
    }

    /// Hardware would read v0 and drop writes. No compiler means that, so RSRC1 must be wrong.
    #[cold]
    fn too_few_vgprs(&self) -> ErrorKind {
        let count = self.wave.vgprs.count();
        ErrorKind::IllegalInstruction(format!(
            "the code uses a vector register beyond the {count} that RSRC1 and RSRC3 allocate"
        ))
    }

    #[inline(always)]
    fn read(&self, operand: Operand) -> u64 {
        read(self.wave, self.dispatch, operand)
    }

    #[inline(always)]
    fn write(&mut self, operand: Operand, value: u64, wide: bool) {
        match operand {
            Operand::Sgpr(index) if wide => self.wave.set_sgpr_pair(index, value),
            Operand::Sgpr(index) => self.wave.set_sgpr(index, value as u32),
            _ => {}
        }
    }

    fn m0(&self) -> u32 {
        self.wave.sgpr(sgpr::M0)
    }
}

/// The 64 bits at an operand that is the same for all lanes. Of a VGPR, that is lane 0.
#[inline(always)]
fn read(wave: &Wave, dispatch: &Dispatch, operand: Operand) -> u64 {
    match operand {
        Operand::Sgpr(index) => wave.sgpr_pair(index),
        Operand::Constant(bits) | Operand::Literal(bits) => bits,
        Operand::Null => 0,
        Operand::Vgpr(register) => wave.vgprs.lane(register, 0).into(),
        Operand::Special(special) => match special {
            Special::SharedBase => dispatch.apertures.shared,
            Special::SharedLimit => dispatch.apertures.shared | u64::from(u32::MAX),
            Special::PrivateBase => dispatch.apertures.private,
            Special::PrivateLimit => dispatch.apertures.private | u64::from(u32::MAX),
            Special::VccIsZero => (wave.mask(sgpr::VCC) == 0).into(),
            Special::ExecIsZero => (wave.exec() == 0).into(),
            Special::Scc => wave.scc.into(),
        },
    }
}

#[cold]
fn violation(address: u64, reason: &'static str) -> ErrorKind {
    ErrorKind::MemoryViolation { address, reason }
}
