//! `bellpull info`.

use crate::{gpu::Gpu, output::Format, system::System};
use anyhow::{Result, anyhow};
use serde::Serialize;
use std::fmt;

/// List the GPUs that programs would find
#[derive(clap::Args)]
#[command(after_help = "Examples:
  bellpull info
  bellpull info --json | jq -r '.gpus[].target'
  bellpull sim --gpu gfx942 -- bellpull info      # a simulated one")]
pub struct Info {
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Report {
    driver: String,
    simulated: bool,
    gpus: Vec<Gpu>,
    unusable: Vec<String>,
}

impl Info {
    pub fn execute(self) -> Result<()> {
        let system = System::current();
        let advise = |error| anyhow!("{error}\n`bellpull doctor` says how to mend that.");
        let runtime = system.runtime(kfd::Linux).map_err(advise)?;
        let describe = |device: rt_core::Device| {
            let mut gpu = Gpu::of(&device, &system)?;
            gpu.uuid = Some(device.properties()?.uuid.clone());
            Ok(gpu)
        };
        self.format.print(&Report {
            driver: runtime.driver_version().to_string(),
            simulated: system.is_simulated(),
            gpus: runtime.devices().map(describe).collect::<Result<_>>()?,
            unusable: runtime.skipped().iter().map(ToString::to_string).collect(),
        })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let note = if self.simulated { ", simulated" } else { "" };
        writeln!(f, "Driver: amdkfd {}{note}", self.driver)?;
        self.gpus.iter().try_for_each(|gpu| write!(f, "\n{gpu}"))?;
        self.unusable.iter().try_for_each(|reason| writeln!(f, "\nNot usable: {reason}"))
    }
}
