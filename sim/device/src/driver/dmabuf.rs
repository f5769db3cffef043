//! Sharing buffers: dma-bufs, GEM handles and GEM_VA (linux: drm_prime.c, amdgpu_gem.c).

use super::{Answer, Call, Common, file::File, refuse, unsupported};
use crate::memory::{Buffer, PAGE, SparseFile};
use crate::{FileId, OpenFile, Rule, topology::gpu_id};
use kfd::{Errno, uapi::*};
use rustix::fs::{self, FlockOperation, Mode, OFlags};
use std::os::fd::AsRawFd;
use std::sync::{Arc, PoisonError};

impl Common {
    /// Nothing tells the simulator when a descriptor is closed. So the client's side of a dma-buf
    /// holds a lock, which the kernel drops with its last copy.
    pub(super) fn close_unused_dmabufs(&mut self) {
        self.files.retain(|_, file| match file {
            File::DmaBuf { memfd, .. } => {
                fs::flock(&memfd.fd, FlockOperation::NonBlockingLockExclusive).is_err()
            }
            _ => true,
        });
    }
}

impl Call<'_> {
    fn export(&mut self, buffer: Arc<Buffer>) -> Answer<i32> {
        let memfd = SparseFile::new("dmabuf", buffer.size)?;
        let path = format!("/proc/self/fd/{}", memfd.fd.as_raw_fd());
        let theirs = fs::open(path, OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())
            .and_then(|fd| fs::flock(&fd, FlockOperation::LockShared).map(|()| fd))
            .map_err(|error| Errno(error.raw_os_error()))?;
        let fd = self.client().install(OpenFile { id: memfd.id, memfd: theirs })?;
        self.common.files.insert(memfd.id, File::DmaBuf { buffer, memfd });
        Ok(fd)
    }

    /// Descriptors come from programs, so a wrong one breaks no rule.
    fn exported(&self, fd: i32) -> Result<Arc<Buffer>, Errno> {
        match self.client().file(fd).and_then(|file| self.common.files.get(&file)) {
            Some(File::DmaBuf { buffer, .. }) => Ok(buffer.clone()),
            _ => Err(Errno::EINVAL),
        }
    }

    pub(super) fn export_dmabuf(&mut self, args: &mut ExportDmabufArgs) -> Answer {
        let buffer = self.allocation(args.handle, Rule::M12, Errno::EINVAL)?.buffer.clone();
        if buffer.is_userptr() || buffer.is_mmio() {
            return refuse(Rule::M12, Errno::EPERM, "only VRAM and GTT can be exported");
        }
        args.dmabuf_fd = self.export(buffer)? as u32;
        Ok(())
    }

    pub(super) fn import_dmabuf(&mut self, args: &mut ImportDmabufArgs) -> Answer {
        let gpu = self.bound_gpu(args.gpu_id, Errno::ENODEV)?;
        let buffer = self.exported(args.dmabuf_fd as i32)?;
        let flags = KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE | KFD_IOC_ALLOC_MEM_FLAGS_EXECUTABLE;
        args.handle = self.add_allocation(gpu, buffer, args.va_addr, flags);
        Ok(())
    }

    pub(super) fn get_dmabuf_info(&mut self, args: &mut GetDmabufInfoArgs) -> Answer {
        let buffer = self.exported(args.dmabuf_fd as i32)?;
        (args.size, args.gpu_id, args.metadata_size) = (buffer.size, gpu_id(buffer.gpu), 0);
        args.flags = match self.in_vram(&buffer) {
            true => buffer.flags & (KFD_IOC_ALLOC_MEM_FLAGS_VRAM | KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC),
            false => KFD_IOC_ALLOC_MEM_FLAGS_GTT,
        };
        Ok(())
    }

    fn gem(&mut self, file: FileId, handle: u32) -> Answer<Arc<Buffer>> {
        match self.common.render(file)?.gem_handles.get(&handle) {
            Some(buffer) => Ok(buffer.clone()),
            None => refuse(Rule::M13, Errno::ENOENT, format!("this file has no handle {handle}")),
        }
    }

    /// Importing a buffer twice gives the same handle, with no count of references.
    pub(super) fn prime_import(&mut self, file: FileId, args: &mut DrmPrimeFdToHandle) -> Answer {
        let buffer = self.exported(args.fd)?;
        let handles = &mut self.common.render(file)?.gem_handles;
        let known = handles.iter().find(|(_, known)| Arc::ptr_eq(known, &buffer));
        let next = handles.last_key_value().map_or(1, |(handle, _)| handle + 1);
        args.handle = known.map_or(next, |(&handle, _)| handle);
        handles.insert(args.handle, buffer);
        Ok(())
    }

    pub(super) fn prime_export(&mut self, file: FileId, args: &mut DrmPrimeHandleToFd) -> Answer {
        let buffer = self.gem(file, args.handle)?;
        args.fd = self.export(buffer)?;
        Ok(())
    }

    /// Closing a handle takes its mappings with it, unless amdkfd holds the buffer there too.
    pub(super) fn gem_close(&mut self, file: FileId, args: &mut DrmGemClose) -> Answer {
        let buffer = self.gem(file, args.handle)?;
        self.common.render(file)?.gem_handles.remove(&args.handle);
        let is_it = |other: &Arc<Buffer>| Arc::ptr_eq(other, &buffer);
        if let Some(gpu) = self.acquired_gpu(file)
            && !self.process.allocations.values().any(|a| is_it(&a.buffer) && a.is_mapped_on(gpu))
        {
            let mappings = self.process.contexts[gpu].vm.overlapping(0..u64::MAX);
            let ranges: Vec<_> = mappings
                .filter_map(|(range, found)| is_it(&found.buffer).then_some(range))
                .collect();
            ranges.into_iter().for_each(|range| self.remove_mappings(gpu, range));
        }
        Ok(())
    }

    fn acquired_gpu(&self, file: FileId) -> Option<usize> {
        self.process.contexts.iter().position(|context| context.render == Some(file))
    }

    pub(super) fn gem_va(&mut self, file: FileId, args: &mut AmdgpuGemVa) -> Answer {
        let Some(gpu) = self.acquired_gpu(file) else {
            self.imprudent(Rule::M13, "GEM_VA on a file that was not acquired reaches no queue");
            return Ok(());
        };
        if self.common.config.driver_minor < 15 {
            self.imprudent(Rule::K5, "drivers before 1.15 do not keep GEM_VA mappings valid");
        }
        let AmdgpuGemVa { operation, flags, va_address: start, offset_in_bo, map_size, .. } = *args;
        let range = start..start.saturating_add(map_size);
        if flags & AMDGPU_VM_PAGE_PRT != 0 {
            return unsupported("partially resident mappings");
        }
        if operation == AMDGPU_VA_OP_UNMAP {
            let buffer = self.gem(file, args.handle)?;
            let found = self.process.contexts[gpu].vm.get(start);
            let Some((whole, _)) = found.filter(|(whole, mapping)| {
                whole.start == start && Arc::ptr_eq(&mapping.buffer, &buffer)
            }) else {
                return refuse(
                    Rule::M13,
                    Errno::ENOENT,
                    format!("no mapping starts at {start:#x}"),
                );
            };
            self.remove_mappings(gpu, whole);
            return Ok(());
        }
        if range.is_empty() || !(start | offset_in_bo | map_size).is_multiple_of(PAGE) {
            return refuse(Rule::M13, Errno::EINVAL, format!("{range:x?} is not whole pages"));
        }
        match operation {
            AMDGPU_VA_OP_CLEAR => self.remove_mappings(gpu, range),
            AMDGPU_VA_OP_MAP | AMDGPU_VA_OP_REPLACE => {
                let buffer = self.gem(file, args.handle)?;
                if offset_in_bo.saturating_add(map_size) > buffer.size {
                    return refuse(Rule::M13, Errno::EINVAL, "the range passes the buffer's end");
                }
                if operation == AMDGPU_VA_OP_REPLACE {
                    self.remove_mappings(gpu, range.clone());
                }
                let writable = flags & AMDGPU_VM_PAGE_WRITEABLE != 0;
                let executable = flags & AMDGPU_VM_PAGE_EXECUTABLE != 0;
                let origin = start.wrapping_sub(offset_in_bo);
                let mut mapping = self.mapping(gpu, &buffer, origin, writable, executable);
                mapping.cached &= flags & AMDGPU_VM_MTYPE_MASK != AMDGPU_VM_MTYPE_UC;
                mapping.live_from = self.process.contexts[gpu].shaders.launches + 2;
                self.insert_mapping(gpu, range, mapping)?;
            }
            _ => return refuse(Rule::M13, Errno::EINVAL, format!("unknown operation {operation}")),
        }
        Ok(())
    }

    pub(super) fn gem_mmap(&mut self, file: FileId, args: &mut AmdgpuGemMmap) -> Answer {
        let buffer = self.gem(file, args.handle_or_offset as u32)?;
        let render = self.common.render(file)?;
        args.handle_or_offset = match &buffer.file {
            Some((memfd, offset)) if memfd.id == file => *offset,
            _ if self.process.checks_mmap => render.reserve_offset(buffer.size),
            _ => return unsupported("a CPU mapping of a buffer from another render file"),
        };
        render.mappable.insert(args.handle_or_offset, Arc::downgrade(&buffer));
        Ok(())
    }

    pub(super) fn gem_op(&mut self, file: FileId, args: &mut AmdgpuGemOp) -> Answer {
        let buffer = self.gem(file, args.handle)?;
        if args.op != AMDGPU_GEM_OP_GET_GEM_CREATE_INFO {
            return unsupported(format!("operation {}", args.op));
        }
        let domain =
            if self.in_vram(&buffer) { AMDGPU_GEM_DOMAIN_VRAM } else { AMDGPU_GEM_DOMAIN_GTT };
        let info = AmdgpuGemCreateIn {
            bo_size: buffer.size,
            alignment: PAGE,
            domains: domain.into(),
            domain_flags: 0,
        };
        Ok(self.client().put(args.value, &info)?)
    }

    pub(super) fn gem_metadata(&mut self, file: FileId, args: &mut AmdgpuGemMetadata) -> Answer {
        let buffer = self.gem(file, args.handle)?;
        let mut metadata = buffer.metadata.lock().unwrap_or_else(PoisonError::into_inner);
        match args.op {
            AMDGPU_GEM_METADATA_OP_SET_METADATA => *metadata = Some(Box::new(*args)),
            AMDGPU_GEM_METADATA_OP_GET_METADATA => {
                let stored = metadata.as_deref().copied().unwrap_or_default();
                *args = AmdgpuGemMetadata { handle: args.handle, op: args.op, ..stored };
            }
            _ => return Err(Errno::EINVAL.into()),
        }
        Ok(())
    }
}
