//! Opening and mapping the device nodes.

use super::{Answer, Call, Common, ProcessId, process::Context, refuse, syncobj::SyncObject};
use crate::memory::{Buffer, PAGE, SparseFile};
use crate::topology::{gpu_id, render_minor};
use crate::{FileId, FileKind, OpenFile, Rule};
use kfd::{Errno, uapi::*};
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

/// Offsets are never reused, so a stale CPU mapping cannot alias a new buffer.
const FILE_SIZE: u64 = 1 << 62;
/// linux: DRM_FILE_PAGE_OFFSET_START.
const FIRST_BUFFER_OFFSET: u64 = 1 << 32;
/// linux: kfd_doorbell_process_slice.
pub(super) const DOORBELL_BYTES: u64 = 8 << 10;
pub(super) const EVENT_PAGE_BYTES: u64 = KFD_SIGNAL_EVENT_LIMIT as u64 * 8;

pub(super) enum File {
    Kfd {
        opener: ProcessId,
    },
    Render(Render),
    DmaBuf {
        buffer: Arc<Buffer>,
        memfd: SparseFile,
    },
    /// Keeping the file stops its id from being used again.
    SyncObject {
        object: SyncObject,
        _memfd: SparseFile,
    },
}

pub(super) struct Render {
    pub opener: ProcessId,
    pub gpu: usize,
    pub acquired: bool,
    pub memfd: Arc<SparseFile>,
    next_offset: u64,
    /// The buffers that can be mapped through this file, by offset.
    pub mappable: BTreeMap<u64, Weak<Buffer>>,
    pub gem_handles: BTreeMap<u32, Arc<Buffer>>,
    pub sync_objects: BTreeMap<u32, SyncObject>,
}

impl Render {
    pub fn reserve_offset(&mut self, size: u64) -> u64 {
        let offset = self.next_offset;
        self.next_offset += size;
        offset
    }

    /// A buffer is found by its exact start (linux: drm_gem_mmap).
    fn mmap(&self, offset: u64, len: u64) -> Answer<Arc<Buffer>> {
        match self.mappable.get(&offset).and_then(Weak::upgrade) {
            Some(buffer) if len <= buffer.size => Ok(buffer),
            _ => {
                let why = format!("no buffer of {len} bytes starts at {offset:#x} in this file");
                refuse(Rule::M2, Errno::EINVAL, why)
            }
        }
    }
}

impl File {
    pub fn opener(&self) -> Option<ProcessId> {
        match self {
            Self::Kfd { opener } | Self::Render(Render { opener, .. }) => Some(*opener),
            Self::DmaBuf { .. } | Self::SyncObject { .. } => None,
        }
    }

    pub fn as_render(&self) -> Option<&Render> {
        if let Self::Render(render) = self { Some(render) } else { None }
    }
}

/// The parts of `/dev/kfd` that can be mapped.
#[derive(Clone, Copy)]
pub(super) enum KfdRegion {
    Doorbells(usize),
    Mmio(usize),
    Events,
}

impl KfdRegion {
    /// linux: KFD_MMAP_TYPE_* and KFD_MMAP_GPU_ID in kfd_priv.h.
    fn real_offset(self) -> u64 {
        match self {
            Self::Doorbells(gpu) => 3 << 62 | u64::from(gpu_id(gpu)) << 46,
            Self::Mmio(gpu) => u64::from(gpu_id(gpu)) << 46,
            Self::Events => 2 << 62,
        }
    }

    /// A memfd cannot be mapped at the real offsets, some of which are negative.
    fn file_offset(self) -> u64 {
        match self {
            Self::Doorbells(gpu) => (gpu as u64 + 1) << 20,
            Self::Mmio(gpu) => Self::Doorbells(gpu).file_offset() + DOORBELL_BYTES,
            Self::Events => EVENT_PAGE_BYTES,
        }
    }

    pub fn buffer(self, memfd: &Arc<SparseFile>) -> Result<Arc<Buffer>, Errno> {
        let (gpu, flags, size) = match self {
            Self::Doorbells(gpu) => (gpu, KFD_IOC_ALLOC_MEM_FLAGS_DOORBELL, DOORBELL_BYTES),
            Self::Mmio(gpu) => (gpu, KFD_IOC_ALLOC_MEM_FLAGS_MMIO_REMAP, PAGE),
            Self::Events => (0, 0, EVENT_PAGE_BYTES),
        };
        Buffer::in_file(gpu, flags, memfd, self.file_offset(), size, None)
    }
}

impl Common {
    pub fn file_kind(&self, id: FileId) -> Option<FileKind> {
        Some(match self.files.get(&id)? {
            File::Kfd { .. } => FileKind::Kfd,
            File::Render(render) => FileKind::Render { minor: render_minor(render.gpu) },
            File::DmaBuf { .. } => FileKind::DmaBuf,
            File::SyncObject { .. } => return None,
        })
    }

    pub(super) fn render(&mut self, id: FileId) -> Result<&mut Render, Errno> {
        match self.files.get_mut(&id) {
            Some(File::Render(render)) => Ok(render),
            _ => Err(Errno::EINVAL),
        }
    }
}

impl Call<'_> {
    pub fn open(&mut self, path: &str) -> Result<OpenFile, Errno> {
        let node = self.common.config.device_nodes().iter().position(|node| node == path);
        let memfd = match node.ok_or(Errno::ENOENT)?.checked_sub(1) {
            None => self.open_kfd()?,
            Some(gpu) => self.open_render(gpu)?,
        };
        Ok(OpenFile { id: memfd.id, memfd: memfd.fd.try_clone().map_err(|_| Errno::EMFILE)? })
    }

    /// Every open of `/dev/kfd` by one process leads to the same state (K2).
    fn open_kfd(&mut self) -> Result<Arc<SparseFile>, Errno> {
        if let Some(memfd) = &self.process.kfd {
            return Ok(memfd.clone());
        }
        let memfd = Arc::new(SparseFile::new("kfd", FILE_SIZE)?);
        let context = |gpu| {
            let doorbells = KfdRegion::Doorbells(gpu).buffer(&memfd)?;
            let mmio = KfdRegion::Mmio(gpu).buffer(&memfd)?;
            let is_stale = self.common.config.gpus[gpu].has_stale_caches();
            Ok(Context::new(doorbells, mmio, self.common.harsh.is_on() || is_stale))
        };
        self.process.contexts =
            (0..self.common.config.gpus.len()).map(context).collect::<Result<_, Errno>>()?;
        self.common.files.insert(memfd.id, File::Kfd { opener: self.process.id });
        Ok(self.process.kfd.insert(memfd).clone())
    }

    fn open_render(&mut self, gpu: usize) -> Result<Arc<SparseFile>, Errno> {
        let memfd = Arc::new(SparseFile::new(&format!("renderD{}", render_minor(gpu)), FILE_SIZE)?);
        let render = Render {
            opener: self.process.id,
            gpu,
            acquired: false,
            memfd: memfd.clone(),
            next_offset: FIRST_BUFFER_OFFSET,
            mappable: BTreeMap::new(),
            gem_handles: BTreeMap::new(),
            sync_objects: BTreeMap::new(),
        };
        self.common.files.insert(memfd.id, File::Render(render));
        Ok(memfd)
    }

    /// Says that the client has closed its last descriptor of a file. amdkfd keeps an acquired one.
    pub fn close(&mut self, id: FileId) {
        if self.common.render(id).is_ok_and(|render| !render.acquired) {
            self.common.files.remove(&id);
        }
    }

    /// The offset at which this process maps a region.
    pub(super) fn offset_of(&self, region: KfdRegion) -> u64 {
        if self.process.checks_mmap { region.real_offset() } else { region.file_offset() }
    }

    /// The buffer whose start an `mmap` reaches.
    pub fn mmap(&mut self, file: FileId, offset: u64, len: u64) -> Result<Arc<Buffer>, Errno> {
        let answer = match self.common.files.get(&file) {
            Some(File::Kfd { .. }) => self.mmap_kfd(offset, len),
            Some(File::Render(render)) => render.mmap(offset, len),
            _ => super::unsupported("a CPU mapping of a dma-buf"),
        };
        let buffer = self.settle("mmap", answer)?;
        if self.in_vram(&buffer) && self.common.config.gpus[buffer.gpu].small_bar {
            self.imprudent(Rule::M5, "mmap: the CPU maps VRAM that a small BAR does not expose");
        }
        Ok(buffer)
    }

    /// linux: kfd_mmap.
    fn mmap_kfd(&self, offset: u64, len: u64) -> Answer<Arc<Buffer>> {
        for (gpu, context) in self.process.contexts.iter().enumerate() {
            for (region, buffer, rule) in [
                (KfdRegion::Doorbells(gpu), &context.doorbells, Rule::Q9),
                (KfdRegion::Mmio(gpu), &context.mmio, Rule::M10),
            ] {
                let (start, size) = (region.real_offset(), buffer.size);
                if (offset, len) == (start, size) {
                    return Ok(buffer.clone());
                } else if offset >> 46 == start >> 46 {
                    let why =
                        format!("{len} bytes at {offset:#x} are not the {size} at {start:#x}");
                    return refuse(rule, Errno::EINVAL, why);
                }
            }
        }
        match self.process.events.page() {
            Some(page) if offset == KfdRegion::Events.real_offset() && len <= EVENT_PAGE_BYTES => {
                Ok(page.clone())
            }
            _ => refuse(Rule::M2, Errno::ENODEV, format!("/dev/kfd has nothing at {offset:#x}")),
        }
    }
}
