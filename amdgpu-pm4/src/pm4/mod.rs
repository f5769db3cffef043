//! PM4: the command processor's own packets.
//!
//! A packet is a header, which gives its opcode and length, and a body. PM4 orders and flushes
//! nothing unless a packet asks (Q22). The layouts are those of ROCr's `amd_gpu_pm4.h`, kfdtest's
//! `pm4_pkt_struct_*.h`, and `soc15d.h` and `nvd.h` in Linux's amdgpu. Cache policies and other
//! hints are encoded as zero and not decoded.

mod control;
mod memory;
pub mod reg;
mod sync;

pub use control::{DispatchDirect, IndirectBuffer, Nop, PredExec, SetRegisters};
pub use memory::{AtomicMem, CopyData, DmaData, WriteData, select};
pub use sync::{
    AcquireControl, AcquireMem, AcquireWords, Event, Interrupt, ReleaseData, ReleaseMem,
    WaitRegMem, WaitTarget,
};

use crate::{
    DecodeError, EncodeError,
    field::{Field, prefix, take},
};

const OPCODE: Field = Field::new("the PM4 opcode", 8, 8);
const COUNT: Field = Field::new("the PM4 packet's length", 16, 14);
const TYPE: Field = Field::new("the PM4 packet type", 30, 2);

mod opcode {
    pub const NOP: u32 = 0x10;
    pub const DISPATCH_DIRECT: u32 = 0x15;
    pub const ATOMIC_MEM: u32 = 0x1E;
    pub const PRED_EXEC: u32 = 0x23;
    pub const WRITE_DATA: u32 = 0x37;
    pub const WAIT_REG_MEM: u32 = 0x3C;
    pub const INDIRECT_BUFFER: u32 = 0x3F;
    pub const COPY_DATA: u32 = 0x40;
    pub const EVENT_WRITE: u32 = 0x46;
    pub const RELEASE_MEM: u32 = 0x49;
    pub const DMA_DATA: u32 = 0x50;
    pub const ACQUIRE_MEM: u32 = 0x58;
    pub const SET_SH_REG: u32 = 0x76;
    pub const SET_UCONFIG_REG: u32 = 0x79;
}

/// The header of a packet of `dwords` in all. The count is two less, so one dword wraps it.
const fn header(opcode: u32, dwords: usize) -> u32 {
    TYPE.place(3)
        | COUNT.place((dwords as u32).wrapping_sub(2) & COUNT.max())
        | OPCODE.place(opcode)
}

/// [`header`], for a length that the caller chose.
fn checked_header(opcode: u32, dwords: usize) -> Result<u32, EncodeError> {
    COUNT.put_count(dwords as u64)?;
    Ok(header(opcode, dwords))
}

/// The length in dwords of the packet that starts with `header`.
pub const fn packet_dwords(header: u32) -> Result<usize, DecodeError> {
    match TYPE.get(header) {
        2 => Ok(1),
        3 if OPCODE.get(header) == opcode::NOP && COUNT.get(header) == COUNT.max() => Ok(1),
        3 => Ok(COUNT.get(header) as usize + 2),
        _ => Err(DecodeError::Unknown { header }),
    }
}

/// A decoded packet, which borrows any data that it carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Packet<'a> {
    /// NOP, or a type 2 filler.
    Nop(Nop),
    AcquireMem(AcquireMem),
    AtomicMem(AtomicMem),
    CopyData(CopyData),
    DispatchDirect(DispatchDirect),
    DmaData(DmaData),
    EventWrite(Event),
    IndirectBuffer(IndirectBuffer),
    PredExec(PredExec),
    ReleaseMem(ReleaseMem),
    /// SET_SH_REG or SET_UCONFIG_REG.
    SetRegisters(SetRegisters<'a>),
    WaitRegMem(WaitRegMem),
    WriteData(WriteData<'a>),
}

impl<'a> Packet<'a> {
    /// Decodes the packet at the start of `words`, and gives its length in dwords.
    pub fn decode(words: &'a [u32]) -> Result<(Self, usize), DecodeError> {
        let [header] = take(words)?;
        let dwords = packet_dwords(header)?;
        let body = &prefix(words, dwords)?[1..];
        let opcode = if TYPE.get(header) == 2 { opcode::NOP } else { OPCODE.get(header) };
        let packet = match (opcode, body) {
            (opcode::NOP, _) => Self::Nop(Nop { dwords }),
            (opcode::ACQUIRE_MEM, _) => Self::AcquireMem(AcquireMem::decode(header, body)?),
            (opcode::ATOMIC_MEM, _) => Self::AtomicMem(AtomicMem::decode(exactly(header, body)?)),
            (opcode::COPY_DATA, _) => Self::CopyData(CopyData::decode(exactly(header, body)?)),
            (opcode::DISPATCH_DIRECT, _) => {
                Self::DispatchDirect(DispatchDirect::decode(exactly(header, body)?))
            }
            (opcode::DMA_DATA, _) => Self::DmaData(DmaData::decode(exactly(header, body)?)),
            (opcode::EVENT_WRITE, _) => Self::EventWrite(Event::decode(exactly(header, body)?)),
            (opcode::INDIRECT_BUFFER, _) => {
                Self::IndirectBuffer(IndirectBuffer::decode(exactly(header, body)?))
            }
            (opcode::PRED_EXEC, _) => Self::PredExec(PredExec::decode(exactly(header, body)?)),
            (opcode::RELEASE_MEM, _) => {
                Self::ReleaseMem(ReleaseMem::decode(exactly(header, body)?)?)
            }
            (opcode::SET_SH_REG | opcode::SET_UCONFIG_REG, [offset, values @ ..]) => {
                Self::SetRegisters(SetRegisters::decode(opcode, *offset, values))
            }
            (opcode::WAIT_REG_MEM, _) => {
                Self::WaitRegMem(WaitRegMem::decode(exactly(header, body)?)?)
            }
            (opcode::WRITE_DATA, _) => Self::WriteData(WriteData::decode(header, body)?),
            _ => return Err(DecodeError::Unknown { header }),
        };
        Ok((packet, dwords))
    }
}

/// The body of a packet whose length is fixed.
fn exactly<const N: usize>(header: u32, body: &[u32]) -> Result<[u32; N], DecodeError> {
    body.try_into().map_err(|_| DecodeError::WrongLength { header })
}
