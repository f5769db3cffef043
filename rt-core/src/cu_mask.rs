//! Confining a stream to some of a GPU's compute units.

use crate::{Device, Error, Result};
use alloc::{sync::Arc, vec};
use amdgpu_pm4::Family;

/// A set of compute units, for [`StreamOptions`](crate::StreamOptions).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CuMask(pub(crate) Arc<[u32]>);

impl CuMask {
    /// The units of `device` for which `enabled` is true. From gfx10 on, units `2n` and `2n + 1`
    /// share a workgroup processor, and go together.
    pub fn new(device: &Device, enabled: impl Fn(u32) -> bool) -> Result<Self> {
        let count = device.node().compute_units();
        let mut words = vec![0; count.div_ceil(u32::BITS) as usize];
        for unit in (0..count).filter(|&unit| enabled(unit)) {
            words[(unit / u32::BITS) as usize] |= 1 << (unit % u32::BITS);
        }
        if words.iter().all(|&word| word == 0) {
            return Err(Error::Invalid(
                "the mask has none of the GPU's compute units, so no kernel could run",
            ));
        }
        let splits_a_pair = |word: &u32| (word ^ word >> 1) & 0x5555_5555 != 0;
        if device.generation().family != Family::Gfx9 && words.iter().any(splits_a_pair) {
            return Err(Error::Invalid(
                "the mask has half of a pair of compute units, and this GPU runs them in pairs",
            ));
        }
        Ok(Self(words.into()))
    }

    /// Whether it has this unit.
    pub fn contains(&self, unit: u32) -> bool {
        self.0
            .get((unit / u32::BITS) as usize)
            .is_some_and(|word| word >> (unit % u32::BITS) & 1 != 0)
    }
}
