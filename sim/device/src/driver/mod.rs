//! The kernel's side: amdkfd, and as much of amdgpu's render nodes as compute clients use.

mod dmabuf;
mod drm;
mod event;
mod faults;
mod file;
mod first_count;
mod ioctl;
mod memory;
mod process;
mod queue;
mod scheduler;
mod svm;
mod syncobj;
mod virtual_time;

pub(crate) use event::{Events, WaitId};
pub(crate) use faults::Purpose;
pub use faults::{Faults, Injected};
pub(crate) use ioctl::Outcome;
pub(crate) use process::{LDS_APERTURE, SCRATCH_APERTURE};

use crate::memory::{Buffer, Heap};
use crate::topology::{HOST_MEMORY_BYTES, gpu_id};
use crate::{Client, Config, FileId, Rule, Verdict};
use crate::{clock::Clock, harsh::Harsh, journal::Journal, timing::Units};
use kfd::Errno;
use process::Process;
use std::collections::BTreeMap;
use std::sync::{Arc, atomic::AtomicUsize};

pub(crate) type ProcessId = u32;

/// All of a machine's state.
pub(crate) struct System {
    pub common: Common,
    pub processes: BTreeMap<ProcessId, Process>,
    last_process: ProcessId,
}

/// What processes share.
pub(crate) struct Common {
    pub config: Config,
    pub clock: Clock,
    pub journal: Journal,
    pub harsh: Harsh,
    /// In virtual time, each GPU's compute units.
    units: Vec<Units>,
    kernel_threads: usize,
    /// Threads that want the machine, to which the GPUs give way.
    callers: Arc<AtomicUsize>,
    files: BTreeMap<FileId, file::File>,
    vram: Vec<Arc<Heap>>,
    gtt: Arc<Heap>,
    userptr: Arc<Heap>,
    /// For each GPU and SDMA engine, a token that each of its queues holds a copy of.
    sdma_engines: Vec<Vec<Arc<()>>>,
}

/// The driver's live objects and memory, over all processes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Buffer handles, of amdkfd and of DRM.
    pub buffers: usize,
    /// Mappings in GPU page tables.
    pub gpu_mappings: usize,
    /// Events.
    pub events: usize,
    /// Queues.
    pub queues: usize,
    /// Handles of DRM sync objects.
    pub sync_objects: usize,
    /// VRAM, including what only a CPU mapping or a dma-buf keeps alive.
    pub vram_bytes: u64,
    /// Host memory that the driver allocated.
    pub gtt_bytes: u64,
    /// Host memory that clients registered.
    pub userptr_bytes: u64,
}

impl System {
    pub fn new(config: Config, callers: Arc<AtomicUsize>) -> Self {
        let engines = |gpu: &crate::GpuConfig| {
            let count = gpu.chip().sdma_engines + gpu.chip().xgmi_sdma_engines;
            (0..count).map(|_| Arc::new(())).collect()
        };
        let common = Common {
            clock: Clock::new(config.has_virtual_clock()),
            units: config.gpus.iter().filter(|_| config.virtual_time).map(Units::new).collect(),
            kernel_threads: config.kernel_threads(),
            callers,
            journal: Journal::new(&config),
            harsh: Harsh::new(config.harsh),
            files: BTreeMap::new(),
            vram: config.gpus.iter().map(|gpu| Heap::new(gpu.vram_bytes)).collect(),
            gtt: Heap::new(HOST_MEMORY_BYTES / 2),
            userptr: Heap::new(HOST_MEMORY_BYTES),
            sdma_engines: config.gpus.iter().map(engines).collect(),
            config,
        };
        Self { common, processes: BTreeMap::new(), last_process: 0 }
    }

    /// `checks_mmap` says that the front end serves `mmap` itself, so offsets can be the real ones.
    pub fn attach(&mut self, client: Arc<dyn Client>, checks_mmap: bool) -> ProcessId {
        self.last_process += 1;
        let process = Process::new(self.last_process, client, checks_mmap);
        self.processes.insert(self.last_process, process);
        self.last_process
    }

    pub fn exit(&mut self, id: ProcessId) {
        self.processes.remove(&id);
        self.common.files.retain(|_, file| file.opener() != Some(id));
    }

    pub fn call(&mut self, id: ProcessId) -> Call<'_> {
        let process = self.processes.get_mut(&id).expect("a process lives as long as its handle");
        Call { common: &mut self.common, process }
    }

    pub fn usage(&mut self) -> Usage {
        self.common.usage(self.processes.values())
    }
}

impl Common {
    /// The objects of some processes, with the handles of render nodes and the memory of all.
    fn usage<'a>(&mut self, processes: impl Iterator<Item = &'a Process> + Clone) -> Usage {
        self.close_unused_dmabufs();
        let sum = |count: fn(&Process) -> usize| processes.clone().map(count).sum::<usize>();
        let renders = || self.files.values().filter_map(file::File::as_render);
        let gem_handles: usize = renders().map(|render| render.gem_handles.len()).sum();
        Usage {
            buffers: sum(|process| process.allocations.len()) + gem_handles,
            gpu_mappings: sum(|process| process.contexts.iter().map(|c| c.vm.len()).sum()),
            events: sum(|process| process.events.len()),
            queues: sum(|process| process.queues.len()),
            sync_objects: renders().map(|render| render.sync_objects.len()).sum(),
            vram_bytes: self.vram.iter().map(|heap| heap.used()).sum(),
            gtt_bytes: self.gtt.used(),
            userptr_bytes: self.userptr.used(),
        }
    }
}

/// A system call in progress.
pub(crate) struct Call<'a> {
    common: &'a mut Common,
    process: &'a mut Process,
}

/// A failed system call. Running out of something, or probing for a feature, breaks no rule.
struct Refusal {
    errno: Errno,
    finding: Option<(Verdict, String)>,
}

impl From<Errno> for Refusal {
    fn from(errno: Errno) -> Self {
        Self { errno, finding: None }
    }
}

type Answer<T = ()> = Result<T, Refusal>;

fn refuse<T>(rule: Rule, errno: Errno, why: impl Into<String>) -> Answer<T> {
    Err(Refusal { errno, finding: Some((Verdict::Refused(rule), why.into())) })
}

fn unsupported<T>(what: impl Into<String>) -> Answer<T> {
    Err(Refusal { errno: Errno::EINVAL, finding: Some((Verdict::Unsupported, what.into())) })
}

impl Call<'_> {
    fn client(&self) -> &dyn Client {
        &*self.process.client
    }

    fn imprudent(&mut self, rule: Rule, message: impl Into<String>) {
        self.common.journal.imprudent(rule, message.into());
    }

    /// Reports a refusal's finding, if it has one.
    fn settle<T>(&mut self, call: &str, answer: Answer<T>) -> Result<T, Errno> {
        answer.map_err(|Refusal { errno, finding }| {
            if let Some((verdict, why)) = finding {
                self.common.journal.report(verdict, format!("{call}: {why}; result: {errno}"));
            }
            errno
        })
    }

    fn find_gpu(&self, id: u32) -> Option<usize> {
        (0..self.common.config.gpus.len()).find(|&gpu| gpu_id(gpu) == id)
    }

    fn gpu(&self, id: u32) -> Answer<usize> {
        match self.find_gpu(id) {
            Some(gpu) => Ok(gpu),
            None => refuse(Rule::K4, Errno::EINVAL, format!("no GPU has the id {id}")),
        }
    }

    /// A GPU whose address space the process has acquired.
    fn bound_gpu(&self, id: u32, otherwise: Errno) -> Answer<usize> {
        let gpu = self.gpu(id)?;
        match self.process.contexts[gpu].render {
            Some(_) => Ok(gpu),
            None => refuse(Rule::K1, otherwise, format!("GPU {gpu} has had no ACQUIRE_VM")),
        }
    }

    /// Whether a buffer is in a card's own memory. An APU's VRAM requests become GTT (M5).
    fn in_vram(&self, buffer: &Buffer) -> bool {
        buffer.is_vram() && !self.common.config.gpus[buffer.gpu].apu
    }

    /// In harsh mode, a signal sometimes arrives where the kernel sleeps interruptibly (K6).
    fn maybe_interrupted(&mut self) -> Answer {
        if !self.common.harsh.one_in(8) {
            return Ok(());
        }
        // A client that never retries could not otherwise meet the rest of harsh mode.
        if self.common.config.waivers.contains(&Rule::K6) {
            self.imprudent(Rule::K6, "an ioctl was spared its EINTR");
            return Ok(());
        }
        Err(Errno::EINTR.into())
    }
}
