//! Giving each queue its turn, and telling the client when one stops.

use super::{Call, System, queue::SILENT};
use crate::engine::{Effect, Engine, Port, Position, Progress, Stop, Timing, unsupported};
use crate::{Record, Rule, memory::Bus, memory::PAGE, topology::gpu_id};
use kfd::{Errno, uapi::*};
use sim_isa::{AccessKind, Fault, FaultCause};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

impl System {
    /// Gives every queue one bounded turn. `None` means that there are no queues.
    pub fn step(&mut self) -> Option<Progress> {
        let common = &mut self.common;
        self.processes.values_mut().filter_map(|process| Call { common, process }.step()).max()
    }
}

impl Call<'_> {
    pub(super) fn step(&mut self) -> Option<Progress> {
        self.common.clock.advance(Duration::from_micros(1));
        let mut ids: Vec<_> = self.process.queues.keys().copied().collect();
        self.common.harsh.shuffle(&mut ids);
        let progress = ids.into_iter().map(|id| self.step_queue(id)).max();
        self.process.events.rescue_sleepers(&mut self.common.journal);
        progress
    }

    pub(super) fn step_queue(&mut self, id: u32) -> Progress {
        let Some(queue) = self.process.queues.get_mut(&id) else { return Progress::Idle };
        let (gpu, context) = (queue.gpu, &mut self.process.contexts[queue.gpu]);
        if !queue.active || queue.dead || context.evicted {
            return Progress::Idle;
        }
        let doorbell = context.doorbells.word(queue.ring.doorbell);
        let rung = doorbell.load(SeqCst) != SILENT;
        if self.common.harsh.is_on() {
            // A queue that has been waiting is slow to resume, so its packets and others' pile up.
            let now = self.common.clock.now();
            if queue.progress == Progress::Blocked || (rung && queue.progress == Progress::Idle) {
                queue.not_before = now + self.common.harsh.delay();
                queue.progress = if rung { Progress::Dawdling } else { Progress::Idle };
            }
            if now < queue.not_before {
                return queue.progress.max(Progress::Blocked);
            }
        } else if (!rung && queue.progress == Progress::Idle)
            || (self.common.config.virtual_time && self.common.clock.now() < queue.not_before)
        {
            return Progress::Idle;
        }
        let value = rung.then(|| doorbell.swap(SILENT, SeqCst));
        if context.mmio.word(0).swap(0, SeqCst) != 0 {
            context.shaders.hdp_flushed = true;
            self.common.journal.record(|| Record::HdpFlush { gpu });
        }
        self.drive(id, |engine, port| {
            value.map_or(Ok(()), |value| engine.ring_doorbell(port, value))?;
            engine.step(port)
        })
    }

    pub(super) fn map_queue(&mut self, id: u32) {
        if self.process.queues.get(&id).is_some_and(|queue| queue.active && !queue.dead) {
            self.drive(id, |engine, port| engine.map(port).map(|()| Progress::Worked));
        }
    }

    fn drive(
        &mut self,
        id: u32,
        work: impl FnOnce(&mut Engine, &mut Port) -> Result<Progress, Stop>,
    ) -> Progress {
        let Self { common, process } = self;
        // A turn on several threads has no fixed length, so busy queues would not get equal shares.
        let has_rival = process.queues.iter().any(|(&other, queue)| {
            other != id && queue.active && !queue.dead && queue.progress == Progress::Worked
        });
        let Some(queue) = process.queues.get_mut(&id) else { return Progress::Idle };
        let (gpu, context) = (queue.gpu, &mut process.contexts[queue.gpu]);
        let config = &common.config.gpus[gpu];
        let (client, caches) = (&*process.client, context.caches.as_mut());
        let mut port = Port {
            chip: config.chip(),
            ring: queue.ring,
            bus: Bus { gpu, config, client, vm: &context.vm, svm: &process.svm, caches },
            shaders: &mut context.shaders,
            events: &mut process.events,
            journal: &mut common.journal,
            harsh: &mut common.harsh,
            clock: &mut common.clock,
            execute: common.config.execute,
            timing: common.units.get_mut(gpu).map(|units| Timing {
                units,
                queue: (process.id, id),
                busy_until: &mut queue.busy_until,
            }),
            threads: if has_rival { 1 } else { common.kernel_threads },
            callers: &common.callers,
            at: Position::default(),
        };
        // A panic would otherwise end the GPU's thread, and leave every client waiting.
        let outcome = catch_unwind(AssertUnwindSafe(|| work(&mut queue.engine, &mut port)));
        let stop = match outcome.unwrap_or_else(|_| unsupported("the simulator itself failed")) {
            Ok(progress) => {
                queue.progress = progress;
                return progress;
            }
            Err(stop) => stop,
        };
        queue.dead = true;
        // A client that has exited takes its memory with it, and is not to blame for that.
        if client.read(0, &mut [0]) != Err(Errno::ESRCH) {
            let (message, save_area) = (port.locate(&stop.message), queue.save_area);
            common.journal.report(stop.verdict, message);
            match stop.effect {
                Effect::PageFault(fault) => self.report_page_fault(gpu, fault),
                Effect::WaveFault(fault) => {
                    if context.shaders.trap_handler.is_some()
                        && process.runtime_enabled
                        && common.harsh.one_in(2)
                    {
                        let errors = 1 << (EC_QUEUE_WAVE_MEMORY_VIOLATION - 1);
                        self.report_queue_error(gpu, save_area, errors);
                    }
                    self.report_page_fault(gpu, fault);
                }
                Effect::QueueError(errors) => self.report_queue_error(gpu, save_area, errors),
                Effect::Hang => self.reset(gpu),
            }
        }
        Progress::Worked
    }

    /// The driver calls any write "read-only", and never says "no execute" (linux:
    /// event_interrupt_wq_v11, kfd_signal_vm_fault_event).
    fn report_page_fault(&mut self, gpu: usize, fault: Fault) {
        let data = MemoryExceptionData {
            failure: MemoryExceptionFailure {
                not_present: (fault.cause == FaultCause::NotMapped).into(),
                read_only: matches!(fault.kind, AccessKind::Write | AccessKind::Atomic).into(),
                no_execute: 0,
                imprecise: 0,
            },
            va: fault.address - fault.address % PAGE,
            gpu_id: gpu_id(gpu),
            error_type: KFD_MEM_ERR_NO_RAS,
        };
        self.process.contexts[gpu].evicted = true;
        self.process.events.raise(KFD_IOC_EVENT_MEMORY, zerocopy::transmute!(data));
    }

    /// linux: send_exception_work_handler.
    fn report_queue_error(&mut self, gpu: usize, save_area: u64, errors: u64) {
        let client = self.client();
        let post = || {
            let header: ContextSaveAreaHeader = client.get(save_area).ok()?;
            let earlier: u64 = client.get(header.err_payload_addr).ok()?;
            client.put(header.err_payload_addr, &(earlier | errors)).ok()?;
            Some(header.err_event_id).filter(|&event| self.process.events.is_signal(event))
        };
        match self.process.runtime_enabled.then(post) {
            Some(Some(event)) => return self.process.events.set(event),
            Some(None) => {
                self.imprudent(Rule::Q6, "a queue's error has no word and event to go to")
            }
            None if self.common.config.driver_minor < 13 => {}
            None => self.imprudent(Rule::K8, "a queue's error is lost without RUNTIME_ENABLE"),
        }
        self.reset(gpu);
    }

    pub fn reset_all(&mut self) {
        (0..self.process.contexts.len()).for_each(|gpu| self.reset(gpu));
    }

    /// What the driver does in the end about a queue that it cannot preempt. It evicts the queues
    /// of the other GPUs too, and restores none (linux: kgd2kfd_pre_reset).
    pub fn reset(&mut self, gpu: usize) {
        let mut event = EventData::default();
        event.set_hw_exception_data(HwExceptionData {
            reset_type: KFD_HW_EXCEPTION_WHOLE_GPU_RESET,
            reset_cause: KFD_HW_EXCEPTION_GPU_HANG,
            memory_lost: 1,
            gpu_id: gpu_id(gpu),
        });
        self.process.contexts.iter_mut().for_each(|context| context.evicted = true);
        self.process.events.raise(KFD_IOC_EVENT_HW_EXCEPTION, event.payload);
    }
}
