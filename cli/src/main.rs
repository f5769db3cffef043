//! The `bellpull` command.

mod demo;
mod doctor;
mod gpu;
mod info;
mod inspect;
mod install;
mod libraries;
mod manual;
mod output;
mod pass_on;
mod program;
mod run;
mod scheduler;
mod selftest;
mod sim;
mod system;
mod tracing;

use anyhow::Result;
use clap::Parser;
use std::process::ExitStatus;

/// Runs HIP programs on AMD GPUs, real or simulated, with nothing but the kernel driver.
#[derive(Parser)]
#[command(name = "bellpull", version)]
#[command(after_help = "Examples:
  bellpull demo                # run a kernel, with a GPU or without
  bellpull doctor              # find out why there is no GPU
  bellpull run -- ./saxpy      # run a HIP program")]
enum Command {
    Demo(demo::Demo),
    Run(run::Run),
    Sim(sim::Sim),
    Info(info::Info),
    Doctor(doctor::Doctor),
    Selftest(selftest::Selftest),
    Inspect(inspect::Inspect),
    Install(install::Install),
    Completions(manual::Completions),
    Manual(manual::Manual),
}

impl Command {
    fn execute(self) -> Result<ExitStatus> {
        let succeed = |()| ExitStatus::default();
        match self {
            Self::Demo(demo) => demo.execute(),
            Self::Run(run) => run.execute(),
            Self::Sim(sim) => sim.execute(),
            Self::Info(info) => info.execute().map(succeed),
            Self::Doctor(doctor) => doctor.execute(),
            Self::Selftest(selftest) => selftest.execute(),
            Self::Inspect(inspect) => inspect.execute().map(succeed),
            Self::Install(install) => install.execute().map(succeed),
            Self::Completions(completions) => completions.execute().map(succeed),
            Self::Manual(manual) => manual.execute().map(succeed),
        }
    }
}

fn main() {
    // Commands return before the process ends, so that their temporary files are removed.
    let status = Command::parse().execute().unwrap_or_else(|error| {
        eprintln!("bellpull: {error:#}");
        program::status_for(&error)
    });
    sim_launcher::exit_like(status)
}
