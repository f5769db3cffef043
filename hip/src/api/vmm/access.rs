//! Who may use mapped memory.

use super::range_at;
use crate::{
    Out, Result,
    api::memory::address_of,
    boundary::{self, given},
    fallible,
    process::process,
    types::*,
};
use core::ffi::{c_ulonglong, c_void};
use rt_core::{
    Device,
    vmm::{Access, Accessor},
};

impl hipMemAccessFlags {
    pub(crate) fn of(access: Access) -> Self {
        match access {
            Access::None => hipMemAccessFlagsProtNone,
            Access::Read => hipMemAccessFlagsProtRead,
            Access::ReadWrite => hipMemAccessFlagsProtReadWrite,
        }
    }

    pub(crate) fn access(self) -> Result<Access> {
        let known = [Access::None, Access::Read, Access::ReadWrite];
        known.into_iter().find(|&access| Self::of(access) == self).ok_or_else(|| {
            hipErrorInvalidValue.because(format_args!("{} is not a kind of access", self.0))
        })
    }
}

/// The device at a location. An ordinal that no device has gives `bad_ordinal`.
pub(crate) fn device_at(
    location: &hipMemLocation,
    bad_ordinal: hipError_t,
) -> Result<&'static Device> {
    let (process, kind) = (process()?, location.r#type);
    require!(kind == hipMemLocationTypeDevice, "the location is {kind:?}, not a device");
    process.device(location.id).map_err(|error| error.with_code(bad_ordinal))
}

fn accessor(location: &hipMemLocation) -> Result<Accessor> {
    match location.r#type {
        hipMemLocationTypeHost => Ok(Accessor::Host),
        _ => device_at(location, hipErrorInvalidValue).map(Accessor::from),
    }
}

export!(
    /// Sets what devices and the host may do with whole mappings.
    fn hipMemSetAccess(
        pointer: *mut c_void,
        bytes: usize,
        list: *const hipMemAccessDesc,
        count: usize,
    ) -> Result {
        let (runtime, address) = (&process()?.runtime, address_of(pointer));
        require!(count != 0, "the list of access descriptions is empty");
        // SAFETY: the caller gives a list of that length.
        let list = unsafe { boundary::list(list, count, "access descriptions") }?;
        let grant = |it: &hipMemAccessDesc| Ok((accessor(&it.location)?, it.flags.access()?));
        let grants = fallible::collect(list.iter().map(grant))?;
        range_at(address)?;
        Ok(runtime.set_access(address, bytes, &grants)?)
    }

    /// What a device, or the host, may do with the mapping that holds an address.
    fn hipMemGetAccess(
        flags: Out<c_ulonglong>,
        location: Option<&hipMemLocation>,
        pointer: *mut c_void,
    ) -> Result {
        let (runtime, accessor) =
            (&process()?.runtime, accessor(given(location, "the location")?)?);
        flags.set(hipMemAccessFlags::of(runtime.access(address_of(pointer), accessor)?).0.into())
    }
);
