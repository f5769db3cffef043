//! What each mnemonic does, written once for every architecture.
//!
//! The decoder's table turns an opcode into LLVM's mnemonic, and the functions here turn a mnemonic
//! into an operation. Where generations spell one operation differently, a pattern lists both.

mod compare;
mod convert;
mod dot;
mod float;
mod image;
mod integer;
mod kernel;
mod matrix;
mod memory;
mod scalar;
mod values;
mod vector;

pub use image::{Components, Detail, ImageOp, TypedOp, in_direction};
pub use kernel::{Kernel, LaneOp};
pub use matrix::{Element, Matrix, MatrixFamily};
pub use memory::{CacheAction, GwsOp, Half, LdsOp, SmemOp, Transfer};
pub use scalar::{Condition, Control, ScalarAction, ScalarInputs, ScalarOp, SccEffect};
pub use vector::{Behaviour, CrossLane, Packing, SourceLayout, VectorOp};

use crate::Arch;
use crate::decode::Encoding;

pub enum Operation {
    Scalar(ScalarOp),
    Smem(SmemOp),
    Vector(VectorOp),
    Lds(LdsOp),
    Transfer(Transfer),
    Typed(TypedOp),
    Image(ImageOp),
    Cache(CacheAction),
}

impl Operation {
    /// `None` if the simulator lacks the instruction.
    pub fn named(arch: Arch, encoding: Encoding, mnemonic: &str) -> Option<Self> {
        use Encoding::*;
        if let Some(action) = memory::cache_action(arch, mnemonic) {
            return Some(Self::Cache(action));
        }
        let (_, name) = mnemonic.split_once('_')?;
        match encoding {
            Sop1 | Sop2 | Sopc | Sopk | Sopp => (scalar::named(name).map(Self::Scalar))
                .or_else(|| vector::scalar_float(arch, name).map(Self::Vector)),
            // LLVM decodes this, but no guide has it.
            Vop3 if name.starts_with("pk_fmac") => None,
            Vop1 | Vop2 | Vopc | Vop3 | Vop3p | Vopd => vector::named(arch, name).map(Self::Vector),
            Smem => memory::smem(name).map(Self::Smem),
            Ds => memory::lds(name).map(Self::Lds),
            Flat | Scratch | Global => memory::transfer(name).map(Self::Transfer),
            Buffer => (memory::transfer(name).map(Self::Transfer))
                .or_else(|| image::typed(name).map(Self::Typed)),
            Image | Sample => image::named(arch, name).map(Self::Image),
        }
    }
}
