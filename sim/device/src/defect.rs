//! Faults that a simulated GPU can be given, to show that a test would notice them.

use crate::ConfigError;
use std::str::FromStr;

macro_rules! defects {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        /// One way in which a GPU misbehaves. It breaks no rule, so only wrong results show it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Defect {
            $($(#[$doc])* $variant,)*
        }

        impl Defect {
            /// Their names in a GPU's option `defect=NAME`.
            pub const NAMES: &[&str] = &[$($name),*];
        }

        impl FromStr for Defect {
            type Err = ConfigError;

            fn from_str(name: &str) -> Result<Self, ConfigError> {
                match name.trim() {
                    $($name => Ok(Self::$variant),)*
                    other => Err(ConfigError::Defect(other.into())),
                }
            }
        }
    };
}

defects! {
    /// A grid with several layers along z loses its last.
    LostBlocks = "lost-blocks",
    /// Each wave gets a quarter of its scratch.
    ShortScratch = "short-scratch",
    /// Packets do not invalidate the vector caches.
    StaleL1 = "stale-l1",
    /// Packets do not invalidate L2.
    StaleL2 = "stale-l2",
    /// Packets do not invalidate the instruction cache.
    StaleCode = "stale-code",
    /// SDMA flips a bit in what it copies.
    CorruptCopies = "corrupt-copies",
    /// SDMA takes no packet.
    HungSdma = "hung-sdma",
    /// No completion raises an interrupt.
    LostInterrupts = "lost-interrupts",
    /// Timestamps run at twice the published rate.
    FastClock = "fast-clock",
    /// The first kernel after a GEM_VA mapping reads zeros there, and its stores are lost (M13).
    LateMappings = "late-mappings",
    /// A queue's CU mask does nothing.
    IgnoredMasks = "ignored-masks",
    /// A suspended queue runs on.
    IgnoredSuspend = "ignored-suspend",
    /// PM4 does not wait for memory.
    IgnoredWaits = "ignored-waits",
}
