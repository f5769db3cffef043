//! Vector ALU instructions.

use amdgpu_pm4::Family::*;

use super::{Line, list};
use crate::decode::Encoding;
use crate::float::Format;
use crate::instruction::{Dpp, DppPattern, Extension, Modifiers, Rest, Sdwa, Vector, has};
use crate::operand::{Operand, Type};
use crate::semantics::{Behaviour, CrossLane, Element, MatrixFamily, Packing, SourceLayout};

impl Line {
    pub(super) fn vector(&mut self, vector: &Vector) {
        let (op, encoding, stem) = (vector.op, vector.opcode.encoding, vector.opcode.stem());
        self.mnemonic = match vector.extension {
            None => vector.opcode.mnemonic.into(),
            Some(Extension::Sdwa(_)) if op.sources().is_empty() => stem.into(),
            Some(Extension::Sdwa(_)) => format!("{stem}_sdwa"),
            Some(_) if matches!(encoding, Encoding::Vop3 | Encoding::Vop3p) => {
                format!("{stem}_e64_dpp")
            }
            Some(_) if op.result().is_none() => stem.into(),
            Some(_) => format!("{stem}_dpp"),
        };
        if let Some(of) = op.result() {
            self.push(self.register_half(vector, Modifiers::DST, vector.dst, of));
        }
        if op.writes_mask() && !op.uniform && !(op.writes_exec && self.family >= Gfx10) {
            self.push_registers(vector.mask_dst, self.wave_size.halves() as u8);
        }
        let shown = |&(i, &of): &(usize, &Type)| match of {
            Type::LaneId | Type::Modifiers => false,
            Type::Mask => i < 3 && encoding != Encoding::Vopd,
            _ => i != 2 || op.layout != SourceLayout::Accumulate,
        };
        let mut count = 0;
        for (i, &of) in op.sources().iter().enumerate().filter(shown) {
            self.push(self.source(vector, i, of));
            count += 1;
        }
        match encoding {
            Encoding::Vop3 => self.long_modifiers(vector, count),
            Encoding::Vop3p => self.packed_modifiers(vector, count),
            _ => {}
        }
        self.modifier(vector.modifiers.clamp, "clamp");
        if !stem.contains("bitop3") {
            let omod = ["", "mul:2", "mul:4", "div:2"][usize::from(vector.modifiers.omod)];
            self.modifier(!omod.is_empty(), omod);
        }
        match vector.extension {
            Some(Extension::Sdwa(sdwa)) => self.sdwa(sdwa, op.result().is_some(), count),
            Some(Extension::Dpp(dpp)) => self.dpp(dpp),
            None => {}
        }
    }

    /// Whether LLVM names the halves of this instruction's registers.
    fn names_halves(&self, vector: &Vector) -> bool {
        self.family == Gfx11 && vector.opcode.encoding != Encoding::Vop3p && !vector.op.is_packed()
    }

    fn register_half(
        &self,
        vector: &Vector,
        position: usize,
        operand: Operand,
        of: Type,
    ) -> String {
        let name = self.operand(operand, of, vector.op.dwords(position, of, self.wave_size));
        match (operand, has(vector.modifiers.op_sel, position)) {
            (Operand::Vgpr(_), high) if of.is_16_bit() && self.names_halves(vector) => {
                name + if high { ".h" } else { ".l" }
            }
            _ => name,
        }
    }

    fn source(&self, vector: &Vector, i: usize, of: Type) -> String {
        let (op, operand) = (vector.op, vector.sources[i]);
        let mut text = match operand {
            Operand::Literal(bits) if op.layout == SourceLayout::Literal(i) => {
                format!("{bits:#x}")
            }
            Operand::Literal(_) if op.is_packed() => self.operand(operand, Type::B32, 1),
            _ => self.register_half(vector, i, operand, of),
        };
        let listed = vector.opcode.encoding == Encoding::Vop3p
            && !matches!(op.packing, Packing::Mixed { .. });
        if listed || vector.opcode.mnemonic.contains("bitop3") {
            return text;
        }
        let (neg, abs) = (has(vector.modifiers.neg, i), has(vector.modifiers.abs, i));
        if abs {
            text = format!("|{text}|");
        }
        match vector.extension {
            Some(Extension::Sdwa(sdwa)) if has(sdwa.sign_extend, i) => format!("sext({text})"),
            _ if neg && !abs && matches!(operand, Operand::Constant(_) | Operand::Literal(_)) => {
                format!("neg({text})")
            }
            _ if neg => format!("-{text}"),
            _ => text,
        }
    }

    fn bit_list(
        &mut self,
        name: &str,
        mask: u8,
        default: u8,
        bits: impl Iterator<Item = usize> + Clone,
    ) {
        let differs = bits.clone().any(|bit| has(mask ^ default, bit));
        self.modifier(differs, format!("{name}:{}", list(bits.map(|bit| mask >> bit & 1))));
    }

    fn long_modifiers(&mut self, vector: &Vector, sources: usize) {
        let (op, modifiers, stem) = (vector.op, vector.modifiers, vector.opcode.stem());
        let op_sel = modifiers.op_sel;
        if stem.contains("bitop3") {
            let table = modifiers.truth_table();
            let text = if table <= 10 { table.to_string() } else { format!("{table:#x}") };
            self.modifier(table != 0, format!("bitop3:{text}"));
        }
        if let Behaviour::CrossLane(CrossLane::Permute16 { .. }) = op.behaviour {
            self.bit_list("op_sel", op_sel, 0, 0..2);
        } else if op.sources().contains(&Type::Modifiers) && self.family == Gfx12 {
            let byte = if sources == 1 { op_sel.reverse_bits() >> 6 } else { op_sel >> 2 };
            self.modifier(byte != 0, format!("byte_sel:{byte}"));
        } else if stem == "v_cndmask_b16" && self.names_halves(vector) {
            // The registers' names say it all.
        } else if op.result().is_none() && (op.writes_exec || vector.extension.is_some()) {
            self.bit_list("op_sel", op_sel, 0, 0..sources);
        } else {
            let types =
                op.sources().iter().filter(|of| !matches!(of, Type::Mask | Type::Modifiers));
            self.bit_list("op_sel", op_sel, 0, (0..types.count()).chain([Modifiers::DST]));
        }
    }

    fn packed_modifiers(&mut self, vector: &Vector, sources: usize) {
        let Modifiers { neg, abs, op_sel, op_sel_hi, .. } = vector.modifiers;
        match (&vector.op.behaviour, vector.op.packing) {
            (Behaviour::Matrix(matrix), _) if matrix.family == MatrixFamily::Mfma => {
                self.modifier(abs != 0, format!("cbsz:{abs}"));
                self.modifier(op_sel != 0, format!("abid:{op_sel}"));
                if matrix.sum == Element::Float(Format::F64) && self.arch != crate::Arch::Gfx90a {
                    self.bit_list("neg", neg, 0, 0..3);
                } else {
                    self.modifier(neg != 0, format!("blgp:{neg}"));
                }
            }
            (_, Packing::Mixed { .. }) => {
                self.bit_list("op_sel", op_sel, 0, 0..sources);
                self.bit_list("op_sel_hi", op_sel_hi, 0, 0..sources);
            }
            _ if matches!(vector.op.layout, SourceLayout::Accumulator { .. }) => {}
            _ => {
                self.bit_list("op_sel", op_sel, 0, 0..sources);
                self.bit_list("op_sel_hi", op_sel_hi, 0b111, 0..sources);
                self.bit_list("neg_lo", neg, 0, 0..sources);
                self.bit_list("neg_hi", abs, 0, 0..sources);
            }
        }
    }

    fn sdwa(&mut self, sdwa: Sdwa, has_result: bool, sources: usize) {
        let name = |selector: u8| {
            ["BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD"]
                [usize::from(selector)]
        };
        let rest = match sdwa.dst_rest {
            Rest::Zero => "PAD",
            Rest::SignExtend => "SEXT",
            Rest::Preserve => "PRESERVE",
        };
        let selects_result =
            has_result && !self.mnemonic.contains("f32_fp8") && !self.mnemonic.contains("f32_bf8");
        self.modifier(
            selects_result,
            format!("dst_sel:{} dst_unused:UNUSED_{rest}", name(sdwa.dst_selector)),
        );
        for (i, selector) in sdwa.selectors.into_iter().enumerate() {
            self.modifier(i < sources, format!("src{i}_sel:{}", name(selector)));
        }
    }

    fn dpp(&mut self, dpp: Dpp) {
        use DppPattern::*;
        let pattern = match dpp.pattern {
            Eight(lanes) => format!("dpp8:{}", list((0..8).map(|i| lanes >> (3 * i) & 7))),
            Quad(lanes) => format!("quad_perm:{}", list((0..4).map(|i| lanes >> (2 * i) & 3))),
            RowShiftLeft(by) => format!("row_shl:{by}"),
            RowShiftRight(by) => format!("row_shr:{by}"),
            RowRotateRight(by) => format!("row_ror:{by}"),
            WaveShiftLeft => "wave_shl:1".into(),
            WaveRotateLeft => "wave_rol:1".into(),
            WaveShiftRight => "wave_shr:1".into(),
            WaveRotateRight => "wave_ror:1".into(),
            RowMirror => "row_mirror".into(),
            RowHalfMirror => "row_half_mirror".into(),
            RowBroadcast15 => "row_bcast:15".into(),
            RowBroadcast31 => "row_bcast:31".into(),
            RowShare(lane) if self.family == Gfx9 => format!("row_newbcast:{lane}"),
            RowShare(lane) => format!("row_share:{lane}"),
            RowXor(mask) => format!("row_xmask:{mask}"),
        };
        self.modifiers.push(pattern);
        let sixteen = !matches!(dpp.pattern, Eight(_));
        self.modifier(
            sixteen,
            format!("row_mask:{:#x} bank_mask:{:#x}", dpp.row_mask, dpp.bank_mask),
        );
        self.modifier(sixteen && dpp.bound_control, "bound_ctrl:1");
        self.modifier(dpp.fetch_inactive, "fi:1");
    }
}
