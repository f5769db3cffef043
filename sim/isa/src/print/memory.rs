//! Memory instructions.

use super::{Line, signed_hex};
use crate::instruction::{Buffer, CachePolicy, Flat, Lds, Segment, Smem, VectorAccess};
use crate::operand::Operand::{Null, Sgpr, Vgpr};
use crate::semantics::{CacheAction, LdsOp, SmemOp, Transfer};

impl Line {
    pub(super) fn smem(&mut self, smem: &Smem) {
        let SmemOp::Transfer { transfer, through_buffer } = smem.op else {
            return self.push_registers(smem.data, 2);
        };
        self.push_registers(smem.data, transfer.dwords() * transfer.operands().max(1));
        self.push_registers(Sgpr(smem.base), if through_buffer { 4 } else { 2 });
        match (smem.register_offset, smem.offset.map(signed_hex)) {
            (Null, Some(offset)) => self.push(offset),
            (register, offset) => {
                self.push_registers(register, 1);
                self.modifiers.extend(offset.map(|offset| format!("offset:{offset}")));
            }
        }
        self.policy(smem.policy, Some(transfer));
    }

    pub(super) fn lds(&mut self, lds: &Lds) {
        let registers = [lds.dst, lds.address, lds.data[0], lds.data[1]];
        for (register, dwords) in registers.into_iter().zip(lds.op.dwords()) {
            if dwords > 0 {
                self.push_registers(Vgpr(register), dwords);
            }
        }
        let (offset, [first, second]) = (lds.offset, lds.offset.to_le_bytes());
        match lds.op {
            LdsOp::Double { .. } => {
                self.modifier(first != 0, format!("offset0:{first}"));
                self.modifier(second != 0, format!("offset1:{second}"));
            }
            LdsOp::Swizzle => self.modifier(offset != 0, format!("offset:{}", swizzle(offset))),
            _ => self.modifier(offset != 0, format!("offset:{offset}")),
        }
        self.modifier(matches!(lds.op, LdsOp::Gws(_)), "gds");
    }

    pub(super) fn flat(&mut self, flat: &Flat) {
        let VectorAccess { transfer, dst, data, .. } = flat.access;
        if let Some(dst) = dst {
            self.push_registers(Vgpr(dst), transfer.dwords());
        }
        match flat.vector_address {
            Some(address) => {
                self.push_registers(Vgpr(address), 1 + u8::from(flat.has_wide_address()))
            }
            None => self.push("off"),
        }
        if transfer.operands() > 0 {
            self.push_registers(Vgpr(data), transfer.operands() * transfer.dwords());
        }
        match (flat.segment, flat.scalar_address) {
            (Segment::Flat, _) => {}
            (_, None) => self.push("off"),
            (Segment::Global, Some(base)) => self.push_registers(Sgpr(base), 2),
            (Segment::Scratch, Some(base)) => self.push_registers(Sgpr(base), 1),
        }
        self.offset_and_policy(&flat.access);
    }

    pub(super) fn buffer(&mut self, buffer: &Buffer) {
        let VectorAccess { transfer, data, .. } = buffer.access;
        self.push_registers(Vgpr(data), transfer.operands().max(1) * transfer.dwords());
        match (buffer.index, buffer.vector_offset) {
            (Some(first), Some(_)) => self.push_registers(Vgpr(first), 2),
            (Some(only), None) | (None, Some(only)) => self.push_registers(Vgpr(only), 1),
            (None, None) => self.push("off"),
        }
        self.push_registers(Sgpr(buffer.resource), 4);
        self.push_registers(buffer.scalar_offset, 1);
        self.modifier(buffer.index.is_some(), "idxen");
        self.modifier(buffer.vector_offset.is_some(), "offen");
        self.offset_and_policy(&buffer.access);
    }

    pub(super) fn cache(&mut self, action: CacheAction, policy: CachePolicy) {
        if let CacheAction::Scoped { .. } = action {
            self.policy(policy, None);
        }
    }

    fn offset_and_policy(&mut self, access: &VectorAccess) {
        self.modifier(access.offset != 0, format!("offset:{}", access.offset));
        self.policy(access.policy, Some(access.transfer));
    }

    pub(super) fn policy(&mut self, policy: CachePolicy, transfer: Option<Transfer>) {
        let flags = match policy {
            CachePolicy::Gfx90a { glc, slc, scc } => [(glc, "glc"), (slc, "slc"), (scc, "scc")],
            CachePolicy::Gfx942 { sc0, nt, sc1 } => [(sc0, "sc0"), (nt, "nt"), (sc1, "sc1")],
            CachePolicy::Gfx10 { glc, slc, dlc } | CachePolicy::Gfx11 { glc, slc, dlc } => {
                [(glc, "glc"), (slc, "slc"), (dlc, "dlc")]
            }
            CachePolicy::Gfx12 { hint, scope } => {
                self.modifier(hint != 0, format!("th:TH_{}", temporal_hint(transfer, hint, scope)));
                let name = ["CU", "SE", "DEV", "SYS"][usize::from(scope)];
                return self.modifier(scope != 0, format!("scope:SCOPE_{name}"));
            }
        };
        for (set, name) in flags {
            self.modifier(set, name);
        }
    }
}

fn temporal_hint(transfer: Option<Transfer>, hint: u8, scope: u8) -> String {
    let (kind, names) = match transfer {
        Some(Transfer::Atomic(_)) => {
            ("ATOMIC", ["RT", "RETURN", "NT", "NT_RETURN", "CASCADE_RT", "", "CASCADE_NT", ""])
        }
        Some(Transfer::Store { .. }) => {
            ("STORE", ["RT", "NT", "HT", "WB", "NT_RT", "RT_NT", "NT_HT", "NT_WB"])
        }
        _ => ("LOAD", ["RT", "NT", "HT", "LU", "NT_RT", "RT_NT", "NT_HT", ""]),
    };
    let bypasses = kind != "ATOMIC" && (hint, scope) == (3, 3);
    format!("{kind}_{}", if bypasses { "BYPASS" } else { names[usize::from(hint)] })
}

fn swizzle(offset: u16) -> String {
    let (and, or, xor) = (offset & 31, offset >> 5 & 31, offset >> 10 & 31);
    let group = 32 - and;
    let mode = match offset >> 8 {
        0xe0.. => format!("FFT,{and}"),
        0xc0.. => format!("ROTATE,{},{or}", xor & 1),
        0x80 => {
            format!("QUAD_PERM,{}", [0, 2, 4, 6].map(|at| (offset >> at & 3).to_string()).join(","))
        }
        0x81.. => return offset.to_string(),
        _ if (and, or) == (31, 0) && xor.is_power_of_two() => format!("SWAP,{xor}"),
        _ if (and, or) == (31, 0) && xor > 0 && (xor + 1).is_power_of_two() => {
            format!("REVERSE,{}", xor + 1)
        }
        _ if group > 1 && group.is_power_of_two() && or < group && xor == 0 => {
            format!("BROADCAST,{group},{or}")
        }
        _ => {
            // What becomes of each bit of the lane's number: 0, 1, preserved or inverted.
            let (of_zero, of_one) = (or ^ xor, (and | or) ^ xor);
            let fate = |bit: u16| {
                ['0', 'p', 'i', '1'][usize::from((of_zero >> bit & 1) << 1 | of_one >> bit & 1)]
            };
            format!("BITMASK_PERM,\"{}\"", (0..5).rev().map(fate).collect::<String>())
        }
    };
    format!("swizzle({mode})")
}
