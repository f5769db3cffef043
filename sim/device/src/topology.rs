//! The sysfs files through which clients find GPUs (linux: kfd_topology.c).

use crate::chip::{Chip, SCRATCH_SLOTS_PER_CU};
use crate::{Config, GpuConfig};
use kfd::uapi::*;
use std::collections::BTreeMap;

const ROOT: &str = "/sys/devices/virtual/kfd/kfd/topology";

/// The size of host memory, which also limits GTT.
pub(crate) const HOST_MEMORY_BYTES: u64 = 64 << 30;

/// The id by which ioctls name a GPU. Real ones are 16-bit hashes, so these are not small.
pub(crate) fn gpu_id(gpu: usize) -> u32 {
    0xb311 + 0x137 * gpu as u32
}

pub(crate) fn render_minor(gpu: usize) -> u32 {
    128 + gpu as u32
}

type Properties = Vec<(&'static str, u64)>;

macro_rules! properties {
    ($($name:ident: $value:expr,)*) => { vec![$((stringify!($name), $value as u64)),*] };
}

fn lines(properties: &Properties) -> String {
    properties.iter().map(|(name, value)| format!("{name} {value}\n")).collect()
}

/// The folders of a node, each with the text of its numbered entries.
#[derive(Default)]
struct Node {
    mem_banks: Vec<String>,
    caches: Vec<String>,
    io_links: Vec<String>,
    p2p_links: Vec<String>,
}

impl Config {
    /// The machine's sysfs files: absolute paths and their contents.
    pub fn sysfs(&self) -> BTreeMap<String, String> {
        let system = properties! { platform_oem: 0, platform_id: 0, platform_rev: 1, };
        let mut files = BTreeMap::from([
            ("/sys/module/amdgpu/initstate".into(), "live\n".into()),
            // kfdtest shortens its stress tests for an emulated GPU.
            ("/sys/module/amdgpu/parameters/emu_mode".into(), "1\n".into()),
            (format!("{ROOT}/generation_id"), format!("{}\n", self.gpus.len() + 1)),
            (format!("{ROOT}/system_properties"), lines(&system)),
        ]);
        for gpu in std::iter::once(None).chain((0..self.gpus.len()).map(Some)) {
            let folder = format!("{ROOT}/nodes/{}", node_number(gpu));
            let node = gpu.map_or_else(|| self.cpu_node(), |gpu| self.gpu_node(gpu));
            let name = gpu.map_or("", |gpu| self.gpus[gpu].chip().product);
            files.insert(format!("{folder}/gpu_id"), format!("{}\n", gpu.map_or(0, gpu_id)));
            files.insert(format!("{folder}/name"), format!("{name}\n"));
            files.insert(format!("{folder}/properties"), lines(&self.node_properties(gpu, &node)));
            for (kind, entries) in [
                ("mem_banks", node.mem_banks),
                ("caches", node.caches),
                ("io_links", node.io_links),
                ("p2p_links", node.p2p_links),
            ] {
                for (index, text) in entries.into_iter().enumerate() {
                    files.insert(format!("{folder}/{kind}/{index}/properties"), text);
                }
            }
        }
        for (gpu, config) in self.gpus.iter().enumerate() {
            files.extend(drm_files(gpu, config.chip()));
            let card = format!("/sys/class/drm/renderD{}/device/drm/card{gpu}", render_minor(gpu));
            let connector = (format!("{card}/card{gpu}-DP-1/status"), "connected\n".into());
            files.extend(config.screen.then_some(connector));
        }
        files
    }

    /// The paths of the machine's device nodes.
    pub fn device_nodes(&self) -> Vec<String> {
        let render = (0..self.gpus.len()).map(|g| format!("/dev/dri/renderD{}", render_minor(g)));
        std::iter::once("/dev/kfd".into()).chain(render).collect()
    }

    fn cpu_node(&self) -> Node {
        // Only a large BAR has a link from the CPU (linux: kfd_fill_gpu_direct_io_link_to_cpu),
        // which ROCr takes as leave to store into VRAM.
        let is_visible = |gpu: &usize| !self.gpus[*gpu].small_bar;
        let flags = HSA_IOLINK_FLAGS_NON_COHERENT;
        let link_to = |gpu| self.link(None, Some(gpu), HSA_IOLINK_TYPE_PCIEXPRESS, 20, flags);
        Node {
            mem_banks: vec![memory_bank(HSA_MEM_HEAP_TYPE_SYSTEM, HOST_MEMORY_BYTES, 64)],
            io_links: (0..self.gpus.len()).filter(is_visible).map(link_to).collect(),
            ..Node::default()
        }
    }

    fn gpu_node(&self, gpu: usize) -> Node {
        let config = &self.gpus[gpu];
        let heap = match config.small_bar {
            true => HSA_MEM_HEAP_TYPE_FB_PRIVATE,
            false => HSA_MEM_HEAP_TYPE_FB_PUBLIC,
        };
        let mut node = Node {
            mem_banks: vec![memory_bank(heap, config.vram_bytes, config.chip().vram_bits)],
            caches: caches(gpu, config.chip()),
            io_links: vec![self.link(Some(gpu), None, HSA_IOLINK_TYPE_PCIEXPRESS, 20, 0)],
            p2p_links: Vec::new(),
        };
        for (peer, other) in self.gpus.iter().enumerate().filter(|&(peer, _)| peer != gpu) {
            let link = |kind, weight, flags| self.link(Some(gpu), Some(peer), kind, weight, flags);
            if config.shares_hive(other) {
                node.io_links.push(link(HSA_IOLINK_TYPE_XGMI, 15, 0));
            } else if config.reaches(other) {
                let flags = HSA_IOLINK_FLAGS_NON_COHERENT;
                node.p2p_links.push(link(HSA_IOLINK_TYPE_PCIEXPRESS, 40, flags));
            }
        }
        node
    }

    /// A link between two GPUs, or a GPU and the CPU (`None`).
    fn link(
        &self,
        from: Option<usize>,
        to: Option<usize>,
        kind: u32,
        weight: u32,
        mut flags: u32,
    ) -> String {
        let ends = || [from, to].into_iter().flatten().map(|gpu| &self.gpus[gpu]);
        if kind == HSA_IOLINK_TYPE_PCIEXPRESS && ends().any(|gpu| gpu.no_atomics) {
            flags |= HSA_IOLINK_FLAGS_NO_ATOMICS_32_BIT | HSA_IOLINK_FLAGS_NO_ATOMICS_64_BIT;
        }
        let engines = ends().next().map(GpuConfig::chip).map_or(0u32, |chip| match kind {
            HSA_IOLINK_TYPE_XGMI => ((1 << chip.xgmi_sdma_engines) - 1) << chip.sdma_engines,
            _ => (1 << chip.sdma_engines) - 1,
        });
        let properties = properties! {
            version_major: 0,
            version_minor: 0,
            node_from: node_number(from),
            node_to: node_number(to),
            weight: weight,
            min_latency: 0,
            max_latency: 0,
            min_bandwidth: 312,
            max_bandwidth: 32_000,
            recommended_transfer_size: 0,
            recommended_sdma_engine_id_mask: engines,
            flags: flags | HSA_IOLINK_FLAGS_ENABLED,
        };
        format!("type {kind}\n{}", lines(&properties))
    }

    fn node_properties(&self, gpu: Option<usize>, node: &Node) -> Properties {
        let chip = gpu.map(|gpu| self.gpus[gpu].chip());
        let of_chip = |value: fn(&Chip) -> u32| chip.map_or(0, value);
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let in_hive = node.io_links.len() > 1 && gpu.is_some();
        let mut properties = properties! {
            cpu_cores_count: if gpu.is_some() { 0 } else { cores },
            simd_count: of_chip(|chip| chip.cus * chip.simds_per_cu),
            mem_banks_count: node.mem_banks.len(),
            caches_count: node.caches.len(),
            io_links_count: node.io_links.len(),
            p2p_links_count: node.p2p_links.len(),
            cpu_core_id_base: 0,
            simd_id_base: gpu.map_or(0, first_simd_id),
            max_waves_per_simd: of_chip(|chip| chip.waves_per_simd),
            lds_size_in_kb: of_chip(|chip| chip.lds_kib),
            gds_size_in_kb: 0,
            num_gws: of_chip(|chip| chip.gws),
            wave_front_size: of_chip(Chip::wave_lanes),
            array_count: of_chip(|chip| chip.engines * chip.arrays_per_engine),
            simd_arrays_per_engine: of_chip(|chip| chip.arrays_per_engine),
            cu_per_simd_array: of_chip(Chip::cus_per_array),
            simd_per_cu: of_chip(|chip| chip.simds_per_cu),
            max_slots_scratch_cu: of_chip(|_| SCRATCH_SLOTS_PER_CU),
            gfx_target_version: of_chip(|chip| chip.gfx_target_version),
            vendor_id: of_chip(|_| 0x1002),
            device_id: of_chip(|chip| chip.pci_device),
            location_id: gpu.map_or(0, |gpu| pci_bus(gpu) << 8),
            domain: 0,
            drm_render_minor: gpu.map_or(0, render_minor),
            hive_id: if in_hive { of_chip(|chip| chip.gfx_target_version) } else { 0 },
            num_sdma_engines: of_chip(|chip| chip.sdma_engines),
            num_sdma_xgmi_engines: of_chip(|chip| chip.xgmi_sdma_engines),
            num_sdma_queues_per_engine: of_chip(|chip| chip.sdma_queues_per_engine),
            num_cp_queues: of_chip(|chip| if chip.is_cdna() { 24 } else { 8 }),
        };
        if let (Some(gpu), Some(chip)) = (gpu, chip) {
            if self.driver_minor >= 17 {
                properties.extend(properties! {
                    cwsr_size: chip.save_area().size,
                    ctl_stack_size: chip.save_area().control_stack,
                });
            }
            properties.extend(properties! {
                max_engine_clk_fcompute: self.gpus[gpu].shader_mhz,
                local_mem_size: 0,
                fw_version: chip.firmware,
                capability: self.capability(chip),
                debug_prop: 0,
                sdma_fw_version: chip.sdma_firmware,
                unique_id: 0x0be1_1901_1000_0000 + gpu as u64,
                num_xcc: chip.xccs,
            });
        }
        properties.extend(properties! { max_engine_clk_ccompute: 3000, });
        properties
    }

    fn capability(&self, chip: &Chip) -> u32 {
        let when = |condition: bool, bits: u32| if condition { bits } else { 0 };
        HSA_CAP_DOORBELL_TYPE_2_0 << HSA_CAP_DOORBELL_TYPE_TOTALBITS_SHIFT
            | when(chip.sram_ecc, HSA_CAP_SRAM_EDCSUPPORTED | HSA_CAP_MEM_EDCSUPPORTED)
            | when(self.driver_minor >= 5, HSA_CAP_SVMAPI_SUPPORTED)
            | when(self.driver_minor >= 13, HSA_CAP_TRAP_DEBUG_FIRMWARE_SUPPORTED)
    }
}

fn node_number(gpu: Option<usize>) -> usize {
    gpu.map_or(0, |gpu| gpu + 1)
}

fn pci_bus(gpu: usize) -> u32 {
    3 + 3 * gpu as u32
}

/// linux: gpu_processor_id_low in kfd_crat.c.
fn first_simd_id(gpu: usize) -> u32 {
    0x8000_1000 + 0x1000 * gpu as u32
}

fn memory_bank(heap: u32, bytes: u64, bits: u32) -> String {
    lines(&properties! {
        heap_type: heap,
        size_in_bytes: bytes,
        flags: 0,
        width: bits,
        mem_clk_max: 1250,
    })
}

/// The first CU's vector cache, and L2. A real node lists every CU's, which no client counts.
fn caches(gpu: usize, chip: &Chip) -> Vec<String> {
    let cache = |level: u32, kib: u32, sharers: u32| {
        let properties = properties! {
            processor_id_low: first_simd_id(gpu),
            level: level,
            size: kib,
            cache_line_size: 128,
            cache_lines_per_tag: 0,
            association: 0,
            latency: 0,
        };
        let siblings: Vec<_> = (0..32).map(|cu| if cu < sharers { "1" } else { "0" }).collect();
        let kind = HSA_CACHE_TYPE_DATA | HSA_CACHE_TYPE_HSACU;
        format!("{}type {kind}\nsibling_map {}\n", lines(&properties), siblings.join(","))
    };
    vec![cache(1, 32, 1), cache(2, chip.l2_kib, chip.cus)]
}

/// What libdrm and tinygrad read about a render node.
fn drm_files(gpu: usize, chip: &Chip) -> Vec<(String, String)> {
    let minor = render_minor(gpu);
    let mut files = Vec::new();
    for (name, number) in [(format!("card{gpu}"), gpu as u32), (format!("renderD{minor}"), minor)] {
        let path = format!("/sys/dev/char/226:{minor}/device/drm/{name}/dev");
        files.push((path, format!("226:{number}\n")));
    }
    // The hardware ids are GC_HWID, SDMA0_HWID and NBIF_HWID (linux: soc15_hw_ip.h).
    for (block, version) in [(11, chip.gc), (42, chip.sdma), (108, chip.nbio)] {
        let folder = format!("/sys/class/drm/renderD{minor}/device/ip_discovery/die/0/{block}/0");
        for (name, value) in ["major", "minor", "revision"].into_iter().zip(version) {
            files.push((format!("{folder}/{name}"), format!("{value}\n")));
        }
    }
    files
}
