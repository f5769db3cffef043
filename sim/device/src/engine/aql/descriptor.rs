//! The `amd_queue_t`, through which the runtime describes a queue and answers its firmware.

use super::ring::capacity;
use crate::Rule;
use crate::driver::{LDS_APERTURE, SCRATCH_APERTURE};
use crate::engine::{Port, Step, blame, hang};
use amdgpu_pm4::aql::{Header, PACKET_BYTES, PacketType};
use amdgpu_pm4::queue::AmdQueue;
use sim_isa::AccessKind;
use std::mem::offset_of;
use zerocopy::IntoBytes;

const READ_INDEX: u64 = offset_of!(AmdQueue, read_dispatch_id) as u64;

pub(super) fn descriptor_address(port: &Port) -> u64 {
    port.ring.read_pointer.wrapping_sub(READ_INDEX)
}

pub(super) fn descriptor(port: &mut Port) -> Step<AmdQueue> {
    port.bus.get(descriptor_address(port)).map_err(blame(Rule::Q11, "the amd_queue_t"))
}

/// Checks what the runtime must fill in before it creates a queue (Q11, Q12, S7).
pub(super) fn check_new_queue(port: &mut Port, queue: &AmdQueue) -> Step {
    let (chip, ring) = (port.chip, port.ring);
    let write_index = offset_of!(AmdQueue, write_dispatch_id) as u64;
    let wrong = [
        ("its address", descriptor_address(port) % 64, 0),
        (
            "write_dispatch_id's offset",
            ring.write_pointer.wrapping_sub(descriptor_address(port)),
            write_index,
        ),
        (
            "the read index's offset",
            queue.read_dispatch_id_field_base_byte_offset.into(),
            READ_INDEX,
        ),
        ("base_address", queue.hsa_queue.base_address.get(), ring.base),
        ("size", queue.hsa_queue.size.into(), capacity(port)),
        ("the LDS aperture", queue.group_segment_aperture_base_hi.into(), LDS_APERTURE >> 32),
        (
            "the scratch aperture",
            queue.private_segment_aperture_base_hi.into(),
            SCRATCH_APERTURE >> 32,
        ),
        ("max_cu_id", queue.max_cu_id.into(), (chip.cus - 1).into()),
        (
            "max_wave_id",
            queue.max_wave_id.into(),
            (chip.simds_per_cu * chip.waves_per_simd - 1).into(),
        ),
        ("PTR64", (queue.queue_properties & AmdQueue::PROPERTY_IS_PTR64 != 0).into(), 1),
    ];
    for (field, found, expected) in wrong.into_iter().filter(|(_, found, wanted)| found != wanted) {
        port.imprudent(
            Rule::Q11,
            format!("in amd_queue_t, {field} is {found:#x}, not {expected:#x}"),
        );
    }
    if queue.caps != 0 {
        port.imprudent(Rule::S7, "amd_queue_t's caps ask for the larger struct");
    }
    let mut slots = vec![[0u16; PACKET_BYTES / 2]; capacity(port) as usize];
    let fetched = port.bus.read(ring.base, slots.as_mut_bytes(), AccessKind::Fetch);
    fetched.map_err(blame(Rule::Q2, "the ring"))?;
    let is_stray = |slot: &[u16; _]| Header(slot[0]).packet_type() != Ok(PacketType::Invalid);
    if let Some(index) = slots.iter().position(is_stray) {
        port.imprudent(Rule::Q12, format!("slot {index} of a new ring is not INVALID"));
    }
    Ok(())
}

pub(super) fn call_runtime(port: &mut Port, code: i64) -> Step {
    let signal = descriptor(port)?.queue_inactive_signal;
    if signal.is_null() {
        return hang(Rule::S5, "the kernel needs scratch, and the queue has no inactive signal");
    }
    port.raise_signal(signal.get(), code)
}

/// The queue's fields, once the runtime has stored 0 to the inactive signal.
pub(super) fn scratch_answer(port: &mut Port) -> Step<Option<AmdQueue>> {
    let signal = descriptor(port)?.queue_inactive_signal;
    (port.signal_value(signal.get())? == 0).then(|| descriptor(port)).transpose()
}
