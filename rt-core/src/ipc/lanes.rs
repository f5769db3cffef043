//! The shared memory behind events, and watching it for records that will never be reached.

use super::SharedPages;
use crate::{Runtime, wait::Lookout};
use alloc::{boxed::Box, sync::Arc, vec::Vec};
use amdgpu_pm4::GpuAddress;
use core::sync::atomic::{AtomicU64, Ordering::*};
use core::time::Duration;
use kfd::{Buffer, Host, Mutex};

pub(super) const LANES: usize = 42;
pub(super) const EVENT_BYTES: usize = size_of::<State>().next_power_of_two();
/// How often a wait asks whether the process that it waits for is still there.
pub(super) const LIVENESS_INTERVAL: Duration = Duration::from_millis(20);
/// Stands for a recorder whose GPU has failed.
const FAILED: u64 = u64::MAX;

/// An event, as all processes see it. It starts as zeroes.
#[repr(C)]
pub(super) struct State {
    pub latest: AtomicU64,
    pub lanes: [Lane; LANES],
}

#[repr(C)]
pub(super) struct Lane {
    pub issued: AtomicU64,
    pub reached: AtomicU64,
    /// The [member](SharedPages::member) that issued the last record.
    pub recorder: AtomicU64,
}

/// Where a record is in its pages.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub event: usize,
    pub lane: usize,
    pub count: u64,
}

pub(super) struct Memory {
    /// An alias of the pages, which is dropped before them.
    buffer: Arc<Buffer>,
    pub pages: Box<dyn SharedPages>,
    awaited: Mutex<Awaited>,
}

/// The records that this process's streams wait for, each with its stream's device.
#[derive(Default)]
struct Awaited {
    records: Vec<(Place, usize)>,
    next_look: Duration,
}

impl Memory {
    pub fn new(host: &Arc<dyn Host>, buffer: Arc<Buffer>, pages: Box<dyn SharedPages>) -> Self {
        Self { buffer, pages, awaited: Mutex::new(host, Awaited::default()) }
    }

    pub fn state(&self, event: usize) -> &State {
        assert!(event < self.buffer.size() / EVENT_BYTES);
        // SAFETY: the pages are mapped, any bytes are a `State`, and it holds only atomics.
        unsafe { self.pages.start().add(event * EVENT_BYTES).cast().as_ref() }
    }

    /// Where GPUs reach one of its words.
    pub fn address_of(&self, word: &AtomicU64) -> GpuAddress {
        self.buffer.address() + (word.as_ptr().addr() - self.pages.start().addr().get()) as u64
    }

    pub fn lane(&self, record: Place) -> &Lane {
        &self.state(record.event).lanes[record.lane]
    }

    pub fn is_reached(&self, record: Place) -> bool {
        self.lane(record).reached.load(Acquire) >= record.count
    }

    /// Whether the process that made a record has ended, or its GPU has failed, before reaching it.
    pub fn is_abandoned(&self, record: Place) -> bool {
        let is_gone = || match self.lane(record).recorder.load(Acquire) {
            FAILED => true,
            recorder => recorder != self.pages.member() && !self.pages.has_member(recorder),
        };
        // It may have reached the record and left between two looks.
        !self.is_reached(record) && is_gone() && !self.is_reached(record)
    }

    /// Notes that a stream of `device` waits for a record.
    pub fn await_on(&self, record: Place, device: usize) {
        let records = &mut self.awaited.lock().records;
        if records.len() == records.capacity() {
            records.retain(|&(record, _)| !self.is_reached(record));
            records.reserve(records.len());
        }
        records.push((record, device));
    }

    /// Tells other processes not to wait for this one's records.
    fn disown(&self) {
        let member = self.pages.member();
        let events = (0..self.buffer.size() / EVENT_BYTES).map(|event| self.state(event));
        for lane in events.flat_map(|state| &state.lanes) {
            _ = lane.recorder.compare_exchange(member, FAILED, AcqRel, Relaxed);
        }
    }
}

impl Lookout for Memory {
    fn look(&self, runtime: &Runtime) -> Option<usize> {
        if runtime.has_failed() {
            self.disown();
            return None;
        }
        let Awaited { records, next_look } = &mut *self.awaited.lock();
        let now = (!records.is_empty()).then(|| runtime.host().now());
        *next_look = now.filter(|now| now >= next_look)? + LIVENESS_INTERVAL;
        records.retain(|&(record, _)| !self.is_reached(record));
        records.iter().find(|&&(record, _)| self.is_abandoned(record)).map(|&(_, device)| device)
    }
}
