//! The policies that ship. `direct` is the absence of one.

mod edf;
mod fair;
mod partition;
mod priority;
mod random;

pub(super) use edf::EarliestDeadline;
pub(super) use fair::FairShare;
pub(super) use partition::Partition;
pub(super) use priority::StrictPriority;
pub(super) use random::Random;

use alloc::{vec, vec::Vec};

/// One piece of work runs while the next is on its way, which hides the host's reaction time.
const WINDOW: usize = 2;

/// The mask of those of `units` that are `enabled`.
fn mask(units: u32, enabled: impl Fn(u32) -> bool) -> Vec<u32> {
    let mut words = vec![0; units.div_ceil(u32::BITS) as usize];
    for unit in (0..units).filter(|&unit| enabled(unit)) {
        words[(unit / u32::BITS) as usize] |= 1 << (unit % u32::BITS);
    }
    words
}
