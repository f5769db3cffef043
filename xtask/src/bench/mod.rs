//! `cargo xtask bench`: see docs/performance.md.

mod calls;
mod chart;
mod count;
mod graphs;
mod growth;
mod memory;
mod policies;
mod report;
mod startup;
mod threads;
mod traffic;

use crate::{cargo, dist};
use anyhow::Result;
use calls::Setup;
use clap::ValueEnum;
use count::Machine;
use report::Report;
use toolchain::Run;

#[derive(clap::Args)]
pub struct Bench {
    /// Measure only our library, and leave out what is slow
    #[arg(long)]
    check: bool,
    /// Run only these parts
    #[arg(long, value_name = "PART,...", value_delimiter = ',')]
    only: Vec<Part>,
    /// Measure the calls and the start on this machine's GPU, which is a TARGET such as gfx942
    #[arg(long, value_name = "TARGET", conflicts_with_all = ["only", "save"])]
    real: Option<String>,
    /// Make the counts the baseline, and after a whole run redraw the chart
    #[arg(long)]
    save: bool,
    /// Measure target/dist as it is
    #[arg(long)]
    no_build: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Simulator,
    Calls,
    Policies,
    Growth,
    Threads,
    Memory,
    Graphs,
    Startup,
}

impl Bench {
    pub fn run(self) -> Result<()> {
        if !self.no_build {
            dist::run()?;
        }
        let mut report = Report::new(!self.check);
        if let Some(target) = &self.real {
            let setup = Setup { machine: Machine::Real, target };
            calls::run(&mut report, setup)?;
            return startup::run(&mut report, setup);
        }
        for part in if self.only.is_empty() { Part::value_variants() } else { &self.only } {
            part.run(&mut report)?;
        }
        if self.save {
            report.save_baseline()?;
        }
        if self.save && report.in_full && self.only.is_empty() {
            report.save_chart()?;
        }
        report.finish()
    }
}

impl Part {
    fn run(self, report: &mut Report) -> Result<()> {
        match self {
            Self::Simulator if report.in_full => simulator_speed(),
            Self::Simulator => Ok(()),
            Self::Calls => calls::run(report, Setup::SIMULATED),
            Self::Policies => policies::run(report),
            Self::Growth => growth::run(report),
            Self::Threads => threads::run(report),
            Self::Memory => memory::run(report),
            Self::Startup => startup::run(report, Setup::SIMULATED),
            Self::Graphs => graphs::run(report),
        }
    }
}

fn simulator_speed() -> Result<()> {
    // The interpreter is fully optimised in this profile, which the tests have built.
    let mut bench = cargo();
    bench.args(["bench", "--quiet", "--profile=dev", "--package=bellpull-sim-isa"]);
    bench.arg("--bench=throughput").run()?;
    println!();
    Ok(())
}
