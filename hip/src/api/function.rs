//! What a kernel needs of a device.

use super::{
    device::{check_cache_config, check_shared_config},
    launch::function_of,
    module::{FUNCTIONS, Function},
};
use crate::{
    Out, Result,
    handles::lock,
    process::{current_device, process},
    types::*,
};
use core::ffi::{c_int, c_void};
use rt_core::Kernel;

fn most_dynamic_shared(kernel: &Kernel) -> Result<c_int> {
    let all = kernel.module().device().properties()?.shared_memory_bytes;
    Ok((all - kernel.metadata().descriptor.group_segment_fixed_size) as c_int)
}

fn attributes(Function { kernel, declared_shared, .. }: &Function) -> Result<hipFuncAttributes> {
    let (device, metadata) = (kernel.module().device(), kernel.metadata());
    let [major, minor, _] = device.target().processor.version().unwrap_or_default();
    let version = (10 * major + minor) as c_int;
    Ok(hipFuncAttributes {
        binaryVersion: version,
        ptxVersion: version,
        cacheModeCA: 0,
        constSizeBytes: 0,
        localSizeBytes: metadata.descriptor.private_segment_fixed_size as usize,
        maxDynamicSharedSizeBytes: lock(declared_shared).unwrap_or(most_dynamic_shared(kernel)?),
        maxThreadsPerBlock: kernel.max_block_threads() as c_int,
        numRegs: metadata.vgprs as c_int,
        preferredShmemCarveout: 0,
        sharedSizeBytes: metadata.descriptor.group_segment_fixed_size as usize,
    })
}

export!(
    /// The resources of the kernel that a host stub stands for.
    fn hipFuncGetAttributes(out: Out<hipFuncAttributes>, stub: *const c_void) -> Result {
        let (device, out) = (current_device()?, out.required()?);
        out.write(attributes(&*function_of(stub, device)?)?);
        Ok(())
    }

    /// Checks that a kernel can have what is asked. A launch may still take all that there is.
    fn hipFuncSetAttribute(
        stub: *const c_void,
        attribute: hipFuncAttribute,
        value: c_int,
    ) -> Result {
        let function = function_of(stub, current_device()?)?;
        let allowed = match attribute {
            hipFuncAttributeMaxDynamicSharedMemorySize => {
                0..=most_dynamic_shared(&function.kernel)?
            }
            hipFuncAttributePreferredSharedMemoryCarveout => -1..=100,
            _ => {
                return Err(hipErrorInvalidValue
                    .because(format_args!("{} is not a function attribute", attribute.0)));
            }
        };
        require!(
            allowed.contains(&value),
            "{attribute:?} must be in {allowed:?}, and {value} is not"
        );
        if attribute == hipFuncAttributeMaxDynamicSharedMemorySize {
            *lock(&function.declared_shared) = Some(value);
        }
        Ok(())
    }

    /// Accepts a preference.
    fn hipFuncSetCacheConfig(stub: *const c_void, config: hipFuncCache_t) -> Result {
        function_of(stub, current_device()?).and(check_cache_config(config))
    }

    /// Accepts a preference.
    fn hipFuncSetSharedMemConfig(stub: *const c_void, config: hipSharedMemConfig) -> Result {
        function_of(stub, current_device()?).and(check_shared_config(config))
    }

    /// One resource of a module's kernel.
    fn hipFuncGetAttribute(
        value: Out<c_int>,
        attribute: hipFunction_attribute,
        function: hipFunction_t,
    ) -> Result {
        process()?;
        let value = value.required()?;
        let all = attributes(&*FUNCTIONS.get(function.0)?)?;
        value.write(match attribute {
            HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK => all.maxThreadsPerBlock,
            HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES => all.sharedSizeBytes as c_int,
            HIP_FUNC_ATTRIBUTE_CONST_SIZE_BYTES => all.constSizeBytes as c_int,
            HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES => all.localSizeBytes as c_int,
            HIP_FUNC_ATTRIBUTE_NUM_REGS => all.numRegs,
            HIP_FUNC_ATTRIBUTE_PTX_VERSION => all.ptxVersion,
            HIP_FUNC_ATTRIBUTE_BINARY_VERSION => all.binaryVersion,
            HIP_FUNC_ATTRIBUTE_CACHE_MODE_CA => all.cacheModeCA,
            HIP_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => all.maxDynamicSharedSizeBytes,
            HIP_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT => all.preferredShmemCarveout,
            _ => {
                return Err(hipErrorInvalidValue
                    .because(format_args!("{} is not a function attribute", attribute.0)));
            }
        });
        Ok(())
    }
);
