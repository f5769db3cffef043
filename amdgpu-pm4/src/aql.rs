//! AQL: the 64-byte packets of a compute queue.
//!
//! Firmware may read a slot at any time, so a slot's type stays [`PacketType::Invalid`] until the
//! rest is in place. Then its first dword is written with one release store (Q12).
//!
//! The layouts are those of ROCr's `hsa.h`, `hsa_ext_amd.h` and `AqlQueue::ExecutePM4`. A signal
//! is named by the address of its [`AmdSignal`](crate::queue::AmdSignal), and null means none.

use crate::{DecodeError, EncodeError, GpuAddress, field::Field, pm4};
use core::fmt;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, transmute};

/// The size of every packet.
pub const PACKET_BYTES: usize = 64;

/// `hsa_packet_type_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PacketType {
    /// The format in the next byte says which of AMD's packets this is.
    VendorSpecific,
    /// The slot is empty, and firmware waits for it to be filled.
    Invalid,
    /// [`KernelDispatch`].
    KernelDispatch,
    /// A [`Barrier`] that waits for all of its signals.
    BarrierAnd,
    /// Work for a CPU, which a GPU refuses.
    AgentDispatch,
    /// A [`Barrier`] that waits for any of its signals.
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

/// `hsa_kernel_dispatch_packet_t`: runs a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct KernelDispatch {
    /// Has type [`PacketType::KernelDispatch`].
    pub header: Header,
    /// The number of dimensions, 1 to 3, in the low two bits.
    pub setup: u16,
    /// Work-items in a workgroup.
    pub workgroup_size: [u16; 3],
    /// Zero.
    pub reserved0: u16,
    /// Work-items, not workgroups, in the grid.
    pub grid_size: [u32; 3],
    /// Bytes of scratch for each work-item.
    pub private_segment_size: u32,
    /// Bytes of LDS for each workgroup, fixed and dynamic together.
    pub group_segment_size: u32,
    /// The kernel's [`KernelDescriptor`](crate::descriptor::KernelDescriptor).
    pub kernel_object: GpuAddress,
    /// The kernel's arguments.
    pub kernarg_address: GpuAddress,
    /// Zero.
    pub reserved2: u64,
    /// Decremented when the kernel completes.
    pub completion_signal: GpuAddress,
}

impl KernelDispatch {
    /// A three-dimensional dispatch of one work-item, with no arguments, memory or signal.
    #[inline(always)]
    pub const fn new(fences: Fences, kernel_object: GpuAddress) -> Self {
        Self {
            header: Header::new(PacketType::KernelDispatch, fences),
            setup: 3,
            workgroup_size: [1; 3],
            reserved0: 0,
            grid_size: [1; 3],
            private_segment_size: 0,
            group_segment_size: 0,
            kernel_object,
            kernarg_address: GpuAddress::NULL,
            reserved2: 0,
            completion_signal: GpuAddress::NULL,
        }
    }

    /// The number of dimensions. Zero is an error.
    pub const fn dimensions(&self) -> u16 {
        self.setup & 3
    }
}

/// `hsa_barrier_and_packet_t` and `hsa_barrier_or_packet_t`: holds the queue for signals to be 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Barrier {
    /// Has type [`PacketType::BarrierAnd`] or [`PacketType::BarrierOr`].
    pub header: Header,
    /// Zero.
    pub reserved0: [u16; 3],
    /// The signals to wait for. A null one satisfies AND, and does not satisfy OR.
    pub dep_signal: [GpuAddress; 5],
    /// Zero.
    pub reserved2: u64,
    /// Decremented when the barrier completes.
    pub completion_signal: GpuAddress,
}

impl Barrier {
    /// Waits for all of `signals`.
    #[inline]
    pub const fn and(fences: Fences, signals: [GpuAddress; 5], completion: GpuAddress) -> Self {
        Self {
            header: Header::new(PacketType::BarrierAnd, fences),
            reserved0: [0; 3],
            dep_signal: signals,
            reserved2: 0,
            completion_signal: completion,
        }
    }

    /// Waits for any of `signals`.
    pub const fn or(fences: Fences, signals: [GpuAddress; 5], completion: GpuAddress) -> Self {
        let header = Header::new(PacketType::BarrierOr, fences);
        Self { header, ..Self::and(fences, signals, completion) }
    }

    /// Waits for no signal: it only fences and completes.
    #[inline]
    pub const fn marker(fences: Fences, completion: GpuAddress) -> Self {
        Self::and(fences, [GpuAddress::NULL; 5], completion)
    }
}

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
