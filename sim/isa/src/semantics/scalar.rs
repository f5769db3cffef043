//! Scalar ALU and program-control mnemonics.

use super::compare::Predicate;
use crate::operand::Type::{self, B32, B64, I64};

pub struct ScalarOp {
    pub result: Option<Type>,
    pub sources: Vec<Type>,
    pub action: ScalarAction,
}

/// Operands are zero-extended, and a result is cut to its type.
#[derive(Clone, Copy)]
pub struct ScalarInputs {
    pub a: u64,
    pub b: u64,
    /// What the destination held.
    pub old: u64,
    pub scc: bool,
    /// The width of `a`.
    pub bits: u32,
}

type Compute = fn(ScalarInputs) -> u64;

#[derive(Clone, Copy)]
pub enum ScalarAction {
    Compute(Compute, SccEffect),
    Compare {
        predicate: Predicate,
        signed: bool,
    },
    /// Combines the source with EXEC, as `b`, into EXEC. The destination gets the old or the new.
    UpdateExec {
        compute: Compute,
        saves_old: bool,
    },
    /// M0 is added to the source's register number, or else to the destination's.
    MoveRelative {
        source: bool,
    },
    Control(Control),
}

#[derive(Clone, Copy)]
pub enum SccEffect {
    Keep,
    NonZero,
    /// The uncut result does not fit a `u32`.
    Carry,
    /// The uncut result does not fit an `i32`.
    Overflow,
    /// The result is `a`, and `b` differs unless `on_tie`.
    TookFirst {
        on_tie: bool,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Control {
    /// Waits and hints. Every instruction here completes before the next starts.
    Nop,
    End,
    Branch(Condition),
    Call,
    GetPc,
    SetPc,
    SwapPc,
    Barrier {
        signal: bool,
        wait: bool,
    },
    Sleep,
    Trap,
    ReturnFromTrap,
    SetHalt,
    SendMessage {
        halt: bool,
    },
    AskMessage,
    GetRegister,
    SetRegister,
    SetRoundMode,
    SetDenormalMode,
    IndexVgprs,
    SetVgprIndex,
    StopIndexingVgprs,
    InvalidateInstructions,
    /// The padding after a program.
    CodeEnd,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    Always,
    Scc(bool),
    VccIsZero(bool),
    ExecIsZero(bool),
    /// A debugger is attached, which here it never is.
    Debugging,
}

impl ScalarInputs {
    fn signed_a(self) -> i64 {
        sign_extend(self.a, self.bits)
    }

    fn signed_b(self) -> i64 {
        sign_extend(self.b, 32)
    }

    /// `b` as a bit position in `a`.
    fn position(self) -> u32 {
        self.b as u32 % self.bits
    }

    /// `value`'s leading zeros within the width of `a`, or -1 if it is zero.
    fn leading_zeros(self, value: u64) -> u64 {
        if value == 0 { u64::MAX } else { (value.leading_zeros() + self.bits - 64).into() }
    }

    fn trailing_zeros(self, value: u64) -> u64 {
        if value.trailing_zeros() < self.bits { value.trailing_zeros().into() } else { u64::MAX }
    }

    fn field_width(self) -> u32 {
        (self.b >> 16 & 0x7f).min(64) as u32
    }
}

fn sign_extend(value: u64, bits: u32) -> i64 {
    (value.unbounded_shl(64 - bits) as i64).unbounded_shr(64 - bits)
}

fn ones(count: u32) -> u64 {
    !u64::MAX.unbounded_shl(count)
}

fn op(result: impl Into<Option<Type>>, sources: &[Type], action: ScalarAction) -> ScalarOp {
    ScalarOp { result: result.into(), sources: sources.to_vec(), action }
}

/// The operation of `s_{name}`.
pub fn named(name: &str) -> Option<ScalarOp> {
    // A SOPK instruction is its namesake with an immediate operand.
    let name = match name.split_once("k_") {
        Some((verb @ ("mov" | "cmov"), _)) => format!("{verb}_b32"),
        Some((verb @ ("cmp" | "add" | "mul"), rest)) => format!("{verb}_{rest}"),
        _ => name.to_owned(),
    };
    control(&name).or_else(|| arithmetic(&name)).or_else(|| of_either_width(&name))
}

fn arithmetic(name: &str) -> Option<ScalarOp> {
    use SccEffect::*;
    let compute =
        |sources: &[Type], scc, f: Compute| op(sources[0], sources, ScalarAction::Compute(f, scc));
    let unary = |scc, f| compute(&[B32], scc, f);
    let binary = |scc, f| compute(&[B32; 2], scc, f);
    let wide = |f| compute(&[B64; 2], Keep, f);
    Some(match name {
        "add_u32" | "add_co_u32" => binary(Carry, |x| x.a + x.b),
        "sub_u32" | "sub_co_u32" => binary(Carry, |x| x.a.wrapping_sub(x.b)),
        "addc_u32" | "add_co_ci_u32" => binary(Carry, |x| x.a + x.b + u64::from(x.scc)),
        "subb_u32" | "sub_co_ci_u32" => binary(Carry, |x| x.a.wrapping_sub(x.b + u64::from(x.scc))),
        "add_i32" | "add_co_i32" => binary(Overflow, |x| (x.signed_a() + x.signed_b()) as u64),
        "sub_i32" | "sub_co_i32" => binary(Overflow, |x| (x.signed_a() - x.signed_b()) as u64),
        "lshl1_add_u32" => binary(Carry, |x| (x.a << 1) + x.b),
        "lshl2_add_u32" => binary(Carry, |x| (x.a << 2) + x.b),
        "lshl3_add_u32" => binary(Carry, |x| (x.a << 3) + x.b),
        "lshl4_add_u32" => binary(Carry, |x| (x.a << 4) + x.b),
        "add_nc_u64" => wide(|x| x.a.wrapping_add(x.b)),
        "sub_nc_u64" => wide(|x| x.a.wrapping_sub(x.b)),
        "mul_u64" => wide(|x| x.a.wrapping_mul(x.b)),
        "mul_i32" => binary(Keep, |x| x.a * x.b),
        "mul_hi_u32" => binary(Keep, |x| (x.a * x.b) >> 32),
        "mul_hi_i32" => binary(Keep, |x| ((x.signed_a() * x.signed_b()) >> 32) as u64),
        "min_u32" => binary(TookFirst { on_tie: false }, |x| x.a.min(x.b)),
        "max_u32" => binary(TookFirst { on_tie: true }, |x| x.a.max(x.b)),
        "min_i32" => binary(TookFirst { on_tie: false }, |x| x.signed_a().min(x.signed_b()) as u64),
        "max_i32" => binary(TookFirst { on_tie: true }, |x| x.signed_a().max(x.signed_b()) as u64),
        "abs_i32" => unary(NonZero, |x| x.signed_a().unsigned_abs()),
        "absdiff_i32" => binary(NonZero, |x| (x.a.wrapping_sub(x.b) as i32).unsigned_abs().into()),
        "sext_i32_i8" => unary(Keep, |x| x.a as i8 as u64),
        "sext_i32_i16" => unary(Keep, |x| x.a as i16 as u64),
        "pack_ll_b32_b16" => binary(Keep, |x| x.a & 0xffff | x.b << 16),
        "pack_lh_b32_b16" => binary(Keep, |x| x.a & 0xffff | x.b & !0xffff),
        "pack_hl_b32_b16" => binary(Keep, |x| x.a >> 16 | x.b << 16),
        "pack_hh_b32_b16" => binary(Keep, |x| x.a >> 16 | x.b & !0xffff),
        "bitreplicate_b64_b32" => {
            let doubled: Compute = |x| (0..32).map(|i| ((x.a >> i & 1) * 3) << (2 * i)).sum();
            op(B64, &[B32], ScalarAction::Compute(doubled, Keep))
        }
        _ => return None,
    })
}

fn logic(stem: &str) -> Option<Compute> {
    Some(match stem {
        "and" => |x| x.a & x.b,
        "or" => |x| x.a | x.b,
        "xor" => |x| x.a ^ x.b,
        "nand" => |x| !(x.a & x.b),
        "nor" => |x| !(x.a | x.b),
        "xnor" => |x| !(x.a ^ x.b),
        "and_not0" | "andn1" => |x| !x.a & x.b,
        "and_not1" | "andn2" => |x| x.a & !x.b,
        "or_not0" | "orn1" => |x| !x.a | x.b,
        "or_not1" | "orn2" => |x| x.a | !x.b,
        _ => return None,
    })
}

fn of_either_width(name: &str) -> Option<ScalarOp> {
    use SccEffect::*;
    let (stem, suffix) = name.rsplit_once('_')?;
    let (t, signed) = match suffix {
        "b32" | "u32" => (B32, false),
        "i32" => (B32, true),
        "b64" | "u64" => (B64, false),
        "i64" => (I64, true),
        _ => return None,
    };
    if let Some(predicate) = stem.strip_prefix("cmp_").and_then(Predicate::named) {
        return Some(op(None, &[t, t], ScalarAction::Compare { predicate, signed }));
    }
    if let Some((stem, kind @ ("saveexec" | "wrexec"))) = stem.rsplit_once('_') {
        let (compute, saves_old) = (logic(stem)?, kind == "saveexec");
        return Some(op(t, &[t], ScalarAction::UpdateExec { compute, saves_old }));
    }
    let compute = |result: Option<Type>, sources: &[Type], scc, f: Compute| {
        op(result, sources, ScalarAction::Compute(f, scc))
    };
    let same = |sources: &[Type], scc, f| compute(Some(t), sources, scc, f);
    let count = |scc, f| compute(Some(B32), &[t], scc, f);
    let one_bit = |f| ScalarOp { sources: vec![B32], ..same(&[], Keep, f) };
    Some(match stem {
        "mov" => same(&[t], Keep, |x| x.a),
        "cmov" => same(&[t], Keep, |x| if x.scc { x.a } else { x.old }),
        "cselect" => same(&[t, t], Keep, |x| if x.scc { x.a } else { x.b }),
        "movrels" | "movreld" => {
            op(t, &[t], ScalarAction::MoveRelative { source: stem == "movrels" })
        }
        "not" => same(&[t], NonZero, |x| !x.a),
        "brev" => same(&[t], Keep, |x| x.a.reverse_bits() >> (64 - x.bits)),
        "wqm" => same(&[t], NonZero, |x| nonzero_quads(x.a).map(|quad| 0xf << (4 * quad)).sum()),
        "quadmask" => same(&[t], NonZero, |x| nonzero_quads(x.a).map(|quad| 1 << quad).sum()),
        "lshl" => same(&[t, B32], NonZero, |x| x.a << x.position()),
        "lshr" => same(&[t, B32], NonZero, |x| x.a >> x.position()),
        "ashr" => same(&[t, B32], NonZero, |x| (x.signed_a() >> x.position()) as u64),
        "bfe" if signed => same(&[t, B32], NonZero, |x| {
            sign_extend((x.signed_a() >> x.position()) as u64, x.field_width()) as u64
        }),
        "bfe" => same(&[t, B32], NonZero, |x| x.a >> x.position() & ones(x.field_width())),
        "bfm" if t == B32 => same(&[B32; 2], Keep, |x| ones(x.a as u32 % 32) << (x.b % 32)),
        "bfm" => same(&[B32; 2], Keep, |x| ones(x.a as u32 % 64) << (x.b % 64)),
        "bitset0" if t == B32 => one_bit(|x| x.old & !(1 << (x.a % 32))),
        "bitset1" if t == B32 => one_bit(|x| x.old | 1 << (x.a % 32)),
        "bitset0" => one_bit(|x| x.old & !(1 << (x.a % 64))),
        "bitset1" => one_bit(|x| x.old | 1 << (x.a % 64)),
        "bitcmp0" => compute(None, &[t, B32], NonZero, |x| !x.a >> x.position() & 1),
        "bitcmp1" => compute(None, &[t, B32], NonZero, |x| x.a >> x.position() & 1),
        "bcnt0_i32" => count(NonZero, |x| (x.bits - x.a.count_ones()).into()),
        "bcnt1_i32" => count(NonZero, |x| x.a.count_ones().into()),
        "ff0_i32" => count(Keep, |x| x.trailing_zeros(!x.a)),
        "ctz_i32" | "ff1_i32" => count(Keep, |x| x.trailing_zeros(x.a)),
        "cls" | "cls_i32" | "flbit" | "flbit_i32" if signed => {
            count(Keep, |x| x.leading_zeros((x.signed_a() ^ x.signed_a() >> 63) as u64))
        }
        "clz_i32" | "flbit_i32" => count(Keep, |x| x.leading_zeros(x.a)),
        _ => same(&[t, t], NonZero, logic(stem)?),
    })
}

fn nonzero_quads(mask: u64) -> impl Iterator<Item = u32> {
    (0..16).filter(move |quad| mask >> (4 * quad) & 0xf != 0)
}

fn control(name: &str) -> Option<ScalarOp> {
    use Control::*;
    let with =
        |result, sources: &[Type], control| op(result, sources, ScalarAction::Control(control));
    let bare = |control| with(None, &[], control);
    Some(match name {
        "nop"
        | "clause"
        | "delay_alu"
        | "setprio"
        | "wakeup"
        | "inst_prefetch"
        | "version"
        | "set_inst_prefetch_distance"
        | "incperflevel"
        | "decperflevel"
        | "ttracedata"
        | "ttracedata_imm" => bare(Nop),
        "waitcnt_vscnt" | "waitcnt_vmcnt" | "waitcnt_expcnt" | "waitcnt_lgkmcnt" => {
            with(None, &[B32], Nop)
        }
        _ if name.starts_with("wait") => bare(Nop),
        "endpgm" | "endpgm_saved" => bare(End),
        "code_end" => bare(CodeEnd),
        "branch" => bare(Branch(Condition::Always)),
        "cbranch_scc0" => bare(Branch(Condition::Scc(false))),
        "cbranch_scc1" => bare(Branch(Condition::Scc(true))),
        "cbranch_vccz" => bare(Branch(Condition::VccIsZero(true))),
        "cbranch_vccnz" => bare(Branch(Condition::VccIsZero(false))),
        "cbranch_execz" => bare(Branch(Condition::ExecIsZero(true))),
        "cbranch_execnz" => bare(Branch(Condition::ExecIsZero(false))),
        _ if name.starts_with("cbranch_cdbg") => bare(Branch(Condition::Debugging)),
        "call_b64" => with(Some(B64), &[], Call),
        "getpc_b64" => with(Some(B64), &[], GetPc),
        "setpc_b64" => with(None, &[B64], SetPc),
        "swappc_b64" => with(Some(B64), &[B64], SwapPc),
        "barrier" => bare(Barrier { signal: true, wait: true }),
        "barrier_signal" => with(None, &[B32], Barrier { signal: true, wait: false }),
        "barrier_wait" => bare(Barrier { signal: false, wait: true }),
        "sleep" => bare(Sleep),
        "sleep_var" => with(None, &[B32], Sleep),
        "trap" => bare(Trap),
        "rfe_b64" => with(None, &[B64], ReturnFromTrap),
        "sethalt" => bare(SetHalt),
        "sendmsg" => bare(SendMessage { halt: false }),
        "sendmsghalt" => bare(SendMessage { halt: true }),
        "sendmsg_rtn_b32" => with(Some(B32), &[], AskMessage),
        "sendmsg_rtn_b64" => with(Some(B64), &[], AskMessage),
        "getreg_b32" => with(Some(B32), &[], GetRegister),
        "setreg_b32" | "setreg_imm32_b32" => with(None, &[B32], SetRegister),
        "round_mode" => bare(SetRoundMode),
        "denorm_mode" => bare(SetDenormalMode),
        "set_gpr_idx_on" => with(None, &[B32], IndexVgprs),
        "set_gpr_idx_idx" => with(None, &[B32], SetVgprIndex),
        "set_gpr_idx_off" => bare(StopIndexingVgprs),
        "icache_inv" => bare(InvalidateInstructions),
        _ => return None,
    })
}
