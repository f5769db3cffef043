//! SDMA: the packets of the copy engines.
//!
//! A packet's length follows from its opcode, and no packet may cross the end of the ring: pad
//! with zeros, each of which is a NOP (Q17). The layouts are those of ROCr's `sdma_registers.h`
//! and of `sdma_v6_0_0_pkt_open.h` in Linux's amdgpu. Constructors give the values that ROCr's
//! `BlitSdma` sends. Cache policies and other hints are encoded as zero and not decoded.

mod control;
mod transfer;

pub use control::{Atomic, Fence, Gcr, HDP_FLUSH, Indirect, Nop, Poll, Timestamp, Trap};
pub use transfer::{CopyBroadcast, CopyLinear, CopyRect, Fill, MAX_PORTABLE_BYTES, Surface, Write};

use crate::{
    DecodeError, Family,
    field::{Field, take},
};

const OPCODE: Field = Field::new("the SDMA opcode", 0, 16);

/// An operation in the low byte, and its sub-operation in the high.
mod opcode {
    pub const NOP: u32 = 0;
    pub const COPY_LINEAR: u32 = 1;
    pub const COPY_RECT: u32 = 1 | 4 << 8;
    pub const WRITE: u32 = 2;
    pub const INDIRECT: u32 = 4;
    pub const FENCE: u32 = 5;
    pub const TRAP: u32 = 6;
    pub const POLL_REGMEM: u32 = 8;
    pub const ATOMIC: u32 = 10;
    pub const CONST_FILL: u32 = 11;
    pub const TIMESTAMP_GET_GLOBAL: u32 = 13 | 2 << 8;
    pub const USER_GCR: u32 = 17 | 1 << 8;
}

/// A decoded packet, which borrows any data that it carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Packet<'a> {
    Nop(Nop),
    Atomic(Atomic),
    CopyBroadcast(CopyBroadcast),
    CopyLinear(CopyLinear),
    CopyRect(CopyRect),
    Fence(Fence),
    Fill(Fill),
    Gcr(Gcr),
    /// [`HDP_FLUSH`].
    HdpFlush,
    Indirect(Indirect),
    Poll(Poll),
    Timestamp(Timestamp),
    Trap(Trap),
    Write(Write<'a>),
}

impl<'a> Packet<'a> {
    /// Decodes the packet at the start of `words`, and gives its length in dwords.
    pub fn decode(words: &'a [u32], family: Family) -> Result<(Self, usize), DecodeError> {
        let [header] = take(words)?;
        match OPCODE.get(header) {
            opcode::NOP => Nop::decode(words).map(|nop| (Self::Nop(nop), nop.dwords)),
            opcode::COPY_LINEAR if CopyBroadcast::BROADCAST.is_set(header) => {
                fixed(words, CopyBroadcast::decode, Self::CopyBroadcast)
            }
            opcode::COPY_LINEAR => fixed(words, CopyLinear::decode, Self::CopyLinear),
            opcode::COPY_RECT => {
                Ok((Self::CopyRect(CopyRect::decode(take(words)?, family)?), CopyRect::DWORDS))
            }
            opcode::WRITE => {
                Write::decode(words).map(|write| (Self::Write(write), 4 + write.data.len()))
            }
            opcode::INDIRECT => fixed(words, Indirect::decode, Self::Indirect),
            opcode::FENCE => fixed(words, Fence::decode, Self::Fence),
            opcode::TRAP => fixed(words, Trap::decode, Self::Trap),
            opcode::POLL_REGMEM => match take(words)? {
                HDP_FLUSH => Ok((Self::HdpFlush, HDP_FLUSH.len())),
                poll => Ok((Self::Poll(Poll::decode(poll)?), poll.len())),
            },
            opcode::ATOMIC => fixed(words, Atomic::decode, Self::Atomic),
            opcode::CONST_FILL => Ok((Self::Fill(Fill::decode(take(words)?)?), Fill::DWORDS)),
            opcode::TIMESTAMP_GET_GLOBAL => fixed(words, Timestamp::decode, Self::Timestamp),
            opcode::USER_GCR => fixed(words, Gcr::decode, Self::Gcr),
            _ => Err(DecodeError::Unknown { header }),
        }
    }
}

/// Decodes a packet of `N` dwords, all of whose values have a meaning.
fn fixed<'a, T, const N: usize>(
    words: &[u32],
    decode: fn([u32; N]) -> T,
    wrap: fn(T) -> Packet<'a>,
) -> Result<(Packet<'a>, usize), DecodeError> {
    Ok((wrap(decode(take(words)?)), N))
}
