//! Events that any of several processes can record and wait for.
//!
//! An event has *lanes*. Each counts the records that were issued in it, and a stream's GPU writes
//! the count back when it reaches the record. A lane serves one stream until the two counts agree,
//! so they only rise, and a wait for one record is not disturbed by later ones.

use super::lanes::{EVENT_BYTES, LANES, LIVENESS_INTERVAL, Lane, Memory, Place};
use crate::{Condition, Device, Error, Event, Result, Runtime, Stream};
use alloc::{boxed::Box, sync::Arc, vec::Vec};

use core::sync::atomic::Ordering::*;
use core::{cell::Cell, ptr::NonNull, time::Duration};
use kfd::{Buffer, Mutex};

/// `latest` holds a lane below these bits, and its count above.
const LANE_BITS: u32 = 8;

/// Host memory that several processes map. Whoever creates it fills it with zeroes.
///
/// # Safety
///
/// [`start`](Self::start) gives the same [`EventPage::BYTES`] each time: whole pages that stay
/// mapped until the value is dropped, and that the process uses for nothing else.
pub unsafe trait SharedPages: Send + Sync + 'static {
    /// The first byte.
    fn start(&self) -> NonNull<u8>;

    /// A number that tells this process from the others. It is not `u64::MAX`.
    fn member(&self) -> u64;

    /// Whether another member still has the pages. If the host cannot tell, it says yes, and a wait
    /// for a process that has died never ends.
    fn has_member(&self, member: u64) -> bool;
}

/// The home of [`EVENTS`](Self::EVENTS) shared events. A clone is the same page.
///
/// Dropping the last use of it waits until it [is idle](Self::is_idle).
#[derive(Clone)]
pub struct EventPage(Arc<Page>);

struct Page {
    /// The ends of this process's work that touches the page.
    users: Mutex<Vec<Event>>,
    memory: Arc<Memory>,
    runtime: Runtime,
}

impl Device {
    /// Lets every GPU reach pages that hold shared events.
    pub fn event_page(&self, pages: impl SharedPages) -> Result<EventPage> {
        let runtime = self.runtime().clone();
        runtime.check()?;
        // SAFETY: the trait promises the pages, and they outlast the buffer.
        let buffer = unsafe { Buffer::alias(self.gpu()?, pages.start(), EventPage::BYTES) }?;
        let buffer = self.system()?.share(buffer)?;
        let memory = Arc::new(Memory::new(runtime.host(), buffer, Box::new(pages)));
        runtime.post(Arc::downgrade(&memory) as _);
        let users = Mutex::new(runtime.host(), Vec::new());
        Ok(EventPage(Arc::new(Page { users, memory, runtime })))
    }
}

impl EventPage {
    /// The size of its [`SharedPages`].
    pub const BYTES: usize = 64 << 10;
    /// How many events it has.
    pub const EVENTS: usize = Self::BYTES / EVENT_BYTES;

    /// The event that every process knows by this index.
    pub fn event(&self, index: usize) -> Result<SharedEvent> {
        if index >= Self::EVENTS {
            let limit = Self::EVENTS - 1;
            return Err(Error::TooLarge { what: "the event's index", size: index, limit });
        }
        let own = Mutex::new(self.0.runtime.host(), Vec::new());
        Ok(SharedEvent { page: self.0.clone(), index, own })
    }

    /// Whether dropping this would release the pages at once: no clone, event or record of them is
    /// left, and no work that touches them.
    pub fn is_idle(&self) -> bool {
        Arc::strong_count(&self.0) == 1 && self.0.users.lock().iter().all(is_reached)
    }
}

fn is_reached(event: &Event) -> bool {
    event.marker().signal.is_done()
}

impl Page {
    /// Keeps the page until a stream has done its work so far, and returns the end of that.
    fn keep_for(self: &Arc<Self>, stream: &Stream) -> Result<Event> {
        // With no end to watch for, the page must stay for ever.
        let end = stream.record().inspect_err(|_| core::mem::forget(self.clone()))?;
        let mut users = self.users.lock();
        if users.len() == users.capacity() {
            users.retain(|user| !is_reached(user));
            let len = users.len();
            users.reserve(len);
        }
        users.push(end.clone());
        Ok(end)
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        if !self.users.get_mut().iter().all(|user| is_reached(user) || user.synchronize().is_ok()) {
            core::mem::forget(self.memory.clone());
        }
    }
}

/// A point in a stream of any process, which each new record moves.
pub struct SharedEvent {
    /// The last record that was made through this value in each lane. Locked for all of a record.
    own: Mutex<Vec<Own>>,
    page: Arc<Page>,
    index: usize,
}

struct Own {
    stream: u64,
    lane: usize,
    count: u64,
    end: Event,
}

impl SharedEvent {
    /// The most streams that can have unfinished records of one event.
    pub const MAX_STREAMS: usize = LANES;

    /// Moves the event to the end of a stream's work so far. The caller does not wait.
    pub fn record(&self, stream: &Stream) -> Result<()> {
        stream.device().same_runtime(&self.page.runtime.device(0)?)?;
        let state = self.page.memory.state(self.index);
        let mut own = self.own.lock();
        let claim = |lane: usize, issued: u64| {
            let (count, word) = (issued.checked_add(1)?, &state.lanes[lane].issued);
            word.compare_exchange(issued, count, AcqRel, Acquire).ok().map(|_| (lane, count))
        };
        let followed = own.iter().find(|own| own.stream == stream.id());
        let (lane, count) = followed
            .and_then(|own| claim(own.lane, own.count))
            .or_else(|| (0..LANES).find_map(|l| claim(l, state.lanes[l].reached.load(Acquire))))
            .ok_or(Error::TooLarge {
                what: "the number of streams that have yet to reach the event",
                size: LANES + 1,
                limit: LANES,
            })?;
        let Lane { issued, reached, recorder } = &state.lanes[lane];
        recorder.store(self.page.memory.pages.member(), Release);
        // SAFETY: every GPU maps the page, which is kept below, and hosts use only atomics on it.
        unsafe { stream.write_mapped(self.page.memory.address_of(reached), count) }
            .inspect_err(|_| issued.store(count - 1, Release))?;
        let end = self.page.keep_for(stream)?;
        own.retain(|own| own.lane != lane && own.stream != stream.id());
        own.push(Own { stream: stream.id(), lane, count, end });
        state.latest.store(count << LANE_BITS | lane as u64, Release);
        Ok(())
    }

    /// The latest record by any process, if there has been one.
    pub fn latest(&self) -> Option<Record> {
        let latest = self.page.memory.state(self.index).latest.load(Acquire);
        let (lane, count) = (latest as usize % (1 << LANE_BITS), latest >> LANE_BITS);
        // A record that is being made may be waiting for room, and this is only a short cut.
        let end = self.own.try_lock().and_then(|own| {
            Some(own.iter().find(|own| (own.lane, own.count) == (lane, count))?.end.clone())
        });
        let place = Place { event: self.index, lane, count };
        let record = Record { page: self.page.clone(), place, end };
        (count > 0 && lane < LANES).then_some(record)
    }
}

/// One record of a [`SharedEvent`]. Later ones do not change it.
pub struct Record {
    /// Present if this process made it, and so gets an interrupt for it.
    end: Option<Event>,
    page: Arc<Page>,
    place: Place,
}

impl Record {
    /// Whether its stream has reached it. It is an error if that process has ended first.
    pub fn is_complete(&self) -> Result<bool> {
        self.page.runtime.look()?;
        self.check_recorder()?;
        Ok(self.is_reached())
    }

    /// Waits until its stream has reached it, or that process has ended, which is an error.
    pub fn synchronize(&self) -> Result<()> {
        if let Some(end) = &self.end {
            return end.synchronize();
        }
        let runtime = &self.page.runtime;
        let next_check = Cell::new(Duration::ZERO);
        runtime.wait_until(None, || {
            let now = runtime.host().now();
            if now < next_check.get() {
                return self.is_reached();
            }
            next_check.set(now + LIVENESS_INTERVAL);
            self.is_reached() || self.check_recorder().is_err()
        })?;
        self.check_recorder()
    }

    /// Makes a stream's later work wait for it. The caller does not wait.
    ///
    /// If the process that recorded it fails or ends after this call and before reaching it, that
    /// work never runs, and the runtime fails with [`Cause::Abandoned`](crate::Cause::Abandoned).
    pub fn hold(&self, stream: &Stream) -> Result<()> {
        if let Some(end) = &self.end {
            return stream.wait(end);
        }
        stream.device().same_runtime(&self.page.runtime.device(0)?)?;
        self.check_recorder()?;
        if self.is_reached() {
            // After a marker, the next kernel drops stale lines from the caches (M8).
            return stream.tail().map(drop);
        }
        let word = self.page.memory.address_of(&self.page.memory.lane(self.place).reached);
        // SAFETY: every GPU maps the page, which is kept below.
        unsafe { stream.wait_mapped(word, Condition::AtLeast, self.place.count, u64::MAX) }?;
        self.page.memory.await_on(self.place, stream.device().index());
        self.page.keep_for(stream).map(drop)
    }

    fn is_reached(&self) -> bool {
        self.page.memory.is_reached(self.place)
    }

    fn check_recorder(&self) -> Result<()> {
        if self.page.memory.is_abandoned(self.place) { Err(Error::Abandoned) } else { Ok(()) }
    }
}
