//! The functions that are exported so that programs load, but are not implemented.
//!
//! Each fails, and says so the first time. To implement one, write it in `api` and delete its line.
//! The comment above each group is its reason in docs/compatibility.md.

use crate::types::{hipError_t, hipErrorNotSupported};
use crate::{report, thread};
use core::sync::atomic::{AtomicBool, Ordering};

// Under the System V ABI the caller removes the arguments, so these need not declare theirs.
macro_rules! unsupported {
    ($type:ty = $failure:expr; $($name:ident)*) => {$(
        #[unsafe(export_name = concat!("bellpull_", stringify!($name)))]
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

unsupported! {
    () = ();
    // It gives a precompiled header for AMD's compiler.
    __hipGetPCH
}

unsupported! {
    hipError_t = hipErrorNotSupported;
    // AMD's dispatch table has a slot for it, and its library no symbol.
    hipExtHostAlloc
    hipExternalMemoryGetMappedMipmappedArray
    // It needs OpenGL.
    hipGLGetDevices
    hipGraphicsGLRegisterBuffer
    hipGraphicsGLRegisterImage
    hipGraphicsMapResources
    hipGraphicsResourceGetMappedPointer
    hipGraphicsSubResourceGetMappedArray
    hipGraphicsUnmapResources
    hipGraphicsUnregisterResource
    // AMD's runtime refuses it too.
    hipMemMapArrayAsync
}
