//! The runtime: the driver, and the devices found through it.

use crate::{
    Device, Error, Failure, Options, Result, Unavailable,
    copy::Staging,
    device::DeviceState,
    discovery::discover,
    graph::Releases,
    hostcall::Formats,
    memory::{Peers, Registry},
    pool::Pools,
    schedule::Gate,
    settings::{Print, Settings, Spawn},
    system::System,
    wait::Lookout,
};
use alloc::{
    boxed::Box,
    sync::{Arc, Weak},
    vec::Vec,
};
use core::sync::atomic::AtomicU64;
use kfd::{Driver, Errno, Host, Lazy, Mutex, Version};

/// The process's GPUs. A clone is the same runtime.
///
/// Starting one reads the topology and binds nothing: a GPU costs nothing until it is used. From
/// then on the driver serves no other runtime in the process, even after this one is dropped (K2).
#[derive(Clone)]
pub struct Runtime(pub(crate) Arc<Shared>);

/// Fields are dropped in order: the queues go before the memory that they use.
pub(crate) struct Shared {
    devices: Vec<Arc<DeviceState>>,
    pub pools: Pools,
    pub staging: Staging,
    pub memory: Mutex<Registry>,
    pub peers: Mutex<Peers>,
    /// Made for the first policy or observer.
    pub gate: spin::Once<Arc<dyn Gate>>,
    pub system: Lazy<System>,
    pub driver: Arc<Driver>,
    pub host: Arc<dyn Host>,
    pub failure: spin::Once<Arc<Failure>>,
    /// When, in nanoseconds, a query next asks the driver about faults.
    pub next_fault_check: AtomicU64,
    pub lookouts: Mutex<Vec<Weak<dyn Lookout>>>,
    pub spawn: Option<Box<Spawn>>,
    /// Made once the chore has a thread.
    pub chores: [Lazy<()>; 3],
    pub releases: Releases,
    pub print: Option<Box<Print>>,
    pub formats: Option<Formats>,
    /// Held while cooperative grids are published, so that all queues have them in one order.
    pub cooperating: Mutex<()>,
    /// The driver takes these two steps only once, even if a later one fails.
    error_reports: Lazy<()>,
    events: Lazy<Arc<kfd::Events>>,
    settings: Settings,
    skipped: Vec<Unavailable>,
}

impl Runtime {
    /// Starts on `host`, with no variables, no threads and no output.
    pub fn new(host: impl Host) -> Result<Self> {
        Self::start(Arc::new(host), Options::default(), None)
    }

    /// Starts on `host`. It is an error if no GPU can be used.
    pub fn with_options(host: impl Host, options: Options) -> Result<Self> {
        Self::start(Arc::new(host), options, Some(Formats::ALL))
    }

    fn start(host: Arc<dyn Host>, options: Options, formats: Option<Formats>) -> Result<Self> {
        let driver = Driver::open(&host).map_err(|error| match error.errno {
            errno if errno.is_shortage() => error.into(),
            errno => Error::NoDevice(
                [Unavailable::DeviceNode { path: kfd::KFD_PATH.into(), errno }].into(),
            ),
        })?;
        let settings = Settings::read(&options)?;
        let (found, skipped) = discover(&driver, &options)?;
        if found.is_empty() {
            return Err(Error::NoDevice(skipped.into()));
        }
        let xnack = found.iter().any(|gpu| gpu.processor.has_xnack()) && driver.xnack()?;
        let devices = found.into_iter().enumerate();
        Ok(Self(Arc::new(Shared {
            devices: devices
                .map(|(index, gpu)| Arc::new(DeviceState::new(&host, index, gpu, xnack)))
                .collect(),
            pools: Pools::new(&host),
            staging: Staging::new(&host),
            memory: Mutex::new(&host, Registry::default()),
            peers: Mutex::new(&host, Peers::new()),
            gate: spin::Once::new(),
            system: Lazy::new(&host),
            driver,
            failure: spin::Once::new(),
            next_fault_check: AtomicU64::new(0),
            lookouts: Mutex::new(&host, Vec::new()),
            spawn: options.spawn,
            print: options.print,
            formats,
            cooperating: Mutex::new(&host, ()),
            chores: core::array::from_fn(|_| Lazy::new(&host)),
            releases: Releases::new(&host),
            error_reports: Lazy::new(&host),
            events: Lazy::new(&host),
            settings,
            skipped,
            host,
        })))
    }

    /// The usable GPUs. There is at least one.
    pub fn devices(&self) -> impl ExactSizeIterator<Item = Device> {
        self.0.devices.iter().map(|state| Device::new(self.clone(), state.clone()))
    }

    /// The GPU at `index`.
    pub fn device(&self, index: usize) -> Result<Device> {
        let devices = &self.0.devices;
        let Some(state) = devices.get(index) else {
            return Err(Error::NoSuchDevice { index, count: devices.len() });
        };
        Ok(Device::new(self.clone(), state.clone()))
    }

    /// Why the driver's other GPUs cannot be used.
    pub fn skipped(&self) -> &[Unavailable] {
        &self.0.skipped
    }

    /// The version of the driver's interface.
    pub fn driver_version(&self) -> Version {
        self.0.driver.version()
    }

    /// Waits for the work so far on every device.
    pub fn synchronize(&self) -> Result<()> {
        self.active_devices().try_for_each(|device| device.synchronize())
    }

    /// Whether a wait for a device would succeed at once. It waits for no lock, so any may be held.
    #[inline(always)]
    pub(crate) fn is_known_idle(&self, device: usize) -> bool {
        !self.has_failed() && self.0.devices[device].is_known_idle()
    }

    pub(crate) fn active_devices(&self) -> impl Iterator<Item = Device> {
        let active = self.0.devices.iter().filter(|state| state.is_active());
        active.map(|state| Device::new(self.clone(), state.clone()))
    }

    pub(crate) fn host(&self) -> &Arc<dyn Host> {
        &self.0.host
    }

    #[inline]
    pub(crate) fn gate(&self) -> Option<&Arc<dyn Gate>> {
        self.0.gate.get()
    }

    #[inline]
    pub(crate) fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// Whether the driver passes on what a trap handler reports (K8).
    pub(crate) fn hears_of_traps(&self) -> bool {
        self.0.error_reports.get().is_some()
    }

    /// Sets up what all GPUs share, through the first that is used (K1).
    pub(crate) fn start_system(&self, gpu: &Arc<kfd::Gpu>) -> Result<&System> {
        // As in ROCr: older firmware reports errors through the inactive signal instead (K8).
        let capable =
            |state: &Arc<DeviceState>| state.has(kfd::uapi::HSA_CAP_TRAP_DEBUG_FIRMWARE_SUPPORTED);
        if self.driver_version() >= Version::RUNTIME_ENABLE && self.0.devices.iter().all(capable) {
            self.0
                .error_reports
                .get_or_make(|| self.0.driver.enable_error_reports().map_err(name_conflict))?;
        }
        let events = self
            .0
            .events
            .get_or_make(|| kfd::Events::new(gpu).map(Arc::new).map_err(name_conflict))?;
        Ok(self.0.system.get_or_make(|| System::new(events, gpu))?)
    }
}

/// Recognises how the driver refuses a second runtime (K2, K8, K9).
pub(crate) fn name_conflict(error: kfd::Error) -> Error {
    use kfd::uapi::{CreateEventArgs, Ioctl};
    match error.errno {
        Errno::EBUSY | Errno::EEXIST => Error::SecondRuntime(error),
        Errno::EINVAL if error.operation == CreateEventArgs::NAME => Error::SecondRuntime(error),
        _ => error.into(),
    }
}
