//! Buffer instructions, and the descriptors that they read.

use super::{Core, Result};
use crate::arch::Generation;
use crate::instruction::Buffer;
use crate::lanes::Row;

/// A buffer resource descriptor ("V#").
pub struct Resource {
    pub base: u64,
    stride: u64,
    records: u64,
    /// For a swizzled buffer, the bytes and the indices that are interleaved.
    swizzle: Option<(u64, u64)>,
    adds_lane: bool,
    /// `OOB_SELECT`, which gfx9 lacks.
    bounds: Option<u32>,
}

impl Resource {
    /// The bytes that a scalar load may reach.
    pub fn size(&self) -> u64 {
        self.records * self.stride.max(1)
    }

    fn holds(
        &self,
        indexed: bool,
        index: u64,
        offset: u64,
        scalar_offset: u64,
        bytes: u64,
    ) -> bool {
        let as_bytes = offset + scalar_offset + bytes <= self.records;
        let as_record = index < self.records && offset + bytes <= self.stride;
        match self.bounds {
            None if self.adds_lane && !indexed => true,
            None if indexed && self.stride != 0 => index < self.records,
            Some(0) => as_record,
            Some(1) => index < self.records,
            Some(2) => self.records != 0,
            Some(_) if self.swizzle.is_some() && self.stride != 0 => as_record,
            _ => as_bytes,
        }
    }

    fn offset_of(&self, index: u64, offset: u64) -> u64 {
        let Some((element, indices)) = self.swizzle else { return index * self.stride + offset };
        let tile = index / indices * self.stride + offset / element * element;
        tile * indices + index % indices * element + offset % element
    }
}

impl Core<'_, '_> {
    pub(super) fn resource(&self, first: u8) -> Resource {
        let word = |index: u8| self.wave.sgpr(first + index);
        let generation = self.dispatch.arch.generation();
        let element = match word(1) >> 30 {
            mode if generation >= Generation::Gfx11 => (mode != 0).then(|| 2 << mode),
            mode => (mode >= 2).then_some(4),
        };
        Resource {
            base: self.wave.sgpr_pair(first) & ((1 << 48) - 1),
            stride: (word(1) >> 16 & 0x3fff).into(),
            records: word(2).into(),
            swizzle: element.map(|element| (element, 8 << (word(3) >> 21 & 3))),
            adds_lane: word(3) >> 23 & 1 == 1,
            bounds: (generation > Generation::Gfx9).then(|| word(3) >> 28 & 3),
        }
    }

    pub(super) fn buffer(&mut self, buffer: &Buffer) -> Result {
        let resource = self.resource(buffer.resource);
        let scalar_offset = self.read(buffer.scalar_offset) & 0xffff_ffff;
        self.for_each_half(&buffer.access, |core, half, active, access| {
            let row = |register: Option<u16>| {
                register.map_or(Row::default(), |r| *core.wave.vgprs.row(half, r))
            };
            let (indices, mut offsets) = (row(buffer.index), row(buffer.vector_offset));
            offsets.update(|_, offset| offset.wrapping_add_signed(buffer.access.offset));
            core.reach_in_pieces(
                buffer.access.transfer,
                &offsets,
                active,
                access,
                |lane, offset, bytes| {
                    let lane_id = if resource.adds_lane { 32 * half + lane } else { 0 };
                    let (index, offset) =
                        (u64::from(indices[lane]) + lane_id as u64, u64::from(offset));
                    let inside = resource.holds(
                        buffer.index.is_some(),
                        index,
                        offset,
                        scalar_offset,
                        bytes.into(),
                    );
                    (resource.base + scalar_offset + resource.offset_of(index, offset), inside)
                },
            )
        })
    }
}
