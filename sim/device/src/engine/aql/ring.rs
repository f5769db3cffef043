//! Taking packets from an AQL ring, and giving their slots back in order.

use crate::Rule;
use crate::engine::{Port, Position, Progress, Step, blame};
use amdgpu_pm4::aql::{PACKET_BYTES, PacketType, Slot};
use sim_isa::AccessKind;
use std::collections::VecDeque;
use std::time::Duration;
use zerocopy::IntoBytes;

#[derive(Default)]
pub(super) struct Ring {
    /// The read index that the client has been told.
    pub read: u64,
    /// The packets from there on that have been fetched, and whether firmware is done with each.
    slots: VecDeque<(Slot, bool)>,
    /// The write index at the last doorbell.
    pub limit: u64,
    /// The next packet, if it was seen before its doorbell.
    early: Option<Slot>,
    /// When harsh mode will next tell the read index.
    read_due: Option<Duration>,
}

pub(super) enum Fetched {
    /// With its index.
    Packet(u64, Slot),
    Nothing(Progress),
}

impl Ring {
    /// A poller misses some values, so any ring means "read the write index again".
    pub fn ring_doorbell(&mut self, port: &mut Port, value: u64) -> Step {
        self.limit = port.write_pointer()?;
        if value >= self.limit {
            let why = format!("the doorbell names packet {value}, but wptr is {}", self.limit);
            port.imprudent(Rule::Q10, why);
        }
        Ok(())
    }

    pub fn fetch(&mut self, port: &mut Port) -> Step<Fetched> {
        let index = self.read + self.slots.len() as u64;
        port.at = Position { index: Some(index), ..Position::default() };
        if self.slots.len() as u64 == capacity(port) {
            return Ok(Fetched::Nothing(Progress::Blocked));
        } else if index >= self.limit {
            if port.harsh.is_on() && self.early.is_none() && index < port.write_pointer()? {
                self.early = read_slot(port, index)?;
            }
            return Ok(Fetched::Nothing(Progress::Idle));
        }
        let Some(slot) = read_slot(port, index)? else {
            return Ok(Fetched::Nothing(Progress::Blocked));
        };
        if self.early.take().is_some_and(|early| early != slot) {
            port.imprudent(Rule::Q12, "the packet changed after its header was made valid");
        }
        self.slots.push_back((slot, false));
        Ok(Fetched::Packet(index, slot))
    }

    pub fn finish_slot(&mut self, index: u64) {
        if let Some(slot) =
            index.checked_sub(self.read).and_then(|i| self.slots.get_mut(i as usize))
        {
            slot.1 = true;
        }
    }

    pub fn tell_read_index_lazily(&mut self, port: &mut Port) -> Step<Progress> {
        if !self.slots.front().is_some_and(|&(_, done)| done) {
            return Ok(Progress::Idle);
        }
        let now = port.clock.now();
        if now < *self.read_due.get_or_insert_with(|| now + port.harsh.delay()) {
            return Ok(Progress::Dawdling);
        }
        self.tell_read_index(port).map(|()| Progress::Worked)
    }

    /// Marks finished slots INVALID and gives them back.
    pub fn tell_read_index(&mut self, port: &mut Port) -> Step {
        let at = port.at;
        while let Some((slot, _)) = self.slots.pop_front_if(|(_, done)| *done) {
            port.at = Position { index: Some(self.read), ..Position::default() };
            if read_slot(port, self.read)? != Some(slot) {
                port.imprudent(Rule::Q13, "the slot was overwritten before rptr had passed it");
            }
            let emptied = port.bus.put(slot_address(port, self.read), &Slot::EMPTY.0[0]);
            emptied.map_err(blame(Rule::Q2, "the ring"))?;
            self.read += 1;
        }
        (self.read_due, port.at) = (None, at);
        port.bus.put(port.ring.read_pointer, &self.read).map_err(blame(Rule::Q1, "the read index"))
    }
}

pub(super) fn capacity(port: &Port) -> u64 {
    port.ring.bytes / PACKET_BYTES as u64
}

pub(super) fn slot_address(port: &Port, index: u64) -> u64 {
    port.ring.base + index % capacity(port) * PACKET_BYTES as u64
}

/// Reads a packet's header, and only then its body (Q12).
fn read_slot(port: &mut Port, index: u64) -> Step<Option<Slot>> {
    let (address, mut slot) = (slot_address(port, index), Slot::EMPTY);
    let mut read = |address, words: &mut [u32]| {
        let fetched = port.bus.read(address, words.as_mut_bytes(), AccessKind::Fetch);
        fetched.map_err(blame(Rule::Q2, "the ring"))
    };
    read(address, &mut slot.0[..1])?;
    if slot.header().packet_type() == Ok(PacketType::Invalid) {
        return Ok(None);
    }
    read(address + 4, &mut slot.0[1..]).map(|()| Some(slot))
}
