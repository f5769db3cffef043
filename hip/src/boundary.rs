//! What every call from C goes through.

use crate::thread;
use crate::types::{hipError_t, hipErrorInvalidValue, hipErrorUnknown, hipSuccess};
use core::fmt::Display;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// The result of a HIP call.
pub type Result<T = (), E = hipError_t> = core::result::Result<T, E>;

/// Defines functions of the C interface. No panic leaves them. One that returns [`Result`] gives C
/// a `hipError_t`, which becomes the thread's last result.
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
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($argument: $type),*)
            $(-> <$returned as $crate::boundary::Returned>::C)?
        {
            $crate::boundary::guard(move || $(-> $returned)? { $body })
        }
    )*};
}

#[inline(always)]
pub fn guard<R: Returned>(body: impl FnOnce() -> R) -> R::C {
    // The panic hook has already printed the cause.
    catch_unwind(AssertUnwindSafe(body)).unwrap_or(R::ON_PANIC).into_c()
}

/// What the body of an exported function may return.
pub trait Returned {
    type C;
    const ON_PANIC: Self;
    fn into_c(self) -> Self::C;
}

impl Returned for Result {
    type C = hipError_t;
    const ON_PANIC: Self = Err(hipErrorUnknown);

    #[inline(always)]
    fn into_c(self) -> hipError_t {
        thread::record(self.err().unwrap_or(hipSuccess))
    }
}

/// Types that reach C as they are, and leave the thread's last result alone.
macro_rules! plain {
    ($($type:ty = $on_panic:expr;)*) => {$(
        impl Returned for $type {
            type C = Self;
            const ON_PANIC: Self = $on_panic;
            fn into_c(self) -> Self::C {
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
    core::ffi::c_int = -1;
    *const core::ffi::c_char = core::ptr::null();
    *mut core::ffi::c_void = core::ptr::null_mut();
    hipError_t = hipErrorUnknown;
    crate::types::hipChannelFormatDesc = crate::types::hipChannelFormatDesc::NONE;
}

/// A pointer through which C receives a result. It is null, or valid for writing a `T`.
#[repr(transparent)]
pub struct Out<'a, T>(Option<&'a mut core::mem::MaybeUninit<T>>);

impl<'a, T> Out<'a, T> {
    /// Stores the result. A null pointer is `hipErrorInvalidValue`.
    pub fn set(self, value: T) -> Result {
        self.required()?.write(value);
        Ok(())
    }

    /// Refuses a null pointer before the work that makes the result is done.
    pub(crate) fn required(self) -> Result<&'a mut core::mem::MaybeUninit<T>> {
        self.0.ok_or(hipErrorInvalidValue)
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
        assert_eq!(guard(|| -> Result { panic!("a bug") }), hipErrorUnknown);
        assert_eq!(thread::take_last_result(), hipErrorUnknown);
    }
}
