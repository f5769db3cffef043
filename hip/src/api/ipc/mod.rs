//! Sharing memory, events and pools between processes.
//!
//! A handle names a process and something that it has. Opening one asks that process for the
//! descriptor, since mainline Linux has no other way to share a buffer (M12).

mod event;
mod exporter;
mod external;
mod handle;
mod memory;
mod pages;
mod pool;
mod semaphore;
mod socket;

pub(crate) use {event::Interprocess, semaphore::Steps};
pub use {event::*, external::*, memory::*, pool::*, semaphore::*};

use crate::{Error, types::hipErrorOperatingSystem};

/// The error for a system call that failed while it was `doing` something.
fn failed<E: Into<std::io::Error>>(doing: &'static str) -> impl Fn(E) -> Error {
    move |error| hipErrorOperatingSystem.because(format_args!("{doing} failed: {}", error.into()))
}
