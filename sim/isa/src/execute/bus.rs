//! Reaches the device's memory: straight through a window where there is one, else by asking.

use super::transfer::{self, Data, Port};
use super::{Result, violation};
use crate::lanes::{LANES, lanes_in, lanes_where, vectorised_into};
use crate::semantics::Transfer;
use crate::{Access, AccessKind, ErrorKind, Fault, FaultCause, Memory, Window};

pub type Addresses = [u64; LANES];

/// The device's memory for the length of one run, and the windows that it has opened.
pub struct Bus<'m> {
    pub memory: &'m mut dyn Memory,
    windows: [Option<Window>; 8],
    oldest: usize,
}

impl<'m> Bus<'m> {
    pub fn new(memory: &'m mut dyn Memory) -> Self {
        Self { memory, windows: [None; _], oldest: 0 }
    }

    #[inline(always)]
    fn window(&mut self, address: u64) -> Option<Window> {
        if let Some(window) = self.windows.iter().flatten().find(|w| w.allows(address, 1, false)) {
            return Some(*window);
        }
        let window = self.memory.window(address)?;
        self.windows[self.oldest] = Some(window);
        self.oldest = (self.oldest + 1) % self.windows.len();
        Some(window)
    }

    /// Loads `count` dwords from `address` on, if one window holds them all.
    #[inline(always)]
    pub fn dwords(&mut self, address: u64, count: u8) -> Option<impl Iterator<Item = u32>> {
        let host = self.window(address)?.locate(address, 4 * u64::from(count), false)?;
        // SAFETY: the window holds these bytes, for as long as the bus lasts.
        let load =
            move |index| unsafe { host.cast::<Unaligned<u32>>().add(index).read_volatile() }.0;
        Some((0..count.into()).map(load))
    }

    /// Does `transfer` for each active lane, with one lookup for all the lanes in a window.
    #[inline(never)]
    pub fn access(
        &mut self,
        transfer: Transfer,
        addresses: &Addresses,
        mut active: u32,
        access: Access,
        data: &mut Data,
    ) -> Result {
        let (bytes, store) = (transfer.bytes(), transfer.operands() > 0);
        if let Transfer::Atomic(_) = transfer {
            return self.atomics(transfer, addresses, active, access, data);
        }
        vectorised_into(
            data,
            #[inline(always)]
            |data| {
                while let Some(first) = lanes_in(active).next() {
                    let Some(window) = self.window(addresses[first]) else { break };
                    let inside = active
                        & lanes_where(|lane| window.allows(addresses[lane], bytes.into(), store));
                    if inside == 0 {
                        break;
                    }
                    transfer::copy(
                        &mut WindowPort { window, addresses },
                        store,
                        bytes,
                        inside,
                        data,
                    );
                    active &= !inside;
                }
            },
        );
        if active == 0 { Ok(()) } else { self.ask(store, bytes, addresses, active, access, data) }
    }

    /// The slow path. Each run of lanes with consecutive addresses is one request.
    fn ask(
        &mut self,
        store: bool,
        bytes: u8,
        addresses: &Addresses,
        active: u32,
        access: Access,
        data: &mut Data,
    ) -> Result {
        let (mut staged, size) = (StagingPort([0; _]), usize::from(bytes));
        if store {
            transfer::copy(&mut staged, true, bytes, active, data);
        }
        let mut lanes = lanes_in(active).peekable();
        while let Some(first) = lanes.next() {
            let mut last = first;
            let follows = |last: usize, lane: usize| {
                lane == last + 1 && addresses[lane] == addresses[last].wrapping_add(size as u64)
            };
            while let Some(lane) = lanes.next_if(|&lane| follows(last, lane)) {
                last = lane;
            }
            let run = &mut staged.0[first * size..(last + 1) * size];
            if self.request(store, addresses[first], run, access).is_err() {
                // Find the lane at fault.
                for (&address, bytes) in addresses[first..].iter().zip(run.chunks_mut(size)) {
                    self.request(store, address, bytes, access)?;
                }
            }
        }
        if !store {
            transfer::copy(&mut staged, false, bytes, active, data);
        }
        Ok(())
    }

    fn request(&mut self, store: bool, address: u64, bytes: &mut [u8], access: Access) -> Result {
        if store {
            self.memory.write(address, bytes, access).map_err(fault(address, AccessKind::Write))
        } else {
            self.memory.read(address, bytes, access).map_err(fault(address, AccessKind::Read))
        }
    }

    fn atomics(
        &mut self,
        transfer: Transfer,
        addresses: &Addresses,
        active: u32,
        access: Access,
        data: &mut Data,
    ) -> Result {
        let Transfer::Atomic(atomic) = transfer else { return Ok(()) };
        let bytes = u64::from(transfer.bytes());
        transfer::each_atomic(transfer, active, data, |lane, update| {
            let address = addresses[lane];
            if !address.is_multiple_of(bytes) {
                return Err(violation(address, "an atomic is misaligned"));
            }
            let Some(cell) = self.window(address).and_then(|w| w.locate(address, bytes, true))
            else {
                let result = self.memory.atomic(address, atomic.width, access, update);
                return result.map_err(fault(address, AccessKind::Atomic));
            };
            // SAFETY: the window holds these bytes, writable, and keeps their alignment.
            Ok(unsafe { atomic.width.update(cell, update) })
        })
    }
}

fn fault(address: u64, kind: AccessKind) -> impl Fn(FaultCause) -> ErrorKind {
    move |cause| ErrorKind::Fault(Fault { address, kind, cause })
}

/// Only for lanes whose bytes the window allows.
struct WindowPort<'a> {
    window: Window,
    addresses: &'a Addresses,
}

/// The CPU may be using the same memory, so each piece of up to eight bytes is one volatile access,
/// which it sees whole if it is aligned.
#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Unaligned<T>(T);

macro_rules! by_piece {
    ($length:expr, $piece:ident => $body:expr) => {
        match $length {
            1 => {
                type $piece = u8;
                $body
            }
            2 => {
                type $piece = u16;
                $body
            }
            4 => {
                type $piece = u32;
                $body
            }
            _ => {
                type $piece = u64;
                $body
            }
        }
    };
}

impl Port for WindowPort<'_> {
    #[inline(always)]
    fn load<const N: usize>(&mut self, lane: usize) -> [u8; N] {
        let (host, mut bytes) = (self.window.pointer(self.addresses[lane]), [0; N]);
        for (index, chunk) in bytes.chunks_mut(8).enumerate() {
            by_piece!(chunk.len(), Piece => {
                // SAFETY: the window holds the lane's N bytes, of which this piece is a part.
                let piece = unsafe { host.add(8 * index).cast::<Unaligned<Piece>>().read_volatile() };
                chunk.copy_from_slice(&{ piece.0 }.to_le_bytes());
            });
        }
        bytes
    }

    #[inline(always)]
    fn store<const N: usize>(&mut self, lane: usize, bytes: [u8; N]) {
        let host = self.window.pointer(self.addresses[lane]);
        for (index, chunk) in bytes.chunks(8).enumerate() {
            by_piece!(chunk.len(), Piece => {
                let piece = Piece::from_le_bytes(chunk.try_into().expect("the sizes match"));
                // SAFETY: the window holds the lane's N bytes, and is writable.
                unsafe { host.add(8 * index).cast::<Unaligned<Piece>>().write_volatile(Unaligned(piece)) };
            });
        }
    }
}

/// Every lane's bytes, end to end.
struct StagingPort([u8; 16 * LANES]);

impl Port for StagingPort {
    fn load<const N: usize>(&mut self, lane: usize) -> [u8; N] {
        self.0.as_chunks().0[lane]
    }

    fn store<const N: usize>(&mut self, lane: usize, bytes: [u8; N]) {
        self.0.as_chunks_mut().0[lane] = bytes;
    }
}
