//! The cache operations that packets can ask for.
//!
//! The bits are those of `soc15d.h` (gfx9) and `nvd.h` (gfx10 and later) in Linux's amdgpu.

use crate::Family;
use bitflags::bitflags;

bitflags! {
    /// `CP_COHER_CNTL`: what gfx9's ACQUIRE_MEM does.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct CoherCntl: u32 {
        /// Limits the L2 action to lines that are not coherent.
        const TC_NC_ACTION = 1 << 3;
        /// Writes L2 back.
        const TC_WB_ACTION = 1 << 18;
        /// Invalidates the vector caches.
        const TCL1_ACTION = 1 << 22;
        /// Invalidates L2.
        const TC_ACTION = 1 << 23;
        /// Invalidates the scalar caches.
        const SH_KCACHE_ACTION = 1 << 27;
        /// Invalidates the instruction caches.
        const SH_ICACHE_ACTION = 1 << 29;
        /// Writes the scalar caches back.
        const SH_KCACHE_WB_ACTION = 1 << 30;
    }

    /// `GCR_CNTL`: what ACQUIRE_MEM and SDMA's GCR do from gfx10 on.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct GcrCntl: u32 {
        /// Invalidates all of the instruction caches.
        const GLI_INV = 1 << 0;
        /// Invalidates the instruction caches for the packet's range.
        const GLI_INV_RANGE = 1 << 1;
        /// Writes the metadata cache back.
        const GLM_WB = 1 << 4;
        /// Invalidates the metadata cache.
        const GLM_INV = 1 << 5;
        /// Writes the scalar caches back.
        const GLK_WB = 1 << 6;
        /// Invalidates the scalar caches.
        const GLK_INV = 1 << 7;
        /// Invalidates the vector caches.
        const GLV_INV = 1 << 8;
        /// Invalidates the shader arrays' caches.
        const GL1_INV = 1 << 9;
        /// Invalidates L2.
        const GL2_INV = 1 << 14;
        /// Writes L2 back.
        const GL2_WB = 1 << 15;
    }

    /// What a packet does to the caches, in terms that hold for every family.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct CacheActions: u8 {
        /// The instruction caches are invalidated.
        const INVALIDATE_INSTRUCTIONS = 1 << 0;
        /// The scalar caches are invalidated.
        const INVALIDATE_SCALAR = 1 << 1;
        /// The vector caches are invalidated.
        const INVALIDATE_VECTOR = 1 << 2;
        /// L2 is invalidated.
        const INVALIDATE_L2 = 1 << 3;
        /// L2 is written back.
        const WRITE_BACK_L2 = 1 << 4;
    }
}

impl CacheActions {
    /// Reads the actions from a word, given each one's mask in the order of their declaration.
    fn from_masks(word: u32, masks: [u32; 5]) -> Self {
        let actions = Self::all().iter().zip(masks);
        actions.filter(|(_, mask)| word & mask != 0).map(|(action, _)| action).collect()
    }

    /// The actions in the second dword of a RELEASE_MEM, which never reaches the instruction or
    /// scalar caches.
    pub(crate) fn of_release(word: u32, family: Family) -> Self {
        match family {
            // EOP_TCL1_ACTION_EN, EOP_TC_ACTION_EN and EOP_TC_WB_ACTION_EN.
            Family::Gfx9 => Self::from_masks(word, [0, 0, 1 << 16, 1 << 17, 1 << 15]),
            // PACKET3_RELEASE_MEM_GCR_GLV_INV, _GL2_INV and _GL2_WB.
            _ => Self::from_masks(word, [0, 0, 1 << 14, 1 << 20, 1 << 21]),
        }
    }
}

impl From<CoherCntl> for CacheActions {
    fn from(control: CoherCntl) -> Self {
        let masks = [
            CoherCntl::SH_ICACHE_ACTION,
            CoherCntl::SH_KCACHE_ACTION,
            CoherCntl::TCL1_ACTION,
            CoherCntl::TC_ACTION,
            CoherCntl::TC_WB_ACTION,
        ];
        Self::from_masks(control.bits(), masks.map(|mask| mask.bits()))
    }
}

impl From<GcrCntl> for CacheActions {
    fn from(control: GcrCntl) -> Self {
        let masks = [
            GcrCntl::GLI_INV | GcrCntl::GLI_INV_RANGE,
            GcrCntl::GLK_INV,
            GcrCntl::GLV_INV,
            GcrCntl::GL2_INV,
            GcrCntl::GL2_WB,
        ];
        Self::from_masks(control.bits(), masks.map(|mask| mask.bits()))
    }
}
