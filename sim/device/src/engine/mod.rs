//! The firmware and engines that consume queues: AQL and PM4 on the command processor, and SDMA.

mod aql;
mod dispatch;
mod launch;
mod pipeline;
mod pm4;
mod scratch;
mod sdma;
mod shaders;
mod signal;
mod stream;

pub(crate) use shaders::Shaders;

use crate::timing::{QueueKey, Units};
use crate::{Defect, Rule, Verdict, chip::Chip, clock::Clock, driver::Events, harsh::Harsh};
use crate::{journal::Journal, memory::Bus};
use amdgpu_pm4::{AtomicOp, cache::CacheActions};
use sim_isa::{AtomicWidth, Fault};
use std::{fmt::Display, sync::atomic::AtomicUsize, time::Duration};

/// What a step achieved, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Progress {
    Idle,
    /// Polling memory that someone else must change.
    Blocked,
    /// Harsh mode is putting off work that is ready.
    Dawdling,
    Worked,
}

/// Why a queue cannot go on.
pub(crate) struct Stop {
    pub effect: Effect,
    pub verdict: Verdict,
    pub message: String,
}

pub(crate) enum Effect {
    PageFault(Fault),
    /// A wave's page fault, which its trap handler may report too.
    WaveFault(Fault),
    /// Bit `code - 1` is set for each `EC_QUEUE_*` code.
    QueueError(u64),
    /// Hardware would hang. The simulator resets the GPU, so that the client's waits end.
    Hang,
}

type Step<T = ()> = Result<T, Stop>;

/// Blames a page fault of the firmware's own on a rule.
fn blame(rule: Rule, what: &'static str) -> impl Fn(Fault) -> Stop + Copy {
    move |fault| Stop {
        effect: Effect::PageFault(fault),
        verdict: Verdict::Refused(rule),
        message: format!("page fault on {what}: {fault}"),
    }
}

fn reject<T>(rule: Rule, code: u32, why: impl Display) -> Step<T> {
    let (effect, verdict) = (Effect::QueueError(1 << (code - 1)), Verdict::Refused(rule));
    Err(Stop { effect, verdict, message: why.to_string() })
}

fn hang<T>(rule: Rule, why: impl Display) -> Step<T> {
    Err(Stop { effect: Effect::Hang, verdict: Verdict::Refused(rule), message: why.to_string() })
}

pub(crate) fn unsupported<T>(what: impl Display) -> Step<T> {
    Err(Stop { effect: Effect::Hang, verdict: Verdict::Unsupported, message: what.to_string() })
}

/// What the driver tells hardware about a queue.
#[derive(Clone, Copy)]
pub(crate) struct Ring {
    pub queue: u32,
    pub base: u64,
    pub bytes: u64,
    pub read_pointer: u64,
    pub write_pointer: u64,
    pub doorbell: u32,
    pub eop_buffer: u64,
    /// The XCC of a PM4 queue.
    pub xcc: u32,
    /// How many compute units its mask leaves it.
    pub cus: u32,
    /// Whether it is the queue for cooperative launches (Q23).
    pub has_gws: bool,
}

/// What an engine is working on, for messages.
#[derive(Clone, Copy, Default)]
pub(crate) struct Position {
    /// An AQL packet's index.
    index: Option<u64>,
    /// A PM4 or SDMA packet's address.
    address: Option<u64>,
    /// The kernel's descriptor or, under PM4, its entry.
    kernel: Option<u64>,
}

/// Everything that one queue's engine can reach.
pub(crate) struct Port<'a> {
    pub chip: &'static Chip,
    pub ring: Ring,
    pub bus: Bus<'a>,
    pub shaders: &'a mut Shaders,
    pub events: &'a mut Events,
    pub journal: &'a mut Journal,
    pub harsh: &'a mut Harsh,
    pub clock: &'a mut Clock,
    pub execute: bool,
    pub timing: Option<Timing<'a>>,
    /// How many host threads may run a kernel, and how many wait for them to pause.
    pub threads: usize,
    pub callers: &'a AtomicUsize,
    pub at: Position,
}

/// What an engine has in virtual time.
pub(crate) struct Timing<'a> {
    pub units: &'a mut Units,
    pub queue: QueueKey,
    pub busy_until: &'a mut Duration,
}

impl Port<'_> {
    /// Puts the queue, packet and kernel before a message.
    pub fn locate(&mut self, message: impl Display) -> String {
        let parts = [
            Some(format!("GPU {} queue {}", self.bus.gpu, self.ring.queue)),
            self.at.index.map(|index| format!("packet {index}")),
            self.at.address.map(|address| format!("packet at {address:#x}")),
            self.at.kernel.map(|kernel| format!("kernel {}", self.kernel_name(kernel))),
        ];
        format!("{}: {message}", parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }

    fn imprudent(&mut self, rule: Rule, why: impl Display) {
        let message = self.locate(why);
        self.journal.imprudent(rule, message);
    }

    fn has(&self, defect: Defect) -> bool {
        self.bus.config.has(defect)
    }

    fn ticks(&self) -> u64 {
        self.clock.ticks(self.chip.counter_khz) << u8::from(self.has(Defect::FastClock))
    }

    /// In virtual time, keeps the engine from its next packet for a while.
    fn spend(&mut self, time: Duration) {
        if let Some(timing) = &mut self.timing {
            *timing.busy_until = self.clock.now().max(*timing.busy_until) + time;
        }
    }

    fn is_busy(&self) -> bool {
        self.timing.as_ref().is_some_and(|timing| self.clock.now() < *timing.busy_until)
    }

    fn act_on_caches(&mut self, actions: CacheActions) {
        self.bus.apply(match self.bus.config.defect {
            Some(Defect::StaleL1) => actions - CacheActions::INVALIDATE_VECTOR,
            Some(Defect::StaleL2) => actions - CacheActions::INVALIDATE_L2,
            _ => actions,
        });
        if actions.contains(CacheActions::INVALIDATE_INSTRUCTIONS) {
            self.shaders.note_invalidation();
            if !self.has(Defect::StaleCode) {
                self.shaders.forget_code();
            }
        }
    }

    /// Lets other dispatches acquire what finished ones have stored.
    fn release_to_agent(&mut self) {
        self.bus.caches.iter_mut().for_each(|caches| caches.release());
    }

    /// Announces a completion. A full interrupt ring loses some (K10).
    fn interrupt(&mut self, event: u32) {
        match self.harsh.one_in(16) || self.has(Defect::LostInterrupts) {
            true => self.events.drop_interrupt(event),
            false => self.events.interrupt(event),
        }
    }

    /// A packet's atomic. It gives the old value, and whether any comparison succeeded.
    fn atomic(
        &mut self,
        op: AtomicOp,
        address: u64,
        value: u64,
        compare: u64,
    ) -> Step<(u64, bool)> {
        let (width, compare) = match op.bytes() {
            4 => (AtomicWidth::U32, compare & 0xffff_ffff),
            _ => (AtomicWidth::U64, compare),
        };
        if self.bus.lacks_atomics(address) {
            self.imprudent(Rule::M11, format!("an atomic on {address:#x} needs PCIe atomics"));
        }
        let mut apply = |update: &dyn Fn(u64) -> u64| {
            self.bus.update(address, width, update).map_err(blame(Rule::M2, "an atomic"))
        };
        match op.returning() {
            AtomicOp::SWAP_32 | AtomicOp::SWAP_64 => Ok((apply(&|_| value)?, true)),
            AtomicOp::ADD_32 | AtomicOp::ADD_64 => {
                Ok((apply(&|old| old.wrapping_add(value))?, true))
            }
            AtomicOp::COMPARE_SWAP_32 | AtomicOp::COMPARE_SWAP_64 => {
                let old = apply(&|old| if old == compare { value } else { old })?;
                Ok((old, old == compare))
            }
            _ => unsupported(format!("atomic operation {:#x}", op.0)),
        }
    }

    fn write_pointer(&mut self) -> Step<u64> {
        self.bus.get(self.ring.write_pointer).map_err(blame(Rule::Q1, "the write pointer"))
    }
}

pub(crate) enum Engine {
    Aql(Box<aql::AqlQueue>),
    Pm4(Box<pm4::Pm4Queue>),
    Sdma(Box<sdma::SdmaQueue>),
}

impl Engine {
    /// Gives a new queue its first position. An AQL queue's is in its descriptor.
    pub fn start_at(&mut self, position: u64) {
        match self {
            Self::Aql(_) => {}
            Self::Pm4(queue) => queue.stream.start_at(position),
            Self::Sdma(queue) => queue.stream.start_at(position),
        }
    }

    /// Puts a queue on hardware, as its creation and each `UPDATE_QUEUE` do.
    pub fn map(&mut self, port: &mut Port) -> Step {
        match self {
            Self::Aql(queue) => queue.map(port),
            Self::Pm4(queue) => queue.stream.map(port),
            Self::Sdma(queue) => queue.stream.map(port),
        }
    }

    pub fn ring_doorbell(&mut self, port: &mut Port, value: u64) -> Step {
        if value >> 32 == 0xffff_ffff {
            return hang(Rule::Q9, "the doorbell was rung with a 32-bit store");
        }
        match self {
            Self::Aql(queue) => queue.ring_doorbell(port, value),
            Self::Pm4(queue) => queue.stream.ring_doorbell(port, value),
            Self::Sdma(queue) => queue.stream.ring_doorbell(port, value),
        }
    }

    /// Does a bounded amount of work.
    pub fn step(&mut self, port: &mut Port) -> Step<Progress> {
        match self {
            Self::Aql(queue) => queue.step(port),
            Self::Pm4(queue) => queue.step(port),
            Self::Sdma(_) if port.has(Defect::HungSdma) => Ok(Progress::Idle),
            Self::Sdma(queue) => queue.step(port),
        }
    }
}
