//! The vector ALU's encodings, with their SDWA and DPP extensions.

use amdgpu_pm4::Family::*;

use super::reader::{FIRST_VGPR, LITERAL, Reader};
use super::{Encoding, Opcode, Result, operation};
use crate::WaveSize;
use crate::instruction::{Dpp, DppPattern, Extension, Modifiers, Rest, Sdwa, Vector};
use crate::operand::{Operand, Type, sgpr};
use crate::semantics::{Behaviour, MatrixFamily, Operation, SourceLayout, VectorOp};

// Codes of the first source that announce an extension.
const DPP8: u32 = 233;
const DPP8_FETCH_INACTIVE: u32 = 234;
const SDWA: u32 = 249;
const DPP16: u32 = 250;

/// An encoding's fields, before the operation's types give them meaning.
#[derive(Default)]
struct Fields {
    dst: u32,
    /// `None` for VCC.
    mask_dst: Option<u32>,
    sources: Vec<u32>,
    modifiers: Modifiers,
    extension: Option<Extension>,
    /// The top bit of a 16-bit operand's VGPR number picks the half.
    true16: bool,
    /// Which operands are AGPRs: the sources, then [`Modifiers::DST`].
    accumulators: [bool; 4],
}

impl Reader {
    pub fn vector(&mut self, opcode: &'static Opcode, op: &'static VectorOp) -> Result<Vector> {
        let fields = match opcode.encoding {
            Encoding::Vop3 => self.long_fields(op)?,
            Encoding::Vop3p => self.packed_fields(op)?,
            Encoding::Vop1 | Encoding::Vop2 | Encoding::Vopc => self.short_fields(opcode, op)?,
            _ => {
                let sources = vec![self.field(7, 0), self.field(15, 8)];
                Fields { dst: self.field(22, 16), sources, ..Fields::default() }
            }
        };
        self.operands(opcode, op, fields)
    }

    pub fn dual(&mut self, x: &'static Opcode) -> Result<[Vector; 2]> {
        let y = self.opcode(Encoding::Vopd, self.field(21, 17))?;
        let x_dst = self.field(63, 56);
        let y_dst = self.field(55, 49) << 1 | !x_dst & 1;
        let mut half = |opcode, dst, at: u32| {
            let Operation::Vector(op) = operation(opcode)? else { return Err(self.invalid()) };
            let sources = vec![self.field(at + 8, at), FIRST_VGPR + self.field(at + 16, at + 9)];
            let modifiers = Modifiers { op_sel_hi: 0b111, ..Modifiers::default() };
            self.operands(opcode, op, Fields { dst, sources, modifiers, ..Fields::default() })
        };
        Ok([half(x, x_dst, 0)?, half(y, y_dst, 32)?])
    }

    fn short_fields(&mut self, opcode: &Opcode, op: &VectorOp) -> Result<Fields> {
        let mut fields = Fields {
            dst: self.field(24, 17),
            sources: vec![self.field(8, 0), FIRST_VGPR + self.field(16, 9)],
            modifiers: Modifiers { op_sel_hi: 0b111, ..Modifiers::default() },
            true16: self.family >= Gfx11 && !op.is_packed(),
            ..Fields::default()
        };
        if fields.sources[0] == SDWA && self.family <= Gfx10 {
            self.sdwa(&mut fields, opcode.encoding == Encoding::Vopc)?;
        } else if fields.sources[0] == DPP16 {
            fields.modifiers.neg = self.two_flags(52, 54);
            fields.modifiers.abs = self.two_flags(53, 55);
        }
        self.dpp(&mut fields)?;
        Ok(fields)
    }

    fn three_source_fields(&mut self) -> Result<Fields> {
        let sources = [32, 41, 50].map(|at| self.field(at + 8, at)).to_vec();
        let (neg, abs, clamp) = (self.byte(63, 61), self.byte(10, 8), self.flag(15));
        let modifiers = Modifiers { neg, abs, clamp, ..Modifiers::default() };
        let mut fields = Fields { dst: self.field(7, 0), sources, modifiers, ..Fields::default() };
        if self.family >= Gfx11 {
            self.dpp(&mut fields)?;
        }
        Ok(fields)
    }

    fn long_fields(&mut self, op: &VectorOp) -> Result<Fields> {
        let mut fields = self.three_source_fields()?;
        fields.modifiers.omod = self.byte(60, 59);
        fields.modifiers.op_sel_hi = 0b111;
        if op.writes_mask() && op.result().is_some() {
            fields.mask_dst = Some(self.field(14, 8));
            fields.modifiers.abs = 0;
        } else {
            fields.mask_dst = Some(fields.dst);
            fields.modifiers.op_sel = self.byte(14, 11);
        }
        Ok(fields)
    }

    fn packed_fields(&mut self, op: &VectorOp) -> Result<Fields> {
        let mut fields = self.three_source_fields()?;
        fields.modifiers.op_sel = self.byte(13, 11);
        fields.modifiers.op_sel_hi = self.byte(60, 59) | self.byte(14, 14) << 2;
        // MFMA has `cbsz` in place of `abs`, `abid` of `op_sel`, and `blgp` of `neg`.
        if matches!(&op.behaviour, Behaviour::Matrix(m) if m.family == MatrixFamily::Mfma) {
            fields.accumulators = [59, 60, 15, 15].map(|bit| self.flag(bit));
            let op_sel = self.byte(14, 11);
            fields.modifiers = Modifiers { op_sel, op_sel_hi: 0, clamp: false, ..fields.modifiers };
        }
        Ok(fields)
    }

    fn two_flags(&self, first: u32, second: u32) -> u8 {
        self.byte(first, first) | self.byte(second, second) << 1
    }

    fn sdwa(&mut self, fields: &mut Fields, compares: bool) -> Result<()> {
        self.extra_dword()?;
        let file = |scalar_flag| if self.flag(scalar_flag) { 0 } else { FIRST_VGPR };
        fields.sources = vec![file(55) + self.field(39, 32), file(63) + self.field(16, 9)];
        fields.modifiers.neg = self.two_flags(52, 60);
        fields.modifiers.abs = self.two_flags(53, 61);
        let mut sdwa = Sdwa {
            selectors: [self.byte(50, 48), self.byte(58, 56)],
            sign_extend: self.two_flags(51, 59),
            dst_selector: 6,
            dst_rest: Rest::Zero,
        };
        if compares {
            fields.mask_dst = self.flag(47).then(|| self.field(46, 40));
        } else {
            (fields.modifiers.clamp, fields.modifiers.omod) = (self.flag(45), self.byte(47, 46));
            sdwa.dst_selector = self.byte(42, 40);
            let rests = [Rest::Zero, Rest::SignExtend, Rest::Preserve];
            sdwa.dst_rest = *rests.get(self.field(44, 43) as usize).ok_or(self.invalid())?;
        }
        if sdwa.selectors.contains(&7)
            || sdwa.dst_selector == 7
            || fields.sources.contains(&LITERAL)
        {
            return Err(self.invalid());
        }
        fields.extension = Some(Extension::Sdwa(sdwa));
        Ok(())
    }

    fn dpp(&mut self, fields: &mut Fields) -> Result<()> {
        let code = fields.sources[0];
        let eight = matches!(code, DPP8 | DPP8_FETCH_INACTIVE) && self.family >= Gfx10;
        if code != DPP16 && !eight {
            return Ok(());
        }
        let at = self.extra_dword()?;
        fields.sources[0] = FIRST_VGPR + self.field(at + 7, at);
        fields.extension = Some(Extension::Dpp(if eight {
            Dpp {
                pattern: DppPattern::Eight(self.field(at + 31, at + 8)),
                row_mask: 0xf,
                bank_mask: 0xf,
                bound_control: true,
                fetch_inactive: code == DPP8_FETCH_INACTIVE,
            }
        } else {
            Dpp {
                pattern: self.dpp_pattern(self.field(at + 16, at + 8))?,
                row_mask: self.byte(at + 31, at + 28),
                bank_mask: self.byte(at + 27, at + 24),
                bound_control: self.flag(at + 19),
                fetch_inactive: self.flag(at + 18) && self.family >= Gfx10,
            }
        }));
        Ok(())
    }

    fn dpp_pattern(&self, control: u32) -> Result<DppPattern> {
        use DppPattern::*;
        let count = control as u8 & 0xf;
        Ok(match (control, self.family == Gfx9) {
            (..=0xff, _) => Quad(control as u8),
            (0x101..=0x10f, _) => RowShiftLeft(count),
            (0x111..=0x11f, _) => RowShiftRight(count),
            (0x121..=0x12f, _) => RowRotateRight(count),
            (0x130, true) => WaveShiftLeft,
            (0x134, true) => WaveRotateLeft,
            (0x138, true) => WaveShiftRight,
            (0x13c, true) => WaveRotateRight,
            (0x140, _) => RowMirror,
            (0x141, _) => RowHalfMirror,
            (0x142, true) => RowBroadcast15,
            (0x143, true) => RowBroadcast31,
            (0x150..=0x15f, _) => RowShare(count),
            (0x160..=0x16f, false) => RowXor(count),
            _ => return Err(self.invalid()),
        })
    }

    fn operands(
        &mut self,
        opcode: &'static Opcode,
        op: &'static VectorOp,
        mut fields: Fields,
    ) -> Result<Vector> {
        if let SourceLayout::Accumulator { source, dst } = op.layout {
            fields.accumulators = [source, false, false, dst];
        }
        let dst = match op.result() {
            None => Operand::Null,
            Some(_) if op.uniform => self.sgpr(fields.dst),
            Some(of) => {
                self.operand(op, Modifiers::DST, FIRST_VGPR + fields.dst, of, &mut fields)?
            }
        };
        let only_exec = op.writes_exec && self.family >= Gfx10;
        let mask_dst = match fields.mask_dst {
            _ if !op.writes_mask() || only_exec || op.uniform => Operand::Null,
            Some(code) => self.sgpr(code),
            None => Operand::Sgpr(sgpr::VCC),
        };
        let mut codes = std::mem::take(&mut fields.sources).into_iter();
        let mut sources = [Operand::Null; 4];
        for (i, &of) in op.sources().iter().enumerate() {
            sources[i] = match (op.layout, of) {
                (SourceLayout::Accumulate, _) if i == 2 => dst,
                (SourceLayout::Literal(at), _) if i == at => self.source(LITERAL, of, 0)?,
                (_, Type::LaneId | Type::Modifiers) => Operand::Null,
                _ => match codes.next() {
                    Some(code) => self.operand(op, i, code, of, &mut fields)?,
                    None => Operand::Sgpr(sgpr::VCC),
                },
            };
        }
        let Fields { modifiers, extension, .. } = fields;
        Ok(Vector { opcode, op, dst, mask_dst, sources, modifiers, extension })
    }

    /// Source `position`, or the destination.
    fn operand(
        &mut self,
        op: &VectorOp,
        position: usize,
        code: u32,
        of: Type,
        fields: &mut Fields,
    ) -> Result<Operand> {
        let Some(mut index) = code.checked_sub(FIRST_VGPR) else { return self.source(code, of, 0) };
        if of == Type::Mask || op.uniform && matches!(op.behaviour, Behaviour::Lanes(_)) {
            return Err(self.invalid());
        }
        if fields.true16 && of.is_16_bit() {
            fields.modifiers.op_sel |= ((index >> 7) as u8) << position;
            index &= 0x7f;
        }
        // The wave size is not known yet, and a wave64 names the fewest registers.
        let dwords = op.dwords(position, of, WaveSize::Wave64);
        Ok(Operand::Vgpr(self.vgpr(index, dwords, fields.accumulators[position])))
    }
}
