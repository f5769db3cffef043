//! `bellpull demo`.

mod saxpy;

use crate::system::{self, System};
use crate::{output, run};
use anyhow::{Context, Result};
use sim_device::Config;
use std::process::{Command, ExitStatus};

/// Run a kernel through the HIP library and check it, on the GPU or else on the simulator
#[derive(clap::Args)]
#[command(after_help = "Examples:
  bellpull demo
  bellpull sim --gpu gfx942 -- bellpull demo      # on a simulated GPU of your choice")]
pub struct Demo {
    /// Be the HIP program that the demo starts
    #[arg(long, hide = true)]
    program: bool,
}

impl Demo {
    pub fn execute(self) -> Result<ExitStatus> {
        if self.program {
            return output::print(&saxpy::run()?).map(|()| ExitStatus::default());
        }
        let system = System::current();
        let machine = match system.runtime(kfd::Linux) {
            Ok(_) => None,
            Err(reasons @ rt_core::Error::NoDevice(_)) => {
                output::print(&format!("There is {reasons}.\n"))?;
                output::print("Using a simulated GPU instead; `bellpull doctor` says more.\n")?;
                Some(Config::default())
            }
            Err(error) => return Err(error.into()),
        };
        let mut command = Command::new(std::env::current_exe().context("cannot find myself")?);
        command.args(["demo", "--program"]);
        if machine.is_some() {
            // They were meant for the real GPUs.
            for variable in system.variables.keys().filter(|name| system::chooses_gpus(name)) {
                command.env_remove(variable);
            }
        }
        run::on_our_library(command, machine)
    }
}
