//! Vector ALU mnemonics: how each dresses up a lane operation, and those that cross lanes.

use super::kernel::{LaneOp, lanes};
use super::{Matrix, compare, convert, dot, float, integer};
use crate::float::F16;
use crate::operand::Type;
use crate::{Arch, WaveSize};

pub struct VectorOp {
    pub behaviour: Behaviour,
    pub layout: SourceLayout,
    pub packing: Packing,
    /// The destination is an SGPR, and EXEC does not mask it.
    pub uniform: bool,
    /// `v_cmpx`.
    pub writes_exec: bool,
}

pub enum Behaviour {
    Lanes(LaneOp),
    CrossLane(CrossLane),
    Matrix(Matrix),
    Nop,
    Illegal,
}

/// Sources that do not come from the encoding's source fields as they stand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SourceLayout {
    Plain,
    /// The third source is the destination.
    Accumulate,
    /// This source is the literal.
    Literal(usize),
    /// The first source is the high half of its register.
    HighHalf,
    /// M0 is added to the register numbers.
    Relative {
        source: bool,
        dst: bool,
    },
    /// The source, or the destination, is an AGPR whatever its code says.
    Accumulator {
        source: bool,
        dst: bool,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Packing {
    None,
    /// Done twice, on the halves of a register.
    Halves,
    /// Done twice, on the registers of a pair.
    Dwords,
    /// `v_pk_mov_b32`: each source gives one register of the pair.
    Move,
    /// Each single-precision source may be a half instead.
    Mixed {
        high_result: bool,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CrossLane {
    ReadFirstLane,
    ReadLane,
    WriteLane,
    /// Gathers within each row of 16, or from the neighbouring row.
    Permute16 {
        across: bool,
    },
    /// Exchanges the halves of a wave64.
    Permute64,
    /// Exchanges the odd rows, of this many lanes, of one register with the even rows of another.
    SwapRows(usize),
    Swap(Type),
}

impl VectorOp {
    fn new(behaviour: Behaviour) -> Self {
        let (layout, packing) = (SourceLayout::Plain, Packing::None);
        Self { behaviour, layout, packing, uniform: false, writes_exec: false }
    }

    pub fn sources(&self) -> &[Type] {
        match &self.behaviour {
            Behaviour::Lanes(op) => &op.sources,
            Behaviour::CrossLane(CrossLane::ReadLane | CrossLane::WriteLane) => &[Type::B32; 2],
            Behaviour::CrossLane(CrossLane::Permute16 { .. }) => &[Type::B32; 3],
            Behaviour::CrossLane(CrossLane::Swap(swapped)) => std::slice::from_ref(swapped),
            Behaviour::CrossLane(_) => &[Type::B32],
            Behaviour::Matrix(matrix) => &matrix.source_types,
            Behaviour::Nop | Behaviour::Illegal => &[],
        }
    }

    pub fn result(&self) -> Option<Type> {
        match &self.behaviour {
            Behaviour::Lanes(op) => op.result,
            Behaviour::CrossLane(_) | Behaviour::Matrix(_) => self.sources().last().copied(),
            Behaviour::Nop | Behaviour::Illegal => None,
        }
    }

    pub fn writes_mask(&self) -> bool {
        matches!(&self.behaviour, Behaviour::Lanes(op) if op.writes_mask)
    }

    /// Whether the operation is done twice.
    pub fn is_packed(&self) -> bool {
        matches!(self.packing, Packing::Halves | Packing::Dwords | Packing::Move)
    }

    /// The registers of source `position`, or at position 3 of the destination.
    pub fn dwords(&self, position: usize, of: Type, wave_size: WaveSize) -> u8 {
        match (&self.behaviour, self.packing, of) {
            (Behaviour::Matrix(matrix), ..) => matrix.dwords(wave_size)[position.min(2)],
            (_, Packing::Dwords | Packing::Move, _) => 2,
            (.., Type::Mask) => wave_size.halves() as u8,
            _ => of.dwords(),
        }
    }
}

/// The operation of `v_{name}`.
pub fn named(arch: Arch, name: &str) -> Option<VectorOp> {
    use SourceLayout::*;
    let name = name.trim_start_matches("dual_").trim_end_matches("_e32").trim_end_matches("_e64");
    let plain = |op| VectorOp::new(Behaviour::Lanes(op));
    let cross_lane = |op| VectorOp::new(Behaviour::CrossLane(op));
    let like = |other: &str, layout| Some(VectorOp { layout, ..named(arch, other)? });
    let mixed = |op, high_result| VectorOp { packing: Packing::Mixed { high_result }, ..plain(op) };
    let (stem, suffix) = name.split_once('_').unwrap_or((name, ""));
    Some(match (stem, suffix) {
        ("nop" | "pipeflush" | "clrexcp", _) => VectorOp::new(Behaviour::Nop),
        ("illegal", _) => VectorOp::new(Behaviour::Illegal),
        ("readfirstlane", _) => VectorOp { uniform: true, ..cross_lane(CrossLane::ReadFirstLane) },
        ("readlane", _) => VectorOp { uniform: true, ..cross_lane(CrossLane::ReadLane) },
        ("writelane", _) => cross_lane(CrossLane::WriteLane),
        ("permlane16", "b32") => cross_lane(CrossLane::Permute16 { across: false }),
        ("permlanex16", "b32") => cross_lane(CrossLane::Permute16 { across: true }),
        ("permlane64", _) => cross_lane(CrossLane::Permute64),
        ("permlane16", "swap_b32") => cross_lane(CrossLane::SwapRows(16)),
        ("permlane32", "swap_b32") => cross_lane(CrossLane::SwapRows(32)),
        ("swap", "b32") => cross_lane(CrossLane::Swap(Type::B32)),
        ("swap", "b16") => cross_lane(CrossLane::Swap(Type::B16)),
        ("wmma" | "mfma", _) => VectorOp::new(Behaviour::Matrix(Matrix::named(arch, name)?)),

        ("movrels", "b32") => like("mov_b32", Relative { source: true, dst: false })?,
        ("movreld", "b32") => like("mov_b32", Relative { source: false, dst: true })?,
        ("movrelsd", "b32") => like("mov_b32", Relative { source: true, dst: true })?,
        ("accvgpr", "read_b32") => like("mov_b32", Accumulator { source: true, dst: false })?,
        ("accvgpr", "write_b32") => like("mov_b32", Accumulator { source: false, dst: true })?,
        ("accvgpr", "mov_b32") => like("mov_b32", Accumulator { source: true, dst: true })?,

        ("fmac", _) => like(&format!("fma_{suffix}"), Accumulate)?,
        ("fmamk", _) => like(&format!("fma_{suffix}"), Literal(1))?,
        ("fmaak", _) => like(&format!("fma_{suffix}"), Literal(2))?,
        ("mac", _) => like(&format!("mad_{suffix}"), Accumulate)?,
        ("madmk", _) => like(&format!("mad_{suffix}"), Literal(1))?,
        ("madak", _) => like(&format!("mad_{suffix}"), Literal(2))?,
        ("dot2acc" | "dot2c" | "dot4c" | "dot8c", _) => {
            like(&format!("{}_{suffix}", &stem[..4]), Accumulate)?
        }

        ("cvt", "sr_fp8_f32" | "sr_bf8_f32") => {
            VectorOp { layout: Accumulate, ..plain(lane_op(arch, name)?) }
        }

        ("fma", "mix_f32") => mixed(lane_op(arch, "fma_f32")?, false),
        ("fma", "mixlo_f16" | "mixhi_f16") => {
            let op = lanes(|a: f32, b: f32, c: f32| F16::from_f32(a.mul_add(b, c)));
            mixed(op, suffix == "mixhi_f16")
        }
        ("pk", "mov_b32") => {
            VectorOp { packing: Packing::Move, ..plain(lanes(|a: u32, _: u32| a)) }
        }
        ("pk", _) => {
            let packing = if suffix.ends_with("32") { Packing::Dwords } else { Packing::Halves };
            VectorOp { packing, ..named(arch, suffix)? }
        }
        ("s", _) => VectorOp { uniform: true, ..named(arch, suffix)? },
        ("cmp", _) => plain(compare::named(suffix)?),
        ("cmpx", _) => VectorOp { writes_exec: true, ..plain(compare::named(suffix)?) },
        _ => plain(lane_op(arch, name)?),
    })
}

/// The operation of `s_{name}`, a scalar float instruction: its vector twin's, on one lane.
pub fn scalar_float(arch: Arch, name: &str) -> Option<VectorOp> {
    let op = match name {
        "cvt_hi_f32_f16" => {
            VectorOp { layout: SourceLayout::HighHalf, ..named(arch, "cvt_f32_f16")? }
        }
        _ if name.contains("_f16") || name.contains("_f32") => named(arch, name)?,
        _ => return None,
    };
    Some(VectorOp { uniform: true, ..op })
}

fn lane_op(arch: Arch, name: &str) -> Option<LaneOp> {
    (integer::named(name))
        .or_else(|| float::named(name))
        .or_else(|| convert::named(arch, name))
        .or_else(|| dot::named(name))
}
