//! Packets that wait, signal and manage caches.

use super::{header, opcode};
use crate::{
    Compare, DecodeError, EncodeError, Family, GpuAddress,
    cache::{CacheActions, CoherCntl, GcrCntl},
    field::{Field, aligned, join, multiple, split},
};
use core::ops::Deref;

/// What an [`AcquireMem`] does. This also decides its length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AcquireControl {
    /// gfx9's form, of seven dwords.
    Coher(CoherCntl),
    /// The later form, of eight.
    Gcr(GcrCntl),
}

/// ACQUIRE_MEM: invalidates or writes back caches, and waits for that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AcquireMem {
    /// The caches and what is done to them.
    pub control: AcquireControl,
    /// The start of the range, a multiple of 256.
    pub base: GpuAddress,
    /// Its length, which is rounded up to a multiple of 256.
    pub bytes: u64,
    /// How long firmware pauses between checks that the work is done.
    pub poll_interval: u16,
}

/// An encoded [`AcquireMem`], which dereferences to its dwords.
#[derive(Clone, Copy, Debug)]
pub struct AcquireWords {
    words: [u32; 8],
    len: usize,
}

impl Deref for AcquireWords {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        &self.words[..self.len]
    }
}

impl AcquireMem {
    /// The length that, from a null base, covers all of memory.
    pub const EVERYTHING: u64 = 0xFF_FFFF_FFFF << 8;

    const COHER_CNTL: Field = Field::new("COHER_CNTL", 0, 31);
    const GCR_CNTL: Field = Field::new("GCR_CNTL", 0, 19);
    const SIZE_HI: Field = Field::new("the acquired length's high word", 0, 8);
    const BASE_HI: Field = Field::new("the acquired address's high word", 0, 24);

    /// What ROCr's `InvalidateCodeCaches` sends after loading code at `base` (C3).
    pub fn invalidate_code(family: Family, base: GpuAddress, bytes: u64) -> Self {
        let control = match family {
            Family::Gfx9 => AcquireControl::Coher(
                CoherCntl::SH_ICACHE_ACTION
                    | CoherCntl::SH_KCACHE_ACTION
                    | CoherCntl::TC_ACTION
                    | CoherCntl::TC_WB_ACTION,
            ),
            _ => AcquireControl::Gcr(
                GcrCntl::GLI_INV
                    | GcrCntl::GLK_INV
                    | GcrCntl::GLV_INV
                    | GcrCntl::GL1_INV
                    | GcrCntl::GL2_INV,
            ),
        };
        Self { control, base, bytes, poll_interval: 0 }
    }

    /// What the packet does to the caches.
    pub fn actions(&self) -> CacheActions {
        match self.control {
            AcquireControl::Coher(control) => control.into(),
            AcquireControl::Gcr(control) => control.into(),
        }
    }

    /// The packet's dwords.
    pub fn encode(self) -> Result<AcquireWords, EncodeError> {
        let (coher, gcr, len) = match self.control {
            AcquireControl::Coher(control) => (Self::COHER_CNTL.put(control.bits())?, 0, 7),
            AcquireControl::Gcr(control) => (0, Self::GCR_CNTL.put(control.bits())?, 8),
        };
        let [size_low, size_high] = split(self.bytes.div_ceil(256));
        let [base_low, base_high] =
            split(multiple("the acquired address", self.base.get(), 256)? >> 8);
        let words = [
            header(opcode::ACQUIRE_MEM, len),
            coher,
            size_low,
            Self::SIZE_HI.put(size_high)?,
            base_low,
            Self::BASE_HI.put(base_high)?,
            self.poll_interval.into(),
            gcr,
        ];
        Ok(AcquireWords { words, len })
    }

    pub(super) fn decode(header: u32, body: &[u32]) -> Result<Self, DecodeError> {
        let control = match *body {
            [coher, _, _, _, _, _] => {
                AcquireControl::Coher(CoherCntl::from_bits_retain(Self::COHER_CNTL.get(coher)))
            }
            [_, _, _, _, _, _, gcr] => {
                AcquireControl::Gcr(GcrCntl::from_bits_retain(Self::GCR_CNTL.get(gcr)))
            }
            _ => return Err(DecodeError::WrongLength { header }),
        };
        Ok(Self {
            control,
            bytes: join(body[1], Self::SIZE_HI.get(body[2])) << 8,
            base: GpuAddress::new(join(body[3], Self::BASE_HI.get(body[4])) << 8),
            poll_interval: body[5] as u16,
        })
    }
}

/// An event in the compute pipeline. By itself it is the packet EVENT_WRITE.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    /// A `VGT_EVENT_TYPE`.
    pub event_type: u8,
    /// The class of event, which must suit the type.
    pub index: u8,
}

impl Event {
    /// The length of an EVENT_WRITE.
    pub const DWORDS: usize = 2;
    /// Waits for all earlier dispatches to finish.
    pub const CS_PARTIAL_FLUSH: Self = Self { event_type: 0x07, index: 4 };
    /// The end of the pipeline, for [`ReleaseMem`].
    pub const CACHE_FLUSH_AND_INV_TS: Self = Self { event_type: 0x14, index: 5 };

    const TYPE: Field = Field::new("the event type", 0, 6);
    const INDEX: Field = Field::new("the event index", 8, 4);

    fn word(self) -> Result<u32, EncodeError> {
        Ok(Self::TYPE.put(self.event_type)? | Self::INDEX.put(self.index)?)
    }

    /// The dwords of an EVENT_WRITE.
    pub fn encode(self) -> Result<[u32; Self::DWORDS], EncodeError> {
        Ok([header(opcode::EVENT_WRITE, 2), self.word()?])
    }

    pub(super) fn decode([word]: [u32; 1]) -> Self {
        Self { event_type: Self::TYPE.get(word) as u8, index: Self::INDEX.get(word) as u8 }
    }
}

/// What a [`ReleaseMem`] writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReleaseData {
    /// Nothing.
    None,
    /// The low four bytes of the value.
    Low32,
    /// All eight.
    Full64,
    /// The GPU's clock, in eight bytes.
    GpuClock,
}

/// Whether a [`ReleaseMem`] interrupts the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interrupt {
    /// It does not.
    None,
    /// It does, without waiting for its write.
    Only,
    /// It does, once its write has landed.
    AfterWrite,
    /// It does not, but its write waits for earlier ones to land.
    NoneButConfirm,
}

/// RELEASE_MEM: once earlier work is done, acts on caches, writes a value and may interrupt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReleaseMem {
    /// The event to wait for.
    pub event: Event,
    /// Bits 12 to 24 of the second dword, whose meaning depends on the family.
    pub cache_control: u16,
    /// What is written.
    pub data: ReleaseData,
    /// Whether the host is interrupted.
    pub interrupt: Interrupt,
    /// Where it is written.
    pub address: GpuAddress,
    /// The value.
    pub value: u64,
    /// What the interrupt carries: an event's id.
    pub context_id: u32,
}

impl ReleaseMem {
    /// The packet's length.
    pub const DWORDS: usize = 8;

    const CACHE_CONTROL: Field = Field::new("the release's cache control", 12, 13);
    const INT_SEL: Field = Field::new("the release's interrupt selector", 24, 3);
    const DATA_SEL: Field = Field::new("the release's data selector", 29, 3);

    /// The [`cache_control`](Self::cache_control) with which tinygrad publishes a kernel's writes.
    pub const fn write_back(family: Family) -> u16 {
        match family {
            // TC_WB and TC_NC.
            Family::Gfx9 => 0x088,
            // GLM_WB, GLM_INV, GLV_INV, GL1_INV, GL2_INV, GL2_WB and SEQ.
            _ => 0x70F,
        }
    }

    /// What the packet does to the caches.
    pub fn actions(&self, family: Family) -> CacheActions {
        CacheActions::of_release(u32::from(self.cache_control) << 12, family)
    }

    /// The packet's dwords.
    pub fn encode(self) -> Result<[u32; Self::DWORDS], EncodeError> {
        let alignment = match self.data {
            ReleaseData::None | ReleaseData::Low32 => 4,
            ReleaseData::Full64 | ReleaseData::GpuClock => 8,
        };
        let [low, high] = aligned("the release's address", self.address, alignment)?;
        let event = self.event.word()? | Self::CACHE_CONTROL.put(self.cache_control)?;
        let select =
            Self::INT_SEL.place(self.interrupt as u32) | Self::DATA_SEL.place(self.data as u32);
        let [v0, v1] = split(self.value);
        Ok([header(opcode::RELEASE_MEM, 8), event, select, low, high, v0, v1, self.context_id])
    }

    /// Has an encoded packet write to another address, whose alignment is not checked.
    #[inline(always)]
    pub const fn set_address([_, _, _, low, high, ..]: &mut [u32; Self::DWORDS], to: GpuAddress) {
        (*low, *high) = (to.low(), to.high());
    }

    pub(super) fn decode(body: [u32; 7]) -> Result<Self, DecodeError> {
        use {Interrupt as I, ReleaseData as D};
        let [event, select, low, high, v0, v1, context_id] = body;
        Ok(Self {
            event: Event::decode([event]),
            cache_control: Self::CACHE_CONTROL.get(event) as u16,
            data: Self::DATA_SEL
                .get_choice(select, &[D::None, D::Low32, D::Full64, D::GpuClock])?,
            interrupt: Self::INT_SEL
                .get_choice(select, &[I::None, I::Only, I::AfterWrite, I::NoneButConfirm])?,
            address: GpuAddress::from_words(low, high),
            value: join(v0, v1),
            context_id,
        })
    }
}

/// What a [`WaitRegMem`] watches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitTarget {
    /// A dword of memory.
    Memory(GpuAddress),
    /// A register.
    Register(u32),
    /// Writes the reference to one register and watches another. This is how HDP is flushed.
    Handshake {
        /// The register that is written.
        request: u32,
        /// The register that is watched.
        done: u32,
    },
}

/// WAIT_REG_MEM: holds the queue until a masked dword compares as asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitRegMem {
    /// The dword.
    pub target: WaitTarget,
    /// The comparison.
    pub compare: Compare,
    /// What the masked dword is compared with.
    pub reference: u32,
    /// The bits that count.
    pub mask: u32,
    /// How long firmware pauses between reads.
    pub poll_interval: u16,
    /// Whether other queues may use the pipe meanwhile (`optimize_ace_offload_mode`).
    pub yields: bool,
}

impl WaitRegMem {
    /// The packet's length.
    pub const DWORDS: usize = 7;

    const FUNCTION: Field = Field::new("the wait's comparison", 0, 3);
    const MEM_SPACE: Field = Field::new("the wait's address space", 4, 2);
    const OPERATION: Field = Field::new("the wait's operation", 6, 2);
    const OFFLOAD: Field = Field::new("optimize_ace_offload_mode", 31, 1);

    /// The packet's dwords.
    pub fn encode(self) -> Result<[u32; Self::DWORDS], EncodeError> {
        let (kind, [low, high]) = match self.target {
            WaitTarget::Memory(address) => {
                (Self::MEM_SPACE.place(1), aligned("the wait's address", address, 4)?)
            }
            WaitTarget::Register(register) => (0, [register, 0]),
            WaitTarget::Handshake { request, done } => (Self::OPERATION.place(1), [request, done]),
        };
        let control = kind | Self::FUNCTION.place(self.compare as u32);
        let poll = u32::from(self.poll_interval) | Self::OFFLOAD.place(self.yields.into());
        Ok([header(opcode::WAIT_REG_MEM, 7), control, low, high, self.reference, self.mask, poll])
    }

    /// Has an encoded wait for memory watch another address, whose alignment is not checked.
    #[inline(always)]
    pub const fn set_address([_, _, low, high, ..]: &mut [u32; Self::DWORDS], to: GpuAddress) {
        (*low, *high) = (to.low(), to.high());
    }

    pub(super) fn decode(body: [u32; 6]) -> Result<Self, DecodeError> {
        let [control, low, high, reference, mask, poll] = body;
        let target = match (Self::MEM_SPACE.get(control), Self::OPERATION.get(control)) {
            (0, 0) => WaitTarget::Register(low),
            (0, 1) => WaitTarget::Handshake { request: low, done: high },
            // Operation 3 is the same wait, but preemptible.
            (1, 0 | 3) => WaitTarget::Memory(GpuAddress::from_words(low, high)),
            _ => return Err(DecodeError::Reserved { field: "the wait's kind", value: control }),
        };
        Ok(Self {
            target,
            compare: Self::FUNCTION.get_choice(control, Compare::ALL)?,
            reference,
            mask,
            poll_interval: poll as u16,
            yields: Self::OFFLOAD.is_set(poll),
        })
    }
}
