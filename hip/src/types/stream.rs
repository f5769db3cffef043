//! Streams and events.

use core::ffi::c_uint;

c_types! {
    /// A stream. Null is the device's default stream.
    handle hipStream_t {
        hipStreamLegacy = 1,
        hipStreamPerThread = 2,
    }

    /// An event.
    handle hipEvent_t {}

    // hipStreamCreateWithFlags
    flags c_uint {
        hipStreamDefault = 0x0,
        hipStreamNonBlocking = 0x1,
    }

    // The values of `hipSynchronizationPolicy`, a type that HIP 6 lacks.
    flags c_uint {
        hipSyncPolicyAuto = 1 since 7,
        hipSyncPolicySpin = 2 since 7,
        hipSyncPolicyYield = 3 since 7,
        hipSyncPolicyBlockingSync = 4 since 7,
    }

    // hipStreamWaitValue32
    flags c_uint {
        hipStreamWaitValueGte = 0x0,
        hipStreamWaitValueEq = 0x1,
        hipStreamWaitValueAnd = 0x2,
        hipStreamWaitValueNor = 0x3,
    }

    enum hipStreamBatchMemOpType {
        hipStreamMemOpWaitValue32 = 0x1,
        hipStreamMemOpWriteValue32 = 0x2,
        hipStreamMemOpFlushRemoteWrites = 0x3,
        hipStreamMemOpWaitValue64 = 0x4,
        hipStreamMemOpWriteValue64 = 0x5,
        hipStreamMemOpBarrier = 0x6,
    }

    // hipEventCreateWithFlags
    flags c_uint {
        hipEventDefault = 0x0,
        hipEventBlockingSync = 0x1,
        hipEventDisableTiming = 0x2,
        hipEventInterprocess = 0x4,
        hipEventDisableSystemFence = 0x20000000,
        hipEventReleaseToDevice = 0x40000000,
        hipEventReleaseToSystem = 0x80000000,
    }

    // hipEventRecordWithFlags and hipStreamWaitEvent
    flags c_uint {
        hipEventRecordDefault = 0x0,
        hipEventRecordExternal = 0x1,
        hipEventWaitDefault = 0x0,
        hipEventWaitExternal = 0x1,
    }
}
