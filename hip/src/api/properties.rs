//! A device's properties, in each form that HIP gives them. What the runtime lacks reads as zero.

use super::launch::MAX_GRID;
use crate::{
    Out, Result,
    process::{device, process},
    types::*,
};
use core::ffi::c_int;
use rt_core::{Device, MAX_BLOCK_THREADS, texture::CUBE_FACES};
use zerocopy::FromZeros;

/// `text` and at least one NUL.
fn c_array<const N: usize>(text: &str) -> [u8; N] {
    core::array::from_fn(|index| {
        text.as_bytes().get(index).copied().filter(|_| index < N - 1).unwrap_or(0)
    })
}

/// Where HIP's meaning is loose, the values follow AMD's (clr: `ihipGetDeviceProperties`).
pub(crate) fn properties(device: &Device) -> Result<hipDeviceProp_tR0600> {
    use hipDeviceArch_t as Arch;
    const ALIGNMENT: usize = 256;
    let gpu = device.properties()?;
    let [major, minor, _] = device.target().processor.version().unwrap_or_default();
    let (shared, max_threads) = (gpu.shared_memory_bytes as usize, MAX_BLOCK_THREADS as c_int);
    let multi_device = (device.can_cooperate() && gpu.host_atomics).into();
    let uuid: [u8; 17] = c_array(gpu.uuid.trim_start_matches("GPU-"));
    let [side, slices, linear_bytes] = device
        .texture_limits()
        .map_or([0; 3], |limits| [limits.side, limits.slices, limits.linear_bytes])
        .map(|limit| limit.min(c_int::MAX as usize) as c_int);
    let cubes = slices / CUBE_FACES as c_int;
    Ok(hipDeviceProp_tR0600 {
        name: c_array(&gpu.name),
        gcnArchName: c_array(&device.target().to_string()),
        uuid: hipUUID { bytes: core::array::from_fn(|index| uuid[index]) },
        major: major as c_int,
        minor: minor as c_int,
        asicRevision: gpu.revision as c_int,
        pciDomainID: gpu.pci.domain as c_int,
        pciBusID: gpu.pci.bus.into(),
        pciDeviceID: gpu.pci.device.into(),
        multiGpuBoardGroupID: gpu.pci.device.into(),
        integrated: gpu.integrated.into(),

        multiProcessorCount: gpu.multiprocessors as c_int,
        warpSize: gpu.wave_size as c_int,
        maxThreadsPerBlock: max_threads,
        maxThreadsDim: [max_threads; 3],
        maxGridSize: MAX_GRID,
        maxThreadsPerMultiProcessor: gpu.threads_per_multiprocessor as c_int,
        maxBlocksPerMultiProcessor: (gpu.threads_per_multiprocessor / MAX_BLOCK_THREADS) as c_int,
        regsPerBlock: gpu.registers_per_multiprocessor as c_int,
        regsPerMultiprocessor: gpu.registers_per_multiprocessor as c_int,
        sharedMemPerBlock: shared,
        sharedMemPerBlockOptin: shared,
        sharedMemPerMultiprocessor: shared,
        maxSharedMemoryPerMultiProcessor: shared,
        clockRate: gpu.clock_khz as c_int,
        clockInstructionRate: 1_000_000,

        totalGlobalMem: gpu.memory_bytes as usize,
        totalConstMem: (gpu.memory_bytes as usize).min(c_int::MAX as usize),
        memPitch: (gpu.memory_bytes as usize).min(c_int::MAX as usize),
        memoryClockRate: gpu.memory_clock_khz as c_int,
        memoryBusWidth: gpu.memory_bus_bits as c_int,
        l2CacheSize: gpu.l2_cache_bytes as c_int,
        persistingL2CacheMaxSize: gpu.l2_cache_bytes as c_int,
        isLargeBar: gpu.large_bar.into(),
        ECCEnabled: gpu.ecc.into(),
        hostNativeAtomicSupported: gpu.host_atomics.into(),
        asyncEngineCount: device.node().num_sdma_engines as c_int,
        deviceOverlap: (device.node().num_sdma_engines > 0).into(),

        textureAlignment: ALIGNMENT,
        texturePitchAlignment: ALIGNMENT,
        maxTexture1D: side,
        maxTexture1DMipmap: side,
        maxTexture1DLinear: linear_bytes,
        maxTexture1DLayered: [side, slices],
        maxTexture2D: [side; 2],
        maxTexture2DMipmap: [side; 2],
        maxTexture2DGather: [side; 2],
        // The pitch is limited in elements, and the smallest has one byte.
        maxTexture2DLinear: [side; 3],
        maxTexture2DLayered: [side, side, slices],
        maxTexture3D: [side, side, slices],
        maxTextureCubemap: side,
        maxTextureCubemapLayered: [side, cubes],
        surfaceAlignment: ALIGNMENT,
        maxSurface1D: side,
        maxSurface1DLayered: [side, slices],
        maxSurface2D: [side; 2],
        maxSurface2DLayered: [side, side, slices],
        maxSurface3D: [side, side, slices],
        maxSurfaceCubemap: side,
        maxSurfaceCubemapLayered: [side, cubes],

        cooperativeLaunch: device.can_cooperate().into(),
        cooperativeMultiDeviceLaunch: multi_device,
        cooperativeMultiDeviceUnmatchedFunc: multi_device,

        canMapHostMemory: 1,
        hostRegisterSupported: 1,
        unifiedAddressing: 1,
        managedMemory: device.runtime().can_move_memory().into(),
        concurrentManagedAccess: device.runtime().can_move_memory().into(),
        pageableMemoryAccess: device.runtime().reaches_pageable_memory().into(),
        memoryPoolsSupported: 1,
        // hipMemHandleTypePosixFileDescriptor
        memoryPoolSupportedHandleTypes: 1,
        ipcEventSupported: 1,
        concurrentKernels: 1,
        streamPrioritiesSupported: 1,
        globalL1CacheSupported: 1,
        localL1CacheSupported: 1,
        arch: Arch(
            Arch::hasGlobalInt32Atomics
                | Arch::hasGlobalFloatAtomicExch
                | Arch::hasSharedInt32Atomics
                | Arch::hasSharedFloatAtomicExch
                | Arch::hasFloatAtomicAdd
                | Arch::hasGlobalInt64Atomics
                | Arch::hasSharedInt64Atomics
                | Arch::hasDoubles
                | Arch::hasWarpVote
                | Arch::hasWarpBallot
                | Arch::hasWarpShuffle
                | Arch::hasThreadFenceSystem
                | Arch::has3dGrid,
        ),
        ..FromZeros::new_zeroed()
    })
}

/// Copies the fields that both layouts have from one to a new one of the other.
macro_rules! convert {
    ($from:expr => $to:ident) => {
        convert!($from => $to:
            name totalGlobalMem sharedMemPerBlock regsPerBlock warpSize maxThreadsPerBlock
            maxThreadsDim maxGridSize clockRate memoryClockRate memoryBusWidth totalConstMem major
            minor multiProcessorCount l2CacheSize maxThreadsPerMultiProcessor computeMode
            clockInstructionRate arch concurrentKernels pciDomainID pciBusID pciDeviceID
            maxSharedMemoryPerMultiProcessor isMultiGpuBoard canMapHostMemory gcnArchName integrated
            cooperativeLaunch cooperativeMultiDeviceLaunch maxTexture1DLinear maxTexture1D
            maxTexture2D maxTexture3D hdpMemFlushCntl hdpRegFlushCntl memPitch textureAlignment
            texturePitchAlignment kernelExecTimeoutEnabled ECCEnabled tccDriver
            cooperativeMultiDeviceUnmatchedFunc cooperativeMultiDeviceUnmatchedGridDim
            cooperativeMultiDeviceUnmatchedBlockDim cooperativeMultiDeviceUnmatchedSharedMem
            isLargeBar asicRevision managedMemory directManagedMemAccessFromHost
            concurrentManagedAccess pageableMemoryAccess pageableMemoryAccessUsesHostPageTables
        )
    };
    ($from:expr => $to:ident: $($field:ident)*) => {{
        let from = $from;
        $to { $($field: from.$field,)* ..FromZeros::new_zeroed() }
    }};
}

fn old_properties(out: Out<hipDeviceProp_tR0000>, ordinal: c_int) -> Result {
    out.required()?.write(convert!(properties(device(ordinal)?)? => hipDeviceProp_tR0000));
    Ok(())
}

/// The first device that has at least what is wanted of the most fields. Zero asks for nothing.
fn choose(out: Out<c_int>, wanted: Option<hipDeviceProp_tR0000>) -> Result {
    let process = process()?;
    let wanted = wanted.ok_or_else(|| hipErrorInvalidValue.because("the properties are null"))?;
    let (mut best, mut most) = (0, 0);
    for device in process.runtime.devices() {
        let has = properties(&device)?;
        macro_rules! count_met {
            ($($field:ident)*) => { 0 $(+ usize::from(has.$field >= wanted.$field))* };
        }
        let met = usize::from((has.major, has.minor) >= (wanted.major, wanted.minor))
            + count_met!(
                totalGlobalMem sharedMemPerBlock maxThreadsPerBlock totalConstMem multiProcessorCount
                maxThreadsPerMultiProcessor memoryClockRate memoryBusWidth l2CacheSize regsPerBlock
                maxSharedMemoryPerMultiProcessor warpSize
            );
        if met > most {
            (best, most) = (device.index(), met);
        }
    }
    out.set(best as c_int)
}

export!(
    /// The device that comes nearest to some properties.
    fn hipChooseDeviceR0600(ordinal: Out<c_int>, wanted: Option<&hipDeviceProp_tR0600>) -> Result {
        choose(ordinal, wanted.map(|wanted| convert!(wanted => hipDeviceProp_tR0000)))
    }

    /// The same, for programs built before HIP 6.
    fn hipChooseDeviceR0000(ordinal: Out<c_int>, wanted: Option<&hipDeviceProp_tR0000>) -> Result {
        choose(ordinal, wanted.copied())
    }

    /// [`hipChooseDeviceR0000`], by its old name.
    fn hipChooseDevice(ordinal: Out<c_int>, wanted: Option<&hipDeviceProp_tR0000>) -> Result {
        choose(ordinal, wanted.copied())
    }

    /// A device's properties, as programs built for HIP 6 and later have them.
    fn hipGetDevicePropertiesR0600(out: Out<hipDeviceProp_tR0600>, ordinal: c_int) -> Result {
        out.required()?.write(properties(device(ordinal)?)?);
        Ok(())
    }

    /// A device's properties, as programs built before HIP 6 have them.
    fn hipGetDevicePropertiesR0000(out: Out<hipDeviceProp_tR0000>, ordinal: c_int) -> Result {
        old_properties(out, ordinal)
    }

    /// [`hipGetDevicePropertiesR0000`], by its old name.
    fn hipGetDeviceProperties(out: Out<hipDeviceProp_tR0000>, ordinal: c_int) -> Result {
        old_properties(out, ordinal)
    }

    /// A device's major and minor version.
    fn hipDeviceComputeCapability(major: Out<c_int>, minor: Out<c_int>, ordinal: c_int) -> Result {
        let properties = properties(device(ordinal)?)?;
        major.set(properties.major)?;
        minor.set(properties.minor)
    }

    /// The size of a device's memory.
    fn hipDeviceTotalMem(bytes: Out<usize>, ordinal: c_int) -> Result {
        bytes.set(device(ordinal)?.properties()?.memory_bytes as usize)
    }

    /// A device's UUID: its 16 hex digits, as text.
    fn hipDeviceGetUuid(uuid: Out<hipUUID>, ordinal: c_int) -> Result {
        uuid.set(properties(device(ordinal)?)?.uuid)
    }
);
