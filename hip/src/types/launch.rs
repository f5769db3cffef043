//! Kernels and their launches.

use super::hipStream_t;
use core::ffi::{c_int, c_uint, c_void};

c_types! {
    /// A loaded code object.
    handle hipModule_t {}

    /// A kernel of a module.
        handle hipFunction_t {}

    struct hipLaunchParams {
        func: *const c_void,
        gridDim: dim3,
        blockDim: dim3,
        args: *const *const c_void,
        sharedMem: usize,
        stream: hipStream_t,
    }

    struct hipFunctionLaunchParams {
        function: hipFunction_t,
        gridDimX: c_uint,
        gridDimY: c_uint,
        gridDimZ: c_uint,
        blockDimX: c_uint,
        blockDimY: c_uint,
        blockDimZ: c_uint,
        sharedMemBytes: c_uint,
        hStream: hipStream_t,
        kernelParams: *const *const c_void,
    }

    flags c_uint {
        hipCooperativeLaunchMultiDeviceNoPreSync = 0x1,
        hipCooperativeLaunchMultiDeviceNoPostSync = 0x2,
    }

    flags c_uint {
        hipOccupancyDisableCachingOverride = 0x1,
    }

    /// The extent of a grid or a block.
    struct dim3 {
        x: u32,
        y: u32,
        z: u32,
    }

    /// What `hipFuncGetAttributes` answers.
    struct hipFuncAttributes {
        binaryVersion: c_int,
        cacheModeCA: c_int,
        constSizeBytes: usize,
        localSizeBytes: usize,
        maxDynamicSharedSizeBytes: c_int,
        maxThreadsPerBlock: c_int,
        numRegs: c_int,
        preferredShmemCarveout: c_int,
        ptxVersion: c_int,
        sharedSizeBytes: usize,
    }

    /// What `hipFuncGetAttribute` is asked for.
    enum hipFunction_attribute {
        HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 0,
        HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES = 1,
        HIP_FUNC_ATTRIBUTE_CONST_SIZE_BYTES = 2,
        HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES = 3,
        HIP_FUNC_ATTRIBUTE_NUM_REGS = 4,
        HIP_FUNC_ATTRIBUTE_PTX_VERSION = 5,
        HIP_FUNC_ATTRIBUTE_BINARY_VERSION = 6,
        HIP_FUNC_ATTRIBUTE_CACHE_MODE_CA = 7,
        HIP_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,
        HIP_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT = 9,
    }

    /// What `hipFuncSetAttribute` sets.
    enum hipFuncAttribute {
        hipFuncAttributeMaxDynamicSharedMemorySize = 8,
        hipFuncAttributePreferredSharedMemoryCarveout = 9,
    }

    // The markers in a launch's `extra` list.
    flags usize {
        HIP_LAUNCH_PARAM_BUFFER_POINTER = 1,
        HIP_LAUNCH_PARAM_BUFFER_SIZE = 2,
        HIP_LAUNCH_PARAM_END = 3,
    }

    // hipExtLaunchKernel
    flags c_uint {
        hipExtAnyOrderLaunch = 0x1,
    }
}
