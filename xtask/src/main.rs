//! Development tasks: `cargo xtask --help`.

mod bench;
mod conformance;
mod dist;
mod fuzz;
mod kernels;
#[cfg(test)]
mod manual;
mod mutants;
mod no_std;
mod notices;
mod rehearse;
mod soak;
mod study;
mod svg;
mod test;

use anyhow::Result;
use clap::Parser;
use std::process::Command;

#[derive(Parser)]
enum Task {
    /// Run the tests that need only Rust, and list those left out
    Test(test::Test),

    /// Rebuild the committed GPU code objects from their sources
    Kernels {
        /// Change nothing, and fail if any is out of date
        #[arg(long)]
        check: bool,
    },

    /// Install the compilers, headers and peers that `test --all` needs
    Install,

    /// Build the programs and libraries that we ship, and their tarball, under target/dist
    Dist,

    /// Install bellpull in each way that its users can, and try it outside the checkout
    Rehearse(rehearse::Rehearse),

    /// Measure the cost of HIP calls, ours beside AMD's, and the simulator's speed
    Bench(bench::Bench),

    /// Compare the scheduling policies in simulated time, with a table and a plot
    Study(study::Study),

    /// Make ten million mixed calls from several threads, and see that nothing grows
    Soak(soak::Soak),

    /// Remove each fence, flush and barrier bit of the runtime in turn, and see a test fail
    Mutants,

    /// Fuzz the parsers, guided by coverage, and random sequences of HIP calls
    Fuzz(fuzz::Fuzz),

    /// Run AMD's runtime, tinygrad and kfdtest on the simulator
    Conformance(conformance::Conformance),
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Test(test) => test.run(),
        Task::Kernels { check } => kernels::run(check),
        Task::Install => toolchain::install_all(),
        Task::Dist => dist::run().and_then(|()| dist::tarball().map(drop)),
        Task::Rehearse(rehearse) => rehearse.run(),
        Task::Bench(bench) => bench.run(),
        Task::Study(study) => study.run(),
        Task::Soak(soak) => soak.run(),
        Task::Mutants => mutants::run(),
        Task::Fuzz(fuzz) => fuzz.run(),
        Task::Conformance(conformance) => conformance.run(),
    }
}

/// The cargo that built this program, at the root of the workspace.
fn cargo() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(toolchain::workspace());
    cargo
}
