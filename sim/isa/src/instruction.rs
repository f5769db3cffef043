//! A decoded instruction: what the decoder makes, the printer shows and the interpreter runs.

use amdgpu_pm4::image::Geometry;

use crate::decode::Opcode;
use crate::operand::Operand;
use crate::semantics::{
    CacheAction, Components, Detail, ImageOp, LdsOp, ScalarOp, SmemOp, Transfer, TypedOp, VectorOp,
};
use crate::texture::filtered_axes;
use crate::{Arch, Scope};

/// One machine instruction.
pub struct Instruction {
    pub(crate) arch: Arch,
    pub(crate) opcode: &'static Opcode,
    pub(crate) size: u8,
    /// One past the highest VGPR, and the highest AGPR, that the instruction names.
    pub(crate) register_ends: [u16; 2],
    pub(crate) body: Body,
}

impl Instruction {
    /// Its length in bytes.
    pub fn size(&self) -> usize {
        self.size.into()
    }
}

pub enum Body {
    Scalar(Scalar),
    Smem(Smem),
    Vector(Vector),
    /// VOPD: both halves read their sources before either writes.
    Dual([Vector; 2]),
    Lds(Lds),
    Flat(Flat),
    Buffer(Buffer),
    TypedBuffer(TypedOp, Buffer),
    Image(Image),
    Cache(CacheAction, CachePolicy),
}

#[derive(Clone, Copy)]
pub struct Scalar {
    pub op: &'static ScalarOp,
    pub dst: Operand,
    pub sources: [Operand; 2],
    pub immediate: u16,
}

#[derive(Clone, Copy)]
pub struct Smem {
    pub op: SmemOp,
    pub data: Operand,
    pub base: u8,
    pub register_offset: Operand,
    pub offset: Option<i32>,
    pub policy: CachePolicy,
}

#[derive(Clone, Copy)]
pub struct Vector {
    pub opcode: &'static Opcode,
    pub op: &'static VectorOp,
    pub dst: Operand,
    /// Where a comparison's or carry's lane mask goes.
    pub mask_dst: Operand,
    pub sources: [Operand; 4],
    pub modifiers: Modifiers,
    pub extension: Option<Extension>,
}

/// Bit `i` of each mask is for source `i`.
#[derive(Clone, Copy, Default)]
pub struct Modifiers {
    pub neg: u8,
    /// In VOP3P this is `neg_hi`.
    pub abs: u8,
    /// Takes the high half. [`Modifiers::DST`] is for the destination.
    pub op_sel: u8,
    pub op_sel_hi: u8,
    pub clamp: bool,
    pub omod: u8,
}

impl Modifiers {
    pub const DST: usize = 3;

    pub fn to_word(self) -> u32 {
        u32::from_le_bytes([self.neg, self.abs, self.op_sel, self.omod])
    }

    pub fn from_word(word: u32) -> Self {
        let [neg, abs, op_sel, omod] = word.to_le_bytes();
        Self { neg, abs, op_sel, omod, ..Self::default() }
    }

    /// `v_bitop3` keeps its truth table in these bits.
    pub fn truth_table(self) -> u8 {
        self.omod << 6 | self.abs << 3 | self.neg
    }
}

/// Whether bit `index` of a modifier mask is set.
pub fn has(mask: u8, index: usize) -> bool {
    mask >> index & 1 == 1
}

#[derive(Clone, Copy)]
pub enum Extension {
    Sdwa(Sdwa),
    Dpp(Dpp),
}

/// Sub-dword addressing. A selector is 0 to 3 for a byte, 4 or 5 for a word, and 6 for it all.
#[derive(Clone, Copy)]
pub struct Sdwa {
    pub selectors: [u8; 2],
    pub sign_extend: u8,
    pub dst_selector: u8,
    pub dst_rest: Rest,
}

/// What becomes of the bits of a destination that a narrow result leaves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rest {
    Zero,
    SignExtend,
    Preserve,
}

/// Data-parallel primitives: the first source comes from another lane.
#[derive(Clone, Copy)]
pub struct Dpp {
    pub pattern: DppPattern,
    pub row_mask: u8,
    pub bank_mask: u8,
    /// A lane with no source reads zero, where otherwise it would not write.
    pub bound_control: bool,
    pub fetch_inactive: bool,
}

/// A row is 16 lanes.
#[derive(Clone, Copy)]
pub enum DppPattern {
    /// Three bits for each lane of eight.
    Eight(u32),
    /// Two bits for each lane of four.
    Quad(u8),
    RowShiftLeft(u8),
    RowShiftRight(u8),
    RowRotateRight(u8),
    WaveShiftLeft,
    WaveRotateLeft,
    WaveShiftRight,
    WaveRotateRight,
    RowMirror,
    RowHalfMirror,
    RowBroadcast15,
    RowBroadcast31,
    RowShare(u8),
    RowXor(u8),
}

#[derive(Clone, Copy)]
pub struct Lds {
    pub op: LdsOp,
    pub dst: u16,
    pub address: u16,
    pub data: [u16; 2],
    /// One offset, or two of a byte each.
    pub offset: u16,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Segment {
    Flat,
    Scratch,
    Global,
}

/// What flat and buffer instructions share.
#[derive(Clone, Copy)]
pub struct VectorAccess {
    pub transfer: Transfer,
    /// Absent for a store, and for an atomic that returns nothing.
    pub dst: Option<u16>,
    pub data: u16,
    pub offset: i32,
    pub policy: CachePolicy,
}

#[derive(Clone, Copy)]
pub struct Flat {
    pub access: VectorAccess,
    pub segment: Segment,
    pub vector_address: Option<u16>,
    pub scalar_address: Option<u8>,
}

impl Flat {
    /// Whether the VGPRs hold a whole address, not an offset.
    pub fn has_wide_address(&self) -> bool {
        self.segment != Segment::Scratch && self.scalar_address.is_none()
    }
}

#[derive(Clone, Copy)]
pub struct Buffer {
    pub access: VectorAccess,
    pub resource: u8,
    pub index: Option<u16>,
    pub vector_offset: Option<u16>,
    pub scalar_offset: Operand,
}

#[derive(Clone, Copy)]
pub struct Image {
    pub op: ImageOp,
    pub axes: Axes,
    pub data: u16,
    pub components: Components,
    /// `DMASK`. For a gather it chooses the component, and all four registers are written.
    pub mask: u8,
    /// The VGPRs of any gradients, then of the coordinates, then of any level.
    pub addresses: [u16; Self::MAX_ADDRESSES],
    /// How many of those the encoding names. The rest follow the last.
    pub address_fields: u8,
    pub resource: u8,
    pub sampler: u8,
    pub unnormalized: bool,
    pub policy: CachePolicy,
}

impl Image {
    /// A 3D sample with gradients.
    pub const MAX_ADDRESSES: usize = 9;

    pub fn address_count(op: ImageOp, geometry: Geometry) -> usize {
        let point = 1 + usize::from(geometry.has_height()) + usize::from(geometry.has_depth());
        match op.detail() {
            _ if op == ImageOp::Query => 1,
            Some(Detail::Gradients) => 2 * filtered_axes(geometry) + point,
            _ => point + usize::from(op.has_level()),
        }
    }
}

/// What decides the meaning of an image instruction's address registers.
#[derive(Clone, Copy)]
pub enum Axes {
    /// The instruction, from gfx10 on.
    Given(Geometry),
    /// The descriptor, and whether the instruction says that it has a layer.
    Described { layered: bool },
}

/// An instruction's cache-policy bits, under each generation's names.
#[derive(Clone, Copy)]
pub enum CachePolicy {
    Gfx90a { glc: bool, slc: bool, scc: bool },
    Gfx942 { sc0: bool, nt: bool, sc1: bool },
    Gfx10 { glc: bool, slc: bool, dlc: bool },
    Gfx11 { glc: bool, slc: bool, dlc: bool },
    Gfx12 { hint: u8, scope: u8 },
}

impl CachePolicy {
    /// Whether an atomic returns the old value.
    pub fn returns(self) -> bool {
        match self {
            Self::Gfx90a { glc, .. } | Self::Gfx10 { glc, .. } | Self::Gfx11 { glc, .. } => glc,
            Self::Gfx942 { sc0, .. } => sc0,
            Self::Gfx12 { hint, .. } => hint & 1 == 1,
        }
    }

    /// The scope of a load, store or cache instruction, after LLVM's AMDGPU memory model.
    pub fn scope(self) -> Scope {
        match self {
            Self::Gfx942 { sc0: true, sc1: true, .. } | Self::Gfx12 { scope: 3, .. } => {
                Scope::System
            }
            Self::Gfx90a { glc: true, .. }
            | Self::Gfx942 { sc1: true, .. }
            | Self::Gfx10 { glc: true, dlc: true, .. }
            | Self::Gfx11 { glc: true, .. }
            | Self::Gfx12 { scope: 2, .. } => Scope::Device,
            _ => Scope::Workgroup,
        }
    }

    pub fn atomic_scope(self) -> Scope {
        match self {
            Self::Gfx942 { sc1: true, .. } | Self::Gfx12 { scope: 3, .. } => Scope::System,
            _ => Scope::Device,
        }
    }
}
