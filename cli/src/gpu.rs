//! The description of a GPU that `info`, `doctor` and `selftest` share.

use crate::{output::printable, system::System};
use rt_core::Device;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, fmt};

#[derive(Serialize, Deserialize)]
pub struct Gpu {
    pub index: usize,
    pub name: String,
    target: String,
    /// The PCI vendor and device.
    chip: String,
    revision: u32,
    compute_units: u32,
    clock_mhz: u32,
    wave_size: u32,
    memory_bytes: u64,
    integrated: bool,
    large_bar: bool,
    shared_memory_bytes: u32,
    pub host_atomics: bool,
    pub drives_screen: bool,
    firmware: BTreeMap<String, u64>,
    pci_address: String,
    /// A serial number, so reports that are meant for others leave it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uuid: Option<String>,
}

impl Gpu {
    pub fn of(device: &Device, system: &System) -> rt_core::Result<Self> {
        let (gpu, node) = (device.properties()?, device.node());
        let folder = format!("/sys/class/drm/renderD{}/device", node.drm_render_minor);
        Ok(Self {
            index: device.index(),
            name: gpu.name.clone(),
            target: device.target().to_string(),
            chip: format!("1002:{:04x}", node.device_id),
            revision: gpu.revision,
            compute_units: gpu.compute_units,
            clock_mhz: gpu.clock_khz / 1000,
            wave_size: gpu.wave_size,
            memory_bytes: gpu.memory_bytes,
            integrated: gpu.integrated,
            large_bar: gpu.large_bar,
            shared_memory_bytes: gpu.shared_memory_bytes,
            host_atomics: gpu.host_atomics,
            drives_screen: drives_screen(system, &folder),
            firmware: firmware(system, &folder, node.index),
            pci_address: gpu.pci.to_string(),
            uuid: None,
        })
    }
}

/// Connectors are folders such as `drm/card1/card1-DP-2` (linux: drm_sysfs.c).
fn drives_screen(system: &System, folder: &str) -> bool {
    let cards = system.list(&format!("{folder}/drm"));
    cards.iter().flat_map(|card| system.list(card)).any(|connector| {
        system.read(&format!("{connector}/status")) == "connected"
            || system.read(&format!("{connector}/enabled")) == "enabled"
    })
}

/// The topology has the two versions that matter most, and amdgpu more (linux: amdgpu_ucode.c).
fn firmware(system: &System, folder: &str, node: u32) -> BTreeMap<String, u64> {
    let properties = format!("/sys/devices/virtual/kfd/kfd/topology/nodes/{node}/properties");
    let listed = [("mec", "fw_version "), ("sdma", "sdma_fw_version ")]
        .map(|(part, key)| Some((part.into(), system.field(&properties, key)?.parse().ok()?)));
    let others = ["mes", "rlc", "smc"].map(|part| {
        let digits = system.field(&format!("{folder}/fw_version/{part}_fw_version"), "0x")?;
        Some((part.into(), u64::from_str_radix(&digits, 16).ok().filter(|&number| number != 0)?))
    });
    listed.into_iter().chain(others).flatten().collect()
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let memory = match (self.integrated, self.large_bar) {
            (true, _) => "shared with the host",
            (false, true) => "large BAR",
            (false, false) => "small BAR",
        };
        let yes_or_no = |answer| String::from(if answer { "yes" } else { "no" });
        let firmware = self.firmware.iter().map(|(part, version)| format!("{part} {version:#x}"));
        writeln!(f, "GPU {}: {}", self.index, self.name)?;
        let rows = [
            ("Target", self.target.clone()),
            ("Chip", format!("{}, revision {}", self.chip, self.revision)),
            ("Firmware", Vec::from_iter(firmware).join(", ")),
            ("Compute units", format!("{} at {} MHz", self.compute_units, self.clock_mhz)),
            ("Wave size", self.wave_size.to_string()),
            ("Memory", format!("{} MiB, {memory}", self.memory_bytes >> 20)),
            ("Shared memory", format!("{} KiB a block", self.shared_memory_bytes >> 10)),
            ("Host atomics", yes_or_no(self.host_atomics)),
            ("Screen", yes_or_no(self.drives_screen)),
            ("PCI address", self.pci_address.clone()),
        ];
        let mut rows = rows.into_iter().chain(self.uuid.clone().map(|uuid| ("UUID", uuid)));
        rows.try_for_each(|(label, value)| writeln!(f, "  {label:15}{}", printable(&value)))
    }
}
