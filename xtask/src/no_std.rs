//! The proof that the core crates, and all that they use, build without std.
//!
//! It needs no bare-metal target: they are checked against a copy of the sysroot that lacks std.

use crate::cargo;
use anyhow::{Result, ensure};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use toolchain::{Run, workspace};

const CORE: [&str; 4] = ["amdgpu-pm4", "bellpull-allocator", "bellpull-kfd", "bellpull-core"];
const KEPT: [&str; 3] = ["libcore-", "liballoc-", "libcompiler_builtins-"];
const TARGET: &str = "x86_64-unknown-linux-gnu";

pub fn prove() -> Result<()> {
    let sysroot = sysroot_without_std()?;
    let check = |packages: &[&str]| {
        let mut check = cargo();
        // Naming the target keeps the flag from build scripts and macros, which do use std.
        check.args(["check", "--quiet", "--all-features", "--target", TARGET]);
        check.args(packages.iter().map(|package| format!("--package={package}")));
        check.env("CARGO_ENCODED_RUSTFLAGS", format!("--sysroot={}", sysroot.display()));
        check
    };
    check(&CORE).run()?;

    let control = check(&["bellpull-hip-link"]).output()?;
    let refusal = String::from_utf8_lossy(&control.stderr);
    ensure!(refusal.contains("can't find crate for `std`"), "std was not kept out:\n{refusal}");
    println!("{} build without std", CORE.join(", "));
    Ok(())
}

fn sysroot_without_std() -> Result<PathBuf> {
    let libraries = Command::new("rustc").arg("--print=target-libdir").read()?;
    let sysroot = workspace().join("target/sysroot-without-std");
    let kept = sysroot.join("lib/rustlib").join(TARGET).join("lib");
    if kept.exists() {
        fs::remove_dir_all(&kept)?;
    }
    fs::create_dir_all(&kept)?;
    for entry in fs::read_dir(Path::new(libraries.trim_end()))? {
        let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
        if KEPT.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            std::os::unix::fs::symlink(path, kept.join(name))?;
        }
    }
    Ok(sysroot)
}
