//! Buffer instructions, and the descriptors that they read.

use amdgpu_pm4::Family;

use super::memory::access_of;
use super::texels::Route;
use super::{Core, Result, transfer};
use crate::instruction::Buffer;
use crate::lanes::{LANES, Row, lanes_where, vectorised};
use crate::semantics::TypedOp;
use crate::texture::Places;
use crate::wave::active_halves;
use crate::{Access, Path};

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

    /// Whether it is an array of bytes, for an instruction with no index.
    fn is_raw(&self) -> bool {
        self.swizzle.is_none() && !self.adds_lane && matches!(self.bounds, None | Some(3))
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
        let family = self.dispatch.arch.family();
        let element = match word(1) >> 30 {
            mode if family >= Family::Gfx11 => (mode != 0).then(|| 2 << mode),
            mode => (mode >= 2).then_some(4),
        };
        Resource {
            base: self.wave.sgpr_pair(first) & ((1 << 48) - 1),
            stride: (word(1) >> 16 & 0x3fff).into(),
            records: word(2).into(),
            swizzle: element.map(|element| (element, 8 << (word(3) >> 21 & 3))),
            adds_lane: word(3) >> 23 & 1 == 1,
            bounds: (family > Family::Gfx9).then(|| word(3) >> 28 & 3),
        }
    }

    pub(super) fn buffer(&mut self, buffer: &Buffer) -> Result {
        let resource = self.resource(buffer.resource);
        self.for_each_half(&buffer.access, |core, half, active, access| {
            let (offsets, locate) = core.buffer_lanes(buffer, &resource, half);
            let raw = (resource.is_raw() && buffer.index.is_none()).then(|| {
                vectorised(
                    #[inline(always)]
                    || core.reach_raw(buffer, &resource, &offsets, active, access),
                )
            });
            raw.flatten().unwrap_or_else(|| {
                core.reach_in_pieces(buffer.access.transfer, &offsets, active, access, locate)
            })
        })
    }

    /// Does the transfer in one piece. `None` if some lane's bytes are only partly in range.
    #[inline(always)]
    fn reach_raw(
        &mut self,
        buffer: &Buffer,
        resource: &Resource,
        offsets: &Row,
        active: u32,
        access: Access,
    ) -> Option<Result> {
        let transfer = buffer.access.transfer;
        let scalar_offset = self.read(buffer.scalar_offset) & 0xffff_ffff;
        let room = resource.records.saturating_sub(scalar_offset) as u32;
        let bytes = u32::from(transfer.bytes());
        let starts = room.saturating_sub(bytes - 1);
        let inside = active & lanes_where(|lane| offsets[lane] < starts);
        let outside = lanes_where(|lane| offsets[lane] >= room);
        if active & !(inside | outside) != 0 {
            return None;
        }
        let mut addresses = [resource.base + scalar_offset; LANES];
        for (address, &offset) in addresses.iter_mut().zip(&offsets.0) {
            *address += u64::from(offset);
        }
        let result = self.bus.access(transfer, &addresses, inside, access, &mut self.latches.data);
        transfer::zero_lanes(&mut self.latches.data, active & !inside);
        Some(result)
    }

    /// A texel is in range, or out of it, as a whole.
    #[inline(never)]
    pub(super) fn typed_buffer(&mut self, op: TypedOp, buffer: &Buffer) -> Result {
        let resource = self.resource(buffer.resource);
        for (half, active) in active_halves(self.wave.exec()) {
            let route = Route {
                codec: self.buffer_codec(buffer.resource)?,
                components: op.components,
                half,
                active,
                data: buffer.access.dst.unwrap_or(buffer.access.data),
                access: access_of(Path::Vector, op.transfer(), buffer.access.policy),
            };
            let (offsets, locate) = self.buffer_lanes(buffer, &resource, half);
            let bytes = route.codec.format.bytes() as u8;
            let places = Places::new(active, |lane| {
                let (address, inside) = locate(lane, offsets[lane], bytes);
                inside.then_some(address)
            });
            self.move_texels(route, op.store, &places)?;
        }
        Ok(())
    }

    /// Each lane's offset, and a function from a lane, an offset and a size to an address and
    /// whether it is in range.
    #[inline(always)]
    fn buffer_lanes<'r>(
        &self,
        buffer: &Buffer,
        resource: &'r Resource,
        half: usize,
    ) -> (Row, impl Fn(usize, u32, u8) -> (u64, bool) + use<'r>) {
        let scalar_offset = self.read(buffer.scalar_offset) & 0xffff_ffff;
        let row = |register: Option<u16>| {
            register.map_or(Row::default(), |r| *self.wave.vgprs.row(half, r))
        };
        let (indices, mut offsets) = (row(buffer.index), row(buffer.vector_offset));
        offsets.update(|_, offset| offset.wrapping_add_signed(buffer.access.offset));
        let indexed = buffer.index.is_some();
        (offsets, move |lane: usize, offset: u32, bytes: u8| {
            let lane_id = if resource.adds_lane { 32 * half + lane } else { 0 };
            let (index, offset) = (u64::from(indices[lane]) + lane_id as u64, u64::from(offset));
            let inside = resource.holds(indexed, index, offset, scalar_offset, bytes.into());
            (resource.base + scalar_offset + resource.offset_of(index, offset), inside)
        })
    }
}
