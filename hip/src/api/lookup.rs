//! Finding this library's functions by name.

use crate::{Out, Result, boundary::Text, dispatch::Function, types::*};
use core::{
    ffi::{c_int, c_void},
    ptr::null_mut,
};

/// These took a new layout of `hipDeviceProp_t` in HIP 6.0, and each form has a suffix.
const REVISED: [&str; 2] = ["hipGetDeviceProperties", "hipChooseDevice"];
/// A version is 100 times the major number, plus the minor.
const HIP_6_0: c_int = 600;

/// The two kinds of call number their flags and their statuses alike.
fn find(
    name: Text,
    function: Out<*mut c_void>,
    version: c_int,
    flags: u64,
    status: Out<hipDriverProcAddressQueryResult>,
) -> Result {
    let (name, function) = (name.name()?, function.required()?);
    require!(flags <= hipEnablePerThreadDefaultStream, "{flags:#x} is no kind of default stream");
    let suffix = match flags {
        _ if REVISED.contains(&&*name) => {
            if version >= HIP_6_0 {
                "R0600"
            } else {
                "R0000"
            }
        }
        hipEnablePerThreadDefaultStream => "_spt",
        _ => "",
    };
    let found = Function::named(&[&name, suffix].concat()).or_else(|| Function::named(&name));
    function.write(found.map_or(null_mut(), |found| found.entry().cast_mut()));
    status.set_if_wanted(match found {
        Some(_) => HIP_GET_PROC_ADDRESS_SUCCESS,
        None => HIP_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND,
    });
    require!(found.is_some(), "HIP has no function {name:?}");
    Ok(())
}

export!(
    /// The function that a name stands for in the headers of a version of HIP.
    fn hipGetProcAddress(
        name: Text,
        function: Out<*mut c_void>,
        version: c_int,
        flags: u64,
        status: Out<hipDriverProcAddressQueryResult>,
    ) -> Result {
        find(name, function, version, flags, status)
    }

    /// The function of exactly this name, or if the flags ask for it, its per-thread form.
    fn hipGetDriverEntryPoint(
        name: Text,
        function: Out<*mut c_void>,
        flags: u64,
        status: Out<hipDriverProcAddressQueryResult>,
    ) -> Result {
        find(name, function, 0, flags, status)
    }

    /// [`hipGetDriverEntryPoint`], with the per-thread forms as the default.
    fn hipGetDriverEntryPoint_spt(
        name: Text,
        function: Out<*mut c_void>,
        flags: u64,
        status: Out<hipDriverProcAddressQueryResult>,
    ) -> Result {
        let flags = if flags == hipEnableDefault { hipEnablePerThreadDefaultStream } else { flags };
        find(name, function, 0, flags, status)
    }
);
