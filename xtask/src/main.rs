//! Development tasks: `cargo xtask --help`.

mod dist;
mod no_std;
mod test;

use anyhow::Result;
use clap::Parser;
use std::process::Command;

#[derive(Parser)]
enum Task {
    /// Run the tests that need only Rust, and list those left out
    Test(test::Test),

    /// Install the compilers, headers and peers that `test --all` needs
    Install,

    /// Build the programs and libraries that we ship, under target/dist
    Dist,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Test(test) => test.run(),

        Task::Install => toolchain::install_all(),

        Task::Dist => dist::run(),
    }
}

/// The cargo that built this program, at the root of the workspace.
fn cargo() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(toolchain::workspace());
    cargo
}
