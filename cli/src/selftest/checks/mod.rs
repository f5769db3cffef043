//! The checks, simplest first. Rule ids such as Q11 are those of `docs/driver-contract.md`.
//!
//! A check leans only on what those before it have shown, so the first that fails names the fault.

mod clocks;
mod coherence;
mod copies;
mod faults;
mod graphs;
mod interrupts;
mod kernels;
mod memory;
mod preemption;
mod queues;
mod residency;
mod textures;

use super::report::{Outcome, Verdict};
use super::rig::{Inapplicable, Trial};
use Stakes::*;
use anyhow::Result;
use rt_core::{Cause, Error};

pub const NOT_CHECKED: &str = "what follows a reset, NUMA placement, and Vulkan's semaphores";

pub struct Check {
    pub name: &'static str,
    /// What a pass shows.
    pub claim: &'static str,
    pub stakes: Stakes,
    body: fn(&Trial) -> Result<Figure>,
}

#[derive(Clone, Copy)]
pub enum Stakes {
    /// If it fails, so would all the rest.
    Basic,
    /// It does what ordinary programs do, and its kernels end by themselves.
    Ordinary,
    /// If it fails, the driver may have to reset the GPU.
    Risky,
}

/// What a check measured on the way.
type Figure = Option<String>;

impl Check {
    pub fn run(&self, trial: &Trial) -> Verdict {
        match (self.body)(trial) {
            Ok(detail) => Verdict { outcome: Outcome::Passed, detail },
            Err(error) => outcome_of(&error).because(format!("{error:#}")),
        }
    }
}

fn outcome_of(error: &anyhow::Error) -> Outcome {
    match error.downcast_ref() {
        // The driver has noticed a hang before the time limit did.
        Some(Error::Failed(failure)) if failure.cause == Cause::Reset => Outcome::Hung,
        _ if error.is::<Inapplicable>() => Outcome::NotApplicable,
        _ => Outcome::Failed,
    }
}

macro_rules! checks {
    ($($name:literal, $stakes:ident, $body:path, $claim:literal;)*) => {
        &[$(Check { name: $name, claim: $claim, stakes: $stakes, body: $body }),*]
    };
}

pub static CHECKS: &[Check] = checks! {
    "queue", Basic, queues::signal, "firmware takes a new queue, and completes a signal";
    "kernel", Basic, kernels::store, "a kernel loads, runs and writes host memory";
    "grid", Ordinary, kernels::grid, "each work-item of a grid runs once, on whichever XCC";
    "shared-memory", Ordinary, kernels::shared_memory, "a block has all of its LDS to itself";
    "kernel-order", Ordinary, coherence::kernel_order, "each kernel sees what the last one wrote";
    "ring", Ordinary, queues::ring, "packets and arguments arrive whole as their rings wrap";
    "host-memory", Ordinary, coherence::host_memory, "kernels and the host see each other's stores";
    "live-memory", Ordinary, coherence::live_memory, "they do so while a kernel runs";
    "atomics", Ordinary, coherence::atomics, "the GPU's atomics and the CPU's lose no update";
    "interrupts", Ordinary, interrupts::wake, "finished work wakes a sleeping thread";
    "small-copies", Ordinary, copies::small, "copies by a kernel, or through the BAR, are right";
    "copy-engine", Ordinary, copies::engine, "SDMA copies ranges and rectangles";
    "engine-caches", Ordinary, copies::caches, "kernels and SDMA see each other's stores";
    "new-code", Ordinary, kernels::new_code, "new code replaces old at the same address";
    "scratch", Ordinary, kernels::scratch, "firmware stalls for scratch, and gives each wave its own";
    "many-queues", Ordinary, queues::many, "the scheduler maps many queues, and wakes idle ones";
    "streams", Ordinary, queues::streams, "streams of any priority overlap, and wait for events";
    "masks", Ordinary, residency::mask, "a queue keeps to its compute units";
    "clocks", Ordinary, clocks::rates, "events and kernels tell time at the rate that is published";
    "trace-clock", Ordinary, clocks::trace, "a trace puts kernels where they ran on the host's clock";
    "graphs", Ordinary, graphs::aql, "a graph of AQL packets keeps its place in a stream";
    "textures", Ordinary, textures::sample, "mip levels, cubes and filters read what was written";
    "managed-memory", Ordinary, memory::managed, "managed memory keeps its contents as it moves";
    "migration", Ordinary, memory::migration, "a prefetch takes pages off the host";
    "virtual-memory", Ordinary, memory::mappings, "a new mapping is live when its call returns";
    "peers", Ordinary, copies::peers, "this GPU and the next copy and share memory";
    "cooperative", Ordinary, residency::cooperative, "the largest cooperative grids are resident at once";
    "preemption", Ordinary, preemption::suspend, "a suspended kernel stops, and resumes unharmed";
    "eviction", Ordinary, preemption::evict, "a kernel survives the host replacing pinned pages";
    "pm4-graphs", Risky, graphs::pm4, "a graph on a PM4 queue keeps its place in a stream";
    "pm4-preemption", Risky, graphs::evicted_pm4, "that queue can be evicted while it waits";
    "grid-barrier", Risky, residency::barrier, "the hardware's grid barrier holds every block";
    "debug-trap", Risky, faults::debug_trap, "the trap handler resumes a wave as it was";
    "abort", Risky, faults::abort, "the trap handler reports a kernel that aborts";
    "page-fault", Risky, faults::page_fault, "a wild store is reported with its address";
};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reset_counts_as_a_hang() {
        for (cause, outcome) in [(Cause::Reset, Outcome::Hung), (Cause::Trap, Outcome::Failed)] {
            let failure = rt_core::Failure { device: 0, cause, kernels: Vec::new() };
            let error = anyhow::Error::from(Error::Failed(failure.into())).context("meanwhile");
            assert!(outcome_of(&error) == outcome, "{cause}");
        }
    }
}
