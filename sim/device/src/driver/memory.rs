//! Allocating and mapping buffers (linux: kfd_chardev.c, amdgpu_amdkfd_gpuvm.c).

use super::file::{DOORBELL_BYTES, KfdRegion};
use super::{Answer, Call, process::GPUVM_APERTURE, refuse};
use crate::memory::{Buffer, Mapping, PAGE};
use crate::{Record, Rule, chip::L2Policy, topology::gpu_id};
use kfd::{Errno, uapi::*};
use std::ops::Range;
use std::sync::Arc;

/// What harsh mode leaves in new VRAM: a huge number, and an address outside any mapping.
const POISON: u8 = 0xfd;
/// Only the start of a buffer is poisoned, so that huge ones stay sparse.
const POISONED_BYTES: u64 = 4 << 20;

/// What a handle stands for.
pub(super) struct Allocation {
    pub buffer: Arc<Buffer>,
    address: u64,
    /// An import's differ from its buffer's.
    flags: u32,
    /// A bit for each GPU.
    mapped: u64,
}

impl Allocation {
    /// An `AQL_QUEUE_MEM` buffer appears twice in a row.
    fn ranges(&self) -> impl Iterator<Item = Range<u64>> + use<> {
        let (address, size) = (self.address, self.buffer.size);
        let copies = 1 + u64::from(self.flags & KFD_IOC_ALLOC_MEM_FLAGS_AQL_QUEUE_MEM != 0);
        (0..copies).map(move |copy| {
            let start = address.saturating_add(copy * size);
            start..start.saturating_add(size)
        })
    }

    pub fn is_mapped_on(&self, gpu: usize) -> bool {
        self.mapped >> gpu & 1 != 0
    }
}

impl Call<'_> {
    pub(super) fn available_memory(&mut self, args: &mut GetAvailableMemoryArgs) -> Answer {
        const VRAM_AVAILABILITY_ALIGN: u64 = 2 << 20;
        self.common.close_unused_dmabufs();
        let heap = &self.common.vram[self.gpu(args.gpu_id)?];
        args.available = (heap.size - heap.used()) & !(VRAM_AVAILABILITY_ALIGN - 1);
        Ok(())
    }

    pub(super) fn allocate(&mut self, args: &mut AllocMemoryOfGpuArgs) -> Answer {
        let (address, flags) = (args.va_addr, args.flags);
        let has = |flag| flags & flag != 0;
        let size = args.size >> u32::from(has(KFD_IOC_ALLOC_MEM_FLAGS_AQL_QUEUE_MEM));
        let Some(size) = size.checked_next_multiple_of(PAGE).filter(|&size| size != 0) else {
            return refuse(Rule::M1, Errno::EINVAL, format!("the size is {}", args.size));
        };
        let gpu = self.bound_gpu(args.gpu_id, Errno::ENODEV)?;
        let config = self.common.config.gpus[gpu];
        let vram = has(KFD_IOC_ALLOC_MEM_FLAGS_VRAM);
        if vram && has(KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC) && config.small_bar {
            return refuse(Rule::M5, Errno::EINVAL, "VRAM is PUBLIC, but the BAR is small");
        }
        if has(KFD_IOC_ALLOC_MEM_FLAGS_CONTIGUOUS) && self.common.config.driver_minor < 16 {
            self.imprudent(Rule::K5, "drivers before 1.16 ignore the CONTIGUOUS flag");
        }
        self.maybe_interrupted()?;
        self.common.close_unused_dmabufs();
        self.check_apart_from_svm(args, size)?;

        let context = &self.process.contexts[gpu];
        let (buffer, offset) = if vram || has(KFD_IOC_ALLOC_MEM_FLAGS_GTT) {
            self.allocate_in_file(gpu, flags, size)?
        } else if has(KFD_IOC_ALLOC_MEM_FLAGS_USERPTR) {
            (self.register(gpu, flags, args.mmap_offset, size)?, 0)
        } else if has(KFD_IOC_ALLOC_MEM_FLAGS_DOORBELL) {
            if args.size != DOORBELL_BYTES {
                return refuse(Rule::Q9, Errno::EINVAL, "a doorbell buffer is not 8 KiB");
            }
            (context.doorbells.clone(), 0)
        } else if has(KFD_IOC_ALLOC_MEM_FLAGS_MMIO_REMAP) {
            if args.size != PAGE {
                return refuse(Rule::M10, Errno::EINVAL, "an MMIO buffer is not one page");
            } else if config.no_hdp {
                return Err(Errno::ENOMEM.into());
            }
            (context.mmio.clone(), self.offset_of(KfdRegion::Mmio(gpu)))
        } else {
            return refuse(Rule::M2, Errno::EINVAL, format!("flags {flags:#x} name no memory"));
        };
        args.handle = self.add_allocation(gpu, buffer, address, flags);
        args.mmap_offset = offset;
        self.common.journal.record(|| Record::Allocate { gpu, address, size, flags });
        Ok(())
    }

    /// Neither a buffer's addresses nor its user pages may be SVM's. The simulator does not see the
    /// `munmap` that ends a range, so it lets pass those that the client may have mapped anew.
    fn check_apart_from_svm(&self, args: &AllocMemoryOfGpuArgs, size: u64) -> Answer {
        let has = |flag| args.flags & flag != 0;
        let start = match args.va_addr {
            0 if !has(KFD_IOC_ALLOC_MEM_FLAGS_VRAM) => 0,
            own if has(KFD_IOC_ALLOC_MEM_FLAGS_USERPTR) && own != args.mmap_offset => {
                args.mmap_offset
            }
            _ => return Ok(()),
        };
        // A program may have advised on any memory, so this breaks no rule.
        match self.process.svm.ranges.overlapping(start..start.saturating_add(size)).next() {
            Some(_) => Err(Errno::EADDRINUSE.into()),
            None => Ok(()),
        }
    }

    fn allocate_in_file(
        &mut self,
        gpu: usize,
        flags: u32,
        size: u64,
    ) -> Answer<(Arc<Buffer>, u64)> {
        let vram = flags & KFD_IOC_ALLOC_MEM_FLAGS_VRAM != 0;
        let heap = if vram { &self.common.vram[gpu] } else { &self.common.gtt }.clone();
        if size > heap.size {
            return Err(Errno::ENOMEM.into());
        }
        let render = self.common.render(self.process.contexts[gpu].render.ok_or(Errno::ENODEV)?)?;
        let offset = render.reserve_offset(size);
        let buffer = Buffer::in_file(gpu, flags, &render.memfd, offset, size, Some(&heap))?;
        render.mappable.insert(offset, Arc::downgrade(&buffer));
        if self.common.harsh.is_on() && self.in_vram(&buffer) {
            buffer.place.write(self.client(), &vec![POISON; size.min(POISONED_BYTES) as usize])?;
        }
        Ok((buffer, offset))
    }

    fn register(&mut self, gpu: usize, flags: u32, start: u64, size: u64) -> Answer<Arc<Buffer>> {
        if start == 0 || !start.is_multiple_of(PAGE) {
            let why = format!("the userptr address {start:#x} is not the start of a page");
            return refuse(Rule::M6, Errno::EINVAL, why);
        }
        // A program may hand its runtime any pointer, so a bad one breaks no rule.
        self.probe(start, size)?;
        Ok(Buffer::userptr(gpu, flags, start, size, &self.common.userptr)?)
    }

    /// Checks that both ends of a range are in the client's address space.
    pub(super) fn probe(&self, start: u64, size: u64) -> Result<(), Errno> {
        self.client().get::<u8>(start)?;
        self.client().get::<u8>(start.checked_add(size - 1).ok_or(Errno::EFAULT)?).map(drop)
    }

    pub(super) fn add_allocation(
        &mut self,
        gpu: usize,
        buffer: Arc<Buffer>,
        address: u64,
        flags: u32,
    ) -> u64 {
        // The kernel reuses handles. These are not reused, so that a stale one is always caught.
        self.process.last_handle += 1;
        let handle = u64::from(gpu_id(gpu)) << 32 | u64::from(self.process.last_handle);
        self.process.allocations.insert(handle, Allocation { buffer, address, flags, mapped: 0 });
        handle
    }

    pub(super) fn allocation(&self, handle: u64, rule: Rule, errno: Errno) -> Answer<&Allocation> {
        let errno = self.find_gpu((handle >> 32) as u32).map_or(Errno::EINVAL, |_| errno);
        match self.process.allocations.get(&handle) {
            Some(allocation) => Ok(allocation),
            None => refuse(rule, errno, format!("no buffer has the handle {handle:#x}")),
        }
    }

    pub(super) fn free(&mut self, args: &mut FreeMemoryOfGpuArgs) -> Answer {
        let allocation = self.allocation(args.handle, Rule::M4, Errno::EINVAL)?;
        if self.process.events.page().is_some_and(|page| Arc::ptr_eq(page, &allocation.buffer)) {
            return refuse(Rule::K9, Errno::EPERM, "the event page cannot be freed");
        }
        if allocation.mapped != 0 {
            let (address, gpu) = (allocation.address, allocation.mapped.trailing_zeros());
            let why = format!("the buffer at {address:#x} is still mapped on GPU {gpu}");
            return refuse(Rule::M4, Errno::EBUSY, why);
        }
        // A buffer that GEM handles share stays mappable; otherwise the right goes with the handle.
        if let Some(Allocation { buffer, .. }) = self.process.allocations.remove(&args.handle)
            && let Some((file, offset)) = &buffer.file
            && let Ok(render) = self.common.render(file.id)
            && render.opener == self.process.id
            && !render.gem_handles.values().any(|shared| Arc::ptr_eq(shared, &buffer))
        {
            render.mappable.remove(offset);
        }
        Ok(())
    }

    pub(super) fn map(&mut self, args: &mut MapMemoryToGpuArgs) -> Answer {
        let gpus = self.device_list(args.device_ids_array_ptr, args.n_devices, args.n_success)?;
        self.for_remaining_gpus(args.handle, &gpus, &mut args.n_success, true)
    }

    pub(super) fn unmap(&mut self, args: &mut UnmapMemoryFromGpuArgs) -> Answer {
        let gpus = self.device_list(args.device_ids_array_ptr, args.n_devices, args.n_success)?;
        self.for_remaining_gpus(args.handle, &gpus, &mut args.n_success, false)
    }

    fn device_list(&self, address: u64, count: u32, done: u32) -> Answer<Vec<u32>> {
        if count == 0 || done > count {
            return refuse(Rule::M3, Errno::EINVAL, format!("n_success is {done} of {count}"));
        }
        Ok(self.client().get_array(address, count)?)
    }

    fn for_remaining_gpus(
        &mut self,
        handle: u64,
        ids: &[u32],
        done: &mut u32,
        map: bool,
    ) -> Answer {
        for (index, &id) in (0..).zip(ids) {
            let allocation = self.allocation(handle, Rule::M3, Errno::ENOMEM)?;
            let gpu = self.bound_gpu(id, Errno::ENODEV)?;
            if index >= *done {
                if map { self.map_on(handle, gpu) } else { self.unmap_from(handle, gpu) }?;
                *done = index + 1;
                self.maybe_interrupted()?;
            } else if allocation.is_mapped_on(gpu) != map {
                let why =
                    format!("a stale n_success skips GPU {gpu} for {:#x}", allocation.address);
                self.imprudent(Rule::M3, why);
            }
        }
        Ok(())
    }

    fn map_on(&mut self, handle: u64, gpu: usize) -> Answer {
        let allocation = &self.process.allocations[&handle];
        if allocation.is_mapped_on(gpu) {
            return Ok(());
        }
        let (buffer, flags) = (allocation.buffer.clone(), allocation.flags);
        let writable = flags & KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE != 0;
        let executable = flags & KFD_IOC_ALLOC_MEM_FLAGS_EXECUTABLE != 0;
        for range in allocation.ranges() {
            let mapping = self.mapping(gpu, &buffer, range.start, writable, executable);
            self.insert_mapping(gpu, range, mapping)?;
        }
        self.process.allocations.entry(handle).and_modify(|entry| entry.mapped |= 1 << gpu);
        Ok(())
    }

    fn unmap_from(&mut self, handle: u64, gpu: usize) -> Answer {
        let allocation = &self.process.allocations[&handle];
        let address = allocation.address;
        if !allocation.is_mapped_on(gpu) {
            return refuse(
                Rule::M4,
                Errno::EINVAL,
                format!("GPU {gpu} has not mapped {address:#x}"),
            );
        }
        if self.process.contexts[gpu].vm.get(address).is_some_and(|(_, found)| found.queues > 0) {
            return refuse(Rule::Q8, Errno::EBUSY, format!("a queue still uses {address:#x}"));
        }
        for range in allocation.ranges() {
            self.remove_mappings(gpu, range);
        }
        self.process.allocations.entry(handle).and_modify(|entry| entry.mapped &= !(1 << gpu));
        Ok(())
    }

    pub(super) fn mapping(
        &self,
        gpu: usize,
        buffer: &Arc<Buffer>,
        origin: u64,
        writable: bool,
        executable: bool,
    ) -> Mapping {
        let uncached = KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED | KFD_IOC_ALLOC_MEM_FLAGS_EXT_COHERENT;
        let cached = !buffer.is_mmio()
            && match self.common.config.gpus[gpu].chip().l2_policy {
                L2Policy::NonCoherent => !buffer.is_coherent(),
                L2Policy::NonCoherentVram => !buffer.is_coherent() && buffer.is_vram(),
                L2Policy::AllButUncached => !buffer.has(uncached),
            };
        Mapping {
            buffer: buffer.clone(),
            origin,
            writable,
            executable,
            cached,
            queues: 0,
            live_from: 0,
        }
    }

    pub(super) fn insert_mapping(
        &mut self,
        gpu: usize,
        range: Range<u64>,
        mapping: Mapping,
    ) -> Answer {
        let Range { start, end } = range;
        if !start.is_multiple_of(PAGE) || start < GPUVM_APERTURE.start || end > GPUVM_APERTURE.end {
            let why = format!("{range:x?} is unaligned or outside the GPU's aperture");
            return refuse(Rule::M1, Errno::EINVAL, why);
        }
        if let Some((other, _)) = self.process.contexts[gpu].vm.overlapping(start..end).next() {
            return refuse(Rule::M1, Errno::EINVAL, format!("{range:x?} overlaps {other:x?}"));
        }
        let (gpus, buffer) = (&self.common.config.gpus, &mapping.buffer);
        if buffer.gpu != gpu && self.in_vram(buffer) && !gpus[gpu].reaches(&gpus[buffer.gpu]) {
            let why = format!("GPU {gpu} cannot reach GPU {}'s VRAM at {start:#x}", buffer.gpu);
            return refuse(Rule::M5, Errno::EINVAL, why);
        }
        if !buffer.is_userptr() && self.client().has_reserved(start, end - start) == Some(false) {
            self.imprudent(Rule::M1, format!("{range:x?} is mapped on a GPU but free on the CPU"));
        }
        // The simulator does not see munmap, which is what must have ended any SVM range here.
        self.process.svm.ranges.remove(start..end);
        let context = &mut self.process.contexts[gpu];
        if mapping.executable {
            context.shaders.map_code(start..end);
        }
        context.vm.insert(range, mapping);
        Ok(())
    }

    pub(super) fn remove_mappings(&mut self, gpu: usize, range: Range<u64>) {
        let context = &mut self.process.contexts[gpu];
        for (range, mapping) in context.vm.remove(range) {
            if let Some(caches) = &mut context.caches {
                let places = mapping.place(range.start)..mapping.place(range.end);
                caches.evict(&*self.process.client, places);
            }
        }
    }

    /// Notes that the client gives up CPU addresses, which no GPU should still have (M4).
    pub fn release_addresses(&mut self, range: Range<u64>) {
        let in_use = self.process.contexts.iter().enumerate().find_map(|(gpu, context)| {
            context.vm.overlapping(range.clone()).next().map(|(mapped, _)| (gpu, mapped))
        });
        if let Some((gpu, mapped)) = in_use {
            self.imprudent(Rule::M4, format!("munmap: GPU {gpu} still maps {mapped:x?}"));
        }
        // linux: svm_range_unmap_from_cpu
        self.process.svm.ranges.remove(range);
    }
}
