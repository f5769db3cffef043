//! Reduces every form of vector ALU instruction to one or two passes of a lane operation.
//!
//! SDWA, `op_sel`, true 16-bit registers, packed and mixed-precision math differ only in which bits
//! of each register they take and give, and that is worked out here, once.

use amdgpu_pm4::Family;

use super::Result;
use super::cross_lane::Permutation;
use crate::ErrorKind;
use crate::decode::Encoding;
use crate::float::Rounding;
use crate::instruction::{Extension, Modifiers, Rest, Vector, has};
use crate::operand::{INLINE_FLOATS, Operand, Type};
use crate::semantics::{Behaviour, Kernel, LaneOp, Packing, SourceLayout};
use crate::wave::Mode;
use crate::wiring::{Input, Output, Slot, Uniform, Wiring};

#[derive(Clone)]
pub struct Pass {
    pub op: &'static LaneOp,
    pub kernel: &'static Kernel,
    pub wiring: Wiring,
    pub sources: Vec<Source>,
    pub dst: Destination,
    /// The result goes to a latch, and only from there to `dst`.
    pub defers: bool,
    pub mask_dst: Operand,
    pub permutation: Option<Permutation>,
    /// `omod`'s factor, and whether to clamp to [0, 1], if a float result needs either.
    pub scaling: Option<(f32, bool)>,
    /// The result needs scaling, another rounding, or its denormals flushed.
    pub finishes: bool,
    pub writes_exec: bool,
    pub uniform: bool,
    pub indexing: Option<Indexing>,
}

/// What M0 is added to.
#[derive(Clone, Copy)]
pub enum Indexing {
    /// `v_movrel`.
    Relative { source: bool, dst: bool },
    /// Under gfx9's `s_set_gpr_idx_on`, M0 itself says.
    ByMode,
}

#[derive(Clone)]
pub struct Source {
    pub operand: Operand,
    pub of: Type,
    pub select: Select,
    /// Sign bits to clear, then to flip, in the top dword.
    pub clear: u32,
    pub flip: u32,
    pub flushes: bool,
    /// It needs more than an [`Input`] can say, and so is prepared in a latch.
    pub latched: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Select {
    Whole,
    Field {
        field: Field,
        signed: bool,
    },
    /// The half at this shift, converted to a single.
    Widen(u8),
    /// The halves at these shifts.
    Halves([u8; 2]),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Field {
    pub shift: u8,
    pub bits: u8,
}

#[derive(Clone, Copy)]
pub struct Destination {
    pub operand: Operand,
    pub wide: bool,
    pub field: Field,
    pub rest: Rest,
}

impl Field {
    pub const WHOLE: Self = Self { shift: 0, bits: 32 };

    pub fn half(high: bool) -> Self {
        Self { shift: 16 * u8::from(high), bits: 16 }
    }

    fn of_selector(selector: u8) -> Self {
        match selector {
            0..4 => Self { shift: 8 * selector, bits: 8 },
            4 | 5 => Self::half(selector == 5),
            _ => Self::WHOLE,
        }
    }

    #[inline(always)]
    pub fn mask(self) -> u32 {
        u32::MAX >> (32 - self.bits) << self.shift
    }
}

impl Pass {
    /// The only pass of `vector`, or if it is packed, the low or the `high` one.
    pub fn new(vector: &Vector, high: bool, mode: Mode) -> Result<Self> {
        let Behaviour::Lanes(op) = &vector.op.behaviour else {
            return Err(ErrorKind::IllegalInstruction(vector.opcode.stem().into()));
        };
        let Modifiers { clamp, omod, .. } = vector.modifiers;
        let gives_float = op.result.and_then(Type::float_format).is_some();
        let kernel = &**match &op.saturating {
            Some(saturating) if clamp => saturating,
            // On a comparison or a conversion from float, the bit only asks for exceptions.
            None if clamp
                && !gives_float
                && !op.sources.iter().any(|of| of.float_format().is_some()) =>
            {
                let name = vector.opcode.stem();
                return Err(ErrorKind::UnknownInstruction(format!("{name} with clamp")));
            }
            _ => &op.kernel,
        };
        let factor = [1.0, 2.0, 4.0, 0.5][usize::from(omod)];
        let scaling = (gives_float && (clamp || omod != 0)).then_some((factor, clamp));
        let finishes = op.result.and_then(Type::float_format).is_some_and(|format| {
            let rounds = op.terms.is_some() && mode.rounding(format) != Rounding::NearestEven;
            scaling.is_some() || rounds || op.obeys_denormal_mode && mode.flushes_outputs(format)
        });
        let indexing = match vector.op.layout {
            SourceLayout::Relative { source, dst } => Some(Indexing::Relative { source, dst }),
            _ => mode.indexes_vgprs().then_some(Indexing::ByMode),
        };
        let permutation = match vector.extension {
            Some(Extension::Dpp(dpp)) => Some(Permutation::new(dpp)),
            _ => None,
        };

        let (mut inputs, mut sources) = ([Input::plain(Slot::ZEROS); 4], Vec::new());
        for (i, &of) in op.sources.iter().enumerate() {
            let ((operand, select), (clear, flip)) =
                (locate(vector, i, high), sign_changes(vector, i, high));
            let flushes = op.obeys_denormal_mode
                && of.float_format().is_some_and(|format| mode.flushes_inputs(format));
            let source = Source { operand, of, select, clear, flip, flushes, latched: false };
            let moves = i == 0 && permutation.is_some()
                || indexing.is_some() && matches!(operand, Operand::Vgpr(_));
            let input = source.input().filter(|_| !moves);
            inputs[i] = input.unwrap_or(Input::plain(Slot::source(i)));
            sources.push(Source { latched: input.is_none(), ..source });
        }
        let dst = Destination::new(vector, high);
        let output = dst.output(op.result).filter(|_| !finishes && indexing.is_none());
        Ok(Self {
            op,
            kernel,
            wiring: Wiring { inputs, output: output.unwrap_or(Output::plain(Slot::result(0))) },
            sources,
            dst,
            defers: output.is_none() && op.result.is_some(),
            mask_dst: vector.mask_dst,
            permutation,
            scaling,
            finishes,
            writes_exec: vector.op.writes_exec,
            uniform: vector.op.uniform,
            indexing,
        })
    }

    /// Whether the kernel does it all, but for writing a lane mask.
    pub fn is_direct(&self) -> bool {
        !self.defers && !self.uniform && self.sources.iter().all(|source| !source.latched)
    }

    /// Whether this may be run to its end before `other` begins, though they are one instruction.
    pub fn can_precede(&self, other: &Self) -> bool {
        let Operand::Vgpr(written) = self.dst.operand else { return false };
        let is_spoilt = |source: &Source| {
            let Operand::Vgpr(read) = source.operand else { return false };
            let bits_read = match source.select {
                Select::Field { field, .. } => field.mask(),
                Select::Whole if source.of.is_16_bit() => Field::half(false).mask(),
                _ => u32::MAX,
            };
            read <= written + u16::from(self.dst.wide)
                && written < read + u16::from(source.of.dwords())
                && bits_read & self.dst.written() != 0
        };
        self.indexing.is_none()
            && self.permutation.is_none()
            && !other.sources.iter().any(is_spoilt)
    }

    /// Makes this the `nth` of two passes that both read before either writes.
    pub fn deferred(mut self, nth: usize) -> Self {
        (self.wiring.output, self.defers) = (Output::plain(Slot::result(nth)), true);
        self
    }
}

impl Source {
    fn input(&self) -> Option<Input> {
        let Self { operand, of, clear, flip, .. } = *self;
        let shift = match self.select {
            _ if of == Type::LaneId => return Some(Input::plain(Slot::ZEROS)),
            _ if self.flushes || clear | flip != 0 && of.float_format().is_none() => return None,
            Select::Whole => 0,
            Select::Field { field: Field { shift, bits: 16 }, .. } if of.is_16_bit() => shift,
            _ => return None,
        };
        let (slot, uniform) = match Slot::of(operand) {
            Some(slot) => (slot, Uniform::default()),
            None => (Slot::ZEROS, Uniform::of(operand, true)?),
        };
        Some(Input { slot, uniform, shift, clear, flip })
    }
}

/// Where source `i` is, in the low or the `high` pass.
fn locate(vector: &Vector, i: usize, high: bool) -> (Operand, Select) {
    let Vector { op, modifiers, sources, .. } = *vector;
    let (of, operand) = (op.sources()[i], sources[i]);
    let accumulates = op.layout == SourceLayout::Accumulate && i == 2;
    let op_sel = has(modifiers.op_sel, if accumulates { Modifiers::DST } else { i });
    let op_sel_hi = has(modifiers.op_sel_hi, i);
    let upper = if high { op_sel_hi } else { op_sel };
    let half = |high| match high {
        true => Select::Field { field: Field::half(true), signed: false },
        false => Select::Whole,
    };
    match (op.packing, vector.extension) {
        _ if of == Type::Modifiers => {
            (Operand::Constant(modifiers.to_word().into()), Select::Whole)
        }
        (Packing::Halves, _) => (operand, half(upper)),
        (Packing::Dwords, _) => (operand.offset(upper.into()), Select::Whole),
        (Packing::Move, _) => {
            let from = usize::from(high);
            (sources[from].offset(has(modifiers.op_sel, from).into()), Select::Whole)
        }
        (Packing::Mixed { .. }, _) if op_sel_hi => {
            (as_half(operand), Select::Widen(Field::half(op_sel).shift))
        }
        (_, Some(Extension::Sdwa(sdwa))) if i < 2 && sdwa.selectors[i] != 6 => {
            let field = Field::of_selector(sdwa.selectors[i]);
            (operand, Select::Field { field, signed: has(sdwa.sign_extend, i) })
        }
        _ if of.is_pair()
            && vector.opcode.encoding == Encoding::Vop3p
            && (op_sel || !op_sel_hi) =>
        {
            (operand, Select::Halves([op_sel, op_sel_hi].map(|high| Field::half(high).shift)))
        }
        _ => (operand, half(of.is_16_bit() && op_sel || op.layout == SourceLayout::HighHalf)),
    }
}

/// The decoder took a mixed-precision source for a single, which matters to an inline float.
fn as_half(operand: Operand) -> Operand {
    let constant = |of: Type, value| Operand::Constant(of.inline_float(value));
    let value = INLINE_FLOATS.into_iter().find(|&value| constant(Type::F32, value) == operand);
    value.map_or(operand, |value| constant(Type::F16, value))
}

/// The bits of source `i` that `abs` clears and that `neg` flips.
fn sign_changes(vector: &Vector, i: usize, high: bool) -> (u32, u32) {
    let (op, of) = (vector.op, vector.op.sources()[i]);
    let (neg, abs) = (has(vector.modifiers.neg, i), has(vector.modifiers.abs, i));
    let bits = |set: bool, bits: u32| if set { bits } else { 0 };
    let sign = if of.is_16_bit() { 1 << 15 } else { 1 << 31 };
    let repurposed = op.sources().contains(&Type::Modifiers) && of.float_format().is_none();
    match (of.is_pair(), vector.opcode.encoding) {
        _ if repurposed || of == Type::Mask => (0, 0),
        _ if op.is_packed() => (0, bits(if high { abs } else { neg }, sign)),
        (true, Encoding::Vop3p) => (0, bits(neg, 1 << 15) | bits(abs, 1 << 31)),
        (true, _) => (bits(abs, 0x8000_8000), bits(neg, 0x8000_8000)),
        (false, _) => (bits(abs, sign), bits(neg, sign)),
    }
}

impl Destination {
    /// The bits of the register that change.
    #[inline(always)]
    pub fn written(&self) -> u32 {
        if self.rest == Rest::Preserve { self.field.mask() } else { u32::MAX }
    }

    fn output(&self, result: Option<Type>) -> Option<Output> {
        let is_half = result?.is_16_bit() && self.field.bits == 16 && self.rest != Rest::SignExtend;
        let (slot, shift) = (Slot::of(self.operand)?, self.field.shift);
        (is_half || self.field == Field::WHOLE).then(|| Output {
            slot,
            shift,
            kept: !self.written(),
        })
    }

    fn new(vector: &Vector, high: bool) -> Self {
        let result = vector.op.result().unwrap_or(Type::B32);
        let whole = Self {
            operand: vector.dst,
            wide: result.is_64_bit(),
            field: Field::WHOLE,
            rest: Rest::Zero,
        };
        let half = |high| Self { field: Field::half(high), rest: Rest::Preserve, ..whole };
        match (vector.op.packing, vector.extension) {
            (Packing::Halves, _) => half(high),
            (Packing::Dwords | Packing::Move, _) => {
                Self { operand: vector.dst.offset(high.into()), ..whole }
            }
            (Packing::Mixed { high_result }, _) if result.is_16_bit() => half(high_result),
            (_, Some(Extension::Sdwa(sdwa))) => {
                Self { field: Field::of_selector(sdwa.dst_selector), rest: sdwa.dst_rest, ..whole }
            }
            _ if result.is_16_bit() && !zeroes_high_half(vector) => {
                half(has(vector.modifiers.op_sel, Modifiers::DST))
            }
            _ => whole,
        }
    }
}

/// gfx9's older 16-bit instructions do, as LLVM's `zeroesHigh16BitsOfDest` records. They are those
/// with a 32-bit encoding, the multiply-adds aside, and those called legacy.
fn zeroes_high_half(vector: &Vector) -> bool {
    let opcode = vector.opcode;
    let has_short_form =
        opcode.stem() != opcode.mnemonic && vector.op.layout == SourceLayout::Plain;
    opcode.arch.family() == Family::Gfx9 && (has_short_form || opcode.mnemonic.contains("legacy"))
}
