//! Finding the whole of an image that C names by a pointer or a path.

use crate::{Result, boundary::Text, types::*};
use core::{cell::Cell, ffi::c_void, ptr};
use kfd::PAGE_SIZE;
use rt_core::code::{self, MAX_IMAGE_BYTES};
use std::{ffi::OsStr, fs, io, os::unix::ffi::OsStrExt, path::Path};

/// Whether the pages from `first`, which is aligned, up to `end` can be read.
fn can_read(first: usize, end: usize) -> bool {
    let start = ptr::without_provenance_mut(first);
    // SAFETY: this advice only faults pages in.
    unsafe { libc::madvise(start, end - first, libc::MADV_POPULATE_READ) == 0 }
}

/// The image at a bare pointer. Its own headers say how long it is, and those of a truncated one
/// claim too much, so each page is tried, once, before it is read.
///
/// # Safety
///
/// The memory does not change during `'a`.
pub(crate) unsafe fn image_at<'a>(start: *const c_void) -> Result<&'a [u8]> {
    require!(!start.is_null(), "the image is null");
    let untried = Cell::new(start.addr() & !(PAGE_SIZE - 1));
    let prefix = |len: usize| {
        let end = start.addr().checked_add(len)?.checked_next_multiple_of(PAGE_SIZE)?;
        if end > untried.get() {
            // A kernel older than 5.14 refuses the advice even for this function's own stack.
            let stack = ptr::from_ref(&end).addr() & !(PAGE_SIZE - 1);
            if !can_read(untried.get(), end) && can_read(stack, stack + 1) {
                return None;
            }
            untried.set(end);
        }
        // SAFETY: the pages can be read, and the caller vouches for the rest.
        Some(unsafe { core::slice::from_raw_parts(start.cast(), len) })
    };
    Ok(code::image_from(&prefix).map_err(rt_core::Error::from)?)
}

/// A device may have no end and a pipe no writer, so only a regular file is opened.
pub(crate) fn read_file<'a>(path: Text, contents: &'a mut Vec<u8>) -> Result<&'a [u8]> {
    let path = Path::new(OsStr::from_bytes(path.bytes("the path")?));
    require!(!path.as_os_str().is_empty(), "the path is empty");
    let refuse = |code: hipError_t, cause: &dyn core::fmt::Display| {
        code.because(format_args!("cannot read {path:?}: {cause}"))
    };
    let failed = |error: io::Error| match error.kind() {
        io::ErrorKind::OutOfMemory => refuse(hipErrorOutOfMemory, &error),
        _ => refuse(hipErrorFileNotFound, &error),
    };
    let file = fs::metadata(path).map_err(failed)?;
    if !file.is_file() || file.len() > MAX_IMAGE_BYTES {
        return Err(refuse(hipErrorInvalidImage, &"it is not a regular file of at most 16 GiB"));
    }
    *contents = fs::read(path).map_err(failed)?;
    Ok(contents)
}
