//! How a texture turns coordinates into a value.

use super::{AddressMode, Border, Filter, Reading};
use crate::{Error, Result};
use amdgpu_pm4::image::Sampler;
use core::ops::RangeInclusive;

/// No array has this many.
const LEVELS: f32 = 16.0;

/// How a [`Texture`](super::Texture) is read. By default, a coordinate counts elements and gives
/// the nearest one as it is. Of linear memory, only the [`reading`](Self::reading) counts.
#[derive(Clone, Debug, PartialEq)]
pub struct Sampling {
    /// What a kernel gets for each channel.
    pub reading: Reading,
    /// Whether coordinates span the texture from 0 to 1. Only those can wrap or mirror.
    pub normalized_coordinates: bool,
    /// What lies beyond the edges, along x, y and z.
    pub address_modes: [AddressMode; 3],
    /// What [`AddressMode::Border`] reads.
    pub border: Border,
    /// What lies between elements. Blending them makes sense only if they are read as floats.
    pub filter: Filter,
    /// What lies between levels.
    pub level_filter: Filter,
    /// Added to the level that a kernel samples.
    pub level_bias: f32,
    /// What that sum is clamped to.
    pub level_clamp: RangeInclusive<f32>,
}

impl Default for Sampling {
    fn default() -> Self {
        Self {
            reading: Reading::Element,
            normalized_coordinates: false,
            address_modes: [AddressMode::Clamp; 3],
            border: Border::TransparentBlack,
            filter: Filter::Point,
            level_filter: Filter::Point,
            level_bias: 0.0,
            level_clamp: 0.0..=LEVELS,
        }
    }
}

impl Sampling {
    /// The sampler for an image of so many levels.
    pub(super) fn sampler(&self, levels: u32) -> Result<Sampler> {
        let repeats = |mode| !matches!(mode, &AddressMode::Clamp | &AddressMode::Border);
        if !self.normalized_coordinates && (levels > 1 || self.address_modes.iter().any(repeats)) {
            return Err(Error::Invalid(
                "a texture that wraps, mirrors or has levels needs normalized coordinates",
            ));
        }
        let mut sampler = Sampler::new(self.address_modes, self.filter);
        (sampler.unnormalized, sampler.border) = (!self.normalized_coordinates, self.border);
        if levels > 1 {
            if self.level_clamp.is_empty() || self.level_bias.is_nan() {
                return Err(Error::Invalid("the levels' clamp is empty, or their bias is NaN"));
            }
            let fixed = |level: f32| (level.clamp(-LEVELS, LEVELS) * Sampler::LEVEL as f32) as i32;
            let limit = |level: f32| (fixed(level).max(0) as u32).min(Sampler::MAX_LOD);
            sampler.mip_filter = Some(self.level_filter);
            sampler.lod_bias = fixed(self.level_bias);
            sampler.min_lod = limit(*self.level_clamp.start());
            sampler.max_lod = limit(*self.level_clamp.end());
        }
        Ok(sampler)
    }
}
