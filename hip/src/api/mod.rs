//! The functions of HIP that are implemented.

mod attributes;
mod compiler;
mod configured;
mod context;
mod cooperative;
mod device;
mod errors;
pub(crate) mod event;
mod function;
pub(crate) mod graph;
pub(crate) mod ipc;
pub(crate) mod launch;
mod library;
mod limits;
mod link;
mod lookup;
pub(crate) mod memory;
pub(crate) mod module;
mod occupancy;
pub(crate) mod pool;
mod properties;
pub(crate) mod stream;
mod stream_attributes;
mod stream_work;
pub(crate) mod texture;
pub(crate) mod transfer;
pub(crate) mod values;
pub(crate) mod vmm;

pub use {
    attributes::*, compiler::*, configured::*, context::*, cooperative::*, device::*, errors::*,
    event::*, function::*, graph::*, ipc::*, launch::*, library::*, limits::*, link::*, lookup::*,
    memory::*, module::*, occupancy::*, pool::*, properties::*, stream::*, stream_attributes::*,
    stream_work::*, texture::*, transfer::*, values::*, vmm::*,
};
