//! AQL: the 64-byte packets of a compute queue.
//!
//! Firmware may read a slot at any time, so a slot's type stays [`PacketType::Invalid`] until the
//! rest is in place. Then its first dword is written with one release store (Q12).
//!
//! The layouts are those of ROCr's `hsa.h`, `hsa_ext_amd.h` and `AqlQueue::ExecutePM4`. A signal
//! is named by the address of its [`AmdSignal`](crate::queue::AmdSignal), and null means none.

mod header;
mod standard;
mod vendor;

pub use header::{Fences, Header, PacketType, Scope};
pub use standard::{Barrier, KernelDispatch};
pub use vendor::{BarrierValue, Condition, Pm4Indirect};

use crate::{DecodeError, GpuAddress};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, transmute};

/// The size of every packet.
pub const PACKET_BYTES: usize = 64;

/// Any packet, as the dwords that a ring holds. Every packet type converts into one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(transparent)]
pub struct Slot(pub [u32; 16]);

impl Slot {
    /// What a ring is filled with before its queue is created (Q12).
    pub const EMPTY: Self = {
        let mut words = [0; 16];
        words[0] = Header::INVALID.0 as u32;
        Self(words)
    };

    /// The packet's header.
    pub const fn header(&self) -> Header {
        Header(self.0[0] as u16)
    }

    /// The same packet with another header.
    pub const fn with_header(mut self, header: Header) -> Self {
        self.0[0] = self.0[0] & 0xFFFF_0000 | header.0 as u32;
        self
    }

    /// The completion signal, which every type keeps in its last eight bytes.
    pub const fn completion_signal(&self) -> GpuAddress {
        GpuAddress::from_words(self.0[14], self.0[15])
    }

    /// Gives the packet its type. Reserved fields are not checked, since AMD's runtime leaves
    /// some uninitialised.
    pub fn decode(self) -> Result<Packet, DecodeError> {
        let format = (self.0[0] >> 16) as u8;
        Ok(match (self.header().packet_type(), format) {
            (Ok(PacketType::Invalid), _) => Packet::Invalid,
            (Ok(PacketType::KernelDispatch), _) => Packet::KernelDispatch(transmute!(self)),
            (Ok(PacketType::BarrierAnd), _) => Packet::BarrierAnd(transmute!(self)),
            (Ok(PacketType::BarrierOr), _) => Packet::BarrierOr(transmute!(self)),
            (Ok(PacketType::VendorSpecific), BarrierValue::FORMAT) => {
                Packet::BarrierValue(transmute!(self))
            }
            (Ok(PacketType::VendorSpecific), Pm4Indirect::FORMAT) => {
                Packet::Pm4Indirect(transmute!(self))
            }
            _ => return Err(DecodeError::Unknown { header: self.0[0] }),
        })
    }
}

/// The transmutation also proves, at compile time, that each type is 64 bytes with no padding.
macro_rules! into_slot {
    ($($packet:ty),*) => {$(
        impl From<$packet> for Slot {
            #[inline]
            fn from(packet: $packet) -> Self {
                transmute!(packet)
            }
        }
    )*};
}
into_slot!(KernelDispatch, Barrier, BarrierValue, Pm4Indirect);

/// A decoded [`Slot`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Packet {
    /// The slot has not been published yet.
    Invalid,
    KernelDispatch(KernelDispatch),
    BarrierAnd(Barrier),
    BarrierOr(Barrier),
    BarrierValue(BarrierValue),
    Pm4Indirect(Pm4Indirect),
}
