//! The compute registers that a PM4 dispatch sets (Q21), as dword addresses.
//!
//! Each is its offset in Linux's `gc_*_offset.h` plus its segment's base, which comes to the same
//! address on every family but where a function says otherwise.

#![allow(missing_docs)]

use crate::Family;
use core::ops::Range;

/// The registers that SET_SH_REG reaches.
pub const SH_SPACE: Range<u32> = 0x2C00..0x3000;
/// The registers that SET_UCONFIG_REG reaches.
pub const UCONFIG_SPACE: Range<u32> = 0xC000..0x1_0000;

/// Y and Z follow.
pub const COMPUTE_START_X: u32 = 0x2E04;
/// A full workgroup's size is in the low half, and the last one's in the high. Y and Z follow.
pub const COMPUTE_NUM_THREAD_X: u32 = 0x2E07;
/// With the next register, the entry point shifted right by 8.
pub const COMPUTE_PGM_LO: u32 = 0x2E0C;
/// With the next register, the scratch address shifted right by 8.
pub const COMPUTE_DISPATCH_SCRATCH_BASE_LO: u32 = 0x2E10;
pub const COMPUTE_PGM_RSRC1: u32 = 0x2E12;
pub const COMPUTE_PGM_RSRC2: u32 = 0x2E13;
pub const COMPUTE_RESOURCE_LIMITS: u32 = 0x2E15;
pub const COMPUTE_TMPRING_SIZE: u32 = 0x2E18;
/// Y and Z follow.
pub const COMPUTE_RESTART_X: u32 = 0x2E1B;
/// The first of the 16 registers that become user SGPRs.
pub const COMPUTE_USER_DATA_0: u32 = 0x2E40;

/// `COMPUTE_PGM_RSRC3`, which gfx10 moved.
pub const fn compute_pgm_rsrc3(family: Family) -> u32 {
    match family {
        Family::Gfx9 => 0x2E2D,
        _ => 0x2E28,
    }
}

bitflags::bitflags! {
    /// `COMPUTE_DISPATCH_INITIATOR`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct DispatchInitiator: u32 {
        /// Without this, nothing runs.
        const COMPUTE_SHADER_EN = 1 << 0;
        /// The last workgroup in each dimension has the partial size.
        const PARTIAL_TG_EN = 1 << 1;
        /// `COMPUTE_START_*` are taken as zero.
        const FORCE_START_AT_000 = 1 << 2;
        /// The dimensions count work-items.
        const USE_THREAD_DIMENSIONS = 1 << 5;
        /// Waves may start out of order.
        const ORDER_MODE = 1 << 6;
        /// Waves have 32 lanes. From gfx10 on.
        const CS_W32_EN = 1 << 15;
    }
}
