//! What differs between GPU generations, as one table.
//!
//! Unit counts, clocks and sizes are those of a typical product of each generation. The runtime
//! has a table of its own; the two are kept apart so that each checks the other.

use amdgpu_pm4::Family;
use kfd::uapi::*;
use sim_isa::Arch;

/// An IP block's major, minor and revision numbers.
pub(crate) type IpVersion = [u32; 3];

/// Which pages L2 keeps, so that they need a system-scope fence (M8, M9).
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum L2Policy {
    /// Pages that are neither COHERENT nor UNCACHED (linux: gmc_v{9,10,11}_0.c).
    NonCoherent,
    /// As `NonCoherent`, but never host memory (linux: gmc_v9_0_get_coherence_flags, GC 9.4.3).
    NonCoherentVram,
    /// All pages that are not UNCACHED (linux: gmc_v12_0_get_vm_pte, and GC 9.5.0 in gmc_v9_0.c).
    AllButUncached,
}

pub(crate) struct Chip {
    pub arch: Arch,
    pub product: &'static str,
    pub gfx_target_version: u32,
    pub pci_device: u32,
    pub family: u32,
    pub external_revision: u32,
    pub gc: IpVersion,
    pub sdma: IpVersion,
    pub nbio: IpVersion,
    pub firmware: u32,
    pub sdma_firmware: u32,
    pub xccs: u32,
    /// Shader engines, over all XCCs.
    pub engines: u32,
    pub arrays_per_engine: u32,
    /// Compute units, over all XCCs.
    pub cus: u32,
    pub simds_per_cu: u32,
    pub waves_per_simd: u32,
    /// linux: kfd_get_vgpr_size_per_cu.
    pub vgpr_kib_per_cu: u32,
    pub lds_kib: u32,
    pub l2_kib: u32,
    pub vram_gib: u64,
    pub vram_bits: u32,
    pub shader_mhz: u32,
    /// The rate of the counter behind timestamps.
    pub counter_khz: u32,
    pub sdma_engines: u32,
    pub xgmi_sdma_engines: u32,
    /// linux: kfd_device_info_set_sdma_info, less the reserved queues.
    pub sdma_queues_per_engine: u32,
    /// The width of a linear copy's count (ROCr: amd_blit_sdma.cpp).
    pub sdma_count_bits: u32,
    /// User queues for each process (linux: pqm_create_queue).
    pub queue_limit: usize,
    /// linux: kfd_gws_init.
    pub gws: u32,
    pub sram_ecc: bool,
    pub apu: bool,
    pub l2_policy: L2Policy,
    /// Whether hardware, and not the kernel's prologue, sets `FLAT_SCRATCH`.
    pub architected_scratch: bool,
    /// The last word of the scratch buffer descriptor (ROCr: InitScratchSRD).
    pub scratch_descriptor_word3: u32,
    /// The unit of `COMPUTE_PGM_RSRC2.LDS_SIZE` in bytes (LLVM: AMDGPUUsage).
    pub lds_unit: u32,
}

/// Waves for which one CU can hold scratch, on every generation (linux: gfx_v*_get_cu_info).
pub(crate) const SCRATCH_SLOTS_PER_CU: u32 = 32;

const GFX90A: Chip = Chip {
    arch: Arch::Gfx90a,
    product: "aldebaran",
    gfx_target_version: 90010,
    pci_device: 0x740f,
    family: AMDGPU_FAMILY_AI,
    external_revision: 0x3d,
    gc: [9, 4, 2],
    sdma: [4, 4, 0],
    nbio: [7, 4, 4],
    firmware: 92,
    sdma_firmware: 9,
    xccs: 1,
    engines: 8,
    arrays_per_engine: 1,
    cus: 104,
    simds_per_cu: 4,
    waves_per_simd: 8,
    vgpr_kib_per_cu: 512,
    lds_kib: 64,
    l2_kib: 8192,
    vram_gib: 64,
    vram_bits: 4096,
    shader_mhz: 1700,
    counter_khz: 25_000,
    sdma_engines: 2,
    xgmi_sdma_engines: 3,
    sdma_queues_per_engine: 8,
    sdma_count_bits: 30,
    queue_limit: 127,
    gws: 64,
    sram_ecc: true,
    apu: false,
    l2_policy: L2Policy::NonCoherent,
    architected_scratch: false,
    scratch_descriptor_word3: 0x00ea_4fac,
    lds_unit: 512,
};

const GFX942: Chip = Chip {
    arch: Arch::Gfx942,
    product: "ip discovery",
    gfx_target_version: 90402,
    pci_device: 0x74a1,
    external_revision: 0x47,
    gc: [9, 4, 3],
    sdma: [4, 4, 2],
    nbio: [7, 9, 0],
    firmware: 165,
    sdma_firmware: 22,
    xccs: 8,
    engines: 32,
    cus: 304,
    l2_kib: 4096,
    vram_gib: 192,
    vram_bits: 8192,
    shader_mhz: 2100,
    counter_khz: 100_000,
    xgmi_sdma_engines: 14,
    sdma_count_bits: 22,
    queue_limit: 255,
    l2_policy: L2Policy::NonCoherentVram,
    architected_scratch: true,
    ..GFX90A
};

const GFX950: Chip = Chip {
    arch: Arch::Gfx950,
    gfx_target_version: 90500,
    pci_device: 0x75a0,
    external_revision: 0x50,
    gc: [9, 5, 0],
    sdma: [4, 4, 4],
    firmware: 21,
    sdma_firmware: 12,
    cus: 256,
    lds_kib: 160,
    vram_gib: 288,
    shader_mhz: 2200,
    l2_policy: L2Policy::AllButUncached,
    lds_unit: 1280,
    ..GFX942
};

const GFX1030: Chip = Chip {
    arch: Arch::Gfx1030,
    product: "sienna_cichlid",
    gfx_target_version: 100300,
    pci_device: 0x73bf,
    family: AMDGPU_FAMILY_NV,
    external_revision: 0x29,
    gc: [10, 3, 0],
    sdma: [5, 2, 0],
    nbio: [2, 3, 0],
    firmware: 120,
    sdma_firmware: 83,
    engines: 4,
    arrays_per_engine: 2,
    cus: 80,
    simds_per_cu: 2,
    waves_per_simd: 16,
    vgpr_kib_per_cu: 256,
    l2_kib: 4096,
    vram_gib: 16,
    vram_bits: 256,
    shader_mhz: 2250,
    counter_khz: 100_000,
    sdma_engines: 4,
    xgmi_sdma_engines: 0,
    sram_ecc: false,
    scratch_descriptor_word3: 0x2181_4fac,
    ..GFX90A
};

const GFX1100: Chip = Chip {
    arch: Arch::Gfx1100,
    product: "ip discovery",
    gfx_target_version: 110000,
    pci_device: 0x744c,
    family: AMDGPU_FAMILY_GC_11_0_0,
    external_revision: 0x01,
    gc: [11, 0, 0],
    sdma: [6, 0, 0],
    nbio: [4, 3, 0],
    firmware: 2390,
    sdma_firmware: 24,
    engines: 6,
    cus: 96,
    vgpr_kib_per_cu: 384,
    l2_kib: 6144,
    vram_gib: 24,
    vram_bits: 384,
    shader_mhz: 2500,
    sdma_engines: 2,
    sdma_queues_per_engine: 6,
    architected_scratch: true,
    scratch_descriptor_word3: 0x2081_4fac,
    ..GFX1030
};

const GFX1151: Chip = Chip {
    arch: Arch::Gfx1151,
    gfx_target_version: 110501,
    pci_device: 0x1586,
    family: AMDGPU_FAMILY_GC_11_5_0,
    external_revision: 0xc1,
    gc: [11, 5, 1],
    sdma: [6, 1, 1],
    nbio: [7, 11, 1],
    firmware: 29,
    sdma_firmware: 14,
    engines: 2,
    cus: 40,
    l2_kib: 2048,
    vram_gib: 16,
    vram_bits: 256,
    shader_mhz: 2900,
    sdma_engines: 1,
    apu: true,
    ..GFX1100
};

const GFX1201: Chip = Chip {
    arch: Arch::Gfx1201,
    gfx_target_version: 120001,
    pci_device: 0x7550,
    family: AMDGPU_FAMILY_GC_12_0_0,
    external_revision: 0x51,
    gc: [12, 0, 1],
    sdma: [7, 0, 1],
    nbio: [6, 3, 1],
    firmware: 2590,
    sdma_firmware: 838,
    engines: 4,
    cus: 64,
    l2_kib: 8192,
    vram_gib: 16,
    vram_bits: 256,
    shader_mhz: 2400,
    gws: 0,
    l2_policy: L2Policy::AllButUncached,
    ..GFX1100
};

/// The sizes that the driver demands of a compute queue's context save area (Q5).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SaveArea {
    pub control_stack: u32,
    /// One XCC's control stack and wave state.
    pub size: u32,
    /// One XCC's debugger memory.
    pub debug: u32,
}

impl Chip {
    pub fn of(arch: Arch) -> &'static Self {
        match arch {
            Arch::Gfx90a => &GFX90A,
            Arch::Gfx942 => &GFX942,
            Arch::Gfx950 => &GFX950,
            Arch::Gfx1030 => &GFX1030,
            Arch::Gfx1100 => &GFX1100,
            Arch::Gfx1151 => &GFX1151,
            Arch::Gfx1201 => &GFX1201,
        }
    }

    pub fn major(&self) -> u32 {
        self.gc[0]
    }

    /// Whose packet and register layouts it has.
    pub fn packets(&self) -> Family {
        match self.major() {
            9 => Family::Gfx9,
            10 => Family::Gfx10,
            11 => Family::Gfx11,
            _ => Family::Gfx12,
        }
    }

    /// Whether this is an Instinct part, with xGMI links, XNACK and kernarg preload.
    pub fn is_cdna(&self) -> bool {
        self.major() == 9
    }

    /// Whether the MES firmware schedules queues (Q3).
    pub fn has_mes(&self) -> bool {
        self.major() >= 11
    }

    pub fn wave_lanes(&self) -> u32 {
        if self.is_cdna() { 64 } else { 32 }
    }

    /// How many compute units share their workgroups. From gfx10 on, they pool in pairs.
    pub fn pooled_cus(&self) -> u32 {
        if self.is_cdna() { 1 } else { 2 }
    }

    pub fn cus_per_array(&self) -> u32 {
        self.cus.div_ceil(self.engines * self.arrays_per_engine)
    }

    /// How many times `COMPUTE_TMPRING_SIZE.WAVES` counts (S3).
    pub fn scratch_partitions(&self) -> u32 {
        if self.major() >= 11 { self.engines } else { self.xccs }
    }

    /// linux: kfd_queue_ctx_save_restore_size.
    pub fn save_area(&self) -> SaveArea {
        const SGPRS_AND_HWREGS: u32 = 0x5000;
        let cus = self.cus / self.xccs;
        let (waves, bytes_per_wave) = match self.major() {
            9 => ((cus * 40).min(self.engines / self.xccs * 512), 8),
            _ => (cus * 32, 12),
        };
        let mut control_stack = (48 + waves * bytes_per_wave).next_multiple_of(4096);
        if self.major() == 10 {
            control_stack = control_stack.min(0x7000);
        }
        let per_cu = (self.vgpr_kib_per_cu + self.lds_kib) * 1024 + SGPRS_AND_HWREGS;
        SaveArea {
            control_stack,
            size: control_stack + (cus * per_cu).next_multiple_of(4096),
            debug: (waves * 32).next_multiple_of(64),
        }
    }
}
