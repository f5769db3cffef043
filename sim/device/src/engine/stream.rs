//! Reading packets of varying length from a ring and its indirect buffers, for PM4 and SDMA.

use super::{Port, Step, blame, hang};
use crate::Rule;
use amdgpu_pm4::DecodeError;
use sim_isa::AccessKind;
use std::ops::Range;
use zerocopy::IntoBytes;

/// What a queue's pointers and doorbell count (Q10).
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unit {
    /// PM4's. Its read pointer has 32 bits, and wraps with the ring.
    Dwords,
    /// SDMA's.
    Bytes,
}

/// The part of a ring that has been submitted and not consumed.
pub(super) struct RingStream {
    unit: Unit,
    /// In bytes, which never wrap.
    pending: Range<u64>,
    told: u64,
}

impl RingStream {
    pub fn new(unit: Unit) -> Self {
        Self { unit, pending: 0..0, told: 0 }
    }

    pub fn start_at(&mut self, position: u64) {
        self.told = if self.unit == Unit::Dwords { 4 * position } else { position };
        self.pending = self.told..self.told;
    }

    pub fn map(&mut self, port: &mut Port) -> Step {
        let write_pointer = port.write_pointer()?;
        self.submit(port, write_pointer)
    }

    pub fn ring_doorbell(&mut self, port: &mut Port, value: u64) -> Step {
        let write_pointer = port.write_pointer()?;
        if write_pointer < value {
            let why = format!("the doorbell says {value} while wptr is still {write_pointer}");
            port.imprudent(Rule::Q3, why);
        }
        // Mapping a queue reads wptr, which may be ahead of a doorbell that was waiting.
        self.submit(port, value.max(write_pointer.min(self.in_units(self.pending.end))))
    }

    fn in_units(&self, bytes: u64) -> u64 {
        if self.unit == Unit::Dwords { bytes / 4 } else { bytes }
    }

    fn submit(&mut self, port: &mut Port, value: u64) -> Step {
        let end = if self.unit == Unit::Dwords { value.saturating_mul(4) } else { value };
        let (read, size) = (self.pending.start, port.ring.bytes);
        if end < self.pending.end || end - read > size || !end.is_multiple_of(4) {
            let read = self.in_units(read);
            return hang(Rule::Q10, format!("wptr {value} makes no sense after rptr {read}"));
        }
        if end - read == size && self.unit == Unit::Bytes {
            port.imprudent(Rule::Q17, "the ring is completely full");
        }
        self.pending.end = end;
        Ok(())
    }

    pub fn tell_read_pointer(&mut self, port: &mut Port) -> Step {
        let (read, address) = (self.pending.start, port.ring.read_pointer);
        match self.unit {
            _ if std::mem::replace(&mut self.told, read) == read => Ok(()),
            Unit::Dwords => port.bus.put(address, &((read % port.ring.bytes / 4) as u32)),
            Unit::Bytes => port.bus.put(address, &read),
        }
        .map_err(blame(Rule::Q1, "the read pointer"))
    }
}

/// The indirect buffers being read, innermost last.
#[derive(Default)]
pub(super) struct Calls(Vec<Range<u64>>);

impl Calls {
    pub fn depth(&self) -> usize {
        self.0.len()
    }

    pub fn call(&mut self, address: u64, dwords: u32) {
        self.0.push(address..address.saturating_add(4 * u64::from(dwords)));
    }

    pub fn leave(&mut self) {
        self.0.pop();
    }

    /// The words of the next packet, if there is one. `measure` decodes, or asks for more words.
    pub fn peek(
        &mut self,
        port: &mut Port,
        ring: Option<&RingStream>,
        measure: impl Fn(&[u32]) -> Result<usize, DecodeError>,
    ) -> Step<Option<Vec<u32>>> {
        while self.0.pop_if(|buffer| buffer.is_empty()).is_some() {}
        let size = port.ring.bytes;
        let (address, available, before_wrap) = match (self.0.last(), ring) {
            (Some(buffer), _) => (buffer.start, buffer.end - buffer.start, u64::MAX),
            (None, Some(RingStream { pending, .. })) if !pending.is_empty() => {
                let offset = pending.start % size;
                (port.ring.base + offset, pending.end - pending.start, size - offset)
            }
            _ => return Ok(None),
        };
        port.at.address = Some(address);
        let mut words = Vec::new();
        while let Err(DecodeError::Truncated { needed }) = measure(&words) {
            let bytes = 4 * needed as u64;
            if bytes > available {
                return hang(Rule::Q10, "the packet runs past wptr or the end of its buffer");
            } else if bytes > before_wrap && ring.is_some_and(|ring| ring.unit == Unit::Bytes) {
                return hang(Rule::Q17, "the packet crosses the end of the ring");
            }
            words.resize(needed, 0);
            let (head, tail) = words.as_mut_bytes().split_at_mut(bytes.min(before_wrap) as usize);
            let fault = blame(Rule::Q2, "a ring or indirect buffer");
            port.bus.read(address, head, AccessKind::Fetch).map_err(fault)?;
            port.bus.read(port.ring.base, tail, AccessKind::Fetch).map_err(fault)?;
        }
        Ok(Some(words))
    }

    /// Passes words of the buffer or ring that [`peek`](Self::peek) read.
    pub fn skip(&mut self, ring: Option<&mut RingStream>, dwords: usize) {
        if let Some(range) = self.0.last_mut().or(ring.map(|ring| &mut ring.pending)) {
            range.start = range.end.min(range.start + 4 * dwords as u64);
        }
    }
}
