//! User-mode queues and their doorbells.

use crate::{Buffer, Gpu, Mutex, Result, addresses::Reservation, uapi};
use alloc::sync::Arc;
use core::{
    ptr::NonNull,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};
use volatile::VolatilePtr;

/// The doorbells of one process on one GPU (Q9).
const DOORBELL_PAGE_BYTES: u64 = 8192;

pub(crate) struct DoorbellPage(Reservation);

/// The packets that a queue takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum QueueKind {
    /// AQL packets, for a compute engine.
    Aql,
    /// PM4 packets, for a compute engine.
    Pm4,
    /// SDMA packets, for a copy engine.
    Sdma,
}

/// Where a compute queue's waves go when it is preempted (Q5).
pub struct SaveArea {
    /// The areas of all XCCs, with their headers filled in (Q6).
    pub buffer: Buffer,
    /// The size of one XCC's area.
    pub size: u32,
    /// The part of that which is its control stack.
    pub control_stack_size: u32,
}

/// The memory that the driver and the firmware use for as long as a queue exists.
pub struct QueueMemory {
    /// The packets: a power of two in size (Q1).
    pub ring: Buffer,
    /// One page that holds the read and write pointers (Q1, Q3).
    pub control: Buffer,
    /// The read pointer's offset in `control`.
    pub read_pointer: usize,
    /// The write pointer's offset in `control`.
    pub write_pointer: usize,
    /// The end-of-pipe buffer of a compute queue (Q4).
    pub end_of_pipe: Option<Buffer>,
    /// The save area of a compute queue.
    pub save_area: Option<SaveArea>,
}

/// What UPDATE_QUEUE sets, always together.
#[derive(Clone, Copy)]
struct Schedule {
    priority: u32,
    suspended: bool,
}

/// A queue that the GPU's scheduler runs. It is destroyed before its memory is freed (Q8).
pub struct Queue {
    id: u32,
    schedule: Mutex<Schedule>,
    /// Whether the driver has another schedule than that one.
    is_astray: AtomicBool,
    doorbell: NonNull<u64>,
    memory: QueueMemory,
    gpu: Arc<Gpu>,
}

// SAFETY: the doorbell is a register that takes whole writes from any thread.
unsafe impl Send for Queue {}
// SAFETY: as above.
unsafe impl Sync for Queue {}

impl Queue {
    /// Creates a queue with a priority from 0 to 15.
    ///
    /// # Safety
    ///
    /// The GPU runs what the ring holds, and follows the addresses in the control page and the
    /// save area's headers. All of that must stay valid.
    pub unsafe fn new(
        gpu: &Arc<Gpu>,
        kind: QueueKind,
        priority: u32,
        memory: QueueMemory,
    ) -> Result<Self> {
        let control = memory.control.address().get();
        let mut request = uapi::CreateQueueArgs {
            ring_base_address: memory.ring.address().get(),
            ring_size: memory.ring.size() as u32,
            read_pointer_address: control + memory.read_pointer as u64,
            write_pointer_address: control + memory.write_pointer as u64,
            gpu_id: gpu.id(),
            queue_type: match kind {
                QueueKind::Aql => uapi::KFD_IOC_QUEUE_TYPE_COMPUTE_AQL,
                QueueKind::Pm4 => uapi::KFD_IOC_QUEUE_TYPE_COMPUTE,
                QueueKind::Sdma => uapi::KFD_IOC_QUEUE_TYPE_SDMA,
            },
            queue_percentage: uapi::KFD_MAX_QUEUE_PERCENTAGE,
            queue_priority: priority,
            ..Default::default()
        };
        if let Some(buffer) = &memory.end_of_pipe {
            request.eop_buffer_address = buffer.address().get();
            request.eop_buffer_size = buffer.size() as u64;
        }
        if let Some(area) = &memory.save_area {
            request.ctx_save_restore_address = area.buffer.address().get();
            request.ctx_save_restore_size = area.size;
            request.ctl_stack_size = area.control_stack_size;
        }
        // SAFETY: the queue owns the buffers, and the caller vouches for their contents.
        let created = unsafe { gpu.driver().file.ioctl(request) }?;
        let mut queue = Self {
            id: created.queue_id,
            schedule: Mutex::new(gpu.driver().host(), Schedule { priority, suspended: false }),
            is_astray: AtomicBool::new(false),
            doorbell: NonNull::dangling(),
            memory,
            gpu: gpu.clone(),
        };

        let within_page = created.doorbell_offset % DOORBELL_PAGE_BYTES;
        let page = gpu.doorbells.get_or_make(|| {
            let mut page = Reservation::new(gpu.driver(), DOORBELL_PAGE_BYTES as usize)?;
            page.map(&gpu.driver().file, created.doorbell_offset - within_page)?;
            Ok(DoorbellPage(page))
        })?;
        // SAFETY: the offset lies within the page.
        queue.doorbell = unsafe { page.0.start().add(within_page as usize) }.cast();
        Ok(queue)
    }

    /// The queue's memory.
    #[inline]
    pub fn memory(&self) -> &QueueMemory {
        &self.memory
    }

    /// Lets its waves run only on the compute units whose bits are set.
    pub fn set_cu_mask(&self, mask: &[u32]) -> Result<()> {
        let request = uapi::SetCuMaskArgs {
            queue_id: self.id,
            num_cu_mask: mask.len() as u32 * u32::BITS,
            cu_mask_ptr: mask.as_ptr() as u64,
        };
        // SAFETY: the array has as many bits as the count says.
        unsafe { self.gpu.driver().file.ioctl(request) }?;
        Ok(())
    }

    /// Gives it the GPU's global wave sync unit, which only one of a process's queues can have (Q23).
    pub fn take_gws(&self) -> Result<()> {
        let request =
            uapi::AllocQueueGwsArgs { queue_id: self.id, num_gws: 1, ..Default::default() };
        // SAFETY: the argument holds no address.
        unsafe { self.gpu.driver().file.ioctl(request) }?;
        Ok(())
    }

    /// Takes it off the GPU, saving any waves that run, or puts it back.
    pub fn set_suspended(&self, suspended: bool) -> Result<()> {
        self.change(|schedule| Schedule { suspended, ..schedule })
    }

    /// Whether it has been taken off the GPU.
    pub fn is_suspended(&self) -> bool {
        self.schedule.lock().suspended
    }

    /// Gives it a priority from 0 to 15.
    pub fn set_priority(&self, priority: u32) -> Result<()> {
        self.change(|schedule| Schedule { priority, ..schedule })
    }

    /// Calls `change` while it is off the GPU, and leaves it as suspended as it was. Firmware reads
    /// its descriptor anew when it comes back (S6). After an error it may be off until it is
    /// [mended](Self::mend).
    pub fn while_off(&self, change: impl FnOnce()) -> Result<()> {
        let schedule = self.schedule.lock();
        self.update(Schedule { suspended: true, ..*schedule })?;
        change();
        self.update(*schedule).inspect_err(|_| self.is_astray.store(true, Relaxed))
    }

    /// Tries again to put it back on the GPU, if [`while_off`](Self::while_off) could not.
    pub fn mend(&self) {
        if self.is_astray.load(Relaxed) {
            let schedule = self.schedule.lock();
            self.is_astray.store(self.update(*schedule).is_err(), Relaxed);
        }
    }

    fn change(&self, change: impl FnOnce(Schedule) -> Schedule) -> Result<()> {
        let mut schedule = self.schedule.lock();
        let changed = change(*schedule);
        self.update(changed).map(|()| *schedule = changed)
    }

    fn update(&self, schedule: Schedule) -> Result<()> {
        let request = uapi::UpdateQueueArgs {
            ring_base_address: self.memory.ring.address().get(),
            ring_size: self.memory.ring.size() as u32,
            queue_id: self.id,
            queue_percentage: if schedule.suspended { 0 } else { uapi::KFD_MAX_QUEUE_PERCENTAGE },
            queue_priority: schedule.priority,
        };
        // SAFETY: the ring is the one that the queue has already.
        unsafe { self.gpu.driver().file.ioctl(request) }?;
        Ok(())
    }

    /// Tells the GPU to look at the write pointer. What `value` means depends on the kind (Q10).
    #[inline]
    pub fn ring_doorbell(&self, value: u64) {
        // SAFETY: every x86-64 has the instruction, and the GPU keeps the page mapped.
        unsafe {
            // A release fence is no instruction at all, and would let write-combined stores pass.
            core::arch::x86_64::_mm_sfence();
            VolatilePtr::new(self.doorbell).write(value);
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        let request = uapi::DestroyQueueArgs { queue_id: self.id, pad: 0 };
        // SAFETY: the argument holds no address.
        if unsafe { self.gpu.driver().file.ioctl(request) }.is_err() {
            // The firmware may still be using them.
            let QueueMemory { ring, control, end_of_pipe, save_area, .. } = &mut self.memory;
            let save_area = save_area.as_mut().map(|area| &mut area.buffer);
            [ring, control]
                .into_iter()
                .chain(end_of_pipe)
                .chain(save_area)
                .for_each(Buffer::abandon);
        }
    }
}
