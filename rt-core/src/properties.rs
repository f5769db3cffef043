//! What a GPU is.

use crate::{Device, Result, visibility};
use alloc::{format, string::String};
use amdgpu_pm4::Family;
use core::fmt;
use kfd::uapi;

/// The most threads in a block, on every generation.
pub const MAX_BLOCK_THREADS: u32 = 1024;

/// A GPU's name, sizes and speeds, from [`Device::properties`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Properties {
    /// Such as "AMD Radeon Graphics (gfx1100)". The driver does not know marketing names.
    pub name: String,
    /// What a visibility variable may call it: "GPU-" and 16 hex digits.
    pub uuid: String,
    /// Its place on the PCI bus.
    pub pci: PciAddress,
    /// Its compute units.
    pub compute_units: u32,
    /// The units that a block runs on: compute units, or from gfx10 on, pairs of them.
    pub multiprocessors: u32,
    /// The SIMDs of one of those.
    pub simds_per_multiprocessor: u32,
    /// The threads that one of those can hold.
    pub threads_per_multiprocessor: u32,
    /// The 32-bit vector registers of one of those.
    pub registers_per_multiprocessor: u32,
    /// The threads in a wave, unless a kernel was compiled otherwise.
    pub wave_size: u32,
    /// The most shared memory that a block can have.
    pub shared_memory_bytes: u32,
    /// Its own memory.
    pub memory_bytes: u64,
    /// The width of that memory's bus.
    pub memory_bus_bits: u32,
    /// The top speed of that memory's clock.
    pub memory_clock_khz: u32,
    /// Its second-level cache.
    pub l2_cache_bytes: u32,
    /// The top speed of the shaders' clock.
    pub clock_khz: u32,
    /// The speed of the constant clock that events and `wall_clock64` read.
    pub wall_clock_khz: u32,
    /// The revision of the silicon.
    pub revision: u32,
    /// Whether the CPU can reach all of its memory.
    pub large_bar: bool,
    /// Whether it shares the host's memory, as an APU does.
    pub integrated: bool,
    /// Whether its atomics work on host memory.
    pub host_atomics: bool,
    /// Whether its memory has ECC.
    pub ecc: bool,
}

/// A place on the PCI bus, which displays as `0000:03:00.0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct PciAddress {
    pub domain: u32,
    pub bus: u8,
    pub device: u8,
    pub function: u8,
}

impl PciAddress {
    /// Reads `[domain:]bus:device[.function]`, in hexadecimal.
    ///
    /// ```
    /// let address = rt_core::PciAddress::parse("c3:00").unwrap();
    /// assert_eq!(address.to_string(), "0000:c3:00.0");
    /// ```
    pub fn parse(text: &str) -> Option<Self> {
        let (rest, function) = text.trim().split_once('.').unwrap_or((text.trim(), "0"));
        let mut parts = rest.rsplitn(3, ':');
        let byte = |part: &str| u8::from_str_radix(part, 16).ok();
        let (device, bus) = (byte(parts.next()?)?, byte(parts.next()?)?);
        let domain = u32::from_str_radix(parts.next().unwrap_or("0"), 16).ok()?;
        Some(Self { domain, bus, device, function: byte(function)? })
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04x}:{:02x}:{:02x}.{:x}", self.domain, self.bus, self.device, self.function)
    }
}

impl Properties {
    pub(crate) fn read(device: &Device) -> Result<Self> {
        let (node, generation, memory) =
            (device.node(), device.generation(), device.local_memory()?);
        let info = device.render_node()?.device_info()?;
        let (brand, units_per_multiprocessor) = match generation.family {
            Family::Gfx9 => ("Instinct", 1),
            _ => ("Radeon Graphics", 2),
        };
        let simds = node.simd_per_cu * units_per_multiprocessor;
        let [slot, bus, ..] = node.location_id.to_le_bytes();
        Ok(Self {
            name: format!("AMD {brand} ({})", device.target().processor),
            uuid: visibility::uuid(node.unique_id),
            pci: PciAddress { domain: node.domain, bus, device: slot >> 3, function: slot & 7 },
            compute_units: node.compute_units(),
            multiprocessors: (node.compute_units() / units_per_multiprocessor).max(1),
            simds_per_multiprocessor: simds,
            threads_per_multiprocessor: simds * node.max_waves_per_simd * node.wave_front_size,
            registers_per_multiprocessor: generation.vgpr_bytes_per_cu[0] / 4
                * units_per_multiprocessor,
            wave_size: node.wave_front_size,
            shared_memory_bytes: node.lds_size_in_kb * 1024,
            memory_bytes: memory.bytes,
            memory_bus_bits: memory.width_bits,
            memory_clock_khz: memory.clock_mhz * 1000,
            l2_cache_bytes: node.l2_cache_bytes(&**device.runtime().host())?,
            clock_khz: node.max_engine_clk_fcompute * 1000,
            wall_clock_khz: info.gpu_counter_freq,
            revision: (node.capability & uapi::HSA_CAP_ASIC_REVISION_MASK)
                >> uapi::HSA_CAP_ASIC_REVISION_SHIFT,
            large_bar: memory.large_bar,
            integrated: info.ids_flags & u64::from(uapi::AMDGPU_IDS_FLAGS_FUSION) != 0,
            host_atomics: device.host_link()?.atomics,
            ecc: node.capability & uapi::HSA_CAP_MEM_EDCSUPPORTED != 0,
        })
    }
}
