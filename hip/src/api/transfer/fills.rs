//! Fills of ranges, rectangles and boxes.

use super::{Request, request::Parameters, side::Side};
use crate::{Result, api::memory::address_of, types::*};
use core::ffi::{c_int, c_uint, c_void};
use rt_core::{
    Plain,
    copy::{Extent, Pitched, Transfer},
};

impl Request {
    /// A fill in the form of a graph node, which may not be empty.
    pub fn of_memset(fill: &hipMemsetParams) -> Result<Self> {
        let hipMemsetParams { dst, elementSize, height, pitch, value, width } = *fill;
        require!(width != 0 && height != 0, "the fill is empty");
        // One row needs no pitch.
        let used = if height == 1 { 0 } else { pitch };
        require!(height == 1 || pitch != 0, "the pitch is 0");
        let request = match elementSize {
            1 => rectangle(dst, used, value as u8, width, height),
            2 => rectangle(dst, used, value as u16, width, height),
            4 => rectangle(dst, used, value, width, height),
            _ => Err(hipErrorInvalidValue
                .because(format_args!("an element has 1, 2 or 4 bytes, not {elementSize}"))),
        };
        Ok(Self { parameters: Parameters::Fill(*fill), ..request? })
    }
}

/// The width counts elements. A node can report only the first slice.
fn of_box<T: Plain + Into<c_uint>>(
    pointer: hipPitchedPtr,
    value: T,
    hipExtent { width, height, depth }: hipExtent,
) -> Result<Request> {
    let (dst, pitch) = (pointer.ptr, pointer.pitch);
    let extent = Extent::new(width.saturating_mul(size_of::<T>()), height, depth);
    let transfer = if extent.is_empty() {
        Transfer::fill_box(Pitched::rows(address_of(dst), pitch), value, Extent::new(0, 0, 0))?
    } else {
        Transfer::fill_box(Side::pitched(pointer).rows("destination", extent)?, value, extent)?
    };
    let (elementSize, value) = (size_of::<T>() as c_uint, value.into());
    let parameters = hipMemsetParams { dst, elementSize, height, pitch, value, width };
    Ok(Request { transfer, parameters: Parameters::Fill(parameters) })
}

fn rectangle<T: Plain + Into<c_uint>>(
    ptr: *mut c_void,
    pitch: usize,
    value: T,
    width: usize,
    height: usize,
) -> Result<Request> {
    let pointer = hipPitchedPtr { ptr, pitch, xsize: 0, ysize: 0 };
    of_box(pointer, value, hipExtent { width, height, depth: 1 })
}

/// The header says that these widths count elements, but AMD's runtime and its tests count bytes.
fn wide_rectangle<T: Plain + Into<c_uint>>(
    dst: *mut c_void,
    pitch: usize,
    value: T,
    bytes: usize,
    height: usize,
) -> Result<Request> {
    let size = size_of::<T>();
    require!(
        bytes.is_multiple_of(size),
        "the width counts bytes, and {bytes} is not a whole number of {size}-byte words"
    );
    rectangle(dst, pitch, value, bytes / size, height)
}

fn range<T: Plain + Into<c_uint>>(dst: *mut c_void, value: T, count: usize) -> Result<Request> {
    require!(count == 0 || !dst.is_null(), "the destination is null");
    let transfer = Transfer::fill(address_of(dst), value, count);
    let (elementSize, value) = (size_of::<T>() as c_uint, value.into());
    let parameters = hipMemsetParams { dst, elementSize, height: 1, pitch: 0, value, width: count };
    Ok(Request { transfer, parameters: Parameters::Fill(parameters) })
}

transfers! {
    /// Sets bytes to the low byte of `value`.
    fn hipMemset / hipMemset_spt, hipMemsetAsync / hipMemsetAsync_spt
        (dst: *mut c_void, value: c_int, bytes: usize) |_| {
        range(dst, value as u8, bytes)
    }

    /// Sets bytes.
    fn hipMemsetD8, hipMemsetD8Async(dst: *mut c_void, value: u8, count: usize) |_| {
        range(dst, value, count)
    }

    /// Sets 16-bit words.
    fn hipMemsetD16, hipMemsetD16Async(dst: *mut c_void, value: u16, count: usize) |_| {
        range(dst, value, count)
    }

    /// Sets 32-bit words.
    fn hipMemsetD32, hipMemsetD32Async(dst: *mut c_void, value: c_int, count: usize) |_| {
        range(dst, value as u32, count)
    }

    /// Sets a rectangle to the low byte of `value`.
    fn hipMemset2D / hipMemset2D_spt, hipMemset2DAsync / hipMemset2DAsync_spt
        (dst: *mut c_void, pitch: usize, value: c_int, width: usize, height: usize) |_| {
        rectangle(dst, pitch, value as u8, width, height)
    }

    /// Sets a rectangle of bytes.
    fn hipMemsetD2D8, hipMemsetD2D8Async
        (dst: *mut c_void, pitch: usize, value: u8, width: usize, height: usize) |_| {
        rectangle(dst, pitch, value, width, height)
    }

    /// Sets a rectangle of 16-bit words, whose `width` counts bytes.
    fn hipMemsetD2D16, hipMemsetD2D16Async
        (dst: *mut c_void, pitch: usize, value: u16, width: usize, height: usize) |_| {
        wide_rectangle(dst, pitch, value, width, height)
    }

    /// Sets a rectangle of 32-bit words, whose `width` counts bytes.
    fn hipMemsetD2D32, hipMemsetD2D32Async
        (dst: *mut c_void, pitch: usize, value: c_uint, width: usize, height: usize) |_| {
        wide_rectangle(dst, pitch, value, width, height)
    }

    /// Sets a box to the low byte of `value`.
    fn hipMemset3D / hipMemset3D_spt, hipMemset3DAsync / hipMemset3DAsync_spt
        (dst: hipPitchedPtr, value: c_int, extent: hipExtent) |_| {
        of_box(dst, value as u8, extent)
    }
}
