//! Tests of what `cargo xtask dist` ships, used from outside as people use it.

mod dist;
mod library;
