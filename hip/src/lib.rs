//! libamdhip64: HIP's C interface. Each function checks its arguments, calls the core and maps the
//! result.
//!
//! The files in `exports/` list the symbols of each soname, with their versions. Every one of them
//! is a line of `dispatch/functions.s`, which leads to its body: that is defined by `export!`, or by a
//! line of `unsupported.rs`.

#![allow(non_camel_case_types, non_snake_case, non_upper_case_globals, reason = "HIP's names")]

#[macro_use]
mod error;
#[macro_use]
mod steady;
#[macro_use]
mod boundary;
#[macro_use]
mod unsupported;

pub mod abi;
pub mod api;
mod comgr;
mod dispatch;
mod fallible;
mod handles;
mod hazards;
mod hiprtc;
mod managed;
mod process;
mod registry;
mod scheduler;
mod spirv;
mod thread;
mod tools;
pub mod types;
mod variables;

pub use boundary::{Out, Result, Text, report};
pub use error::Error;
