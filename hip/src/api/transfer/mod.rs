//! Copies and fills. The kind of a copy is only checked: the addresses say where the memory is.

use super::{
    memory::{address_of, pointer_to},
    stream::resolve,
};
use crate::{Out, Result, process::current_device, registry, types::*};
use core::ffi::{c_int, c_void};
use rt_core::{MemoryKind, Plain, Stream};

/// Whether a call returns before its work is done.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Work that the host cannot see still goes on in the background (B38).
    Blocking,
    Async,
}

use Mode::*;

/// # Safety
///
/// As for [`Stream::copy_raw`].
pub(crate) unsafe fn copy(
    stream: &Stream,
    mode: Mode,
    dst: *mut c_void,
    src: *const c_void,
    bytes: usize,
    kind: hipMemcpyKind,
) -> Result {
    let on_device = match kind {
        hipMemcpyHostToHost | hipMemcpyDefault => [false, false],
        hipMemcpyHostToDevice => [true, false],
        hipMemcpyDeviceToHost => [false, true],
        hipMemcpyDeviceToDevice | hipMemcpyDeviceToDeviceNoCU => [true, true],
        _ => {
            return Err(hipErrorInvalidMemcpyDirection
                .because(format_args!("{} is not a kind of copy", kind.0)));
        }
    };
    if bytes == 0 {
        return Ok(());
    }
    let device = stream.device();
    let mut is_local = true;
    for ((end, pointer), on_device) in
        [("destination", dst.cast_const()), ("source", src)].into_iter().zip(on_device)
    {
        require!(!pointer.is_null(), "the {end} is null");
        if on_device || mode == Blocking {
            let class = device.runtime().find(address_of(pointer)).map(|found| found.class);
            require!(
                class.is_some() || !on_device,
                "the {end}, {pointer:p}, is not in a live device allocation"
            );
            is_local &= class.is_some_and(|class| {
                class.kind == MemoryKind::Device && class.device == device.index()
            });
        }
    }
    // SAFETY: passed on to the caller.
    unsafe {
        if mode == Async || is_local {
            stream.copy_raw(dst.cast(), src.cast(), bytes)?;
        } else {
            stream.copy_and_wait(dst.cast(), src.cast(), bytes)?;
        }
    }
    Ok(())
}

fn fill<T: Plain>(stream: &Stream, mode: Mode, dst: *mut c_void, value: T, count: usize) -> Result {
    if count == 0 {
        return Ok(());
    }
    require!(!dst.is_null(), "the destination is null");
    // SAFETY: the caller asked for this memory to be overwritten.
    unsafe { stream.fill_raw(address_of(dst), value, count) }?;
    let device = stream.device();
    let is_local = |class: rt_core::MemoryClass| {
        class.kind == MemoryKind::Device && class.device == device.index()
    };
    if mode == Blocking
        && !device.runtime().find(address_of(dst)).is_some_and(|found| is_local(found.class))
    {
        stream.synchronize()?;
    }
    Ok(())
}

/// The `bytes` at `offset` in a device variable.
fn symbol_range(
    stream: &Stream,
    symbol: *const c_void,
    offset: usize,
    bytes: usize,
) -> Result<*mut c_void> {
    let variable = registry::variable(symbol.addr(), stream.device())?;
    let fits = offset.checked_add(bytes).is_some_and(|end| end <= variable.bytes);
    require!(
        fits,
        "{bytes} bytes at offset {offset} overrun a variable of {} bytes",
        variable.bytes
    );
    Ok(pointer_to(variable.address + offset as u64))
}

/// A copy of a variable goes between it and the host, in `direction`, or within the device.
fn symbol_kind(kind: hipMemcpyKind, direction: hipMemcpyKind) -> Result<hipMemcpyKind> {
    if [direction, hipMemcpyDefault, hipMemcpyDeviceToDevice, hipMemcpyDeviceToDeviceNoCU]
        .contains(&kind)
    {
        return Ok(kind);
    }
    Err(hipErrorInvalidMemcpyDirection
        .because("the kind of copy does not have the variable on the device"))
}

/// Defines the blocking and the asynchronous form of a call, and their per-thread forms if it has
/// them. The asynchronous ones take a stream last.
macro_rules! transfers {
    ($(
        $(#[$doc:meta])*
        fn $blocking:ident $(/ $blocking_spt:ident)?, $async:ident $(/ $async_spt:ident)?
            ($($arguments:tt)*) |$stream:ident, $mode:ident| $body:block
    )*) => {$(
        transfers!(@one [$(#[$doc])*] $blocking ($($arguments)*) [] hipStream_t::NULL, Blocking, $stream $mode $body);
        transfers!(@one [$(#[$doc])*] $async ($($arguments)*) [handle] handle, Async, $stream $mode $body);
        transfers!(@one [] $($blocking_spt)? ($($arguments)*) [] hipStreamPerThread, Blocking, $stream $mode $body);
        transfers!(@one [] $($async_spt)? ($($arguments)*) [handle] handle.or_per_thread(), Async, $stream $mode $body);
    )*};
    (@one [$(#[$doc:meta])*] $name:ident($($argument:ident: $type:ty),*) [$($handle:ident)?] $which:expr, $how:expr, $stream:ident $mode:ident $body:block) => {
        export!(
            $(#[$doc])*
            fn $name($($argument: $type,)* $($handle: hipStream_t)?) -> Result {
                let (resolved, $mode) = (resolve($which)?, $how);
                let $stream = &*resolved;
                $body
            }
        );
    };
    (@one [] ($($unused:tt)*) $($rest:tt)*) => {};
}

transfers! {
    /// Copies between any two kinds of memory.
    fn hipMemcpy / hipMemcpy_spt, hipMemcpyAsync / hipMemcpyAsync_spt
        (dst: *mut c_void, src: *const c_void, bytes: usize, kind: hipMemcpyKind) |stream, mode| {
        // SAFETY: the caller vouches for its own memory.
        unsafe { copy(stream, mode, dst, src, bytes, kind) }
    }

    /// Copies from the host to a device.
    fn hipMemcpyHtoD, hipMemcpyHtoDAsync(dst: *mut c_void, src: *const c_void, bytes: usize) |stream, mode| {
        // SAFETY: the caller vouches for its own memory.
        unsafe { copy(stream, mode, dst, src, bytes, hipMemcpyHostToDevice) }
    }

    /// Copies from a device to the host.
    fn hipMemcpyDtoH, hipMemcpyDtoHAsync(dst: *mut c_void, src: *const c_void, bytes: usize) |stream, mode| {
        // SAFETY: the caller vouches for its own memory.
        unsafe { copy(stream, mode, dst, src, bytes, hipMemcpyDeviceToHost) }
    }

    /// Copies from a device to a device.
    fn hipMemcpyDtoD, hipMemcpyDtoDAsync(dst: *mut c_void, src: *const c_void, bytes: usize) |stream, mode| {
        // SAFETY: both ends are checked.
        unsafe { copy(stream, mode, dst, src, bytes, hipMemcpyDeviceToDevice) }
    }

    /// Copies to a `__device__` or `__constant__` variable.
    fn hipMemcpyToSymbol / hipMemcpyToSymbol_spt, hipMemcpyToSymbolAsync / hipMemcpyToSymbolAsync_spt
        (symbol: *const c_void, src: *const c_void, bytes: usize, offset: usize, kind: hipMemcpyKind) |stream, mode| {
        let kind = symbol_kind(kind, hipMemcpyHostToDevice)?;
        let dst = symbol_range(stream, symbol, offset, bytes)?;
        // SAFETY: the caller vouches for its own memory.
        unsafe { copy(stream, mode, dst, src, bytes, kind) }
    }

    /// Copies from a `__device__` or `__constant__` variable.
    fn hipMemcpyFromSymbol / hipMemcpyFromSymbol_spt, hipMemcpyFromSymbolAsync / hipMemcpyFromSymbolAsync_spt
        (dst: *mut c_void, symbol: *const c_void, bytes: usize, offset: usize, kind: hipMemcpyKind) |stream, mode| {
        let kind = symbol_kind(kind, hipMemcpyDeviceToHost)?;
        let src = symbol_range(stream, symbol, offset, bytes)?;
        // SAFETY: the caller vouches for its own memory.
        unsafe { copy(stream, mode, dst, src, bytes, kind) }
    }

    /// Sets bytes to the low byte of `value`.
    fn hipMemset / hipMemset_spt, hipMemsetAsync / hipMemsetAsync_spt
        (dst: *mut c_void, value: c_int, bytes: usize) |stream, mode| {
        fill(stream, mode, dst, value as u8, bytes)
    }

    /// Sets bytes.
    fn hipMemsetD8, hipMemsetD8Async(dst: *mut c_void, value: u8, count: usize) |stream, mode| {
        fill(stream, mode, dst, value, count)
    }

    /// Sets 16-bit words.
    fn hipMemsetD16, hipMemsetD16Async(dst: *mut c_void, value: u16, count: usize) |stream, mode| {
        fill(stream, mode, dst, value, count)
    }

    /// Sets 32-bit words.
    fn hipMemsetD32, hipMemsetD32Async(dst: *mut c_void, value: c_int, count: usize) |stream, mode| {
        fill(stream, mode, dst, value, count)
    }
}

export!(
    /// [`hipMemcpy`] on a stream.
    fn hipMemcpyWithStream(
        dst: *mut c_void,
        src: *const c_void,
        bytes: usize,
        kind: hipMemcpyKind,
        stream: hipStream_t,
    ) -> Result {
        // SAFETY: the caller vouches for its own memory.
        unsafe { copy(&*resolve(stream)?, Blocking, dst, src, bytes, kind) }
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

unsupported! {
    crate::types::hipError_t = crate::types::hipErrorNotSupported;
    hipDrvMemcpy2DUnaligned
    hipDrvMemcpy3D
    hipDrvMemcpy3DAsync
    hipMemcpy2D
    hipMemcpy2DArrayToArray
    hipMemcpy2DAsync
    hipMemcpy2DAsync_spt
    hipMemcpy2DFromArray
    hipMemcpy2DFromArrayAsync
    hipMemcpy2DFromArrayAsync_spt
    hipMemcpy2DFromArray_spt
    hipMemcpy2DToArray
    hipMemcpy2DToArrayAsync
    hipMemcpy2DToArrayAsync_spt
    hipMemcpy2DToArray_spt
    hipMemcpy2D_spt
    hipMemcpy3D
    hipMemcpy3DAsync
    hipMemcpy3DAsync_spt
    hipMemcpy3DBatchAsync
    hipMemcpy3DPeer
    hipMemcpy3DPeerAsync
    hipMemcpy3D_spt
    hipMemcpyAtoA
    hipMemcpyAtoD
    hipMemcpyAtoH
    hipMemcpyAtoHAsync
    hipMemcpyBatchAsync
    hipMemcpyDtoA
    hipMemcpyFromArray
    hipMemcpyFromArray_spt
    hipMemcpyHtoA
    hipMemcpyHtoAAsync
    hipMemcpyParam2D
    hipMemcpyParam2DAsync
    hipMemcpyPeer
    hipMemcpyPeerAsync
    hipMemcpyToArray
    hipMemset2D
    hipMemset2DAsync
    hipMemset2DAsync_spt
    hipMemset2D_spt
    hipMemset3D
    hipMemset3DAsync
    hipMemset3DAsync_spt
    hipMemset3D_spt
    hipMemsetD2D16
    hipMemsetD2D16Async
    hipMemsetD2D32
    hipMemsetD2D32Async
    hipMemsetD2D8
    hipMemsetD2D8Async
}
