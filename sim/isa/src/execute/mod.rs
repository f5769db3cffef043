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
mod step;
mod texels;
mod transfer;

pub use bus::Bus;
pub use gws::GlobalWaveSync;
pub use step::Step;

use crate::code_cache::{Block, Entry};
use crate::lanes::vectorised;
use crate::operand::{Operand, Special, sgpr};
use crate::wave::Wave;
use crate::wiring::Rows;
use crate::{CodeCache, Counters, Dispatch, ErrorKind};

type Result<T = ()> = std::result::Result<T, ErrorKind>;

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
    /// The first source of each half of the wave, after DPP.
    permuted: [Rows; 2],
    factors: matrix::Factors,
    sums: Vec<Rows>,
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
                    let block = code.block(self.dispatch.arch, self.wave, self.bus.memory)?;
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
            let exec = self.wave.exec();
            self.counters.lane_operations += u64::from(exec.count_ones() * u32::from(*is_vector));
            match step {
                Step::Arithmetic(arithmetic) => arithmetic.run(self.wave),
                Step::Scalar(scalar) => self.scalar(scalar),
                Step::Control(control, scalar) => return self.control(*control, scalar, block.end),
                Step::Direct(direct) => _ = direct.run(self.wave, exec),
                Step::DirectWithMask(direct, destination) => {
                    let mask = direct.run(self.wave, exec);
                    destination.write(self.wave, mask);
                }
                Step::Alu(passes) => self.alu(passes),
                Step::CrossLane(op, vector) => self.cross_lane(*op, vector)?,
                Step::Matrix(matrix, vector) => self.matrix(matrix, vector)?,
                Step::ScalarLoad(load) => self.scalar_load(load)?,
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
