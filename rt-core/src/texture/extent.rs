//! The shapes that an array can have, and their limits.

use crate::{Error, Result};
use amdgpu_pm4::image::Geometry;

/// The sizes that the image hardware can describe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The most elements in a row, and the most rows.
    pub side: usize,
    /// The most slices: of a volume, layers, or faces of all layers.
    pub slices: usize,
    /// The most bytes in a texture over linear memory.
    pub linear_bytes: usize,
    /// What the address and the pitch of memory under a texture are multiples of.
    pub alignment: usize,
}

/// The same on every generation that has the hardware (ROCr: image_lut_kv.cpp; clr: rocdevice.cpp).
pub(crate) const LIMITS: Limits =
    Limits { side: 16384, slices: 8192, linear_bytes: u32::MAX as usize, alignment: 256 };

/// An array's shape, in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Extent {
    D1 { width: usize },
    D2 { width: usize, height: usize },
    D3 { width: usize, height: usize, depth: usize },
    Layered1D { width: usize, layers: usize },
    Layered2D { width: usize, height: usize, layers: usize },
    Cubemap { side: usize },
    LayeredCubemap { side: usize, layers: usize },
}

/// They are stored in the order +x, -x, +y, -y, +z, -z.
pub const CUBE_FACES: usize = 6;

impl Extent {
    /// Its width, height and slices. Each layer or face is a slice, and what it lacks is 1.
    pub fn sizes(self) -> [usize; 3] {
        match self {
            Self::D1 { width } => [width, 1, 1],
            Self::D2 { width, height } => [width, height, 1],
            Self::D3 { width, height, depth } => [width, height, depth],
            Self::Layered1D { width, layers } => [width, 1, layers],
            Self::Layered2D { width, height, layers } => [width, height, layers],
            Self::Cubemap { side } => [side, side, CUBE_FACES],
            Self::LayeredCubemap { side, layers } => {
                [side, side, layers.saturating_mul(CUBE_FACES)]
            }
        }
    }

    /// The levels of a full mipmap, whose last has one element in each layer or face.
    pub fn max_levels(self) -> u32 {
        let [width, height, slices] = self.sizes();
        let depth = if matches!(self, Self::D3 { .. }) { slices } else { 1 };
        width.max(height).max(depth).max(1).ilog2() + 1
    }

    /// The shape of a level: each halves the one before, rounding down, but keeps its layers.
    pub fn at_level(mut self, level: u32) -> Self {
        let shrink = |size: &mut usize| *size = size.checked_shr(level).unwrap_or(0).max(1);
        match &mut self {
            Self::D1 { width } | Self::Layered1D { width, .. } => shrink(width),
            Self::Cubemap { side } | Self::LayeredCubemap { side, .. } => shrink(side),
            Self::D2 { width, height } | Self::Layered2D { width, height, .. } => {
                [width, height].into_iter().for_each(shrink);
            }
            Self::D3 { width, height, depth } => {
                [width, height, depth].into_iter().for_each(shrink);
            }
        }
        self
    }

    pub(super) fn geometry(self) -> Geometry {
        match self {
            Self::D1 { .. } => Geometry::D1,
            Self::D2 { .. } => Geometry::D2,
            Self::D3 { .. } => Geometry::D3,
            Self::Layered1D { .. } => Geometry::D1Array,
            Self::Layered2D { .. } => Geometry::D2Array,
            Self::Cubemap { .. } | Self::LayeredCubemap { .. } => Geometry::Cube,
        }
    }

    /// Its number of layers, if it has any, and the slices in each.
    pub(super) fn layers(&mut self) -> Option<(&mut usize, usize)> {
        match self {
            Self::Layered1D { layers, .. } | Self::Layered2D { layers, .. } => Some((layers, 1)),
            Self::LayeredCubemap { layers, .. } => Some((layers, CUBE_FACES)),
            _ => None,
        }
    }

    pub(super) fn check(self) -> Result<()> {
        let [width, height, slices] = self.sizes();
        within("the width", width, LIMITS.side)?;
        within("the height", height, LIMITS.side)?;
        within("the number of slices", slices, LIMITS.slices)
    }
}

/// Refuses a size that is zero, or over its limit.
pub(super) fn within(what: &'static str, size: usize, limit: usize) -> Result<()> {
    match size {
        0 => Err(Error::Invalid("an array cannot be empty")),
        _ if size > limit => Err(Error::TooLarge { what, size, limit }),
        _ => Ok(()),
    }
}
