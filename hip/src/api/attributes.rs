//! A device's properties, one at a time.

use super::properties::properties;
use crate::{Out, Result, process::device, types::*};
use core::ffi::c_int;
use rt_core::Device;

/// Sizes that do not fit are given as the largest that does.
fn saturate(value: impl TryInto<c_int>) -> c_int {
    value.try_into().unwrap_or(c_int::MAX)
}

fn value_of(attribute: hipDeviceAttribute_t, device: &Device) -> Result<c_int> {
    let (all, gpu) = (properties(device)?, device.properties()?);
    macro_rules! fields {
        ($($attribute:ident => $field:ident $([$index:literal])?,)* _ => $other:expr) => {
            match attribute {
                $($attribute => saturate(all.$field $([$index])?),)*
                _ => $other,
            }
        };
    }
    Ok(fields! {
        hipDeviceAttributeEccEnabled => ECCEnabled,
        hipDeviceAttributeAccessPolicyMaxWindowSize => accessPolicyMaxWindowSize,
        hipDeviceAttributeAsyncEngineCount => asyncEngineCount,
        hipDeviceAttributeCanMapHostMemory => canMapHostMemory,
        hipDeviceAttributeCanUseHostPointerForRegisteredMem => canUseHostPointerForRegisteredMem,
        hipDeviceAttributeClockRate => clockRate,
        hipDeviceAttributeComputeMode => computeMode,
        hipDeviceAttributeComputePreemptionSupported => computePreemptionSupported,
        hipDeviceAttributeConcurrentKernels => concurrentKernels,
        hipDeviceAttributeConcurrentManagedAccess => concurrentManagedAccess,
        hipDeviceAttributeCooperativeLaunch => cooperativeLaunch,
        hipDeviceAttributeCooperativeMultiDeviceLaunch => cooperativeMultiDeviceLaunch,
        hipDeviceAttributeDeviceOverlap => deviceOverlap,
        hipDeviceAttributeDirectManagedMemAccessFromHost => directManagedMemAccessFromHost,
        hipDeviceAttributeGlobalL1CacheSupported => globalL1CacheSupported,
        hipDeviceAttributeHostNativeAtomicSupported => hostNativeAtomicSupported,
        hipDeviceAttributeIntegrated => integrated,
        hipDeviceAttributeIsMultiGpuBoard => isMultiGpuBoard,
        hipDeviceAttributeKernelExecTimeout => kernelExecTimeoutEnabled,
        hipDeviceAttributeL2CacheSize => l2CacheSize,
        hipDeviceAttributeLocalL1CacheSupported => localL1CacheSupported,
        hipDeviceAttributeLuidDeviceNodeMask => luidDeviceNodeMask,
        hipDeviceAttributeComputeCapabilityMajor => major,
        hipDeviceAttributeManagedMemory => managedMemory,
        hipDeviceAttributeMaxBlocksPerMultiProcessor => maxBlocksPerMultiProcessor,
        hipDeviceAttributeMaxBlockDimX => maxThreadsDim[0],
        hipDeviceAttributeMaxBlockDimY => maxThreadsDim[1],
        hipDeviceAttributeMaxBlockDimZ => maxThreadsDim[2],
        hipDeviceAttributeMaxGridDimX => maxGridSize[0],
        hipDeviceAttributeMaxGridDimY => maxGridSize[1],
        hipDeviceAttributeMaxGridDimZ => maxGridSize[2],
        hipDeviceAttributeMaxSurface1D => maxSurface1D,
        hipDeviceAttributeMaxSurface1DLayered => maxSurface1DLayered[0],
        hipDeviceAttributeMaxSurface2D => maxSurface2D[0],
        hipDeviceAttributeMaxSurface2DLayered => maxSurface2DLayered[0],
        hipDeviceAttributeMaxSurface3D => maxSurface3D[0],
        hipDeviceAttributeMaxSurfaceCubemap => maxSurfaceCubemap,
        hipDeviceAttributeMaxSurfaceCubemapLayered => maxSurfaceCubemapLayered[0],
        hipDeviceAttributeMaxTexture1DWidth => maxTexture1D,
        hipDeviceAttributeMaxTexture1DLayered => maxTexture1DLayered[0],
        hipDeviceAttributeMaxTexture1DLinear => maxTexture1DLinear,
        hipDeviceAttributeMaxTexture1DMipmap => maxTexture1DMipmap,
        hipDeviceAttributeMaxTexture2DWidth => maxTexture2D[0],
        hipDeviceAttributeMaxTexture2DHeight => maxTexture2D[1],
        hipDeviceAttributeMaxTexture2DGather => maxTexture2DGather[0],
        hipDeviceAttributeMaxTexture2DLayered => maxTexture2DLayered[0],
        hipDeviceAttributeMaxTexture2DLinear => maxTexture2DLinear[0],
        hipDeviceAttributeMaxTexture2DMipmap => maxTexture2DMipmap[0],
        hipDeviceAttributeMaxTexture3DWidth => maxTexture3D[0],
        hipDeviceAttributeMaxTexture3DHeight => maxTexture3D[1],
        hipDeviceAttributeMaxTexture3DDepth => maxTexture3D[2],
        hipDeviceAttributeMaxTexture3DAlt => maxTexture3DAlt[0],
        hipDeviceAttributeMaxTextureCubemap => maxTextureCubemap,
        hipDeviceAttributeMaxTextureCubemapLayered => maxTextureCubemapLayered[0],
        hipDeviceAttributeMaxThreadsDim => maxThreadsDim[0],
        hipDeviceAttributeMaxThreadsPerBlock => maxThreadsPerBlock,
        hipDeviceAttributeMaxThreadsPerMultiProcessor => maxThreadsPerMultiProcessor,
        hipDeviceAttributeMaxPitch => memPitch,
        hipDeviceAttributeMemoryBusWidth => memoryBusWidth,
        hipDeviceAttributeMemoryClockRate => memoryClockRate,
        hipDeviceAttributeComputeCapabilityMinor => minor,
        hipDeviceAttributeMultiGpuBoardGroupID => multiGpuBoardGroupID,
        hipDeviceAttributeMultiprocessorCount => multiProcessorCount,
        hipDeviceAttributePageableMemoryAccess => pageableMemoryAccess,
        hipDeviceAttributePageableMemoryAccessUsesHostPageTables => pageableMemoryAccessUsesHostPageTables,
        hipDeviceAttributePciBusId => pciBusID,
        hipDeviceAttributePciDeviceId => pciDeviceID,
        hipDeviceAttributePciDomainID => pciDomainID,
        hipDeviceAttributePersistingL2CacheMaxSize => persistingL2CacheMaxSize,
        hipDeviceAttributeMaxRegistersPerBlock => regsPerBlock,
        hipDeviceAttributeMaxRegistersPerMultiprocessor => regsPerMultiprocessor,
        hipDeviceAttributeReservedSharedMemPerBlock => reservedSharedMemPerBlock,
        hipDeviceAttributeMaxSharedMemoryPerBlock => sharedMemPerBlock,
        hipDeviceAttributeSharedMemPerBlockOptin => sharedMemPerBlockOptin,
        hipDeviceAttributeSharedMemPerMultiprocessor => sharedMemPerMultiprocessor,
        hipDeviceAttributeSingleToDoublePrecisionPerfRatio => singleToDoublePrecisionPerfRatio,
        hipDeviceAttributeStreamPrioritiesSupported => streamPrioritiesSupported,
        hipDeviceAttributeSurfaceAlignment => surfaceAlignment,
        hipDeviceAttributeTccDriver => tccDriver,
        hipDeviceAttributeTextureAlignment => textureAlignment,
        hipDeviceAttributeTexturePitchAlignment => texturePitchAlignment,
        hipDeviceAttributeTotalConstantMemory => totalConstMem,
        hipDeviceAttributeTotalGlobalMem => totalGlobalMem,
        hipDeviceAttributeUnifiedAddressing => unifiedAddressing,
        hipDeviceAttributeWarpSize => warpSize,
        hipDeviceAttributeMemoryPoolsSupported => memoryPoolsSupported,
        hipDeviceAttributeHostRegisterSupported => hostRegisterSupported,
        hipDeviceAttributeMemoryPoolSupportedHandleTypes => memoryPoolSupportedHandleTypes,
        hipDeviceAttributeClockInstructionRate => clockInstructionRate,
        hipDeviceAttributeMaxSharedMemoryPerMultiprocessor => maxSharedMemoryPerMultiProcessor,
        hipDeviceAttributeCooperativeMultiDeviceUnmatchedFunc => cooperativeMultiDeviceUnmatchedFunc,
        hipDeviceAttributeCooperativeMultiDeviceUnmatchedGridDim => cooperativeMultiDeviceUnmatchedGridDim,
        hipDeviceAttributeCooperativeMultiDeviceUnmatchedBlockDim => cooperativeMultiDeviceUnmatchedBlockDim,
        hipDeviceAttributeCooperativeMultiDeviceUnmatchedSharedMem => cooperativeMultiDeviceUnmatchedSharedMem,
        hipDeviceAttributeIsLargeBar => isLargeBar,
        hipDeviceAttributeAsicRevision => asicRevision,
        _ => match attribute {
            hipDeviceAttributeWallClockRate => saturate(gpu.wall_clock_khz),
            hipDeviceAttributePhysicalMultiProcessorCount => all.multiProcessorCount,
            hipDeviceAttributeNumberOfXccs => saturate(device.node().num_xcc),
            hipDeviceAttributePciChipId => saturate(device.node().device_id),
            hipDeviceAttributeMaxAvailableVgprsPerThread => if all.major == 9 { 512 } else { 256 },
            hipDeviceAttributeImageSupport => device.texture_limits().is_ok().into(),
            hipDeviceAttributeCanUseStreamWaitValue => 1,
            hipDeviceAttributeVirtualMemoryManagementSupported => device.runtime().has_virtual_memory().into(),
            hipDeviceAttributeFineGrainSupport => all.isLargeBar,
            _ => return Err(hipErrorInvalidValue.because(format_args!("attribute {} is not one that a device has", attribute.0))),
        }
    })
}

export!(
    /// One of a device's properties.
    fn hipDeviceGetAttribute(
        value: Out<c_int>,
        attribute: hipDeviceAttribute_t,
        ordinal: c_int,
    ) -> Result {
        value.required()?.write(value_of(attribute, device(ordinal)?)?);
        Ok(())
    }
);
