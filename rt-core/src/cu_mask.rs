//! Confining a queue to some of a GPU's compute units.

use crate::{Device, Error, Result};
use alloc::{sync::Arc, vec, vec::Vec};
use amdgpu_pm4::Family;

/// A set of compute units, for [`StreamOptions`](crate::StreamOptions).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CuMask(Arc<Masks>);

#[derive(Debug, PartialEq, Eq)]
struct Masks {
    given: Vec<u32>,
    /// The same, with a unit in every XCC.
    applied: Vec<u32>,
}

impl CuMask {
    /// The units of `device` for which `enabled` is true.
    ///
    /// From gfx10 on, units `2n` and `2n + 1` share a workgroup processor, and go together. On a GPU
    /// with several XCCs, units are numbered across them in turn, and every XCC runs a part of each
    /// kernel: one that has no unit in the mask uses its first.
    pub fn new(device: &Device, enabled: impl Fn(u32) -> bool) -> Result<Self> {
        Self::of_words(device, words(device.node().compute_units(), enabled))
    }

    fn of_words(device: &Device, given: Vec<u32>) -> Result<Self> {
        if given.iter().all(|&word| word == 0) {
            return Err(Error::Invalid(
                "the mask has none of the GPU's compute units, so no kernel could run",
            ));
        }
        if has_pairs(device) && given.iter().any(|&word| word != with_whole_pairs(word)) {
            return Err(Error::Invalid(
                "the mask has half of a pair of compute units, and this GPU runs them in pairs",
            ));
        }
        let mut applied = given.clone();
        // An XCC's first unit has the XCC's own number.
        empty_xccs(&given, device.node().num_xcc).for_each(|xcc| insert(&mut applied, xcc));
        Ok(Self(Arc::new(Masks { given, applied })))
    }

    /// Whether it was given this unit.
    pub fn contains(&self, unit: u32) -> bool {
        contains(&self.0.given, unit)
    }

    /// Confines a queue's kernels.
    pub(crate) fn apply_to(&self, queue: &kfd::Queue) -> Result<()> {
        Ok(queue.set_cu_mask(&self.0.applied)?)
    }
}

/// A bit for each of `units`, which is set if that is `enabled`.
pub(crate) fn words(units: u32, enabled: impl Fn(u32) -> bool) -> Vec<u32> {
    let mut words = vec![0; units.div_ceil(u32::BITS) as usize];
    (0..units).filter(|&unit| enabled(unit)).for_each(|unit| insert(&mut words, unit));
    words
}

fn insert(words: &mut [u32], unit: u32) {
    words[(unit / u32::BITS) as usize] |= 1 << (unit % u32::BITS);
}

fn contains(words: &[u32], unit: u32) -> bool {
    words.get((unit / u32::BITS) as usize).is_some_and(|word| word >> (unit % u32::BITS) & 1 != 0)
}

/// Whether the driver refuses a mask that has one unit of a pair (Q2).
pub(crate) fn has_pairs(device: &Device) -> bool {
    device.generation().family != Family::Gfx9
}

pub(crate) fn with_whole_pairs(word: u32) -> u32 {
    const EVEN: u32 = 0x5555_5555;
    ((word | word >> 1) & EVEN) * 0b11
}

/// The XCCs that a mask leaves no unit. The driver deals its bits to them in turn (Q2).
pub(crate) fn empty_xccs(words: &[u32], xccs: u32) -> impl Iterator<Item = u32> {
    let units = move |xcc| (xcc..words.len() as u32 * u32::BITS).step_by(xccs as usize);
    (0..xccs).filter(move |&xcc| !units(xcc).any(|unit| contains(words, unit)))
}
