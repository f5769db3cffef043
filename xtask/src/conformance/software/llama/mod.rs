//! llama.cpp's HIP back end, as Debian builds it.

mod bundles;
mod model;
mod operations;
mod roots;

pub use roots::Roots;

use super::sid;
use super::simulator::Simulator;
use super::suite::Suite;
use anyhow::Result;
use std::path::PathBuf;
use std::process::Command;
use toolchain::debian::Suite::Sid;

const BACK_ENDS: &str = "usr/lib/x86_64-linux-gnu/ggml/backends0";

pub fn suite(simulator: &Simulator) -> Result<Suite> {
    let packages = packages()?;
    let ggml = sid::version(&packages, "libggml0-backend-hip")?;
    let versions = format!("{ggml}, {}", sid::versions(&packages, "llama.cpp-tests")?);
    let mut programs = vec![operations::program(simulator)?];
    programs.extend(model::programs());
    Ok(Suite { versions, programs })
}

fn packages() -> Result<PathBuf> {
    Sid.unpack(&[
        "libggml0",
        "libggml0-backend-hip",
        "libhipblas2",
        "libllama0",
        "llama.cpp-tests",
        "llama.cpp-tools",
    ])
}

/// Runs a file of the packages.
fn command(program: &str) -> Result<Command> {
    let packages = packages()?;
    let mut libraries = toolchain::Libraries::of_root(&sid::root()?);
    let folders = [&packages, &sid::rocblas()?].map(|folder| folder.join(sid::LIBRARY_FOLDER));
    libraries.folders.push(folders[0].join("llama"));
    libraries.folders.extend(folders);
    let mut command = libraries.command(&packages.join(program));
    sid::use_rocblas(&mut command)?;
    // ggml looks for its back ends in the working folder, and would start gdb after a failure.
    command.current_dir(packages.join(BACK_ENDS)).env("GGML_NO_BACKTRACE", "1");
    command.env("OMP_THREAD_LIMIT", "1");
    Ok(command)
}
