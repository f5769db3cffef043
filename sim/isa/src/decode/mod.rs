//! Machine code to [`Instruction`]s. Bit positions are those of the "Microcode Formats" chapter of
//! AMD's instruction set guides, and are tested against LLVM's disassembler.

mod image;
mod memory;
mod reader;
mod scalar;
mod table;
mod vector;

pub use table::{Encoding, Opcode};

use amdgpu_pm4::Family::*;

use crate::instruction::{Body, Instruction};
use crate::semantics::Operation;
use crate::{Arch, DecodeError};
use reader::Reader;

type Result<T> = std::result::Result<T, DecodeError>;

impl Instruction {
    /// The length of the longest instruction.
    pub const MAX_SIZE: usize = 16;

    /// Decodes the instruction at the start of `bytes`.
    pub fn decode(arch: Arch, bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader::new(arch, bytes)?;
        let (encoding, number, size) = reader.classify()?;
        reader.need(size)?;
        let opcode = reader.opcode(encoding, number)?;
        let body = match operation(opcode)? {
            Operation::Scalar(op) => Body::Scalar(reader.scalar(opcode, op)?),
            Operation::Vector(_) if encoding == Encoding::Vopd => Body::Dual(reader.dual(opcode)?),
            Operation::Vector(op) => Body::Vector(reader.vector(opcode, op)?),
            Operation::Smem(op) => Body::Smem(reader.smem(*op)?),
            Operation::Lds(op) => Body::Lds(reader.lds(*op)?),
            Operation::Transfer(transfer) if encoding == Encoding::Buffer => {
                Body::Buffer(reader.buffer(*transfer)?)
            }
            Operation::Transfer(transfer) => Body::Flat(reader.flat(encoding, *transfer)?),
            Operation::Typed(op) => Body::TypedBuffer(*op, reader.buffer(op.transfer())?),
            Operation::Image(op) => Body::Image(reader.image(encoding, *op)?),
            Operation::Cache(action) => Body::Cache(*action, reader.cache_policy(encoding)),
        };
        Ok(Self { arch, opcode, size: reader.size, register_ends: reader.register_ends, body })
    }
}

fn operation(opcode: &'static Opcode) -> Result<&'static Operation> {
    opcode.operation().ok_or(DecodeError::Unimplemented(opcode.stem()))
}

impl Reader {
    /// The encoding, the opcode's number, and the size without any literal or extension.
    fn classify(&self) -> Result<(Encoding, u32, u8)> {
        use Encoding::*;
        let segment = |at: u32| match self.field(at + 1, at) {
            0 => Ok(Flat),
            1 => Ok(Scratch),
            2 => Ok(Global),
            _ => Err(self.invalid()),
        };
        let (encoding, (high, low), size) = match (self.field(31, 26), self.family) {
            (0b011111, _) if self.flag(25) => (Vop1, (16, 9), 4),
            (0b011111, _) => (Vopc, (24, 17), 4),
            (0..0b100000, _) => (Vop2, (30, 25), 4),
            (0b100000..0b101100, _) => (Sop2, (29, 23), 4),
            (0b101100..0b110000, _) => match self.field(27, 23) {
                0b11101 => (Sop1, (15, 8), 4),
                0b11110 => (Sopc, (22, 16), 4),
                0b11111 => (Sopp, (22, 16), 4),
                _ => (Sopk, (27, 23), 4),
            },
            (0b110000, Gfx9) | (0b111101, Gfx10 | Gfx11) => (Smem, (25, 18), 8),
            (0b111101, Gfx12) => (Smem, (18, 13), 8),
            (0b110100, Gfx9) if self.field(25, 23) == 0b111 => (Vop3p, (22, 16), 8),
            (0b110011, Gfx10 | Gfx11 | Gfx12) if self.field(25, 24) == 0 => (Vop3p, (22, 16), 8),
            (0b110100, Gfx9) | (0b110101, Gfx10 | Gfx11 | Gfx12) => (Vop3, (25, 16), 8),
            (0b110010, Gfx11 | Gfx12) => (Vopd, (25, 22), 8),
            (0b110110, Gfx9) => (Ds, (24, 17), 8),
            (0b110110, _) => (Ds, (25, 18), 8),
            (0b110111, Gfx9 | Gfx10) => (segment(14)?, (24, 18), 8),
            (0b110111, Gfx11) => (segment(16)?, (24, 18), 8),
            (0b111011, Gfx12) => (segment(24)?, (21, 14), 12),
            (0b111000, Gfx9) => (Buffer, (24, 18), 8),
            (0b111000, Gfx10 | Gfx11) => (Buffer, (25, 18), 8),
            (0b110001, Gfx12) if !self.flag(21) => (Buffer, (20, 14), 12),
            (0b111010, Gfx9 | Gfx10 | Gfx11) | (0b110001, Gfx12) => {
                return Err(DecodeError::Unimplemented("tbuffer instructions"));
            }
            (0b111100, Gfx10) if self.flag(0) => {
                return Err(DecodeError::Unimplemented("image opcodes above 127"));
            }
            (0b111100, Gfx9 | Gfx10) => (Image, (24, 18), 8),
            (0b111100, Gfx11) => (Image, (25, 18), 8),
            (0b110100, Gfx12) => (Image, (21, 14), 12),
            (0b111001, Gfx12) => (Sample, (21, 14), 12),
            _ => return Err(self.invalid()),
        };
        Ok((encoding, self.field(high, low), size))
    }

    fn opcode(&self, encoding: Encoding, number: u32) -> Result<&'static Opcode> {
        Opcode::find(self.arch, encoding, number).ok_or(self.invalid())
    }
}
