//! How many of a kernel's blocks a GPU can hold at once (clr: `ihipOccupancyMaxActiveBlocks…`).

use crate::{Kernel, MAX_BLOCK_THREADS};
use amdgpu_pm4::Family;

/// The scalar registers of a gfx9 SIMD, and the unit that they are given out in. Later generations
/// have enough for every wave.
const GFX9_SGPRS: u32 = 800;
const SGPR_GRANULE: u32 = 16;
/// A SIMD's vector registers are given out in this many parts.
const VGPR_GRANULES: u32 = 64;

impl Kernel {
    /// The compute units that one of its blocks may spread over.
    fn units_per_block(&self) -> u32 {
        let is_gfx9 = self.module().device().generation().family == Family::Gfx9;
        if !is_gfx9 && self.metadata().descriptor.compute_pgm_rsrc1.wgp_mode() { 2 } else { 1 }
    }

    /// The threads that a multiprocessor has registers and wave slots for.
    pub fn resident_threads(&self) -> u32 {
        let (device, metadata, wave_size) =
            (self.module().device(), self.metadata(), self.plan.wave_size);
        let (node, generation) = (device.node(), device.generation());
        let vgprs = generation.vgpr_bytes_per_cu[0] / node.simd_per_cu / (4 * wave_size);
        let waves_in =
            |file: u32, used: u32, granule| file / used.clamp(1, file).next_multiple_of(granule);
        let mut waves =
            node.max_waves_per_simd.min(waves_in(vgprs, metadata.vgprs, vgprs / VGPR_GRANULES));
        if generation.family == Family::Gfx9 {
            waves = waves.min(waves_in(GFX9_SGPRS, metadata.sgprs, SGPR_GRANULE));
        }
        waves * node.simd_per_cu * self.units_per_block() * wave_size
    }

    /// The most threads that a block can have.
    pub fn max_block_threads(&self) -> u32 {
        self.plan.max_threads.min(self.resident_threads())
    }

    /// The blocks, of this many threads and bytes of dynamic shared memory, that a multiprocessor holds.
    pub fn blocks_per_multiprocessor(&self, threads: u32, shared_bytes: u32) -> u32 {
        if !(1..=MAX_BLOCK_THREADS).contains(&threads) {
            return 0;
        }
        let (used, all) = (
            self.plan.static_lds.saturating_add(shared_bytes),
            self.plan.static_lds + self.plan.max_dynamic_lds,
        );
        let by_threads = self.resident_threads() / threads.next_multiple_of(self.plan.wave_size);
        by_threads.min(all.checked_div(used).unwrap_or(u32::MAX))
    }

    /// The same, for the whole GPU.
    pub fn resident_blocks(&self, threads: u32, shared_bytes: u32) -> u32 {
        let multiprocessors =
            self.module().device().node().compute_units() / self.units_per_block();
        multiprocessors * self.blocks_per_multiprocessor(threads, shared_bytes)
    }
}
