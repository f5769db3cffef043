//! Streams: work that runs in order.

mod builtin;
mod capture;
mod cooperative;
mod launch;
mod order;
mod point;
mod relocate;
mod steady;
mod transfer;
mod turn;
mod value;

pub use cooperative::Grid;
pub(crate) use order::{Activity, Class};
pub(crate) use point::{Look, Point, QueueId};
pub(crate) use steady::{Extras, Ready, ensure};
pub(crate) use turn::Turn;
pub use value::{Condition, Word};

use crate::{
    CuMask, Device, Event, Result,
    queue::{Lease, Marker, Milestone, Need, Purpose},
};
use alloc::{sync::Arc, vec::Vec};
use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use kfd::{Host, Mutex};

/// Which queues the GPU's scheduler prefers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Priority {
    Low,
    #[default]
    Normal,
    High,
}

impl Priority {
    /// ROCr's values (libhsakmt: queues.c). The highest of all is left to the copy engines.
    pub(crate) fn for_driver(self) -> u32 {
        match self {
            Self::Low => 0,
            Self::Normal => 7,
            Self::High => 11,
        }
    }
}

/// How a [`Stream`] is set up.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StreamOptions {
    /// Whether it and the device's [null stream](Device::null_stream) wait for each other.
    pub blocking: bool,
    /// Its priority.
    pub priority: Priority,
    /// The compute units that its kernels may use, if not all.
    pub cu_mask: Option<CuMask>,
}

/// A sequence of launches, copies and fills on one device. Each starts when the one before it has
/// finished; different streams run side by side.
///
/// A stream costs nothing until it is used, and may be shared between threads. Its work goes on
/// after it is dropped. A clone is the same stream.
#[derive(Clone)]
pub struct Stream {
    device: Device,
    inner: Arc<Inner>,
}

/// Keeps the heap's other contents off a cache line. Aligning would too, but makes allocating dear.
type Margin = MaybeUninit<[u8; 64]>;

/// It has cache lines to itself, since every launch writes it.
#[repr(C)]
pub(crate) struct Inner {
    _before: Margin,
    id: u64,
    number: u32,
    class: Class,
    options: StreamOptions,
    purpose: Purpose,
    activity: Arc<Activity>,
    state: Mutex<State>,
    mark: capture::Mark,
    /// Locked before the state.
    marked: Mutex<Option<capture::Marked>>,
    _after: Margin,
}

struct State {
    lease: Lease,
    /// Where the lease is while a capture holds the stream.
    hidden_lease: Lease,
    /// The position after the stream's last packet in the leased queue.
    end: u64,
    /// What its next work must wait for.
    waits: Vec<Arc<Marker>>,
    seen_activity: u64,
    followed: point::Followed,
    /// The streams that work for this one on other GPUs, by device index.
    deputies: Vec<(usize, Arc<Inner>)>,
}

impl Inner {
    pub fn new(
        host: &Arc<dyn Host>,
        activity: Arc<Activity>,
        class: Class,
        options: StreamOptions,
    ) -> Arc<Self> {
        let purpose = match &options.cu_mask {
            Some(mask) => Purpose::Masked(options.priority, mask.clone()),
            None => Purpose::Stream(options.priority),
        };
        let number =
            if class == Class::Null { 0 } else { activity.streams.fetch_add(1, Relaxed) + 1 };
        Arc::new(Self {
            // It must not come round to the null stream's.
            number: number.try_into().unwrap_or(u32::MAX),
            ..Self::unshared(host, activity, class, options, purpose)
        })
    }

    pub fn with_purpose(
        host: &Arc<dyn Host>,
        activity: Arc<Activity>,
        class: Class,
        options: StreamOptions,
        purpose: Purpose,
    ) -> Arc<Self> {
        Arc::new(Self::unshared(host, activity, class, options, purpose))
    }

    fn unshared(
        host: &Arc<dyn Host>,
        activity: Arc<Activity>,
        class: Class,
        options: StreamOptions,
        purpose: Purpose,
    ) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let state = State {
            lease: Lease::NONE,
            hidden_lease: Lease::NONE,
            end: 0,
            waits: Vec::new(),
            seen_activity: 0,
            followed: Default::default(),
            deputies: Vec::new(),
        };
        Self {
            _before: Margin::uninit(),
            id: NEXT_ID.fetch_add(1, Relaxed),
            number: 0,
            class,
            options,
            purpose,
            activity,
            state: Mutex::new(host, state),
            mark: Default::default(),
            marked: Mutex::new(host, None),
            _after: Margin::uninit(),
        }
    }
}

impl Stream {
    pub(crate) fn from_parts(device: Device, inner: Arc<Inner>) -> Self {
        Self { device, inner }
    }

    /// The device that it runs on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// A number that no other stream in the process has, or has had.
    pub fn id(&self) -> u64 {
        self.inner.id
    }

    /// Its place among its device's streams, in the order of their creation from 1. The null
    /// stream's is 0. A [scheduler](crate::schedule::Scheduler)'s keys name it by this. It stops at
    /// `u32::MAX`.
    pub fn number(&self) -> u32 {
        self.inner.number
    }

    /// Sends all later work of its device's streams down the general path, which reports failures.
    pub(crate) fn end_steady_work(&self) {
        self.inner.activity.close();
    }

    /// Whether it is for the runtime's own work.
    pub(crate) fn is_internal(&self) -> bool {
        self.inner.purpose == Purpose::Runtime
    }

    /// A stream that does part of this one's work, and that a policy takes for this one.
    pub(crate) fn stand_in(&self, device: &Device, purpose: Purpose) -> Self {
        let mut stream = device.stream_for(purpose);
        let inner = Arc::get_mut(&mut stream.inner).expect("it has just been made");
        (inner.number, inner.options.priority) = (self.number(), self.options().priority);
        if *device == self.device {
            inner.id = self.id();
        }
        stream
    }

    /// How it was set up.
    pub fn options(&self) -> &StreamOptions {
        &self.inner.options
    }

    /// Marks the end of the work so far, and the time at which that is reached.
    pub fn record(&self) -> Result<Event> {
        let marker = self.submit(Need::packets(1), |turn| {
            let marker = turn.state.ring.prepare_marker(&self.device)?;
            // SAFETY: the ring has room.
            unsafe { turn.state.ring.push_marker(&marker, None) };
            Ok(marker)
        })?;
        Ok(Event::new(self.device.clone(), marker))
    }

    /// Makes later work wait for `event`, which may be another device's. The caller does not wait.
    pub fn wait(&self, event: &Event) -> Result<()> {
        if self.try_wait(event) {
            return Ok(());
        }
        self.device.same_runtime(event.device())?;
        let mut state = self.inner.state.lock();
        self.check_capture()?;
        state.followed.note(event.marker());
        state.waits.push(event.marker().clone());
        drop(state);
        self.submit(Need::packets(0), |_| Ok(()))
    }

    /// Waits until the work so far has finished, and its writes are visible to the host.
    pub fn synchronize(&self) -> Result<()> {
        let (own, others) = self.frontier()?;
        others
            .iter()
            .chain(&own)
            .try_for_each(|marker| self.device.runtime().wait_for(&marker.signal))?;
        self.device.runtime().0.pools.after_wait(self.device.runtime());
        self.device.runtime().check()
    }

    /// Whether the work so far has finished.
    pub fn is_idle(&self) -> Result<bool> {
        let (own, others) = self.frontier()?;
        self.device.runtime().look()?;
        Ok(others.iter().chain(&own).all(|marker| marker.signal.is_done()))
    }

    /// An event for the stream's own work so far, unless that is complete. It adds no packet if the
    /// work ends in a marker already.
    pub(crate) fn tail(&self) -> Result<Option<Event>> {
        Ok(self.frontier()?.0.map(|marker| Event::new(self.device.clone(), marker)))
    }

    /// Moves a milestone to the end of the stream's work so far, which costs no packet.
    pub(crate) fn note_end(&self, milestone: &mut Option<Milestone>) {
        let state = self.inner.state.lock();
        match [state.lease, state.hidden_lease].iter().find_map(|lease| lease.lock(&self.device)) {
            Some((queue, _)) => Milestone::advance(milestone, &self.device, queue, state.end),
            None => *milestone = None,
        }
    }

    /// The markers that end the stream's own work, and the work that it follows.
    #[allow(clippy::type_complexity)]
    fn frontier(&self) -> Result<(Option<Arc<Marker>>, Vec<Arc<Marker>>)> {
        self.device.runtime().check()?;

        let state = &mut *self.inner.state.lock();
        self.check_capture()?;
        self.inner.activity.gather(
            &self.device,
            self.inner.class,
            &mut state.seen_activity,
            &mut state.waits,
        )?;
        let own = match state.lease.lock(&self.device) {
            Some((_, mut queue)) => queue.ring.covering(&self.device, state.end)?,
            None => None,
        };
        Ok((own, state.waits.clone()))
    }
}

#[test]
fn a_late_stream_is_not_taken_for_the_null_stream() {
    let device = crate::Runtime::new(sim_device::SimHost::default()).unwrap().device(0).unwrap();
    device.stream().inner.activity.streams.store(u64::from(u32::MAX) - 2, Relaxed);
    assert_eq!([(); 3].map(|()| device.stream().number()), [u32::MAX - 1, u32::MAX, u32::MAX]);
}
