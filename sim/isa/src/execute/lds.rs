//! The local data share. As in hardware, a lane that is out of range reads zero and writes nothing.

use super::transfer::{self, Data, Port};
use super::{Core, Result, violation};
use crate::instruction::Lds;
use crate::lanes::{LANES, Row, lanes_where, vectorised_into};
use crate::semantics::{LdsOp, Transfer};
use crate::wave::active_halves;

/// Only for lanes whose bytes are within the LDS.
struct LdsPort<'a> {
    lds: &'a mut [u8],
    addresses: &'a Row,
}

impl Port for LdsPort<'_> {
    #[inline(always)]
    fn load<const N: usize>(&mut self, lane: usize) -> [u8; N] {
        let start = self.addresses[lane] as usize;
        // SAFETY: the lane's bytes are within the LDS.
        unsafe { self.lds.as_ptr().add(start).cast::<[u8; N]>().read() }
    }

    #[inline(always)]
    fn store<const N: usize>(&mut self, lane: usize, bytes: [u8; N]) {
        let start = self.addresses[lane] as usize;
        // SAFETY: as above.
        unsafe { self.lds.as_mut_ptr().add(start).cast::<[u8; N]>().write(bytes) }
    }
}

#[inline(always)]
pub fn access(
    lds: &mut [u8],
    transfer: Transfer,
    addresses: &Row,
    active: u32,
    data: &mut Data,
) -> Result {
    let (bytes, store) = (transfer.bytes(), transfer.operands() > 0);
    let is_atomic = matches!(transfer, Transfer::Atomic(_));
    vectorised_into(
        data,
        #[inline(always)]
        |data| {
            let starts = (lds.len() as u32 + 1).saturating_sub(bytes.into());
            let inside = active & lanes_where(|lane| addresses[lane] < starts);
            if is_atomic {
                atomics(lds, transfer, addresses, inside, data)?;
            } else {
                transfer::copy(&mut LdsPort { lds, addresses }, store, bytes, inside, data);
            }
            transfer::zero_lanes(data, active & !inside);
            Ok(())
        },
    )
}

/// Loads `N` dwords in every lane, straight into the first of `registers`.
#[inline(never)]
fn load_whole<const N: usize>(lds: &[u8], addresses: &Row, offset: u32, registers: &mut [Row]) {
    let registers: &mut [Row; N] = registers.first_chunk_mut().expect("the block was checked");
    for lane in 0..LANES {
        let start = addresses[lane].wrapping_add(offset) as usize;
        let bytes = lds.get(start..start + 4 * N).unwrap_or(&[0; 16][..4 * N]);
        for (register, dword) in registers.iter_mut().zip(bytes.as_chunks().0) {
            register[lane] = u32::from_le_bytes(*dword);
        }
    }
}

fn atomics(
    lds: &mut [u8],
    transfer: Transfer,
    addresses: &Row,
    active: u32,
    data: &mut Data,
) -> Result {
    let bytes = usize::from(transfer.bytes());
    transfer::each_atomic(transfer, active, data, |lane, update| {
        let start = addresses[lane] as usize;
        if !start.is_multiple_of(bytes) {
            return Err(violation(start as u64, "an LDS atomic is misaligned"));
        }
        let (cell, mut old) = (&mut lds[start..start + bytes], [0; 8]);
        old[..bytes].copy_from_slice(cell);
        let old = u64::from_le_bytes(old);
        cell.copy_from_slice(&update(old).to_le_bytes()[..bytes]);
        Ok(old)
    })
}

impl Core<'_, '_> {
    #[inline(always)]
    pub(super) fn lds(&mut self, lds: &Lds) -> Result {
        let offset = u32::from(lds.offset);
        let (transfer, returns, offsets) = match lds.op {
            LdsOp::Single { transfer, returns } => (transfer, returns, &[offset][..]),
            LdsOp::Double { transfer, returns, stride } => {
                (transfer, returns, &[offset % 256 * stride, offset / 256 * stride][..])
            }
            LdsOp::ByLane(transfer) => {
                (transfer, transfer.operands() == 0, &[offset + self.m0() % 0x10000][..])
            }
            LdsOp::Count { up } => return self.count(lds, up),
            _ => {
                self.crossbar(lds);
                return Ok(());
            }
        };
        for (half, active) in active_halves(self.wave.exec()) {
            let base = match lds.op {
                LdsOp::ByLane(_) => Row(std::array::from_fn(|lane| 4 * (32 * half + lane) as u32)),
                _ => *self.wave.vgprs.row(half, lds.address),
            };
            for (nth, &offset) in offsets.iter().enumerate() {
                let dst = lds.dst + nth as u16 * u16::from(transfer.dwords());
                if let (Transfer::Load { bytes: bytes @ 4.., .. }, u32::MAX) = (transfer, active) {
                    let load = match bytes {
                        4 => load_whole::<1>,
                        8 => load_whole::<2>,
                        12 => load_whole::<3>,
                        _ => load_whole::<4>,
                    };
                    load(self.lds, &base, offset, self.wave.vgprs.rows_from(half, dst));
                    continue;
                }
                let mut addresses = base;
                addresses.update(|_, address| address.wrapping_add(offset));
                self.latch_data(transfer, half, [lds.data[nth], lds.data[1]]);
                access(self.lds, transfer, &addresses, active, &mut self.latches.data)?;
                if returns {
                    self.deliver(transfer, half, active, dst);
                }
            }
        }
        Ok(())
    }

    /// `ds_append` and `ds_consume`: every active lane gets the counter's old value.
    fn count(&mut self, lds: &Lds, up: bool) -> Result {
        let (address, exec) =
            (self.m0() as usize % 0x10000 + usize::from(lds.offset), self.wave.exec());
        let counter = self.lds.get_mut(address..).and_then(|rest| rest.first_chunk_mut());
        let counter =
            counter.ok_or_else(|| violation(address as u64, "the counter is outside LDS"))?;
        let old = u32::from_le_bytes(*counter);
        let change = if up { exec.count_ones() } else { exec.count_ones().wrapping_neg() };
        *counter = old.wrapping_add(change).to_le_bytes();
        for (half, active) in active_halves(exec) {
            self.wave.vgprs.row_mut(half, lds.dst).merge(&Row::splat(old), active, u32::MAX);
        }
        Ok(())
    }
}
