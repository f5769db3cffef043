//! Barrier packets: markers, waits for them and pauses, and what their completion lets go of.

use super::{PACKETS, Ring};
use crate::{Device, Result, signal::Signal};
use alloc::{sync::Arc, vec::Vec};
use amdgpu_pm4::{
    GpuAddress,
    aql::{Barrier, Fences, Scope},
};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Another ring that waits for a marker may hold it for this many packets.
const SPARE_MARKERS: usize = PACKETS as usize;

/// A marker's fences (clr: `kBarrierPacketReleaseHeader`). The next kernel acquires, since the host
/// may write at any time until then.
const RELEASE: Fences = Fences { acquire: Scope::None, ..Fences::SYSTEM };

/// A point in a queue that the host and other queues can wait for.
pub(crate) struct Marker {
    pub signal: Signal,
    /// The descriptor of its queue.
    queue: GpuAddress,
    /// The position after it.
    end: AtomicU64,
}

impl Marker {
    /// The [`id`](Ring::id) of its ring, and the position after it.
    pub fn place(&self) -> (GpuAddress, u64) {
        (self.queue, self.end.load(Relaxed))
    }

    /// Arms a marker again, unless something else holds it (Q14). Its ring holds it until it is
    /// complete.
    #[inline(always)]
    fn rearm(this: &mut Arc<Self>) -> bool {
        Arc::get_mut(this).map(|marker| marker.signal.rearm()).is_some()
    }
}

impl Ring {
    /// Keeps something alive until all that has been published completes.
    #[inline]
    pub fn retain(&mut self, held: Arc<dyn Send + Sync>) {
        self.retained.push_back((self.head.packet, held));
    }

    /// Publishes a barrier packet that waits for one signal, or completes one, or both.
    ///
    /// # Safety
    ///
    /// The ring has room.
    pub unsafe fn push_barrier(
        &mut self,
        fences: Fences,
        awaited: Option<Arc<Signal>>,
        completed: Option<Arc<Signal>>,
    ) {
        let handle = |signal: &Option<Arc<Signal>>| {
            signal.as_ref().map_or(GpuAddress::NULL, |signal| signal.handle())
        };
        // SAFETY: the ring keeps both signals.
        unsafe { self.push(|| Barrier::after(fences, handle(&awaited), handle(&completed))) };
        awaited.into_iter().chain(completed).for_each(|signal| self.retain(signal));
        self.acquire_from_system();
    }

    /// Completes `reached` once the earlier work's writes are visible to all, then waits for `resume`.
    ///
    /// # Safety
    ///
    /// The ring has room for two packets.
    pub unsafe fn push_pause(&mut self, reached: Arc<Signal>, resume: Arc<Signal>) {
        self.port.as_ref().inspect(|port| port.gate.expect(resume.handle()));
        // SAFETY: passed on to the caller.
        unsafe {
            self.push_barrier(Fences::SYSTEM, None, Some(reached));
            self.push_barrier(Fences::ORDERED, Some(resume), None);
        }
    }

    /// A marker that is ready for [`push_marker`](Self::push_marker).
    pub fn prepare_marker(&mut self, device: &Device) -> Result<Arc<Marker>> {
        if let Some(spare) = self.spare_marker() {
            return Ok(spare);
        }
        let signal = Signal::new(device, self.wake.as_ref())?;
        Ok(Arc::new(Marker { signal, queue: self.id(), end: AtomicU64::new(0) }))
    }

    /// The same, if one can be had without making it.
    #[inline(always)]
    pub fn spare_marker(&mut self) -> Option<Arc<Marker>> {
        if self.spare.is_empty() {
            self.retire();
        }
        let mut oldest = self.spare.pop_front()?;
        if Marker::rearm(&mut oldest) { Some(oldest) } else { self.another_spare(oldest) }
    }

    /// An event may hold a marker for ever, so one that is held goes to the back.
    #[cold]
    fn another_spare(&mut self, held: Arc<Marker>) -> Option<Arc<Marker>> {
        self.retire();
        self.spare.push_back(held);
        self.spare.pop_front_if(Marker::rearm)
    }

    /// Makes a marker that the caller has ready for this ring again, if it can be.
    #[inline(always)]
    pub fn renew(&self, marker: &mut Arc<Marker>) -> bool {
        // The count alone is cheaper to ask, and usually refuses.
        Arc::strong_count(marker) == 1 && self.owns(marker) && Marker::rearm(marker)
    }

    /// Publishes a marker, which first waits for `after` if there is one.
    ///
    /// # Safety
    ///
    /// The ring has room.
    #[inline(always)]
    pub unsafe fn push_marker(&mut self, marker: &Arc<Marker>, after: Option<Arc<Signal>>) {
        let awaited = after.as_ref().map_or(GpuAddress::NULL, |signal| signal.handle());
        // SAFETY: the ring keeps both signals.
        unsafe { self.push(|| Barrier::after(RELEASE, awaited, marker.signal.handle())) };
        if let Some(signal) = after {
            self.retain(signal);
        }
        self.note_marker(marker);
        self.acquire_from_system();
    }

    /// Takes the last packet for a marker, whose signal it completes. It must have left all earlier
    /// work complete and visible.
    #[inline(always)]
    pub fn note_marker(&mut self, marker: &Arc<Marker>) {
        self.marked = self.head;
        marker.end.store(self.head.packet, Relaxed);
        self.markers.push_back((self.head, marker.clone()));
    }

    /// Holds the queue for up to five of `markers`, and takes those out.
    ///
    /// # Safety
    ///
    /// The ring has room for a packet.
    pub(super) unsafe fn push_waits(&mut self, markers: &mut Vec<Arc<Marker>>) {
        let mut awaited = heapless::Vec::<_, 5>::new();
        while !awaited.is_full()
            && let Some(marker) = markers.pop()
        {
            if !self.owns(&marker) && !marker.signal.is_done() {
                _ = awaited.push(marker);
            }
        }
        // SAFETY: passed on to the caller.
        unsafe { self.push_wait(&awaited) }
    }

    #[inline(always)]
    pub fn owns(&self, marker: &Marker) -> bool {
        marker.queue == self.id()
    }

    /// Holds the queue for at most five markers. With none it adds no packet, but later kernels still
    /// see what came before the markers that were left out.
    ///
    /// # Safety
    ///
    /// The ring has room for a packet.
    #[inline(always)]
    pub unsafe fn push_wait(&mut self, markers: &[Arc<Marker>]) {
        self.acquire_from_system();
        if markers.is_empty() {
            return;
        }
        let mut awaited = [GpuAddress::NULL; 5];
        for (nth, marker) in markers.iter().enumerate() {
            awaited[nth] = marker.signal.handle();
        }
        // SAFETY: the ring keeps the signals.
        unsafe { self.push(|| Barrier::and(Fences::ORDERED, awaited, GpuAddress::NULL)) };
        markers.iter().for_each(|marker| self.retain(marker.clone()));
    }

    /// A marker that completes once the packets before `position` have, or none if they have.
    #[inline(always)]
    pub fn covering(&mut self, device: &Device, position: u64) -> Result<Option<Arc<Marker>>> {
        if position <= self.completed.packet { Ok(None) } else { self.cover(device, position) }
    }

    /// The same, for a position that has not been seen complete.
    fn cover(&mut self, device: &Device, position: u64) -> Result<Option<Arc<Marker>>> {
        self.retire();
        if position <= self.completed.packet {
            return Ok(None);
        }
        let first = self.markers.partition_point(|(end, _)| end.packet < position);
        if let Some((_, marker)) = self.markers.get(first) {
            return Ok(Some(marker.clone()));
        }
        let marker = self.prepare_marker(device)?;
        // SAFETY: the last packet is not a marker, and any such packet leaves a slot for one.
        unsafe { self.push_marker(&marker, None) };
        Ok(Some(marker))
    }

    /// Whether every packet is known to be complete.
    pub fn is_idle(&mut self) -> bool {
        self.retire();
        self.completed.packet == self.head.packet
    }

    /// Notes which markers have completed, and lets go of what their packets used.
    pub fn retire(&mut self) {
        while let Some((end, marker)) =
            self.markers.pop_front_if(|(_, marker)| marker.signal.is_done())
        {
            self.completed = end;
            if self.spare.len() >= SPARE_MARKERS {
                self.spare.pop_front();
            }
            self.spare.push_back(marker);
        }
        while self.retained.pop_front_if(|(end, _)| *end <= self.completed.packet).is_some() {}
    }
}
