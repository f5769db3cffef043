//! An AQL queue as the driver and the firmware see it.

use super::save_area;
use crate::{Cause, Device, Result, shared_memory::SharedMemory, signal::SignalAt};
use amdgpu_pm4::{
    GpuAddress,
    aql::{KernelDispatch, Slot},
    queue::{AmdQueue, AmdSignal, HsaQueue},
    scratch::ScratchResource,
};
use core::{
    mem::offset_of,
    ptr::NonNull,
    sync::atomic::{AtomicU32, AtomicU64, Ordering::*},
};
use kfd::{Buffer, Errno, PAGE_SIZE, Placement, QueueKind, QueueMemory};
use zerocopy::FromZeros;

/// The packets in a ring.
pub(crate) const PACKETS: u64 = 4096;

// The control page holds the descriptor, and then these.
const INACTIVE_SIGNAL: usize = size_of::<AmdQueue>();
const ERROR_WORD: usize = INACTIVE_SIGNAL + size_of::<AmdSignal>();

/// The fields that tell firmware of a queue's scratch (S3, S4).
#[derive(Clone, Copy)]
pub(crate) struct ScratchFields {
    pub base: GpuAddress,
    pub resource: [u32; 4],
    pub tmpring_size: u32,
    pub wave64_lane_bytes: u32,
}

pub(crate) struct AqlQueue {
    queue: kfd::Queue,
    /// What the fields hold while the queue has no scratch.
    pub no_scratch: ScratchFields,
}

impl AqlQueue {
    pub fn new(device: &Device, priority: u32) -> Result<Self> {
        let resource = ScratchResource { base: GpuAddress::NULL, bytes_per_xcc: 0 };
        let resource = resource.encode(device.generation().family)?;
        let no_scratch = ScratchFields {
            base: GpuAddress::NULL,
            resource,
            tmpring_size: 0,
            wave64_lane_bytes: 0,
        };

        let allocate = |layout| allocate(device, &no_scratch, layout);
        // SAFETY: the ring is empty, and the descriptor points only into the queue's memory.
        let queue = unsafe { create(device, QueueKind::Aql, priority, allocate) }?;
        Ok(Self { queue, no_scratch })
    }

    #[inline(always)]
    fn control(&self) -> &Buffer {
        &self.queue.memory().control
    }

    #[inline(always)]
    fn slot(&self, index: u64) -> NonNull<Slot> {
        let ring = self.queue.memory().ring.as_ptr().cast::<Slot>();
        // SAFETY: the ring has that many slots.
        unsafe { ring.add((index % PACKETS) as usize) }
    }

    pub fn driver(&self) -> &kfd::Queue {
        &self.queue
    }

    /// The descriptor, which kernels may read.
    pub fn descriptor(&self) -> GpuAddress {
        self.control().address()
    }

    /// Hands a packet to the GPU.
    ///
    /// # Safety
    ///
    /// `index` is the next in the ring, its slot is free (Q13), no other thread publishes, and all
    /// that the packet names stays valid until it completes.
    #[inline(always)]
    pub unsafe fn publish(&self, index: u64, packet: Slot) {
        // SAFETY: passed on to the caller.
        unsafe { fill(self.slot(index), packet) };
        self.ring_doorbell(index);
    }

    /// [`publish`](Self::publish), without the doorbell.
    ///
    /// # Safety
    ///
    /// As for that.
    #[inline(always)]
    pub unsafe fn write(&self, index: u64, packet: Slot) {
        // SAFETY: passed on to the caller.
        unsafe { fill(self.slot(index), packet) };
    }

    /// Hands packets to the GPU with one doorbell.
    ///
    /// # Safety
    ///
    /// As for [`publish`](Self::publish), for each.
    #[inline]
    pub unsafe fn publish_all(&self, index: u64, first: Slot, rest: &[Slot]) {
        let to_end = (PACKETS - (index + 1) % PACKETS) as usize;
        let (before_end, wrapped) = rest.split_at(to_end.min(rest.len()));
        // SAFETY: neither run crosses the ring's end, and the caller promises the rest.
        unsafe {
            fill(self.slot(index), first);
            fill_all(self.slot(index + 1), before_end);
            if !wrapped.is_empty() {
                fill_all(self.slot(0), wrapped);
            }
        }
        self.ring_doorbell(index + rest.len() as u64);
    }

    #[inline(always)]
    pub fn ring_doorbell(&self, last: u64) {
        // SAFETY: the control page starts with the descriptor.
        let write_pointer = unsafe {
            let field = self.control().as_ptr().add(offset_of!(AmdQueue, write_dispatch_id));
            field.cast::<AtomicU64>().as_ref()
        };
        // The scheduler reads this to find work on a queue that is not mapped (Q3).
        write_pointer.store(last + 1, Release);
        self.queue.ring_doorbell(last);
    }

    /// How many packets have been published.
    pub fn write_index(&self) -> u64 {
        self.control().u64_at(offset_of!(AmdQueue, write_dispatch_id)).load(Acquire)
    }

    /// How many packets firmware has taken from the ring. They may not have completed.
    pub fn read_index(&self) -> u64 {
        self.control().u64_at(offset_of!(AmdQueue, read_dispatch_id)).load(Acquire)
    }

    /// A published packet, read as a dispatch. Firmware invalidates the header of one that it has
    /// consumed, and leaves the rest.
    pub fn peek(&self, index: u64) -> KernelDispatch {
        let start = (index % PACKETS) as usize * size_of::<Slot>();
        let word = |nth: usize| self.queue.memory().ring.u32_at(start + 4 * nth).load(Relaxed);
        zerocopy::transmute!(Slot(core::array::from_fn(word)))
    }

    /// Where the driver reports an [`error`](Self::error).
    pub fn error_word(&self) -> GpuAddress {
        self.control().address() + ERROR_WORD as u64
    }

    /// The exception that the driver has reported, if any (Q6).
    pub fn error(&self) -> Option<Cause> {
        Cause::from_error_word(self.control().u64_at(ERROR_WORD).load(Acquire))
    }

    /// Why firmware has stalled the queue, or zero. Storing zero resumes it (S5).
    pub fn stall(&self) -> &AtomicU64 {
        SignalAt(self.control(), INACTIVE_SIGNAL).value()
    }

    /// Changes the scratch. Firmware sees that only as it resumes (S6).
    pub fn set_scratch(&self, fields: &ScratchFields, once: bool) {
        let word = |offset| self.control().u32_at(offset);
        for (index, value) in fields.resource.into_iter().enumerate() {
            word(offset_of!(AmdQueue, scratch_resource_descriptor) + 4 * index)
                .store(value, Relaxed);
        }
        word(offset_of!(AmdQueue, compute_tmpring_size)).store(fields.tmpring_size, Relaxed);
        word(offset_of!(AmdQueue, scratch_wave64_lane_byte_size))
            .store(fields.wave64_lane_bytes, Relaxed);
        let base = self.control().u64_at(offset_of!(AmdQueue, scratch_backing_memory_location));
        base.store(fields.base.get(), Relaxed);
        if once {
            self.properties().fetch_or(AmdQueue::PROPERTY_USE_SCRATCH_ONCE, Relaxed);
        }
    }

    pub fn properties(&self) -> &AtomicU32 {
        self.control().u32_at(offset_of!(AmdQueue, queue_properties))
    }
}

/// Makes a slot a valid packet.
///
/// # Safety
///
/// The slot is free, and all that the packet names stays valid until it completes.
#[inline(always)]
unsafe fn fill(slot: NonNull<Slot>, packet: Slot) {
    let [header, body @ ..] = packet.0;
    // SAFETY: firmware ignores the body while the type is invalid.
    let header_word = unsafe {
        slot.cast::<u32>().add(1).cast().write(body);
        slot.cast::<AtomicU32>().as_ref()
    };
    // Firmware may fetch before the doorbell, so the type goes last, in one store (Q12). The ring
    // and the arguments are cached host memory, where that orders them for the GPU too.
    header_word.store(header, Release);
}

/// [`fill`], for slots that follow one another. Eight in each turn make the loop cost little.
#[inline(never)]
unsafe fn fill_all(mut slot: NonNull<Slot>, packets: &[Slot]) {
    let mut push = |packet: &Slot| {
        // SAFETY: passed on to the caller.
        unsafe {
            fill(slot, *packet);
            slot = slot.add(1);
        }
    };
    let (eights, rest) = packets.as_chunks::<8>();
    for eight in eights {
        eight.iter().for_each(&mut push);
    }
    rest.iter().for_each(push);
}

/// Creates a compute queue, with each size of save area in turn until the driver takes one (Q5).
///
/// # Safety
///
/// As for [`kfd::Queue::new`].
pub(super) unsafe fn create(
    device: &Device,
    kind: QueueKind,
    priority: u32,
    allocate: impl Fn(save_area::Layout) -> Result<QueueMemory>,
) -> Result<kfd::Queue> {
    let mut layouts = save_area::layouts(device.node(), device.generation()).peekable();
    loop {
        let Some(layout) = layouts.next() else { unreachable!("every generation has a layout") };
        // SAFETY: passed on to the caller.
        match unsafe { kfd::Queue::new(device.gpu()?, kind, priority, allocate(layout)?) } {
            Err(error) if error.errno == Errno::EINVAL && layouts.peek().is_some() => {}
            queue => return Ok(queue?),
        }
    }
}

/// Where a compute queue keeps the events that wait for the end of its pipeline (Q4).
pub(super) fn end_of_pipe_buffer(device: &Device) -> Result<Buffer> {
    Ok(Buffer::new(device.gpu()?, Placement::Vram.executable(), PAGE_SIZE)?)
}

fn allocate(
    device: &Device,
    no_scratch: &ScratchFields,
    layout: save_area::Layout,
) -> Result<QueueMemory> {
    let (gpu, node) = (device.gpu()?, device.node());
    let attention = &device.system()?.attention.event;

    let ring_bytes = PACKETS as usize * size_of::<Slot>();
    let mut ring = Buffer::new(gpu, Placement::UncachedHost.executable(), ring_bytes)?;
    // A type of zero would be a vendor packet (Q12).
    (0..ring_bytes)
        .step_by(size_of::<Slot>())
        .for_each(|offset| ring.initialize(offset, Slot::EMPTY));

    let mut control = Buffer::new(gpu, Placement::UncachedHost.data(), PAGE_SIZE)?;
    control.initialize(0, [0u8; PAGE_SIZE]);
    let inactive = SignalAt(&control, INACTIVE_SIGNAL);
    inactive.reset(0, Some(attention));
    let descriptor = AmdQueue {
        hsa_queue: HsaQueue {
            features: HsaQueue::FEATURE_KERNEL_DISPATCH,
            base_address: ring.address(),
            size: PACKETS as u32,
            id: control.address().get(),
            ..HsaQueue::new_zeroed()
        },
        group_segment_aperture_base_hi: GpuAddress::new(gpu.apertures().lds_base).high(),
        private_segment_aperture_base_hi: GpuAddress::new(gpu.apertures().scratch_base).high(),
        max_cu_id: node.compute_units() - 1,
        max_wave_id: node.max_waves_per_simd * node.simd_per_cu - 1,
        read_dispatch_id_field_base_byte_offset: offset_of!(AmdQueue, read_dispatch_id) as u32,
        scratch_resource_descriptor: no_scratch.resource,
        queue_properties: AmdQueue::PROPERTY_IS_PTR64 | AmdQueue::PROPERTY_ENABLE_PROFILING,
        queue_inactive_signal: inactive.handle(),
        ..AmdQueue::new_zeroed()
    };
    control.initialize(0, descriptor);

    let end_of_pipe =
        device.generation().end_of_pipe_buffer.then(|| end_of_pipe_buffer(device)).transpose()?;
    let save_area = layout.allocate(gpu, control.address() + ERROR_WORD as u64, attention)?;
    Ok(QueueMemory {
        ring,
        control,
        read_pointer: offset_of!(AmdQueue, read_dispatch_id),
        write_pointer: offset_of!(AmdQueue, write_dispatch_id),
        end_of_pipe,
        save_area: Some(save_area),
    })
}
