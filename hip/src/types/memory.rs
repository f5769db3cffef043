//! Allocations and copies.

use core::ffi::{c_int, c_uint, c_void};

c_types! {
    /// The direction of a copy.
    enum hipMemcpyKind {
        hipMemcpyHostToHost = 0,
        hipMemcpyHostToDevice = 1,
        hipMemcpyDeviceToHost = 2,
        hipMemcpyDeviceToDevice = 3,
        hipMemcpyDefault = 4,
        hipMemcpyDeviceToDeviceNoCU = 1024,
    }

    /// Where an allocation lives.
    enum hipMemoryType {
        hipMemoryTypeUnregistered = 0,
        hipMemoryTypeHost = 1,
        hipMemoryTypeDevice = 2,
        hipMemoryTypeManaged = 3,
        hipMemoryTypeArray = 10,
        hipMemoryTypeUnified = 11,
    }

    /// What `hipPointerGetAttributes` answers.
    struct hipPointerAttribute_t {
        r#type: hipMemoryType,
        device: c_int,
        devicePointer: *mut c_void,
        hostPointer: *mut c_void,
        isManaged: c_int,
        allocationFlags: c_uint,
    }

    /// What `hipPointerGetAttribute` is asked for.
    enum hipPointer_attribute {
        HIP_POINTER_ATTRIBUTE_CONTEXT = 1,
        HIP_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
        HIP_POINTER_ATTRIBUTE_DEVICE_POINTER = 3,
        HIP_POINTER_ATTRIBUTE_HOST_POINTER = 4,
        HIP_POINTER_ATTRIBUTE_P2P_TOKENS = 5,
        HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS = 6,
        HIP_POINTER_ATTRIBUTE_BUFFER_ID = 7,
        HIP_POINTER_ATTRIBUTE_IS_MANAGED = 8,
        HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
        HIP_POINTER_ATTRIBUTE_IS_LEGACY_HIP_IPC_CAPABLE = 10,
        HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11,
        HIP_POINTER_ATTRIBUTE_RANGE_SIZE = 12,
        HIP_POINTER_ATTRIBUTE_MAPPED = 13,
        HIP_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES = 14,
        HIP_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE = 15,
        HIP_POINTER_ATTRIBUTE_ACCESS_FLAGS = 16,
        HIP_POINTER_ATTRIBUTE_MEMPOOL_HANDLE = 17,
    }

    /// A size in up to three dimensions.
    struct hipExtent {
        width: usize,
        height: usize,
        depth: usize,
    }

    /// A place in up to three dimensions.
    struct hipPos {
        x: usize,
        y: usize,
        z: usize,
    }

    /// Memory that holds rows, `pitch` bytes apart, and slices of `ysize` rows.
    struct hipPitchedPtr {
        ptr: *mut c_void,
        pitch: usize,
        xsize: usize,
        ysize: usize,
    }

    /// What the id of a [`hipMemLocation`] counts.
    enum hipMemLocationType {
        hipMemLocationTypeInvalid = 0,
        hipMemLocationTypeDevice = 1,
        hipMemLocationTypeHost = 2 since 7,
        hipMemLocationTypeHostNuma = 3 since 7,
        hipMemLocationTypeHostNumaCurrent = 4 since 7,
    }

    /// A device, or the host.
    struct hipMemLocation {
        r#type: hipMemLocationType,
        id: c_int,
    }

    /// What `hipMemAdvise` is told.
    enum hipMemoryAdvise {
        hipMemAdviseSetReadMostly = 1,
        hipMemAdviseUnsetReadMostly = 2,
        hipMemAdviseSetPreferredLocation = 3,
        hipMemAdviseUnsetPreferredLocation = 4,
        hipMemAdviseSetAccessedBy = 5,
        hipMemAdviseUnsetAccessedBy = 6,
        hipMemAdviseSetCoarseGrain = 100,
        hipMemAdviseUnsetCoarseGrain = 101,
    }

    /// What `hipMemRangeGetAttribute` is asked for.
    enum hipMemRangeAttribute {
        hipMemRangeAttributeReadMostly = 1,
        hipMemRangeAttributePreferredLocation = 2,
        hipMemRangeAttributeAccessedBy = 3,
        hipMemRangeAttributeLastPrefetchLocation = 4,
        hipMemRangeAttributeCoherencyMode = 100,
    }

    /// When a range is coherent.
    enum hipMemRangeCoherencyMode {
        hipMemRangeCoherencyModeFineGrain = 0,
        hipMemRangeCoherencyModeCoarseGrain = 1,
        hipMemRangeCoherencyModeIndeterminate = 2,
    }

    /// What `hipDeviceGetP2PAttribute` is asked for.
    enum hipDeviceP2PAttr {
        hipDevP2PAttrPerformanceRank = 0,
        hipDevP2PAttrAccessSupported = 1,
        hipDevP2PAttrNativeAtomicSupported = 2,
        hipDevP2PAttrHipArrayAccessSupported = 3,
    }

    // hipMallocManaged
    flags c_uint {
        hipMemAttachGlobal = 0x1,
        hipMemAttachHost = 0x2,
        hipMemAttachSingle = 0x4,
    }

    /// The kind of number in a channel.
    enum hipChannelFormatKind {
        hipChannelFormatKindSigned = 0,
        hipChannelFormatKindUnsigned = 1,
        hipChannelFormatKindFloat = 2,
        hipChannelFormatKindNone = 3,
    }

    /// The bits in each channel of an array's element.
    struct hipChannelFormatDesc {
        x: c_int,
        y: c_int,
        z: c_int,
        w: c_int,
        f: hipChannelFormatKind,
    }

    // hipHostMalloc
    flags c_uint {
        hipHostMallocDefault = 0x0,
        hipHostMallocPortable = 0x1,
        hipHostMallocMapped = 0x2,
        hipHostMallocWriteCombined = 0x4,
        hipHostMallocUncached = 0x10000000 since 7,
        hipHostMallocNumaUser = 0x20000000,
        hipHostMallocCoherent = 0x40000000,
        hipHostMallocNonCoherent = 0x80000000,
    }

    // hipExtMallocWithFlags
    flags c_uint {
        hipDeviceMallocDefault = 0x0,
        hipDeviceMallocFinegrained = 0x1,
        hipMallocSignalMemory = 0x2,
        hipDeviceMallocUncached = 0x3,
        hipDeviceMallocContiguous = 0x4,
    }

    // hipHostRegister
    flags c_uint {
        hipHostRegisterDefault = 0x0,
        hipHostRegisterPortable = 0x1,
        hipHostRegisterMapped = 0x2,
        hipHostRegisterIoMemory = 0x4,
        hipHostRegisterReadOnly = 0x8,
        hipExtHostRegisterCoarseGrained = 0x8,
        hipExtHostRegisterUncached = 0x80000000 since 7,
    }
}

/// The ordinal that stands for the host.
pub const hipCpuDeviceId: c_int = -1;
/// The ordinal that stands for no device.
pub const hipInvalidDeviceId: c_int = -2;

impl hipChannelFormatDesc {
    /// No channels at all.
    pub const NONE: Self = Self { x: 0, y: 0, z: 0, w: 0, f: hipChannelFormatKindNone };
}
