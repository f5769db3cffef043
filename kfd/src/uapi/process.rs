//! A process's dealings with amdkfd as a whole (linux: include/uapi/linux/kfd_ioctl.h).

declare! {
    const KFD_IOCTL_MAJOR_VERSION: u32 = 1;
    const KFD_IOCTL_MINOR_VERSION: u32 = 17;

    const KFD_IOC_CACHE_POLICY_COHERENT: u32 = 0;
    const KFD_IOC_CACHE_POLICY_NONCOHERENT: u32 = 1;

    const KFD_RUNTIME_ENABLE_MODE_ENABLE_MASK: u32 = 1;
    const KFD_RUNTIME_ENABLE_MODE_TTMP_SAVE_MASK: u32 = 2;

    const AMDKFD_COMMAND_END: u32 = 0x27;

    struct GetVersionArgs = "struct kfd_ioctl_get_version_args", AMDKFD_IOC_GET_VERSION = R(KFD, 0x01) {
        major_version: u32,
        minor_version: u32,
    }

    struct SetMemoryPolicyArgs = "struct kfd_ioctl_set_memory_policy_args", AMDKFD_IOC_SET_MEMORY_POLICY = W(KFD, 0x04) {
        alternate_aperture_base: u64,
        alternate_aperture_size: u64,
        gpu_id: u32,
        default_policy: u32,
        alternate_policy: u32,
        pad: u32,
    }

    struct GetClockCountersArgs = "struct kfd_ioctl_get_clock_counters_args", AMDKFD_IOC_GET_CLOCK_COUNTERS = WR(KFD, 0x05) {
        gpu_clock_counter: u64,
        cpu_clock_counter: u64,
        system_clock_counter: u64,
        system_clock_freq: u64,
        gpu_id: u32,
        pad: u32,
    }

    struct ProcessDeviceApertures = "struct kfd_process_device_apertures" {
        lds_base: u64,
        lds_limit: u64,
        scratch_base: u64,
        scratch_limit: u64,
        gpuvm_base: u64,
        gpuvm_limit: u64,
        gpu_id: u32,
        pad: u32,
    }

    struct GetProcessAperturesNewArgs = "struct kfd_ioctl_get_process_apertures_new_args", AMDKFD_IOC_GET_PROCESS_APERTURES_NEW = WR(KFD, 0x14) {
        kfd_process_device_apertures_ptr: u64,
        num_of_nodes: u32,
        pad: u32,
    }

    struct AcquireVmArgs = "struct kfd_ioctl_acquire_vm_args", AMDKFD_IOC_ACQUIRE_VM = W(KFD, 0x15) {
        drm_fd: u32,
        gpu_id: u32,
    }

    struct SetScratchBackingVaArgs = "struct kfd_ioctl_set_scratch_backing_va_args", AMDKFD_IOC_SET_SCRATCH_BACKING_VA = WR(KFD, 0x11) {
        va_addr: u64,
        gpu_id: u32,
        pad: u32,
    }

    struct GetTileConfigArgs = "struct kfd_ioctl_get_tile_config_args", AMDKFD_IOC_GET_TILE_CONFIG = WR(KFD, 0x12) {
        tile_config_ptr: u64,
        macro_tile_config_ptr: u64,
        num_tile_configs: u32,
        num_macro_tile_configs: u32,
        gpu_id: u32,
        gb_addr_config: u32,
        num_banks: u32,
        num_ranks: u32,
    }

    struct SetTrapHandlerArgs = "struct kfd_ioctl_set_trap_handler_args", AMDKFD_IOC_SET_TRAP_HANDLER = W(KFD, 0x13) {
        tba_addr: u64,
        tma_addr: u64,
        gpu_id: u32,
        pad: u32,
    }

    struct SetXnackModeArgs = "struct kfd_ioctl_set_xnack_mode_args", AMDKFD_IOC_SET_XNACK_MODE = WR(KFD, 0x21) {
        xnack_enabled: i32,
    }

    struct RuntimeEnableArgs = "struct kfd_ioctl_runtime_enable_args", AMDKFD_IOC_RUNTIME_ENABLE = WR(KFD, 0x25) {
        r_debug: u64,
        mode_mask: u32,
        capabilities_mask: u32,
    }
}
