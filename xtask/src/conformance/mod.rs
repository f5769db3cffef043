//! `cargo xtask conformance`: other people's drivers and tests, unmodified, on the simulator.

mod amd_hip;
mod behaviours;
mod case;
mod directed;
mod inspection;
mod kfdtest;
mod outcome;
mod report;
mod software;
mod tinygrad;

use crate::{cargo, dist};
use anyhow::{Result, ensure};
use case::{Case, Runner};
use clap::ValueEnum;
use outcome::Outcome;
use report::Report;
use std::{path::PathBuf, time::Instant};
use toolchain::{Run, workspace};

/// The generations that every suite runs on: one RDNA, one CDNA.
const TARGETS: [&str; 2] = ["gfx1100", "gfx942"];

#[derive(clap::Args, Default)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Conformance {
    #[command(subcommand)]
    on_ours: Option<OnOurs>,
    /// The suites to run [default: all]
    #[arg(value_name = "SUITE", ignore_case = true)]
    suites: Vec<Suite>,
    /// Run only the few cases that CI does
    #[arg(long)]
    quick: bool,
    /// Run only the cases whose name or machine holds this text; repeat it to narrow further
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
    /// Also run the cases that have already passed on this build of the simulator
    #[arg(long)]
    again: bool,
}

#[derive(clap::Subcommand)]
enum OnOurs {
    /// Run AMD's directed tests of HIP on our runtime, and compare with AMD's
    Directed(directed::Directed),
    /// Run libraries and frameworks that others built on our runtime, and on AMD's
    Software(software::Software),
    /// Read every code object of those libraries and frameworks, and check a sample with LLVM
    Inspect(inspection::Inspection),
    /// Make the least file system that runs llama.cpp, with each runtime, and compare the two
    LlamaRoots(software::LlamaRoots),
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Suite {
    /// Our HIP programs on AMD's HIP 6.3.3 and its ROCr
    Hip6,
    /// Our HIP programs on AMD's HIP 7.2 and its ROCr
    Hip7,
    /// The cases in tests/behaviours on AMD's HIP
    Behaviours,
    /// AMD's listing of agents, on each generation
    Rocminfo,
    /// tinygrad's own user-space driver, against NumPy
    Tinygrad,
    /// AMD's tests of the kernel driver: queues, memory, events and topology
    Kfdtest,
}

impl Suite {
    /// Installs the suite, and lists its cases.
    fn cases(self) -> Result<Vec<Case>> {
        match self {
            Self::Hip6 => amd_hip::programs(toolchain::Hip::V6),
            Self::Hip7 => amd_hip::programs(toolchain::Hip::V7),
            Self::Behaviours => behaviours::cases(),
            Self::Rocminfo => amd_hip::rocminfo(),
            Self::Tinygrad => tinygrad::cases(),
            Self::Kfdtest => kfdtest::cases(),
        }
    }

    fn name(self) -> String {
        self.to_possible_value().expect("no suite is hidden").get_name().into()
    }
}

impl Conformance {
    /// The part that `cargo xtask test --all` runs, once it has built what we ship.
    pub fn run_quick() -> Result<()> {
        let quick = Self { quick: true, again: true, ..Self::default() };
        quick.run_on(dist::path("bin/bellpull"))
    }

    /// The development profile optimises the simulator, and rebuilds far sooner after a fix.
    pub fn run(self) -> Result<()> {
        match self.on_ours {
            Some(OnOurs::Inspect(inspection)) => return inspection.run(),
            Some(OnOurs::LlamaRoots(roots)) => return roots.run(),
            _ => {}
        }
        if let Some(OnOurs::Software(software)) = &self.on_ours
            && let Some(bellpull) = &software.bellpull
        {
            let bellpull = std::path::absolute(bellpull)?;
            return self.run_on(bellpull);
        }
        let target = workspace().join("target");
        cargo().args(["build", "--package=bellpull", "--target-dir"]).arg(&target).run()?;
        self.run_on(target.join("debug/bellpull"))
    }

    fn run_on(self, bellpull: PathBuf) -> Result<()> {
        match self.on_ours {
            Some(OnOurs::Directed(directed)) => return directed.run(bellpull),
            Some(OnOurs::Software(software)) => return software.run(bellpull),
            Some(OnOurs::Inspect(_) | OnOurs::LlamaRoots(_)) | None => {}
        }
        let suites = match &self.suites[..] {
            [] if self.quick => &[Suite::Hip6],
            [] => Suite::value_variants(),
            chosen => chosen,
        };
        let runner = Runner { bellpull, again: self.again };
        let mut report = Report::default();
        for suite in suites {
            let name = suite.name();
            let mut cases = suite.cases()?;
            cases.retain(|case| self.selects(case));
            for (index, case) in cases.iter().enumerate() {
                eprint!("{name} {}/{}: {case}: ", index + 1, cases.len());
                let start = Instant::now();
                let result = runner.run(&name, case)?;
                eprintln!("{} ({:.1} s)", result.outcome, start.elapsed().as_secs_f32());
                report.add(&name, case, result);
            }
        }
        ensure!(!report.is_empty(), "no case was selected");
        print!("\n{report}");
        ensure!(report.is_clean(), "some cases did not pass");
        Ok(())
    }

    fn selects(&self, case: &Case) -> bool {
        let title = case.to_string().to_lowercase();
        (case.quick || !self.quick)
            && self.only.iter().all(|t| title.contains(&t.trim().to_lowercase()))
    }
}
