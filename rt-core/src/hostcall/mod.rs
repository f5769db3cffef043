//! Hostcalls: how a running kernel asks the host for something (H1 to H3).
//!
//! A wave pops a packet from the buffer's free stack, fills it in, pushes it on the ready stack,
//! raises the signal and spins until the host has answered. The layout is that of the device
//! library's `hostcall_impl.cl`.

pub(crate) mod buffered;
mod format;
mod heap;
mod messages;
mod output;

pub(crate) use output::Formats;

use crate::{Cause, Chore, Device, Result, shared_memory::SharedMemory, signal::SignalAt};
use amdgpu_pm4::{GpuAddress, queue::AmdSignal};
use core::{mem::offset_of, sync::atomic::Ordering::*};
use kfd::{Buffer, Mutex, Placement};
use messages::{Messages, Request};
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

const LANES: usize = 64;
const PAYLOAD_BYTES: usize = LANES * size_of::<Request>();
const SIGNAL: usize = 64;
const HEADERS: usize = SIGNAL + size_of::<AmdSignal>();
/// The bit of a header's control word that the wave spins on.
const READY: u32 = 1;

// The services (H4, H6).
const FUNCTION_CALL: u32 = 1;
const PRINTF: u32 = 2;
const DEVICE_MEMORY: u32 = 3;

/// One queue's hostcall buffer.
pub(crate) struct Hostcalls {
    buffer: Buffer,
    packets: usize,
    /// The offset of the first payload.
    payloads: usize,
    /// Also held by whoever is serving.
    messages: Mutex<Messages>,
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
        let messages = Mutex::new(device.runtime().host(), Messages::default());
        Ok(Self { buffer, packets, payloads, messages })
    }

    pub fn address(&self) -> GpuAddress {
        self.buffer.address()
    }

    /// Answers every call that is waiting, and says whether there was one (H3).
    pub fn serve(&self, device: &Device) -> core::result::Result<bool, Cause> {
        let ready = self.buffer.u64_at(offset_of!(Control, ready_stack));
        if ready.load(Relaxed) == 0 {
            return Ok(false);
        }
        let mut messages = self.messages.lock();
        let mut link = ready.swap(0, Acquire);
        // A kernel can overwrite the buffer, so its links are not trusted to stay inside, or to end.
        for _ in 0..self.packets {
            let index = link as usize & (self.packets.next_power_of_two() - 1);
            if link == 0 || index >= self.packets {
                break;
            }
            let header = HEADERS + index * size_of::<Header>();
            // Once the packet is answered, the wave puts it on the other stack.
            link = self.buffer.u64_at(header + offset_of!(Header, next)).load(Relaxed);
            let lanes = self.buffer.u64_at(header + offset_of!(Header, active_lanes)).load(Relaxed);
            let service = self.buffer.u32_at(header + offset_of!(Header, service)).load(Relaxed);
            for lane in (0..LANES).filter(|lane| lanes >> lane & 1 != 0) {
                let start = self.payloads + index * PAYLOAD_BYTES + lane * size_of::<Request>();
                let word = |nth: usize| self.buffer.u64_at(start + 8 * nth);
                let request = core::array::from_fn(|nth| word(nth).load(Relaxed));
                let reply = answer(device, &mut messages, service, request)
                    .ok_or(Cause::Hostcall(service))?;
                reply
                    .into_iter()
                    .enumerate()
                    .for_each(|(nth, value)| word(nth).store(value, Relaxed));
            }
            self.buffer.u32_at(header + offset_of!(Header, control)).fetch_and(!READY, Release);
        }
        if link == 0 { Ok(true) } else { Err(Cause::MemoryViolation) }
    }
}

/// None if the request makes no sense (clr: devhostcall.cpp).
fn answer(
    device: &Device,
    messages: &mut Messages,
    service: u32,
    request: Request,
) -> Option<[u64; 2]> {
    match service {
        FUNCTION_CALL => {
            let function = core::ptr::with_exposed_provenance::<()>(request[0] as usize);
            let mut reply = [0; 2];
            // SAFETY: whoever launched the kernel vouches for the function that it names.
            unsafe {
                let function: Option<unsafe extern "C" fn(*mut u64, *const u64)> =
                    core::mem::transmute(function);
                function?(reply.as_mut_ptr(), request[1..].as_ptr());
            }
            Some(reply)
        }
        PRINTF => messages.receive(request, |call| device.runtime().printf(call)),
        DEVICE_MEMORY => heap::answer(device, request[0], request[1]).map(|address| [address, 0]),
        _ => None,
    }
}
