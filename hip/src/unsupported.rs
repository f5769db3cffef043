//! The functions that are exported so that programs load, but are not implemented.
//!
//! Each fails, and says so the first time. To implement one, write it in `api` and delete its line.

use crate::types::{hipError_t, hipErrorNotSupported};
use crate::{report, thread};
use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicBool, Ordering};

// Under the System V ABI the caller removes the arguments, so these need not declare theirs.
macro_rules! unsupported {
    ($type:ty = $failure:expr; $($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> $type {
            static REPORTED: core::sync::atomic::AtomicBool = core::sync::atomic::AtomicBool::new(false);
            $crate::unsupported::refuse(stringify!($name), &REPORTED);
            $failure
        }
    )*};
}

#[inline(never)]
pub fn refuse(function: &str, reported: &AtomicBool) {
    if !reported.swap(true, Ordering::Relaxed) {
        report(format_args!("{function} is not implemented"));
    }
    thread::record(hipErrorNotSupported);
}

/// hiprtc.h has no code for a missing feature.
const HIPRTC_ERROR_INTERNAL_ERROR: c_int = 11;

unsupported! {
    () = ();
    __hipGetPCH
    hipRegisterTracerCallback
}

unsupported! {
    *const c_void = core::ptr::null();
    hiprtcGetErrorString
}

unsupported! {
    c_int = HIPRTC_ERROR_INTERNAL_ERROR;
    hiprtcAddNameExpression
    hiprtcCompileProgram
    hiprtcCreateProgram
    hiprtcDestroyProgram
    hiprtcGetBitcode
    hiprtcGetBitcodeSize
    hiprtcGetCode
    hiprtcGetCodeSize
    hiprtcGetLoweredName
    hiprtcGetProgramLog
    hiprtcGetProgramLogSize
    hiprtcLinkAddData
    hiprtcLinkAddFile
    hiprtcLinkComplete
    hiprtcLinkCreate
    hiprtcLinkDestroy
    hiprtcVersion
}

unsupported! {
    hipError_t = hipErrorNotSupported;
    hipCtxDisablePeerAccess
    hipCtxEnablePeerAccess
    hipCtxGetApiVersion
    hipDestroyExternalSemaphore
    hipDeviceDisablePeerAccess
    hipDeviceEnablePeerAccess
    hipDeviceGetP2PAttribute
    hipDrvPointerGetAttributes
    hipExtGetLinkTypeAndHopCount
    hipGLGetDevices
    hipGetDriverEntryPoint
    hipGetDriverEntryPoint_spt
    hipGetProcAddress
    hipGraphAddExternalSemaphoresSignalNode
    hipGraphAddExternalSemaphoresWaitNode
    hipGraphExecExternalSemaphoresSignalNodeSetParams
    hipGraphExecExternalSemaphoresWaitNodeSetParams
    hipGraphExternalSemaphoresSignalNodeGetParams
    hipGraphExternalSemaphoresSignalNodeSetParams
    hipGraphExternalSemaphoresWaitNodeGetParams
    hipGraphExternalSemaphoresWaitNodeSetParams
    hipGraphicsGLRegisterBuffer
    hipGraphicsGLRegisterImage
    hipGraphicsMapResources
    hipGraphicsResourceGetMappedPointer
    hipGraphicsSubResourceGetMappedArray
    hipGraphicsUnmapResources
    hipGraphicsUnregisterResource
    hipImportExternalSemaphore
    hipLinkAddData
    hipLinkAddFile
    hipLinkComplete
    hipLinkCreate
    hipLinkDestroy
    hipMalloc3D
    hipMallocManaged
    hipMallocPitch
    hipMemAdvise
    hipMemAdvise_v2
    hipMemAllocPitch
    hipMemMapArrayAsync
    hipMemPrefetchAsync
    hipMemPrefetchAsync_v2
    hipMemRangeGetAttribute
    hipMemRangeGetAttributes
    hipPointerGetAttribute
    hipPointerSetAttribute
    hipProfilerStart
    hipProfilerStop
    hipSignalExternalSemaphoresAsync
    hipStreamAttachMemAsync
    hipStreamCopyAttributes
    hipStreamGetAttribute
    hipStreamSetAttribute
    hipWaitExternalSemaphoresAsync
}
