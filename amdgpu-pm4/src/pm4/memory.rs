//! Packets with which the command processor itself reads and writes memory.

use super::{checked_header, header, opcode};
use crate::{
    DecodeError, EncodeError, GpuAddress,
    field::{Field, aligned, join, split},
};

const DST_SEL: Field = Field::new("the destination selector", 8, 4);
const WR_CONFIRM: Field = Field::new("wr_confirm", 20, 1);

/// Where [`WriteData`] and [`CopyData`] read and write.
pub mod select {
    /// A register, whose address stands in place of the memory address.
    pub const REGISTER: u8 = 0;
    /// As a source: memory.
    pub const SRC_MEMORY: u8 = 1;
    /// Memory, through L2.
    pub const TC_L2: u8 = 2;
    /// As a destination: memory.
    pub const DST_MEMORY: u8 = 5;
    /// As a source: the address field itself.
    pub const SRC_IMMEDIATE: u8 = 5;
    /// As a source: what the last [`AtomicMem`](super::AtomicMem) found in memory.
    pub const SRC_ATOMIC_RETURN: u8 = 6;
    /// As a source: the GPU's clock.
    pub const SRC_GPU_CLOCK: u8 = 9;
}

/// The two words of a place that a selector names. Only memory has an alignment.
fn place(
    field: &'static str,
    address: GpuAddress,
    is_memory: bool,
    bytes: u32,
) -> Result<[u32; 2], EncodeError> {
    aligned(field, address, if is_memory { bytes } else { 1 })
}

/// WRITE_DATA: stores the dwords that it carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WriteData<'a> {
    /// One of [`select`].
    pub dst_sel: u8,
    /// Where the first dword goes.
    pub dst: GpuAddress,
    /// Whether each further dword goes to the next address, or to the same one.
    pub increment: bool,
    /// Whether the next packet waits for the write to land.
    pub confirm: bool,
    /// What is written.
    pub data: &'a [u32],
}

impl<'a> WriteData<'a> {
    const NO_INCREMENT: Field = Field::new("addr_incr", 16, 1);

    /// A confirmed write to memory through L2, as ROCr sends it.
    pub const fn new(dst: GpuAddress, data: &'a [u32]) -> Self {
        Self { dst_sel: select::TC_L2, dst, increment: true, confirm: true, data }
    }

    /// The packet's dwords.
    pub fn encode(self) -> Result<impl Iterator<Item = u32> + 'a, EncodeError> {
        let is_memory = matches!(self.dst_sel, select::TC_L2 | select::DST_MEMORY);
        let [low, high] = place("the write's address", self.dst, is_memory, 4)?;
        let control = DST_SEL.put(self.dst_sel)?
            | Self::NO_INCREMENT.place((!self.increment).into())
            | WR_CONFIRM.place(self.confirm.into());
        let head = [checked_header(opcode::WRITE_DATA, 4 + self.data.len())?, control, low, high];
        Ok(head.into_iter().chain(self.data.iter().copied()))
    }

    pub(super) fn decode(header: u32, body: &'a [u32]) -> Result<Self, DecodeError> {
        let &[control, low, high, ref data @ ..] = body else {
            return Err(DecodeError::WrongLength { header });
        };
        Ok(Self {
            dst_sel: DST_SEL.get(control) as u8,
            dst: GpuAddress::from_words(low, high),
            increment: !Self::NO_INCREMENT.is_set(control),
            confirm: WR_CONFIRM.is_set(control),
            data,
        })
    }
}

/// COPY_DATA: moves four or eight bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CopyData {
    /// One of [`select`].
    pub src_sel: u8,
    /// The source's address, or the value itself.
    pub src: GpuAddress,
    /// One of [`select`].
    pub dst_sel: u8,
    /// The destination's address.
    pub dst: GpuAddress,
    /// Whether eight bytes are moved.
    pub wide: bool,
    /// Whether the next packet waits for the write to land.
    pub confirm: bool,
}

impl CopyData {
    const SRC_SEL: Field = Field::new("the source selector", 0, 4);
    const COUNT_SEL: Field = Field::new("count_sel", 16, 1);

    /// The packet's dwords.
    pub fn encode(self) -> Result<[u32; 6], EncodeError> {
        let bytes = if self.wide { 8 } else { 4 };
        let reads_memory = matches!(self.src_sel, select::SRC_MEMORY | select::TC_L2);
        let writes_memory = matches!(self.dst_sel, select::DST_MEMORY | select::TC_L2);
        let [src_low, src_high] = place("the copy's source", self.src, reads_memory, bytes)?;
        let [dst_low, dst_high] = place("the copy's destination", self.dst, writes_memory, bytes)?;
        let control = Self::SRC_SEL.put(self.src_sel)?
            | DST_SEL.put(self.dst_sel)?
            | Self::COUNT_SEL.place(self.wide.into())
            | WR_CONFIRM.place(self.confirm.into());
        Ok([header(opcode::COPY_DATA, 6), control, src_low, src_high, dst_low, dst_high])
    }

    pub(super) fn decode([control, src_low, src_high, dst_low, dst_high]: [u32; 5]) -> Self {
        Self {
            src_sel: Self::SRC_SEL.get(control) as u8,
            src: GpuAddress::from_words(src_low, src_high),
            dst_sel: DST_SEL.get(control) as u8,
            dst: GpuAddress::from_words(dst_low, dst_high),
            wide: Self::COUNT_SEL.is_set(control),
            confirm: WR_CONFIRM.is_set(control),
        }
    }
}

/// ATOMIC_MEM: one atomic operation on memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AtomicMem {
    /// What to do.
    pub operation: crate::AtomicOp,
    /// Whether to try again until a compare-and-swap succeeds.
    pub repeat: bool,
    /// The word to change.
    pub address: GpuAddress,
    /// The operand.
    pub value: u64,
    /// What a compare-and-swap expects.
    pub compare: u64,
}

impl AtomicMem {
    const ATOMIC: Field = Field::new("the atomic operation", 0, 7);
    const COMMAND: Field = Field::new("command", 8, 4);

    /// The packet's dwords.
    pub fn encode(self) -> Result<[u32; 9], EncodeError> {
        let control = Self::ATOMIC.put(self.operation.0)? | Self::COMMAND.put(self.repeat)?;
        let [low, high] = aligned("the atomic's address", self.address, self.operation.bytes())?;
        let ([v0, v1], [c0, c1]) = (split(self.value), split(self.compare));
        Ok([header(opcode::ATOMIC_MEM, 9), control, low, high, v0, v1, c0, c1, 0])
    }

    pub(super) fn decode([control, low, high, v0, v1, c0, c1, _interval]: [u32; 8]) -> Self {
        Self {
            operation: crate::AtomicOp(Self::ATOMIC.get(control) as u8),
            repeat: Self::COMMAND.get(control) == 1,
            address: GpuAddress::from_words(low, high),
            value: join(v0, v1),
            compare: join(c0, c1),
        }
    }
}

/// DMA_DATA: a copy or fill by the command processor's own engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DmaData {
    /// [`MEMORY`](Self::MEMORY), [`THROUGH_L2`](Self::THROUGH_L2) or [`DATA`](Self::DATA).
    pub src_sel: u8,
    /// The source's address, or the dword to fill with.
    pub src: GpuAddress,
    /// [`MEMORY`](Self::MEMORY) or [`THROUGH_L2`](Self::THROUGH_L2).
    pub dst_sel: u8,
    /// The destination's address.
    pub dst: GpuAddress,
    /// How much is moved.
    pub bytes: u32,
    /// Whether the writes are confirmed.
    pub confirm: bool,
}

impl DmaData {
    /// Selects memory.
    pub const MEMORY: u8 = 0;
    /// Selects the low word of `src` itself.
    pub const DATA: u8 = 2;
    /// Selects memory, through L2.
    pub const THROUGH_L2: u8 = 3;

    const DST_SEL: Field = Field::new("the destination selector", 20, 2);
    const SRC_SEL: Field = Field::new("the source selector", 29, 2);
    const BYTE_COUNT: Field = Field::new("the DMA's length", 0, 26);
    const DIS_WC: Field = Field::new("dis_wc", 31, 1);

    /// The packet's dwords.
    pub fn encode(self) -> Result<[u32; 7], EncodeError> {
        let Self { src, dst, .. } = self;
        let control = Self::SRC_SEL.put(self.src_sel)? | Self::DST_SEL.put(self.dst_sel)?;
        let command = Self::BYTE_COUNT.put(self.bytes)? | Self::DIS_WC.put(!self.confirm)?;
        let header = header(opcode::DMA_DATA, 7);
        Ok([header, control, src.low(), src.high(), dst.low(), dst.high(), command])
    }

    pub(super) fn decode([control, src0, src1, dst0, dst1, command]: [u32; 6]) -> Self {
        Self {
            src_sel: Self::SRC_SEL.get(control) as u8,
            src: GpuAddress::from_words(src0, src1),
            dst_sel: Self::DST_SEL.get(control) as u8,
            dst: GpuAddress::from_words(dst0, dst1),
            bytes: Self::BYTE_COUNT.get(command),
            confirm: !Self::DIS_WC.is_set(command),
        }
    }
}
