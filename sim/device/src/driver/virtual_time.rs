//! Running the GPUs from one event to the next.
//!
//! Memory changes only at events and while clients run, between calls to [`System::advance`]. So a
//! queue that polls is simply looked at again at each event.

use super::{Call, Process, System, queue::Queue};
use crate::engine::Progress;
use crate::timing::{QUEUE_CHANGE, Terms};
use std::time::Duration;

/// So that a front end can report findings, and notice that a client has died.
const EVENTS_AT_ONCE: usize = 256;

impl System {
    /// See [`Machine::advance`](crate::Machine::advance).
    pub fn advance(&mut self, until: Duration) -> bool {
        for _ in 0..EVENTS_AT_ONCE {
            self.finish_instant();
            if self.processes.values().any(|process| process.events.woken) {
                return false;
            }
            match self.next_event().filter(|&time| time <= until) {
                Some(time) => self.common.clock.advance_to(time),
                None => return true,
            }
        }
        self.finish_instant();
        false
    }

    /// Does all that takes no time. Every packet and instruction takes some, so this ends.
    fn finish_instant(&mut self) {
        let now = self.common.clock.now();
        self.common.units.iter_mut().for_each(|units| units.catch_up(now));
        loop {
            let mut worked = false;
            for process in self.processes.values_mut() {
                let ids: Vec<_> = process.queues.keys().copied().collect();
                let mut call = Call { common: &mut self.common, process };
                ids.into_iter().for_each(|id| worked |= call.step_queue(id) == Progress::Worked);
            }
            // Room is given out when every queue has asked, so that their order gives none an edge.
            let terms = |(process, queue)| self.processes.get(&process)?.terms(queue, now);
            if !worked && !self.common.units.iter_mut().any(|units| units.arbitrate(now, terms)) {
                return;
            }
        }
    }

    fn next_event(&self) -> Option<Duration> {
        let now = self.common.clock.now();
        let queues = self.processes.values().flat_map(|process| process.queues.values());
        let times = queues.flat_map(|queue| [queue.not_before, queue.busy_until]);
        let workgroups = self.common.units.iter().filter_map(|units| units.next_event());
        times.filter(|&time| time > now).chain(workgroups).min()
    }
}

impl Process {
    /// `None` unless the queue is on its GPU.
    fn terms(&self, id: u32, now: Duration) -> Option<Terms<'_>> {
        let Queue { gpu, active, dead, priority, mask, not_before, .. } = self.queues.get(&id)?;
        (*active && !dead && !self.contexts[*gpu].evicted && *not_before <= now)
            .then_some(Terms { priority: *priority, mask })
    }
}

impl Call<'_> {
    /// The driver takes a queue off its GPU to change it. Without MES it takes off the others too
    /// (linux: update_queue in kfd_device_queue_manager.c).
    pub(super) fn remap_queue(&mut self, gpu: usize, id: u32) {
        if self.common.config.virtual_time {
            let alone = self.common.config.gpus[gpu].chip().has_mes();
            for (&other, queue) in &mut self.process.queues {
                if other == id || (queue.gpu == gpu && !alone) {
                    queue.not_before = self.common.clock.now() + QUEUE_CHANGE;
                }
            }
        }
        self.map_queue(id);
    }
}
