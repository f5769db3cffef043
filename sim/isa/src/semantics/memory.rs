//! What memory instructions move, whichever address space they name.

use super::float::Extreme;
use super::values::Bf16;
use crate::float::{F16, Float};
use crate::instruction::CachePolicy;
use crate::{Arch, AtomicWidth, CacheOp, Clock, Scope};

#[derive(Clone, Copy)]
pub enum Transfer {
    /// A `d16` load fills one half of its register.
    Load {
        bytes: u8,
        signed: bool,
        half: Option<Half>,
    },
    Store {
        bytes: u8,
        half: Half,
    },
    Atomic(Atomic),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Half {
    Low,
    High,
}

#[derive(Clone, Copy)]
pub struct Atomic {
    pub width: AtomicWidth,
    /// One, or two for a compare-and-swap.
    pub operands: u8,
    /// The new value, from the old and the operands. Narrow values are zero-extended.
    pub update: fn(u64, u64, u64) -> u64,
}

impl Transfer {
    /// The bytes of memory that a lane touches.
    #[inline(always)]
    pub fn bytes(self) -> u8 {
        match self {
            Self::Load { bytes, .. } | Self::Store { bytes, .. } => bytes,
            Self::Atomic(atomic) => atomic.width.bytes() as u8,
        }
    }

    /// The registers that hold those bytes.
    #[inline(always)]
    pub fn dwords(self) -> u8 {
        self.bytes().div_ceil(4)
    }

    /// How many values of [`dwords`](Self::dwords) each go from registers to memory.
    #[inline(always)]
    pub fn operands(self) -> u8 {
        match self {
            Self::Load { .. } => 0,
            Self::Store { .. } => 1,
            Self::Atomic(atomic) => atomic.operands,
        }
    }

    /// Whether a value comes back to the registers.
    pub fn returns(self, policy: CachePolicy) -> bool {
        match self {
            Self::Load { .. } => true,
            Self::Store { .. } => false,
            Self::Atomic(_) => policy.returns(),
        }
    }
}

#[derive(Clone, Copy)]
pub enum SmemOp {
    Transfer { transfer: Transfer, through_buffer: bool },
    ReadClock(Clock),
}

#[derive(Clone, Copy)]
pub enum LdsOp {
    Single {
        transfer: Transfer,
        returns: bool,
    },
    /// Two transfers, whose offsets count in units of `stride` bytes.
    Double {
        transfer: Transfer,
        returns: bool,
        stride: u32,
    },
    /// At M0 plus four times the lane's number.
    ByLane(Transfer),
    /// Adds the number of active lanes to a counter, or subtracts it.
    Count {
        up: bool,
    },
    Swizzle,
    /// Each lane sends to the lane that it names.
    Permute,
    /// Each lane takes from the lane that it names.
    BackwardPermute,
    Gws(GwsOp),
    Nop,
}

#[derive(Clone, Copy)]
pub enum GwsOp {
    Init,
    Barrier,
    Acquire,
    Release,
    ReleaseMany,
    ReleaseAll,
}

impl GwsOp {
    pub fn has_operand(self) -> bool {
        matches!(self, Self::Init | Self::Barrier | Self::ReleaseMany)
    }
}

impl LdsOp {
    /// The registers of the destination, the address and the two data operands.
    pub fn dwords(self) -> [u8; 4] {
        let operand =
            |transfer: Transfer, nth| transfer.dwords() * u8::from(transfer.operands() > nth);
        match self {
            Self::Single { transfer, returns } => [
                transfer.dwords() * u8::from(returns),
                1,
                operand(transfer, 0),
                operand(transfer, 1),
            ],
            Self::Double { transfer, returns, .. } => {
                let data = operand(transfer, 0);
                [2 * transfer.dwords() * u8::from(returns), 1, data, data]
            }
            Self::ByLane(transfer) => [1 - transfer.operands(), 0, transfer.operands(), 0],
            Self::Count { .. } => [1, 0, 0, 0],
            Self::Swizzle => [1, 1, 0, 0],
            Self::Permute | Self::BackwardPermute => [1, 1, 1, 0],
            Self::Gws(op) => [0, op.has_operand().into(), 0, 0],
            Self::Nop => [0; 4],
        }
    }
}

#[derive(Clone, Copy)]
pub enum CacheAction {
    Fixed(CacheOp),
    /// At the scope in the instruction's cache policy.
    Scoped {
        write_back: bool,
        invalidate: bool,
    },
}

pub fn cache_action(arch: Arch, mnemonic: &str) -> Option<CacheAction> {
    use CacheAction::{Fixed, Scoped};
    Some(match mnemonic.trim_end_matches("_vol") {
        "buffer_gl0_inv" => Fixed(CacheOp::InvalidateVector(Scope::Workgroup)),
        "buffer_gl1_inv" | "s_gl1_inv" | "buffer_wbinvl1" => {
            Fixed(CacheOp::InvalidateVector(Scope::Device))
        }
        "buffer_invl2" => Fixed(CacheOp::InvalidateVector(Scope::System)),
        "buffer_wbl2" if arch == Arch::Gfx90a => Fixed(CacheOp::WriteBack(Scope::System)),
        "s_dcache_inv" => Fixed(CacheOp::InvalidateScalar),
        "s_dcache_wb" => Fixed(CacheOp::WriteBackScalar),
        "buffer_inv" | "global_inv" => Scoped { write_back: false, invalidate: true },
        "buffer_wbl2" | "global_wb" => Scoped { write_back: true, invalidate: false },
        "global_wbinv" => Scoped { write_back: true, invalidate: true },
        _ => return None,
    })
}

/// The operation of `s_{name}`.
pub fn smem(name: &str) -> Option<SmemOp> {
    match name {
        "memtime" => return Some(SmemOp::ReadClock(Clock::ShaderCycles)),
        "memrealtime" => return Some(SmemOp::ReadClock(Clock::RealTime)),
        _ => {}
    }
    let transfer = transfer(name.trim_start_matches("buffer_"))?;
    Some(SmemOp::Transfer { transfer, through_buffer: name.starts_with("buffer_") })
}

/// The operation of `global_{name}` and its kin.
pub fn transfer(name: &str) -> Option<Transfer> {
    let (verb, object) = name.split_once('_')?;
    if verb == "atomic" {
        return atomic(object).map(Transfer::Atomic);
    }
    let (mut size, mut half) = (None, None);
    for word in object.split('_') {
        match word {
            "d16" => half = Some(Half::Low),
            "hi" => half = Some(Half::High),
            _ => size = Some(data_size(word)?),
        }
    }
    let (bytes, signed) = size?;
    match verb {
        "load" | "read" => Some(Transfer::Load { bytes, signed, half }),
        "store" | "write" => Some(Transfer::Store { bytes, half: half.unwrap_or(Half::Low) }),
        _ => None,
    }
}

/// Bytes, and whether they are signed.
fn data_size(word: &str) -> Option<(u8, bool)> {
    Some(match word {
        "i8" | "sbyte" => (1, true),
        "i16" | "sshort" => (2, true),
        "u8" | "ubyte" | "byte" => (1, false),
        "u16" | "ushort" | "short" => (2, false),
        "dword" => (4, false),
        _ => match word.strip_prefix("dwordx") {
            Some(dwords) => (dwords.parse::<u8>().ok()? * 4, false),
            None => ((word.strip_prefix('b')?.parse::<u16>().ok()? / 8) as u8, false),
        },
    })
}

/// The operation of `ds_{name}`.
pub fn lds(name: &str) -> Option<LdsOp> {
    Some(match name {
        "swizzle_b32" => LdsOp::Swizzle,
        "permute_b32" => LdsOp::Permute,
        "bpermute_b32" => LdsOp::BackwardPermute,
        "append" | "consume" => LdsOp::Count { up: name == "append" },
        "gws_init" => LdsOp::Gws(GwsOp::Init),
        "gws_barrier" => LdsOp::Gws(GwsOp::Barrier),
        "gws_sema_p" => LdsOp::Gws(GwsOp::Acquire),
        "gws_sema_v" => LdsOp::Gws(GwsOp::Release),
        "gws_sema_br" => LdsOp::Gws(GwsOp::ReleaseMany),
        "gws_sema_release_all" => LdsOp::Gws(GwsOp::ReleaseAll),
        "nop" => LdsOp::Nop,
        _ => lds_transfer(name)?,
    })
}

fn lds_transfer(name: &str) -> Option<LdsOp> {
    let mut name = name.replace("2st64_", "_2addr_stride64_");
    for verb in ["read", "write", "wrxchg"] {
        name = name.replace(&format!("{verb}2_"), &format!("{verb}_2addr_"));
    }
    let [returns, double, far, by_lane] = ["_rtn", "_2addr", "_stride64", "_addtid"].map(|word| {
        let present = name.contains(word);
        name = name.replace(word, "");
        present
    });
    let transfer = transfer(&name).or_else(|| atomic(&name).map(Transfer::Atomic))?;
    let returns = returns || matches!(transfer, Transfer::Load { .. });
    let stride = u32::from(transfer.bytes()) * if far { 64 } else { 1 };
    Some(match (double, by_lane) {
        (true, _) => LdsOp::Double { transfer, returns, stride },
        (_, true) => LdsOp::ByLane(transfer),
        _ => LdsOp::Single { transfer, returns },
    })
}

fn atomic(name: &str) -> Option<Atomic> {
    // Before gfx11 the verb carries the type, and `x2` the width.
    let (verb, suffix) = name.rsplit_once('_').unwrap_or((name, ""));
    let wide = suffix == "x2" || suffix.ends_with("64");
    let (verb, kind) = match verb.trim_end_matches("_num") {
        "smin" | "smax" => (&verb[1..], "i"),
        "umin" | "umax" => (&verb[1..], "u"),
        "fmin" | "fmax" | "fcmpswap" => (&verb[1..], "f"),
        verb => (verb, suffix.trim_end_matches(char::is_numeric)),
    };
    let update: fn(u64, u64, u64) -> u64 = match (verb, kind, wide) {
        ("pk_add", "f", _) => |old, a, _| each_half(old, a, |x, y| float_add::<F16>(x, y, 0)),
        ("pk_add", "bf", _) => |old, a, _| {
            let value = |bits: u64| Bf16(bits as u16).to_f32();
            each_half(old, a, |x, y| Bf16::from_f32(value(x) + value(y)).0.into())
        },
        (_, "f", false) => float_atomic::<f32>(verb)?,
        (_, "f", true) => float_atomic::<f64>(verb)?,
        ("min", "i", false) => |old, a, _| (old as i32).min(a as i32) as u64,
        ("max", "i", false) => |old, a, _| (old as i32).max(a as i32) as u64,
        ("min", "i", true) => |old, a, _| (old as i64).min(a as i64) as u64,
        ("max", "i", true) => |old, a, _| (old as i64).max(a as i64) as u64,
        ("min", ..) => |old, a, _| old.min(a),
        ("max", ..) => |old, a, _| old.max(a),
        ("swap" | "storexchg" | "wrxchg", ..) => |_, a, _| a,
        ("cmpswap" | "cmpstore", ..) => {
            |old, new, expected| if old == expected { new } else { old }
        }
        ("cmpst", ..) => |old, expected, new| if old == expected { new } else { old },
        ("add", ..) => |old, a, _| old.wrapping_add(a),
        ("sub", ..) => |old, a, _| old.wrapping_sub(a),
        ("rsub", ..) => |old, a, _| a.wrapping_sub(old),
        ("csub" | "sub_clamp", ..) => |old, a, _| old.saturating_sub(a),
        ("cond_sub", ..) => |old, a, _| old.checked_sub(a).unwrap_or(old),
        ("inc", ..) => |old, limit, _| if old >= limit { 0 } else { old + 1 },
        ("dec", ..) => |old, limit, _| if old == 0 || old > limit { limit } else { old - 1 },
        ("and", ..) => |old, a, _| old & a,
        ("or", ..) => |old, a, _| old | a,
        ("xor", ..) => |old, a, _| old ^ a,
        ("mskor", ..) => |old, clear, set| old & !clear | set,
        _ => return None,
    };
    let width = if wide { AtomicWidth::U64 } else { AtomicWidth::U32 };
    let operands = if verb.starts_with("cmp") || verb == "mskor" { 2 } else { 1 };
    Some(Atomic { width, operands, update })
}

fn float_atomic<T: Float>(verb: &str) -> Option<fn(u64, u64, u64) -> u64> {
    fn swap_if_equal<T: Float>(old: u64, new: u64, expected: u64) -> u64 {
        if T::with_bits(old).wide() == T::with_bits(expected).wide() { new } else { old }
    }
    Some(match verb {
        "add" => float_add::<T>,
        "min" => |old, a, _| Extreme::MIN.of(T::with_bits(old), T::with_bits(a)).bits(),
        "max" => |old, a, _| Extreme::MAX.of(T::with_bits(old), T::with_bits(a)).bits(),
        "cmpswap" | "cmpstore" => swap_if_equal::<T>,
        "cmpst" => |old, expected, new| swap_if_equal::<T>(old, new, expected),
        _ => return None,
    })
}

fn float_add<T: Float>(old: u64, a: u64, _: u64) -> u64 {
    T::narrow(T::with_bits(old).wide() + T::with_bits(a).wide()).bits()
}

fn each_half(a: u64, b: u64, f: impl Fn(u64, u64) -> u64) -> u64 {
    f(a, b) | f(a >> 16, b >> 16) << 16
}
