//! Graphs and stream capture.
//!
//! A [`Graph`](model::Graph) is edited node by node, and each node's [`Work`](work::Work) is checked
//! and prepared when it is given. Instantiation flattens the graph into an
//! [`Outline`](outline::Outline), which the core compiles. Locks are taken in this order: the
//! captures, an executable's launcher, its state, a graph, its children, a block of memory.

#[macro_use]
mod editing;

mod allocation;
mod block;
pub mod capture;
mod compiled;
mod dot;
mod executable;
mod kernel;
mod ledger;
mod model;
mod nodes;
mod objects;
mod outline;
mod semaphores;
mod structure;
mod transfer;
mod work;

pub(crate) use {
    allocation::{free_allocation, has_address, with_idle_memory},
    block::free_all as free_blocks,
    kernel::Launch,
};
