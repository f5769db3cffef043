//! What the instructions that reach the device's memory share.

use std::sync::atomic::{Ordering, fence};

use super::bus::Addresses;
use super::{Core, Result, transfer};
use crate::instruction::{CachePolicy, VectorAccess};
use crate::lanes::{LANES, Row, lanes_where};
use crate::semantics::{CacheAction, Half, Transfer};
use crate::wave::active_halves;
use crate::{Access, CacheOp, Path};

#[inline(always)]
pub fn access_of(path: Path, transfer: Transfer, policy: CachePolicy) -> Access {
    let atomic = matches!(transfer, Transfer::Atomic(_));
    Access { path, scope: if atomic { policy.atomic_scope() } else { policy.scope() } }
}

impl Core<'_, '_> {
    pub(super) fn cache(&mut self, action: CacheAction, policy: CachePolicy) {
        // A kernel's fences must order its accesses through windows, too.
        fence(Ordering::SeqCst);
        match action {
            CacheAction::Fixed(op) => self.bus.memory.cache_op(op),
            CacheAction::Scoped { write_back, invalidate } => {
                let scope = policy.scope();
                if write_back {
                    self.bus.memory.cache_op(CacheOp::WriteBack(scope));
                }
                if invalidate {
                    self.bus.memory.cache_op(CacheOp::InvalidateVector(scope));
                }
            }
        }
    }

    /// Latches the data, runs `reach` and delivers the result, for each active half of the wave.
    #[inline(always)]
    pub(super) fn for_each_half(
        &mut self,
        access: &VectorAccess,
        reach: impl Fn(&mut Self, usize, u32, Access) -> Result,
    ) -> Result {
        let VectorAccess { transfer, dst, data, policy, .. } = *access;
        for (half, active) in active_halves(self.wave.exec()) {
            self.latch_data(transfer, half, [data, data + u16::from(transfer.dwords())]);
            reach(self, half, active, access_of(Path::Vector, transfer, policy))?;
            if let Some(dst) = dst {
                self.deliver(transfer, half, active, dst);
            }
        }
        Ok(())
    }

    /// Does a transfer a dword at a time, or a byte at a time if some lane's would straddle two.
    /// `locate` gives the address of a lane's piece from its offset and size, and whether it is in
    /// range. Offsets do not wrap from piece to piece: Tensile drops a lane by giving it -1.
    #[inline(always)]
    pub(super) fn reach_in_pieces(
        &mut self,
        transfer: Transfer,
        offsets: &Row,
        active: u32,
        access: Access,
        locate: impl Fn(usize, u32, u8) -> (u64, bool),
    ) -> Result {
        let size = match transfer.bytes().min(4) {
            _ if matches!(transfer, Transfer::Atomic(_)) => transfer.bytes(),
            size if active & lanes_where(|lane| offsets[lane] % 4 + u32::from(size) > 4) != 0 => 1,
            size => size,
        };
        let whole = size == transfer.bytes();
        let mut piece_data = None;
        let starts = std::iter::successors(Some(0), |start| Some(start + size));
        for start in starts.take_while(|&start| start < transfer.bytes()) {
            let (mut addresses, mut inside): (Addresses, u32) = ([0; LANES], 0);
            for lane in 0..LANES {
                let (address, in_range) =
                    locate(lane, offsets[lane].saturating_add(start.into()), size);
                addresses[lane] = address;
                inside |= u32::from(in_range) << lane;
            }
            let (row, shift) = (usize::from(start / 4), 8 * (start % 4));
            let data = if whole {
                &mut self.latches.data
            } else {
                let data: &mut transfer::Data = piece_data.get_or_insert_default();
                data[0].update(|lane, _| self.latches.data[row][lane] >> shift);
                data
            };
            self.bus.access(transfer.piece(size), &addresses, active & inside, access, data)?;
            transfer::zero_lanes(data, active & !inside);
            if let (Some(data), Transfer::Load { .. }) = (&mut piece_data, transfer) {
                data[0].update(|_, value| value << shift);
                self.latches.data[row].merge(&data[0], active, u32::MAX << shift);
            }
        }
        Ok(())
    }
}

impl Transfer {
    /// The same kind of transfer, of `bytes` bytes. An atomic is never split.
    pub(super) fn piece(self, bytes: u8) -> Self {
        match self {
            Self::Load { .. } => Self::Load { bytes, signed: false, half: None },
            Self::Store { .. } => Self::Store { bytes, half: Half::Low },
            Self::Atomic(_) => self,
        }
    }
}
