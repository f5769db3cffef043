//! Turns a decoded instruction into the steps that the interpreter runs.

use super::Result;
use super::alu::{Direct, MaskDestination};
use super::pass::Pass;
use super::scalar::Arithmetic;
use super::smem::ScalarLoad;
use crate::instruction::{Body, Buffer, CachePolicy, Flat, Image, Lds, Scalar, Smem, Vector};
use crate::semantics::{
    Behaviour, CacheAction, Control, CrossLane, GwsOp, LdsOp, Matrix, ScalarAction, TypedOp,
};
use crate::wave::Mode;
use crate::{ErrorKind, Instruction};

/// An instruction, or half of one, ready to run in one [`Mode`].
#[repr(u8)]
pub enum Step {
    Arithmetic(Arithmetic),
    Scalar(Scalar),
    Control(Control, Scalar),
    Direct(Direct),
    DirectWithMask(Direct, MaskDestination),
    Alu(Box<[Pass]>),
    CrossLane(CrossLane, Vector),
    Matrix(&'static Matrix, Vector),
    ScalarLoad(ScalarLoad),
    Smem(Smem),
    Lds(Lds),
    Gws(GwsOp, Lds),
    Flat(Flat),
    Buffer(Buffer),
    TypedBuffer(TypedOp, Buffer),
    Image(Image),
    Cache(CacheAction, CachePolicy),
}

/// An instruction that has no effect here has none.
pub type Steps = [Option<Step>; 2];

const NOTHING: Steps = [None, None];

impl Step {
    pub fn of(instruction: &Instruction, mode: Mode) -> Result<Steps> {
        let pass = |vector: &Vector, high| Pass::new(vector, high, mode);
        let only = match &instruction.body {
            &Body::Scalar(scalar) => match scalar.op.action {
                ScalarAction::Control(Control::Nop) => return Ok(NOTHING),
                ScalarAction::Control(control) => Self::Control(control, scalar),
                _ => Arithmetic::new(&scalar).map_or(Self::Scalar(scalar), Self::Arithmetic),
            },
            Body::Vector(vector) => match &vector.op.behaviour {
                Behaviour::Nop => return Ok(NOTHING),
                Behaviour::Illegal => {
                    return Err(ErrorKind::IllegalInstruction("v_illegal".into()));
                }
                Behaviour::CrossLane(op) => Self::CrossLane(*op, *vector),
                Behaviour::Matrix(matrix) => Self::Matrix(matrix, *vector),
                Behaviour::Lanes(_) if vector.op.is_packed() => {
                    return Ok(Self::of_pair(pass(vector, false)?, pass(vector, true)?));
                }
                Behaviour::Lanes(_) => Self::of_pass(pass(vector, false)?),
            },
            Body::Dual([x, y]) => return Ok(Self::of_pair(pass(x, false)?, pass(y, false)?)),
            Body::Lds(Lds { op: LdsOp::Nop, .. }) => return Ok(NOTHING),
            &Body::Lds(lds @ Lds { op: LdsOp::Gws(op), .. }) => Self::Gws(op, lds),
            &Body::Lds(lds) => Self::Lds(lds),
            &Body::Smem(smem) => ScalarLoad::new(smem).map_or(Self::Smem(smem), Self::ScalarLoad),
            &Body::Flat(flat) => Self::Flat(flat),
            &Body::Buffer(buffer) => Self::Buffer(buffer),
            &Body::TypedBuffer(op, buffer) => Self::TypedBuffer(op, buffer),
            &Body::Image(image) => Self::Image(image),
            &Body::Cache(action, policy) => Self::Cache(action, policy),
        };
        Ok([Some(only), None])
    }

    fn of_pass(pass: Pass) -> Self {
        match (pass.is_direct(), pass.op.writes_mask) {
            (true, false) => Self::Direct(Direct::new(&pass)),
            (true, true) => Self::DirectWithMask(Direct::new(&pass), MaskDestination::new(&pass)),
            (false, _) => Self::Alu(Box::new([pass])),
        }
    }

    /// A packed or dual-issue instruction, whose passes both read before either writes.
    fn of_pair(x: Pass, y: Pass) -> Steps {
        let in_turn = if x.can_precede(&y) {
            [x, y]
        } else if y.can_precede(&x) {
            [y, x]
        } else {
            return [Some(Self::Alu(Box::new([x.deferred(0), y.deferred(1)]))), None];
        };
        in_turn.map(|pass| Some(Self::of_pass(pass)))
    }

    pub fn ends_block(&self) -> bool {
        matches!(self, Self::Control(..) | Self::Gws(..))
    }

    pub fn is_vector(&self) -> bool {
        match self {
            Self::Arithmetic(_) | Self::Scalar(_) | Self::Control(..) => false,
            Self::ScalarLoad(_) | Self::Smem(_) | Self::Cache(..) => false,
            Self::Alu(passes) => !passes[0].uniform,
            _ => true,
        }
    }
}
