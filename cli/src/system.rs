//! The machine around the GPUs, as its files and this process's variables describe it.

use crate::output::printable;
use rt_core::{Host, Options, Runtime};
use rustix::process;
use serde::Serialize;
use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::{env, fmt, fs};

/// The variables that hide GPUs, in the order in which they apply.
pub const VISIBILITY: [&str; 3] =
    ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"];

/// Whether a variable decides which GPUs a program finds, or which code they take.
pub fn chooses_gpus(name: &str) -> bool {
    VISIBILITY.contains(&name)
        || name == "HSA_XNACK"
        || name.starts_with("HSA_OVERRIDE_GFX_VERSION")
}

/// amdgpu's parameters that change how queues, faults and preemption behave.
const PARAMETERS: [&str; 5] = ["cwsr_enable", "mes", "noretry", "sched_policy", "vm_update_mode"];

pub struct System {
    /// `/`, but in tests.
    pub root: PathBuf,
    pub variables: BTreeMap<String, String>,
    pub user: u32,
    /// The groups that this process has.
    pub groups: Vec<u32>,
    /// The device nodes of GPUs, by path.
    pub nodes: BTreeMap<String, Permissions>,
}

#[derive(Clone, Copy)]
pub struct Permissions {
    pub group: u32,
    pub mode: u32,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Container {
    Docker,
    Podman,
    Kubernetes,
    Other,
}

impl System {
    pub fn current() -> Self {
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        let groups = process::getgroups().unwrap_or_default().into_iter();
        let mut system = Self {
            root: "/".into(),
            variables: env::vars_os().map(|(name, value)| (text(name), text(value))).collect(),
            user: process::geteuid().as_raw(),
            groups: groups.chain([process::getegid()]).map(|group| group.as_raw()).collect(),
            nodes: BTreeMap::new(),
        };
        for path in system.list("/dev/dri").into_iter().chain([kfd::KFD_PATH.into()]) {
            if let Ok(node) = fs::metadata(&path) {
                system.nodes.insert(path, Permissions { group: node.gid(), mode: node.mode() });
            }
        }
        system
    }

    /// Finds GPUs as the HIP library does, without binding any.
    pub fn runtime(&self, host: impl Host) -> rt_core::Result<Runtime> {
        self.runtime_with(host, |_| true, Options::default())
    }

    /// The same, with only some of the variables.
    pub fn runtime_with(
        &self,
        host: impl Host,
        is_kept: fn(&str) -> bool,
        Options { spawn, print, .. }: Options,
    ) -> rt_core::Result<Runtime> {
        let variables = &|name: &str| self.variables.get(name).filter(|_| is_kept(name)).cloned();
        Runtime::with_options(host, Options { variables, spawn, print })
    }

    fn path(&self, path: &str) -> PathBuf {
        self.root.join(path.trim_start_matches('/'))
    }

    pub fn has(&self, path: &str) -> bool {
        self.path(path).exists()
    }

    /// A file's text, trimmed. One that cannot be read is empty.
    pub fn read(&self, path: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(path)).unwrap_or_default()).trim().into()
    }

    /// The paths of a folder's entries, in order.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).into_iter().flatten().flatten();
        let mut paths = Vec::from_iter(
            entries.map(|entry| format!("{folder}/{}", entry.file_name().to_string_lossy())),
        );
        paths.sort();
        paths
    }

    /// The last part of a link's target.
    pub fn link(&self, path: &str) -> Option<String> {
        Some(fs::read_link(self.path(path)).ok()?.file_name()?.to_string_lossy().into())
    }

    /// The rest of the first line in a file that starts with `key`.
    pub fn field(&self, path: &str, key: &str) -> Option<String> {
        let text = self.read(path);
        let value = text.lines().find_map(|line| line.strip_prefix(key))?;
        Some(value.trim().trim_matches(['"', '\'']).into())
    }

    pub fn kernel(&self) -> String {
        self.read("/proc/sys/kernel/osrelease")
    }

    /// The simulator sets the parameter with which amdgpu is told that it drives an emulator.
    pub fn is_simulated(&self) -> bool {
        self.read("/sys/module/amdgpu/parameters/emu_mode") == "1"
    }

    pub fn container(&self) -> Option<Container> {
        let is_set = |name: &str| self.variables.contains_key(name);
        if is_set("KUBERNETES_SERVICE_HOST") {
            Some(Container::Kubernetes)
        } else if self.has("/run/.containerenv") {
            Some(Container::Podman)
        } else if self.has("/.dockerenv") {
            Some(Container::Docker)
        } else {
            let is_named = ["container", "SINGULARITY_CONTAINER"].into_iter().any(is_set);
            (is_named || self.has("/run/systemd/container")).then_some(Container::Other)
        }
    }

    pub fn platform(&self) -> Platform {
        let parameter = |name| (name, self.read(&format!("/sys/module/amdgpu/parameters/{name}")));
        Platform {
            bellpull: env!("CARGO_PKG_VERSION"),
            os: self.field("/etc/os-release", "PRETTY_NAME="),
            kernel: self.kernel(),
            container: self.container(),
            simulated: self.is_simulated(),
            amdgpu: self.field("/sys/module/amdgpu/version", ""),
            parameters: PARAMETERS.map(parameter).into_iter().filter(|p| !p.1.is_empty()).collect(),
        }
    }
}

/// What a report says of the machine. Nothing in it names a user or a host.
#[derive(Serialize)]
pub struct Platform {
    bellpull: &'static str,
    os: Option<String>,
    kernel: String,
    container: Option<Container>,
    pub simulated: bool,
    /// Only AMD's own build of the module has a version.
    amdgpu: Option<String>,
    parameters: BTreeMap<&'static str, String>,
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut facts = vec![format!("Linux {}", self.kernel)];
        facts.extend(self.os.clone());
        facts.extend(self.container.map(|_| "in a container".into()));
        writeln!(f, "bellpull {} on {}", self.bellpull, printable(&facts.join(", ")))?;

        let parameters = self.parameters.iter().map(|(name, value)| format!("{name}={value}"));
        let module = Vec::from_iter(self.amdgpu.clone().into_iter().chain(parameters));
        if !module.is_empty() {
            writeln!(f, "amdgpu {}", printable(&module.join(" ")))?;
        }
        if self.simulated {
            writeln!(f, "The GPUs are simulated, so nothing here is a fact about real hardware.")?;
        }
        Ok(())
    }
}
