//! Packages of conda-forge, through micromamba.

use crate::{Run, cache};
use anyhow::{Context, Result};
use std::path::PathBuf;
use std::process::Command;

/// The prefix of an environment that holds `packages` (`name=version`) and what they need.
pub fn install(packages: &[&str]) -> Result<PathBuf> {
    create("environments", packages, &[])
}

/// The prefix of an environment that holds `packages` alone.
pub fn unpack(packages: &[&str]) -> Result<PathBuf> {
    create("packages", packages, &["--no-deps"])
}

fn create(kind: &str, packages: &[&str], options: &[&str]) -> Result<PathBuf> {
    let folder = cache::cached(&format!("conda/{kind}/{}", cache::name_for(packages)), |folder| {
        eprintln!("fetching {} from conda-forge", packages.join(" "));
        let downloads = cache::root()?.join("conda/downloads");
        let _lock = cache::lock(&downloads)?;
        Command::new("micromamba")
            .args(["create", "--yes", "--quiet", "--override-channels", "--channel=conda-forge"])
            .args(options)
            .arg("--root-prefix")
            .arg(downloads)
            .arg("--prefix")
            .arg(folder.join("prefix"))
            .args(packages)
            .read()
            .context("conda-forge's packages need micromamba on PATH")?;
        Ok(())
    })?;
    Ok(folder.join("prefix"))
}
