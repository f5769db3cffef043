//! Instructions as text, in LLVM's syntax.

mod image;
mod memory;
mod scalar;
mod vector;

use std::fmt::{self, Display};

use amdgpu_pm4::Family;

use crate::instruction::Body;
use crate::operand::{FIRST_AGPR, INLINE_FLOATS, Operand, Special, Type, sgpr};
use crate::{Arch, Instruction, WaveSize};

impl Instruction {
    /// The instruction as `llvm-objdump` prints it. The wave size sets the width of lane masks.
    pub fn text(&self, wave_size: WaveSize) -> String {
        let line = || Line::new(self.arch, wave_size, self.opcode.mnemonic);
        let mut main = line();
        match &self.body {
            Body::Scalar(scalar) => main.scalar(self.opcode, scalar),
            Body::Vector(vector) => main.vector(vector),
            Body::Dual([x, y]) => {
                let mut second = line();
                main.vector(x);
                second.vector(y);
                return format!("{main} :: {second}");
            }
            Body::Smem(smem) => main.smem(smem),
            Body::Lds(lds) => main.lds(lds),
            Body::Flat(flat) => main.flat(flat),
            Body::Buffer(buffer) | Body::TypedBuffer(_, buffer) => main.buffer(buffer),
            Body::Image(image) => main.image(image),
            Body::Cache(action, policy) => main.cache(*action, *policy),
        }
        main.to_string()
    }
}

struct Line {
    arch: Arch,
    family: Family,
    wave_size: WaveSize,
    mnemonic: String,
    operands: Vec<String>,
    modifiers: Vec<String>,
}

impl Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.mnemonic)?;
        if !self.operands.is_empty() {
            write!(f, " {}", self.operands.join(", "))?;
        }
        self.modifiers.iter().try_for_each(|modifier| write!(f, " {modifier}"))
    }
}

impl Line {
    fn new(arch: Arch, wave_size: WaveSize, mnemonic: &str) -> Self {
        let (family, mnemonic) = (arch.family(), mnemonic.to_owned());
        Self { arch, family, wave_size, mnemonic, operands: Vec::new(), modifiers: Vec::new() }
    }

    fn push(&mut self, text: impl Into<String>) {
        self.operands.push(text.into());
    }

    fn push_registers(&mut self, operand: Operand, dwords: u8) {
        self.push(self.operand(operand, Type::B32, dwords));
    }

    fn modifier(&mut self, present: bool, text: impl Display) {
        if present {
            self.modifiers.push(text.to_string());
        }
    }

    fn operand(&self, operand: Operand, of: Type, dwords: u8) -> String {
        match operand {
            Operand::Sgpr(index) => self.sgpr(index, dwords),
            Operand::Vgpr(index @ FIRST_AGPR..) => tuple("a", index - FIRST_AGPR, dwords),
            Operand::Vgpr(index) => tuple("v", index, dwords),
            Operand::Null => "null".into(),
            Operand::Constant(bits) => inline_name(bits, of).unwrap_or_default(),
            Operand::Literal(bits) => literal(bits, of),
            Operand::Special(special) => String::from(match special {
                Special::SharedBase => "src_shared_base",
                Special::SharedLimit => "src_shared_limit",
                Special::PrivateBase => "src_private_base",
                Special::PrivateLimit => "src_private_limit",
                Special::VccIsZero => "src_vccz",
                Special::ExecIsZero => "src_execz",
                Special::Scc => "src_scc",
            }),
        }
    }

    fn sgpr(&self, index: u8, dwords: u8) -> String {
        let pair = match index & !1 {
            sgpr::FLAT_SCRATCH if self.family == Family::Gfx9 => "flat_scratch",
            104 if self.family == Family::Gfx9 => "xnack_mask",
            sgpr::VCC => "vcc",
            sgpr::EXEC => "exec",
            sgpr::M0 => return "m0".into(),
            sgpr::TTMP.. => return tuple("ttmp", (index - sgpr::TTMP).into(), dwords),
            _ => return tuple("s", index.into(), dwords),
        };
        let half = if dwords > 1 { "" } else { ["_lo", "_hi"][usize::from(index % 2)] };
        format!("{pair}{half}")
    }
}

fn tuple(file: &str, first: u16, dwords: u8) -> String {
    match dwords {
        1 => format!("{file}{first}"),
        _ => format!("{file}[{first}:{}]", first + u16::from(dwords) - 1),
    }
}

/// The name of the inline constant that has these bits, if one does.
fn inline_name(bits: u64, of: Type) -> Option<String> {
    let integer = if of.is_64_bit() { bits as i64 } else { (bits as i32).into() };
    if (-16..=64).contains(&integer) {
        return Some(integer.to_string());
    }
    Some(match INLINE_FLOATS.iter().position(|&value| of.inline_float(value) == bits)? {
        8 if of.is_64_bit() => "0.15915494309189532".into(),
        8 => "0.15915494".into(),
        index => format!("{:.1}", INLINE_FLOATS[index]),
    })
}

fn literal(bits: u64, of: Type) -> String {
    let word = match of {
        Type::F64 => bits >> 32,
        _ if of.is_16_bit() => bits & 0xffff,
        _ => bits & 0xffff_ffff,
    };
    let inlinable = if of.is_16_bit() {
        (-16..=64).contains(&(word as i16))
    } else {
        inline_name(bits, of).is_some()
    };
    if inlinable { format!("lit({word:#x})") } else { format!("{word:#x}") }
}

fn signed_hex(value: i32) -> String {
    format!("{}{:#x}", if value < 0 { "-" } else { "" }, value.unsigned_abs())
}

/// `[a,b,c]`
fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    format!("[{}]", items.join(","))
}
