//! Moves a half-wave's data between registers and any kind of memory.

use amdgpu_pm4::Family;

use super::Core;
use crate::lanes::{LANES, Row, lanes_in};
use crate::semantics::{Half, Transfer};

/// Up to 16 bytes a lane: what is to be stored, an atomic's operands, or what was loaded.
pub type Data = [Row; 4];

/// Memory in which every active lane's address has been checked.
pub trait Port {
    fn load<const N: usize>(&mut self, lane: usize) -> [u8; N];
    fn store<const N: usize>(&mut self, lane: usize, bytes: [u8; N]);
}

/// Loads or stores `bytes` bytes for each active lane. Narrow loads are zero-extended.
#[inline(always)]
pub fn copy(port: &mut impl Port, store: bool, bytes: u8, active: u32, data: &mut Data) {
    match bytes {
        1 => copy_sized::<1>(port, store, active, data),
        2 => copy_sized::<2>(port, store, active, data),
        4 => copy_sized::<4>(port, store, active, data),
        8 => copy_sized::<8>(port, store, active, data),
        12 => copy_sized::<12>(port, store, active, data),
        16 => copy_sized::<16>(port, store, active, data),
        // Rounding it up would reach past what was checked.
        _ => unreachable!("no lane moves {bytes} bytes"),
    }
}

#[inline(always)]
fn copy_sized<const N: usize>(port: &mut impl Port, store: bool, active: u32, data: &mut Data) {
    if store {
        for lane in lanes_in(active) {
            let mut bytes = [0; N];
            for (chunk, row) in bytes.chunks_mut(4).zip(&*data) {
                chunk.copy_from_slice(&row[lane].to_le_bytes()[..chunk.len()]);
            }
            port.store(lane, bytes);
        }
        return;
    }
    if active == u32::MAX {
        for lane in 0..LANES {
            unpack(port.load::<N>(lane), lane, data);
        }
    } else {
        for lane in lanes_in(active) {
            unpack(port.load::<N>(lane), lane, data);
        }
    }
}

#[inline(always)]
fn unpack<const N: usize>(bytes: [u8; N], lane: usize, data: &mut Data) {
    for (chunk, row) in bytes.chunks(4).zip(data) {
        let mut dword = [0; 4];
        dword[..chunk.len()].copy_from_slice(chunk);
        row[lane] = u32::from_le_bytes(dword);
    }
}

/// Runs an atomic for each active lane in turn. `apply` changes the lane's memory with the function
/// that it is given, and returns the old value.
pub fn each_atomic<E>(
    transfer: Transfer,
    active: u32,
    data: &mut Data,
    mut apply: impl FnMut(usize, &dyn Fn(u64) -> u64) -> Result<u64, E>,
) -> Result<(), E> {
    let Transfer::Atomic(atomic) = transfer else { return Ok(()) };
    let wide = transfer.dwords() == 2;
    for lane in lanes_in(active) {
        let dword = |index: usize| u64::from(data[index][lane]);
        let [a, b] =
            [0, 1].map(|n| if wide { dword(2 * n + 1) << 32 | dword(2 * n) } else { dword(n) });
        let width_mask = if wide { u64::MAX } else { u32::MAX.into() };
        let old = apply(lane, &|old| (atomic.update)(old, a, b) & width_mask)?;
        (data[0][lane], data[1][lane]) = (old as u32, (old >> 32) as u32);
    }
    Ok(())
}

/// What a lane reads when its address is out of range.
#[inline(always)]
pub fn zero_lanes(data: &mut Data, lanes: u32) {
    if lanes != 0 {
        data.iter_mut().for_each(|row| row.merge(&Row::default(), lanes, u32::MAX));
    }
}

impl Core<'_, '_> {
    /// Latches the data operands, which start at these registers.
    #[inline(always)]
    pub(super) fn latch_data(&mut self, transfer: Transfer, half: usize, registers: [u16; 2]) {
        let dwords = usize::from(transfer.dwords());
        for (operand, &first) in registers[..transfer.operands().into()].iter().enumerate() {
            for dword in 0..dwords {
                self.latches.data[operand * dwords + dword] =
                    *self.wave.vgprs.row(half, first + dword as u16);
            }
        }
        if let Transfer::Store { half: Half::High, .. } = transfer {
            self.latches.data[0].update(|_, value| value >> 16);
        }
    }

    /// Writes the latched result to the registers from `dst`.
    #[inline(always)]
    pub(super) fn deliver(&mut self, transfer: Transfer, half: usize, active: u32, dst: u16) {
        let data = &mut self.latches.data;
        let mut written = u32::MAX;
        if let Transfer::Load { bytes: bytes @ (1 | 2), signed, half } = transfer {
            let unused = if signed { 32 - 8 * bytes } else { 0 };
            let shift = if half == Some(Half::High) { 16 } else { 0 };
            data[0].update(|_, value| (((value << unused) as i32 >> unused) as u32) << shift);
            if half.is_some() {
                data[0].update(|_, value| value & 0xffff << shift);
                // Registers with ECC, as on every gfx9 here, get zero in their other half.
                if self.dispatch.arch.family() != Family::Gfx9 {
                    written = 0xffff << shift;
                }
            }
        }
        for (register, row) in (dst..).zip(&data[..transfer.dwords().into()]) {
            self.wave.vgprs.row_mut(half, register).merge(row, active, written);
        }
    }
}
