//! Development tasks: `cargo xtask --help`.

mod dist;

use anyhow::Result;
use clap::Parser;
use std::process::Command;
use toolchain::Run;

#[derive(Parser)]
enum Task {
    /// Run the tests.
    Test,
    /// Install the compilers, headers and peers that `test --all` needs.
    Install,
    /// Build the programs and libraries that we ship, under target/dist.
    Dist,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Test => Command::new(env!("CARGO")).args(["test", "--workspace"]).run(),
        Task::Install => toolchain::install_all(),
        Task::Dist => dist::run(),
    }
}
