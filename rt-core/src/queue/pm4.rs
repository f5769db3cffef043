//! The PM4 queue that runs indirect buffers for an AQL queue.
//!
//! The AQL queue completes one signal and waits for another. The PM4 queue waits for the first, runs
//! the buffer and completes the second. So the two never run at once and can share their scratch, and
//! the AQL queue's markers cover the work of both.

use super::{
    Purpose, QueueState, WordQueue,
    hardware::{AqlQueue, PACKETS, ScratchFields},
};
use crate::{Device, Error, Result, schedule::Job, signal::SignalAt};
use alloc::boxed::Box;
use amdgpu_pm4::{
    Compare, Family, GpuAddress,
    aql::Scope,
    cache::{CoherCntl, GcrCntl},
    pm4::*,
    queue::AmdSignal,
};
use kfd::{Buffer, Errno, Placement};

/// The most dwords that one indirect buffer takes in the ring.
const SUBMISSION_DWORDS: usize = 48;
/// A submission has two AQL packets, so the AQL ring fills before this one can.
const RING_DWORDS: usize = (PACKETS as usize / 2 * SUBMISSION_DWORDS + 1).next_power_of_two();
/// tinygrad's, for a wait and for gfx9's acquire.
const WAIT_POLL_INTERVAL: u16 = 4;
const ACQUIRE_POLL_INTERVAL: u16 = 10;

type Submission = heapless::Vec<u32, SUBMISSION_DWORDS>;

/// What an AQL packet's acquire does. These are tinygrad's two forms: the one before each of its
/// kernels, and its memory barrier.
pub(crate) fn acquire(family: Family, scope: Scope) -> AcquireWords {
    let is_wide = scope == Scope::System;
    let (control, poll_interval) = if family == Family::Gfx9 {
        let mut caches = CoherCntl::SH_KCACHE_ACTION | CoherCntl::TCL1_ACTION;
        caches.set(
            CoherCntl::SH_ICACHE_ACTION | CoherCntl::TC_ACTION | CoherCntl::TC_WB_ACTION,
            is_wide,
        );
        (AcquireControl::Coher(caches), ACQUIRE_POLL_INTERVAL)
    } else {
        let mut caches = GcrCntl::GLM_WB
            | GcrCntl::GLM_INV
            | GcrCntl::GLK_WB
            | GcrCntl::GLK_INV
            | GcrCntl::GLV_INV
            | GcrCntl::GL1_INV;
        caches.set(GcrCntl::GLI_INV | GcrCntl::GL2_INV | GcrCntl::GL2_WB, is_wide);
        (AcquireControl::Gcr(caches), 0)
    };
    AcquireMem { control, base: GpuAddress::NULL, bytes: AcquireMem::EVERYTHING, poll_interval }
        .encode()
        .expect("it is a constant")
}

/// Writes L2 back at the end of the pipeline, and then clears the word at `done`.
pub(crate) fn release(family: Family, done: GpuAddress) -> ReleaseMem {
    ReleaseMem {
        event: Event::CACHE_FLUSH_AND_INV_TS,
        cache_control: ReleaseMem::write_back(family),
        data: ReleaseData::Low32,
        interrupt: Interrupt::None,
        address: done,
        value: 0,
        context_id: 0,
    }
}

#[derive(Default)]
pub(super) enum Companion {
    #[default]
    Unmade,
    Made(Box<Pm4Queue>),
    /// The driver had no queue left (Q7).
    Refused,
}

pub(super) struct Pm4Queue {
    /// Dropped first.
    queue: WordQueue,
    /// One for each slot of the AQL ring, and free whenever that is.
    signals: Buffer,
}

impl Pm4Queue {
    /// Its errors are reported as those of `owner`.
    fn new(device: &Device, owner: &AqlQueue, priority: u32) -> Result<Self> {
        let gpu = device.gpu()?;
        let signal_bytes = PACKETS as usize * size_of::<AmdSignal>();
        let signals = Buffer::new(gpu, Placement::UncachedHost.data(), signal_bytes)?;
        // SAFETY: the owner outlives this queue.
        let queue =
            unsafe { WordQueue::pm4(device, RING_DWORDS, priority, Some(owner.error_word())) }?;
        Ok(Self { queue, signals })
    }

    /// Arms the signal of the AQL packet at `position`.
    fn arm(&self, position: u64) -> SignalAt<'_> {
        let signal =
            SignalAt(&self.signals, (position % PACKETS) as usize * size_of::<AmdSignal>());
        signal.reset(1, None);
        signal
    }
}

/// Waits for the word at `start` to be zero, runs `buffer`, and clears the word at `end`.
fn encode(
    family: Family,
    [start, end]: [GpuAddress; 2],
    scratch: &ScratchFields,
    buffer: IndirectBuffer,
) -> Result<Submission> {
    let wait = WaitRegMem {
        target: WaitTarget::Memory(start),
        compare: Compare::Equal,
        reference: 0,
        mask: u32::MAX,
        poll_interval: WAIT_POLL_INTERVAL,
        // The queue that it waits for may be on the same pipe.
        yields: true,
    };
    let base = GpuAddress::new(scratch.base.get() >> 8);
    let mut words = Submission::new();
    words.extend(wait.encode()?);
    words.extend(acquire(family, Scope::System).iter().copied());
    words.extend(
        SetRegisters { first: reg::COMPUTE_TMPRING_SIZE, values: &[scratch.tmpring_size] }
            .encode()?,
    );
    // Older chips lack these registers, and run only kernels without scratch here.
    if !scratch.base.is_null() {
        let values = &[base.low(), base.high()];
        words.extend(
            SetRegisters { first: reg::COMPUTE_DISPATCH_SCRATCH_BASE_LO, values }.encode()?,
        );
    }
    words.extend(buffer.encode()?);
    words.extend(Event::CS_PARTIAL_FLUSH.encode()?);
    words.extend(release(family, end).encode()?);
    Ok(words)
}

impl QueueState {
    /// Runs PM4 commands in the queue's order, with `wave_bytes` of scratch for each wave. If this
    /// returns false nothing has happened, and the work must go as AQL packets: the queue has a CU
    /// mask, the scratch is too large to keep, or the driver has no queue left.
    ///
    /// # Safety
    ///
    /// The ring has room for [`Need::HANDOVER`](super::Need::HANDOVER). The commands are in host memory,
    /// may run, and
    /// stay valid until the ring's packets complete.
    pub unsafe fn run_on_pm4(
        &mut self,
        job: Job,
        buffer: IndirectBuffer,
        wave_bytes: u64,
    ) -> Result<bool> {
        let device = job.stream.device();
        let Purpose::Stream(priority) = self.purpose else { return Ok(false) };
        let scratch = match wave_bytes {
            0 => None,
            _ => match self.scratch.keep(device, wave_bytes)? {
                None => return Ok(false),
                kept => kept,
            },
        };
        if let Companion::Unmade = self.pm4 {
            self.pm4 = match Pm4Queue::new(device, self.ring.hardware(), priority.for_driver()) {
                Err(Error::Driver(error)) if error.errno == Errno::ENOSPC => Companion::Refused,
                made => Companion::Made(Box::new(made?)),
            };
            if let (Some(port), Companion::Made(pm4)) = (self.ring.port(), &self.pm4) {
                port.gate.accompany(port.queue, pm4.queue.driver());
            }
        }
        let Companion::Made(pm4) = &mut self.pm4 else { return Ok(false) };

        let signals = [0, 1].map(|nth| pm4.arm(self.ring.position() + nth));
        let fields = scratch.as_ref().map_or(&self.ring.hardware().no_scratch, |kept| &kept.fields);
        let words = encode(
            device.generation().family,
            signals.map(SignalAt::value_address),
            fields,
            buffer,
        )?;
        let [reached, resume] = signals.map(SignalAt::handle);
        // SAFETY: both rings have room, and the signals last as long as they do.
        unsafe {
            pm4.queue.publish(&words);
            let port = pm4.queue.port.as_ref();
            port.inspect(|port| port.gate.log_indirect(port.queue, buffer));
            let job = Job { engine: port.map(|port| port.queue), ..job };
            self.ring.push_handover(reached, resume, job);
        }
        if let Some(scratch) = scratch {
            self.ring.retain(scratch);
        }
        Ok(true)
    }
}
