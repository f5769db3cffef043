//! The PM4 queue that runs indirect buffers for an AQL queue.
//!
//! The AQL queue completes one signal and waits for another. The PM4 queue waits for the first, runs
//! the buffer and completes the second. So the two never run at once and can share their scratch, and
//! the AQL queue's markers cover the work of both.

use super::{
    Purpose, QueueState, Ring, SlotSignals, WordQueue,
    hardware::{AqlQueue, PACKETS, ScratchFields},
};
use crate::{Device, Error, Result, schedule::Job, stream::ensure};
use alloc::boxed::Box;
use amdgpu_pm4::{
    Compare, Family, GpuAddress,
    aql::Scope,
    cache::{CoherCntl, GcrCntl},
    pm4::*,
};
use kfd::Errno;

/// The most dwords that one indirect buffer takes in the ring.
const SUBMISSION_DWORDS: usize = 48;
/// A submission has two AQL packets, so the AQL ring fills before this one can.
const RING_DWORDS: usize = (PACKETS as usize / 2 * SUBMISSION_DWORDS + 1).next_power_of_two();
/// tinygrad's, for a wait and for gfx9's acquire.
const WAIT_POLL_INTERVAL: u16 = 4;
const ACQUIRE_POLL_INTERVAL: u16 = 10;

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
    signals: SlotSignals,
    submission: Submission,
}

impl Pm4Queue {
    /// Its errors are reported as those of `owner`.
    fn new(device: &Device, owner: &AqlQueue, priority: u32) -> Result<Self> {
        let signals = SlotSignals::new(device, None)?;
        // SAFETY: the owner outlives this queue.
        let queue =
            unsafe { WordQueue::pm4(device, RING_DWORDS, priority, Some(owner.error_word())) }?;
        let submission = Submission::new(device.generation().family, &owner.no_scratch)?;
        Ok(Self { queue, signals, submission })
    }

    /// Publishes a buffer's submission. Gives the two signals for the handover that must follow in
    /// `ring`.
    ///
    /// # Safety
    ///
    /// As for [`QueueState::run_on_pm4`].
    #[inline(always)]
    unsafe fn submit(&mut self, ring: &Ring, buffer: IndirectBuffer) -> Result<[GpuAddress; 2]> {
        let position = ring.position();
        let (reached, resume) = (self.signals.arm(position), self.signals.arm(position + 1));
        let words =
            self.submission.aim([reached.value_address(), resume.value_address()], buffer)?;
        // SAFETY: the ring has room, and the signals last as long as it does.
        unsafe { self.queue.publish(words) };
        Ok([reached.handle(), resume.handle()])
    }
}

/// Waits for one word to be zero, runs a buffer, and clears another word. It is kept between runs,
/// since all but those three depends only on the scratch.
struct Submission {
    words: heapless::Vec<u32, SUBMISSION_DWORDS>,
    /// Its base, and `TMPRING_SIZE`.
    scratch: (GpuAddress, u32),
}

impl Submission {
    /// The dwords of the last three packets.
    const TAIL: usize = IndirectBuffer::DWORDS + Event::DWORDS + ReleaseMem::DWORDS;

    #[cold]
    fn new(family: Family, scratch: &ScratchFields) -> Result<Self> {
        let wait = WaitRegMem {
            target: WaitTarget::Memory(GpuAddress::NULL),
            compare: Compare::Equal,
            reference: 0,
            mask: u32::MAX,
            poll_interval: WAIT_POLL_INTERVAL,
            // The queue that it waits for may be on the same pipe.
            yields: true,
        };
        let base = GpuAddress::new(scratch.base.get() >> 8);
        let mut words = heapless::Vec::new();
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
        words.extend(IndirectBuffer::new(GpuAddress::NULL, 0).encode()?);
        words.extend(Event::CS_PARTIAL_FLUSH.encode()?);
        words.extend(release(family, GpuAddress::NULL).encode()?);
        Ok(Self { words, scratch: (scratch.base, scratch.tmpring_size) })
    }

    /// Fills in the buffer, and the words at `start` and `end`.
    #[inline(always)]
    fn aim(&mut self, [start, end]: [GpuAddress; 2], buffer: IndirectBuffer) -> Result<&[u32]> {
        let tail = self.words.last_chunk_mut::<{ Self::TAIL }>().expect("it has those packets");
        *tail.first_chunk_mut().expect("the buffer leads them") = buffer.encode()?;
        ReleaseMem::set_address(tail.last_chunk_mut().expect("the release ends them"), end);
        WaitRegMem::set_address(self.words.first_chunk_mut().expect("the wait is first"), start);
        Ok(&self.words)
    }
}

impl QueueState {
    /// Runs PM4 commands in the queue's order, with `wave_bytes` of scratch for each wave. If this
    /// returns false nothing has happened, and the work must go as AQL packets: the queue has a CU
    /// mask, the scratch is too large to keep, or the driver has no queue left.
    ///
    /// # Safety
    ///
    /// The ring has room for [`Need::HANDOVER`](super::Need::HANDOVER). The commands are in host
    /// memory, may run, and stay valid until the ring's packets complete.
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

        let fields = scratch.as_ref().map_or(&self.ring.hardware().no_scratch, |kept| &kept.fields);
        if pm4.submission.scratch != (fields.base, fields.tmpring_size) {
            pm4.submission = Submission::new(device.generation().family, fields)?;
        }
        // SAFETY: passed on to the caller.
        unsafe {
            let [reached, resume] = pm4.submit(&self.ring, buffer)?;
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

    /// The same for commands without scratch, if the queue's last had none either.
    ///
    /// # Safety
    ///
    /// As for [`run_on_pm4`](Self::run_on_pm4), and the ring has no port.
    #[inline(always)]
    pub unsafe fn try_run_on_pm4(&mut self, buffer: IndirectBuffer) -> Option<()> {
        // Only a queue without a mask gets a companion, and such a queue never gets a mask.
        let Companion::Made(pm4) = &mut self.pm4 else { return None };
        ensure(pm4.submission.scratch.0.is_null())?;
        // SAFETY: passed on to the caller.
        unsafe {
            let [reached, resume] = pm4.submit(&self.ring, buffer).ok()?;
            self.ring.push_steady_handover(reached, resume);
        }
        Some(())
    }
}
