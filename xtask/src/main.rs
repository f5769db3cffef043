//! Development tasks: `cargo xtask --help`.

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
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Test => Command::new(env!("CARGO")).args(["test", "--workspace"]).run(),
        Task::Install => toolchain::install_all(),
    }
}
