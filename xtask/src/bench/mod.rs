//! `cargo xtask bench`: see docs/performance.md.

mod calls;
mod count;
mod graphs;
mod memory;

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
            // The interpreter is fully optimised in this profile, which the tests have built.
            let mut bench = cargo();
            bench.args(["bench", "--quiet", "--profile=dev", "--package=bellpull-sim-isa"]);
            bench.arg("--bench=throughput").run()?;
            println!();
        }
        calls::run(!self.check)?;
        memory::run(!self.check)?;
        graphs::run(!self.check)
    }
}
