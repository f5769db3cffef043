//! The host's side of a compute queue: what has been written, and what is known to be complete.
//!
//! A position counts the packets before it. Every piece of work starts with the barrier bit, so only
//! packets within a graph's batch overlap. Launches carry no signal; a *marker*, a barrier packet with
//! one, shows that all before it is complete and visible to the whole system.

mod batch;
mod markers;
mod need;

pub(crate) use markers::Marker;
pub(crate) use need::{MAX_ARGUMENT_BYTES, Need};

use super::hardware::{AqlQueue, PACKETS};
use crate::{
    Device, Result,
    schedule::{Job, Port},
    wait::Wake,
};
use alloc::{collections::VecDeque, sync::Arc, vec::Vec};
use amdgpu_pm4::{
    GpuAddress,
    aql::{Barrier, Fences, Scope, Slot},
};
use core::ptr::NonNull;
use kfd::{Buffer, Placement};

/// The ring of kernel arguments, which small uploads and PM4 buffers borrow too.
const ARGUMENT_BYTES: u64 = 1 << 20;
/// Each ring gets a marker for every such part of it, so it can be reused while the rest runs.
const CHUNKS: u64 = 4;
/// One slot stays empty, as in AMD's runtime (Q13). Another is kept for a marker, so that marking a
/// queue never has to wait.
const USABLE_PACKETS: u64 = PACKETS - 2;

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
    /// Markers that are complete, oldest first. Events and other rings may still hold them.
    spare: VecDeque<Arc<Marker>>,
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
        // As in ROCr, the queue says where counting starts. Any start serves for the arguments.
        let first = hardware.write_index();
        let start = Cursor { packet: first, byte: first };
        Ok(Self {
            hardware,
            port: None,
            arguments: Buffer::new(device.gpu()?, kind, ARGUMENT_BYTES as usize)?,
            head: start,
            limit: Cursor::default(),
            marked: start,
            completed: start,
            markers: VecDeque::with_capacity(2 * CHUNKS as usize),
            spare: VecDeque::with_capacity(2 * CHUNKS as usize),
            retained: VecDeque::new(),
            wake: device.system()?.create_wake()?,
            acquire: Scope::System,
            usual_acquire: device.generation().kernel_acquire,
            unrung: first,
        })
    }

    pub(super) fn hardware(&self) -> &AqlQueue {
        &self.hardware
    }

    #[inline(always)]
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
            unsafe { self.push_waits(waits) };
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
        let index = self.head.packet;
        self.head = Cursor { packet: index + 1, ..self.after(need) };
        // SAFETY: `&mut self` excludes other publishers, and the caller promises the rest.
        unsafe { self.hardware.publish(index, packet.into()) };
    }

    /// Publishes a packet.
    ///
    /// # Safety
    ///
    /// The ring has room, and all that the packet names stays valid until it completes.
    #[inline(always)]
    unsafe fn push(&mut self, packet: impl Fn() -> Barrier) {
        // SAFETY: passed on to the caller.
        unsafe {
            // Each arm builds its own, so that the usual one's goes straight into the ring.
            match self.port {
                None => self.push_steady(Need::packets(1), packet()),
                Some(_) => self.push_for(packet().into(), None),
            }
        }
    }

    #[inline(never)]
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
}
