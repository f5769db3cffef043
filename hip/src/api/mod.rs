//! The functions of HIP that are implemented.

mod attributes;
mod compiler;
mod configured;
mod context;
mod cooperative;
mod device;
mod errors;
mod event;
mod function;
mod launch;
mod library;
mod limits;
pub(crate) mod memory;
pub(crate) mod module;
mod occupancy;
mod properties;
pub(crate) mod stream;
mod stream_work;
mod transfer;
mod values;

pub use {
    attributes::*, compiler::*, configured::*, context::*, cooperative::*, device::*, errors::*,
    event::*, function::*, launch::*, library::*, limits::*, memory::*, module::*, occupancy::*,
    properties::*, stream::*, stream_work::*, transfer::*, values::*,
};
