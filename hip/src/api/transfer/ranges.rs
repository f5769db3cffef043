//! Copies of ranges: between pointers, to and from variables, and between devices.

use super::{Mode, Request, submit};
use crate::{
    Out, Result,
    api::{
        memory::{address_of, pointer_to},
        stream::resolve,
    },
    process::{self, current_device},
    registry,
    types::*,
};
use core::ffi::{c_int, c_void};
use rt_core::{Device, copy::Transfer};

impl Request {
    /// A copy to a variable of `device`.
    pub fn to_symbol(
        device: &Device,
        symbol: *const c_void,
        src: *const c_void,
        bytes: usize,
        offset: usize,
        kind: hipMemcpyKind,
    ) -> Result<Self> {
        check_symbol_kind(kind, hipMemcpyHostToDevice)?;
        Self::linear(symbol_range(device, symbol, offset, bytes)?, src, bytes, kind)
    }

    /// A copy from a variable of `device`.
    pub fn from_symbol(
        device: &Device,
        dst: *mut c_void,
        symbol: *const c_void,
        bytes: usize,
        offset: usize,
        kind: hipMemcpyKind,
    ) -> Result<Self> {
        check_symbol_kind(kind, hipMemcpyDeviceToHost)?;
        Self::linear(dst, symbol_range(device, symbol, offset, bytes)?, bytes, kind)
    }
}

/// The `bytes` at `offset` in a device variable.
fn symbol_range(
    device: &Device,
    symbol: *const c_void,
    offset: usize,
    bytes: usize,
) -> Result<*mut c_void> {
    let variable = registry::variable(symbol.addr(), device)?;
    let fits = offset.checked_add(bytes).is_some_and(|end| end <= variable.bytes);
    require!(
        fits,
        "{bytes} bytes at offset {offset} overrun a variable of {} bytes",
        variable.bytes
    );
    Ok(pointer_to(variable.address + offset as u64))
}

/// A copy of a variable goes between it and the host, in `direction`, or within the device.
fn check_symbol_kind(kind: hipMemcpyKind, direction: hipMemcpyKind) -> Result {
    if [direction, hipMemcpyDefault, hipMemcpyDeviceToDevice, hipMemcpyDeviceToDeviceNoCU]
        .contains(&kind)
    {
        return Ok(());
    }
    Err(hipErrorInvalidMemcpyDirection
        .because("the kind of copy does not have the variable on the device"))
}

/// The devices of a peer copy are only checked: the addresses say whose the memory is.
pub(super) fn check_peers(ordinals: [c_int; 2]) -> Result {
    ordinals.into_iter().try_for_each(|ordinal| process::device(ordinal).map(drop))
}

transfers! {
    /// Copies between any two kinds of memory.
    fn hipMemcpy / hipMemcpy_spt, _
        (dst: *mut c_void, src: *const c_void, bytes: usize, kind: hipMemcpyKind) |_| {
        Request::linear(dst, src, bytes, kind)
    }

    /// Copies from the host to a device.
    fn hipMemcpyHtoD, hipMemcpyHtoDAsync(dst: *mut c_void, src: *const c_void, bytes: usize) |_| {
        Request::linear(dst, src, bytes, hipMemcpyHostToDevice)
    }

    /// Copies from a device to the host.
    fn hipMemcpyDtoH, hipMemcpyDtoHAsync(dst: *mut c_void, src: *const c_void, bytes: usize) |_| {
        Request::linear(dst, src, bytes, hipMemcpyDeviceToHost)
    }

    /// Copies from a device to a device.
    fn hipMemcpyDtoD, hipMemcpyDtoDAsync(dst: *mut c_void, src: *const c_void, bytes: usize) |_| {
        Request::linear(dst, src, bytes, hipMemcpyDeviceToDevice)
    }

    /// Copies to a `__device__` or `__constant__` variable.
    fn hipMemcpyToSymbol / hipMemcpyToSymbol_spt, hipMemcpyToSymbolAsync / hipMemcpyToSymbolAsync_spt
        (symbol: *const c_void, src: *const c_void, bytes: usize, offset: usize, kind: hipMemcpyKind) |device| {
        Request::to_symbol(device, symbol, src, bytes, offset, kind)
    }

    /// Copies from a `__device__` or `__constant__` variable.
    fn hipMemcpyFromSymbol / hipMemcpyFromSymbol_spt, hipMemcpyFromSymbolAsync / hipMemcpyFromSymbolAsync_spt
        (dst: *mut c_void, symbol: *const c_void, bytes: usize, offset: usize, kind: hipMemcpyKind) |device| {
        Request::from_symbol(device, dst, symbol, bytes, offset, kind)
    }
}

export_steady!(
    /// [`hipMemcpy`] in a stream's order, for which the caller need not wait.
    fn hipMemcpyAsync / hipMemcpyAsync_spt(dst: *mut c_void, src: *const c_void, bytes: usize, kind: hipMemcpyKind, stream: hipStream_t) uses stream {
        submit(stream, Mode::Async, &Request::linear(dst, src, bytes, kind)?)
    }
    steady |_borrower| {
        let is_usual = (hipMemcpyHostToHost.0..=hipMemcpyDefault.0).contains(&kind.0);
        let copy = Transfer::copy(address_of(dst), address_of(src), bytes);
        // SAFETY: the caller vouches for its own memory.
        Some(is_usual && unsafe { stream.try_transfer(&copy) })
    }
);

export!(
    /// [`hipMemcpy`] on a stream.
    fn hipMemcpyWithStream(
        dst: *mut c_void,
        src: *const c_void,
        bytes: usize,
        kind: hipMemcpyKind,
        stream: hipStream_t,
    ) -> Result {
        let stream = resolve(stream).map_err(crate::api::stream::as_destroyed)?;
        submit(&stream, Mode::Waiting, &Request::linear(dst, src, bytes, kind)?)
    }

    /// Copies between two devices, in the order of their null streams and the current device's.
    fn hipMemcpyPeer(
        dst: *mut c_void,
        dst_device: c_int,
        src: *const c_void,
        src_device: c_int,
        bytes: usize,
    ) -> Result {
        check_peers([dst_device, src_device])?;
        let request = Request::linear(dst, src, bytes, hipMemcpyDeviceToDevice)?;
        submit(&*resolve(hipStream_t::NULL)?, Mode::Peer, &request)
    }

    /// Copies between two devices, on a stream of any.
    fn hipMemcpyPeerAsync(
        dst: *mut c_void,
        dst_device: c_int,
        src: *const c_void,
        src_device: c_int,
        bytes: usize,
        stream: hipStream_t,
    ) -> Result {
        check_peers([dst_device, src_device])?;
        let request = Request::linear(dst, src, bytes, hipMemcpyDeviceToDevice)?;
        submit(&*resolve(stream)?, Mode::Async, &request)
    }

    /// Where a variable is on the current device.
    fn hipGetSymbolAddress(address: Out<*mut c_void>, symbol: *const c_void) -> Result {
        let (device, address) = (current_device()?, address.required()?);
        address.write(pointer_to(registry::variable(symbol.addr(), device)?.address));
        Ok(())
    }

    /// The size of a variable.
    fn hipGetSymbolSize(bytes: Out<usize>, symbol: *const c_void) -> Result {
        let (device, bytes) = (current_device()?, bytes.required()?);
        bytes.write(registry::variable(symbol.addr(), device)?.bytes);
        Ok(())
    }
);
