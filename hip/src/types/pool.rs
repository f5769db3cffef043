//! Pools and virtual memory.

use super::hipMemLocation;
use core::ffi::{c_uchar, c_ushort, c_void};

c_types! {
    /// A pool of stream-ordered memory.
    handle hipMemPool_t {}

    /// Memory that has no address.
    handle hipMemGenericAllocationHandle_t {}

    /// What `hipMemPoolGetAttribute` is asked for.
    enum hipMemPoolAttr {
        hipMemPoolReuseFollowEventDependencies = 1,
        hipMemPoolReuseAllowOpportunistic = 2,
        hipMemPoolReuseAllowInternalDependencies = 3,
        hipMemPoolAttrReleaseThreshold = 4,
        hipMemPoolAttrReservedMemCurrent = 5,
        hipMemPoolAttrReservedMemHigh = 6,
        hipMemPoolAttrUsedMemCurrent = 7,
        hipMemPoolAttrUsedMemHigh = 8,
    }

    /// What may be done with memory.
    enum hipMemAccessFlags {
        hipMemAccessFlagsProtNone = 0,
        hipMemAccessFlagsProtRead = 1,
        hipMemAccessFlagsProtReadWrite = 3,
    }

    /// What one device, or the host, may do with memory.
    struct hipMemAccessDesc {
        location: hipMemLocation,
        flags: hipMemAccessFlags,
    }

    /// What a pool or physical memory is made of.
    enum hipMemAllocationType {
        hipMemAllocationTypeInvalid = 0,
        hipMemAllocationTypePinned = 1,
        hipMemAllocationTypeUncached = 0x40000000 since 7,
    }

    /// How memory is passed to another process.
    enum hipMemAllocationHandleType {
        hipMemHandleTypeNone = 0,
        hipMemHandleTypePosixFileDescriptor = 1,
        hipMemHandleTypeWin32 = 2,
        hipMemHandleTypeWin32Kmt = 4,
    }

    /// What `hipMemPoolCreate` makes.
    struct hipMemPoolProps {
        allocType: hipMemAllocationType,
        handleTypes: hipMemAllocationHandleType,
        location: hipMemLocation,
        win32SecurityAttributes: *mut c_void,
        maxSize: usize,
        reserved: [c_uchar; 56],
    }

    /// What `hipMemCreate` makes.
    struct hipMemAllocationProp {
        r#type: hipMemAllocationType,
        requestedHandleType: hipMemAllocationHandleType,
        location: hipMemLocation,
        win32HandleMetaData: *mut c_void,
        allocFlags: AllocationFlags,
    }

    /// What `hipMemGetAllocationGranularity` is asked for.
    enum hipMemAllocationGranularity_flags {
        hipMemAllocationGranularityMinimum = 0,
        hipMemAllocationGranularityRecommended = 1,
    }
}

impl hipMemAllocationHandleType {
    /// The one way in which memory is exported on Linux, or none.
    pub(crate) fn of(is_exportable: bool) -> Self {
        if is_exportable { hipMemHandleTypePosixFileDescriptor } else { hipMemHandleTypeNone }
    }
}

/// The unnamed struct in [`hipMemAllocationProp`]. Its hints change nothing, here or with AMD.
#[derive(Clone, Copy, Debug, PartialEq, Eq, zerocopy::FromZeros)]
#[repr(C)]
pub struct AllocationFlags {
    pub compressionType: c_uchar,
    pub gpuDirectRDMACapable: c_uchar,
    pub usage: c_ushort,
}
