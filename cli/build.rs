//! Builds the libraries that the binary carries, since `cargo install` installs only programs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const REDIRECT: &str = "redirect/lib.rs";

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    println!("cargo::rerun-if-changed={REDIRECT}");
    if cfg!(clippy) {
        // Nothing will be run, so empty files do.
        let mut names = hip_link::MAJORS.map(hip_link::soname).to_vec();
        names.push(hip_link::STATIC.into());
        names.iter().try_for_each(|name| fs::write(out.join(name), ""))?;
    } else {
        build_hip(&out)?;
    }
    build_redirect(&out)
}

fn build_hip(out: &Path) -> io::Result<()> {
    let package = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").expect("cargo sets it"));
    let profile = env::var("PROFILE").expect("cargo sets it");
    // Beside the profile's folder, `cargo xtask dist` shares the work.
    let profile_dir = out.ancestors().find(|folder| folder.ends_with(&profile));
    let target_dir = profile_dir.and_then(Path::parent).unwrap_or(out).join("hip");
    let release = profile == "release";
    let workspace = package.parent().expect("cli has a parent");
    if !workspace.join("hip/link/Cargo.toml").exists() {
        // This is a packaged crate, whose sources never change.
        let workspace = out.join("workspace");
        hip_link::write_workspace(&workspace, &package)?;
        return hip_link::build(&workspace, &target_dir, release, out);
    }
    hip_link::build(workspace, &target_dir, release, out)?;

    // In make's syntax, where a space in a path has a backslash before it.
    let rule = fs::read_to_string(hip_link::archive(&target_dir, release).with_extension("d"))?;
    for source in rule.trim().replace("\\ ", "\0").split(' ').skip(1) {
        println!("cargo::rerun-if-changed={}", source.replace('\0', " "));
    }
    for input in ["Cargo.lock", "Cargo.toml", "hip/Cargo.toml"] {
        println!("cargo::rerun-if-changed={}", workspace.join(input).display());
    }
    Ok(())
}

/// Cargo cannot give one crate of a workspace its own panic strategy, so this one is rustc's.
fn build_redirect(out: &Path) -> io::Result<()> {
    let compiler = if cfg!(clippy) { "RUSTC_WORKSPACE_WRAPPER" } else { "RUSTC" };
    let mut rustc = Command::new(env::var_os(compiler).expect("cargo sets it"));
    rustc.args([REDIRECT, "--edition=2024", "--crate-type=cdylib", "-O", "-Cpanic=abort"]);
    rustc.args(["-Cstrip=symbols", "-Clink-args=-nostdlib -Wl,-z,defs", "-o"]);
    match rustc.arg(out.join("redirect.so")).status()?.success() {
        true => Ok(()),
        false => Err(io::Error::other(format!("{rustc:?} failed"))),
    }
}
