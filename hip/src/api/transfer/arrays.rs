//! The calls that copy to, from and between arrays. Offsets and widths count bytes.

use super::{
    Mode, Request,
    side::{Side, check_pitch},
    submit,
};
use crate::{
    Result,
    api::{memory::address_of, stream::resolve},
    types::*,
};
use core::ffi::c_void;
use rt_core::copy::Extent;

/// A place in an array, for the calls that have another error for a bad handle.
fn corner(array: hipArray_t, x: usize, y: usize) -> Result<Side> {
    Ok(Side::array(array).map_err(|error| error.with_code(hipErrorInvalidHandle))?.at(x, y, 0))
}

fn rows(start: *const c_void, pitch: usize, width: usize) -> Result<Side> {
    require!(!start.is_null(), "the pointer is null");
    check_pitch(pitch, width.max(1))?;
    Ok(Side::pointer(start, pitch, 0))
}

/// A copy within the first row of an array.
fn along_row(dst: Side, src: Side, bytes: usize, kind: hipMemcpyKind) -> Result<Request> {
    Request::between(dst, src, Extent::new(bytes, 1, 1), kind)
}

fn in_row(array: hipArray_t, offset: usize) -> Result<Side> {
    Ok(Side::array(array)?.at(offset, 0, 0))
}

fn range(start: *const c_void) -> Side {
    Side::pointer(start, 0, 0)
}

/// Copies `bytes` of an array from (`x`, `y`) on, row after row, to or from a range. That is the
/// rest of a row, whole rows, and the start of one more.
fn across_rows(
    stream: hipStream_t,
    (array, x, y): (hipArray_t, usize, usize),
    (start, bytes): (*const c_void, usize),
    request: impl Fn(Side, Side, Extent) -> Result<Request>,
) -> Result {
    let (stream, array) = (resolve(stream)?, Side::array(array)?);
    let row = array.row_bytes().unwrap_or(1);
    require!(!start.is_null(), "the pointer is null");
    require!(x < row, "the offset is {x}, and a row of the array has {row} bytes");
    let head = bytes.min((row - x) % row);
    let (whole, tail) = ((bytes - head) / row, (bytes - head) % row);
    let below = y.saturating_add(usize::from(head > 0));
    let part =
        |x, y, done, extent| request(array.at(x, y, 0), range(start.wrapping_add(done)), extent);
    let parts = [
        part(x, y, 0, Extent::new(head, 1, 1))?,
        part(0, below, head, Extent::new(row, whole, 1))?,
        part(0, below.saturating_add(whole), bytes - tail, Extent::new(tail, 1, 1))?,
    ];
    // The parts could each lie in an allocation, and yet not in the same.
    if let Some(found) = stream.device().runtime().find(address_of(start)) {
        found.check_extent(address_of(start), bytes)?;
    }
    parts.iter().try_for_each(|part| part.check(stream.device()).map(drop))?;
    parts.iter().try_for_each(|part| submit(&stream, Mode::Blocking, part))
}

fn from_array(
    stream: hipStream_t,
    dst: *mut c_void,
    src: (hipArray_t, usize, usize),
    bytes: usize,
    kind: hipMemcpyKind,
) -> Result {
    across_rows(stream, src, (dst, bytes), |array, range, extent| {
        Request::between(range, array, extent, kind)
    })
}

transfers! {
    /// Copies a rectangle to an array.
    fn hipMemcpy2DToArray / hipMemcpy2DToArray_spt, hipMemcpy2DToArrayAsync / hipMemcpy2DToArrayAsync_spt(
        dst: hipArray_t, x: usize, y: usize, src: *const c_void, pitch: usize,
        width: usize, height: usize, kind: hipMemcpyKind
    ) |_| {
        let src = rows(src, pitch, width)?;
        Request::between(corner(dst, x, y)?, src, Extent::new(width, height, 1), kind)
    }

    /// Copies a rectangle from an array.
    fn hipMemcpy2DFromArray / hipMemcpy2DFromArray_spt, hipMemcpy2DFromArrayAsync / hipMemcpy2DFromArrayAsync_spt(
        dst: *mut c_void, pitch: usize, src: hipArray_t, x: usize, y: usize,
        width: usize, height: usize, kind: hipMemcpyKind
    ) |_| {
        let src = corner(src, x, y)?;
        Request::between(rows(dst, pitch, width)?, src, Extent::new(width, height, 1), kind)
    }

    /// Copies a rectangle between arrays.
    fn hipMemcpy2DArrayToArray, _(
        dst: hipArray_t, dst_x: usize, dst_y: usize, src: hipArray_t, src_x: usize, src_y: usize,
        width: usize, height: usize, kind: hipMemcpyKind
    ) |_| {
        let (dst, src) = (corner(dst, dst_x, dst_y)?, corner(src, src_x, src_y)?);
        Request::between(dst, src, Extent::new(width, height, 1), kind)
    }

    /// Copies from the host to a one-dimensional array.
    fn hipMemcpyHtoA, hipMemcpyHtoAAsync
        (dst: hipArray_t, offset: usize, src: *const c_void, bytes: usize) |_| {
        along_row(in_row(dst, offset)?, range(src), bytes, hipMemcpyHostToDevice)
    }

    /// Copies from a one-dimensional array to the host.
    fn hipMemcpyAtoH, hipMemcpyAtoHAsync
        (dst: *mut c_void, src: hipArray_t, offset: usize, bytes: usize) |_| {
        along_row(range(dst), in_row(src, offset)?, bytes, hipMemcpyDeviceToHost)
    }

    /// Copies from a device to a one-dimensional array.
    fn hipMemcpyDtoA, _(dst: hipArray_t, offset: usize, src: *const c_void, bytes: usize) |_| {
        along_row(in_row(dst, offset)?, range(src), bytes, hipMemcpyDeviceToDevice)
    }

    /// Copies from a one-dimensional array to a device.
    fn hipMemcpyAtoD, _(dst: *mut c_void, src: hipArray_t, offset: usize, bytes: usize) |_| {
        along_row(range(dst), in_row(src, offset)?, bytes, hipMemcpyDeviceToDevice)
    }

    /// Copies between one-dimensional arrays.
    fn hipMemcpyAtoA, _
        (dst: hipArray_t, dst_offset: usize, src: hipArray_t, src_offset: usize, bytes: usize) |_| {
        along_row(in_row(dst, dst_offset)?, in_row(src, src_offset)?, bytes, hipMemcpyDeviceToDevice)
    }
}

export!(
    /// Copies a range to an array, row after row from a place in it.
    fn hipMemcpyToArray(
        dst: hipArray_t,
        x: usize,
        y: usize,
        src: *const c_void,
        bytes: usize,
        kind: hipMemcpyKind,
    ) -> Result {
        across_rows(hipStream_t::NULL, (dst, x, y), (src, bytes), |array, range, extent| {
            Request::between(array, range, extent, kind)
        })
    }

    /// Copies an array to a range, row after row from a place in it.
    fn hipMemcpyFromArray(
        dst: *mut c_void,
        src: hipArray_t,
        x: usize,
        y: usize,
        bytes: usize,
        kind: hipMemcpyKind,
    ) -> Result {
        from_array(hipStream_t::NULL, dst, (src, x, y), bytes, kind)
    }

    /// [`hipMemcpyFromArray`], with the thread's own stream as the default.
    fn hipMemcpyFromArray_spt(
        dst: *mut c_void,
        src: hipArray_t,
        x: usize,
        y: usize,
        bytes: usize,
        kind: hipMemcpyKind,
    ) -> Result {
        from_array(hipStreamPerThread, dst, (src, x, y), bytes, kind)
    }
);
