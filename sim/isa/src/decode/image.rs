//! MIMG, and the VIMAGE and VSAMPLE that replace it on gfx12.

use amdgpu_pm4::image::Geometry;

use amdgpu_pm4::Family::*;

use super::reader::Reader;
use super::{Encoding, Result};
use crate::DecodeError;
use crate::instruction::{Axes, Image};
use crate::semantics::{Components, Half, ImageOp};

/// By the value of `DIM`. The last two values are for multisampled images.
const DIMENSIONS: [Geometry; 6] = [
    Geometry::D1,
    Geometry::D2,
    Geometry::D3,
    Geometry::Cube,
    Geometry::D1Array,
    Geometry::D2Array,
];

impl Reader {
    pub fn image(&mut self, encoding: Encoding, op: ImageOp) -> Result<Image> {
        let is_vsample = encoding == Encoding::Sample;
        let (dimension, unnormalized, d16, refused): (_, _, _, &[_]) = match self.family {
            Gfx9 => (None, self.flag(12), 63, &[15, 17]),
            Gfx10 => (Some(3), self.flag(12), 63, &[15, 16, 17, 62]),
            Gfx11 => (Some(2), self.flag(7), 17, &[15, 16, 53, 54]),
            Gfx12 if is_vsample => (Some(0), self.flag(13), 5, &[3, 4, 6, 40]),
            Gfx12 => (Some(0), false, 5, &[4, 6, 55]),
        };
        let modified = refused.iter().any(|&bit| self.flag(bit));
        self.refuse(modified, "the a16, r128, tfe and lwe modifiers")?;
        let axes = match dimension.map(|at| DIMENSIONS.get(self.field(at + 2, at) as usize)) {
            None => Axes::Described { layered: self.flag(14) },
            Some(Some(&geometry)) => Axes::Given(geometry),
            Some(None) => return Err(DecodeError::Unimplemented("multisampled images")),
        };
        let (mask, data, resource, sampler) = match self.family {
            Gfx12 => (self.byte(25, 22), self.field(39, 32), self.byte(47, 41), self.byte(61, 55)),
            family => {
                let at = if family == Gfx11 { 58 } else { 53 };
                let [resource, sampler] = [48, at].map(|at| 4 * self.byte(at + 4, at));
                (self.byte(11, 8), self.field(47, 40), resource, sampler)
            }
        };
        let is_gather = matches!(op, ImageOp::Gather(_));
        if is_gather && !mask.is_power_of_two() {
            return Err(self.invalid());
        }
        let half = self.flag(d16).then_some(Half::Low);
        let components = Components { mask: if is_gather { 0xf } else { mask }, half };
        let accumulator = self.family == Gfx9 && self.flag(16);
        let count = match axes {
            Axes::Given(geometry) => Image::address_count(op, geometry),
            Axes::Described { .. } => 1,
        };
        let (addresses, address_fields) = self.image_addresses(is_vsample, count)?;
        Ok(Image {
            op,
            axes,
            data: self.vgpr(data, components.dwords(), accumulator),
            components,
            mask,
            addresses,
            address_fields,
            resource,
            sampler,
            unnormalized,
            policy: self.cache_policy(encoding),
        })
    }

    /// The address registers, and how many of them have a field of their own. The rest follow the
    /// last of those.
    fn image_addresses(
        &mut self,
        is_vsample: bool,
        count: usize,
    ) -> Result<([u16; Image::MAX_ADDRESSES], u8)> {
        let (extra_dwords, fields): (u8, &[u32]) = match self.family {
            Gfx12 if is_vsample => (0, &[64, 72, 80, 88]),
            Gfx12 => (0, &[64, 72, 80, 88, 56]),
            Gfx11 if self.flag(0) => (1, &[32, 64, 72, 80, 88]),
            Gfx10 if self.field(2, 1) != 0 => {
                let dwords = self.byte(2, 1);
                if count == 1 || usize::from(dwords) != (count - 1).div_ceil(4) {
                    return Err(DecodeError::Unimplemented(
                        "NSA dwords that do not fit the address",
                    ));
                }
                (dwords, &[32, 64, 72, 80, 88, 96, 104, 112, 120])
            }
            _ => (0, &[32]),
        };
        self.need(self.size + 4 * extra_dwords)?;
        let last = fields.len().min(count) - 1;
        let addresses = std::array::from_fn(|nth| {
            let at = fields[nth.min(last)];
            let register = self.field(at + 7, at) + nth.saturating_sub(last) as u32;
            self.vgpr(register, (nth < count).into(), false)
        });
        Ok((addresses, last as u8 + 1))
    }
}
