//! Events, between processes.

use super::handle::{Handle, Subject};
use super::socket::{self, Refusal};
use super::{exporter, failed, pages};
use crate::api::event::{EVENTS, Event};
use crate::process::{current_device, process};
use crate::{Out, Result, handles::lock, types::*};
use allocator::OrderedMap;
use rt_core::Device;
use rt_core::ipc::{EventPage, SharedEvent};

use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, Weak};

const PER_PAGE: u64 = EventPage::EVENTS as u64;

/// Names the page of one of an exporter's events. Exporters' names are random, and so lie far apart.
fn page_name(exporter: u64, event: u64) -> u64 {
    exporter.wrapping_add(event / PER_PAGE)
}

/// The last page that was made here, and the next event's number. A place in a page is never used
/// again, since another process may still have it open.
static NEWEST: Mutex<(Option<Arc<Page>>, u64)> = Mutex::new((None, 0));
/// The file of each event that was made here and still exists.
static MADE: Mutex<OrderedMap<Arc<OwnedFd>>> = Mutex::new(OrderedMap::new());
static MAPPED: Mutex<OrderedMap<Weak<Page>>> = Mutex::new(OrderedMap::new());
/// Pages with no events, which work in flight may still touch. Destroying an event waits for none.
static RETIRED: Mutex<Vec<EventPage>> = Mutex::new(Vec::new());

struct Page {
    name: u64,
    /// Taken as it retires.
    events: Option<EventPage>,
    file: Arc<OwnedFd>,
}

impl Page {
    /// Maps a file, unless the page of that name is mapped already.
    fn map(device: &Device, name: u64, file: OwnedFd) -> Result<Arc<Self>> {
        release_idle_pages();
        let mut mapped = lock(&MAPPED);
        if let Some(page) = mapped.get(name).and_then(Weak::upgrade) {
            return Ok(page);
        }
        let file = Arc::new(file);
        let mapping = pages::Mapping::new(file.clone()).map_err(failed("mapping shared memory"))?;
        let page = Arc::new(Self { name, events: Some(device.event_page(mapping)?), file });
        mapped.insert(name, Arc::downgrade(&page));
        Ok(page)
    }

    fn event(self: Arc<Self>, number: u64, handle: Option<Handle>) -> Result<Interprocess> {
        let events = self.events.as_ref().expect("a page in use has not retired");
        let event = events.event((number % PER_PAGE) as usize)?;
        Ok(Interprocess { event, number, handle, page: self })
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        let mut mapped = lock(&MAPPED);
        // Another thread may have mapped the file again.
        if mapped.get(self.name).is_some_and(|page| page.strong_count() == 0) {
            mapped.remove(self.name);
        }
        drop(mapped);
        lock(&RETIRED).extend(self.events.take());
        release_idle_pages();
    }
}

fn release_idle_pages() {
    lock(&RETIRED).retain(|page| !page.is_idle());
}

/// What an event that was created with `hipEventInterprocess`, or opened, has in place of a record.
pub(crate) struct Interprocess {
    /// Dropped before its page.
    pub event: SharedEvent,
    number: u64,
    /// What it was opened with, if it is another process's.
    handle: Option<Handle>,
    page: Arc<Page>,
}

impl Interprocess {
    pub fn new(device: &Device) -> Result<Self> {
        let (newest, next) = &mut *lock(&NEWEST);
        let name = page_name(exporter::own_name(), *next);
        let page = match newest {
            Some(page) if page.name == name => page,
            _ => newest.insert(Page::map(device, name, pages::create_file()?)?),
        };
        let made = page.clone().event(*next, None)?;
        lock(&MADE).insert(*next, made.page.file.clone());
        *next += 1;
        Ok(made)
    }
}

impl Drop for Interprocess {
    fn drop(&mut self) {
        if self.handle.is_none() {
            lock(&MADE).remove(self.number);
        }
    }
}

/// What the exporter gives for a handle of its own.
pub(super) fn provide(handle: Handle) -> Result<OwnedFd, Refusal> {
    let file = lock(&MADE).get(handle.id).cloned().ok_or(Refusal::GONE)?;
    rustix::io::fcntl_dupfd_cloexec(file, 0).map_err(Refusal)
}

export!(
    /// Makes a handle with which another process can open an event. An event that was itself opened
    /// gives the handle that it was opened with.
    fn hipIpcGetEventHandle(handle: Out<hipIpcEventHandle_t>, event: hipEvent_t) -> Result {
        let (_, handle) = (process()?, handle.required()?);
        require!(event.0 != 0, "the event is null");
        let event = EVENTS.get(event.0)?;
        let shared = event.interprocess.as_ref().ok_or_else(|| {
            hipErrorInvalidConfiguration.because("the event lacks the flag hipEventInterprocess")
        })?;
        let reserved = match shared.handle {
            Some(handle) => handle.bytes(),
            None => exporter::sign(Handle::new(Subject::Event, shared.number, 0, 0))?,
        };
        handle.write(hipIpcEventHandle_t { reserved });
        Ok(())
    }

    /// Opens another process's event, as one of the current device's. Either process can record it.
    fn hipIpcOpenEventHandle(event: Out<hipEvent_t>, handle: hipIpcEventHandle_t) -> Result {
        let (device, event) = (current_device()?, event.required()?);
        let handle = Handle::parse(handle.reserved, Subject::Event)?;
        exporter::require_foreign(handle)?;
        let (_, file) = socket::ask(handle)?;
        let page = Page::map(device, page_name(handle.exporter, handle.id), file)?;
        let shared = Some(page.event(handle.id, Some(handle))?);
        event.write(Event::create(device, hipEventDisableTiming | hipEventInterprocess, shared)?);
        Ok(())
    }
);
