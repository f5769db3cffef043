//! Python, and packages of PyPI.

use crate::{Run, cache, conda};
use anyhow::Result;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

/// An interpreter that has no packages but pip.
pub fn interpreter() -> Result<PathBuf> {
    Ok(conda::install(&["python=3.12", "pip"])?.join("bin/python"))
}

/// A folder for `PYTHONPATH` that holds `packages` (`name==version`) and what they need.
pub fn install(packages: &[&str]) -> Result<PathBuf> {
    cache::cached(&format!("pypi/{}", cache::name_for(packages)), |folder| {
        eprintln!("fetching {} from PyPI", packages.join(" "));
        let mut pip = pip("install")?;
        pip.args(packages).args(["--no-compile", "--target"]).arg(folder).read().map(drop)
    })
}

/// The unpacked source of a package, which may hold tests that its wheel lacks.
pub fn source(name: &str, version: &str) -> Result<PathBuf> {
    cache::cached(&format!("pypi/{name}-{version}-source"), |folder| {
        let mut pip = pip("download")?;
        pip.args(["--no-deps", "--no-binary", name, &format!("{name}=={version}")]);
        pip.current_dir(folder).read()?;
        let archive = folder.join(format!("{name}-{version}.tar.gz"));
        let mut tar = Command::new("tar");
        tar.args(["--extract", "--strip-components=1", "--file"]).arg(&archive);
        tar.current_dir(folder).read()?;
        Ok(fs::remove_file(archive)?)
    })
}

fn pip(verb: &str) -> Result<Command> {
    let mut command = Command::new(interpreter()?);
    command.args(["-m", "pip", verb, "--no-cache-dir"]);
    Ok(command)
}
