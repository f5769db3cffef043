//! The functions of HIP that are implemented.

mod attributes;
mod compiler;
mod device;
mod errors;
mod event;
mod function;
mod launch;
mod memory;
pub(crate) mod module;
mod properties;
pub(crate) mod stream;
mod transfer;
mod values;

pub use {
    attributes::*, compiler::*, device::*, errors::*, event::*, function::*, launch::*, memory::*,
    module::*, properties::*, stream::*, transfer::*, values::*,
};
