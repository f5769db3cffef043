//! Where an image's texels are.
//!
//! A linear image is laid out as hardware has it. Every tiled mode gets one stand-in: the slices in
//! order, each with all its levels packed and its texels reversed. That fits whatever addrlib
//! allocates, and shares no row with the linear layout.

use amdgpu_pm4::image::{Geometry, Image, Level};
use amdgpu_pm4::{EncodeError, Family};

use super::Codec;

pub struct Surface {
    pub image: Image,
    /// Those that a shader sees.
    levels: Vec<Level>,
}

impl Surface {
    pub fn new(image: Image, family: Family) -> Result<Self, EncodeError> {
        let layout = image.layout(family)?;
        let seen = image.first_level..=image.last_level;
        let levels = match image.tiling {
            Image::LINEAR => seen.filter_map(|level| layout.level(level)).collect(),
            _ => seen.map(|level| packed(&image, level)).collect(),
        };
        Ok(Self { image, levels })
    }

    pub fn codec(&self) -> Codec {
        Codec { format: self.image.format, swizzle: self.image.swizzle }
    }

    pub fn levels(&self) -> u32 {
        self.levels.len() as u32
    }

    fn first_layer(&self) -> u32 {
        if self.image.geometry == Geometry::D3 { 0 } else { self.image.first_layer }
    }

    /// A level's size as a shader sees it, or zeros if there is no such level.
    pub fn size(&self, level: u32) -> [u32; 3] {
        let Some(Level { size, .. }) = self.levels.get(level as usize) else { return [0; 3] };
        [size[0], size[1], size[2] - self.first_layer()]
    }

    /// `None` outside the image. An axis that the image lacks is ignored.
    pub fn address(&self, [x, y, z]: [u32; 3], level: u32) -> Option<u64> {
        let Image { geometry, format, tiling, base, .. } = self.image;
        let y = if geometry.has_height() { y } else { 0 };
        let z = if geometry.has_depth() { z } else { 0 };
        let [width, height, depth] = self.size(level);
        if x >= width || y >= height || z >= depth {
            return None;
        }
        let [x, y] = if tiling == Image::LINEAR { [x, y] } else { [width - 1 - x, height - 1 - y] };
        let Level { offset, row_pitch, slice_pitch, .. } = self.levels[level as usize];
        let slice = base.get() + offset + u64::from(z + self.first_layer()) * slice_pitch;
        Some(slice + u64::from(y) * row_pitch + u64::from(x * format.bytes()))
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
