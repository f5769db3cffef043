//! A pool's policy, statistics and access list.

use super::find;
use crate::{
    Out, Result,
    api::vmm::device_at,
    boundary::{self, given},
    process::process,
    types::*,
};
use core::ffi::{c_int, c_void};
use rt_core::{
    pool::{Policy, Pool},
    vmm::Access,
};

pub(super) fn restore_defaults(pool: &Pool) -> Result {
    pool.update_policy(|policy| *policy = Policy::default());
    pool.reset_reserved_high();
    pool.reset_used_high();
    let peers: Vec<_> = process()?.runtime.devices().filter(|peer| peer != pool.device()).collect();
    Ok(pool.set_access(&Vec::from_iter(peers.iter().map(|peer| (peer, Access::None))))?)
}

/// The part of a policy that an attribute of type `int` stands for. All others are `uint64_t`.
fn switch(attribute: hipMemPoolAttr) -> Option<fn(&mut Policy) -> &mut bool> {
    match attribute {
        hipMemPoolReuseFollowEventDependencies => Some(|policy| &mut policy.follow_events),
        hipMemPoolReuseAllowOpportunistic => Some(|policy| &mut policy.opportunistic),
        hipMemPoolReuseAllowInternalDependencies => {
            Some(|policy| &mut policy.internal_dependencies)
        }
        _ => None,
    }
}

fn check(attribute: hipMemPoolAttr, value: *const c_void) -> Result {
    require!(attribute.name().is_some(), "{} is not an attribute of pools", attribute.0);
    require!(!value.is_null(), "the pointer to the value is null");
    Ok(())
}

export!(
    /// Reads a pool's policy or statistics.
    fn hipMemPoolGetAttribute(
        pool: hipMemPool_t,
        attribute: hipMemPoolAttr,
        value: *mut c_void,
    ) -> Result {
        let pool = find(pool)?;
        check(attribute, value)?;
        let (mut policy, usage) = (pool.policy(), pool.usage());
        if let Some(switch) = switch(attribute) {
            // SAFETY: the caller gives room for the attribute's type.
            unsafe { value.cast::<c_int>().write_unaligned((*switch(&mut policy)).into()) };
            return Ok(());
        }
        let bytes = match attribute {
            hipMemPoolAttrReservedMemCurrent => usage.reserved,
            hipMemPoolAttrReservedMemHigh => usage.reserved_high,
            hipMemPoolAttrUsedMemCurrent => usage.used,
            hipMemPoolAttrUsedMemHigh => usage.used_high,
            _ => policy.release_threshold,
        };
        // SAFETY: as above.
        unsafe { value.cast::<u64>().write_unaligned(bytes) };
        Ok(())
    }

    /// Changes a pool's policy, or starts one of its highest figures again (B43).
    fn hipMemPoolSetAttribute(
        pool: hipMemPool_t,
        attribute: hipMemPoolAttr,
        value: *mut c_void,
    ) -> Result {
        let pool = find(pool)?;
        check(attribute, value)?;
        if let Some(switch) = switch(attribute) {
            // SAFETY: the caller gives a value of the attribute's type.
            let on = unsafe { value.cast::<c_int>().read_unaligned() } != 0;
            pool.update_policy(|policy| *switch(policy) = on);
            return Ok(());
        }
        // SAFETY: as above.
        match (attribute, unsafe { value.cast::<u64>().read_unaligned() }) {
            (hipMemPoolAttrReleaseThreshold, bytes) => {
                pool.update_policy(|policy| policy.release_threshold = bytes);
            }
            (hipMemPoolAttrReservedMemHigh, 0) => pool.reset_reserved_high(),
            (hipMemPoolAttrUsedMemHigh, 0) => pool.reset_used_high(),
            (_, bytes) => {
                let cause = format_args!("{attribute:?} cannot be set to {bytes}");
                return Err(hipErrorInvalidValue.because(cause));
            }
        }
        Ok(())
    }

    /// Gives a pool's idle memory back to the driver, but for `keep` bytes.
    fn hipMemPoolTrimTo(pool: hipMemPool_t, keep: usize) -> Result {
        find(pool)?.trim_to(keep as u64);
        Ok(())
    }

    /// Sets what other devices may do with a pool's memory.
    fn hipMemPoolSetAccess(
        pool: hipMemPool_t,
        list: *const hipMemAccessDesc,
        count: usize,
    ) -> Result {
        let (pool, devices) = (find(pool)?, process()?.device_count());
        if count > devices {
            let cause = format_args!("the list has {count} devices, and there are {devices}");
            return Err(hipErrorInvalidDevice.because(cause));
        }
        let grant = |it: &hipMemAccessDesc| {
            let (device, access) =
                (device_at(&it.location, hipErrorInvalidDevice)?, it.flags.access()?);
            if device == pool.device() && access != Access::ReadWrite {
                let cause = "a pool's own device can always read and write";
                return Err(hipErrorInvalidDevice.because(cause));
            }
            Ok((device, access))
        };
        // SAFETY: the caller gives a list of that length.
        let list = unsafe { boundary::list(list, count, "access descriptions") }?;
        Ok(pool.set_access(&list.iter().map(grant).collect::<Result<Vec<_>>>()?)?)
    }

    /// What a device may do with a pool's memory.
    fn hipMemPoolGetAccess(
        flags: Out<hipMemAccessFlags>,
        pool: hipMemPool_t,
        location: Option<&hipMemLocation>,
    ) -> Result {
        let pool = find(pool)?;
        let device = device_at(given(location, "the location")?, hipErrorInvalidValue)?;
        flags.set(hipMemAccessFlags::of(pool.access(device)))
    }
);
