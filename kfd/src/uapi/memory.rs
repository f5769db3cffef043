//! GPU memory and shared virtual memory (linux: include/uapi/linux/kfd_ioctl.h).

declare! {
    const KFD_IOC_ALLOC_MEM_FLAGS_VRAM: u32 = 1 << 0;
    const KFD_IOC_ALLOC_MEM_FLAGS_GTT: u32 = 1 << 1;
    const KFD_IOC_ALLOC_MEM_FLAGS_USERPTR: u32 = 1 << 2;
    const KFD_IOC_ALLOC_MEM_FLAGS_DOORBELL: u32 = 1 << 3;
    const KFD_IOC_ALLOC_MEM_FLAGS_MMIO_REMAP: u32 = 1 << 4;
    const KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE: u32 = 1 << 31;
    const KFD_IOC_ALLOC_MEM_FLAGS_EXECUTABLE: u32 = 1 << 30;
    const KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC: u32 = 1 << 29;
    const KFD_IOC_ALLOC_MEM_FLAGS_NO_SUBSTITUTE: u32 = 1 << 28;
    const KFD_IOC_ALLOC_MEM_FLAGS_AQL_QUEUE_MEM: u32 = 1 << 27;
    const KFD_IOC_ALLOC_MEM_FLAGS_COHERENT: u32 = 1 << 26;
    const KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED: u32 = 1 << 25;
    const KFD_IOC_ALLOC_MEM_FLAGS_EXT_COHERENT: u32 = 1 << 24;
    const KFD_IOC_ALLOC_MEM_FLAGS_CONTIGUOUS: u32 = 1 << 23;

    const KFD_MMIO_REMAP_HDP_MEM_FLUSH_CNTL: u32 = 0;
    const KFD_MMIO_REMAP_HDP_REG_FLUSH_CNTL: u32 = 4;

    const KFD_IOCTL_SVM_FLAG_HOST_ACCESS: u32 = 0x0000_0001;
    const KFD_IOCTL_SVM_FLAG_COHERENT: u32 = 0x0000_0002;
    const KFD_IOCTL_SVM_FLAG_GPU_RO: u32 = 0x0000_0008;
    const KFD_IOCTL_SVM_FLAG_GPU_EXEC: u32 = 0x0000_0010;
    const KFD_IOCTL_SVM_FLAG_GPU_READ_MOSTLY: u32 = 0x0000_0020;
    const KFD_IOCTL_SVM_FLAG_GPU_ALWAYS_MAPPED: u32 = 0x0000_0040;

    const KFD_IOCTL_SVM_LOCATION_SYSMEM: u32 = 0;
    const KFD_IOCTL_SVM_LOCATION_UNDEFINED: u32 = 0xffff_ffff;

    const KFD_IOCTL_SVM_OP_SET_ATTR: u32 = 0;
    const KFD_IOCTL_SVM_OP_GET_ATTR: u32 = 1;

    const KFD_IOCTL_SVM_ATTR_PREFERRED_LOC: u32 = 0;
    const KFD_IOCTL_SVM_ATTR_PREFETCH_LOC: u32 = 1;
    const KFD_IOCTL_SVM_ATTR_ACCESS: u32 = 2;
    const KFD_IOCTL_SVM_ATTR_ACCESS_IN_PLACE: u32 = 3;
    const KFD_IOCTL_SVM_ATTR_NO_ACCESS: u32 = 4;
    const KFD_IOCTL_SVM_ATTR_SET_FLAGS: u32 = 5;
    const KFD_IOCTL_SVM_ATTR_CLR_FLAGS: u32 = 6;
    const KFD_IOCTL_SVM_ATTR_GRANULARITY: u32 = 7;

    struct AllocMemoryOfGpuArgs = "struct kfd_ioctl_alloc_memory_of_gpu_args", AMDKFD_IOC_ALLOC_MEMORY_OF_GPU = WR(KFD, 0x16) {
        va_addr: u64,
        size: u64,
        handle: u64,
        mmap_offset: u64,
        gpu_id: u32,
        flags: u32,
    }

    struct FreeMemoryOfGpuArgs = "struct kfd_ioctl_free_memory_of_gpu_args", AMDKFD_IOC_FREE_MEMORY_OF_GPU = W(KFD, 0x17) {
        handle: u64,
    }

    struct MapMemoryToGpuArgs = "struct kfd_ioctl_map_memory_to_gpu_args", AMDKFD_IOC_MAP_MEMORY_TO_GPU = WR(KFD, 0x18) {
        handle: u64,
        device_ids_array_ptr: u64,
        n_devices: u32,
        n_success: u32,
    }

    struct UnmapMemoryFromGpuArgs = "struct kfd_ioctl_unmap_memory_from_gpu_args", AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU = WR(KFD, 0x19) {
        handle: u64,
        device_ids_array_ptr: u64,
        n_devices: u32,
        n_success: u32,
    }

    struct GetAvailableMemoryArgs = "struct kfd_ioctl_get_available_memory_args", AMDKFD_IOC_AVAILABLE_MEMORY = WR(KFD, 0x23) {
        available: u64,
        gpu_id: u32,
        pad: u32,
    }

    struct GetDmabufInfoArgs = "struct kfd_ioctl_get_dmabuf_info_args", AMDKFD_IOC_GET_DMABUF_INFO = WR(KFD, 0x1c) {
        size: u64,
        metadata_ptr: u64,
        metadata_size: u32,
        gpu_id: u32,
        flags: u32,
        dmabuf_fd: u32,
    }

    struct ImportDmabufArgs = "struct kfd_ioctl_import_dmabuf_args", AMDKFD_IOC_IMPORT_DMABUF = WR(KFD, 0x1d) {
        va_addr: u64,
        handle: u64,
        gpu_id: u32,
        dmabuf_fd: u32,
    }

    struct ExportDmabufArgs = "struct kfd_ioctl_export_dmabuf_args", AMDKFD_IOC_EXPORT_DMABUF = WR(KFD, 0x24) {
        handle: u64,
        flags: u32,
        dmabuf_fd: u32,
    }

    /// `nattr` values of [`SvmAttribute`] follow it, and count in the request's size.
    struct SvmArgs = "struct kfd_ioctl_svm_args", AMDKFD_IOC_SVM = WR(KFD, 0x20) {
        start_addr: u64,
        size: u64,
        op: u32,
        nattr: u32,
    }

    struct SvmAttribute = "struct kfd_ioctl_svm_attribute" {
        kind as "type": u32,
        value: u32,
    }
}
