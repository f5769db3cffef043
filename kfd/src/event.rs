//! Driver events: how a sleeping thread hears of a GPU's interrupts and faults.

use crate::{Buffer, Driver, Gpu, Placement, Result, Version, uapi};
use alloc::sync::Arc;
use amdgpu_pm4::GpuAddress;
use core::{
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

/// The most signal events that one [`Events::wait`] takes.
pub const MAX_WAITED: usize = 2;

const MAILBOX_BYTES: u64 = 8;

/// One of the driver's event objects.
struct Handle {
    driver: Arc<Driver>,
    id: u32,
}

impl Handle {
    /// Returns the event and its slot in the event page.
    fn new(driver: &Arc<Driver>, event_type: u32, event_page_offset: u64) -> Result<(Self, u32)> {
        // An event that resets itself is lost if it is raised just as its only waiter times out
        // (linux: kfd_events.c). Ages make up for that, but only signal events have them.
        let auto_reset = (event_type == uapi::KFD_IOC_EVENT_SIGNAL).into();
        let request = uapi::CreateEventArgs {
            event_page_offset,
            event_type,
            auto_reset,
            ..Default::default()
        };
        // SAFETY: the argument holds no address.
        let created = unsafe { driver.file.ioctl(request) }?;
        Ok((Self { driver: driver.clone(), id: created.event_id }, created.event_slot_index))
    }

    fn entry(&self) -> uapi::EventData {
        uapi::EventData { event_id: self.id, ..Default::default() }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let request = uapi::DestroyEventArgs { event_id: self.id, pad: 0 };
        // SAFETY: the argument holds no address. A failure leaves an event that nothing names.
        _ = unsafe { self.driver.file.ioctl(request) };
    }
}

/// An event that the GPU raises by writing to its mailbox and sending an interrupt (K10).
pub struct Event {
    handle: Handle,
    mailbox: GpuAddress,
    /// The newest age that any waiter has heard of, so that the next need not ask for it.
    age: AtomicU64,
}

/// How often an [`Event`] had been raised at some moment. A wait from that moment misses no raise.
#[derive(Clone, Copy)]
pub struct Watch<'a> {
    event: &'a Event,
    age: u64,
}

impl Event {
    /// What the GPU writes to the mailbox.
    pub fn id(&self) -> u32 {
        self.handle.id
    }

    /// Where the GPU writes it.
    pub fn mailbox(&self) -> GpuAddress {
        self.mailbox
    }

    /// Starts to watch. Call this, then check the condition, then wait.
    pub fn watch(&self) -> Watch<'_> {
        Watch { event: self, age: self.age.load(Ordering::Acquire) }
    }

    /// Raises the event from the CPU.
    pub fn raise(&self) -> Result<()> {
        // SAFETY: the argument holds no address.
        unsafe {
            self.handle.driver.file.ioctl(uapi::SetEventArgs { event_id: self.id(), pad: 0 })
        }?;
        Ok(())
    }
}

/// A failure that stops the process's queues for good (K12).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exception {
    /// A page fault, which stops those on its GPU.
    Memory(uapi::MemoryExceptionData),
    /// A reset, which stops those on every GPU. Its GPU's id is zero if the driver does not tell.
    Reset(uapi::HwExceptionData),
}

/// The process's event page, and the events that report faults and resets.
///
/// The driver takes one page for the life of the process (K9), so make this once.
pub struct Events {
    memory: Handle,
    reset: Handle,
    page: Buffer,
}

impl Events {
    /// How far past its timeout a [wait](Self::wait) may sleep. The driver rounds up to whole ticks
    /// of the kernel's and adds one (K11), and this is two at the usual 250 Hz.
    pub const LATENESS: Duration = Duration::from_millis(8);

    /// Allocates the page on `gpu` and gives it to the driver.
    pub fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        let driver = gpu.driver();
        let len = uapi::KFD_SIGNAL_EVENT_LIMIT as usize * MAILBOX_BYTES as usize;
        let mut page = Buffer::new(gpu, Placement::UncachedHost.data(), len)?;
        // The step that cannot be repeated comes last, so a failure can be tried again.
        let (reset, _) = Handle::new(driver, uapi::KFD_IOC_EVENT_HW_EXCEPTION, 0)?;
        let (memory, _) = Handle::new(driver, uapi::KFD_IOC_EVENT_MEMORY, page.handle())?;
        page.abandon();
        Ok(Self { memory, reset, page })
    }

    /// Lets `gpu` raise events.
    pub fn map_on(&self, gpu: &Gpu) -> Result<()> {
        self.page.map_on(gpu)
    }

    /// Makes an event. A process has 4095, and then gets `ENOSPC` (K10).
    pub fn create(&self) -> Result<Event> {
        let (handle, slot) = Handle::new(&self.memory.driver, uapi::KFD_IOC_EVENT_SIGNAL, 0)?;
        let mailbox = self.page.address() + u64::from(slot) * MAILBOX_BYTES;
        Ok(Event { handle, mailbox, age: AtomicU64::new(1) })
    }

    /// Whether several threads can wait for one event without missing a raise (K11).
    pub fn have_ages(&self) -> bool {
        self.memory.driver.version() >= Version::EVENT_AGE
    }

    /// Sleeps until a watched event is raised, a GPU fails, or the time is up. A failure is
    /// reported to every later wait too. Any timeout but zero may run [late](Self::LATENESS).
    pub fn wait(
        &self,
        watched: [Option<Watch<'_>>; MAX_WAITED],
        timeout: Duration,
    ) -> Result<impl Iterator<Item = Exception> + use<>> {
        const FAILURES: usize = 2;
        let mut entries = [uapi::EventData::default(); FAILURES + MAX_WAITED];
        entries[..FAILURES].copy_from_slice(&[self.memory.entry(), self.reset.entry()]);
        let watched = watched.iter().flatten();
        for (entry, watch) in entries[FAILURES..].iter_mut().zip(watched.clone()) {
            *entry = watch.event.handle.entry();
            entry.set_last_event_age(if self.have_ages() { watch.age } else { 0 });
        }
        let raised =
            self.wait_for_any(&mut entries[..FAILURES + watched.clone().count()], timeout)?;

        let mut aged = false;
        for (entry, watch) in entries[FAILURES..].iter().zip(watched) {
            aged |= entry.last_event_age() > watch.age;
            watch.event.age.fetch_max(entry.last_event_age(), Ordering::AcqRel);
        }
        // The driver fills in only what was raised, and no GPU has the id zero.
        let (memory, reset) = (entries[0].memory_exception_data(), entries[1].hw_exception_data());
        let memory = (memory.gpu_id != 0).then_some(Exception::Memory(memory));
        // An older driver says nothing about a reset, so one is found by asking for it alone.
        let unexplained = raised && !aged && memory.is_none();
        let was_reset = reset.gpu_id != 0
            || (unexplained && self.wait_for_any(&mut [self.reset.entry()], Duration::ZERO)?);
        Ok(memory.into_iter().chain(was_reset.then_some(Exception::Reset(reset))))
    }

    /// Returns false if the time ran out.
    fn wait_for_any(&self, entries: &mut [uapi::EventData], timeout: Duration) -> Result<bool> {
        let request = uapi::WaitEventsArgs {
            events_ptr: entries.as_mut_ptr() as u64,
            num_events: entries.len() as u32,
            timeout: timeout.as_millis().try_into().unwrap_or(u32::MAX),
            ..Default::default()
        };
        // SAFETY: the array is as long as the count says.
        Ok(unsafe { self.memory.driver.file.ioctl(request) }?.wait_result
            == uapi::KFD_IOC_WAIT_RESULT_COMPLETE)
    }
}
