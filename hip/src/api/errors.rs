//! The thread's last error, and the names of errors.

use crate::abi::Abi;
use crate::types::*;
use crate::{Out, thread};
use core::ffi::{CStr, c_char};

export!(
    /// Returns the thread's last error, and clears it.
    fn hipGetLastError() -> hipError_t {
        thread::take_last_error(Abi::current())
    }

    /// Returns the thread's last error.
    fn hipPeekAtLastError() -> hipError_t {
        thread::last_error(Abi::current())
    }

    /// Returns the result of the thread's previous call, and clears it.
    fn hipExtGetLastError() -> hipError_t {
        thread::take_last_result()
    }

    /// The name of an error.
    fn hipGetErrorName(error: hipError_t) -> *const c_char {
        error.name().unwrap_or(UNKNOWN_NAME).as_ptr()
    }

    /// The meaning of an error.
    fn hipGetErrorString(error: hipError_t) -> *const c_char {
        error.meaning().unwrap_or(UNKNOWN_MEANING).as_ptr()
    }

    /// Gives the name of an error, and fails if it has none.
    fn hipDrvGetErrorName(error: hipError_t, name: Out<*const c_char>) -> hipError_t {
        describe(error.name(), UNKNOWN_NAME, name)
    }

    /// Gives the meaning of an error, and fails if it has none.
    fn hipDrvGetErrorString(error: hipError_t, meaning: Out<*const c_char>) -> hipError_t {
        describe(error.meaning(), UNKNOWN_MEANING, meaning)
    }
);

const UNKNOWN_NAME: &CStr = c"hipErrorUnknown";
const UNKNOWN_MEANING: &CStr = c"unknown error";

/// Describing an error never replaces the thread's last one.
fn describe(text: Option<&CStr>, unknown: &CStr, out: Out<*const c_char>) -> hipError_t {
    match (out.set(text.unwrap_or(unknown).as_ptr()), text) {
        (Ok(()), Some(_)) => hipSuccess,
        _ => hipErrorInvalidValue,
    }
}
