//! Sharing between processes.

use core::ffi::{c_uint, c_ulonglong};

c_types! {
    struct hipIpcMemHandle_t {
        reserved: [u8; 64],
    }

    struct hipIpcEventHandle_t {
        reserved: [u8; 64],
    }

    struct hipMemPoolPtrExportData {
        reserved: [u8; 64],
    }

    handle hipExternalMemory_t {}

    enum hipExternalMemoryHandleType {
        hipExternalMemoryHandleTypeOpaqueFd = 1,
        hipExternalMemoryHandleTypeOpaqueWin32 = 2,
        hipExternalMemoryHandleTypeOpaqueWin32Kmt = 3,
        hipExternalMemoryHandleTypeD3D12Heap = 4,
        hipExternalMemoryHandleTypeD3D12Resource = 5,
        hipExternalMemoryHandleTypeD3D11Resource = 6,
        hipExternalMemoryHandleTypeD3D11ResourceKmt = 7,
        hipExternalMemoryHandleTypeNvSciBuf = 8,
    }

    /// `handle` is a union, which starts with a descriptor.
    struct hipExternalMemoryHandleDesc {
        r#type: hipExternalMemoryHandleType,
        handle: [usize; 2],
        size: c_ulonglong,
        flags: c_uint,
        reserved: [c_uint; 16],
    }

    struct hipExternalMemoryBufferDesc {
        offset: c_ulonglong,
        size: c_ulonglong,
        flags: c_uint,
        reserved: [c_uint; 16],
    }

    handle hipExternalSemaphore_t {}

    /// The kinds that Linux has.
    enum hipExternalSemaphoreHandleType {
        hipExternalSemaphoreHandleTypeOpaqueFd = 1,
        hipExternalSemaphoreHandleTypeTimelineSemaphoreFd = 9,
    }

    /// `handle` is a union, which starts with a descriptor.
    struct hipExternalSemaphoreHandleDesc {
        r#type: hipExternalSemaphoreHandleType,
        handle: [usize; 2],
        flags: c_uint,
        reserved: [c_uint; 16],
    }

    /// `params` starts with the value.
    struct hipExternalSemaphoreSignalParams {
        params: [u64; 9],
        flags: c_uint,
        reserved: [c_uint; 16],
    }

    /// It has the layout of a signal's, which stands for both.
    struct hipExternalSemaphoreWaitParams {
        params: [u64; 9],
        flags: c_uint,
        reserved: [c_uint; 16],
    }

    struct hipExternalSemaphoreSignalNodeParams {
        extSemArray: *const hipExternalSemaphore_t,
        paramsArray: *const hipExternalSemaphoreSignalParams,
        numExtSems: c_uint,
    }

    flags c_uint {
        hipIpcMemLazyEnablePeerAccess = 1,
        hipExternalMemoryDedicated = 1,
        hipMemRangeHandleTypeDmaBufFd = 1 since 7,
        hipMemRangeFlagDmaBufMappingTypePcie = 1 since 7,
    }
}
