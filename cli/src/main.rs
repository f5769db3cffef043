//! The `bellpull` command.

mod demo;
mod info;
mod inspect;
mod libraries;
mod program;
mod run;
mod scheduler;
mod sim;
mod tracing;

use anyhow::Result;
use clap::Parser;
use std::io::{self, ErrorKind, Write};
use std::process::ExitStatus;

/// Runs HIP programs on AMD GPUs, real or simulated, with nothing but the kernel driver.
#[derive(Parser)]
#[command(version)]
enum Command {
    Demo(demo::Demo),
    Info(info::Info),
    Inspect(inspect::Inspect),
    Run(run::Run),
    Sim(sim::Sim),
}

impl Command {
    fn execute(self) -> Result<ExitStatus> {
        match self {
            Self::Demo(demo) => demo.execute(),
            Self::Info(info) => print(&info.report()?),
            Self::Inspect(inspect) => inspect.execute(),
            Self::Run(run) => run.execute(),
            Self::Sim(sim) => sim.execute(),
        }
    }
}

/// Prints a command's result. A reader that has had enough, such as `head`, is no failure.
fn print(text: &str) -> Result<ExitStatus> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitStatus::default()),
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
