//! `cargo xtask dist`: what we ship, under target/dist.

use crate::{cargo, notices};
use anyhow::Result;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use toolchain::{Run, workspace};

pub fn run() -> Result<()> {
    // The command carries the same libraries, and builds them in the same folder.
    hip_link::build(workspace(), &target("hip"), true, &path("lib"))?;
    ship_program("bellpull", "release", &[])?;
    // The guest's program is only for the tests, and shares the work.
    ship_program("bare-saxpy", "bare", &["--package=guest", "--features=bare"])
}

/// Packs what `bellpull install` lays out, with the manual. [`run`] comes first.
pub fn tarball() -> Result<PathBuf> {
    let name = concat!("bellpull-", env!("CARGO_PKG_VERSION"), "-x86_64-linux");
    let staging = tempfile::tempdir()?;
    let prefix = staging.path().join(name);
    Command::new(path("bin/bellpull")).arg("install").arg(&prefix).read()?;
    let docs = prefix.join("share/doc/bellpull");
    let mut copy = system_tool("cp");
    copy.args(["-R", "README.md", "CHANGELOG.md", "docs"]).current_dir(workspace());
    copy.arg(&docs).run()?;
    notices::write(&docs.join("third-party"))?;

    let mut tar = system_tool("tar");
    tar.args(["--create", "--gzip", "--sort=name", "--owner=0", "--group=0", "--mode=go=rX"]);
    let new = tempfile::Builder::new().make_in(path(""), |path| fs::File::create_new(path))?;
    tar.arg("--file").arg(new.path()).arg("--directory").arg(staging.path()).arg(name).run()?;
    let tarball = path(&format!("{name}.tar.gz"));
    new.persist(&tarball)?;
    Ok(tarball)
}

/// The tests run with only Rust and its linker on `PATH`.
pub fn system_tool(name: &str) -> Command {
    let mut tool = Command::new(name);
    tool.env("PATH", "/usr/bin:/bin");
    tool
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
