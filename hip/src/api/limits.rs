//! A device's limits (B45, B46).

use crate::{
    Error, Out, Result,
    process::{current_device, process},
    types::*,
};
use core::sync::atomic::Ordering::Relaxed;

fn refuse(limit: hipLimit_t) -> Error {
    match limit.name() {
        Some(name) => hipErrorUnsupportedLimit
            .because(format_args!("{} cannot be set", name.to_string_lossy())),
        None => hipErrorInvalidValue.because(format_args!("{:#x} is not a limit", limit.0)),
    }
}

export!(
    /// One of the current device's limits.
    fn hipDeviceGetLimit(value: Out<usize>, limit: hipLimit_t) -> Result {
        let (device, value) = (current_device()?, value.required()?);
        value.write(match limit {
            hipLimitStackSize => device.stack_limit() as usize,
            hipLimitPrintfFifoSize => device.printf_buffer_bytes() as usize,
            hipLimitMallocHeapSize => process()?.preferences(device).heap_bytes.load(Relaxed),
            hipExtLimitScratchMin => 0,
            hipExtLimitScratchMax => device.max_scratch() as usize,
            hipExtLimitScratchCurrent => device.scratch_threshold() as usize,
            _ => return Err(refuse(limit)),
        });
        Ok(())
    }

    /// Sets one of the current device's limits.
    fn hipDeviceSetLimit(limit: hipLimit_t, value: usize) -> Result {
        let (device, small) = (current_device()?, value.try_into().unwrap_or(u32::MAX));
        match limit {
            hipLimitStackSize => device.set_stack_limit(small)?,
            hipLimitPrintfFifoSize => device.set_printf_buffer_bytes(small),
            hipLimitMallocHeapSize => {
                let total = device.properties()?.memory_bytes;
                require!(
                    value as u64 <= total,
                    "a heap of {value} bytes does not fit in the GPU's {total}"
                );
                process()?.preferences(device).heap_bytes.store(value, Relaxed);
            }
            hipExtLimitScratchCurrent => device.set_scratch_threshold(value as u64)?,
            _ => return Err(refuse(limit)),
        }
        Ok(())
    }
);
