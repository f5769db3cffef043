//! A call's arguments and results, as text (B56).

use crate::{
    api::{hipKernelNameRef, hipKernelNameRefByPtr},
    dispatch::{Call, Kind},
    types::*,
};
use core::{
    ffi::{CStr, c_char},
    fmt::{Display, Formatter, Result},
    ptr::with_exposed_provenance,
};
use zerocopy::IntoBytes;

/// More of a string than this is left out.
const MAX_TEXT_BYTES: usize = 4096;

/// The unsigned number that some bytes hold. Only the first eight count.
fn number(bytes: &[u8]) -> u64 {
    let short = || bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte));
    bytes.first_chunk().map_or_else(short, |&word| u64::from_le_bytes(word))
}

/// A value of the program's, which vouches for any string in it.
struct Value<'a>(Kind, &'a [u8]);

impl Value<'_> {
    /// In quotes, with escapes, so that it stays one harmless line.
    ///
    /// # Safety
    ///
    /// `text` is null, or a C string.
    unsafe fn quote(text: *const c_char, f: &mut Formatter) -> Result {
        if text.is_null() {
            return f.write_str("null");
        }
        // SAFETY: passed on to the caller.
        let bytes = unsafe {
            core::slice::from_raw_parts(text.cast(), libc::strnlen(text, MAX_TEXT_BYTES))
        };
        let rest = if bytes.len() == MAX_TEXT_BYTES { "..." } else { "" };
        write!(f, "{:?}{rest}", &*String::from_utf8_lossy(bytes))
    }

    /// Null unless it stands for a kernel.
    fn kernel_name(&self) -> *const c_char {
        let address = number(self.1) as usize;
        // SAFETY: both only look the value up.
        unsafe {
            match self.0 {
                Kind::Function => hipKernelNameRef(hipFunction_t(address)),
                Kind::Stub => hipKernelNameRefByPtr(with_exposed_provenance(address)),
                _ => core::ptr::null(),
            }
        }
    }

    fn fields(&self, bytes: usize, in_hex: bool, f: &mut Formatter) -> Result {
        for (index, field) in self.1.chunks(bytes).map(number).enumerate() {
            f.write_str(if index == 0 { "{" } else { ", " })?;
            if in_hex { write!(f, "{field:#x}") } else { write!(f, "{field}") }?;
        }
        f.write_str("}")
    }
}

impl Display for Value<'_> {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let (kind, value) = (self.0, number(self.1));
        let address = value as usize;
        match kind {
            Kind::Void => Ok(()),
            Kind::Unsigned(_) => write!(f, "{value}"),
            Kind::Int => write!(f, "{}", value as i32),
            Kind::Float => write!(f, "{}", f32::from_bits(value as u32)),
            Kind::Error => write!(f, "{:?}", hipError_t(value as u32)),
            Kind::Direction => write!(f, "{:?}", hipMemcpyKind(value as u32)),
            Kind::Dim3 | Kind::Location => self.fields(4, false, f),
            Kind::Large(bytes) => self.fields(8, usize::from(bytes) != size_of::<hipExtent>(), f),
            // SAFETY: the program vouches for the string.
            Kind::Text => unsafe { Self::quote(with_exposed_provenance(address), f) },
            Kind::Pointer | Kind::Function | Kind::Stub => match self.kernel_name() {
                // SAFETY: a kernel's name lasts as long as its module, which the program is using.
                name if value == 0 || !name.is_null() => unsafe { Self::quote(name, f) },
                _ => write!(f, "{value:#x}"),
            },
        }
    }
}

/// The name of the kernel that a call has launched, if it is such a call.
pub fn kernel(call: &Call) -> Option<&CStr> {
    let first = call.function.parameters.first().filter(|_| call.function.is_launch)?;
    let name = Value(first.kind, call.argument(first)).kernel_name();
    // SAFETY: a kernel's name lasts as long as its module, which the program is using.
    (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) })
}

/// `name=value, name=value`.
pub struct Arguments<'a>(pub &'a Call);

impl Display for Arguments<'_> {
    fn fmt(&self, f: &mut Formatter) -> Result {
        for (index, parameter) in self.0.function.parameters.iter().enumerate() {
            let value = Value(parameter.kind, self.0.argument(parameter));
            write!(f, "{}{}={value}", if index == 0 { "" } else { ", " }, parameter.name)?;
        }
        Ok(())
    }
}

/// What a finished call returned, and after a success what it stored: `hipSuccess, *name=value`.
pub struct Results<'a>(pub &'a Call, pub u64);

impl Display for Results<'_> {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let Self(call, result) = self;
        match call.function.result {
            Kind::Void | Kind::Large(_) => return Ok(()),
            kind => Value(kind, &result.as_bytes()[..kind.bytes()]).fmt(f)?,
        }
        if call.function.result != Kind::Error || hipError_t(*result as u32) != hipSuccess {
            return Ok(());
        }
        for parameter in &call.function.parameters {
            let place = with_exposed_provenance::<u8>(number(call.argument(parameter)) as usize);
            if let Some(kind) = parameter.output.filter(|_| !place.is_null()) {
                // SAFETY: the call has just written there.
                let bytes = unsafe { core::slice::from_raw_parts(place, kind.bytes()) };
                write!(f, ", *{}={}", parameter.name, Value(kind, bytes))?;
            }
        }
        Ok(())
    }
}
