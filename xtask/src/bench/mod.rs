//! `cargo xtask bench`: see docs/performance.md.

mod calls;

use crate::dist;
use anyhow::Result;

#[derive(clap::Args)]
pub struct Bench {
    /// Measure only our library's calls
    #[arg(long)]
    ours_only: bool,
}

impl Bench {
    pub fn run(self) -> Result<()> {
        dist::run()?;
        calls::run(!self.ours_only)
    }
}
