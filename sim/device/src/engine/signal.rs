//! Signals, as firmware reads and writes them (Q15).

use super::{Port, Step, blame};
use crate::Rule;
use amdgpu_pm4::queue::AmdSignal;
use sim_isa::AtomicWidth;
use std::mem::offset_of;

const VALUE: u64 = offset_of!(AmdSignal, value) as u64;

impl Port<'_> {
    pub(super) fn signal_value(&mut self, signal: u64) -> Step<i64> {
        self.bus.get(signal.wrapping_add(VALUE)).map_err(blame(Rule::Q15, "a signal"))
    }

    /// Subtracts one, having stored the times if there are any.
    pub(super) fn complete_signal(&mut self, signal: u64, times: Option<[u64; 2]>) -> Step {
        if let Some(times) = times {
            let address = signal.wrapping_add(offset_of!(AmdSignal, start_ts) as u64);
            self.bus.put(address, &times).map_err(blame(Rule::Q15, "a signal"))?;
        }
        if let Some(event) = self.update_signal(signal, &|value| value.wrapping_sub(1))? {
            self.interrupt(event);
        }
        Ok(())
    }

    /// Sets a queue's inactive signal. Its interrupt is never lost, since no runtime could tell.
    pub(super) fn raise_signal(&mut self, signal: u64, value: i64) -> Step {
        if let Some(event) = self.update_signal(signal, &|_| value as u64)? {
            self.events.interrupt(event);
        }
        Ok(())
    }

    /// Changes the value and fills the mailbox, and gives the event to interrupt for.
    fn update_signal(&mut self, signal: u64, update: &dyn Fn(u64) -> u64) -> Step<Option<u32>> {
        let fault = blame(Rule::Q15, "a signal");
        let fields: AmdSignal = self.bus.get(signal).map_err(fault)?;
        if !signal.is_multiple_of(64) || fields.kind != AmdSignal::KIND_USER {
            self.imprudent(Rule::Q15, format!("{signal:#x} is not a 64-aligned signal of kind 1"));
        }
        if self.bus.buffer(signal).is_some_and(|buffer| !buffer.is_coherent()) {
            self.imprudent(
                Rule::M9,
                format!("the signal at {signal:#x} is not in COHERENT memory"),
            );
        }
        self.bus.update(signal + VALUE, AtomicWidth::U64, update).map_err(fault)?;
        if fields.event_mailbox_ptr.is_null() {
            return Ok(None);
        }
        let posted = self.bus.put(fields.event_mailbox_ptr.get(), &u64::from(fields.event_id));
        posted.map_err(blame(Rule::K9, "a signal's mailbox"))?;
        Ok(Some(fields.event_id))
    }
}
