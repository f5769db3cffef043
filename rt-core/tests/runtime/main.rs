//! The runtime's public API on simulated GPUs. A broken rule of the driver contract fails the test.

#![allow(clippy::undocumented_unsafe_blocks, reason = "the kernels are the tests' own")]

mod coherence;
mod discovery;
mod faults;
mod graphs;
mod heap;
mod hosts;
mod ipc;
mod launch;
mod managed;
mod memory;
mod model;
mod pinning;
mod pools;
mod raw;
mod resources;
mod rig;
mod schedule;
mod scratch;
mod semaphores;
mod services;
mod streams;
mod stress;
mod textures;
mod timeline;
mod transfer;
mod vmm;
mod wraps;
