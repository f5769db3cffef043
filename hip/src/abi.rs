//! All that differs between libamdhip64.so.6 and .so.7, beside their lists of symbols.
//!
//! The code is compiled once. The link of each library chooses its row.

use crate::dispatch;
use crate::types::*;
use core::ffi::c_int;

/// The behaviours and layouts of one major version of HIP.
#[derive(Debug)]
pub struct Abi {
    /// `HIP_VERSION` of the release that we follow, from its hip_version.h.
    pub version: c_int,
    /// Whether `hipGetLastError` gives the last failure, rather than the last call's result.
    pub failures_outlast_successes: bool,
    /// The error from loading a bundle that holds no code for the device.
    pub no_code_for_device: hipError_t,
    /// The error from `hipLaunchKernel` for too large a block.
    pub oversized_block: hipError_t,
    /// The error for a handle that is no stream. AMD's HIP 7 seldom checks, and its header names this.
    pub bad_stream: hipError_t,
    /// Whether the launches of a multi-device list may differ in grid, block and shared memory.
    pub unequal_launch_lists: bool,
    /// Whether a kernel with no arguments refuses an `extra` buffer that is not empty.
    pub refuses_needless_arguments: bool,
    /// Whether `hipPointerGetAttribute` can name a pointer's context.
    pub pointers_have_contexts: bool,
    /// Whether the driver's calls for fill nodes take `HIP_MEMSET_NODE_PARAMS` (B50).
    pub has_driver_fill_type: bool,
    /// Whether a texture may be empty, and a bad one has assorted codes rather than
    /// `hipErrorInvalidValue`.
    pub textures_follow_cuda: bool,
    /// The size of its dispatch table, and what tracers know of its functions.
    pub dispatch: dispatch::Version,
}

/// HIP 6.4.3.
pub static HIP_6: Abi = Abi {
    version: 60_443_484,
    failures_outlast_successes: false,
    no_code_for_device: hipErrorNoBinaryForGpu,
    oversized_block: hipErrorInvalidValue,
    bad_stream: hipErrorContextIsDestroyed,
    unequal_launch_lists: true,
    refuses_needless_arguments: false,
    pointers_have_contexts: false,
    has_driver_fill_type: true,
    textures_follow_cuda: false,
    dispatch: dispatch::HIP_6,
};

/// HIP 7.2.4.
pub static HIP_7: Abi = Abi {
    version: 70_253_211,
    failures_outlast_successes: true,
    no_code_for_device: hipErrorInvalidImage,
    oversized_block: hipErrorInvalidConfiguration,
    bad_stream: hipErrorInvalidHandle,
    unequal_launch_lists: false,
    refuses_needless_arguments: true,
    pointers_have_contexts: true,
    has_driver_fill_type: false,
    textures_follow_cuda: true,
    dispatch: dispatch::HIP_7,
};

impl Abi {
    /// The version that this library was linked as. The static library is HIP 7.
    pub fn current() -> &'static Self {
        if bellpull_hip_major == 6 { &HIP_6 } else { &HIP_7 }
    }

    /// The number in its soname.
    pub fn major(&self) -> c_int {
        self.version / 10_000_000
    }
}

// The link of .so.6 passes `--defsym=bellpull_hip_major=bellpull_hip_major_6`. The words are
// defined in assembly so that the compiler cannot fold in the default.
core::arch::global_asm!(
    ".pushsection .rodata.bellpull_hip_major, \"a\"",
    ".balign 4",
    ".weak bellpull_hip_major, bellpull_hip_major_6",
    "bellpull_hip_major: .long 7",
    "bellpull_hip_major_6: .long 6",
    ".popsection",
);

unsafe extern "C" {
    safe static bellpull_hip_major: u32;
}
