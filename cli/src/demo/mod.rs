//! `bellpull demo`.

mod saxpy;

use crate::{info, run};
use anyhow::{Context, Result};
use sim_device::Config;
use std::process::{Command, ExitStatus};

/// Run a kernel through the HIP library and check it, on the GPU or else on the simulator
#[derive(clap::Args)]
pub struct Demo {
    /// Be the HIP program that the demo starts
    #[arg(long, hide = true)]
    program: bool,
}

impl Demo {
    pub fn execute(self) -> Result<ExitStatus> {
        if self.program {
            return crate::print(&saxpy::run()?);
        }
        let machine = match info::runtime() {
            Ok(_) => None,
            Err(reasons @ rt_core::Error::NoDevice(_)) => {
                crate::print(&format!("There is {reasons}.\nUsing a simulated GPU instead.\n"))?;
                Some(Config::default())
            }
            Err(error) => return Err(error.into()),
        };
        let mut command = Command::new(std::env::current_exe().context("cannot find myself")?);
        command.args(["demo", "--program"]);
        if machine.is_some() {
            // They were meant for the real GPUs.
            for variable in VARIABLES_ON_GPUS {
                command.env_remove(variable);
            }
        }
        run::on_our_library(command, machine)
    }
}

const VARIABLES_ON_GPUS: [&str; 4] = [
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
    "HSA_OVERRIDE_GFX_VERSION",
];
