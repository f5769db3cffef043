//! Scalar memory instructions.

use super::memory::access_of;
use super::{Core, Result};
use crate::Path;
use crate::instruction::Smem;
use crate::lanes::Row;
use crate::semantics::{SmemOp, Transfer};

impl Core<'_, '_> {
    /// But for the usual load, this is done as a vector access with a lane for each dword.
    pub(super) fn smem(&mut self, smem: &Smem) -> Result {
        let (transfer, through_buffer) = match smem.op {
            SmemOp::Transfer { transfer, through_buffer } => (transfer, through_buffer),
            SmemOp::ReadClock(clock) => {
                let now = self.bus.memory.clock(clock);
                self.write(smem.data, now, true);
                return Ok(());
            }
        };
        let (base, limit) = if through_buffer {
            let resource = self.resource(smem.base);
            (resource.base, resource.size())
        } else {
            (self.wave.sgpr_pair(smem.base), u64::MAX)
        };
        let offset = (self.read(smem.register_offset) & 0xffff_ffff)
            .wrapping_add_signed(smem.offset.unwrap_or(0).into());
        let size = transfer.bytes().min(4);
        let start = base.wrapping_add(offset) & !u64::from(size - 1);
        if let (Transfer::Load { bytes: 4.., .. }, false) = (transfer, through_buffer) {
            let dwords = &mut [0; 16][..transfer.dwords().into()];
            if self.bus.load_dwords(start, dwords) {
                for (index, &dword) in (0..).zip(&*dwords) {
                    self.write(smem.data.offset(index), dword.into(), false);
                }
                return Ok(());
            }
        }
        let (piece, lanes) = match transfer {
            Transfer::Atomic(_) => (transfer, 1),
            _ => (transfer.piece(size), usize::from(transfer.dwords())),
        };
        let addresses = std::array::from_fn(|lane| start.wrapping_add(4 * lane as u64));
        let inside = if through_buffer {
            (limit.saturating_sub(offset) / u64::from(size)).min(lanes as u64) as usize
        } else {
            lanes
        };
        // Where a dword is latched: an atomic keeps all its operands in one lane.
        let cell =
            |dword: u8| if lanes == 1 { (usize::from(dword), 0) } else { (0, usize::from(dword)) };
        self.latches.data[0] = Row::default();
        for dword in 0..transfer.operands() * transfer.dwords() {
            let (row, lane) = cell(dword);
            self.latches.data[row][lane] = self.read(smem.data.offset(dword.into())) as u32;
        }
        let access = access_of(Path::Scalar, transfer, smem.policy);
        self.bus.access(piece, &addresses, (1 << inside) - 1, access, &mut self.latches.data)?;
        if transfer.returns(smem.policy) {
            let signed = matches!(transfer, Transfer::Load { signed: true, .. });
            let unused = if signed { 32 - 8 * size } else { 0 };
            for dword in 0..transfer.dwords() {
                let (row, lane) = cell(dword);
                let value = (self.latches.data[row][lane] << unused) as i32 >> unused;
                self.write(smem.data.offset(dword.into()), value as u64, false);
            }
        }
        Ok(())
    }
}
