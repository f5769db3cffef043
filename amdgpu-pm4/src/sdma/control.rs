//! Packets that wait, signal and manage caches.

use super::opcode;
use crate::{
    AtomicOp, Compare, DecodeError, EncodeError, Family, GpuAddress,
    cache::GcrCntl,
    field::{Field, aligned, join, prefix, split, take},
};
use core::iter;

/// Makes the CPU's writes to VRAM visible to the engine (Q18). To firmware this is a poll of
/// registers that means nothing else.
pub const HDP_FLUSH: [u32; 6] = [opcode::POLL_REGMEM, 0, 0x8000_0000, 0, 0, 0];

/// NOP: skips itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Nop {
    /// The packet's length, header included.
    pub dwords: usize,
}

impl Nop {
    const COUNT: Field = Field::new("the NOP's length", 16, 14);

    /// The packet's dwords.
    pub fn encode(self) -> Result<impl Iterator<Item = u32>, EncodeError> {
        let header = opcode::NOP | Self::COUNT.put_count(self.dwords as u64)?;
        Ok(iter::once(header).chain(iter::repeat_n(0, self.dwords - 1)))
    }

    pub(super) fn decode(words: &[u32]) -> Result<Self, DecodeError> {
        let [header] = take(words)?;
        Ok(Self { dwords: prefix(words, Self::COUNT.get_count(header) as usize)?.len() })
    }
}

/// FENCE: stores a dword once all earlier packets are done (Q19).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fence {
    /// Where it is stored.
    pub address: GpuAddress,
    /// The dword.
    pub value: u32,
    /// The store's memory type, from gfx10 on.
    pub mtype: u8,
    /// Whether the address is said to be host memory.
    pub system: bool,
}

impl Fence {
    /// The packet's length.
    pub const DWORDS: usize = 4;
    /// The memory type that goes past L2.
    pub const MTYPE_UNCACHED: u8 = 3;

    const MTYPE: Field = Field::new("the fence's memory type", 16, 3);
    const SYS: Field = Field::new("sys", 20, 1);

    /// A store to host memory. For gfx12 this follows ROCr's later `SDMA_PKT_FENCE_GFX12`.
    pub const fn new(family: Family, address: GpuAddress, value: u32) -> Self {
        let mtype = if matches!(family, Family::Gfx9) { 0 } else { Self::MTYPE_UNCACHED };
        Self { address, value, mtype, system: matches!(family, Family::Gfx12) }
    }

    /// The packet's dwords.
    #[inline]
    pub fn encode(self) -> Result<[u32; Self::DWORDS], EncodeError> {
        let [low, high] = aligned("the fence's address", self.address, 4)?;
        let header = opcode::FENCE | Self::MTYPE.put(self.mtype)? | Self::SYS.put(self.system)?;
        Ok([header, low, high, self.value])
    }

    pub(super) fn decode([header, low, high, value]: [u32; Self::DWORDS]) -> Self {
        let (mtype, system) = (Self::MTYPE.get(header) as u8, Self::SYS.is_set(header));
        Self { address: GpuAddress::from_words(low, high), value, mtype, system }
    }
}

/// TRAP: interrupts the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trap {
    /// The event to wake.
    pub event_id: u32,
}

impl Trap {
    /// The packet's length.
    pub const DWORDS: usize = 2;

    const CONTEXT: Field = Field::new("the trap's event", 0, 28);

    /// The packet's dwords.
    #[inline]
    pub fn encode(self) -> Result<[u32; Self::DWORDS], EncodeError> {
        Ok([opcode::TRAP, Self::CONTEXT.put(self.event_id)?])
    }

    pub(super) fn decode([_, context]: [u32; Self::DWORDS]) -> Self {
        Self { event_id: Self::CONTEXT.get(context) }
    }
}

/// POLL_REGMEM, on memory: holds the queue until a masked dword compares as asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Poll {
    /// The dword.
    pub address: GpuAddress,
    /// The comparison.
    pub compare: Compare,
    /// What the masked dword is compared with.
    pub reference: u32,
    /// The bits that count.
    pub mask: u32,
    /// How long the engine pauses between reads.
    pub interval: u16,
    /// How many reads it makes before going on regardless, or [`FOREVER`](Self::FOREVER).
    pub retries: u16,
}

impl Poll {
    /// The packet's length.
    pub const DWORDS: usize = 6;
    /// The number of retries that never gives up.
    pub const FOREVER: u16 = 0xFFF;

    const FUNC: Field = Field::new("the poll's comparison", 28, 3);
    const MEM_POLL: Field = Field::new("mem_poll", 31, 1);
    const RETRY_COUNT: Field = Field::new("the poll's retry count", 16, 12);

    /// Waits for as long as it takes, on the whole dword.
    pub const fn new(address: GpuAddress, compare: Compare, reference: u32) -> Self {
        Self { address, compare, reference, mask: u32::MAX, interval: 4, retries: Self::FOREVER }
    }

    /// The packet's dwords.
    #[inline]
    pub fn encode(self) -> Result<[u32; Self::DWORDS], EncodeError> {
        let header =
            opcode::POLL_REGMEM | Self::FUNC.place(self.compare as u32) | Self::MEM_POLL.place(1);
        let [low, high] = aligned("the poll's address", self.address, 4)?;
        let pace = u32::from(self.interval) | Self::RETRY_COUNT.put(self.retries)?;
        Ok([header, low, high, self.reference, self.mask, pace])
    }

    pub(super) fn decode(words: [u32; Self::DWORDS]) -> Result<Self, DecodeError> {
        let [header, low, high, reference, mask, pace] = words;
        if !Self::MEM_POLL.is_set(header) {
            return Err(DecodeError::Unknown { header });
        }
        Ok(Self {
            address: GpuAddress::from_words(low, high),
            compare: Self::FUNC.get_choice(header, Compare::ALL)?,
            reference,
            mask,
            interval: pace as u16,
            retries: Self::RETRY_COUNT.get(pace) as u16,
        })
    }
}

/// ATOMIC: one atomic operation. On host memory it needs PCIe atomics (M11).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Atomic {
    /// What to do.
    pub operation: AtomicOp,
    /// Whether to try again until a compare-and-swap succeeds.
    pub repeat: bool,
    /// The word to change.
    pub address: GpuAddress,
    /// The operand.
    pub value: u64,
    /// What a compare-and-swap expects.
    pub compare: u64,
}

impl Atomic {
    /// The packet's length.
    pub const DWORDS: usize = 8;

    const LOOP: Field = Field::new("loop", 16, 1);
    const OPERATION: Field = Field::new("the atomic operation", 25, 7);

    /// Subtracts one from the 64-bit value at `address`, which completes a signal.
    pub const fn decrement(address: GpuAddress) -> Self {
        Self { operation: AtomicOp::ADD_64, repeat: false, address, value: u64::MAX, compare: 0 }
    }

    /// The packet's dwords.
    #[inline]
    pub fn encode(self) -> Result<[u32; Self::DWORDS], EncodeError> {
        let header = opcode::ATOMIC
            | Self::LOOP.put(self.repeat)?
            | Self::OPERATION.put(self.operation.0)?;
        let [low, high] = aligned("the atomic's address", self.address, self.operation.bytes())?;
        let ([v0, v1], [c0, c1]) = (split(self.value), split(self.compare));
        Ok([header, low, high, v0, v1, c0, c1, 0])
    }

    pub(super) fn decode([header, low, high, v0, v1, c0, c1, _]: [u32; Self::DWORDS]) -> Self {
        Self {
            operation: AtomicOp(Self::OPERATION.get(header) as u8),
            repeat: Self::LOOP.is_set(header),
            address: GpuAddress::from_words(low, high),
            value: join(v0, v1),
            compare: join(c0, c1),
        }
    }
}

/// TIMESTAMP_GET_GLOBAL: stores the GPU's clock in eight bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timestamp {
    /// Where it is stored: a multiple of 32 (Q19).
    pub address: GpuAddress,
}

impl Timestamp {
    /// The packet's length.
    pub const DWORDS: usize = 3;

    /// The packet's dwords.
    #[inline]
    pub fn encode(self) -> Result<[u32; Self::DWORDS], EncodeError> {
        let [low, high] = aligned("the timestamp's address", self.address, 32)?;
        Ok([opcode::TIMESTAMP_GET_GLOBAL, low, high])
    }

    pub(super) fn decode([_, low, high]: [u32; Self::DWORDS]) -> Self {
        Self { address: GpuAddress::from_words(low, high) }
    }
}

/// GCR: acts on the shaders' caches, for all of memory. From gfx10 on (Q18).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gcr {
    /// The caches and what is done to them.
    pub control: GcrCntl,
}

impl Gcr {
    /// The packet's length.
    pub const DWORDS: usize = 5;
    /// What follows a copy.
    pub const WRITE_BACK: Self = Self { control: GcrCntl::GL2_WB.union(GcrCntl::GLK_WB) };
    /// What precedes a copy. It writes back too.
    pub const INVALIDATE: Self = Self {
        control: (Self::WRITE_BACK.control)
            .union(GcrCntl::GL2_INV)
            .union(GcrCntl::GL1_INV)
            .union(GcrCntl::GLV_INV)
            .union(GcrCntl::GLK_INV),
    };

    const CONTROL_HI: Field = Field::new("GCR_CNTL's high bits", 0, 3);

    /// The packet's dwords.
    #[inline]
    pub fn encode(self) -> Result<[u32; Self::DWORDS], EncodeError> {
        let control = self.control.bits();
        Ok([opcode::USER_GCR, 0, control << 16, Self::CONTROL_HI.put(control >> 16)?, 0])
    }

    pub(super) fn decode([_, _, low, high, _]: [u32; Self::DWORDS]) -> Self {
        Self { control: GcrCntl::from_bits_retain(Self::CONTROL_HI.get(high) << 16 | low >> 16) }
    }
}

/// INDIRECT: runs the packets in another buffer. It must end on a 32-byte boundary of the ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Indirect {
    /// The buffer: a multiple of 32.
    pub address: GpuAddress,
    /// Its length.
    pub dwords: u32,
}

impl Indirect {
    /// The packet's length.
    pub const DWORDS: usize = 6;

    const SIZE: Field = Field::new("the indirect buffer's length", 0, 20);

    /// The packet's dwords.
    pub fn encode(self) -> Result<[u32; Self::DWORDS], EncodeError> {
        let [low, high] = aligned("the indirect buffer's address", self.address, 32)?;
        Ok([opcode::INDIRECT, low, high, Self::SIZE.put(self.dwords)?, 0, 0])
    }

    pub(super) fn decode([_, low, high, size, _, _]: [u32; Self::DWORDS]) -> Self {
        Self { address: GpuAddress::from_words(low, high), dwords: Self::SIZE.get(size) }
    }
}
