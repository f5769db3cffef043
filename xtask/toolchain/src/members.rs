//! The crates of the workspace.

use crate::{Run, workspace};
use anyhow::{Context, Result};
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A crate of the workspace.
pub struct Member {
    /// The name of its package.
    pub name: String,
    /// The folder of its manifest.
    pub folder: PathBuf,
    /// Whether it is meant for a registry.
    pub is_published: bool,
}

/// Asks cargo for them.
pub fn members() -> Result<Vec<Member>> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--format-version=1"]).current_dir(workspace());
    let metadata: Value = serde_json::from_str(&cargo.read()?)?;
    let member = |package: &Value| {
        Some(Member {
            name: package["name"].as_str()?.into(),
            folder: Path::new(package["manifest_path"].as_str()?).parent()?.into(),
            is_published: package["publish"].is_null(),
        })
    };
    let members = metadata["packages"].as_array().and_then(|all| all.iter().map(member).collect());
    members.context("cargo's metadata has an unknown form")
}
