//! Hostcalls: how a running kernel asks the host for something (H1 to H3).
//!
//! A wave pops a packet from the buffer's free stack, fills it in, pushes it on the ready stack,
//! raises the signal and spins until the host has answered. The layout is that of the device
//! library's `hostcall_impl.cl`.

use crate::{
    Cause, Chore, Device, MemoryKind, Result, shared_memory::SharedMemory, signal::SignalAt,
};
use amdgpu_pm4::{GpuAddress, queue::AmdSignal};
use core::{mem::offset_of, sync::atomic::Ordering::*};
use kfd::{Buffer, Placement};
use zerocopy::{Immutable, IntoBytes};

#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct Control {
    headers: GpuAddress,
    payloads: GpuAddress,
    signal: GpuAddress,
    /// A stack's links hold a packet's index under a tag, and zero ends it.
    free_stack: u64,
    ready_stack: u64,
    index_mask: u64,
}

#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    next: u64,
    active_lanes: u64,
    service: u32,
    control: u32,
}

/// Eight words for each of 64 lanes.
const PAYLOAD_BYTES: usize = 64 * 8 * 8;
const SIGNAL: usize = 64;
const HEADERS: usize = SIGNAL + size_of::<AmdSignal>();
/// The state of the device library's `malloc` (H6).
const HEAP_BYTES: usize = 128 << 10;

/// One queue's hostcall buffer.
pub(crate) struct Hostcalls {
    buffer: Buffer,
    index_mask: u64,
}

impl Hostcalls {
    pub fn new(device: &Device) -> Result<Self> {
        device.runtime().require(Chore::Service)?;
        // A wave never checks for an empty stack, so each that can be resident has a packet (H2).
        let packets = (device.node().simd_count * device.node().max_waves_per_simd).max(2) as usize;
        let index_mask = packets.next_power_of_two() as u64 - 1;
        let payloads = (HEADERS + packets * size_of::<Header>()).next_multiple_of(64);
        let mut buffer =
            device.allocate_buffer(Placement::Host.data(), payloads + packets * PAYLOAD_BYTES)?;

        let mut top = 0;
        for index in 0..packets {
            let header = Header { next: top, active_lanes: 0, service: 0, control: 0 };
            buffer.initialize(HEADERS + index * size_of::<Header>(), header);
            // Without a tag, a link to the first packet would be null.
            top = if index == 0 { index_mask + 1 } else { index as u64 };
        }
        buffer.initialize(SIGNAL, [0u8; size_of::<AmdSignal>()]);
        let signal = SignalAt(&buffer, SIGNAL);
        signal.reset(0, Some(&device.system()?.attention.event));
        let control = Control {
            headers: buffer.address() + HEADERS as u64,
            payloads: buffer.address() + payloads as u64,
            signal: signal.handle(),
            free_stack: top,
            ready_stack: 0,
            index_mask,
        };
        buffer.initialize(0, control);
        Ok(Self { buffer, index_mask })
    }

    pub fn address(&self) -> GpuAddress {
        self.buffer.address()
    }

    /// No service is provided, so a call fails the GPU rather than leave its wave spinning.
    pub fn serve(&self, _: &Device) -> core::result::Result<bool, Cause> {
        match self.buffer.u64_at(offset_of!(Control, ready_stack)).load(Acquire) {
            0 => Ok(false),
            link => {
                let header = HEADERS + (link & self.index_mask) as usize * size_of::<Header>();
                Err(Cause::Hostcall(
                    self.buffer.u32_at(header + offset_of!(Header, service)).load(Relaxed),
                ))
            }
        }
    }
}

impl Device {
    /// The zeroed memory in which the device library's `malloc` keeps its state (H6).
    pub(crate) fn heap(&self) -> Result<GpuAddress> {
        let make = || {
            let (heap, stream) = (self.allocate(MemoryKind::Device, 0, HEAP_BYTES)?, self.stream());
            // SAFETY: the memory is the device's, and nothing else has it.
            let zeroed =
                unsafe { stream.fill_raw(heap, 0u8, HEAP_BYTES) }.and(stream.synchronize());
            // SAFETY: as above.
            zeroed.map(|()| heap).inspect_err(|_| _ = unsafe { self.runtime().free(heap) })
        };
        self.activate()?.heap.get_or_make(make).copied()
    }
}
