//! The functions of HIP that are implemented.

mod errors;
mod values;

pub use errors::*;
pub use values::*;
