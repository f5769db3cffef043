//! Scalar instructions, and the little languages of their immediates.

use amdgpu_pm4::Family::*;

use super::{Line, inline_name};
use crate::Arch;
use crate::decode::{Encoding, Opcode};
use crate::instruction::Scalar;
use crate::operand::Operand;
use crate::semantics::{Control, ScalarAction};

impl Line {
    pub(super) fn scalar(&mut self, opcode: &Opcode, scalar: &Scalar) {
        let Scalar { op, dst, sources, immediate } = *scalar;
        let control = match op.action {
            ScalarAction::Control(control) => Some(control),
            _ => None,
        };
        if let Some(of) = op.result {
            self.push_registers(dst, of.dwords());
        }
        if control == Some(Control::SetRegister) {
            self.push(self.hardware_register(immediate));
        }
        let shown =
            if opcode.encoding == Encoding::Sopk { usize::from(op.result.is_none()) } else { 2 };
        for (&source, &of) in sources.iter().zip(&op.sources).take(shown) {
            self.push(match source {
                Operand::Literal(bits) if opcode.encoding == Encoding::Sopk => {
                    inline_name(bits, of).unwrap_or(format!("{bits:#x}"))
                }
                _ => self.operand(source, of, of.dwords()),
            });
        }
        let text = match (control, opcode.encoding) {
            (Some(Control::SetRegister), _) => return,
            (Some(Control::GetRegister), _) => self.hardware_register(immediate),
            (Some(Control::Branch(_) | Control::Call), _) => immediate.to_string(),
            (Some(Control::SendMessage { .. } | Control::AskMessage), _) => self.message(immediate),
            (Some(Control::IndexVgprs), _) => {
                let names = (0..).zip(["SRC0", "SRC1", "SRC2", "DST"]);
                let set: Vec<_> =
                    names.filter(|(i, _)| immediate >> i & 1 == 1).map(|n| n.1).collect();
                format!("gpr_idx({})", set.join(","))
            }
            (_, Encoding::Sopk) => format!("{immediate:#x}"),
            (_, Encoding::Sopp) => match self.program_immediate(opcode.mnemonic, immediate) {
                Some(text) => text,
                None => return,
            },
            _ => return,
        };
        self.push(text);
    }

    fn program_immediate(&self, mnemonic: &str, immediate: u16) -> Option<String> {
        Some(match &mnemonic[2..] {
            "barrier" | "code_end" | "icache_inv" | "wakeup" | "wait_idle" | "endpgm_saved"
            | "set_gpr_idx_off" | "ttracedata" => return None,
            "endpgm" => return (immediate != 0).then(|| immediate.to_string()),
            "waitcnt" => self.wait_counts(immediate),
            "waitcnt_depctr" | "wait_alu" => self.dependency_counts(immediate),
            "delay_alu" => alu_delay(immediate),
            "clause"
            | "inst_prefetch"
            | "set_inst_prefetch_distance"
            | "round_mode"
            | "ttracedata_imm" => format!("{immediate:#x}"),
            name if name.starts_with("wait_") || immediate > 64 => format!("{immediate:#x}"),
            _ => immediate.to_string(),
        })
    }

    fn wait_counts(&self, immediate: u16) -> String {
        let field = |low: u16, max: u16| (immediate >> low & max, max);
        let split_vm = (immediate & 0xf | immediate >> 14 << 4, 63);
        let counts = match self.family {
            Gfx9 => [split_vm, field(4, 7), field(8, 15)],
            Gfx10 => [split_vm, field(4, 7), field(8, 63)],
            _ => [field(10, 63), field(0, 7), field(4, 63)],
        };
        counters(["vmcnt", "expcnt", "lgkmcnt"].into_iter().zip(counts))
    }

    fn dependency_counts(&self, immediate: u16) -> String {
        let fields = [
            ("depctr_hold_cnt", 7, 1),
            ("depctr_sa_sdst", 0, 1),
            ("depctr_va_vdst", 12, 15),
            ("depctr_va_sdst", 9, 7),
            ("depctr_va_ssrc", 8, 1),
            ("depctr_va_vcc", 1, 1),
            ("depctr_vm_vsrc", 2, 7),
        ];
        match immediate & 0x60 {
            0 => counters(fields.map(|(name, low, max)| (name, (immediate >> low & max, max)))),
            _ => format!("{immediate:#x}"),
        }
    }

    fn message(&self, immediate: u16) -> String {
        let name = match (immediate, self.family >= Gfx11) {
            (1, _) => "INTERRUPT",
            (3, true) => "DEALLOC_VGPRS",
            (10, false) => "GET_DOORBELL",
            (128, true) => "RTN_GET_DOORBELL",
            (130, true) => "RTN_GET_TMA",
            (131, true) => "RTN_GET_REALTIME",
            (133, true) => "RTN_GET_TBA",
            _ => return format!("sendmsg({immediate}, 0, 0)"),
        };
        format!("sendmsg(MSG_{name})")
    }

    fn hardware_register(&self, immediate: u16) -> String {
        let (id, shift, bits) = (immediate & 0x3f, immediate >> 6 & 0x1f, (immediate >> 11) + 1);
        let name = match (id, self.family) {
            (1, Gfx12) => "WAVE_MODE",
            (2, Gfx12) => "WAVE_STATUS",
            (4, Gfx12) => "WAVE_STATE_PRIV",
            (17, Gfx12) => "WAVE_EXCP_FLAG_PRIV",
            (18, Gfx12) => "WAVE_EXCP_FLAG_USER",
            (19, Gfx12) => "WAVE_TRAP_CTRL",
            (23, Gfx12) => "WAVE_HW_ID1",
            (24, Gfx12) => "WAVE_HW_ID2",
            (29, Gfx12) => "SHADER_CYCLES_LO",
            (30, Gfx12) => "SHADER_CYCLES_HI",
            (1, _) => "MODE",
            (2, _) => "STATUS",
            (3, Gfx9 | Gfx10 | Gfx11) => "TRAPSTS",
            (4, Gfx9) => "HW_ID",
            (7, _) => "IB_STS",
            (20, Gfx9) if self.arch != Arch::Gfx90a => "XCC_ID",
            (20, Gfx10 | Gfx11) => "FLAT_SCR_LO",
            (21, Gfx10 | Gfx11) => "FLAT_SCR_HI",
            (23, Gfx10 | Gfx11) => "HW_ID1",
            (24, Gfx10 | Gfx11) => "HW_ID2",
            (29, Gfx10 | Gfx11) => "SHADER_CYCLES",
            _ => "",
        };
        let name = if name.is_empty() { id.to_string() } else { format!("HW_REG_{name}") };
        if (shift, bits) == (0, 32) {
            format!("hwreg({name})")
        } else {
            format!("hwreg({name}, {shift}, {bits})")
        }
    }
}

/// The counters that are below their maximum, or all if none is.
fn counters(counts: impl IntoIterator<Item = (&'static str, (u16, u16))>) -> String {
    let counts: Vec<_> = counts.into_iter().collect();
    let all = counts.iter().all(|(_, (count, max))| count == max);
    let shown = counts.iter().filter(|(_, (count, max))| all || count != max);
    shown.map(|(name, (count, _))| format!("{name}({count})")).collect::<Vec<_>>().join(" ")
}

fn alu_delay(immediate: u16) -> String {
    let dependency = |id: u16| match id {
        1..=4 => format!("VALU_DEP_{id}"),
        5..=7 => format!("TRANS32_DEP_{}", id - 4),
        8 => "FMA_ACCUM_CYCLE_1".into(),
        _ => format!("SALU_CYCLE_{}", id.wrapping_sub(8)),
    };
    let (first, skip, second) = (immediate & 15, immediate >> 4 & 7, immediate >> 7 & 15);
    let parts = [
        (first != 0).then(|| format!("instid0({})", dependency(first))),
        (skip == 1).then(|| "instskip(NEXT)".into()),
        (skip > 1).then(|| format!("instskip(SKIP_{})", skip - 1)),
        (second != 0).then(|| format!("instid1({})", dependency(second))),
    ];
    let parts: Vec<String> = parts.into_iter().flatten().collect();
    if parts.is_empty() { "0".into() } else { parts.join(" | ") }
}
