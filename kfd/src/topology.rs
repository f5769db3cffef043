//! The GPUs that amdkfd lists in sysfs (linux: kfd_topology.c).

use crate::{Errno, Host, PAGE_SIZE, uapi};
use alloc::{format, string::String, vec::Vec};
use core::str::FromStr;

const NODES: &str = "/sys/devices/virtual/kfd/kfd/topology/nodes";

/// Well above the driver's 64 GPUs and a large machine's NUMA nodes. Without a limit, a sandbox that
/// denies every path would be asked for ever.
const MAX_NODES: u32 = 1024;
/// A clock is cut to this, so that it has 32 bits in kHz.
const MAX_MHZ: u32 = u32::MAX / 1000;

/// One GPU, or one partition of a GPU. Fields have the names of the node's properties.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Node {
    /// Its place among all nodes, CPUs included.
    pub index: u32,
    /// How ioctls name it.
    pub gpu_id: u32,
    /// In decimal: 90010 is gfx90a.
    pub gfx_target_version: u32,
    /// Over all XCCs.
    pub simd_count: u32,
    pub simd_per_cu: u32,
    pub max_waves_per_simd: u32,
    pub wave_front_size: u32,
    pub lds_size_in_kb: u32,
    /// Over all XCCs.
    pub array_count: u32,
    pub simd_arrays_per_engine: u32,
    pub max_slots_scratch_cu: u32,
    pub num_xcc: u32,
    pub num_gws: u32,
    pub num_sdma_engines: u32,
    /// Zero if the driver does not say.
    pub cwsr_size: u32,
    /// Zero if the driver does not say.
    pub ctl_stack_size: u32,
    pub capability: u32,
    /// In MHz.
    pub max_engine_clk_fcompute: u32,
    pub device_id: u32,
    pub domain: u32,
    /// The PCI bus, device and function.
    pub location_id: u32,
    pub drm_render_minor: u32,
    pub unique_id: u64,
    pub hive_id: u64,
    pub mem_banks_count: u32,
    pub caches_count: u32,
    pub io_links_count: u32,
    pub p2p_links_count: u32,
}

/// A GPU's own memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LocalMemory {
    /// Its size.
    pub bytes: u64,
    /// Whether the CPU can map all of it.
    pub large_bar: bool,
    /// The width of its bus.
    pub width_bits: u32,
    /// Its clock's top speed.
    pub clock_mhz: u32,
}

/// How a GPU reaches host memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HostLink {
    /// Whether the link is xGMI rather than PCIe.
    pub xgmi: bool,
    /// Whether the GPU's atomics work on host memory (M11).
    pub atomics: bool,
    /// The NUMA node at its other end, if the machine has several.
    pub numa_node: Option<u32>,
}

/// How a GPU reaches another's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PeerLink {
    /// The other's [index](Node::index).
    pub node: u32,
    /// Whether the link is xGMI rather than PCIe.
    pub xgmi: bool,
    /// Whether atomics work across it.
    pub atomics: bool,
    /// The driver's measure of its length.
    pub weight: u32,
}

/// A file of the topology that could not be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{path}: {errno}")]
pub struct Unreadable {
    /// The file.
    pub path: String,
    /// The reason. `EINVAL` means that it lacks something that every GPU has, or has too much of it.
    pub errno: Errno,
}

fn number<T: FromStr + Default>(text: &str) -> T {
    text.trim().parse().unwrap_or_default()
}

/// A file of lines that each hold a name and a decimal number.
struct Properties(String);

impl Properties {
    fn read(host: &dyn Host, node: u32, file: &str) -> Result<Self, Unreadable> {
        let path = format!("{NODES}/{node}/{file}");
        let mut contents = [0; PAGE_SIZE];
        match host.read_file(&path, &mut contents) {
            Ok(len) => Ok(Self(str::from_utf8(&contents[..len]).unwrap_or_default().into())),
            Err(errno) => Err(Unreadable { path, errno }),
        }
    }

    fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.lines().filter_map(|line| line.split_once(' '))
    }

    /// Zero stands for a property that this driver lacks.
    fn get<T: FromStr + Default>(&self, name: &str) -> T {
        self.pairs().find(|pair| pair.0 == name).map_or_else(T::default, |pair| number(pair.1))
    }

    fn is_xgmi(&self) -> bool {
        self.get::<u32>("type") == uapi::HSA_IOLINK_TYPE_XGMI
    }

    fn has_atomics(&self) -> bool {
        self.get::<u32>("flags") & uapi::HSA_IOLINK_FLAGS_NO_ATOMICS_64_BIT == 0
    }
}

/// Leaves out a file that can never be read, such as that of a link to a GPU outside the container.
fn if_shown(read: Result<Properties, Unreadable>) -> Option<Result<Properties, Unreadable>> {
    Some(read).filter(|read| !read.as_ref().is_err_and(|error| !error.errno.is_shortage()))
}

/// Lists the GPUs. In a container some cannot be read (K4); each of those gives its reason.
pub fn gpus(host: &dyn Host) -> Vec<Result<Node, Unreadable>> {
    let mut gpus = Vec::new();
    // Nodes are numbered from zero without gaps.
    for index in 0..MAX_NODES {
        match Properties::read(host, index, "gpu_id") {
            Ok(id) => match id.0.trim().parse() {
                Ok(0) | Err(_) => {}
                Ok(gpu_id) => gpus.push(Node::read(host, index, gpu_id)),
            },
            Err(denied) if denied.errno == Errno::EPERM => gpus.push(Err(denied)),
            Err(end) if end.errno == Errno::ENOENT && index > 0 => return gpus,
            Err(broken) => {
                gpus.push(Err(broken));
                return gpus;
            }
        }
    }
    // The list has no end, and one denial speaks for the rest.
    gpus.dedup_by(|next, last| next.is_err() && last.is_err());
    gpus
}

impl Node {
    fn read(host: &dyn Host, index: u32, gpu_id: u32) -> Result<Self, Unreadable> {
        let properties = Properties::read(host, index, "properties")?;
        let mut node = Self { index, gpu_id, ..Self::default() };
        macro_rules! take {
            ($($field:ident)*) => {
                for (name, value) in properties.pairs() {
                    match name {
                        $(stringify!($field) => node.$field = number(value),)*
                        _ => {}
                    }
                }
            };
        }
        take! {
            gfx_target_version simd_count simd_per_cu max_waves_per_simd wave_front_size
            lds_size_in_kb array_count simd_arrays_per_engine max_slots_scratch_cu num_xcc num_gws
            num_sdma_engines cwsr_size ctl_stack_size capability max_engine_clk_fcompute device_id
            domain location_id drm_render_minor unique_id hive_id mem_banks_count caches_count
            io_links_count p2p_links_count
        }
        node.num_xcc = node.num_xcc.max(1);

        node.max_engine_clk_fcompute = node.max_engine_clk_fcompute.min(MAX_MHZ);
        if !node.is_plausible() {
            return Err(Unreadable {
                path: format!("{NODES}/{index}/properties"),
                errno: Errno::EINVAL,
            });
        }
        Ok(node)
    }

    /// Whether it has what every GPU has, in sizes whose products keep to 32 bits. Each limit is
    /// several times the largest chip's figure.
    fn is_plausible(&self) -> bool {
        let units = self.simd_count.checked_div(self.simd_per_cu).unwrap_or(0);
        let engines = self.array_count.checked_div(self.simd_arrays_per_engine).unwrap_or(0);
        let ranges = [
            (units, self.num_xcc, 2048),
            (engines, self.num_xcc, 256),
            (self.simd_per_cu, 1, 16),
            (self.max_waves_per_simd, 1, 64),
            (self.max_slots_scratch_cu, 1, 256),
            (self.wave_front_size, 32, 64),
            (self.lds_size_in_kb, 0, 1024),
            (self.cwsr_size, 0, (2 << 30) / self.num_xcc),
            (self.caches_count, 0, 16_384),
            (self.mem_banks_count | self.io_links_count | self.p2p_links_count, 0, MAX_NODES - 1),
        ];
        ranges.iter().all(|&(value, least, most)| least <= value && value <= most)
            && (self.cwsr_size as usize).is_multiple_of(PAGE_SIZE)
    }

    /// The compute units of all XCCs.
    pub fn compute_units(&self) -> u32 {
        self.simd_count / self.simd_per_cu
    }

    /// The shader engines of all XCCs.
    pub fn shader_engines(&self) -> u32 {
        self.array_count / self.simd_arrays_per_engine
    }

    /// The path of its DRM render node.
    pub fn render_node(&self) -> String {
        format!("/dev/dri/renderD{}", self.drm_render_minor)
    }

    /// Reads the description of its memory.
    pub fn local_memory(&self, host: &dyn Host) -> Result<LocalMemory, Unreadable> {
        let mut memory = LocalMemory::default();
        for bank in self.entries(host, "mem_banks", self.mem_banks_count) {
            let bank = bank?;
            match bank.get("heap_type") {
                uapi::HSA_MEM_HEAP_TYPE_FB_PUBLIC => memory.large_bar = true,
                uapi::HSA_MEM_HEAP_TYPE_FB_PRIVATE => {}
                _ => continue,
            }
            memory.bytes = memory.bytes.saturating_add(bank.get("size_in_bytes"));
            memory.width_bits = bank.get("width");
            memory.clock_mhz = MAX_MHZ.min(bank.get("mem_clk_max"));
        }
        Ok(memory)
    }

    /// Reads the description of its link to the nearest CPU.
    pub fn host_link(&self, host: &dyn Host) -> Result<HostLink, Unreadable> {
        let is_cpu = |node| {
            let id = if_shown(Properties::read(host, node, "gpu_id")).transpose()?;
            Ok(id.is_some_and(|id| id.0.trim() == "0"))
        };
        for link in self.entries(host, "io_links", self.io_links_count).filter_map(if_shown) {
            let link = link?;
            if is_cpu(link.get("node_to"))? {
                // CPUs come first, in the order of their NUMA nodes.
                let numa_node = is_cpu(1)?.then(|| link.get("node_to"));
                return Ok(HostLink {
                    xgmi: link.is_xgmi(),
                    atomics: link.has_atomics(),
                    numa_node,
                });
            }
        }
        Ok(HostLink::default())
    }

    /// Reads its links to other nodes. The driver lists a PCIe peer only if its memory can be mapped
    /// (linux: kfd_add_peer_prop).
    pub fn peer_links(&self, host: &dyn Host) -> Result<Vec<PeerLink>, Unreadable> {
        let direct = self.entries(host, "io_links", self.io_links_count);
        let mut links = Vec::new();
        for link in
            direct.chain(self.entries(host, "p2p_links", self.p2p_links_count)).filter_map(if_shown)
        {
            let link = link?;
            // ROCr: RegisterLinkInfo.
            if link.get::<u32>("flags") & uapi::HSA_IOLINK_FLAGS_NO_PEER_TO_PEER_DMA != 0 {
                continue;
            }
            links.push(PeerLink {
                node: link.get("node_to"),
                xgmi: link.is_xgmi(),
                atomics: link.has_atomics(),
                weight: link.get("weight"),
            });
        }
        Ok(links)
    }

    /// Reads the size of its second-level cache, in bytes.
    pub fn l2_cache_bytes(&self, host: &dyn Host) -> Result<u32, Unreadable> {
        // Shared caches follow the hundreds that belong to compute units.
        for cache in self.entries(host, "caches", self.caches_count).rev().filter_map(if_shown) {
            let cache = cache?;
            if cache.get::<u32>("level") == 2 {
                return Ok(cache.get::<u32>("size").saturating_mul(1024));
            }
        }
        Ok(0)
    }

    fn entries(
        &self,
        host: &dyn Host,
        directory: &str,
        count: u32,
    ) -> impl DoubleEndedIterator<Item = Result<Properties, Unreadable>> {
        let node = self.index;
        (0..count).map(move |entry| {
            Properties::read(host, node, &format!("{directory}/{entry}/properties"))
        })
    }
}
