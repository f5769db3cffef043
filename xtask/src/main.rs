//! Development tasks: `cargo xtask --help`.

use anyhow::{Result, ensure};
use clap::Parser;
use std::process::Command;

#[derive(Parser)]
enum Task {
    /// Run the tests.
    Test,
}

fn main() -> Result<()> {
    let Task::Test = Task::parse();
    let status = Command::new(env!("CARGO")).args(["test", "--workspace"]).status()?;
    ensure!(status.success(), "tests failed");
    Ok(())
}
