//! Flat, global and scratch instructions.

use super::{Core, Result, lds, violation};
use crate::Access;
use crate::arch::Generation;
use crate::instruction::{Flat, Segment};
use crate::lanes::{LANES, Row, lanes_in, lanes_where, vectorised};
use crate::operand::sgpr;
use crate::semantics::Transfer;

impl Core<'_, '_> {
    #[inline(always)]
    pub(super) fn flat(&mut self, flat: &Flat) -> Result {
        self.for_each_half(&flat.access, |core, half, active, access| {
            vectorised(
                #[inline(always)]
                || core.reach_flat(flat, half, active, access),
            )
        })
    }

    #[inline(always)]
    fn reach_flat(&mut self, flat: &Flat, half: usize, active: u32, access: Access) -> Result {
        let transfer = flat.access.transfer;
        let base = flat.scalar_address.map_or(0, |index| self.wave.sgpr_pair(index));
        let mut addresses = [base.wrapping_add_signed(flat.access.offset.into()); LANES];
        if let Some(register) = flat.vector_address {
            for dword in 0..1 + u16::from(flat.has_wide_address()) {
                let row = self.wave.vgprs.row(half, register + dword);
                for lane in 0..LANES {
                    addresses[lane] =
                        addresses[lane].wrapping_add(u64::from(row[lane]) << (32 * dword));
                }
            }
        }
        let within =
            |aperture: u64| active & lanes_where(|lane| addresses[lane] >> 32 == aperture >> 32);
        let (shared, private) = match flat.segment {
            Segment::Global => (0, 0),
            Segment::Scratch => (0, active),
            Segment::Flat => {
                (within(self.dispatch.apertures.shared), within(self.dispatch.apertures.private))
            }
        };
        if shared | private != 0 {
            let mut offsets = Row::default();
            offsets.update(|lane, _| addresses[lane] as u32);
            if shared != 0 {
                lds::access(self.lds, transfer, &offsets, shared, &mut self.latches.data)?;
            }
            if private != 0 {
                self.reach_scratch(transfer, &offsets, half, private, access)?;
            }
        }
        match active & !(shared | private) {
            0 => Ok(()),
            global => self.bus.access(transfer, &addresses, global, access, &mut self.latches.data),
        }
    }

    /// The lanes' private memories are interleaved a dword at a time.
    #[inline(never)]
    fn reach_scratch(
        &mut self,
        transfer: Transfer,
        offsets: &Row,
        half: usize,
        active: u32,
        access: Access,
    ) -> Result {
        vectorised(
            #[inline(always)]
            || {
                let lanes = self.wave.size.lanes() as u32;
                // Hardware would let the lane scribble on another wave's memory.
                let starts = (self.dispatch.scratch.wave_bytes / lanes + 1)
                    .saturating_sub(transfer.bytes().into());
                if let Some(lane) =
                    lanes_in(active & lanes_where(|lane| offsets[lane] >= starts)).next()
                {
                    return Err(violation(
                        offsets[lane].into(),
                        "the stack overflows the wave's scratch",
                    ));
                }
                let base = match self.dispatch.arch.generation() {
                    Generation::Gfx9 => self.wave.sgpr_pair(sgpr::FLAT_SCRATCH),
                    _ => self.wave.flat_scratch,
                };
                self.reach_in_pieces(
                    transfer,
                    offsets,
                    active,
                    access,
                    #[inline(always)]
                    |lane, offset, _| {
                        let within_wave = (offset & !3).wrapping_mul(lanes)
                            | (4 * (32 * half + lane)) as u32
                            | offset & 3;
                        (base.wrapping_add(within_wave.into()), true)
                    },
                )
            },
        )
    }
}
