//! Where an image's texels are.
//!
//! A linear image is laid out as hardware has it. Every tiled mode gets one stand-in: the slices in
//! order, each with all its levels packed and its texels reversed. That fits whatever addrlib
//! allocates, and shares no row with the linear layout.

use amdgpu_pm4::image::{Geometry, Image, Level};
use amdgpu_pm4::{EncodeError, Family};

use super::Codec;
use crate::lanes::{LANES, Row, lanes_in};

/// The address of each lane's texel, for the lanes that are in range.
#[derive(Clone, Copy, Default)]
pub struct Places {
    pub addresses: [u64; LANES],
    pub inside: u32,
}

impl Places {
    #[inline(always)]
    pub fn new(active: u32, place: impl Fn(usize) -> Option<u64>) -> Self {
        let mut places = Self::default();
        for lane in lanes_in(active) {
            let address = place(lane);
            places.addresses[lane] = address.unwrap_or(0);
            places.inside |= u32::from(address.is_some()) << lane;
        }
        places
    }

    /// Joins the parts of addresses that come from each axis.
    #[inline(always)]
    pub fn sum([x, y, z]: [&Self; 3]) -> Self {
        Self {
            addresses: std::array::from_fn(|i| x.addresses[i] + y.addresses[i] + z.addresses[i]),
            inside: x.inside & y.inside & z.inside,
        }
    }
}

pub struct Surface {
    pub image: Image,
    texel_bytes: u64,
    /// The levels and layers that a shader sees. Each offset is the address of the first texel.
    levels: Vec<Level>,
}

impl Surface {
    pub fn new(image: Image, family: Family) -> Result<Self, EncodeError> {
        let layout = image.layout(family)?;
        let hidden_layers = if image.geometry == Geometry::D3 { 0 } else { image.first_layer };
        let seen = |index| {
            let mut level = match image.tiling {
                Image::LINEAR => layout.level(index)?,
                _ => packed(&image, index),
            };
            level.offset += image.base.get() + u64::from(hidden_layers) * level.slice_pitch;
            level.size[2] -= hidden_layers;
            Some(level)
        };
        let levels = (image.first_level..=image.last_level).filter_map(seen).collect();
        Ok(Self { image, texel_bytes: image.format.bytes().into(), levels })
    }

    pub fn codec(&self) -> Codec {
        Codec { format: self.image.format, swizzle: self.image.swizzle }
    }

    pub fn levels(&self) -> u32 {
        self.levels.len() as u32
    }

    /// A level's size as a shader sees it, or zeros if there is no such level.
    #[inline(always)]
    pub fn size(&self, level: u32) -> [u32; 3] {
        self.levels.get(level as usize).map_or([0; 3], |level| level.size)
    }

    /// The texels at these points and levels. An axis that the image lacks is ignored.
    pub fn places(&self, active: u32, point: &[Row; 3], levels: &Row) -> Places {
        let has = [true, self.image.geometry.has_height(), self.image.geometry.has_depth()];
        Places::new(active, |lane| {
            let index = |axis: usize| if has[axis] { point[axis][lane] } else { 0 };
            let part = |axis| self.part(axis, index(axis).into(), levels[lane]);
            Some(part(0)? + part(1)? + part(2)?)
        })
    }

    /// What an index along one axis adds to a texel's address, or `None` outside the image.
    #[inline(always)]
    pub fn part(&self, axis: usize, index: i64, level: u32) -> Option<u64> {
        let (index, size) = (index as u64, u64::from(self.size(level)[axis]));
        let level = self.levels.get(level as usize).filter(|_| index < size)?;
        let within_slice =
            if self.image.tiling == Image::LINEAR { index } else { size - 1 - index };
        Some(match axis {
            0 => within_slice * self.texel_bytes,
            1 => within_slice * level.row_pitch,
            _ => level.offset + index * level.slice_pitch,
        })
    }
}

fn packed(image: &Image, level: u32) -> Level {
    let row_pitch = |level| u64::from(image.level_size(level)[0] * image.format.bytes());
    let room = |level| row_pitch(level) * u64::from(image.level_size(level)[1]);
    Level {
        offset: (0..level).map(room).sum(),
        row_pitch: row_pitch(level),
        slice_pitch: (0..image.levels).map(room).sum(),
        size: image.level_size(level),
    }
}
