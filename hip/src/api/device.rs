//! Choosing a device, and its limits.

use crate::{
    Out, Result,
    boundary::{Text, TextOut},
    process::{current_device, device, process},
    thread,
    types::*,
};
use core::ffi::{c_char, c_int, c_uint};
use rt_core::PciAddress;

/// Reads `[domain:]bus:device[.function]`, in hexadecimal.
fn parse_pci_address(text: &str) -> Option<PciAddress> {
    let (rest, function) = text.trim().split_once('.').unwrap_or((text.trim(), "0"));
    let mut parts = rest.rsplitn(3, ':');
    let byte = |part: &str| u8::from_str_radix(part, 16).ok();
    let (device, bus) = (byte(parts.next()?)?, byte(parts.next()?)?);
    let domain = u32::from_str_radix(parts.next().unwrap_or("0"), 16).ok()?;
    Some(PciAddress { domain, bus, device, function: byte(function)? })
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
        Ok(current_device()?.synchronize()?)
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
        let wanted = parse_pci_address(&id);
        require!(wanted.is_some(), "{id:?} is not a PCI address such as 0000:03:00.0");
        for device in process.runtime.devices() {
            if Some(device.properties()?.pci) == wanted {
                return ordinal.set(device.index() as c_int);
            }
        }
        Err(hipErrorInvalidValue.because(format_args!("no device is at {id:?}")))
    }

    /// One of the current device's limits.
    fn hipDeviceGetLimit(value: Out<usize>, limit: hipLimit_t) -> Result {
        let (device, value) = (current_device()?, value.required()?);
        value.write(match limit {
            hipLimitStackSize => device.stack_limit() as usize,
            _ => return Err(unsupported_limit(limit)),
        });
        Ok(())
    }

    /// Sets one of the current device's limits.
    fn hipDeviceSetLimit(limit: hipLimit_t, value: usize) -> Result {
        let device = current_device()?;
        match limit {
            hipLimitStackSize => Ok(device.set_stack_limit(value.try_into().unwrap_or(u32::MAX))?),
            _ => Err(unsupported_limit(limit)),
        }
    }
);

fn unsupported_limit(limit: hipLimit_t) -> crate::Error {
    match limit.name() {
        Some(name) => hipErrorUnsupportedLimit
            .because(format_args!("{} is not supported", name.to_string_lossy())),
        None => hipErrorInvalidValue.because(format_args!("{:#x} is not a limit", limit.0)),
    }
}
