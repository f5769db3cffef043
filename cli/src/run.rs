//! `bellpull run`.

use crate::{libraries::Libraries, program::Program, scheduler::Scheduling, sim, tracing::Tracing};
use anyhow::Result;
use sim_device::{Config, GpuConfig};
use sim_launcher::Supervisor;
use std::process::{Command, ExitStatus};

/// Run a HIP program on bellpull's library, whichever libamdhip64 it was linked against
#[derive(clap::Args)]
#[command(after_help = "Examples:
  bellpull run -- ./saxpy
  bellpull run --sim gfx1100 -- ./saxpy           # with no GPU
  bellpull run --trace trace.json -- ./saxpy
  bellpull run --scheduler fair -- ./saxpy")]
pub struct Run {
    /// Use a simulated GPU instead of the real ones; repeat it for more
    #[arg(long, value_name = "TARGET[:OPTION,...]", value_delimiter = '+')]
    sim: Vec<GpuConfig>,
    /// Run in the simulator's virtual time, so that every run is the same
    #[arg(long, requires = "sim")]
    virtual_time: bool,
    #[command(flatten)]
    scheduling: Scheduling,
    #[command(flatten)]
    tracing: Tracing,
    #[command(flatten)]
    program: Program,
}

impl Run {
    pub fn execute(self) -> Result<ExitStatus> {
        let machine = (!self.sim.is_empty()).then(|| Config {
            gpus: self.sim,
            virtual_time: self.virtual_time,
            ..Config::default()
        });
        let mut command = self.program.command();
        self.scheduling.put_under(&mut command)?;
        self.tracing.prepare(&mut command)?;
        let is_simulated = machine.is_some();
        on_our_library(command, machine).inspect(|_| self.tracing.finish(is_simulated))
    }
}

/// Runs `command` on a simulated `machine`, or else on the real one.
pub fn on_our_library(mut command: Command, machine: Option<Config>) -> Result<ExitStatus> {
    let supervisor = Supervisor::take_signals();
    let libraries = Libraries::unpack()?;
    libraries.put_under(&mut command);
    match machine {
        Some(config) => sim::simulate(supervisor, config, command, None),
        None => Ok(supervisor.run(command)?),
    }
}
