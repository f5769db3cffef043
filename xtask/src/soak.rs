//! `cargo xtask soak`: a long run of mixed calls, which must leave what the process holds flat.

use crate::dist;
use anyhow::Result;
use bellpull_tests::reliability;
use std::process::Command;
use toolchain::{Run, wrapped};

#[derive(clap::Args)]
pub struct Soak {
    /// How many HIP calls to make
    #[arg(long, default_value_t = 10_000_000, value_parser = clap::value_parser!(u64).range(50_000..))]
    calls: u64,
    /// How many threads make them
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..=64))]
    threads: u32,
    /// Decides each thread's calls
    #[arg(long, default_value_t = 1)]
    seed: u32,
}

impl Soak {
    pub fn run(self) -> Result<()> {
        dist::run()?;
        let mut soak = reliability::command()?;
        soak.env("LD_LIBRARY_PATH", dist::path("lib"));
        soak.arg("soak")
            .args([self.calls, self.threads.into(), self.seed.into()].map(|n| n.to_string()));
        let mut simulator = Command::new(dist::path("bin/bellpull"));
        simulator.args(["sim", "--gpu", reliability::GPUS, "--"]);
        wrapped(simulator, &soak).run()
    }
}
