//! Graphs and stream capture.

use super::{
    dim3, hipCtx_t, hipEvent_t, hipMemAccessDesc, hipMemPoolProps, hipMemcpy3DParms,
    hipMemsetParams, hipStream_t,
};
use core::ffi::{c_int, c_uint, c_void};

pub type hipHostFn_t = Option<unsafe extern "C" fn(*mut c_void)>;

c_types! {
    /// A graph that can be edited.
    handle hipGraph_t {}

    /// A node of one graph.
    handle hipGraphNode_t {}

    /// A graph that has been compiled.
    handle hipGraphExec_t {}

    /// Something of the program's that graphs keep alive.
    handle hipUserObject_t {}

    enum hipGraphNodeType {
        hipGraphNodeTypeKernel = 0,
        hipGraphNodeTypeMemcpy = 1,
        hipGraphNodeTypeMemset = 2,
        hipGraphNodeTypeHost = 3,
        hipGraphNodeTypeGraph = 4,
        hipGraphNodeTypeEmpty = 5,
        hipGraphNodeTypeWaitEvent = 6,
        hipGraphNodeTypeEventRecord = 7,
        hipGraphNodeTypeExtSemaphoreSignal = 8,
        hipGraphNodeTypeExtSemaphoreWait = 9,
        hipGraphNodeTypeMemAlloc = 10,
        hipGraphNodeTypeMemFree = 11,
        hipGraphNodeTypeBatchMemOp = 14,
    }

    struct hipKernelNodeParams {
        blockDim: dim3,
        extra: *const *const c_void,
        func: *const c_void,
        gridDim: dim3,
        kernelParams: *const *const c_void,
        sharedMemBytes: c_uint,
    }

    struct hipMemAllocNodeParams {
        poolProps: hipMemPoolProps,
        accessDescs: *const hipMemAccessDesc,
        accessDescCount: usize,
        bytesize: usize,
        dptr: *mut c_void,
    }

    struct hipMemcpyNodeParams {
        flags: c_int,
        reserved: [c_int; 3],
        copyParams: hipMemcpy3DParms,
    }

    struct hipBatchMemOpNodeParams {
        ctx: hipCtx_t,
        count: c_uint,
        paramArray: *const c_void,
        flags: c_uint,
    }

    /// The attributes that a kernel node or a stream has.
    enum hipLaunchAttributeID {
        hipLaunchAttributeAccessPolicyWindow = 1,
        hipLaunchAttributeCooperative = 2,
        hipLaunchAttributeSynchronizationPolicy = 3 since 7,
        hipLaunchAttributePriority = 8,
    }

    enum hipAccessProperty {
        hipAccessPropertyNormal = 0,
        hipAccessPropertyStreaming = 1,
        hipAccessPropertyPersisting = 2,
    }

    // Its `hitRatio` holds the bits of a float.
    struct hipAccessPolicyWindow {
        base_ptr: usize,
        hitProp: hipAccessProperty,
        hitRatio: u32,
        missProp: hipAccessProperty,
        num_bytes: usize,
    }

    flags u64 {
        hipGraphInstantiateFlagAutoFreeOnLaunch = 1,
        hipGraphInstantiateFlagUpload = 2,
        hipGraphInstantiateFlagDeviceLaunch = 4,
        hipGraphInstantiateFlagUseNodePriority = 8,
    }

    enum hipGraphInstantiateResult {
        hipGraphInstantiateSuccess = 0,
        hipGraphInstantiateError = 1,
    }

    struct hipGraphInstantiateParams {
        errNode_out: hipGraphNode_t,
        flags: u64,
        result_out: hipGraphInstantiateResult,
        uploadStream: hipStream_t,
    }

    enum hipGraphExecUpdateResult {
        hipGraphExecUpdateSuccess = 0,
        hipGraphExecUpdateError = 1,
        hipGraphExecUpdateErrorTopologyChanged = 2,
        hipGraphExecUpdateErrorNodeTypeChanged = 3,
        hipGraphExecUpdateErrorParametersChanged = 5,
        hipGraphExecUpdateErrorUnsupportedFunctionChange = 7,
    }

    enum hipGraphMemAttributeType {
        hipGraphMemAttrUsedMemCurrent = 0,
        hipGraphMemAttrUsedMemHigh = 1,
        hipGraphMemAttrReservedMemCurrent = 2,
        hipGraphMemAttrReservedMemHigh = 3,
    }

    // hipUserObjectCreate and hipGraphRetainUserObject
    flags c_uint {
        hipUserObjectNoDestructorSync = 0x1,
        hipGraphUserObjectMove = 0x1,
    }

    flags c_uint {
        hipGraphDebugDotFlagsVerbose = 0x1,
        hipGraphDebugDotFlagsKernelNodeParams = 0x4,
        hipGraphDebugDotFlagsMemcpyNodeParams = 0x8,
        hipGraphDebugDotFlagsMemsetNodeParams = 0x10,
        hipGraphDebugDotFlagsHostNodeParams = 0x20,
        hipGraphDebugDotFlagsEventNodeParams = 0x40,
        hipGraphDebugDotFlagsKernelNodeAttributes = 0x200,
        hipGraphDebugDotFlagsHandles = 0x400,
    }

    enum hipStreamCaptureMode {
        hipStreamCaptureModeGlobal = 0,
        hipStreamCaptureModeThreadLocal = 1,
        hipStreamCaptureModeRelaxed = 2,
    }

    enum hipStreamCaptureStatus {
        hipStreamCaptureStatusNone = 0,
        hipStreamCaptureStatusActive = 1,
        hipStreamCaptureStatusInvalidated = 2,
    }

    // hipStreamUpdateCaptureDependencies
    flags c_uint {
        hipStreamAddCaptureDependencies = 0,
        hipStreamSetCaptureDependencies = 1,
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct hipHostNodeParams {
    pub r#fn: hipHostFn_t,
    pub userData: *mut c_void,
}

/// The parameters of any node. Its type says which member of the union is set.
#[repr(C)]
pub struct hipGraphNodeParams {
    pub r#type: hipGraphNodeType,
    reserved: [c_int; 3],
    pub of: AnyNodeParams,
}

#[repr(C)]
pub union AnyNodeParams {
    pub kernel: hipKernelNodeParams,
    pub memcpy: hipMemcpyNodeParams,
    pub memset: hipMemsetParams,
    pub host: hipHostNodeParams,
    pub graph: hipGraph_t,
    pub event: hipEvent_t,
    pub alloc: hipMemAllocNodeParams,
    pub free: *mut c_void,
    pub semaphores: super::hipExternalSemaphoreSignalNodeParams,
}

/// Only the start of `hipLaunchAttributeValue`, whose size differs between HIP 6 and 7.
#[repr(C)]
pub union hipKernelNodeAttrValue {
    pub accessPolicyWindow: hipAccessPolicyWindow,
    pub number: c_int,
}

#[test]
#[ignore = "needs clang and AMD's headers"]
fn unions_match_amds_headers() {
    use core::mem::offset_of;
    let mut claims = super::mirror::Claims::default();
    claims.layout::<hipHostNodeParams>("hipHostNodeParams");
    claims.field::<usize>("hipHostNodeParams", "userData", offset_of!(hipHostNodeParams, userData));
    let offset = offset_of!(hipGraphNodeParams, of);
    claims.field::<hipMemAllocNodeParams>("hipGraphNodeParams", "alloc", offset);
    claims.field::<hipMemcpyNodeParams>("hipGraphNodeParams", "memcpy", offset);
    claims.check();
}
