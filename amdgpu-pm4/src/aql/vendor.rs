//! AMD's own packets.

use super::{Fences, Header, PacketType};
use crate::{DecodeError, EncodeError, GpuAddress, field::Field, pm4};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// `hsa_signal_condition_t`: a signed comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Condition {
    Equal,
    NotEqual,
    Less,
    GreaterOrEqual,
}

impl Condition {
    /// Whether a wait for `reference` ends on seeing `value`.
    pub const fn holds(self, value: i64, reference: i64) -> bool {
        match self {
            Self::Equal => value == reference,
            Self::NotEqual => value != reference,
            Self::Less => value < reference,
            Self::GreaterOrEqual => value >= reference,
        }
    }
}

/// `hsa_amd_barrier_value_packet_t`: holds the queue until a masked signal meets a condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct BarrierValue {
    /// Has type [`PacketType::VendorSpecific`].
    pub header: Header,
    /// [`FORMAT`](Self::FORMAT).
    pub format: u8,
    /// Zero.
    pub reserved0: [u8; 5],
    /// The signal to wait for. A null one is satisfied at once.
    pub signal: GpuAddress,
    /// What the masked signal is compared with.
    pub value: i64,
    /// The bits of the signal that count.
    pub mask: i64,
    /// A [`Condition`].
    pub cond: u32,
    /// Zero.
    pub reserved1: [u32; 5],
    /// Decremented when the barrier completes.
    pub completion_signal: GpuAddress,
}

impl BarrierValue {
    /// `HSA_AMD_PACKET_TYPE_BARRIER_VALUE`.
    pub const FORMAT: u8 = 2;

    /// Waits until all 64 bits of `signal` meet `condition` against `value`.
    pub const fn new(
        fences: Fences,
        signal: GpuAddress,
        condition: Condition,
        value: i64,
        completion: GpuAddress,
    ) -> Self {
        Self {
            header: Header::new(PacketType::VendorSpecific, fences),
            format: Self::FORMAT,
            reserved0: [0; 5],
            signal,
            value,
            mask: -1,
            cond: condition as u32,
            reserved1: [0; 5],
            completion_signal: completion,
        }
    }

    /// The comparison to make.
    pub fn condition(&self) -> Result<Condition, DecodeError> {
        use Condition::*;
        let field = Field::new("the barrier's condition", 0, 32);
        field.get_choice(self.cond, &[Equal, NotEqual, Less, GreaterOrEqual])
    }
}

/// `amd_aql_pm4_ib`: runs a buffer of PM4 packets, on every XCC (Q20).
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Pm4Indirect {
    /// Has type [`PacketType::VendorSpecific`].
    pub header: Header,
    /// [`FORMAT`](Self::FORMAT).
    pub format: u8,
    /// Zero.
    pub reserved0: u8,
    /// An encoded [`pm4::IndirectBuffer`].
    pub ib_jump_cmd: [u32; 4],
    /// [`DWORDS_REMAINING`](Self::DWORDS_REMAINING).
    pub dw_cnt_remain: u32,
    /// Zero.
    pub reserved1: [u32; 8],
    /// Decremented when the buffer has run.
    pub completion_signal: GpuAddress,
}

impl Pm4Indirect {
    /// `AMD_AQL_FORMAT_PM4_IB`.
    pub const FORMAT: u8 = 1;
    /// How many of the packet's dwords follow `dw_cnt_remain`.
    pub const DWORDS_REMAINING: u32 = 10;

    /// Runs the `dwords` at `buffer`.
    pub fn new(
        fences: Fences,
        buffer: GpuAddress,
        dwords: u32,
        completion: GpuAddress,
    ) -> Result<Self, EncodeError> {
        Ok(Self {
            header: Header::new(PacketType::VendorSpecific, fences),
            format: Self::FORMAT,
            reserved0: 0,
            ib_jump_cmd: pm4::IndirectBuffer::new(buffer, dwords).encode()?,
            dw_cnt_remain: Self::DWORDS_REMAINING,
            reserved1: [0; 8],
            completion_signal: completion,
        })
    }

    /// The buffer to run.
    pub fn indirect_buffer(&self) -> Result<pm4::IndirectBuffer, DecodeError> {
        match pm4::Packet::decode(&self.ib_jump_cmd)? {
            (pm4::Packet::IndirectBuffer(buffer), _) => Ok(buffer),
            _ => Err(DecodeError::Unknown { header: self.ib_jump_cmd[0] }),
        }
    }
}
