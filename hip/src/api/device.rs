//! Choosing a device, and setting it up.

use super::{
    event::EVENTS,
    module::{FUNCTIONS, MODULES},
    stream::STREAMS,
};
use crate::{
    Out, Result,
    boundary::{Text, TextOut},
    process::{current_device, device, process},
    registry, thread,
    types::*,
};
use core::{
    ffi::{c_char, c_int, c_uint},
    sync::atomic::Ordering::Relaxed,
};
use rt_core::{Device, PciAddress};

/// Returns the scheduling flag. Host memory is always mapped, and scratch is always kept.
pub(crate) fn check_flags(flags: c_uint) -> Result<c_uint> {
    const KNOWN: c_uint = hipDeviceScheduleMask | hipDeviceMapHost | hipDeviceLmemResizeToMax;
    let schedule = flags & hipDeviceScheduleMask;
    require!(
        flags & !KNOWN == 0 && schedule.count_ones() <= 1,
        "{flags:#x} is not a set of device flags"
    );
    Ok(schedule)
}

/// A preference, which these GPUs have no way to follow: their caches and banks are fixed.
pub(crate) fn check_cache_config(config: hipFuncCache_t) -> Result {
    process()?;
    require!(config.name().is_some(), "{} is not a cache configuration", config.0);
    Ok(())
}

/// As [`check_cache_config`].
pub(crate) fn check_shared_config(config: hipSharedMemConfig) -> Result {
    process()?;
    require!(config.name().is_some(), "{} is not a shared memory configuration", config.0);
    Ok(())
}

#[inline(always)]
pub(crate) fn synchronize(device: &Device) -> Result {
    super::graph::capture::forbid_device_wait(device)?;
    Ok(device.synchronize()?)
}

pub(crate) fn reset(device: &Device) -> Result {
    super::graph::capture::reset(device);
    device.synchronize()?;
    super::graph::free_blocks(device.index());
    super::texture::reset(device);
    super::stream_attributes::reset(device);
    STREAMS.remove_all(|stream| stream.device() == device);
    EVENTS.remove_all(|event| event.device == device.index());
    FUNCTIONS.remove_all(|function| function.kernel.module().device() == device);
    MODULES.remove_all(|module| module.module.device() == device);
    registry::unload_all(device);
    process()?.preferences(device).reset();
    // SAFETY: the caller gives up all of the device's memory, and its modules have gone.
    unsafe { device.free_all() }?;
    super::pool::reset(device)
}

export!(
    /// Starts the runtime, as any other call would.
    fn hipInit(flags: c_uint) -> Result {
        require!(flags == 0, "the flags must be zero");
        process().map(drop)
    }

    /// The number of usable GPUs. With none, it writes zero and fails (B2).
    fn hipGetDeviceCount(count: Out<c_int>) -> Result {
        let count = count.required()?.write(0);
        *count = process()?.device_count() as c_int;
        Ok(())
    }

    /// Chooses the calling thread's device.
    fn hipSetDevice(ordinal: c_int) -> Result {
        thread::set_device(device(ordinal)?.index());
        Ok(())
    }

    /// The calling thread's device.
    fn hipGetDevice(ordinal: Out<c_int>) -> Result {
        ordinal.set(current_device()?.index() as c_int)
    }

    /// The handle of a device, which is its ordinal.
    fn hipDeviceGet(handle: Out<c_int>, ordinal: c_int) -> Result {
        handle.set(device(ordinal)?.index() as c_int)
    }

    /// Waits for the work so far on the current device.
    fn hipDeviceSynchronize() -> Result {
        synchronize(current_device()?)
    }

    /// A device's name, cut to fit.
    fn hipDeviceGetName(name: *mut c_char, len: c_int, ordinal: c_int) -> Result {
        let device = device(ordinal)?;
        // SAFETY: the caller gave a buffer of that length.
        unsafe { TextOut::new(name, len) }?.write(&device.properties()?.name);
        Ok(())
    }

    /// A device's place on the PCI bus, as text.
    fn hipDeviceGetPCIBusId(id: *mut c_char, len: c_int, ordinal: c_int) -> Result {
        let address = device(ordinal)?.properties()?.pci.to_string();
        // SAFETY: the caller gave a buffer of that length.
        let is_whole = unsafe { TextOut::new(id, len) }?.write(&address);
        require!(is_whole, "{len} bytes are too few for {address}");
        Ok(())
    }

    /// The device at a place on the PCI bus.
    fn hipDeviceGetByPCIBusId(ordinal: Out<c_int>, id: Text) -> Result {
        let (process, id) = (process()?, id.name()?);
        let wanted = PciAddress::parse(&id);
        require!(wanted.is_some(), "{id:?} is not a PCI address such as 0000:03:00.0");
        for device in process.runtime.devices() {
            if Some(device.properties()?.pci) == wanted {
                return ordinal.set(device.index() as c_int);
            }
        }
        Err(hipErrorInvalidValue.because(format_args!("no device is at {id:?}")))
    }

    /// Gives a thread that has not chosen a device the first of a list.
    fn hipSetValidDevices(ordinals: *const c_int, len: c_int) -> Result {
        let count = process()?.device_count();
        require!(
            (0..=count as c_int).contains(&len),
            "the list has {len} devices, and there are {count}"
        );
        require!(len == 0 || !ordinals.is_null(), "the list is null");
        // SAFETY: the caller gave an array of that length.
        let devices = (0..len as usize).map(|index| device(unsafe { ordinals.add(index).read() }));
        thread::set_default_device(
            devices.collect::<Result<Vec<_>>>()?.first().map_or(0, |device| device.index()),
        );
        Ok(())
    }

    /// Waits for the current device, and destroys its streams, events, modules and memory.
    fn hipDeviceReset() -> Result {
        reset(current_device()?)
    }

    /// Notes how the program would like to wait for the current device.
    fn hipSetDeviceFlags(flags: c_uint) -> Result {
        process()?.preferences(current_device()?).flags.store(check_flags(flags)?, Relaxed);
        Ok(())
    }

    /// The scheduling flag from [`hipSetDeviceFlags`].
    fn hipGetDeviceFlags(flags: Out<c_uint>) -> Result {
        flags.set(process()?.preferences(current_device()?).flags.load(Relaxed))
    }

    /// The caches have one configuration.
    fn hipDeviceGetCacheConfig(config: Out<hipFuncCache_t>) -> Result {
        process().and(config.set(hipFuncCachePreferNone))
    }

    /// Accepts a preference.
    fn hipDeviceSetCacheConfig(config: hipFuncCache_t) -> Result {
        check_cache_config(config)
    }

    /// Shared memory has one bank size.
    fn hipDeviceGetSharedMemConfig(config: Out<hipSharedMemConfig>) -> Result {
        process().and(config.set(hipSharedMemBankSizeFourByte))
    }

    /// Accepts a preference.
    fn hipDeviceSetSharedMemConfig(config: hipSharedMemConfig) -> Result {
        check_shared_config(config)
    }
);
