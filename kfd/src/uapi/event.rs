//! Events, and waiting for them (linux: include/uapi/linux/kfd_ioctl.h).

declare! {
    const KFD_IOC_EVENT_SIGNAL: u32 = 0;
    const KFD_IOC_EVENT_NODECHANGE: u32 = 1;
    const KFD_IOC_EVENT_DEVICESTATECHANGE: u32 = 2;
    const KFD_IOC_EVENT_HW_EXCEPTION: u32 = 3;
    const KFD_IOC_EVENT_SYSTEM_EVENT: u32 = 4;
    const KFD_IOC_EVENT_DEBUG_EVENT: u32 = 5;
    const KFD_IOC_EVENT_PROFILE_EVENT: u32 = 6;
    const KFD_IOC_EVENT_QUEUE_EVENT: u32 = 7;
    const KFD_IOC_EVENT_MEMORY: u32 = 8;

    const KFD_IOC_WAIT_RESULT_COMPLETE: u32 = 0;
    const KFD_IOC_WAIT_RESULT_TIMEOUT: u32 = 1;
    const KFD_IOC_WAIT_RESULT_FAIL: u32 = 2;

    const KFD_SIGNAL_EVENT_LIMIT: u32 = 4096;

    const KFD_HW_EXCEPTION_WHOLE_GPU_RESET: u32 = 0;
    const KFD_HW_EXCEPTION_PER_ENGINE_RESET: u32 = 1;
    const KFD_HW_EXCEPTION_GPU_HANG: u32 = 0;
    const KFD_HW_EXCEPTION_ECC: u32 = 1;

    const KFD_MEM_ERR_NO_RAS: u32 = 0;
    const KFD_MEM_ERR_SRAM_ECC: u32 = 1;
    const KFD_MEM_ERR_POISON_CONSUMED: u32 = 2;
    const KFD_MEM_ERR_GPU_HANG: u32 = 3;

    struct CreateEventArgs = "struct kfd_ioctl_create_event_args", AMDKFD_IOC_CREATE_EVENT = WR(KFD, 0x08) {
        event_page_offset: u64,
        event_trigger_data: u32,
        event_type: u32,
        auto_reset: u32,
        node_id: u32,
        event_id: u32,
        event_slot_index: u32,
    }

    struct DestroyEventArgs = "struct kfd_ioctl_destroy_event_args", AMDKFD_IOC_DESTROY_EVENT = W(KFD, 0x09) {
        event_id: u32,
        pad: u32,
    }

    struct SetEventArgs = "struct kfd_ioctl_set_event_args", AMDKFD_IOC_SET_EVENT = W(KFD, 0x0a) {
        event_id: u32,
        pad: u32,
    }

    struct ResetEventArgs = "struct kfd_ioctl_reset_event_args", AMDKFD_IOC_RESET_EVENT = W(KFD, 0x0b) {
        event_id: u32,
        pad: u32,
    }

    struct WaitEventsArgs = "struct kfd_ioctl_wait_events_args", AMDKFD_IOC_WAIT_EVENTS = WR(KFD, 0x0c) {
        events_ptr: u64,
        num_events: u32,
        wait_for_all: u32,
        timeout: u32,
        wait_result: u32,
    }

    struct MemoryExceptionFailure = "struct kfd_memory_exception_failure" {
        not_present as "NotPresent": u32,
        read_only as "ReadOnly": u32,
        no_execute as "NoExecute": u32,
        imprecise: u32,
    }

    struct MemoryExceptionData = "struct kfd_hsa_memory_exception_data" {
        failure: MemoryExceptionFailure,
        va: u64,
        gpu_id: u32,
        error_type as "ErrorType": u32,
    }

    struct HwExceptionData = "struct kfd_hsa_hw_exception_data" {
        reset_type: u32,
        reset_cause: u32,
        memory_lost: u32,
        gpu_id: u32,
    }

    struct EventData = "struct kfd_event_data" {
        /// A union, which the methods read by the event's type.
        payload as "memory_exception_data": [u64; 4],
        kfd_event_data_ext: u64,
        event_id: u32,
        pad: u32,
    }
}

impl EventData {
    /// For a signal event: the age that the waiter last saw, or 0 to wait without ages.
    pub fn last_event_age(&self) -> u64 {
        self.payload[0]
    }

    /// Sets [`last_event_age`](Self::last_event_age).
    pub fn set_last_event_age(&mut self, age: u64) {
        self.payload[0] = age;
    }

    /// For a memory event: the fault.
    pub fn memory_exception_data(&self) -> MemoryExceptionData {
        zerocopy::transmute!(self.payload)
    }

    /// For a hardware exception event: the reset.
    pub fn hw_exception_data(&self) -> HwExceptionData {
        zerocopy::transmute!([self.payload[0], self.payload[1]])
    }

    /// Sets [`hw_exception_data`](Self::hw_exception_data).
    pub fn set_hw_exception_data(&mut self, data: HwExceptionData) {
        [self.payload[0], self.payload[1]] = zerocopy::transmute!(data);
    }
}
