//! Policies in shared libraries, through the C interface of `include/bellpull_scheduler.h`.
//!
//! [`Scheduler::parse`](super::Scheduler::parse) takes one, and
//! [`export_policy!`](crate::export_policy) makes one of a Rust [`Policy`](super::Policy).

mod abi;
mod export;
mod import;

pub use abi::{Descriptor, SYMBOL, VERSION};
pub use export::Exported;
pub use import::split_path;
