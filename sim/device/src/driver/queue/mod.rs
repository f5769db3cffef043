//! Creating and changing queues (linux: kfd_chardev.c, kfd_process_queue_manager.c).

mod checks;

use super::file::{DOORBELL_BYTES, KfdRegion};
use super::{Answer, Call, refuse};
use crate::engine::{Engine, Progress, Ring};
use crate::{Defect, QueueRecord, Record, Rule};
use amdgpu_pm4::queue::AmdQueue;
use checks::check_properties;
use kfd::{Errno, uapi::*};
use std::sync::{Arc, atomic::Ordering::SeqCst};
use std::time::Duration;

/// What a doorbell holds until it is rung.
pub(super) const SILENT: u64 = u64::MAX;
/// An error of the kernel's own, which it lets escape (linux: include/linux/errno.h).
const ENOTSUPP: Errno = Errno(524);

pub(super) struct Queue {
    pub gpu: usize,
    pub ring: Ring,
    pub engine: Engine,
    pub save_area: u64,
    /// Whether the client wants it to run, and whether an error has ended that for good.
    pub active: bool,
    pub dead: bool,
    pub priority: u32,
    /// For each compute unit, whether the queue may use it.
    pub mask: Vec<bool>,
    /// How its last step went, and when it may take the next.
    pub progress: Progress,
    pub not_before: Duration,
    /// In virtual time, when its engine is done with the last packet.
    pub busy_until: Duration,
    /// An address in each mapping that it holds (Q8). The ring's is first.
    held: Vec<u64>,
    _sdma_slot: Option<Arc<()>>,
}

impl Call<'_> {
    pub(super) fn create_queue(&mut self, args: &mut CreateQueueArgs) -> Answer {
        let bytes = check_properties(args.queue_percentage, args.queue_priority, args.ring_size)?;
        let engine = match args.queue_type {
            KFD_IOC_QUEUE_TYPE_COMPUTE_AQL => Engine::Aql(Box::default()),
            KFD_IOC_QUEUE_TYPE_COMPUTE => Engine::Pm4(Box::default()),
            KFD_IOC_QUEUE_TYPE_SDMA | KFD_IOC_QUEUE_TYPE_SDMA_XGMI => Engine::Sdma(Box::default()),
            KFD_IOC_QUEUE_TYPE_SDMA_BY_ENG_ID if self.common.config.driver_minor >= 17 => {
                Engine::Sdma(Box::default())
            }
            other => return refuse(Rule::K5, ENOTSUPP, format!("there is no queue type {other}")),
        };
        let gpu = self.bound_gpu(args.gpu_id, Errno::ESRCH)?;
        let (chip, is_sdma) =
            (self.common.config.gpus[gpu].chip(), matches!(engine, Engine::Sdma(_)));
        let mut held = self.check_ring(gpu, args, bytes)?;
        if !is_sdma {
            held.extend(self.check_compute_buffers(gpu, args)?);
        }
        let siblings = || self.process.queues.values().filter(|queue| queue.gpu == gpu);
        if siblings().count() >= chip.queue_limit {
            return Err(Errno::ENOSPC.into());
        }
        let sdma_slot = is_sdma.then(|| self.take_sdma_slot(gpu, args)).transpose()?;
        // Doorbells are numbered unlike queues, so that a client cannot confuse the two (Q9).
        let mut doorbells = (0..DOORBELL_BYTES as u32 / 8).skip(if is_sdma { 0x200 } else { 2 });
        let doorbell =
            doorbells.find(|&index| siblings().all(|queue| queue.ring.doorbell != index));
        let id = (0..).find(|id| !self.process.queues.contains_key(id));
        let (id, doorbell) = id.zip(doorbell).ok_or(Errno::ENOSPC)?;

        self.check_prudence(gpu, args, is_sdma);
        self.record_queue(gpu, id, args);
        self.process.contexts[gpu].doorbells.word(doorbell).store(SILENT, SeqCst);
        self.hold(gpu, &held, 1);
        let ring = Ring {
            queue: id,
            base: args.ring_base_address,
            bytes,
            read_pointer: args.read_pointer_address,
            write_pointer: args.write_pointer_address,
            doorbell,
            eop_buffer: args.eop_buffer_address,
            xcc: (args.queue_percentage >> 8 & 0xff) % chip.xccs,
            cus: chip.cus,
            has_gws: false,
        };
        let queue = Queue {
            gpu,
            ring,
            engine,
            save_area: args.ctx_save_restore_address,
            active: args.queue_percentage & 0xff != 0,
            dead: false,
            priority: args.queue_priority,
            mask: vec![true; chip.cus as usize],
            progress: Progress::Idle,
            not_before: Duration::ZERO,
            busy_until: Duration::ZERO,
            held,
            _sdma_slot: sdma_slot,
        };
        self.process.queues.insert(id, queue);
        self.map_queue(id);
        args.queue_id = id;
        args.doorbell_offset = self.offset_of(KfdRegion::Doorbells(gpu)) + 8 * u64::from(doorbell);
        Ok(())
    }

    /// SDMA queues are shared by all processes (Q7).
    fn take_sdma_slot(&self, gpu: usize, args: &CreateQueueArgs) -> Answer<Arc<()>> {
        let (chip, all) = (self.common.config.gpus[gpu].chip(), &self.common.sdma_engines[gpu]);
        let engines = match (args.queue_type, args.sdma_engine_id as usize) {
            (KFD_IOC_QUEUE_TYPE_SDMA, _) => &all[..chip.sdma_engines as usize],
            (KFD_IOC_QUEUE_TYPE_SDMA_XGMI, _) => &all[chip.sdma_engines as usize..],
            (_, engine) if engine < all.len() => &all[engine..=engine],
            (_, engine) => return refuse(Rule::Q7, Errno::EINVAL, format!("no engine {engine}")),
        };
        let has_room =
            |engine: &&Arc<()>| Arc::strong_count(engine) <= chip.sdma_queues_per_engine as usize;
        let idlest = engines.iter().min_by_key(|engine| Arc::strong_count(engine));
        Ok(idlest.filter(has_room).ok_or(Errno::ENOMEM)?.clone())
    }

    fn record_queue(&mut self, gpu: usize, queue: u32, args: &CreateQueueArgs) {
        let flags = |address| self.buffer_at(gpu, address).map(|buffer| buffer.flags);
        let start =
            args.read_pointer_address - std::mem::offset_of!(AmdQueue, read_dispatch_id) as u64;
        let descriptor = (args.queue_type == KFD_IOC_QUEUE_TYPE_COMPUTE_AQL)
            .then(|| self.client().get_array(start, size_of::<AmdQueue>() as u32 / 4).ok());
        let record = QueueRecord {
            gpu,
            queue,
            queue_type: args.queue_type,
            ring_size: args.ring_size,
            percentage: args.queue_percentage,
            priority: args.queue_priority,
            eop_size: args.eop_buffer_size,
            save_area_size: args.ctx_save_restore_size,
            control_stack_size: args.ctl_stack_size,
            ring_flags: flags(args.ring_base_address),
            write_pointer_flags: flags(args.write_pointer_address),
            eop_flags: flags(args.eop_buffer_address),
            save_area_flags: flags(args.ctx_save_restore_address),
            descriptor: descriptor.flatten().unwrap_or_default(),
        };
        self.common.journal.record(|| Record::CreateQueue(Box::new(record)));
    }

    fn hold(&mut self, gpu: usize, addresses: &[u64], change: i32) {
        for &address in addresses {
            if let Some(mapping) = self.process.contexts[gpu].vm.get_mut(address) {
                mapping.queues = mapping.queues.saturating_add_signed(change);
            }
        }
    }

    fn queue(&mut self, id: u32, otherwise: Errno) -> Answer<&mut Queue> {
        match self.process.queues.get_mut(&id) {
            Some(queue) => Ok(queue),
            None => refuse(Rule::Q8, otherwise, format!("there is no queue {id}")),
        }
    }

    pub(super) fn destroy_queue(&mut self, args: &mut DestroyQueueArgs) -> Answer {
        let queue = self.queue(args.queue_id, Errno::EINVAL)?;
        let (gpu, held) = (queue.gpu, std::mem::take(&mut queue.held));
        self.hold(gpu, &held, -1);
        self.process.queues.remove(&args.queue_id);
        Ok(())
    }

    pub(super) fn update_queue(&mut self, args: &mut UpdateQueueArgs) -> Answer {
        let bytes = check_properties(args.queue_percentage, args.queue_priority, args.ring_size)?;
        let (id, base) = (args.queue_id, args.ring_base_address);
        let gpu = self.queue(id, Errno::EFAULT)?.gpu;
        if base != 0 {
            if !self.is_whole_mapping(gpu, base, bytes) {
                let why = format!("the ring at {base:#x} is not a whole mapping of {bytes} bytes");
                return refuse(Rule::Q1, Errno::EFAULT, why);
            }
            let queue = self.queue(id, Errno::EFAULT)?;
            let old = std::mem::replace(&mut queue.held[0], base);
            (queue.ring.base, queue.ring.bytes) = (base, bytes);
            self.hold(gpu, &[old], -1);
            self.hold(gpu, &[base], 1);
        }
        let xccs = self.common.config.gpus[gpu].chip().xccs;
        let (active, priority) =
            (base != 0 && args.queue_percentage & 0xff != 0, args.queue_priority);
        let runs_on = self.common.config.gpus[gpu].has(Defect::IgnoredSuspend);
        let queue = self.queue(id, Errno::EFAULT)?;
        (queue.active, queue.priority) = (active || runs_on, priority);
        queue.ring.xcc = (args.queue_percentage >> 8 & 0xff) % xccs;
        self.common.journal.record(|| Record::UpdateQueue { queue: id, active, priority });
        self.remap_queue(gpu, id);
        Ok(())
    }

    /// The mask limits how many workgroups are resident. Bits past the last CU are ignored.
    pub(super) fn set_cu_mask(&mut self, args: &mut SetCuMaskArgs) -> Answer {
        if args.num_cu_mask == 0 || !args.num_cu_mask.is_multiple_of(32) {
            return Err(Errno::EINVAL.into());
        }
        let mask: Vec<u32> =
            self.client().get_array(args.cu_mask_ptr, args.num_cu_mask.min(1024) / 32)?;
        let (id, gpu) = (args.queue_id, self.queue(args.queue_id, Errno::EFAULT)?.gpu);
        let chip = self.common.config.gpus[gpu].chip();
        // linux: pqm_update_mqd.
        if !chip.is_cdna() && mask.iter().any(|word| (word ^ word >> 1) & 0x5555_5555 != 0) {
            return refuse(Rule::Q2, Errno::EINVAL, "the mask parts a pair of compute units");
        }
        let is_set = |cu: usize| mask.get(cu / 32).is_some_and(|word| word >> (cu % 32) & 1 != 0);
        let queue = self.queue(id, Errno::EFAULT)?;
        queue.mask = (0..chip.cus as usize).map(is_set).collect();
        queue.ring.cus = queue.mask.iter().filter(|&&set| set).count() as u32;
        // The bits are dealt to the XCCs in turn (linux: mqd_symmetrically_map_cu_mask).
        let units_of = |xcc| queue.mask.iter().skip(xcc).step_by(chip.xccs as usize);
        let empty = (0..chip.xccs as usize).find(|&xcc| !units_of(xcc).any(|&set| set));
        if let Some(xcc) =
            empty.filter(|_| queue.ring.cus > 0 && matches!(queue.engine, Engine::Aql(_)))
        {
            self.imprudent(Rule::Q2, format!("the mask leaves XCC {xcc} no compute unit"));
        }
        self.common.journal.record(|| Record::CuMask { queue: id, mask });
        self.remap_queue(gpu, id);
        Ok(())
    }

    pub(super) fn alloc_queue_gws(&mut self, args: &mut AllocQueueGwsArgs) -> Answer {
        let (gpu, wanted) = (self.queue(args.queue_id, Errno::EINVAL)?.gpu, args.num_gws != 0);
        if self.common.config.gpus[gpu].chip().gws == 0 {
            return Err(Errno::ENODEV.into());
        }
        match (
            wanted,
            self.process.queues.values().any(|queue| queue.gpu == gpu && queue.ring.has_gws),
        ) {
            (true, true) => return refuse(Rule::Q23, Errno::EBUSY, "another queue has the GWS"),
            (false, false) => return refuse(Rule::Q23, Errno::EINVAL, "no queue has the GWS"),
            _ => args.first_gws = 0,
        }
        self.queue(args.queue_id, Errno::EINVAL).map(|queue| queue.ring.has_gws = wanted)
    }
}
