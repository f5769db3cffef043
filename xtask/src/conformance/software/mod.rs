//! Software that others built, on our runtime and on AMD's.

mod compiled;
mod cpu;
mod evidence;
mod gtest;
mod journal;
mod llama;
mod progress;
mod python;
mod rocblas;
mod rocfft;
mod rocprim;
mod rocrand;
mod sample;
mod sid;
mod simulator;
mod suite;
mod table;

pub use compiled::{iree_kernels, rocfft_kernels};
pub use llama::Roots as LlamaRoots;
pub use sid::root as sid_root;

use crate::conformance::Outcome;
use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use journal::{Journal, Process};
use simulator::Simulator;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};
use suite::{Program, Runtime, Suite};
use table::Table;

#[derive(clap::Args)]
pub struct Software {
    /// [default: all]
    #[arg(value_name = "SUITE", ignore_case = true)]
    suites: Vec<Name>,
    /// Run on one runtime alone
    #[arg(long, value_name = "RUNTIME", ignore_case = true)]
    on: Option<Runtime>,
    /// Take only the cases whose program or name holds this text; repeat it to take more
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
    /// Take only so many of each program's cases
    #[arg(long, value_name = "COUNT")]
    first: Option<usize>,
    /// Which of the cases that have a result to run again
    #[arg(long, value_name = "WHICH", default_value = "stale", ignore_case = true)]
    redo: Redo,
    /// Run no case, and show the results so far
    #[arg(long, conflicts_with_all = ["on", "redo"])]
    show: bool,
    /// Use this build of the bellpull command, such as target/dist/bin/bellpull
    #[arg(long, value_name = "FILE")]
    pub bellpull: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Name {
    /// llama.cpp's tests of its operations, and a small language model
    Llama,
    /// rocBLAS's quick tests
    Rocblas,
    /// The tests of rocRAND and hipRAND
    Rocrand,
    /// rocPRIM's scans, reductions and sorts
    Rocprim,
    /// rocFFT's small transforms, which it compiles with hipRTC
    Rocfft,
    /// A vector add, a softmax and matrix multiplies in Triton
    Triton,
    /// A small model that IREE compiles
    Iree,
    /// tinygrad's own tests, with DEV=HIP
    Tinygrad,
    /// Allocating, loading, launching and copying with hip-python
    HipPython,
}

impl Name {
    /// Installs the suite, and chooses its cases.
    fn suite(self, simulator: &Simulator) -> Result<Suite> {
        match self {
            Self::Llama => llama::suite(simulator),
            Self::Rocblas => rocblas::suite(simulator),
            Self::Rocrand => rocrand::suite(simulator),
            Self::Rocprim => rocprim::suite(simulator),
            Self::Rocfft => rocfft::suite(simulator),
            Self::Triton => python::triton(simulator),
            Self::Iree => python::iree(simulator),
            Self::Tinygrad => python::tinygrad(simulator),
            Self::HipPython => python::hip_python(simulator),
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Redo {
    /// None of them
    Nothing,
    /// Those that failed or timed out
    Unpassed,
    /// Those that ran on another build of bellpull, or another version of the suite
    Stale,
    /// All of them
    All,
}

/// Where one suite runs, and keeps its results.
struct Session<'a> {
    simulator: &'a Simulator,
    build: String,
    folder: &'a Path,
    journal: Journal,
}

impl Software {
    pub fn run(self, bellpull: PathBuf) -> Result<()> {
        let file = bellpull.metadata().with_context(|| format!("cannot read {bellpull:?}"))?;
        let built = file.modified()?.duration_since(UNIX_EPOCH)?.as_nanos();
        let simulator = &Simulator { bellpull };
        let mut table = Table::default();
        for name in if self.suites.is_empty() { Name::value_variants() } else { &self.suites } {
            let mut suite = name.suite(simulator)?;
            suite.programs.iter_mut().for_each(|program| self.narrow(program));
            let name = name.to_possible_value().expect("no suite is hidden");
            let folder = &toolchain::workspace().join("target/conformance/software");
            let folder = &folder.join(name.get_name());
            let build = format!("{built} {}", suite.versions);
            let mut session = Session { simulator, build, folder, journal: Journal::open(folder)? };
            for runtime in Runtime::BOTH {
                if !self.show && self.on.is_none_or(|chosen| chosen == runtime) {
                    suite.programs.iter().try_for_each(|it| session.run(it, runtime, self.redo))?;
                }
            }
            table.add(name.get_name(), &suite, &session.journal);
        }
        print!("\n{table}");
        ensure!(table.is_clean(), "some suites fall short");
        Ok(())
    }

    fn narrow(&self, Program { name, cases, .. }: &mut Program) {
        cases.retain(|case| {
            let title = format!("{name} {case}").to_lowercase();
            let is_named = |text: &String| title.contains(&text.trim().to_lowercase());
            self.only.is_empty() || self.only.iter().any(is_named)
        });
        cases.truncate(self.first.unwrap_or(usize::MAX));
    }
}

impl Session<'_> {
    fn run(&mut self, program: &Program, runtime: Runtime, redo: Redo) -> Result<()> {
        let latest = self.journal.latest(&program.name, runtime);
        let is_due = |case: &&str| {
            latest.get(case).is_none_or(|(result, process)| match redo {
                Redo::Nothing => false,
                Redo::Unpassed => matches!(result.outcome, Outcome::Failed | Outcome::TimedOut),
                Redo::Stale => process.build != self.build,
                Redo::All => true,
            })
        };
        let mut due: Vec<&str> = program.cases.iter().map(String::as_str).filter(is_due).collect();
        while !due.is_empty() {
            let title = format!("{} on {}", program.name, runtime.name());
            let now = SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis();
            let stem = title.replace(|c: char| !c.is_alphanumeric(), "-");
            let log = self.folder.join(format!("{stem}-{now}.log"));
            let (results, evidence) = self.simulator.run(program, &due, runtime, &log)?;
            due.retain(|case| results.iter().all(|result| result.case != *case));

            for result in results.iter().filter(|result| result.outcome != Outcome::Passed) {
                eprintln!("{title}: {}: {}", result.case, result.outcome);
            }
            let seconds: f32 = results.iter().map(|result| result.seconds).sum();
            eprintln!("{title}: ran {} in {seconds:.1} s, {} to go", results.len(), due.len());
            let (program, build) = (program.name.clone(), self.build.clone());
            self.journal.add(Process { program, runtime, build, log, evidence, results })?;
        }
        Ok(())
    }
}
