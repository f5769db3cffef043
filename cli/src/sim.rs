//! `bellpull sim`.

use crate::program::{Failure, Program};
use anyhow::{Context, Result};
use sim_device::{Config, GpuConfig, Rule};
use sim_launcher::Supervisor;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

/// Give any program simulated GPUs, and leave its libraries alone
///
/// The exit status is the program's, or 123 if it broke a rule of the driver or the hardware, or
/// needed something that the simulator lacks.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  bellpull sim -- bellpull info
  bellpull sim --gpu gfx942 --gpu gfx1100:small-bar -- rocminfo
  bellpull sim --harsh 7 -- bellpull run -- ./saxpy")]
pub struct Sim {
    /// A GPU to simulate; repeat it for more. Options: small-bar, no-atomics, no-hdp, apu, screen,
    /// vram=SIZE, mhz=N, defect=NAME
    #[arg(long = "gpu", value_name = "TARGET[:OPTION,...]", default_value = "gfx1100")]
    #[arg(value_delimiter = '+')]
    gpus: Vec<GpuConfig>,
    /// Check each launch, and complete it without running it (but for kernels in host memory,
    /// with which runtimes upload code)
    #[arg(long)]
    no_exec: bool,
    /// Take the worst legal reading of the hardware: stale caches, reordering, lost interrupts
    #[arg(long, value_name = "SEED")]
    harsh: Option<u64>,
    /// Give work the time that a simple model says, and run the program's threads in turn on the
    /// same clock, so that every run is the same
    #[arg(long, conflicts_with = "harsh")]
    virtual_time: bool,
    /// The most host threads that run one kernel [default: one for each core, up to 16]
    #[arg(long, value_name = "N")]
    threads: Option<NonZero<usize>>,
    /// The version of amdkfd's interface, if an older one than Linux 6.12's
    #[arg(long, value_name = "1.MINOR", value_parser = parse_driver_minor)]
    driver: Option<u32>,
    /// Rules of the driver contract, such as Q18, whose breach is reported but does not fail the run
    #[arg(long, value_name = "RULE,...", value_delimiter = ',')]
    waive: Vec<Rule>,
    /// Write each ioctl, packet and launch to a file, as lines of JSON
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    #[command(flatten)]
    program: Program,
}

impl Sim {
    pub fn execute(self) -> Result<ExitStatus> {
        let default = Config::default();
        let config = Config {
            gpus: self.gpus,
            execute: !self.no_exec,
            harsh: self.harsh,
            virtual_time: self.virtual_time,
            threads: self.threads,
            driver_minor: self.driver.unwrap_or(default.driver_minor),
            waivers: self.waive,
            ..default
        };
        simulate(Supervisor::take_signals(), config, self.program.command(), self.record.as_deref())
    }
}

fn parse_driver_minor(text: &str) -> Result<u32, &'static str> {
    let minor = text.trim().strip_prefix("1.").and_then(|minor| minor.parse().ok());
    minor.ok_or("give a version such as 1.14")
}

/// Runs `command` on a simulated machine, and reports findings as they come.
pub fn simulate(
    supervisor: Supervisor,
    config: Config,
    command: Command,
    record: Option<&Path>,
) -> Result<ExitStatus> {
    let cannot_write = || format!("cannot write {:?}", record.unwrap_or(Path::new("")));
    let file = record.map(File::create).transpose().with_context(cannot_write)?;
    let config = Config { trace: file.is_some(), ..config };
    let mut file = file.map(BufWriter::new);
    let mut written = Ok(());
    let mut failed = false;

    let status = sim_launcher::simulate(config, supervisor, command, |machine| {
        for finding in machine.take_findings() {
            // In one write, so that it does not mingle with the program's own messages.
            _ = io::stderr().write_all(format!("bellpull sim: {finding}\n").as_bytes());
            failed |= finding.fails();
        }
        let records = machine.take_trace();
        if let (Some(file), Ok(())) = (&mut file, &written) {
            written = records.iter().try_for_each(|r| writeln!(file, "{r}")).and(file.flush());
        }
    })?;
    written.with_context(cannot_write)?;
    Ok(if failed { Failure::BrokenRule.into() } else { status })
}
