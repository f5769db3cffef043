//! `bellpull doctor`.
//!
//! The runtime itself decides whether a GPU can be used. The rest explains what it ran into.

mod access;
mod cards;
mod finding;
#[cfg(test)]
mod tests;
mod variables;

pub use finding::Cause;

use crate::system::{Platform, System};
use crate::{gpu::Gpu, output::Format, program};
use anyhow::Result;
use finding::Finding;
use kfd::{Errno, Host, KFD_PATH, Version, topology};
use rt_core::raw::{Aql, Queue};
use rt_core::{Device, Error, Runtime, Unavailable};
use serde::{Deserialize, Serialize};
use std::{fmt, process::ExitStatus};

/// Say whether a GPU can be used, and if not, why not and how to mend it
///
/// It changes nothing, and runs nothing on a GPU. The exit status is 0 if a GPU can be used, and 1
/// if none can.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  bellpull doctor
  bellpull doctor --json | jq -r '.findings[].cause'")]
pub struct Doctor {
    #[command(flatten)]
    format: Format,
}

impl Doctor {
    pub fn execute(self) -> Result<ExitStatus> {
        let system = System::current();
        let diagnosis = Diagnosis::of(&system, kfd::Linux);
        let usable = !diagnosis.gpus.is_empty();
        self.format.print(&Report { usable, system: system.platform(), diagnosis })?;
        Ok(program::status_if(usable))
    }
}

#[derive(Serialize)]
struct Report {
    usable: bool,
    system: Platform,
    #[serde(flatten)]
    diagnosis: Diagnosis,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Diagnosis {
    /// The version of amdkfd's interface, if it lists a GPU that programs would find.
    pub driver: Option<String>,
    /// Those that can be used.
    pub gpus: Vec<Gpu>,
    pub findings: Vec<Finding>,
}

impl Diagnosis {
    fn of(system: &System, host: impl Host + Clone) -> Self {
        let nodes = topology::gpus(&host);
        let mut this = Self { findings: cards::examine(system, &nodes), ..Self::default() };
        match system.runtime(host.clone()) {
            Ok(runtime) => {
                // Before any GPU is bound, since this starts a runtime of its own (K2).
                this.findings.extend(variables::in_effect(system, &runtime, host.clone()));
                runtime.skipped().iter().for_each(|reason| this.explain(system, reason, &host));
                this.try_gpus(system, &runtime);
            }
            Err(Error::NoDevice(reasons)) => {
                reasons.iter().for_each(|reason| this.explain(system, reason, &host))
            }
            Err(Error::Setting(complaint)) => this.findings.push(variables::bad_value(&complaint)),
            Err(error) => this.findings.push(driver_error(format!("The driver failed: {error}."))),
        }
        Self { findings: finding::merge(this.findings), ..this }
    }

    fn explain(&mut self, system: &System, reason: &Unavailable, host: &(impl Host + Clone)) {
        let finding = match reason {
            Unavailable::DeviceNode { path, errno } if path == KFD_PATH => {
                return self.explain_closed_driver(system, *errno, host);
            }
            Unavailable::DeviceNode { path, errno } => access::explain(system, path, *errno),
            // The driver asks the device cgroup before it describes a GPU (K4).
            Unavailable::Topology(file) if file.errno == Errno::EPERM => {
                access::withheld(system, "The driver has a GPU that this process may not use.")
            }
            Unavailable::NoneListed if !self.findings.is_empty() => return,
            Unavailable::UnknownChip { chip, .. } if chip == "gfx000" => {
                old_kernel(format!("Linux {} does not say which chip a GPU is.", system.kernel()))
            }
            Unavailable::UnknownChip { .. } => Cause::UnknownChip.finding(
                format!("The driver's {reason}."),
                "bellpull cannot drive this GPU, and HSA_OVERRIDE_GFX_VERSION does not change that.",
            ),
            Unavailable::Override { variable, .. } => variables::bad_override(variable, reason),
            Unavailable::Hidden { variable, value } => {
                variables::hides_all(system, variable, value, host.clone())
            }
            _ => driver_error(format!("No GPU can be read from the driver: {reason}.")),
        };
        self.findings.push(finding);
    }

    fn explain_closed_driver(&mut self, system: &System, errno: Errno, host: &dyn Host) {
        let nodes = topology::gpus(host);
        let lists_gpus =
            nodes.iter().any(|node| !matches!(node, Err(e) if e.errno == Errno::ENOENT));
        // With no GPU behind it, the node is a symptom.
        if !lists_gpus && !self.findings.is_empty() {
            return;
        }
        self.findings.push(access::explain(system, KFD_PATH, errno));
        // The runtime stopped short of these. Mending all at once saves logging in twice.
        for path in nodes.iter().flatten().map(topology::Node::render_node) {
            match host.open(&path) {
                // SAFETY: the descriptor was just opened, and goes nowhere else.
                Ok(file) => unsafe { host.close(file) },
                Err(errno) => self.findings.push(access::explain(system, &path, errno)),
            }
        }
    }

    fn try_gpus(&mut self, system: &System, runtime: &Runtime) {
        self.driver = Some(runtime.driver_version().to_string());
        self.findings.extend(missing_features(runtime));
        for device in runtime.devices() {
            let index = device.index();
            match try_gpu(system, &device) {
                Ok(gpu) => {
                    self.findings.extend((!gpu.host_atomics).then(|| no_atomics(index)));
                    self.gpus.push(gpu);
                }
                Err(error) => {
                    self.findings.push(driver_error(format!("GPU {index} cannot start: {error}.")))
                }
            }
        }
    }
}

/// A queue takes all that a program needs of the driver: an address space, memory and events.
fn try_gpu(system: &System, device: &Device) -> rt_core::Result<Gpu> {
    Queue::<Aql>::new(device)?;
    Gpu::of(device, system)
}

fn missing_features(runtime: &Runtime) -> Option<Finding> {
    let version = runtime.driver_version();
    let features = [
        (version >= Version::SVM, "managed memory that moves"),
        (version >= Version::EXPORT_DMABUF, "sharing memory between processes"),
        (version >= Version::RUNTIME_ENABLE, "reports of kernels that trap or abort"),
        (runtime.has_virtual_memory(), "virtual memory management"),
    ];
    let missing = Vec::from_iter(features.iter().filter(|(has, _)| !has).map(|(_, name)| *name));
    let problem = format!("This kernel's amdkfd, {version}, lacks {}.", missing.join("; "));
    (!missing.is_empty()).then(|| old_kernel(problem))
}

/// The one that the runtime was written against.
const GOOD_KERNEL: [u32; 2] = [6, 12];

fn old_kernel(problem: String) -> Finding {
    let [major, minor] = GOOD_KERNEL;
    Cause::OldKernel.finding(problem, format!("Install Linux {major}.{minor} or later."))
}

fn driver_error(problem: String) -> Finding {
    let remedy = "The GPU may be in a reset, which can take a reboot. The kernel's log may say:";
    Cause::DriverError.finding(problem, remedy).read_the_log()
}

fn no_atomics(index: usize) -> Finding {
    Cause::NoAtomics.finding(
        format!(
            "GPU {index} has no PCIe atomics, so its kernels cannot use printf, assert or malloc."
        ),
        "A slot that is wired to the CPU usually has them, and one behind the chipset may not.",
    )
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Diagnosis { gpus, findings, .. } = &self.diagnosis;
        let label = if self.usable { "Note" } else { "Problem" };
        writeln!(f, "{}", self.system)?;
        findings.iter().try_for_each(|finding| writeln!(f, "{label}: {finding}"))?;
        gpus.iter()
            .try_for_each(|gpu| writeln!(f, "GPU {} can be used: {}", gpu.index, gpu.name))?;
        match self.usable {
            true => writeln!(f, "`bellpull selftest` checks that work runs right."),
            false => writeln!(f, "No GPU can be used."),
        }
    }
}
