//! tinygrad, whose direct backend opens /dev/kfd and writes its own packets.

use crate::{Llvm, Run, cached, python, workspace};
use anyhow::Result;
use std::path::PathBuf;
use std::process::Command;

const VERSION: &str = "0.14.0";

/// Runs a script of the workspace in a Python that has NumPy, and tinygrad set to that backend.
pub fn command(script: &str) -> Result<Command> {
    let python = python::interpreter()?;
    let packages = cached(&format!("pypi/tinygrad-{VERSION}"), |folder| {
        let mut pip = Command::new(&python);
        pip.args(["-m", "pip", "install", &format!("tinygrad=={VERSION}"), "numpy", "--target"]);
        pip.arg(folder).read().map(drop)
    })?;
    let clang = PathBuf::from(Llvm::V19.tool("clang")?.get_program());
    let mut command = Command::new(python);
    command.arg(workspace().join(script)).env("PYTHONPATH", packages);
    // Naming the interface keeps tinygrad from trying PCI and USB devices when it fails.
    command.env("DEV", "KFD+AMD:LLVM").env("CACHELEVEL", "0");
    command.env("LLVM_PATH", clang.with_file_name("../lib/libLLVM.so.1")).env("CC", clang);
    Ok(command)
}
