//! tinygrad, whose direct backend opens /dev/kfd and writes its own packets.

use crate::{Llvm, python, workspace};
use anyhow::Result;
use std::path::PathBuf;
use std::process::Command;

/// Runs a script of the workspace in a Python that has NumPy, and tinygrad set to that backend.
pub fn command(script: &str) -> Result<Command> {
    let packages = python::install(&["tinygrad==0.14.0", "numpy"])?;
    let clang = PathBuf::from(Llvm::V19.tool("clang")?.get_program());
    let mut command = Command::new(python::interpreter()?);
    command.arg(workspace().join(script)).env("PYTHONPATH", packages);
    // Naming the interface keeps tinygrad from trying PCI and USB devices when it fails.
    command.env("DEV", "KFD+AMD:LLVM").env("CACHELEVEL", "0");
    command.env("LLVM_PATH", clang.with_file_name("../lib/libLLVM.so.1")).env("CC", clang);
    Ok(command)
}
