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

/// One piece of work runs while the next is on its way, which hides the host's reaction time.
const WINDOW: usize = 2;
