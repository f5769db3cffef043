//! Tests of what `cargo xtask dist` ships, used from outside as people use it.

mod bad_input;
mod bare;
mod behaviours;
mod compatibility;
mod descriptors;
mod dist;
mod examples;
mod install;
mod library;
mod packages;
mod programs;
mod reliability;
mod roots;
mod scheduling;
mod spirv;
mod tools;
mod traces;
