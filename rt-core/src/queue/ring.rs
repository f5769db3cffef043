//! The host's side of a compute queue: what has been written, and what is known to be complete.
//!
//! A position counts the packets before it. Every piece of work starts with the barrier bit, so only
//! packets within a graph's batch overlap. Launches carry no signal; a *marker*, a barrier packet with
//! one, shows that all before it is complete and visible to the whole system.

mod batch;

use super::hardware::{AqlQueue, PACKETS};
use crate::{
    Device, Result,
    schedule::{Job, Port},
    signal::Signal,
    wait::Wake,
};
use alloc::{collections::VecDeque, sync::Arc, vec::Vec};
use amdgpu_pm4::{
    GpuAddress,
    aql::{Barrier, Fences, Scope, Slot},
};
use core::{
    ptr::NonNull,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};
use kfd::{Buffer, Placement};

/// The ring of kernel arguments, which small uploads and PM4 buffers borrow too.
const ARGUMENT_BYTES: u64 = 1 << 20;
/// Each ring gets a marker for every such part of it, so it can be reused while the rest runs.
const CHUNKS: u64 = 4;
/// The most that one piece of work may take from the argument ring.
pub(crate) const MAX_ARGUMENT_BYTES: u32 = (ARGUMENT_BYTES / CHUNKS / 4) as u32;
const SPARE_MARKERS: usize = 16;
/// One slot stays empty, as in AMD's runtime (Q13). Another is kept for a marker, so that marking a
/// queue never has to wait.
const USABLE_PACKETS: u64 = PACKETS - 2;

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
}

/// What a piece of work takes from the rings.
#[derive(Clone, Copy)]
pub(crate) struct Need {
    pub packets: u32,
    /// A multiple of the alignment.
    bytes: u32,
    /// One less than the alignment.
    mask: u32,
}

impl Need {
    /// A whole cache line each, which also covers scalar loads that read past the last argument.
    const MIN_ALIGNMENT: u32 = 64;

    /// The same, with room for a marker before it.
    pub fn after_marker(self) -> Self {
        Self { packets: self.packets + 1, ..self }
    }

    /// The same arguments, followed by `bytes` more. Also gives the offset of those.
    pub fn extended(self, bytes: usize) -> Option<(Self, u32)> {
        let total = self.bytes.checked_add(bytes.try_into().ok()?)?;
        Some((Self::with_arguments(total, self.mask + 1)?, self.bytes))
    }

    pub fn argument_bytes(self) -> usize {
        self.bytes as usize
    }

    pub fn alignment(self) -> usize {
        self.mask as usize + 1
    }

    pub const fn packets(packets: u32) -> Self {
        Self { packets, bytes: 0, mask: 0 }
    }

    /// One packet and its arguments, if they fit.
    pub fn with_arguments(bytes: u32, alignment: u32) -> Option<Self> {
        let alignment = alignment.max(Self::MIN_ALIGNMENT);
        let bytes = bytes.max(1).checked_next_multiple_of(alignment)?;
        let fits = bytes <= MAX_ARGUMENT_BYTES
            && alignment.is_power_of_two()
            && alignment as usize <= kfd::PAGE_SIZE;
        fits.then_some(Self { packets: 1, bytes, mask: alignment - 1 })
    }
}

/// Why work cannot be written yet.
pub(crate) enum Full {
    /// The rings are in use until this completes.
    Until(Arc<Marker>),
    /// All is complete, but firmware has not yet moved its read pointer up to here.
    UntilRead(u64),
}

/// A place in each of the two rings. Neither number ever wraps.
#[derive(Clone, Copy, Default)]
struct Cursor {
    packet: u64,
    byte: u64,
}

pub(crate) struct Ring {
    /// Dropped first, since the rest is memory that the queue uses.
    hardware: Arc<AqlQueue>,
    /// Where packets go instead, under a policy or an observer.
    pub(super) port: Option<Port>,
    arguments: Buffer,
    head: Cursor,
    /// How far `head` may go before the rings need attention.
    limit: Cursor,
    /// The end of the last marker that was written.
    marked: Cursor,
    /// The end of the last marker that was seen complete.
    completed: Cursor,
    markers: VecDeque<(Cursor, Arc<Marker>)>,
    spare: Vec<Arc<Marker>>,
    /// What packets use, each with the position after which it can go.
    retained: VecDeque<(u64, Arc<dyn Send + Sync>)>,
    wake: Option<Arc<Wake>>,
    /// The scope of the next kernel's acquire. The host or another queue may have written what it
    /// reads, if anything has synchronised since the last kernel (M8).
    acquire: Scope,
    usual_acquire: Scope,
    /// The packets that shared a doorbell with an earlier one.
    unrung: u64,
}

impl Ring {
    pub(super) fn new(device: &Device, hardware: Arc<AqlQueue>) -> Result<Self> {
        let kind = Placement::UncachedHost.executable();

        Ok(Self {
            hardware,
            port: None,
            arguments: Buffer::new(device.gpu()?, kind, ARGUMENT_BYTES as usize)?,
            head: Cursor::default(),
            limit: Cursor::default(),
            marked: Cursor::default(),
            completed: Cursor::default(),
            markers: VecDeque::with_capacity(2 * CHUNKS as usize),
            spare: Vec::with_capacity(SPARE_MARKERS),
            retained: VecDeque::new(),
            wake: device.system()?.create_wake()?,
            acquire: Scope::System,
            usual_acquire: device.generation().kernel_acquire,
            unrung: 0,
        })
    }

    pub(super) fn hardware(&self) -> &AqlQueue {
        &self.hardware
    }

    pub fn port(&self) -> Option<&Port> {
        self.port.as_ref()
    }

    /// Tells it from every other queue's: the address of the queue's descriptor.
    pub fn id(&self) -> GpuAddress {
        self.hardware.descriptor()
    }

    /// The position after the last packet.
    #[inline(always)]
    pub fn position(&self) -> u64 {
        self.head.packet
    }

    /// The position up to which packets are known to be complete.
    pub fn completed(&self) -> u64 {
        self.completed.packet
    }

    #[inline(always)]
    fn after(&self, need: Need) -> Cursor {
        Cursor {
            packet: self.head.packet + u64::from(need.packets),
            byte: self.head.byte + u64::from(need.bytes),
        }
    }

    /// Whether the work can be written now. If not, call [`prepare`](Self::prepare).
    #[inline(always)]
    pub fn has_room(&self, need: Need) -> bool {
        let end = self.after(need);
        end.packet <= self.limit.packet
            && end.byte <= self.limit.byte
            && self.head.byte as u32 & need.mask == 0
    }

    /// Publishes the waits that come before a piece of work, and makes room for the work.
    pub fn prepare(
        &mut self,
        device: &Device,
        waits: &mut Vec<Arc<Marker>>,
        need: Need,
    ) -> Result<Option<Full>> {
        while !waits.is_empty() {
            if let Some(full) = self.make_room(device, Need::packets(1))? {
                return Ok(Some(full));
            }
            // SAFETY: the ring has room.
            unsafe { self.push_wait(waits) };
        }
        self.make_room(device, need)
    }

    /// Ends the chunk if the work would overrun it, and reuses what has completed.
    fn make_room(&mut self, device: &Device, need: Need) -> Result<Option<Full>> {
        if self.has_room(need) {
            return Ok(None);
        }
        let chunk_end = |marked: Cursor| Cursor {
            packet: marked.packet + PACKETS / CHUNKS,
            byte: marked.byte + ARGUMENT_BYTES / CHUNKS,
        };
        self.retire();
        // Arguments are aligned, and never wrap round the ring's end.
        let start = self.head.byte.next_multiple_of(u64::from(need.mask) + 1);
        let wraps = start % ARGUMENT_BYTES + u64::from(need.bytes) > ARGUMENT_BYTES;
        self.head.byte = if wraps { start.next_multiple_of(ARGUMENT_BYTES) } else { start };
        let lap_end = (self.head.byte + 1).next_multiple_of(ARGUMENT_BYTES);

        let (end, chunk) = (self.after(need), chunk_end(self.marked));
        if end.packet > chunk.packet || end.byte > chunk.byte {
            self.covering(device, self.head.packet)?;
        }

        let read = self.hardware.read_index();
        let chunk = chunk_end(self.marked);
        self.limit = Cursor {
            packet: chunk.packet.min(read.min(self.completed.packet) + USABLE_PACKETS),
            byte: chunk.byte.min(lap_end).min(self.completed.byte + ARGUMENT_BYTES),
        };
        if self.has_room(need) {
            return Ok(None);
        }
        Ok(Some(match self.markers.front() {
            Some((_, oldest)) => Full::Until(oldest.clone()),
            None => Full::UntilRead(self.after(need).packet.saturating_sub(USABLE_PACKETS)),
        }))
    }

    /// Where the arguments of work that has room go, for the CPU and for the GPU.
    #[inline(always)]
    pub fn arguments(&self) -> (NonNull<u8>, GpuAddress) {
        let offset = self.head.byte % ARGUMENT_BYTES;
        // SAFETY: the offset lies within the buffer.
        (unsafe { self.arguments.as_ptr().add(offset as usize) }, self.arguments.address() + offset)
    }

    /// The fences of the next kernel.
    #[inline(always)]
    pub fn kernel_fences(&mut self) -> Fences {
        Fences {
            acquire: core::mem::replace(&mut self.acquire, self.usual_acquire),
            ..Fences::AGENT
        }
    }

    /// Makes the next kernel see what was written outside the GPU's caches.
    pub fn acquire_from_system(&mut self) {
        self.acquire = Scope::System;
    }

    /// Publishes a packet whose [`arguments`](Self::arguments) have been written.
    ///
    /// # Safety
    ///
    /// As for [`push`](Self::push).
    pub unsafe fn push_with_arguments(
        &mut self,
        need: Need,
        packet: impl Into<Slot>,
        job: Option<Job>,
    ) {
        self.head.byte = self.after(need).byte;
        // SAFETY: passed on to the caller.
        unsafe { self.push_for(packet.into(), job) }
    }

    /// The same, for a steady launch.
    ///
    /// # Safety
    ///
    /// As for [`push`](Self::push), and the ring has no port.
    #[inline(always)]
    pub unsafe fn push_steady(&mut self, need: Need, packet: impl Into<Slot>) {
        self.head.byte = self.after(need).byte;
        // SAFETY: `&mut self` excludes other publishers, and the caller promises the rest.
        unsafe { self.hardware.publish(self.head.packet, packet.into()) };
        self.head.packet += 1;
    }

    /// Publishes a packet.
    ///
    /// # Safety
    ///
    /// The ring has room, and all that the packet names stays valid until it completes.
    #[inline(always)]
    unsafe fn push(&mut self, packet: impl Into<Slot>) {
        // SAFETY: passed on to the caller.
        unsafe { self.push_for(packet.into(), None) }
    }

    #[inline]
    unsafe fn push_for(&mut self, packet: Slot, job: Option<Job>) {
        // SAFETY: `&mut self` excludes other publishers, and the caller promises the rest.
        unsafe {
            match &self.port {
                None => self.hardware.publish(self.head.packet, packet),
                Some(port) => port.gate.push(port.queue, packet, &[], &|_| job),
            }
        }
        self.head.packet += 1;
    }

    /// Keeps something alive until all that has been published completes.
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
        let mut dependencies = [GpuAddress::NULL; 5];
        dependencies[0] = handle(&awaited);
        // SAFETY: the ring keeps both signals.
        unsafe { self.push(Barrier::and(fences, dependencies, handle(&completed))) };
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
            self.push_barrier(Fences { barrier: true, ..Fences::NONE }, Some(resume), None);
        }
    }

    /// A marker that is ready for [`push_marker`](Self::push_marker).
    pub fn prepare_marker(&mut self, device: &Device) -> Result<Arc<Marker>> {
        self.retire();
        while let Some(mut spare) = self.spare.pop() {
            if let Some(marker) = Arc::get_mut(&mut spare) {
                marker.signal.rearm();
                return Ok(spare);
            }
        }
        let signal = Signal::new(device, self.wake.as_ref())?;
        Ok(Arc::new(Marker { signal, queue: self.id(), end: AtomicU64::new(0) }))
    }

    /// Publishes a marker, which first waits for `after` if there is one.
    ///
    /// # Safety
    ///
    /// The ring has room.
    pub unsafe fn push_marker(&mut self, marker: &Arc<Marker>, after: Option<Arc<Signal>>) {
        let mut awaited = [GpuAddress::NULL; 5];
        awaited[0] = after.as_ref().map_or(GpuAddress::NULL, |signal| signal.handle());
        // SAFETY: the ring keeps both signals.
        unsafe { self.push(Barrier::and(Fences::SYSTEM, awaited, marker.signal.handle())) };
        if let Some(signal) = after {
            self.retain(signal);
        }
        self.marked = self.head;
        marker.end.store(self.head.packet, Relaxed);
        self.markers.push_back((self.head, marker.clone()));
        self.acquire_from_system();
    }

    /// Holds the queue for up to five of `markers`, and takes those out.
    ///
    /// # Safety
    ///
    /// The ring has room for a packet.
    unsafe fn push_wait(&mut self, markers: &mut Vec<Arc<Marker>>) {
        self.acquire_from_system();
        let mut awaited = heapless::Vec::<_, 5>::new();
        while !awaited.is_full()
            && let Some(marker) = markers.pop()
        {
            if marker.queue != self.id() && !marker.signal.is_done() {
                _ = awaited.push(marker);
            }
        }
        if !awaited.is_empty() {
            let handle = |index| {
                awaited
                    .get(index)
                    .map_or(GpuAddress::NULL, |marker: &Arc<Marker>| marker.signal.handle())
            };
            let fences = Fences { barrier: true, ..Fences::NONE };
            // SAFETY: the ring keeps the signals.
            unsafe {
                self.push(Barrier::and(fences, core::array::from_fn(handle), GpuAddress::NULL))
            };
            awaited.into_iter().for_each(|marker| self.retain(marker));
        }
    }

    /// A marker that completes once the packets before `position` have, or none if they have.
    pub fn covering(&mut self, device: &Device, position: u64) -> Result<Option<Arc<Marker>>> {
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
            if self.spare.len() < SPARE_MARKERS {
                self.spare.push(marker);
            }
        }
        while self.retained.pop_front_if(|(end, _)| *end <= self.completed.packet).is_some() {}
    }
}
