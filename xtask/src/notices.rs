//! The licences of other people's crates that are compiled into what we ship.

use crate::cargo;
use anyhow::Result;
use serde::Deserialize;
use std::fs;
use std::path::{Path, PathBuf};
use toolchain::Run;

const TARGET: &str = "x86_64-unknown-linux-gnu";
const NOTICES: [&str; 4] = ["LICEN", "UNLICEN", "COPY", "NOTICE"];

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    license: Option<String>,
    /// Ours have none.
    source: Option<String>,
    manifest_path: PathBuf,
}

/// Gives each crate a folder with its notices, and lists them all in `index.txt`.
pub fn write(folder: &Path) -> Result<()> {
    let mut tree = cargo();
    tree.args(["tree", "--package=bellpull", "--package=bellpull-hip", "--prefix=none"]);
    let shipped = tree.arg("--edges=normal,no-proc-macro").read()?;
    let mut metadata = cargo();
    metadata.args(["metadata", "--format-version=1", "--filter-platform", TARGET]);
    let Metadata { packages } = serde_json::from_str(&metadata.read()?)?;

    let mut index = String::new();
    fs::create_dir_all(folder)?;
    for Package { name, version, license, source, manifest_path } in packages {
        let is_named = |line: &str| line.split(' ').take(2).eq([&*name, &format!("v{version}")]);
        if source.is_none() || !shipped.lines().any(is_named) {
            continue;
        }
        index += &format!("{name} {version}: {}\n", license.as_deref().unwrap_or("see its folder"));
        let own = folder.join(format!("{name}-{version}"));
        for entry in fs::read_dir(manifest_path.with_file_name(""))? {
            let entry = entry?;
            let file = entry.file_name().to_string_lossy().to_uppercase();
            if entry.path().is_file() && NOTICES.iter().any(|start| file.starts_with(start)) {
                fs::create_dir_all(&own)?;
                fs::copy(entry.path(), own.join(entry.file_name()))?;
            }
        }
    }
    Ok(fs::write(folder.join("index.txt"), index)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_crates_of_the_library_and_the_command_are_credited_and_no_others() -> Result<()> {
        let folder = tempfile::tempdir()?;
        write(folder.path())?;
        let index = fs::read_to_string(folder.path().join("index.txt"))?;
        let version =
            |name| index.lines().find_map(|line| line.strip_prefix(name)?.split_once(':'));
        assert_eq!(["loom ", "bellpull-core "].map(version), [None; 2]);
        assert!(version("ruzstd ").is_some(), "{index}");
        let (clap, _) = version("clap ").expect("the command has it");
        assert!(folder.path().join(format!("clap-{clap}/LICENSE-MIT")).is_file());
        Ok(())
    }
}
