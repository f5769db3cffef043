//! Scalar memory instructions.

use super::memory::access_of;
use super::{Core, Result};
use crate::Path;
use crate::instruction::Smem;
use crate::lanes::Row;
use crate::operand::Operand;
use crate::semantics::{SmemOp, Transfer};
use crate::wiring::Uniform;

/// A load of whole dwords from an address, as every kernel begins with.
pub struct ScalarLoad {
    smem: Smem,
    register_offset: Uniform,
    first: u8,
    dwords: u8,
}

impl ScalarLoad {
    pub fn new(smem: Smem) -> Option<Self> {
        use Transfer::Load;
        let (SmemOp::Transfer { transfer, through_buffer: false }, Operand::Sgpr(first)) =
            (smem.op, smem.data)
        else {
            return None;
        };
        let register_offset = Uniform::of(smem.register_offset, false)?;
        let dwords = transfer.dwords();
        matches!(transfer, Load { bytes: 4.., .. }).then_some(Self {
            smem,
            register_offset,
            first,
            dwords,
        })
    }
}

impl Core<'_, '_> {
    #[inline(always)]
    pub(super) fn scalar_load(&mut self, load: &ScalarLoad) -> Result {
        let base = self.wave.sgpr_pair(load.smem.base);
        let address = (base.wrapping_add(load.register_offset.value(self.wave)))
            .wrapping_add_signed(load.smem.offset.unwrap_or(0).into());
        let Some(dwords) = self.bus.dwords(address & !3, load.dwords) else {
            return self.smem(&load.smem);
        };
        for (index, dword) in (0..).zip(dwords) {
            self.wave.set_sgpr(load.first.wrapping_add(index), dword);
        }
        Ok(())
    }

    /// This is done as a vector access with a lane for each dword.
    #[inline(never)]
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
