//! What amdgpu's render nodes take (linux: include/uapi/drm/amdgpu_drm.h).

declare! {
    const AMDGPU_INFO_ACCEL_WORKING: u32 = 0x00;
    const AMDGPU_INFO_HW_IP_INFO: u32 = 0x02;
    const AMDGPU_INFO_HW_IP_COUNT: u32 = 0x03;
    const AMDGPU_INFO_TIMESTAMP: u32 = 0x05;
    const AMDGPU_INFO_VRAM_USAGE: u32 = 0x10;
    const AMDGPU_INFO_GTT_USAGE: u32 = 0x11;
    const AMDGPU_INFO_VRAM_GTT: u32 = 0x14;
    const AMDGPU_INFO_READ_MMR_REG: u32 = 0x15;
    const AMDGPU_INFO_DEV_INFO: u32 = 0x16;
    const AMDGPU_INFO_MEMORY: u32 = 0x19;

    const AMDGPU_HW_IP_GFX: u32 = 0;
    const AMDGPU_HW_IP_COMPUTE: u32 = 1;
    const AMDGPU_HW_IP_DMA: u32 = 2;

    const AMDGPU_GEM_DOMAIN_GTT: u32 = 0x2;
    const AMDGPU_GEM_DOMAIN_VRAM: u32 = 0x4;

    const AMDGPU_GEM_OP_GET_GEM_CREATE_INFO: u32 = 0;

    const AMDGPU_GEM_METADATA_OP_SET_METADATA: u32 = 1;
    const AMDGPU_GEM_METADATA_OP_GET_METADATA: u32 = 2;

    const AMDGPU_VA_OP_MAP: u32 = 1;
    const AMDGPU_VA_OP_UNMAP: u32 = 2;
    const AMDGPU_VA_OP_CLEAR: u32 = 3;
    const AMDGPU_VA_OP_REPLACE: u32 = 4;

    const AMDGPU_VM_PAGE_READABLE: u32 = 1 << 1;
    const AMDGPU_VM_PAGE_WRITEABLE: u32 = 1 << 2;
    const AMDGPU_VM_PAGE_EXECUTABLE: u32 = 1 << 3;
    const AMDGPU_VM_PAGE_PRT: u32 = 1 << 4;
    const AMDGPU_VM_MTYPE_MASK: u32 = 0xf << 5;
    const AMDGPU_VM_MTYPE_UC: u32 = 4 << 5;

    const AMDGPU_IDS_FLAGS_FUSION: u32 = 0x1;

    const AMDGPU_VRAM_TYPE_HBM: u32 = 6;
    const AMDGPU_VRAM_TYPE_GDDR6: u32 = 9;

    const AMDGPU_FAMILY_AI: u32 = 141;
    const AMDGPU_FAMILY_NV: u32 = 143;
    const AMDGPU_FAMILY_GC_11_0_0: u32 = 145;
    const AMDGPU_FAMILY_GC_11_5_0: u32 = 150;
    const AMDGPU_FAMILY_GC_12_0_0: u32 = 152;

    struct AmdgpuInfo = "struct drm_amdgpu_info", DRM_IOCTL_AMDGPU_INFO = W(DRM, 0x45) {
        return_pointer: u64,
        return_size: u32,
        query: u32,
        /// A union. For a register read: `dword_offset`, `count`, `instance` and `flags`.
        arguments as "read_mmr_reg": [u32; 4],
    }

    struct AmdgpuInfoDevice = "struct drm_amdgpu_info_device" {
        device_id: u32,
        chip_rev: u32,
        external_rev: u32,
        pci_rev: u32,
        family: u32,
        num_shader_engines: u32,
        num_shader_arrays_per_engine: u32,
        gpu_counter_freq: u32,
        max_engine_clock: u64,
        max_memory_clock: u64,
        cu_active_number: u32,
        cu_ao_mask: u32,
        cu_bitmap: [[u32; 4]; 4],
        enabled_rb_pipes_mask: u32,
        num_rb_pipes: u32,
        num_hw_gfx_contexts: u32,
        pcie_gen: u32,
        ids_flags: u64,
        virtual_address_offset: u64,
        virtual_address_max: u64,
        virtual_address_alignment: u32,
        pte_fragment_size: u32,
        gart_page_size: u32,
        ce_ram_size: u32,
        vram_type: u32,
        vram_bit_width: u32,
        vce_harvest_config: u32,
        gc_double_offchip_lds_buf: u32,
        prim_buf_gpu_addr: u64,
        pos_buf_gpu_addr: u64,
        cntl_sb_buf_gpu_addr: u64,
        param_buf_gpu_addr: u64,
        prim_buf_size: u32,
        pos_buf_size: u32,
        cntl_sb_buf_size: u32,
        param_buf_size: u32,
        wave_front_size: u32,
        num_shader_visible_vgprs: u32,
        num_cu_per_sh: u32,
        num_tcc_blocks: u32,
        gs_vgt_table_depth: u32,
        gs_prim_buffer_depth: u32,
        max_gs_waves_per_vgt: u32,
        pcie_num_lanes: u32,
        cu_ao_bitmap: [[u32; 4]; 4],
        high_va_offset: u64,
        high_va_max: u64,
        pa_sc_tile_steering_override: u32,
        pad0 as "": u32,
        tcc_disabled_mask: u64,
        min_engine_clock: u64,
        min_memory_clock: u64,
        tcp_cache_size: u32,
        num_sqc_per_wgp: u32,
        sqc_data_cache_size: u32,
        sqc_inst_cache_size: u32,
        gl1c_cache_size: u32,
        gl2c_cache_size: u32,
        mall_size: u64,
        enabled_rb_pipes_mask_hi: u32,
        shadow_size: u32,
        shadow_alignment: u32,
        csa_size: u32,
        csa_alignment: u32,
        pad1 as "": u32,
    }

    struct AmdgpuInfoHwIp = "struct drm_amdgpu_info_hw_ip" {
        hw_ip_version_major: u32,
        hw_ip_version_minor: u32,
        capabilities_flags: u64,
        ib_start_alignment: u32,
        ib_size_alignment: u32,
        available_rings: u32,
        ip_discovery_version: u32,
    }

    struct AmdgpuInfoVramGtt = "struct drm_amdgpu_info_vram_gtt" {
        vram_size: u64,
        vram_cpu_accessible_size: u64,
        gtt_size: u64,
    }

    struct AmdgpuHeapInfo = "struct drm_amdgpu_heap_info" {
        total_heap_size: u64,
        usable_heap_size: u64,
        heap_usage: u64,
        max_allocation: u64,
    }

    struct AmdgpuMemoryInfo = "struct drm_amdgpu_memory_info" {
        vram: AmdgpuHeapInfo,
        cpu_accessible_vram: AmdgpuHeapInfo,
        gtt: AmdgpuHeapInfo,
    }

    struct AmdgpuGemVa = "struct drm_amdgpu_gem_va", DRM_IOCTL_AMDGPU_GEM_VA = W(DRM, 0x48) {
        handle: u32,
        _pad: u32,
        operation: u32,
        flags: u32,
        va_address: u64,
        offset_in_bo: u64,
        map_size: u64,
    }

    struct AmdgpuGemOp = "struct drm_amdgpu_gem_op", DRM_IOCTL_AMDGPU_GEM_OP = WR(DRM, 0x50) {
        handle: u32,
        op: u32,
        value: u64,
    }

    struct AmdgpuGemCreateIn = "struct drm_amdgpu_gem_create_in" {
        bo_size: u64,
        alignment: u64,
        domains: u64,
        domain_flags: u64,
    }

    struct AmdgpuGemMmap = "union drm_amdgpu_gem_mmap", DRM_IOCTL_AMDGPU_GEM_MMAP = WR(DRM, 0x41) {
        /// The buffer's handle going in, and its offset for `mmap` coming out.
        handle_or_offset as "out.addr_ptr": u64,
    }

    struct AmdgpuGemMetadata = "struct drm_amdgpu_gem_metadata", DRM_IOCTL_AMDGPU_GEM_METADATA = WR(DRM, 0x46) {
        handle: u32,
        op: u32,
        flags as "data.flags": u64,
        tiling_info as "data.tiling_info": u64,
        data_size_bytes as "data.data_size_bytes": u32,
        data as "data.data": [u32; 64],
        pad as "": u32,
    }
}
