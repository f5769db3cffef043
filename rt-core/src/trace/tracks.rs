//! The rows on which hardware queues are shown.

use super::{Event, Sink, Track};
use crate::schedule::{QueueId, Ran};
use alloc::{format, string::String, vec::Vec};
use core::time::Duration;

/// No thread of Linux has a number as high as this (`PID_MAX_LIMIT`).
const FIRST_THREAD: u32 = 1 << 22;

/// Slices of one track may not overlap, so a queue that runs a graph's kernels side by side has
/// several lanes.
pub(super) struct Lane {
    queue: QueueId,
    pub track: Track,
    /// Where its last slice ends, on the GPU's clock and as it is shown.
    end_ticks: u64,
    pub end: Duration,
}

impl Lane {
    /// Takes a slice, and gives its start. The pairing of the clocks errs by microseconds, which
    /// must not push it back into the one before.
    pub fn place(&mut self, ran: Ran, start: Duration) -> Duration {
        let start = start.max(self.end);
        (self.end_ticks, self.end) = (ran.end, start + ran.duration());
        start
    }
}

#[derive(Default)]
pub(super) struct Tracks(Vec<Lane>);

impl Tracks {
    /// The first lane of `queue` that is free at `ticks`. A new one is given its title.
    pub fn free_lane(&mut self, queue: QueueId, ticks: u64, sink: &dyn Sink) -> &mut Lane {
        let free = self.0.iter().position(|lane| lane.queue == queue && lane.end_ticks <= ticks);
        let index = free.unwrap_or_else(|| self.add_lane(queue, sink));
        &mut self.0[index]
    }

    #[cold]
    fn add_lane(&mut self, queue: QueueId, sink: &dyn Sink) -> usize {
        let index = self.0.len();
        let track = Track { process: sink.process(), thread: FIRST_THREAD + index as u32 };
        let title = match self.0.iter().filter(|lane| lane.queue == queue).count() {
            0 => format!("{queue}"),
            others => format!("{queue}, lane {}", others + 1),
        };
        sink.write(Event::title(&mut String::new(), "thread_name", track, &title));
        self.0.push(Lane { queue, track, end_ticks: 0, end: Duration::ZERO });
        index
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schedule::QueueKind;

    #[test]
    fn overlapping_work_takes_another_lane_and_a_clocks_error_does_not() {
        let (mut tracks, titles) = (Tracks::default(), spin::Once::new());
        let sink =
            |event: &str| _ = event.contains("queue 0, lane 2").then(|| titles.call_once(|| ()));
        let mut place = |start, end, shown| {
            let (queue, ran) =
                (QueueId { device: 0, kind: QueueKind::Aql, index: 0 }, Ran { start, end, khz: 1 });
            let lane = tracks.free_lane(queue, start, &sink);
            let start = lane.place(ran, Duration::from_millis(shown));
            (lane.track.thread - FIRST_THREAD, start.as_millis())
        };
        assert_eq!(
            [place(10, 20, 10), place(15, 30, 15), place(20, 25, 18)],
            [(0, 10), (1, 15), (0, 20)]
        );
        assert!(titles.is_completed());
    }
}
