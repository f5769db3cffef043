//! `cargo xtask bench`: see docs/performance.md.

mod calls;

use crate::{cargo, dist};
use anyhow::Result;
use toolchain::Run;

#[derive(clap::Args)]
pub struct Bench {
    /// Only count our library's instructions, and hold them to their limits
    #[arg(long)]
    check: bool,
}

impl Bench {
    pub fn run(self) -> Result<()> {
        dist::run()?;
        if !self.check {
            cargo()
                .args(["bench", "--quiet", "--package=bellpull-sim-isa", "--bench=throughput"])
                .run()?;
            println!();
        }
        calls::run(!self.check)
    }
}
