//! The copy that firmware keeps of an AQL queue's scratch fields (S3 to S6).

use super::Port;
use crate::{Record, Rule};
use amdgpu_pm4::queue::AmdQueue;
use amdgpu_pm4::scratch::{ScratchResource, TmpringSize};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct ScratchFields {
    pub tmpring: u32,
    pub descriptor: [u32; 4],
    pub base: u64,
    /// A wave's bytes, divided by 64.
    pub lane_bytes: u32,
}

impl ScratchFields {
    pub fn of(queue: &AmdQueue) -> Self {
        Self {
            tmpring: queue.compute_tmpring_size,
            descriptor: queue.scratch_resource_descriptor,
            base: queue.scratch_backing_memory_location.get(),
            lane_bytes: queue.scratch_wave64_lane_byte_size,
        }
    }

    pub fn holds(&self, wave_bytes: u64) -> bool {
        u64::from(self.lane_bytes) * 64 >= wave_bytes
    }

    pub fn ring(&self, port: &Port) -> TmpringSize {
        TmpringSize::decode(self.tmpring, port.chip.packets())
    }

    /// Takes a new copy, and checks that the fields agree with each other.
    pub fn reload(&mut self, port: &mut Port, queue: &AmdQueue) {
        *self = Self::of(queue);
        let Self { tmpring, descriptor, base, lane_bytes } = *self;
        if lane_bytes == 0 {
            return;
        }
        let (chip, ring, queue) = (port.chip, self.ring(port), port.ring.queue);
        port.journal.record(|| Record::Scratch { queue, tmpring, descriptor, base, lane_bytes });
        if ring.wave_bytes < u64::from(lane_bytes) * 64 {
            let why = format!("TMPRING {tmpring:#x} gives a wave under 64 × {lane_bytes} bytes");
            port.imprudent(Rule::S2, why);
        }
        let engines = chip.engines / chip.xccs;
        if chip.major() < 11 && !ring.waves.is_multiple_of(engines) {
            let why = format!("{} scratch waves do not divide among {engines} engines", ring.waves);
            port.imprudent(Rule::S3, why);
        }
        let resource = ScratchResource::decode(descriptor);
        let swizzle = if chip.major() < 11 { 1 << 31 } else { 1 << 30 };
        let waves_per_xcc = u64::from(ring.waves * chip.scratch_partitions() / chip.xccs);
        if resource.base.get() != base
            || descriptor[1] & 0xffff_0000 != swizzle
            || resource.bytes_per_xcc < (waves_per_xcc * ring.wave_bytes).min(u32::MAX.into())
            || descriptor[3] != chip.scratch_descriptor_word3
        {
            let why = format!("the descriptor {descriptor:x?} does not suit scratch at {base:#x}");
            port.imprudent(Rule::S4, why);
        }
    }
}
