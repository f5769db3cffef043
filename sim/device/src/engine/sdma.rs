//! The SDMA engine. It reaches memory behind the shaders' caches.

use super::stream::{Calls, RingStream, Unit};
use super::{Port, Progress, Step, blame, hang, unsupported};
use crate::{Defect, Record, Rule, memory::Buffer, timing};
use amdgpu_pm4::cache::CacheActions;
use amdgpu_pm4::sdma::*;
use kfd::uapi::KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC;
use sim_isa::AccessKind;
use zerocopy::IntoBytes;

/// What one step moves. Every packet costs at least a page of it.
const BYTES_PER_STEP: u64 = 1 << 20;
const LEAST_COST: u64 = 4 << 10;
const CHUNK: u64 = 128 << 10;

pub(crate) struct SdmaQueue {
    pub(super) stream: RingStream,
    calls: Calls,
    /// The bytes that the current packet has moved, or the times that it has polled.
    done: u64,
    order: Order,
    chunk: Vec<u8>,
}

/// What has happened since the last wait or signal (Q18, Q19).
#[derive(Default)]
struct Order {
    hdp_flushed: bool,
    invalidated: bool,
    transferred: bool,
    needs_write_back: bool,
}

impl Default for SdmaQueue {
    fn default() -> Self {
        let (calls, done, order, chunk) = Default::default();
        Self { stream: RingStream::new(Unit::Bytes), calls, done, order, chunk }
    }
}

impl SdmaQueue {
    pub(super) fn step(&mut self, port: &mut Port) -> Step<Progress> {
        let (family, mut spent, mut progress) = (port.chip.packets(), 0, Progress::Idle);
        while spent < BYTES_PER_STEP {
            let measure = |words: &[u32]| Packet::decode(words, family).map(|(_, dwords)| dwords);
            let Some(words) = self.calls.peek(port, Some(&self.stream), measure)? else { break };
            if port.is_busy() {
                progress = progress.max(Progress::Blocked);
                break;
            }
            let (packet, _) = Packet::decode(&words, family).or_else(unsupported)?;
            let before = self.done;
            let finished = self.execute(port, packet)?;
            spent += (self.done - before).max(LEAST_COST);
            if !finished && matches!(packet, Packet::Poll(_) | Packet::Atomic(_)) {
                progress = progress.max(Progress::Blocked);
                break;
            }
            progress = Progress::Worked;
            if finished {
                self.finish(port, packet, &words)?;
            }
        }
        self.stream.tell_read_pointer(port).map(|()| progress)
    }

    fn finish(&mut self, port: &mut Port, packet: Packet, words: &[u32]) -> Step {
        self.done = 0;
        self.calls.skip(Some(&mut self.stream), words.len());
        if let Packet::Indirect(Indirect { address, dwords }) = packet {
            if self.calls.depth() > 0 {
                return hang(Rule::Q17, "an SDMA indirect buffer calls another");
            }
            self.calls.call(address.get(), dwords);
        }
        if let Some(name) = name(&packet) {
            port.spend(timing::PACKET);
            port.journal.record(|| Record::Sdma {
                queue: port.ring.queue,
                name,
                words: words.to_vec(),
            });
        }
        Ok(())
    }

    /// Does some of a packet, and says whether that was the last of it.
    fn execute(&mut self, port: &mut Port, packet: Packet) -> Step<bool> {
        let fault = blame(Rule::M2, "an SDMA packet's address");
        match packet {
            Packet::Nop(_) | Packet::Indirect(_) => {}
            Packet::CopyLinear(copy) => return self.copy_linear(port, copy, &[]),
            Packet::CopyBroadcast(both) => {
                return self.copy_linear(port, both.copy, &[both.second_dst.get()]);
            }
            Packet::CopyRect(rect) => return self.copy_rect(port, rect),
            Packet::Fill(fill) => return self.fill(port, fill),
            Packet::Poll(poll) => return self.poll(port, poll),
            Packet::HdpFlush => (self.order.hdp_flushed, port.shaders.hdp_flushed) = (true, true),
            Packet::Gcr(_) if port.chip.is_cdna() => {
                return hang(Rule::Q18, "gfx9 has no GCR packet");
            }
            Packet::Gcr(gcr) => {
                let actions = CacheActions::from(gcr.control);
                self.order.invalidated |= actions.contains(CacheActions::INVALIDATE_L2);
                self.order.needs_write_back &= !actions.contains(CacheActions::WRITE_BACK_L2);
                port.act_on_caches(actions);
            }
            Packet::Write(Write { dst, data }) => {
                if self.order.transferred
                    && port.bus.buffer(dst.get()).is_some_and(Buffer::is_coherent)
                {
                    port.imprudent(
                        Rule::Q19,
                        format!("the WRITE to {dst} can pass the copy before it"),
                    );
                }
                port.bus.put_behind_caches(dst.get(), data.as_bytes()).map_err(fault)?;
            }
            Packet::Fence(Fence { address, value, mtype, .. }) => {
                if !port.chip.is_cdna() && mtype != Fence::MTYPE_UNCACHED {
                    port.imprudent(Rule::Q19, format!("the FENCE to {address} has mtype {mtype}"));
                }
                self.signal(port);
                port.bus.put(address.get(), &value).map_err(fault)?;
            }
            Packet::Atomic(Atomic { operation, repeat, address, value, compare }) => {
                self.signal(port);
                return Ok(port.atomic(operation, address.get(), value, compare)?.1 || !repeat);
            }
            Packet::Timestamp(Timestamp { address }) => {
                if !address.is_aligned(32) {
                    port.imprudent(
                        Rule::Q19,
                        format!("the timestamp at {address} is not 32-aligned"),
                    );
                }
                port.bus.put(address.get(), &port.ticks()).map_err(fault)?;
            }
            Packet::Trap(trap) => port.interrupt(trap.event_id),
        }
        Ok(true)
    }

    fn poll(&mut self, port: &mut Port, poll: Poll) -> Step<bool> {
        let value: u32 =
            port.bus.get(poll.address.get()).map_err(blame(Rule::M2, "an SDMA poll"))?;
        (self.order.invalidated, self.order.hdp_flushed) = (false, false);
        self.done += 1;
        if poll.compare.holds(value & poll.mask, poll.reference) {
            return Ok(true);
        }
        let gives_up = poll.retries != Poll::FOREVER && self.done > poll.retries.into();
        if gives_up {
            port.imprudent(Rule::Q19, format!("the poll of {} gave up", poll.address));
        }
        Ok(gives_up)
    }

    fn signal(&mut self, port: &mut Port) {
        if std::mem::take(&mut self.order).needs_write_back {
            port.imprudent(Rule::Q18, "no GCR writes back between a transfer and its signal");
        }
    }

    fn begin_transfer(&mut self, port: &mut Port, source: Option<u64>) {
        if self.done > 0 {
            return;
        }
        let has_gcr = !port.chip.is_cdna();
        if has_gcr && !self.order.invalidated {
            port.imprudent(Rule::Q18, "no GCR invalidates before the transfer");
        }
        let buffer = source.and_then(|source| port.bus.buffer(source));
        let through_bar =
            buffer.is_some_and(|b| b.is_vram() && b.has(KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC));
        if through_bar && !self.order.hdp_flushed && !port.bus.config.apu {
            port.imprudent(Rule::Q18, "no HDP flush comes before a copy from CPU-visible VRAM");
        }
        (self.order.transferred, self.order.needs_write_back) = (true, has_gcr);
    }

    /// The length as this engine reads it.
    fn length(&self, port: &mut Port, bytes: u32) -> u64 {
        let read = u64::from(bytes - 1) % (1 << port.chip.sdma_count_bits) + 1;
        if read != u64::from(bytes) && self.done == 0 {
            port.imprudent(Rule::Q17, format!("the engine reads a length of {bytes} as {read}"));
        }
        read
    }

    fn copy(&mut self, port: &mut Port, from: u64, to: &[u64], len: u64) -> Step {
        self.chunk.resize(len as usize, 0);
        let read = port.bus.uncached().read(from, &mut self.chunk, AccessKind::Read);
        read.map_err(blame(Rule::M2, "a copy's source"))?;
        self.chunk[0] ^= u8::from(port.has(Defect::CorruptCopies));
        self.done += len;
        port.spend(timing::of_transfer(len));
        let written = to.iter().try_for_each(|&to| port.bus.put_behind_caches(to, &self.chunk));
        written.map_err(blame(Rule::M2, "a copy's destination"))
    }

    fn copy_linear(&mut self, port: &mut Port, copy: CopyLinear, also: &[u64]) -> Step<bool> {
        self.begin_transfer(port, Some(copy.src.get()));
        let (total, done) = (self.length(port, copy.bytes), self.done);
        let to: Vec<_> =
            [copy.dst.get()].iter().chain(also).map(|to| to.wrapping_add(done)).collect();
        self.copy(port, copy.src.get().wrapping_add(done), &to, (total - done).min(CHUNK))?;
        Ok(self.done == total)
    }

    fn copy_rect(&mut self, port: &mut Port, rect: CopyRect) -> Step<bool> {
        self.begin_transfer(port, Some(rect.src.base.get()));
        let ([width, height, depth], shift) = (rect.extent.map(u64::from), rect.element_log2);
        if [rect.src, rect.dst].iter().any(|side| (side.base.get() | side.pitch << shift) % 4 != 0)
        {
            return hang(Rule::Q17, "a rectangle's base or pitch is not dword-aligned");
        }
        let (row_bytes, stop) = (width << shift, self.done + CHUNK);
        let total = row_bytes * height * depth;
        while self.done < total.min(stop) {
            let row = self.done / row_bytes;
            let start = |side: Surface| {
                let [x, y, z] = side.origin.map(u64::from);
                let elements =
                    x + (y + row % height) * side.pitch + (z + row / height) * side.slice_pitch;
                side.base.get().wrapping_add(elements << shift)
            };
            self.copy(port, start(rect.src), &[start(rect.dst)], row_bytes)?;
        }
        Ok(self.done == total)
    }

    fn fill(&mut self, port: &mut Port, fill: Fill) -> Step<bool> {
        self.begin_transfer(port, None);
        let total = self.length(port, fill.bytes);
        let len = (total - self.done).min(CHUNK) as usize;
        let pattern = if fill.dwords { fill.pattern } else { (fill.pattern & 0xff) * 0x0101_0101 };
        let words = vec![pattern; len.div_ceil(4)];
        let written = port
            .bus
            .put_behind_caches(fill.dst.get().wrapping_add(self.done), &words.as_bytes()[..len]);
        written.map_err(blame(Rule::M2, "a fill"))?;
        self.done += len as u64;
        port.spend(timing::of_transfer(len as u64));
        Ok(self.done == total)
    }
}

/// Padding has no name, and is not traced.
fn name(packet: &Packet) -> Option<&'static str> {
    Some(match packet {
        Packet::Nop(_) => return None,
        Packet::Atomic(_) => "ATOMIC",
        Packet::CopyBroadcast(_) => "COPY_BROADCAST",
        Packet::CopyLinear(_) => "COPY_LINEAR",
        Packet::CopyRect(_) => "COPY_RECT",
        Packet::Fence(_) => "FENCE",
        Packet::Fill(_) => "FILL",
        Packet::Gcr(_) => "GCR",
        Packet::HdpFlush => "HDP_FLUSH",
        Packet::Indirect(_) => "INDIRECT",
        Packet::Poll(_) => "POLL",
        Packet::Timestamp(_) => "TIMESTAMP",
        Packet::Trap(_) => "TRAP",
        Packet::Write(_) => "WRITE",
    })
}
