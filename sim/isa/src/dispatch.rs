//! A launch as the shader processor input (SPI) sees it: registers, not packets.

use crate::{Arch, WaveSize};

/// The compute registers at the moment of a dispatch, whether PM4 or AQL firmware wrote them.
///
/// The interpreter derives the system SGPRs, the work-item ids and the float mode from these.
#[derive(Clone, Debug)]
pub struct Dispatch {
    /// The instruction set.
    pub arch: Arch,
    /// The address of the first instruction. Firmware that preloads kernel arguments has already
    /// added the 256 bytes that skip the compatibility prologue.
    pub entry: u64,
    /// `COMPUTE_PGM_RSRC1`.
    pub rsrc1: u32,
    /// `COMPUTE_PGM_RSRC2`. Its LDS field is not read: see [`lds_bytes`](Self::lds_bytes).
    pub rsrc2: u32,
    /// `COMPUTE_PGM_RSRC3`.
    pub rsrc3: u32,
    /// `CS_W32_EN` of the dispatch initiator.
    pub wave_size: WaveSize,
    /// `COMPUTE_USER_DATA_*`, preloaded kernel arguments included. RSRC2 says how many are used.
    pub user_sgprs: [u32; 32],
    /// Work-items in a full workgroup.
    pub workgroup_size: [u32; 3],
    /// Work-items in the grid. The last workgroup of a dimension holds the remainder.
    pub grid_size: [u32; 3],
    /// LDS for each workgroup. The interpreter rounds it up to the allocation granule.
    pub lds_bytes: u32,
    /// Private memory.
    pub scratch: Scratch,
    /// Where flat addresses reach LDS and scratch.
    pub apertures: Apertures,
    /// The process's trap handler. Without one, a trap is [`ErrorKind::Trap`](crate::ErrorKind).
    pub trap_handler: Option<TrapHandler>,
    /// What `MSG_GET_DOORBELL` answers: the queue's doorbell index.
    pub doorbell_id: u32,
    /// The AQL packet's index in its ring, which firmware leaves in a trap register.
    pub packet_index: u32,
}

/// The scratch ring. The wave in slot `n` owns `wave_bytes` at offset `n * wave_bytes`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scratch {
    /// The address of slot 0, where flat scratch is architected (gfx942, gfx950, gfx11, gfx12).
    /// On gfx90a and gfx10 the kernel finds it in its user SGPRs, and this is not read.
    pub base: u64,
    /// `COMPUTE_TMPRING_SIZE.WAVESIZE`, in bytes.
    pub wave_bytes: u32,
}

/// The bases of the two 4 GiB apertures (`SH_MEM_BASES`).
#[derive(Clone, Copy, Debug)]
pub struct Apertures {
    /// LDS.
    pub shared: u64,
    /// Scratch.
    pub private: u64,
}

/// What `AMDKFD_IOC_SET_TRAP_HANDLER` installed.
#[derive(Clone, Copy, Debug)]
pub struct TrapHandler {
    /// The handler's entry (TBA).
    pub code: u64,
    /// Its argument (TMA).
    pub memory: u64,
}

impl Dispatch {
    /// Workgroups in each dimension.
    pub fn workgroup_counts(&self) -> [u32; 3] {
        [0, 1, 2].map(|axis| self.grid_size[axis].div_ceil(self.workgroup_size[axis].max(1)))
    }

    /// Waves in a full workgroup, which is how many consecutive scratch slots it takes.
    pub fn waves_per_workgroup(&self) -> u32 {
        let items = self.workgroup_size.iter().fold(1u32, |n, &size| n.saturating_mul(size));
        items.div_ceil(self.wave_size.lanes() as u32)
    }
}
