//! Events.

use super::{
    graph::capture::{self, Mark},
    ipc::Interprocess,
    stream::resolve,
};
use crate::{
    Out, Result,
    handles::{Kind, Table, lock},
    process::{current_device, process},
    types::*,
};
use core::ffi::c_uint;
use rt_core::{Device, Stream, ipc::Record};
use std::sync::{Arc, Mutex, MutexGuard};

pub(crate) struct Event {
    pub device: usize,
    flags: c_uint,
    latest: Mutex<Latest>,
    /// Of two threads that record at once, the later must be the last to write `latest`. A record
    /// can wait for room in a queue, and a query must not, so this is a lock of its own.
    recording: Mutex<()>,
    /// If present, it holds the records, and `latest` has none.
    pub interprocess: Option<Interprocess>,
}

#[derive(Default)]
struct Latest {
    record: Option<rt_core::Event>,
    /// What the event stands for instead, while the capture in which it was last recorded lasts.
    captured: Option<Mark>,
    /// Whether a thread that holds `recording` is about to replace the record.
    is_recording: bool,
}

pub(crate) static EVENTS: Table<Event> = Table::new(Kind::Event);

impl Event {
    pub fn create(
        device: &Device,
        flags: c_uint,
        interprocess: Option<Interprocess>,
    ) -> Result<hipEvent_t> {
        let (latest, recording) = Default::default();
        let event = Self { device: device.index(), flags, latest, recording, interprocess };
        EVENTS.insert(event).map(hipEvent_t)
    }

    /// The latest record. An event that has none counts as complete.
    pub fn recorded(&self) -> Option<rt_core::Event> {
        lock(&self.latest).record.clone()
    }

    fn captured(&self) -> Option<Mark> {
        lock(&self.latest).captured.clone()
    }

    fn shared_record(&self) -> Option<Record> {
        self.interprocess.as_ref()?.event.latest()
    }

    /// Makes a stream's later work wait for the latest record.
    pub fn hold(&self, stream: &Stream) -> rt_core::Result<()> {
        match self.shared_record() {
            Some(record) => record.hold(stream),
            None => self.recorded().map_or(Ok(()), |event| stream.wait(&event)),
        }
    }

    fn synchronize(&self) -> rt_core::Result<()> {
        match self.shared_record() {
            Some(record) => record.synchronize(),
            None => self.recorded().map_or(Ok(()), |event| event.synchronize()),
        }
    }

    fn is_complete(&self) -> rt_core::Result<bool> {
        match self.shared_record() {
            Some(record) => record.is_complete(),
            None => self.recorded().map_or(Ok(true), |event| event.is_complete()),
        }
    }

    pub fn record(&self, stream: &Stream) -> rt_core::Result<()> {
        if let Some(shared) = &self.interprocess {
            lock(&self.latest).captured = None;
            return shared.event.record(stream);
        }
        let _recording = lock(&self.recording);
        lock(&self.latest).is_recording = true;
        let recorded = stream.record();
        let mut latest = lock(&self.latest);
        (latest.is_recording, latest.captured) = (false, None);
        latest.record = Some(recorded?);
        Ok(())
    }

    /// The latest record, if the event stands for nothing else and no other thread is using it.
    #[inline(always)]
    fn settled(&self) -> Option<MutexGuard<'_, Latest>> {
        let latest = self.latest.try_lock().ok()?;
        let is_plain = self.interprocess.is_none() && latest.captured.is_none();
        (is_plain && !latest.is_recording).then_some(latest)
    }
}

/// An event that can be recorded on `stream` (B31).
pub(crate) fn of_stream(handle: hipEvent_t, stream: &Stream) -> Result<Arc<Event>> {
    let (event, device) = (EVENTS.get(handle.0)?, stream.device().index());
    if event.device != device {
        let cause = format_args!(
            "the event is of device {}, and the stream of device {device}",
            event.device
        );
        return Err(hipErrorInvalidHandle.because(cause));
    }
    Ok(event)
}

/// Records an event. In a capture it stands for the stream's last nodes, or with the flag it gets a
/// node of its own.
pub(crate) fn record(handle: hipEvent_t, stream: &Stream, flags: c_uint) -> Result {
    let event = of_stream(handle, stream)?;
    if !stream.is_capturing() {
        return Ok(event.record(stream)?);
    }
    if flags == hipEventRecordExternal {
        return capture::record_node(stream, handle);
    }
    let mark = Mark::of(stream)?;
    lock(&event.latest).captured = Some(mark);
    Ok(())
}

/// Makes a stream wait for an event, which may fork or join a capture.
fn wait(handle: hipEvent_t, stream: &Stream, flags: c_uint) -> Result {
    let event = EVENTS.get(handle.0)?;
    require!(flags & !hipEventWaitExternal == 0, "{flags:#x} is not a set of wait flags");
    if flags == hipEventWaitExternal && stream.is_capturing() {
        return capture::wait_node(stream, handle);
    }
    if event.captured().map_or(Ok(false), |mark| mark.hold(stream))? {
        Ok(())
    } else if stream.is_capturing() {
        capture::wait_outside(stream, event.recorded())
    } else {
        Ok(event.hold(stream)?)
    }
}

/// An event that the host may ask about.
fn find(handle: hipEvent_t) -> Result<Arc<Event>> {
    process()?;
    let event = EVENTS.get(handle.0)?;
    event.captured().map_or(Ok(()), |mark| mark.refuse_host()).map(|()| event)
}

fn create(out: Out<hipEvent_t>, flags: c_uint) -> Result {
    // Every record releases to the whole system, which is the most that these ask for.
    const SCOPES: c_uint =
        hipEventDisableSystemFence | hipEventReleaseToDevice | hipEventReleaseToSystem;
    const KNOWN: c_uint =
        SCOPES | hipEventBlockingSync | hipEventDisableTiming | hipEventInterprocess;
    let (device, out) = (current_device()?, out.required()?);
    require!(flags & !KNOWN == 0, "{flags:#x} is not a set of event flags");
    require!(
        (flags & SCOPES).count_ones() <= 1,
        "the event's flags name more than one release scope"
    );
    require!(
        flags & hipEventInterprocess == 0 || flags & hipEventDisableTiming != 0,
        "hipEventInterprocess needs hipEventDisableTiming"
    );
    let interprocess = (flags & hipEventInterprocess != 0).then(|| Interprocess::new(device));
    out.write(Event::create(device, flags, interprocess.transpose()?)?);
    Ok(())
}

export!(
    /// Creates an event on the current device.
    fn hipEventCreate(event: Out<hipEvent_t>) -> Result {
        create(event, hipEventDefault)
    }

    /// Creates an event on the current device.
    fn hipEventCreateWithFlags(event: Out<hipEvent_t>, flags: c_uint) -> Result {
        create(event, flags)
    }

    /// Destroys an event. Streams that wait for it go on waiting.
    fn hipEventDestroy(event: hipEvent_t) -> Result {
        process()?;
        let code = if event.0 == 0 { hipErrorInvalidHandle } else { hipErrorContextIsDestroyed };
        EVENTS.remove(event.0).map(drop).map_err(|error| error.with_code(code))
    }

    /// [`hipEventRecord`]. The one flag matters only while a stream is captured.
    fn hipEventRecordWithFlags(event: hipEvent_t, stream: hipStream_t, flags: c_uint) -> Result {
        let stream = resolve(stream)?;
        require!(flags & !hipEventRecordExternal == 0, "{flags:#x} is not a set of record flags");
        record(event, &stream, flags)
    }

    /// Waits for an event's latest record.
    fn hipEventSynchronize(event: hipEvent_t) -> Result {
        Ok(find(event)?.synchronize()?)
    }

    /// Gives `hipErrorNotReady` until an event's latest record is complete.
    fn hipEventQuery(event: hipEvent_t) -> Result {
        if find(event)?.is_complete()? { Ok(()) } else { Err(hipErrorNotReady.into()) }
    }

    /// The GPU's time between two events, in milliseconds.
    fn hipEventElapsedTime(milliseconds: Out<f32>, start: hipEvent_t, stop: hipEvent_t) -> Result {
        let milliseconds = milliseconds.required()?;
        let timed = |handle| {
            let event = find(handle)?;
            if event.flags & hipEventDisableTiming != 0 {
                return Err(hipErrorInvalidHandle
                    .because("the event was created with hipEventDisableTiming"));
            }
            event
                .recorded()
                .ok_or_else(|| hipErrorInvalidHandle.because("the event has not been recorded"))
        };
        let (start, stop) = (timed(start)?, timed(stop)?);
        if start.device() != stop.device() {
            return Err(hipErrorInvalidHandle.because("the events are of different devices"));
        }
        milliseconds.write((stop.seconds_since(&start)? * 1e3) as f32);
        Ok(())
    }
);

export_steady!(
    /// Makes an event stand for a stream's work so far.
    fn hipEventRecord / hipEventRecord_spt(event: hipEvent_t, stream: hipStream_t) uses stream {
        record(event, stream, hipEventRecordDefault)
    }
    steady |borrower| {
        let event = borrower.borrow(&EVENTS, event.0)?;
        Some(event.device == stream.device().index() && stream.try_record(&mut event.settled()?.record))
    }
);

export_steady!(
    /// Makes a stream's later work wait for an event's latest record.
    fn hipStreamWaitEvent / hipStreamWaitEvent_spt(stream: hipStream_t, event: hipEvent_t, flags: c_uint) uses stream {
        wait(event, stream, flags)
    }
    steady |borrower| {
        let event = borrower.borrow(&EVENTS, event.0)?;
        Some(flags == 0 && stream.try_wait(event.settled()?.record.as_ref()?))
    }
);
