//! User-mode queues (linux: include/uapi/linux/kfd_ioctl.h).

declare! {
    const KFD_IOC_QUEUE_TYPE_COMPUTE: u32 = 0x0;
    const KFD_IOC_QUEUE_TYPE_SDMA: u32 = 0x1;
    const KFD_IOC_QUEUE_TYPE_COMPUTE_AQL: u32 = 0x2;
    const KFD_IOC_QUEUE_TYPE_SDMA_XGMI: u32 = 0x3;
    const KFD_IOC_QUEUE_TYPE_SDMA_BY_ENG_ID: u32 = 0x4;

    const KFD_MAX_QUEUE_PERCENTAGE: u32 = 100;
    const KFD_MAX_QUEUE_PRIORITY: u32 = 15;
    const KFD_MIN_QUEUE_RING_SIZE: u32 = 1024;

    const EC_QUEUE_WAVE_ABORT: u32 = 1;
    const EC_QUEUE_WAVE_TRAP: u32 = 2;
    const EC_QUEUE_WAVE_MATH_ERROR: u32 = 3;
    const EC_QUEUE_WAVE_ILLEGAL_INSTRUCTION: u32 = 4;
    const EC_QUEUE_WAVE_MEMORY_VIOLATION: u32 = 5;
    const EC_QUEUE_WAVE_APERTURE_VIOLATION: u32 = 6;
    const EC_QUEUE_PACKET_DISPATCH_DIM_INVALID: u32 = 16;
    const EC_QUEUE_PACKET_DISPATCH_GROUP_SEGMENT_SIZE_INVALID: u32 = 17;
    const EC_QUEUE_PACKET_DISPATCH_CODE_INVALID: u32 = 18;
    const EC_QUEUE_PACKET_RESERVED: u32 = 19;
    const EC_QUEUE_PACKET_UNSUPPORTED: u32 = 20;
    const EC_QUEUE_PACKET_DISPATCH_WORK_GROUP_SIZE_INVALID: u32 = 21;
    const EC_QUEUE_PACKET_DISPATCH_REGISTER_INVALID: u32 = 22;
    const EC_QUEUE_PACKET_VENDOR_UNSUPPORTED: u32 = 23;
    const EC_QUEUE_PREEMPTION_ERROR: u32 = 30;
    const EC_QUEUE_NEW: u32 = 31;

    struct CreateQueueArgs = "struct kfd_ioctl_create_queue_args", AMDKFD_IOC_CREATE_QUEUE = WR(KFD, 0x02) {
        ring_base_address: u64,
        write_pointer_address: u64,
        read_pointer_address: u64,
        doorbell_offset: u64,
        ring_size: u32,
        gpu_id: u32,
        queue_type: u32,
        queue_percentage: u32,
        queue_priority: u32,
        queue_id: u32,
        eop_buffer_address: u64,
        eop_buffer_size: u64,
        ctx_save_restore_address: u64,
        ctx_save_restore_size: u32,
        ctl_stack_size: u32,
        sdma_engine_id: u32,
        pad: u32,
    }

    struct DestroyQueueArgs = "struct kfd_ioctl_destroy_queue_args", AMDKFD_IOC_DESTROY_QUEUE = WR(KFD, 0x03) {
        queue_id: u32,
        pad: u32,
    }

    struct UpdateQueueArgs = "struct kfd_ioctl_update_queue_args", AMDKFD_IOC_UPDATE_QUEUE = W(KFD, 0x07) {
        ring_base_address: u64,
        queue_id: u32,
        ring_size: u32,
        queue_percentage: u32,
        queue_priority: u32,
    }

    struct SetCuMaskArgs = "struct kfd_ioctl_set_cu_mask_args", AMDKFD_IOC_SET_CU_MASK = W(KFD, 0x1a) {
        queue_id: u32,
        num_cu_mask: u32,
        cu_mask_ptr: u64,
    }

    struct GetQueueWaveStateArgs = "struct kfd_ioctl_get_queue_wave_state_args", AMDKFD_IOC_GET_QUEUE_WAVE_STATE = WR(KFD, 0x1b) {
        ctl_stack_address: u64,
        ctl_stack_used_size: u32,
        save_area_used_size: u32,
        queue_id: u32,
        pad: u32,
    }

    struct AllocQueueGwsArgs = "struct kfd_ioctl_alloc_queue_gws_args", AMDKFD_IOC_ALLOC_QUEUE_GWS = WR(KFD, 0x1e) {
        queue_id: u32,
        num_gws: u32,
        first_gws: u32,
        pad: u32,
    }

    struct ContextSaveAreaHeader = "struct kfd_context_save_area_header" {
        control_stack_offset as "wave_state.control_stack_offset": u32,
        control_stack_size as "wave_state.control_stack_size": u32,
        wave_state_offset as "wave_state.wave_state_offset": u32,
        wave_state_size as "wave_state.wave_state_size": u32,
        debug_offset: u32,
        debug_size: u32,
        err_payload_addr: u64,
        err_event_id: u32,
        reserved1: u32,
    }
}
