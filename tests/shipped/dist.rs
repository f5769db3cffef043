//! The shipped files, built afresh, and ways to run programs on them.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use toolchain::{Hip, Run, time_limited, workspace, wrapped};

/// A file under target/dist.
pub fn path(name: &str) -> PathBuf {
    static BUILT: LazyLock<()> = LazyLock::new(|| {
        Command::new(env!("CARGO"))
            .args(["xtask", "dist"])
            .current_dir(workspace())
            .read()
            .unwrap();
    });
    LazyLock::force(&BUILT);
    workspace().join("target/dist").join(name)
}

pub fn library(hip: Hip) -> PathBuf {
    path("lib").join(hip.soname())
}

/// `program` under `bellpull ARGUMENTS --`, with a time limit.
pub fn bellpull(arguments: &[&str], program: &Command) -> Command {
    let mut bellpull = Command::new(path("bin/bellpull"));
    bellpull.args(arguments).arg("--");
    time_limited(120, &wrapped(bellpull, program))
}

/// `program` under `bellpull sim OPTIONS`, finding our library through `LD_LIBRARY_PATH`.
pub fn simulated(options: &[&str], program: &Command) -> Command {
    let mut command = bellpull(&[&["sim"], options].concat(), program);
    command.env("LD_LIBRARY_PATH", path("lib"));
    command
}
