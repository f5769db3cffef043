//! One device's access to another's memory.

use crate::{
    Out, Result,
    api::context::device_of,
    process::{current_device, device},
    types::*,
};
use core::ffi::{c_int, c_uint};
use rt_core::{Device, PeerLink};

/// ROCr's number for a kind of link, and the weight that clr counts as one hop of it
/// (hsa_ext_amd.h, rocdevice.cpp).
fn kind_and_hop(link: Option<PeerLink>) -> (u32, u32) {
    if link.is_some_and(|link| link.xgmi) { (4, 13) } else { (2, 20) }
}

fn enable(peer: &Device, flags: c_uint) -> Result {
    require!(flags == 0, "the flags must be zero");
    // Programs enable access without asking first, so this prints nothing.
    Ok(current_device()?
        .enable_peer_access(peer)?
        .then_some(())
        .ok_or(hipErrorPeerAccessAlreadyEnabled)?)
}

fn disable(peer: &Device) -> Result {
    Ok(current_device()?
        .disable_peer_access(peer)?
        .then_some(())
        .ok_or(hipErrorPeerAccessNotEnabled)?)
}

export!(
    /// Whether a device has a link by which to reach another's memory.
    fn hipDeviceCanAccessPeer(can: Out<c_int>, ordinal: c_int, peer: c_int) -> Result {
        can.set(device(ordinal)?.try_link_to(device(peer)?)?.is_some().into())
    }

    /// Lets the current device's kernels use a peer's allocations.
    fn hipDeviceEnablePeerAccess(peer: c_int, flags: c_uint) -> Result {
        enable(device(peer)?, flags)
    }

    /// Undoes [`hipDeviceEnablePeerAccess`].
    fn hipDeviceDisablePeerAccess(peer: c_int) -> Result {
        disable(device(peer)?)
    }

    /// [`hipDeviceEnablePeerAccess`], by context.
    fn hipCtxEnablePeerAccess(peer: hipCtx_t, flags: c_uint) -> Result {
        enable(device_of(peer)?, flags)
    }

    /// [`hipDeviceDisablePeerAccess`], by context.
    fn hipCtxDisablePeerAccess(peer: hipCtx_t) -> Result {
        disable(device_of(peer)?)
    }

    /// Something about the link from one device to another.
    fn hipDeviceGetP2PAttribute(
        value: Out<c_int>,
        attribute: hipDeviceP2PAttr,
        ordinal: c_int,
        peer: c_int,
    ) -> Result {
        let (from, to) = (device(ordinal)?, device(peer)?);
        if from == to {
            return Err(hipErrorInvalidDevice.because("a device is not its own peer"));
        }
        let link = from.try_link_to(to)?;
        value.set(match attribute {
            hipDevP2PAttrPerformanceRank => kind_and_hop(link).0 as c_int,
            hipDevP2PAttrAccessSupported => link.is_some().into(),
            hipDevP2PAttrNativeAtomicSupported => link.is_some_and(|link| link.atomics).into(),
            // Descriptors differ between generations.
            hipDevP2PAttrHipArrayAccessSupported => {
                (link.is_some() && from.target() == to.target()).into()
            }
            _ => {
                return Err(
                    hipErrorInvalidValue.because(format_args!("{attribute:?} is not an attribute"))
                );
            }
        })
    }

    /// The kind of link between two devices, and its length. With no link, it has no hops.
    fn hipExtGetLinkTypeAndHopCount(
        ordinal: c_int,
        peer: c_int,
        kind: Out<u32>,
        hops: Out<u32>,
    ) -> Result {
        let (kind, hops) = (kind.required()?, hops.required()?);
        require!(
            ordinal != peer && ordinal >= 0 && peer >= 0,
            "{ordinal} and {peer} are not two devices"
        );
        let link = device(ordinal)?.try_link_to(device(peer)?)?;
        let (number, hop) = kind_and_hop(link);
        kind.write(number);
        hops.write(link.map_or(0, |link| link.weight / hop));
        Ok(())
    }
);
