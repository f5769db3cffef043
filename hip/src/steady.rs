//! The way in for calls that nearly always find everything ready: launches, records, waits and replays.
//!
//! It takes no process-wide lock and no reference count. If anything is unusual or wrong the call
//! does nothing, and its general path takes over.

use crate::{
    api::stream::STREAMS,
    handles::Table,
    hazards::{Announcement, Use},
    process, thread,
    types::*,
};
use core::ptr::NonNull;
use rt_core::Stream;

/// The right to borrow the one object that a call uses besides its stream.
pub struct Borrower<'a>(&'a Announcement<'a>);

impl<'a> Borrower<'a> {
    #[inline(always)]
    pub fn borrow<T: Send + Sync>(self, table: &'static Table<T>, handle: usize) -> Option<&'a T> {
        // SAFETY: the word keeps the handle until the announcement ends, since this is used up.
        table.borrow(self.0, Use::Object, handle).map(|object| unsafe { object.as_ref() })
    }
}

/// Gives `work` the stream that a handle names, and returns whether the call has been done. `work`
/// must not wait, nor run a program's code.
#[inline(always)]
pub fn attempt(handle: hipStream_t, work: impl FnOnce(&Stream, Borrower) -> Option<bool>) -> bool {
    let Some(process) = process::running() else { return false };
    let Some(hazards) = thread::begin_steady_call() else { return false };
    let announcement = hazards.steady();
    // The null stream, `hipStreamLegacy` and `hipStreamPerThread` are 0, 1 and 2.
    let stream = match handle {
        _ if handle.0 > hipStreamPerThread.0 => {
            STREAMS.borrow(&announcement, Use::Stream, handle.0)
        }
        hipStreamPerThread => STREAMS.borrow(&announcement, Use::Stream, thread::own_stream()),
        _ => process.null_streams.get(thread::device()).map(NonNull::from),
    };
    let Some(stream) = stream else { return false };
    // SAFETY: a null stream lasts for ever, and another's word keeps it until the announcement ends.
    work(unsafe { stream.as_ref() }, Borrower(&announcement)) == Some(true)
}

/// Like `export_with_stream!`, for a function whose `steady` body, which is given a [`Borrower`],
/// is [attempted](attempt) first.
macro_rules! export_steady {
    (
        $(#[$attribute:meta])*
        fn $name:ident / $per_thread:ident($($argument:ident: $type:ty),*) uses $stream:ident $body:block
        steady |$borrower:ident| $steady:block
    ) => {
        export_steady!(@one [$(#[$attribute])*] $name($($argument: $type),*) $stream = $stream, $body, $borrower, $steady);
        export_steady!(
            @one [#[doc = concat!("[`", stringify!($name), "`], with the thread's own stream as the default.")]]
            $per_thread($($argument: $type),*) $stream = $stream.or_per_thread(), $body, $borrower, $steady
        );
    };
    (
        @one [$($attribute:tt)*] $name:ident($($argument:ident: $type:ty),*)
        $stream:ident = $handle:expr, $body:block, $borrower:ident, $steady:block
    ) => {
        export!(
            $($attribute)*
            fn $name($($argument: $type),*) -> hipError_t {
                #[inline(never)]
                fn general($($argument: $type),*) -> hipError_t {
                    $crate::boundary::guard(stringify!($name), || -> $crate::Result {
                        let $stream = &*$crate::api::stream::resolve($handle)?;
                        $body
                    })
                }
                let is_done =
                    $crate::steady::attempt($handle, #[inline(always)] |$stream, $borrower| $steady);
                if is_done { hipSuccess } else { general($($argument),*) }
            }
        );
    };
}
