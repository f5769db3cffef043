//! Contexts. As in AMD's runtime a device has exactly one, so a context is a name for a device.

use super::device::{check_cache_config, check_flags, check_shared_config, reset, synchronize};
use crate::{
    Out, Result,
    handles::Kind,
    process::{current_device, device, process},
    thread,
    types::*,
};
use core::{
    cell::RefCell,
    ffi::{c_int, c_uint},
    sync::atomic::Ordering::Relaxed,
};
use rt_core::Device;

thread_local! {
    /// Device indices. The top one, if there is one, is the thread's device.
    static STACK: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

/// Changes the thread's stack, and makes its new top the current device.
fn with_stack<R: Default>(change: impl FnOnce(&mut Vec<usize>) -> R) -> R {
    let changed = STACK.try_with(|stack| {
        let result = change(&mut stack.borrow_mut());
        if let Some(&top) = stack.borrow().last() {
            thread::set_device(top);
        }
        result
    });
    // A thread that is ending has no stack any more.
    changed.unwrap_or_default()
}

pub(crate) fn context_of(device: usize) -> hipCtx_t {
    hipCtx_t(Kind::Context.first_handle() + device)
}

pub(crate) fn device_of(context: hipCtx_t) -> Result<&'static Device> {
    let process = process()?;
    let ordinal =
        context.0.checked_sub(Kind::Context.first_handle()).and_then(|index| index.try_into().ok());
    let device = ordinal.and_then(|ordinal| process.device(ordinal).ok());
    device.ok_or_else(|| {
        hipErrorInvalidContext.because(format_args!("{:#x} is not a context", context.0))
    })
}

fn flags_of(device: &Device) -> Result<c_uint> {
    Ok(process()?.preferences(device).flags.load(Relaxed))
}

export!(
    /// Pushes a device's context.
    fn hipCtxCreate(context: Out<hipCtx_t>, flags: c_uint, ordinal: c_int) -> Result {
        let (process, context) = (process()?, context.required()?);
        let device =
            process.device(ordinal).map_err(|error| error.with_code(hipErrorInvalidValue))?;
        process.preferences(device).flags.store(check_flags(flags)?, Relaxed);
        context.write(context_of(device.index()));
        with_stack(|stack| stack.push(device.index()));
        Ok(())
    }

    /// Pops a context if it is on top. The device's memory and modules stay.
    fn hipCtxDestroy(context: hipCtx_t) -> Result {
        let device = device_of(context).map_err(|error| {
            if context.0 == 0 { error.with_code(hipErrorInvalidValue) } else { error }
        })?;
        with_stack(|stack| stack.pop_if(|top| *top == device.index()));
        Ok(())
    }

    /// Pushes a context.
    fn hipCtxPushCurrent(context: hipCtx_t) -> Result {
        let device = device_of(context)?;
        with_stack(|stack| stack.push(device.index()));
        Ok(())
    }

    /// Pops a context.
    fn hipCtxPopCurrent(context: Out<hipCtx_t>) -> Result {
        process()?;
        let popped = with_stack(Vec::pop)
            .ok_or_else(|| hipErrorInvalidContext.because("the thread has no context to pop"))?;
        context.set_if_wanted(context_of(popped));
        Ok(())
    }

    /// Replaces the top context, or with null pops it.
    fn hipCtxSetCurrent(context: hipCtx_t) -> Result {
        process()?;
        let device = (context.0 != 0).then(|| device_of(context)).transpose()?;
        with_stack(|stack| {
            stack.pop();
            stack.extend(device.map(Device::index));
        });
        Ok(())
    }

    /// The context of the current device.
    fn hipCtxGetCurrent(context: Out<hipCtx_t>) -> Result {
        context.set(context_of(current_device()?.index()))
    }

    /// The current device.
    fn hipCtxGetDevice(ordinal: Out<c_int>) -> Result {
        ordinal.set(current_device()?.index() as c_int)
    }

    /// The version of the interface, which HIP's header fixes at 4. A null context is the current one.
    fn hipCtxGetApiVersion(context: hipCtx_t, version: Out<c_uint>) -> Result {
        if context.0 == 0 { current_device() } else { device_of(context) }?;
        version.set(4)
    }

    /// The current device's flags.
    fn hipCtxGetFlags(flags: Out<c_uint>) -> Result {
        flags.set(flags_of(current_device()?)?)
    }

    /// Waits for the work so far on the current device.
    fn hipCtxSynchronize() -> Result {
        synchronize(current_device()?)
    }

    /// [`hipDeviceGetCacheConfig`](super::hipDeviceGetCacheConfig).
    fn hipCtxGetCacheConfig(config: Out<hipFuncCache_t>) -> Result {
        process().and(config.set(hipFuncCachePreferNone))
    }

    /// [`hipDeviceSetCacheConfig`](super::hipDeviceSetCacheConfig).
    fn hipCtxSetCacheConfig(config: hipFuncCache_t) -> Result {
        check_cache_config(config)
    }

    /// [`hipDeviceGetSharedMemConfig`](super::hipDeviceGetSharedMemConfig).
    fn hipCtxGetSharedMemConfig(config: Out<hipSharedMemConfig>) -> Result {
        process().and(config.set(hipSharedMemBankSizeFourByte))
    }

    /// [`hipDeviceSetSharedMemConfig`](super::hipDeviceSetSharedMemConfig).
    fn hipCtxSetSharedMemConfig(config: hipSharedMemConfig) -> Result {
        check_shared_config(config)
    }

    /// A device's context, which lasts as long as the process.
    fn hipDevicePrimaryCtxRetain(context: Out<hipCtx_t>, ordinal: c_int) -> Result {
        context.set(context_of(device(ordinal)?.index()))
    }

    /// Gives up a hold on a device's context. The runtime keeps its own.
    fn hipDevicePrimaryCtxRelease(ordinal: c_int) -> Result {
        device(ordinal).map(drop)
    }

    /// [`hipDeviceReset`](super::hipDeviceReset), for any device.
    fn hipDevicePrimaryCtxReset(ordinal: c_int) -> Result {
        reset(device(ordinal)?)
    }

    /// A device's flags, and whether it has been used.
    fn hipDevicePrimaryCtxGetState(
        ordinal: c_int,
        flags: Out<c_uint>,
        active: Out<c_int>,
    ) -> Result {
        let device = device(ordinal)?;
        flags.set_if_wanted(flags_of(device)?);
        active.set_if_wanted(device.is_active().into());
        Ok(())
    }

    /// Always refused, as by AMD's runtime: the context exists from the start.
    fn hipDevicePrimaryCtxSetFlags(ordinal: c_int) -> Result {
        device(ordinal)?;
        Err(hipErrorContextAlreadyInUse
            .because("the context exists already; use hipSetDeviceFlags"))
    }
);
