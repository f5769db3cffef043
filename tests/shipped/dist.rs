//! The shipped files, built afresh, and ways to run programs on them.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use toolchain::{Hip, Run, workspace};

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
