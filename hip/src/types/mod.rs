//! HIP's C types and constants, under their own names.
//!
//! An enum is a wrapped integer, because C may pass any value. `since 7` marks what HIP 6 lacks.

#![allow(missing_docs, reason = "HIP's reference describes each field and constant")]

#[macro_use]
mod mirror;

mod device;
mod error;
mod graph;
mod ipc;
mod launch;
mod link;
mod memory;
mod pool;
mod properties;
mod stream;
mod texture;
mod transfer;

pub use {
    device::*, error::*, graph::*, ipc::*, launch::*, link::*, memory::*, pool::*, properties::*,
    stream::*, texture::*, transfer::*,
};
