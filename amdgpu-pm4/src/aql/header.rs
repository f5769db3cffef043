//! What every packet starts with: its type, and how it is ordered.

use crate::{DecodeError, field::Field};
use core::fmt;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// `hsa_packet_type_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PacketType {
    /// The format in the next byte says which of AMD's packets this is.
    VendorSpecific,
    /// The slot is empty, and firmware waits for it to be filled.
    Invalid,
    /// [`KernelDispatch`](super::KernelDispatch).
    KernelDispatch,
    /// A [`Barrier`](super::Barrier) that waits for all of its signals.
    BarrierAnd,
    /// Work for a CPU, which a GPU refuses.
    AgentDispatch,
    /// A [`Barrier`](super::Barrier) that waits for any of its signals.
    BarrierOr,
}

/// `hsa_fence_scope_t`: whose writes a packet sees, or who sees its writes (M8).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// No fence.
    None,
    /// Kernels on the same GPU.
    Agent,
    /// The host, SDMA and other GPUs too.
    System,
}

/// The ordering that a packet asks for, whatever its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fences {
    /// Whether the packet waits for all earlier ones in its queue to complete (Q14).
    pub barrier: bool,
    /// The fence before the packet runs.
    pub acquire: Scope,
    /// The fence before the packet completes.
    pub release: Scope,
}

impl Fences {
    /// No barrier and no fence.
    pub const NONE: Self = Self { barrier: false, acquire: Scope::None, release: Scope::None };
    /// In order, with no fence.
    pub const ORDERED: Self = Self { barrier: true, ..Self::NONE };
    /// In order, with fences among the kernels of one GPU.
    pub const AGENT: Self = Self { barrier: true, acquire: Scope::Agent, release: Scope::Agent };
    /// In order, with fences across the whole system.
    pub const SYSTEM: Self = Self { barrier: true, acquire: Scope::System, release: Scope::System };
}

/// The first two bytes of every packet.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(transparent)]
pub struct Header(pub u16);

impl Header {
    const TYPE: Field = Field::new("the AQL packet type", 0, 8);
    const BARRIER: Field = Field::new("the barrier bit", 8, 1);
    const ACQUIRE: Field = Field::new("the acquire scope", 9, 2);
    const RELEASE: Field = Field::new("the release scope", 11, 2);

    /// The header of an empty slot.
    pub const INVALID: Self = Self::new(PacketType::Invalid, Fences::NONE);

    /// Builds a header.
    #[inline]
    pub const fn new(packet_type: PacketType, fences: Fences) -> Self {
        let bits = Self::TYPE.place(packet_type as u32)
            | Self::BARRIER.place(fences.barrier as u32)
            | Self::ACQUIRE.place(fences.acquire as u32)
            | Self::RELEASE.place(fences.release as u32);
        Self(bits as u16)
    }

    /// The packet's type.
    pub fn packet_type(self) -> Result<PacketType, DecodeError> {
        use PacketType::*;
        let types = [VendorSpecific, Invalid, KernelDispatch, BarrierAnd, AgentDispatch, BarrierOr];
        Self::TYPE.get_choice(self.0.into(), &types)
    }

    /// The packet's barrier bit and fence scopes.
    #[inline(always)]
    pub fn fences(self) -> Result<Fences, DecodeError> {
        let (word, scopes) = (self.0.into(), [Scope::None, Scope::Agent, Scope::System]);
        Ok(Fences {
            barrier: Self::BARRIER.is_set(word),
            acquire: Self::ACQUIRE.get_choice(word, &scopes)?,
            release: Self::RELEASE.get_choice(word, &scopes)?,
        })
    }
}

impl fmt::Debug for Header {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#06x}", self.0)
    }
}
