//! `cargo xtask dist`: what we ship, under target/dist.

use anyhow::Result;
use toolchain::workspace;

pub fn run() -> Result<()> {
    let target = workspace().join("target");
    Ok(hip_link::build(workspace(), &target.join("hip"), true, &target.join("dist/lib"))?)
}
