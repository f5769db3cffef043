//! Where hardware looks for the texels of a linear image, as addrlib works it out for `SW_LINEAR`.
//!
//! Each slice, or layer, holds its part of every level, so all levels share one slice pitch. On
//! gfx9 the levels go from largest to smallest and share a row pitch too. From gfx10 on they go
//! from smallest to largest, each with its own. A level's room is rounded up, and its size down.

use super::{Geometry, Image};
use crate::field::multiple;
use crate::{EncodeError, Family};

/// The place of every texel of a linear [`Image`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    family: Family,
    image: Image,
}

/// One level of a [`Layout`]. Offsets and pitches are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Level {
    /// From the image's base to this level's first texel.
    pub offset: u64,
    /// From one row to the next.
    pub row_pitch: u64,
    /// From one slice, layer or face to the next.
    pub slice_pitch: u64,
    /// The width, the height, and the slices or layers.
    pub size: [u32; 3],
}

impl Layout {
    /// What an image's base must be a multiple of.
    pub const BASE_ALIGNMENT: u32 = 256;

    /// What a row pitch in bytes must be a multiple of.
    pub const fn pitch_alignment(family: Family) -> u32 {
        if matches!(family, Family::Gfx12) { 128 } else { 256 }
    }

    /// The image's sizes must fit their fields, so that nothing here overflows.
    pub(super) fn new(image: &Image, family: Family) -> Result<Self, EncodeError> {
        let own = Self { family, image: Image { pitch: None, ..*image } };
        let Some(pitch) = image.pitch.filter(|&pitch| pitch != own.pitch()) else { return Ok(own) };
        let bytes = u64::from(pitch) * u64::from(image.format.bytes());
        multiple("an image's row pitch in bytes", bytes, Self::pitch_alignment(family))?;
        let field = if pitch < image.size[0] {
            "the row pitch of an image this wide"
        } else if !image.has_pitch_field(family) {
            "the row pitch of an image with levels, layers or slices"
        } else {
            return Ok(Self { family, image: *image });
        };
        Err(EncodeError::OutOfRange { field, value: pitch.into() })
    }

    /// The bytes that the image takes.
    pub fn bytes(&self) -> u64 {
        self.slice_pitch() * u64::from(self.image.size[2])
    }

    /// A level, if the image has that many.
    pub fn level(&self, level: u32) -> Option<Level> {
        let levels = self.image.levels;
        (level < levels).then(|| {
            let earlier = if self.family == Family::Gfx9 { 0..level } else { level + 1..levels };
            Level {
                offset: earlier.map(|level| self.room(level)).sum(),
                row_pitch: self.row_pitch(level),
                slice_pitch: self.slice_pitch(),
                size: self.image.level_size(level),
            }
        })
    }

    /// The first level's row pitch, in texels.
    pub(super) fn pitch(&self) -> u32 {
        (self.row_pitch(0) / u64::from(self.image.format.bytes())) as u32
    }

    /// The rows of all levels together.
    pub(super) fn rows(&self) -> u32 {
        (0..self.image.levels).map(|level| self.rounded_up(1, level)).sum()
    }

    fn rounded_up(&self, axis: usize, level: u32) -> u32 {
        self.image.size[axis].div_ceil(1 << level)
    }

    fn row_pitch(&self, level: u32) -> u64 {
        let level = if self.family == Family::Gfx9 { 0 } else { level };
        let texels = self.image.pitch.unwrap_or(self.rounded_up(0, level));
        let bytes = u64::from(texels) * u64::from(self.image.format.bytes());
        bytes.next_multiple_of(Self::pitch_alignment(self.family).into())
    }

    /// A level's part of each slice. gfx12 leaves room for rows of 256 bytes though it packs them
    /// closer, which matters only if something follows.
    fn room(&self, level: u32) -> u64 {
        let is_last = level == 0 && self.image.size[2] == 1 && self.image.geometry != Geometry::D3;
        let alignment = if is_last { 1 } else { Self::BASE_ALIGNMENT.into() };
        self.row_pitch(level).next_multiple_of(alignment) * u64::from(self.rounded_up(1, level))
    }

    fn slice_pitch(&self) -> u64 {
        (0..self.image.levels).map(|level| self.room(level)).sum()
    }
}
