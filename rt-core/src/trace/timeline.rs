//! The GPUs' side of a trace: a slice for each piece of work, on its queue's track.

use super::{Clocks, Event, Track, tracks::Tracks};
use crate::{
    Result, Runtime,
    copy::{Ends, Residence},
    runtime::Shared,
    schedule::{Kind, Observer, Ran, Work},
};
use alloc::{
    boxed::Box,
    format,
    string::String,
    sync::{Arc, Weak},
    vec::Vec,
};
use allocator::NumberMap;
use core::time::Duration;
use kfd::Mutex;

/// Takes a trace's events. Any `Fn(&str)` is one.
///
/// It is called as an [`Observer`] is, and must not call the runtime.
pub trait Sink: Send + Sync {
    /// Takes one JSON object.
    fn write(&self, event: &str);

    /// The number under which this process is shown.
    fn process(&self) -> u32 {
        1
    }

    /// Where the call that is submitting work will be shown, if it will. An arrow starts there.
    fn caller(&self) -> Option<Track> {
        None
    }

    /// Whether work that is submitted now is left out.
    fn is_paused(&self) -> bool {
        false
    }
}

impl<F: Fn(&str) + Send + Sync> Sink for F {
    fn write(&self, event: &str) {
        self(event);
    }
}

/// Writes what the GPUs run, and for how long a policy held it. It remembers only unfinished work.
pub struct Timeline {
    /// The runtime owns its observers.
    runtime: Weak<Shared>,
    sink: Box<dyn Sink>,
    state: Mutex<State>,
}

struct State {
    /// By the work's id.
    pending: NumberMap<u64, Pending>,
    clocks: Clocks,
    tracks: Tracks,
    text: String,
}

struct Pending {
    work: Work,
    released: Option<Duration>,
    has_arrow: bool,
}

impl Timeline {
    /// Starts a timeline. It must come before any GPU is in use.
    pub fn attach(runtime: &Runtime, sink: impl Sink + 'static) -> Result<Arc<Self>> {
        let state = State {
            pending: NumberMap::default(),
            clocks: Clocks::new(runtime),
            tracks: Tracks::default(),
            text: String::new(),
        };
        let timeline = Arc::new(Self {
            runtime: Arc::downgrade(&runtime.0),
            sink: Box::new(sink),
            state: Mutex::new(runtime.host(), state),
        });
        runtime.observe(timeline.clone())?;
        Ok(timeline)
    }

    /// Writes the work that has ended, without waiting for more. If a GPU has failed, it also marks
    /// the work that never will.
    pub fn catch_up(&self) {
        let Some(runtime) = self.runtime.upgrade().map(Runtime) else { return };
        runtime.flush_scheduling();
        if runtime.has_failed() {
            self.mark_unfinished();
        }
    }

    /// Writes the work that has ended, and marks the rest as unfinished.
    pub fn finish(&self) {
        self.catch_up();
        self.mark_unfinished();
    }

    #[cold]
    fn mark_unfinished(&self) {
        let State { pending, tracks, text, .. } = &mut *self.state.lock();
        let mut ids = Vec::from_iter(pending.keys().copied());
        ids.sort_unstable();
        for Pending { work, released, .. } in ids.iter().filter_map(|id| pending.remove(id)) {
            let lane = tracks.free_lane(work.engine, u64::MAX, &*self.sink);
            let at = released.unwrap_or(work.submitted).max(lane.end);
            let mut event = Event::new(text, 'i', "unfinished", name(&work), lane.track, at);
            event.text("state", if released.is_some() { "sent" } else { "held" });
            self.sink.write(describe(&mut event, &work).finish());
        }
    }

    /// Differs between the processes of one trace, and is exact as a double.
    fn global_id(&self, work: &Work) -> u64 {
        u64::from(self.sink.process()) << 31 | work.id & ((1 << 31) - 1)
    }

    /// One stream's waits overlap, so they are the format's asynchronous events.
    fn write_hold(&self, text: &mut String, work: &Work, until: Duration) {
        let process = self.sink.process();
        let (track, id) = (Track { process, thread: process }, self.global_id(work));
        let title = format!("held: stream {}", work.stream.number);
        let mut begin = Event::new(text, 'b', "held", &title, track, work.submitted);
        self.sink.write(begin.id(id).text("name", name(work)).number("work", work.id).finish());
        self.sink.write(Event::new(text, 'e', "held", &title, track, until).id(id).finish());
    }
}

impl Observer for Timeline {
    fn submitted(&self, work: &Work) {
        if self.sink.is_paused() {
            return;
        }
        let (State { pending, text, .. }, caller) = (&mut *self.state.lock(), self.sink.caller());
        if let Some(track) = caller {
            let mut arrow = Event::new(text, 's', "flow", "submit", track, work.submitted);
            self.sink.write(arrow.id(self.global_id(work)).finish());
        }
        let has_arrow = caller.is_some();
        pending.insert(work.id, Pending { work: work.clone(), released: None, has_arrow });
    }

    fn released(&self, work: &Work, at: Duration) {
        let State { pending, text, .. } = &mut *self.state.lock();
        let Some(pending) = pending.get_mut(&work.id) else { return };
        pending.released = Some(at);
        if at > work.submitted {
            self.write_hold(text, work, at);
        }
    }

    fn completed(&self, work: &Work, ran: Ran) {
        let State { pending, clocks, tracks, text } = &mut *self.state.lock();
        let Some(Pending { released, has_arrow, .. }) = pending.remove(&work.id) else { return };
        let released = released.unwrap_or(work.submitted);
        let lane = tracks.free_lane(work.engine, ran.start, &*self.sink);
        let start = clocks.start_of(work.device, ran).map_or(released, |start| start.max(released));
        let start = lane.place(ran, start);

        let mut slice =
            Event::slice(text, category(work), name(work), lane.track, start, ran.duration());
        if released > work.submitted {
            slice.time("held_us", released - work.submitted);
        }
        self.sink.write(describe(&mut slice, work).finish());
        if has_arrow {
            let mut arrow = Event::new(text, 'f', "flow", "submit", lane.track, start);
            self.sink.write(arrow.id(self.global_id(work)).enclosed().finish());
        }
    }
}

fn category(work: &Work) -> &'static str {
    match work.kind {
        _ if work.is_internal => "runtime",
        Kind::Kernel => "kernel",
        Kind::Copy => "copy",
        Kind::Fill => "fill",
        Kind::Wait | Kind::Write => "value",
        Kind::Graph => "graph",
    }
}

/// A copy is named for its direction.
fn name(work: &Work) -> &str {
    use Residence::Device;
    match (work.kind, &work.kernel, work.ends) {
        (Kind::Kernel, Some(kernel), _) => kernel.name(),
        (Kind::Copy, _, Some(Ends { dst, src: Some(src) })) => match (src, dst) {
            (Device(from), Device(to)) if from != to => "copy peer to peer",
            (Device(_), Device(_)) => "copy device to device",
            (Device(_), _) => "copy device to host",
            (_, Device(_)) => "copy host to device",
            _ => "copy host to host",
        },
        _ => work.name(),
    }
}

fn describe<'e, 't>(event: &'e mut Event<'t>, work: &Work) -> &'e mut Event<'t> {
    event.number("work", work.id).number("stream", work.stream.number.into());
    if let Some(kernel) = work.kernel.as_ref().filter(|_| work.kind == Kind::Kernel) {
        let (grid, block, _) = kernel.shape.dimensions();
        event.sizes("grid", grid.0).sizes("block", block.0).number("vgprs", kernel.vgprs.into());
        for (key, bytes) in [("shared", kernel.shared_bytes), ("scratch", kernel.private_bytes)] {
            if bytes > 0 {
                event.number(key, bytes.into());
            }
        }
    }
    if work.bytes > 0 {
        event.number("bytes", work.bytes);
    }
    event
}
