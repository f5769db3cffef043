//! The rig's queues: what they need, and how packets are put on them.

use super::{GTT, HOST, PRIVATE_VRAM, Rig, Signal, gpu, peek, poke};
use amdgpu_pm4::{Family, aql::Slot, queue::AmdQueue};
use kfd::{Errno, uapi::*};
use std::cell::Cell;
use zerocopy::FromZeros;

pub const AQL: u32 = KFD_IOC_QUEUE_TYPE_COMPUTE_AQL;
pub const PM4: u32 = KFD_IOC_QUEUE_TYPE_COMPUTE;
pub const SDMA: u32 = KFD_IOC_QUEUE_TYPE_SDMA;

impl Rig {
    /// All that a queue needs, not yet created.
    pub fn plan(&self, queue_type: u32) -> Plan {
        let (ring, control) = (self.holding(&[Slot::EMPTY; 0]), self.buffer(4096, HOST));
        let (inactive, error) = (self.signal(), self.signal());
        [inactive, error].iter().for_each(|signal| signal.set(0));
        let mut args = CreateQueueArgs {
            ring_base_address: ring,
            ring_size: 4096,
            write_pointer_address: control + 56,
            read_pointer_address: control + 128,
            gpu_id: self.ids[0],
            queue_type,
            queue_percentage: 100,
            queue_priority: 7,
            ..Default::default()
        };
        if matches!(queue_type, AQL | PM4) {
            (args.eop_buffer_address, args.eop_buffer_size) =
                (self.buffer(4096, PRIVATE_VRAM), 4096);
            self.add_save_area(&mut args, error);
        }
        if queue_type == AQL {
            poke(ring, &[Slot::EMPTY; 64]);
            let mut queue = AmdQueue::new_zeroed();
            (queue.hsa_queue.base_address, queue.hsa_queue.size) = (gpu(ring), 64);
            (queue.group_segment_aperture_base_hi, queue.private_segment_aperture_base_hi) =
                (1 << 16, 2 << 16);
            queue.max_cu_id = self.cus() - 1;
            queue.max_wave_id =
                self.property("max_waves_per_simd") * self.property("simd_per_cu") - 1;
            queue.read_dispatch_id_field_base_byte_offset = 128;
            queue.queue_properties =
                AmdQueue::PROPERTY_IS_PTR64 | AmdQueue::PROPERTY_ENABLE_PROFILING;
            queue.queue_inactive_signal = inactive.address;
            poke(control, &queue);
        }
        Plan { args, control, inactive, error }
    }

    fn add_save_area(&self, args: &mut CreateQueueArgs, error: Signal) {
        let (size, xccs) = (self.property("cwsr_size"), self.property("num_xcc"));
        let waves = self.cus() / xccs * if self.family() == Family::Gfx9 { 40 } else { 32 };
        let waves = waves.min(self.property("array_count") / xccs * 512);
        let area = self.buffer(u64::from((size + waves * 32) * xccs).next_multiple_of(4096), GTT);
        for xcc in 0..xccs {
            let header = ContextSaveAreaHeader {
                debug_offset: (xccs - xcc) * size,
                debug_size: waves * 32 * xccs,
                err_payload_addr: error.address.get() + 8,
                err_event_id: error.event,
                ..Default::default()
            };
            poke(area + u64::from(xcc * size), &header);
        }
        (args.ctx_save_restore_address, args.ctx_save_restore_size) = (area, size);
        args.ctl_stack_size = self.property("ctl_stack_size");
    }

    pub fn create(&self, mut plan: Plan) -> Result<Queue, Errno> {
        plan.args = self.ioctl(plan.args)?;
        let offset = plan.args.doorbell_offset;
        let doorbells = self.mmap(self.reserve(8192), 8192, self.kfd, offset & !0x1fff)?;
        Ok(Queue { plan, doorbell: doorbells + (offset & 0x1fff), write: Cell::new(0) })
    }

    pub fn queue(&self, queue_type: u32) -> Queue {
        self.create(self.plan(queue_type)).unwrap()
    }

    /// A percentage of 0 suspends the queue.
    pub fn update(&self, queue: &Queue, queue_percentage: u32, queue_priority: u32) {
        let CreateQueueArgs { ring_base_address, queue_id, ring_size, .. } = queue.plan.args;
        let update = UpdateQueueArgs {
            ring_base_address,
            queue_id,
            ring_size,
            queue_percentage,
            queue_priority,
        };
        self.ioctl(update).unwrap();
    }

    pub fn set_mask(&self, queue: &Queue, mask: u32) -> Result<(), Errno> {
        let (queue_id, cu_mask_ptr) = (queue.plan.args.queue_id, self.holding(&mask));
        self.ioctl(SetCuMaskArgs { queue_id, num_cu_mask: 32, cu_mask_ptr }).map(drop)
    }
}

#[derive(Clone, Copy)]
pub struct Plan {
    pub args: CreateQueueArgs,
    /// The `amd_queue_t`.
    pub control: u64,
    pub inactive: Signal,
    /// Its value is the queue's error word.
    pub error: Signal,
}

impl Plan {
    pub fn edit(&self, edit: impl FnOnce(&mut AmdQueue)) {
        let mut queue = peek(self.control);
        edit(&mut queue);
        poke(self.control, &queue);
    }
}

pub struct Queue {
    pub plan: Plan,
    pub doorbell: u64,
    /// The write pointer, in the queue's own unit.
    pub write: Cell<u64>,
}

impl Queue {
    pub fn read_pointer(&self) -> u64 {
        peek(self.plan.args.read_pointer_address)
    }

    pub fn advance(&self, by: u64) {
        self.write.set(self.write.get() + by);
        poke(self.plan.args.write_pointer_address, &self.write.get());
    }

    pub fn slot(&self, index: u64) -> u64 {
        self.plan.args.ring_base_address + index % 64 * 64
    }

    /// Writes an AQL packet without ringing.
    pub fn place(&self, packet: impl Into<Slot>) {
        let (Slot(words), slot) = (packet.into(), self.slot(self.write.get()));
        poke(slot + 4, &words[1..]);
        poke(slot, &words[0]);
        self.advance(1);
    }

    pub fn push(&self, packet: impl Into<Slot>) {
        self.place(packet);
        poke(self.doorbell, &(self.write.get() - 1));
    }

    /// Submits PM4 or SDMA packets.
    pub fn submit(&self, words: &[u32]) {
        let unit = if self.plan.args.queue_type == PM4 { 1 } else { 4 };
        for word in words {
            poke(self.plan.args.ring_base_address + self.write.get() / unit % 1024 * 4, word);
            self.advance(unit);
        }
        poke(self.doorbell, &self.write.get());
    }
}
