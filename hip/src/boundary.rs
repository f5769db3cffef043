//! What every call from C goes through.

use crate::types::{hipError_t, hipErrorInvalidValue, hipErrorUnknown, hipSuccess};
use crate::{Error, thread};
use core::ffi::{CStr, c_char, c_int};
use core::{fmt::Display, marker::PhantomData, mem::MaybeUninit};
use std::borrow::Cow;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// The result of a HIP call.
pub type Result<T = (), E = Error> = core::result::Result<T, E>;

/// Defines functions of the C interface. No panic leaves them. One that returns [`Result`] gives C
/// a `hipError_t`, which becomes the thread's last result.
///
/// What it defines is the function's body. C reaches that through the entry that a line of
/// `dispatch/functions.s` makes, and Rust calls it directly, unseen by tools.
///
/// Call it with parentheses, inside which rustfmt works.
macro_rules! export {
    ($(
        $(#[$attribute:meta])*
        fn $name:ident($($argument:ident: $type:ty),* $(,)?) $(-> $returned:ty)? $body:block
    )*) => {$(
        $(#[$attribute])*
        ///
        /// # Safety
        ///
        /// Each pointer is null, or valid for the use that HIP's documentation gives it.
        #[unsafe(export_name = concat!("bellpull_", stringify!($name)))]
        pub unsafe extern "C" fn $name($($argument: $type),*)
            $(-> <$returned as $crate::boundary::Returned>::C)?
        {
            $crate::boundary::guard(stringify!($name), move || $(-> $returned)? { $body })
        }
    )*};
}

/// Defines functions that take a stream, each with the form that code compiled for per-thread
/// streams calls. In the body, the argument after `uses` is the stream itself.
macro_rules! export_with_stream {
    ($(
        $(#[$attribute:meta])*
        fn $name:ident / $per_thread:ident($($argument:ident: $type:ty),* $(,)?) uses $stream:ident $body:block
    )*) => {$(
        export!(
            $(#[$attribute])*
            fn $name($($argument: $type),*) -> $crate::Result {
                let $stream = &*$crate::api::stream::resolve($stream)?;
                $body
            }

            #[doc = concat!("[`", stringify!($name), "`], with the thread's own stream as the default.")]
            fn $per_thread($($argument: $type),*) -> $crate::Result {
                let $stream = &*$crate::api::stream::resolve($stream.or_per_thread())?;
                $body
            }
        );
    )*};
}

#[inline(always)]
pub fn guard<R: Returned>(function: &str, body: impl FnOnce() -> R) -> R::C {
    // The panic hook has already printed the cause.
    catch_unwind(AssertUnwindSafe(body)).unwrap_or(R::ON_PANIC).into_c(function)
}

/// What the body of an exported function may return.
pub trait Returned {
    type C;
    const ON_PANIC: Self;
    fn into_c(self, function: &str) -> Self::C;
}

impl Returned for Result {
    type C = hipError_t;
    const ON_PANIC: Self = Err(Error::UNKNOWN);

    #[inline(always)]
    fn into_c(self, function: &str) -> hipError_t {
        match self {
            Ok(()) => thread::record(hipSuccess),
            Err(error) => error.deliver(function),
        }
    }
}

/// Types that reach C as they are, and leave the thread's last result alone.
macro_rules! plain {
    ($($type:ty = $on_panic:expr;)*) => {$(
        impl Returned for $type {
            type C = Self;
            const ON_PANIC: Self = $on_panic;
            fn into_c(self, _: &str) -> Self::C {
                self
            }
        }
    )*};
}

plain! {
    () = ();
    u16 = 0;
    usize = 0;
    f32 = f32::NAN;
    c_int = -1;
    *const c_char = core::ptr::null();
    *mut core::ffi::c_void = core::ptr::null_mut();
    hipError_t = hipErrorUnknown;
    crate::types::hipChannelFormatDesc = crate::types::hipChannelFormatDesc::NONE;
}

/// A pointer through which C receives a result. It is null, or valid for writing a `T`.
#[repr(transparent)]
pub struct Out<'a, T>(Option<&'a mut MaybeUninit<T>>);

impl<'a, T> Out<'a, T> {
    /// Stores the result. A null pointer is `hipErrorInvalidValue`.
    pub fn set(self, value: T) -> Result {
        self.required()?.write(value);
        Ok(())
    }

    /// Refuses a null pointer before the work that makes the result is done.
    pub(crate) fn required(self) -> Result<&'a mut MaybeUninit<T>> {
        self.0.ok_or_else(|| hipErrorInvalidValue.because("the pointer for a result is null"))
    }

    /// Stores a result that the caller need not ask for.
    pub fn set_if_wanted(self, value: T) {
        if let Some(place) = self.0 {
            place.write(value);
        }
    }
}

impl<'a, T: Copy> From<&'a mut T> for Out<'a, T> {
    fn from(place: &'a mut T) -> Self {
        // SAFETY: the layouts are the same, and this crate stores only whole values through it.
        Self(Some(unsafe { &mut *core::ptr::from_mut(place).cast() }))
    }
}

/// Refuses a null pointer to `what`.
pub(crate) fn given<T>(argument: Option<T>, what: &str) -> Result<T> {
    argument
        .ok_or_else(|| hipErrorInvalidValue.because(format_args!("the pointer to {what} is null")))
}

/// The `count` elements that C gave as a list of `what`.
///
/// # Safety
///
/// `start` is null, or valid for `count` elements.
pub(crate) unsafe fn list<'a, T>(start: *const T, count: usize, what: &str) -> Result<&'a [T]> {
    require!(!start.is_null(), "the list of {what} is null");
    require!(count <= isize::MAX as usize / size_of::<T>(), "no list has {count} {what}");
    // SAFETY: passed on to the caller.
    Ok(unsafe { core::slice::from_raw_parts(start, count) })
}

/// A string that C passes. It is null, or ends in NUL.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Text<'a>(*const c_char, PhantomData<&'a CStr>);

impl<'a> Text<'a> {
    /// Refuses a null pointer, saying that `what` is null.
    pub(crate) fn bytes(self, what: &str) -> Result<&'a [u8]> {
        require!(!self.0.is_null(), "{what} is null");
        // SAFETY: the type promises a string.
        Ok(unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }

    /// Refuses a null pointer and an empty string.
    pub(crate) fn name(self) -> Result<Cow<'a, str>> {
        let name = self.bytes("the name")?;
        require!(!name.is_empty(), "the name is empty");
        Ok(String::from_utf8_lossy(name))
    }
}

impl<'a> From<&'a CStr> for Text<'a> {
    fn from(text: &'a CStr) -> Self {
        Self(text.as_ptr(), PhantomData)
    }
}

/// A buffer in which C receives a string.
pub(crate) struct TextOut<'a>(&'a mut [MaybeUninit<u8>]);

impl TextOut<'_> {
    /// # Safety
    ///
    /// `buffer` is null, or valid for writing `len` bytes.
    pub unsafe fn new(buffer: *mut c_char, len: c_int) -> Result<Self> {
        require!(!buffer.is_null() && len > 0, "the buffer is null or empty");
        // SAFETY: passed on to the caller.
        Ok(Self(unsafe { core::slice::from_raw_parts_mut(buffer.cast(), len as usize) }))
    }

    /// Stores as much of `text` as fits before a NUL, and says whether that was all.
    pub fn write(self, text: &str) -> bool {
        let len = text.len().min(self.0.len() - 1);
        self.0[..len].write_copy_of_slice(&text.as_bytes()[..len]);
        self.0[len].write(0);
        len == text.len()
    }
}

/// Prints a line on stderr, in one piece. It cannot fail, even while the process ends.
#[cold]
pub fn report(message: impl Display) {
    let _ = std::io::stderr().write_all(format!("bellpull: {message}\n").as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_the_threads_error() {
        assert_eq!(guard("test", || -> Result { panic!("a bug") }), hipErrorUnknown);
        assert_eq!(thread::take_last_result(), hipErrorUnknown);
    }
}
