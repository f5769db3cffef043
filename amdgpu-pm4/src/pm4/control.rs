//! Packets that steer the command processor and start kernels.

use super::{checked_header, header, opcode, reg};
use crate::{
    EncodeError, GpuAddress,
    field::{Field, aligned},
};
use core::iter;

/// NOP: skips itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Nop {
    /// The packet's length, header included.
    pub dwords: usize,
}

impl Nop {
    /// The packet's dwords.
    pub fn encode(self) -> Result<impl Iterator<Item = u32>, EncodeError> {
        let header = checked_header(opcode::NOP, self.dwords)?;
        Ok(iter::once(header).chain(iter::repeat_n(0, self.dwords - 1)))
    }
}

/// INDIRECT_BUFFER: runs the packets in another buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IndirectBuffer {
    /// The buffer, which is dword-aligned and executable (Q2).
    pub address: GpuAddress,
    /// Its length.
    pub dwords: u32,
    /// Whether this is a jump, which does not come back to the current buffer.
    pub chain: bool,
    /// A compute queue runs the buffer only if this is set.
    pub valid: bool,
}

impl IndirectBuffer {
    const BASE_HI: Field = Field::new("the indirect buffer's high address word", 0, 16);
    const SIZE: Field = Field::new("the indirect buffer's length", 0, 20);
    const CHAIN: Field = Field::new("chain", 20, 1);
    const VALID: Field = Field::new("valid", 23, 1);

    /// The packet's length.
    pub const DWORDS: usize = 4;
    /// The longest that a buffer can be.
    pub const MAX_DWORDS: u32 = Self::SIZE.max();

    /// Runs the `dwords` at `address` and comes back.
    pub const fn new(address: GpuAddress, dwords: u32) -> Self {
        Self { address, dwords, chain: false, valid: true }
    }

    /// The packet's dwords.
    #[inline(always)]
    pub fn encode(self) -> Result<[u32; Self::DWORDS], EncodeError> {
        let [low, high] = aligned("the indirect buffer's address", self.address, 4)?;
        let control = Self::SIZE.put(self.dwords)?
            | Self::CHAIN.place(self.chain.into())
            | Self::VALID.place(self.valid.into());
        Ok([header(opcode::INDIRECT_BUFFER, 4), low, Self::BASE_HI.put(high)?, control])
    }

    pub(super) fn decode([low, high, control]: [u32; 3]) -> Self {
        Self {
            address: GpuAddress::from_words(low, high),
            dwords: Self::SIZE.get(control),
            chain: Self::CHAIN.is_set(control),
            valid: Self::VALID.is_set(control),
        }
    }
}

/// PRED_EXEC: some XCCs skip the dwords that follow. It works only in an indirect buffer (Q20).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PredExec {
    /// A bit for each XCC that runs them.
    pub xcc_mask: u8,
    /// How many dwords the others skip.
    pub dwords: u32,
}

impl PredExec {
    const EXEC_COUNT: Field = Field::new("the predicated length", 0, 14);
    const XCC_SELECT: Field = Field::new("the XCC mask", 24, 8);

    /// The packet's dwords.
    pub fn encode(self) -> Result<[u32; 2], EncodeError> {
        let body = Self::EXEC_COUNT.put(self.dwords)? | Self::XCC_SELECT.put(self.xcc_mask)?;
        Ok([header(opcode::PRED_EXEC, 2), body])
    }

    pub(super) fn decode([body]: [u32; 1]) -> Self {
        Self { xcc_mask: Self::XCC_SELECT.get(body) as u8, dwords: Self::EXEC_COUNT.get(body) }
    }
}

/// SET_SH_REG or SET_UCONFIG_REG, whichever reaches the registers: sets consecutive ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SetRegisters<'a> {
    /// The first register's address, such as [`reg::COMPUTE_PGM_LO`].
    pub first: u32,
    /// A value for each register.
    pub values: &'a [u32],
}

impl<'a> SetRegisters<'a> {
    const OFFSET: Field = Field::new("the register offset", 0, 16);

    /// The packet's dwords.
    pub fn encode(self) -> Result<impl Iterator<Item = u32> + 'a, EncodeError> {
        let (opcode, space) = match reg::SH_SPACE.contains(&self.first) {
            true => (opcode::SET_SH_REG, reg::SH_SPACE),
            false => (opcode::SET_UCONFIG_REG, reg::UCONFIG_SPACE),
        };
        if !space.contains(&self.first) {
            return Err(EncodeError::OutOfRange {
                field: "the register",
                value: self.first.into(),
            });
        }
        let count = self.values.len();
        if count == 0 || count > (space.end - self.first) as usize {
            return Err(EncodeError::OutOfRange {
                field: "the register count",
                value: count as u64,
            });
        }
        let head = [checked_header(opcode, 2 + count)?, self.first - space.start];
        Ok(head.into_iter().chain(self.values.iter().copied()))
    }

    pub(super) fn decode(opcode: u32, offset: u32, values: &'a [u32]) -> Self {
        let space = if opcode == opcode::SET_SH_REG { reg::SH_SPACE } else { reg::UCONFIG_SPACE };
        Self { first: space.start + Self::OFFSET.get(offset), values }
    }
}

/// DISPATCH_DIRECT: starts the kernel that the compute registers describe (Q21).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DispatchDirect {
    /// Workgroups, or work-items if the initiator says so.
    pub dimensions: [u32; 3],
    /// How to start them.
    pub initiator: reg::DispatchInitiator,
}

impl DispatchDirect {
    /// The packet's dwords.
    pub const fn encode(self) -> [u32; 5] {
        let [x, y, z] = self.dimensions;
        [header(opcode::DISPATCH_DIRECT, 5), x, y, z, self.initiator.bits()]
    }

    pub(super) fn decode([x, y, z, initiator]: [u32; 4]) -> Self {
        let initiator = reg::DispatchInitiator::from_bits_retain(initiator);
        Self { dimensions: [x, y, z], initiator }
    }
}
