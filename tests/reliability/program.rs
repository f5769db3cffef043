//! The program in this folder, which `shipped/reliability.rs` and `cargo xtask soak` run.

use anyhow::Result;
use std::process::Command;
use toolchain::{Hip, HipSource, workspace};

/// The machine that it needs, as `bellpull sim --gpu` takes it.
pub const GPUS: &str = "gfx1100+gfx1100";

/// Builds it. The command lacks the mode, and finds the library through `LD_LIBRARY_PATH`.
pub fn command() -> Result<Command> {
    let source = HipSource::new("tests/reliability/main.hip").hip(Hip::V7);
    let mut command = Command::new(source.args(["-Xarch_host", "-O0"]).program()?);
    command.arg(workspace().join("examples/kernels/saxpy.hipfb"));
    Ok(command)
}
