//! Address arithmetic of the scalar, flat, global, scratch and buffer instructions.

use std::sync::atomic::{Ordering, fence};

use super::bus::Addresses;
use super::{Core, Result, lds, transfer, violation};
use crate::arch::Generation;
use crate::instruction::{Buffer, CachePolicy, Flat, Segment, Smem, VectorAccess};
use crate::lanes::{LANES, Row, lanes_in, lanes_where, vectorised};
use crate::operand::sgpr;
use crate::semantics::{CacheAction, Half, SmemOp, Transfer};
use crate::wave::active_halves;
use crate::{Access, CacheOp, Path};

/// A buffer resource descriptor ("V#").
struct Resource {
    base: u64,
    stride: u64,
    records: u64,
    /// For a swizzled buffer, the bytes and the indices that are interleaved.
    swizzle: Option<(u64, u64)>,
    adds_lane: bool,
    /// `OOB_SELECT`, which gfx9 lacks.
    bounds: Option<u32>,
}

impl Resource {
    fn holds(
        &self,
        indexed: bool,
        index: u64,
        offset: u64,
        scalar_offset: u64,
        bytes: u64,
    ) -> bool {
        let as_bytes = offset + scalar_offset + bytes <= self.records;
        let as_record = index < self.records && offset + bytes <= self.stride;
        match self.bounds {
            None if self.adds_lane && !indexed => true,
            None if indexed && self.stride != 0 => index < self.records,
            Some(0) => as_record,
            Some(1) => index < self.records,
            Some(2) => self.records != 0,
            Some(_) if self.swizzle.is_some() && self.stride != 0 => as_record,
            _ => as_bytes,
        }
    }

    fn offset_of(&self, index: u64, offset: u64) -> u64 {
        let Some((element, indices)) = self.swizzle else { return index * self.stride + offset };
        let tile = index / indices * self.stride + offset / element * element;
        tile * indices + index % indices * element + offset % element
    }
}

#[inline(always)]
fn access_of(path: Path, transfer: Transfer, policy: CachePolicy) -> Access {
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

    fn resource(&self, first: u8) -> Resource {
        let word = |index: u8| self.wave.sgpr(first + index);
        let generation = self.dispatch.arch.generation();
        let element = match word(1) >> 30 {
            mode if generation >= Generation::Gfx11 => (mode != 0).then(|| 2 << mode),
            mode => (mode >= 2).then_some(4),
        };
        Resource {
            base: self.wave.sgpr_pair(first) & ((1 << 48) - 1),
            stride: (word(1) >> 16 & 0x3fff).into(),
            records: word(2).into(),
            swizzle: element.map(|element| (element, 8 << (word(3) >> 21 & 3))),
            adds_lane: word(3) >> 23 & 1 == 1,
            bounds: (generation > Generation::Gfx9).then(|| word(3) >> 28 & 3),
        }
    }

    /// A scalar load or store is done as a vector one with a lane for each dword.
    pub(super) fn smem(&mut self, smem: &Smem) -> Result {
        let SmemOp::Transfer { transfer, through_buffer } = smem.op else {
            let now = self.bus.memory.clock();
            self.write(smem.data, now, true);
            return Ok(());
        };
        let (base, limit) = if through_buffer {
            let resource = self.resource(smem.base);
            (resource.base, resource.records * resource.stride.max(1))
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

    /// Latches the data, runs `reach` and delivers the result, for each active half of the wave.
    #[inline(always)]
    fn for_each_half(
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

    pub(super) fn buffer(&mut self, buffer: &Buffer) -> Result {
        let resource = self.resource(buffer.resource);
        let scalar_offset = self.read(buffer.scalar_offset) & 0xffff_ffff;
        self.for_each_half(&buffer.access, |core, half, active, access| {
            let row = |register: Option<u16>| {
                register.map_or(Row::default(), |r| *core.wave.vgprs.row(half, r))
            };
            let (indices, mut offsets) = (row(buffer.index), row(buffer.vector_offset));
            offsets.update(|_, offset| offset.wrapping_add_signed(buffer.access.offset));
            core.reach_in_pieces(
                buffer.access.transfer,
                &offsets,
                active,
                access,
                |lane, offset, bytes| {
                    let lane_id = if resource.adds_lane { 32 * half + lane } else { 0 };
                    let (index, offset) =
                        (u64::from(indices[lane]) + lane_id as u64, u64::from(offset));
                    let inside = resource.holds(
                        buffer.index.is_some(),
                        index,
                        offset,
                        scalar_offset,
                        bytes.into(),
                    );
                    (resource.base + scalar_offset + resource.offset_of(index, offset), inside)
                },
            )
        })
    }

    /// Does a transfer a dword at a time, or a byte at a time if some lane's would straddle two.
    /// `locate` gives the address of a lane's piece from its offset and size, and whether it is in
    /// range.
    #[inline(always)]
    fn reach_in_pieces(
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
        for start in (0..transfer.bytes()).step_by(size.into()) {
            let (mut addresses, mut inside): (Addresses, u32) = ([0; LANES], 0);
            for lane in 0..LANES {
                let (address, in_range) =
                    locate(lane, offsets[lane].wrapping_add(start.into()), size);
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
    fn piece(self, bytes: u8) -> Self {
        match self {
            Self::Load { .. } => Self::Load { bytes, signed: false, half: None },
            Self::Store { .. } => Self::Store { bytes, half: Half::Low },
            Self::Atomic(_) => self,
        }
    }
}
