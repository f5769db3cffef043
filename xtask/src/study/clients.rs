//! Runs examples/hip/clients.hip in virtual time, and reads its figures.

use super::Case;
use crate::dist;
use anyhow::{Context, Result, ensure};
use std::path::PathBuf;
use std::process::Command;
use toolchain::{HipSource, Run, time_limited};

/// So slow a clock makes kernels of a few instructions take as long as real ones.
const GPU: &str = "gfx1100,mhz=1";

pub struct Clients(PathBuf);

#[derive(Debug, PartialEq)]
pub struct Outcome {
    /// In microseconds, in the order of the requests.
    latencies: Vec<f64>,
    kernels_a_second: f64,
}

impl Outcome {
    /// The least latency that so many in a hundred do not exceed.
    pub fn percentile(&self, percent: usize) -> Option<f64> {
        let mut sorted = self.latencies.clone();
        sorted.sort_by(f64::total_cmp);
        Some(sorted[(sorted.len() * percent).div_ceil(100).checked_sub(1)?])
    }

    pub fn throughput(&self) -> Option<f64> {
        Some(self.kernels_a_second).filter(|&rate| rate > 0.0)
    }
}

impl Clients {
    pub fn build() -> Result<Self> {
        HipSource::new("examples/hip/clients.hip").args(["-pthread"]).program().map(Self)
    }

    pub fn compete(&self, case: Case, frames: u32) -> Result<Outcome> {
        let printed = self.run(case.mode, case.scheduler, frames)?;
        let kernels_a_second =
            *figures(&printed, "throughput")?.first().context("no throughput")?;
        Ok(Outcome { latencies: figures(&printed, "latency")?, kernels_a_second })
    }

    /// Each client's part of all the work that was done.
    pub fn share(&self, scheduler: &str, frames: u32) -> Result<[f64; 3]> {
        let work = figures(&self.run("share", scheduler, frames)?, "work")?;
        let total: f64 = work.iter().sum();
        ensure!(work.len() == 3 && total > 0.0, "the clients did this work: {work:?}");
        Ok([0, 1, 2].map(|client| work[client] / total))
    }

    fn run(&self, mode: &str, scheduler: &str, frames: u32) -> Result<String> {
        let mut run = Command::new(dist::path("bin/bellpull"));
        run.args(["run", "--sim", GPU, "--virtual-time", "--scheduler", scheduler, "--"]);
        run.arg(&self.0).args([mode, &frames.to_string()]);
        time_limited(900, &run).read()
    }
}

fn figures(printed: &str, name: &str) -> Result<Vec<f64>> {
    let values = printed.lines().filter_map(|line| line.strip_prefix(name));
    values.map(|value| Ok(value.trim().parse()?)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_the_nearest_rank() {
        let of = |count: u32| Outcome {
            latencies: (1..=count).rev().map(f64::from).collect(),
            kernels_a_second: 0.0,
        };
        assert_eq!([50, 99].map(|percent| of(400).percentile(percent)), [Some(200.0), Some(396.0)]);
        assert_eq!([25, 0].map(|count| of(count).percentile(99)), [Some(25.0), None]);
    }
}
