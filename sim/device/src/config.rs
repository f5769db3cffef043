//! What machine to simulate, and how.

use crate::{Defect, Rule, chip::Chip};
use kfd::uapi::KFD_IOCTL_MINOR_VERSION;
use sim_isa::Arch;
use std::{num::NonZero, str::FromStr};

/// The most GPUs that a machine can have.
pub const MAX_GPUS: usize = 64;
const SHADER_MHZ: std::ops::RangeInclusive<u32> = 1..=10_000;

/// A machine. The default has one gfx1100 and Linux 6.12's driver.
///
/// Text parses as a list of [`GpuConfig`]s joined by `+`:
///
/// ```
/// let config: sim_device::Config = "gfx942 + gfx1100,small-bar,vram=1G".parse()?;
/// assert_eq!(config.gpus[1].vram_bytes, 1 << 30);
/// # Ok::<(), sim_device::ConfigError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    /// The GPUs, which become topology nodes 1, 2, ….
    pub gpus: Vec<GpuConfig>,
    /// The minor version of amdkfd's interface. Newer ioctls and flags are refused (K5).
    pub driver_minor: u32,
    /// Whether kernels in VRAM run. If not, their dispatches are checked and complete at once.
    /// Those in host memory, with which runtimes copy and upload code, always run.
    pub execute: bool,
    /// The seed of harsh mode, which takes the worst legal reading of hardware.
    pub harsh: Option<u64>,
    /// Rules whose breach is listed, but does not [fail](crate::Finding::fails) the run. The
    /// driver and firmware react as they otherwise would.
    pub waivers: Vec<Rule>,
    /// Whether to keep [`Record`](crate::Record)s of what happens.
    pub trace: bool,
    /// Whether the GPUs have no thread and a virtual clock. They then advance only while a
    /// [`SimHost`](crate::SimHost) polls or waits, so that a run replays exactly.
    pub deterministic: bool,
    /// Whether work takes the time that the [model](crate::timing) gives it. The GPUs then have no
    /// thread, and run when the front end [advances](crate::Machine::advance) the clock.
    pub virtual_time: bool,
    /// The most host threads that run one kernel's workgroups, or `None` for one on each core.
    /// Harsh, deterministic and virtual-time machines use one.
    pub threads: Option<NonZero<usize>>,
    /// What new queues' pointers and new events' ages have counted already: a multiple of 4. Linux
    /// starts from none, and then takes hours to pass 32 bits.
    pub first_count: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            gpus: vec![GpuConfig::new(Arch::Gfx1100)],
            driver_minor: KFD_IOCTL_MINOR_VERSION,
            execute: true,
            harsh: None,
            waivers: Vec::new(),
            trace: false,
            deterministic: false,
            virtual_time: false,
            threads: None,
            first_count: 0,
        }
    }
}

impl Config {
    /// The default machine, changed by `BELLPULL_SIM_GPU` (a machine as text) and
    /// `BELLPULL_SIM_HARSH` (a seed), so that one test suite can run on many machines.
    pub fn from_env() -> Result<Self, ConfigError> {
        let variable = |name| std::env::var(name).ok().filter(|text| !text.trim().is_empty());
        let config = variable("BELLPULL_SIM_GPU").map_or(Ok(Self::default()), |t| t.parse())?;
        let seed = |text: String| text.trim().parse().map_err(|_| ConfigError::Seed(text));
        Ok(Self { harsh: variable("BELLPULL_SIM_HARSH").map(seed).transpose()?, ..config })
    }

    pub(crate) fn validate(&self) -> Result<(), ConfigError> {
        if self.gpus.len() > MAX_GPUS {
            return Err(ConfigError::TooManyGpus(self.gpus.len()));
        }
        if !(1..=KFD_IOCTL_MINOR_VERSION).contains(&self.driver_minor) {
            return Err(ConfigError::DriverVersion(self.driver_minor));
        }
        if let Some(gpu) = self.gpus.iter().find(|gpu| !SHADER_MHZ.contains(&gpu.shader_mhz)) {
            return Err(ConfigError::Clock(gpu.shader_mhz.to_string()));
        }
        if self.virtual_time && self.harsh.is_some() {
            return Err(ConfigError::HarshVirtualTime);
        }
        Ok(())
    }

    /// Whether the GPUs run only when a front end says so.
    pub(crate) fn has_virtual_clock(&self) -> bool {
        self.deterministic || self.virtual_time
    }

    pub(crate) fn kernel_threads(&self) -> usize {
        /// Each is started anew every few milliseconds, so more would gain little.
        const MOST_BY_DEFAULT: usize = 16;
        match self.threads {
            _ if self.has_virtual_clock() || self.harsh.is_some() => 1,
            _ if self.gpus.iter().any(GpuConfig::has_stale_caches) => 1,
            Some(threads) => threads.get(),
            None => {
                std::thread::available_parallelism().map_or(1, |n| n.get().min(MOST_BY_DEFAULT))
            }
        }
    }
}

impl FromStr for Config {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        Ok(Self {
            gpus: text.split('+').map(str::parse).collect::<Result<_, _>>()?,
            ..Self::default()
        })
    }
}

/// One GPU. Text parses as a target and options: `gfx1100,small-bar,no-atomics,vram=512M`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GpuConfig {
    /// The generation.
    pub arch: Arch,
    /// `vram=SIZE`. Memory that is never touched costs nothing.
    pub vram_bytes: u64,
    /// `small-bar`: neither the CPU nor a PCIe peer can reach VRAM (M5).
    pub small_bar: bool,
    /// `no-atomics`: the PCIe link does not carry atomics (M11).
    pub no_atomics: bool,
    /// `no-hdp`: there is no `MMIO_REMAP` page, as in many virtual machines (M10).
    pub no_hdp: bool,
    /// `apu`: VRAM is host memory. gfx1151 is always one.
    pub apu: bool,
    /// `mhz=N`: the shader clock. In virtual time, a slow one makes a small kernel take long.
    pub shader_mhz: u32,
    /// `screen`: sysfs shows a monitor that is connected to it.
    pub screen: bool,
    /// `defect=NAME`.
    pub defect: Option<Defect>,
}

impl GpuConfig {
    /// A typical product of the generation.
    pub fn new(arch: Arch) -> Self {
        let chip = Chip::of(arch);
        Self {
            arch,
            vram_bytes: chip.vram_gib << 30,
            small_bar: false,
            no_atomics: false,
            no_hdp: false,
            apu: chip.apu,
            shader_mhz: chip.shader_mhz,
            screen: false,
            defect: None,
        }
    }

    pub(crate) fn chip(&self) -> &'static Chip {
        Chip::of(self.arch)
    }

    pub(crate) fn has(&self, defect: Defect) -> bool {
        self.defect == Some(defect)
    }

    /// Whether it needs harsh mode's caches in any mode.
    pub(crate) fn has_stale_caches(&self) -> bool {
        self.has(Defect::StaleL1) || self.has(Defect::StaleL2)
    }

    /// Whether the two, as distinct GPUs, are joined by xGMI.
    pub(crate) fn shares_hive(&self, other: &Self) -> bool {
        self.arch == other.arch && self.chip().is_cdna() && !self.apu && !other.apu
    }

    /// Whether this GPU can map another's VRAM (linux: kfd_mem_attach).
    pub(crate) fn reaches(&self, peer: &Self) -> bool {
        self.shares_hive(peer) || !peer.small_bar
    }
}

impl FromStr for GpuConfig {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let text = text.to_ascii_lowercase().replace('_', "-");
        let mut words = text.split([',', ':']).map(str::trim);
        let target = words.next().unwrap_or_default();
        let arch = Arch::ALL.into_iter().find(|arch| arch.name() == target);
        let mut gpu = Self::new(arch.ok_or_else(|| ConfigError::Target(target.into()))?);
        for option in words.filter(|word| !word.is_empty()) {
            match option.split_once('=') {
                None if option == "small-bar" => gpu.small_bar = true,
                None if option == "no-atomics" => gpu.no_atomics = true,
                None if option == "no-hdp" => gpu.no_hdp = true,
                None if option == "apu" => gpu.apu = true,
                None if option == "screen" => gpu.screen = true,
                Some((name, kind)) if name.trim() == "defect" => gpu.defect = Some(kind.parse()?),
                Some((name, size)) if name.trim() == "vram" => gpu.vram_bytes = parse_size(size)?,
                Some((name, rate)) if name.trim() == "mhz" => gpu.shader_mhz = parse_mhz(rate)?,
                _ => return Err(ConfigError::Option(option.into())),
            }
        }
        Ok(gpu)
    }
}

fn parse_size(text: &str) -> Result<u64, ConfigError> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let shift = match &text[number.len()..] {
        "m" | "mb" | "mib" => Some(20),
        "g" | "gb" | "gib" => Some(30),
        _ => None,
    };
    let bytes = shift.and_then(|shift| number.trim().parse::<u64>().ok()?.checked_mul(1 << shift));
    bytes
        .filter(|bytes| (1..=1 << 40).contains(bytes))
        .ok_or_else(|| ConfigError::Size(text.into()))
}

fn parse_mhz(text: &str) -> Result<u32, ConfigError> {
    let mhz = text.trim().parse().ok().filter(|mhz| SHADER_MHZ.contains(mhz));
    mhz.ok_or_else(|| ConfigError::Clock(text.into()))
}

fn all_targets() -> String {
    Arch::ALL.map(Arch::name).join(", ")
}

/// A machine that cannot be simulated.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum ConfigError {
    #[error("unknown GPU {0:?}; the simulator has {all}", all = all_targets())]
    Target(String),
    #[error(
        "unknown GPU option {0:?}; there are small-bar, no-atomics, no-hdp, apu, screen, \
         vram=SIZE, mhz=N and defect=NAME"
    )]
    Option(String),
    #[error("unknown defect {0:?}; there are {all}", all = Defect::NAMES.join(", "))]
    Defect(String),
    #[error("{0:?} is not a size from 1M to 1024G")]
    Size(String),
    #[error("{0:?} is not a clock rate from 1 to 10000 MHz")]
    Clock(String),
    #[error("harsh mode has delays of its own, so it cannot run in virtual time")]
    HarshVirtualTime,
    #[error("{0:?} is not a seed; give a whole number")]
    Seed(String),
    #[error("{0:?} is not a rule of the driver contract, such as Q18")]
    Rule(String),
    #[error("{0} GPUs are too many; the limit is {MAX_GPUS}")]
    TooManyGpus(usize),
    #[error("the simulator has drivers 1.1 to 1.{KFD_IOCTL_MINOR_VERSION}, not 1.{0}")]
    DriverVersion(u32),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_parses_as_people_type_it() {
        let expected =
            GpuConfig { small_bar: true, vram_bytes: 512 << 20, ..GpuConfig::new(Arch::Gfx90a) };
        for text in ["gfx90a,small-bar,vram=512M", " GFX90A : small_bar, vram = 512 MiB,"] {
            assert_eq!(text.parse(), Ok(expected));
        }
    }

    #[test]
    fn a_machine_past_the_limits_is_refused() {
        let crowded: Config = ["gfx942"; MAX_GPUS + 1].join("+").parse().unwrap();
        assert_eq!(crowded.validate(), Err(ConfigError::TooManyGpus(MAX_GPUS + 1)));
        let future = Config { driver_minor: 99, ..Config::default() };
        assert_eq!(future.validate(), Err(ConfigError::DriverVersion(99)));
        let both = Config { harsh: Some(1), virtual_time: true, ..Config::default() };
        assert_eq!(both.validate(), Err(ConfigError::HarshVirtualTime));
    }

    #[test]
    fn a_bad_gpu_is_named() {
        let error = |text: &str| text.parse::<GpuConfig>().unwrap_err();
        assert_eq!(error("gfx803"), ConfigError::Target("gfx803".into()));
        assert_eq!(error("gfx1100,fast"), ConfigError::Option("fast".into()));
        assert_eq!(error("gfx1100,defect=fire"), ConfigError::Defect("fire".into()));
        assert_eq!(error("gfx1100,mhz=0"), ConfigError::Clock("0".into()));
        for size in ["", "12", "0g", "99999999999999999g", "1é"] {
            assert_eq!(error(&format!("gfx1100,vram={size}")), ConfigError::Size(size.into()));
        }
    }
}
