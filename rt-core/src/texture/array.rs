//! Device memory in the image hardware's layout.

use super::{Extent, Format, Reading, extent::within};
use crate::{Buffer, Device, Error, Result};
use alloc::sync::Arc;
use amdgpu_pm4::{
    GpuAddress,
    image::{self, Image},
};
use core::ops::RangeInclusive;

/// Elements in one, two or three dimensions, with any layers and levels.
///
/// A clone, or a part from [`level`](Self::level) and the `with_` methods, shares the memory.
/// Dropping the last of them and of their textures waits for the device's work so far.
#[derive(Clone)]
pub struct Array {
    whole: Arc<Whole>,
    format: Format,
    /// That of the first level.
    extent: Extent,
    first_level: u32,
    levels: u32,
    first_slice: usize,
}

struct Whole {
    memory: Buffer<u8>,
    image: Image,
    layout: image::Layout,
}

/// Where the elements of one level of an [`Array`] are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Layout {
    /// The first element.
    pub address: GpuAddress,
    /// The size of each.
    pub element_bytes: usize,
    /// The elements in a row.
    pub width: usize,
    /// The rows in a slice, which is at least 1.
    pub height: usize,
    /// The slices, layers or faces, which is at least 1.
    pub depth: usize,
    /// The bytes from one row to the next.
    pub row_pitch: usize,
    /// The bytes from one slice to the next, which need not be a whole number of rows.
    pub slice_pitch: usize,
}

impl Device {
    /// Allocates an array of one level. The values of its elements are unspecified.
    pub fn array(&self, format: Format, extent: Extent) -> Result<Array> {
        self.mipmapped_array(format, extent, 1)
    }

    /// Allocates an array of up to [`Extent::max_levels`] levels.
    pub fn mipmapped_array(&self, format: Format, extent: Extent, levels: u32) -> Result<Array> {
        self.texture_limits()?;
        extent.check()?;
        within("the number of levels", levels as usize, extent.max_levels() as usize)?;
        let size = extent.sizes().map(|size| size as u32);
        let image = Image::new(format.read_as(Reading::Element)?, extent.geometry(), size)
            .with_levels(levels);
        let layout = image.layout(self.generation().family)?;
        let memory = self.alloc(layout.bytes() as usize)?;
        let whole = Whole { image: Image { base: memory.address(), ..image }, memory, layout };
        Ok(Array { whole: Arc::new(whole), format, extent, first_level: 0, levels, first_slice: 0 })
    }
}

impl Array {
    /// The device whose memory it is.
    pub fn device(&self) -> &Device {
        self.whole.memory.device()
    }

    /// What its elements are.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The shape of its first level.
    pub fn extent(&self) -> Extent {
        self.extent
    }

    /// How many levels it has.
    pub fn levels(&self) -> u32 {
        self.levels
    }

    /// Where its first level is.
    pub fn layout(&self) -> Layout {
        let level = self.whole.layout.level(self.first_level).expect("parts lie within the whole");
        let [width, height, depth] = self.extent.sizes();
        let offset = level.offset + self.first_slice as u64 * level.slice_pitch;
        Layout {
            address: self.whole.image.base + offset,
            element_bytes: self.format.bytes(),
            width,
            height,
            depth,
            row_pitch: level.row_pitch as usize,
            slice_pitch: level.slice_pitch as usize,
        }
    }

    /// One of its levels.
    pub fn level(&self, level: u32) -> Result<Self> {
        self.with_levels(level..=level)
    }

    /// Some of its levels.
    pub fn with_levels(&self, levels: RangeInclusive<u32>) -> Result<Self> {
        let (first, last) = levels.into_inner();
        let count = count("the last level", first as usize..=last as usize, self.levels as usize)?;
        Ok(Self {
            extent: self.extent.at_level(first),
            first_level: self.first_level + first,
            levels: count as u32,
            ..self.clone()
        })
    }

    /// Some of its layers.
    pub fn with_layers(&self, layers: RangeInclusive<usize>) -> Result<Self> {
        let mut part = self.clone();
        let (own, slices) =
            part.extent.layers().ok_or(Error::Invalid("the array has no layers"))?;
        *own = count("the last layer", layers.clone(), *own)?;
        part.first_slice += layers.start() * slices;
        Ok(part)
    }

    /// The same bytes as other elements of the same size.
    pub fn with_format(&self, format: Format) -> Result<Self> {
        if format.bytes() != self.format.bytes() {
            return Err(Error::Invalid("the format differs in size from the array's elements"));
        }
        Ok(Self { format, ..self.clone() })
    }

    /// The hardware finds a part from the sizes of the whole.
    pub(super) fn image(&self, reading: Reading) -> Result<Image> {
        let (format, whole) = (self.format.read_as(reading)?, self.whole.image);
        let mut image = Image {
            format,
            swizzle: image::Swizzle::of(format),
            first_level: self.first_level,
            last_level: self.first_level + self.levels - 1,
            ..whole
        };
        if !matches!(self.extent, Extent::D3 { .. }) {
            image.first_layer = self.first_slice as u32;
            image.size[2] = (self.first_slice + self.extent.sizes()[2]) as u32;
        }
        Ok(image)
    }
}

/// The length of a range of the indices below `len`.
fn count(what: &'static str, range: RangeInclusive<usize>, len: usize) -> Result<usize> {
    match range.into_inner() {
        (_, last) if last >= len => Err(Error::TooLarge { what, size: last, limit: len - 1 }),
        (first, last) if first > last => Err(Error::Invalid("the range ends before it starts")),
        (first, last) => Ok(last - first + 1),
    }
}
