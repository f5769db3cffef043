//! The texture unit's arithmetic: formats, addresses and filters. It touches no memory or register.

mod filter;
mod surface;
mod texel;

pub use filter::{Lookup, Tap};
pub use surface::{Places, Surface};
pub use texel::{Codec, Texels};

use amdgpu_pm4::image::Geometry;

/// The axes along which a filter blends.
pub fn filtered_axes(geometry: Geometry) -> usize {
    1 + usize::from(geometry.has_height()) + usize::from(geometry == Geometry::D3)
}
