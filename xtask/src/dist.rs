//! `cargo xtask dist`: what we ship, under target/dist.

use crate::cargo;
use anyhow::Result;
use std::fs;
use std::path::PathBuf;
use toolchain::{Run, workspace};

pub fn run() -> Result<()> {
    // The command carries the same libraries, and builds them in the same folder.
    hip_link::build(workspace(), &target("hip"), true, &path("lib"))?;
    ship_program("bellpull", "release", &[])?;
    ship_program("bare-saxpy", "bare", &["--features=bare"])
}

/// A file or folder under target/dist.
pub fn path(name: &str) -> PathBuf {
    target("dist").join(name)
}

fn target(name: &str) -> PathBuf {
    workspace().join("target").join(name)
}

fn ship_program(package: &str, profile: &str, options: &[&str]) -> Result<()> {
    let mut build = cargo();
    build.args(["build", "--package", package, "--profile", profile]).args(options);
    build.arg("--target-dir").arg(target("")).run()?;

    // A program that is running cannot be written to, but can be replaced.
    let shipped = path("bin").join(package);
    let new = shipped.with_added_extension(format!("new{}", std::process::id()));
    fs::create_dir_all(path("bin"))?;
    fs::copy(target(profile).join(package), &new)?;
    Ok(fs::rename(new, shipped)?)
}
