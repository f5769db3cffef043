//! Publishing many packets with one doorbell.

use super::{CHUNKS, Need, PACKETS, Ring, USABLE_PACKETS};
use crate::schedule::{Job, Jobs};
use amdgpu_pm4::{
    GpuAddress,
    aql::{Barrier, Fences, Header, Scope, Slot},
};

const CHUNK_PACKETS: usize = (PACKETS / CHUNKS) as usize;

impl Need {
    /// For [`Ring::push_handover`].
    pub const HANDOVER: Self = Self::packets(2);

    /// For the next [piece](Ring::piece) of a batch that has `remaining` packets.
    pub fn piece(remaining: usize) -> Self {
        Self::packets(remaining.min(CHUNK_PACKETS) as u32)
    }
}

impl Ring {
    /// How many of `remaining` packets to publish now, given room for [`Need::piece`]: all if they
    /// fit, and otherwise a chunk, so that the ring can be refilled while the rest of it runs.
    pub fn piece(&self, remaining: usize) -> usize {
        let fits = || {
            let reusable = self.hardware.read_index().min(self.completed.packet);
            self.head.packet + remaining as u64 <= reusable + USABLE_PACKETS
        };
        if remaining <= CHUNK_PACKETS || fits() { remaining } else { CHUNK_PACKETS }
    }

    /// Publishes packets that may overlap each other. Another stream's may have come between two
    /// pieces, so the first is given the barrier bit and the acquire of any next kernel.
    ///
    /// # Safety
    ///
    /// There are at most as many as [`piece`](Self::piece) allows, and all that they name stays valid
    /// until they complete.
    #[inline(always)]
    pub unsafe fn push_piece(&mut self, packets: &[Slot], jobs: Jobs) {
        let Some((&first, rest)) = packets.split_first() else { return };
        let header = first.header();
        let (Ok(kind), Ok(own)) = (header.packet_type(), header.fences()) else {
            unreachable!("the runtime built the packet")
        };
        let acquire = own.acquire.max(self.kernel_fences().acquire);
        let header = Header::new(kind, Fences { barrier: true, acquire, ..own });
        // SAFETY: passed on to the caller.
        unsafe { self.push_together(first.with_header(header), rest, jobs) }
    }

    /// [`push_pause`](Self::push_pause), for a job that another queue runs between the two signals.
    ///
    /// # Safety
    ///
    /// The ring has room for two packets. `reached` lasts as long as the ring, and `resume` until the
    /// packets complete.
    pub unsafe fn push_handover(&mut self, reached: GpuAddress, resume: GpuAddress, job: Job) {
        let (start, wait) = (handover_start(reached), handover_wait(resume));
        self.acquire = Scope::System;
        // SAFETY: passed on to the caller.
        unsafe { self.push_together(start, &[wait], &|_| Some(job)) };
    }

    /// The same, for a steady replay.
    ///
    /// # Safety
    ///
    /// As for that, and the ring has no port.
    #[inline(always)]
    pub unsafe fn push_steady_handover(&mut self, reached: GpuAddress, resume: GpuAddress) {
        let index = self.head.packet;
        (self.head.packet, self.unrung, self.acquire) = (index + 2, self.unrung + 1, Scope::System);
        let hardware = &*self.hardware;
        // SAFETY: `&mut self` excludes other publishers, and the caller promises the rest.
        unsafe {
            hardware.write(index, handover_start(reached));
            hardware.publish(index + 1, handover_wait(resume));
        }
    }

    #[inline(always)]
    unsafe fn push_together(&mut self, first: Slot, rest: &[Slot], jobs: Jobs) {
        // SAFETY: `&mut self` excludes other publishers, and the caller promises the rest.
        unsafe {
            match &self.port {
                None => self.hardware.publish_all(self.head.packet, first, rest),
                Some(port) => port.gate.push(port.queue, first, rest, jobs),
            }
        }
        self.head.packet += 1 + rest.len() as u64;
        self.unrung += rest.len() as u64;
    }

    /// How often its doorbell has been rung, if no policy holds its packets.
    pub fn doorbells(&self) -> u64 {
        self.head.packet - self.unrung
    }
}

#[inline(always)]
fn handover_start(reached: GpuAddress) -> Slot {
    Barrier::marker(Fences::SYSTEM, reached).into()
}

#[inline(always)]
fn handover_wait(resume: GpuAddress) -> Slot {
    Barrier::after(Fences::ORDERED, resume, GpuAddress::NULL).into()
}
