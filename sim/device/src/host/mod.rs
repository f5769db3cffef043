//! The in-process front end.

mod local;
mod script;
mod system_calls;
mod time;

pub use script::Calls;

use crate::{Config, Finding, Machine, Process, Record, Usage};
use local::Local;
use script::Script;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;

/// A [`Host`](kfd::Host) that is a simulated machine. Clones are handles to the same one.
///
/// A [`Finding`] that fails the run panics in the next ioctl, mapping or wait, or when the last
/// handle is dropped, so that it fails the test that caused it. Reservations end with the last handle.
///
/// ```
/// use sim_device::{Config, SimHost};
///
/// let usual = SimHost::default();
/// let two_gpus = SimHost::of("gfx942 + gfx1100,small-bar");
/// let harsh = Config { harsh: Some(7), ..Config::default() };
/// let replayable = SimHost::new(Config { deterministic: true, ..harsh });
/// ```
#[derive(Clone)]
pub struct SimHost(Arc<Shared>);

struct Shared {
    machine: Machine,
    process: Process,
    local: Arc<Local>,
    sysfs: BTreeMap<String, String>,
    deterministic: bool,
    virtual_time: bool,
    tolerant: AtomicBool,
    script: Mutex<Script>,
}

impl Default for SimHost {
    /// The machine of [`Config::from_env`]: one gfx1100, unless the environment says otherwise.
    fn default() -> Self {
        Self::new(Config::from_env().unwrap_or_else(|error| panic!("{error}")))
    }
}

impl SimHost {
    /// Starts a machine.
    ///
    /// # Panics
    ///
    /// If it cannot be simulated.
    pub fn new(config: Config) -> Self {
        let (sysfs, deterministic) = (config.sysfs(), config.has_virtual_clock());
        let virtual_time = config.virtual_time;
        let machine = Machine::new(config).unwrap_or_else(|error| panic!("{error}"));
        let local = Arc::new(Local::default());
        let process = machine.attach_with(local.clone(), true);
        let (tolerant, script) = Default::default();
        Self(Arc::new(Shared {
            machine,
            process,
            local,
            sysfs,
            deterministic,
            virtual_time,
            tolerant,
            script,
        }))
    }

    /// The [default](Self::default) machine with other GPUs, written as for [`Config`].
    ///
    /// # Panics
    ///
    /// If the text does not parse.
    pub fn of(gpus: &str) -> Self {
        let config = || Ok(Config { gpus: gpus.parse::<Config>()?.gpus, ..Config::from_env()? });
        Self::new(config().unwrap_or_else(|error: crate::ConfigError| panic!("{error}")))
    }

    /// Leaves findings for [`take_findings`](Self::take_findings), and never panics over them.
    #[must_use]
    pub fn tolerant(self) -> Self {
        self.0.tolerant.store(true, Relaxed);
        self
    }

    /// Resets a GPU, as the driver does when any program hangs it.
    pub fn reset(&self, gpu: usize) {
        self.0.process.call(|call| call.reset(gpu));
    }

    /// How many threads are asleep in the driver.
    pub fn sleepers(&self) -> usize {
        self.0.machine.locked(|system| system.processes.values().map(|p| p.events.sleepers()).sum())
    }

    /// What is alive in the driver.
    pub fn usage(&self) -> Usage {
        self.0.machine.usage()
    }

    /// How many descriptors are open.
    pub fn open_files(&self) -> usize {
        self.0.local.tables().files.len()
    }

    /// How many address ranges are reserved.
    pub fn reservations(&self) -> usize {
        self.0.local.tables().reservations.len()
    }

    /// How many CPU mappings of device files there are.
    pub fn cpu_mappings(&self) -> usize {
        self.0.local.tables().mappings.len()
    }

    /// See [`Machine::take_findings`].
    pub fn take_findings(&self) -> Vec<Finding> {
        self.0.machine.take_findings()
    }

    /// See [`Machine::take_trace`].
    pub fn take_trace(&self) -> Vec<Record> {
        self.0.machine.take_trace()
    }
}

impl Shared {
    fn enforce(&self) {
        if self.machine.is_failing() && !self.tolerant.load(Relaxed) && !thread::panicking() {
            // Destructors may wait for work that the test will now never release.
            self.process.call(|call| call.reset_all());
            let findings = self.machine.take_findings();
            let lines: Vec<_> = findings.iter().map(Finding::to_string).collect();
            panic!("the simulated GPU objects:\n{}", lines.join("\n"));
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.enforce();
    }
}
