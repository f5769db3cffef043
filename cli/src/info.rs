//! `bellpull info`.

use anyhow::Result;
use rt_core::{Device, Options, Runtime};
use std::fmt::Write;

/// List the GPUs that programs would find
#[derive(clap::Args)]
#[command(after_help = "To see a simulated one: bellpull sim --gpu gfx942 -- bellpull info")]
pub struct Info;

impl Info {
    pub fn report(self) -> Result<String> {
        let runtime = runtime()?;
        let mut text = format!("Driver: amdkfd {}\n", runtime.driver_version());
        for device in runtime.devices() {
            describe(&mut text, &device)?;
        }
        for reason in runtime.skipped() {
            writeln!(text, "\nNot usable: {reason}")?;
        }
        Ok(text)
    }
}

/// Finds GPUs as the HIP library does, without binding any.
pub fn runtime() -> rt_core::Result<Runtime> {
    let variables = |name: &str| Some(std::env::var_os(name)?.to_string_lossy().into_owned());
    Runtime::with_options(kfd::Linux, Options { variables: &variables, ..Options::default() })
}

fn describe(text: &mut String, device: &Device) -> Result<()> {
    let gpu = device.properties()?;
    let memory = match (gpu.integrated, gpu.large_bar) {
        (true, _) => "shared with the host",
        (false, true) => "large BAR",
        (false, false) => "small BAR",
    };
    writeln!(text, "\nGPU {}: {}", device.index(), gpu.name)?;
    for (label, value) in [
        ("Target", device.target().to_string()),
        ("Compute units", format!("{} at {} MHz", gpu.compute_units, gpu.clock_khz / 1000)),
        ("Wave size", gpu.wave_size.to_string()),
        ("Memory", format!("{} MiB, {memory}", gpu.memory_bytes >> 20)),
        ("Shared memory", format!("{} KiB a block", gpu.shared_memory_bytes >> 10)),
        ("Host atomics", if gpu.host_atomics { "yes" } else { "no" }.into()),
        ("PCI address", gpu.pci.to_string()),
        ("UUID", gpu.uuid.clone()),
    ] {
        writeln!(text, "  {label:15}{value}")?;
    }
    Ok(())
}
