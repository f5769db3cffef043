//! Flat, global and scratch instructions.

use amdgpu_pm4::Family;

use super::bus::Addresses;
use super::{Core, Result, lds, violation};
use crate::instruction::{Flat, Segment};
use crate::lanes::{Row, each_lane, lanes_in, lanes_where, vectorised};
use crate::operand::sgpr;
use crate::semantics::Transfer;
use crate::wiring::Slot;
use crate::{Access, Apertures};

/// The lanes whose addresses are in an aperture of 4 GiB.
#[inline(always)]
fn within(addresses: &Addresses, aperture: u64) -> u32 {
    lanes_where(|lane| addresses[lane] >> 32 == aperture >> 32)
}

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
        let base = base.wrapping_add_signed(flat.access.offset.into());
        let vgprs = &self.wave.vgprs;
        let zeros = vgprs.slot(half, Slot::ZEROS);
        let (low, high) = match flat.vector_address {
            Some(first) if flat.has_wide_address() => {
                (vgprs.row(half, first), vgprs.row(half, first + 1))
            }
            Some(first) => (vgprs.row(half, first), zeros),
            None => (zeros, zeros),
        };
        let addresses =
            each_lane(|l| base.wrapping_add(u64::from(high[l]) << 32 | u64::from(low[l])));
        let (shared, private) = match flat.segment {
            Segment::Global => (0, 0),
            Segment::Scratch => (0, active),
            Segment::Flat => {
                let Apertures { shared, private } = self.dispatch.apertures;
                (active & within(&addresses, shared), active & within(&addresses, private))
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
                let base = match self.dispatch.arch.family() {
                    Family::Gfx9 => self.wave.sgpr_pair(sgpr::FLAT_SCRATCH),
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
