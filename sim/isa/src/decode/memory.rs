//! SMEM, DS, FLAT and MUBUF.

use amdgpu_pm4::Family::*;

use super::reader::Reader;
use super::{Encoding, Result};
use crate::instruction::{Buffer, CachePolicy, Flat, Lds, Segment, Smem, VectorAccess};
use crate::operand::{Operand, Type};
use crate::semantics::{LdsOp, SmemOp, Transfer};
use crate::{Arch, DecodeError};

/// The scalar address code that means none, where there is no null register to say so.
const NO_SCALAR_ADDRESS: u32 = 0x7f;

impl Reader {
    pub fn cache_policy(&self, encoding: Encoding) -> CachePolicy {
        let flags = |bits: [Option<u32>; 3]| bits.map(|bit| bit.is_some_and(|bit| self.flag(bit)));
        // glc, slc, and the third that each generation adds.
        let [glc, slc, third] = match (encoding, self.family) {
            (Encoding::Smem, Gfx12) => {
                return CachePolicy::Gfx12 { hint: self.byte(24, 23), scope: self.byte(22, 21) };
            }
            (_, Gfx12) => {
                return CachePolicy::Gfx12 { hint: self.byte(54, 52), scope: self.byte(51, 50) };
            }
            (Encoding::Smem, Gfx9) => flags([Some(16), None, None]),
            (Encoding::Smem, Gfx10) => flags([Some(16), None, Some(14)]),
            (Encoding::Smem, Gfx11) => flags([Some(14), None, Some(13)]),
            (Encoding::Buffer, Gfx9) => flags([14, 17, 15].map(Some)),
            (Encoding::Buffer, Gfx10) => flags([14, 54, 15].map(Some)),
            (Encoding::Buffer | Encoding::Image, Gfx11) => flags([14, 12, 13].map(Some)),
            (Encoding::Image, Gfx9 | Gfx10) => flags([13, 25, 7].map(Some)),
            (_, Gfx9) => flags([16, 17, 25].map(Some)),
            (_, Gfx10) => flags([16, 17, 12].map(Some)),
            (_, Gfx11) => flags([14, 15, 13].map(Some)),
        };
        match self.family {
            Gfx9 if self.arch == Arch::Gfx90a || encoding == Encoding::Smem => {
                CachePolicy::Gfx90a { glc, slc, scc: third }
            }
            Gfx9 => CachePolicy::Gfx942 { sc0: glc, nt: slc, sc1: third },
            Gfx10 => CachePolicy::Gfx10 { glc, slc, dlc: third },
            _ => CachePolicy::Gfx11 { glc, slc, dlc: third },
        }
    }

    pub fn smem(&mut self, op: SmemOp) -> Result<Smem> {
        let register = self.sgpr(self.field(63, 57));
        let immediate = self.signed(if self.family == Gfx12 { 55 } else { 52 }, 32);
        let (register_offset, offset) = match (self.family, self.flag(17), self.flag(14)) {
            (Gfx9, true, false) => (Operand::Null, Some(immediate)),
            (Gfx9, true, true) => (register, Some(immediate)),
            (Gfx9, false, true) => (register, None),
            (Gfx9, false, false) => (self.sgpr(self.field(38, 32)), None),
            _ => (register, (immediate != 0 || self.family == Gfx12).then_some(immediate)),
        };
        Ok(Smem {
            op,
            data: self.sgpr(self.field(12, 6)),
            base: self.byte(5, 0) * 2,
            register_offset,
            offset,
            policy: self.cache_policy(Encoding::Smem),
        })
    }

    pub fn lds(&mut self, op: LdsOp) -> Result<Lds> {
        let is_gws = matches!(op, LdsOp::Gws(_));
        self.refuse(self.flag(if self.family == Gfx9 { 16 } else { 17 }) && !is_gws, "GDS")?;
        let accumulator = self.family == Gfx9 && self.flag(25);
        let [dst, address, data0, data1] = op.dwords();
        Ok(Lds {
            op,
            dst: self.vgpr(self.field(63, 56), dst, accumulator),
            address: self.vgpr(self.field(39, 32), address, accumulator && is_gws),
            data: [
                self.vgpr(self.field(47, 40), data0, accumulator),
                self.vgpr(self.field(55, 48), data1, accumulator),
            ],
            offset: self.field(15, 0) as u16,
        })
    }

    pub fn flat(&mut self, encoding: Encoding, transfer: Transfer) -> Result<Flat> {
        let segment = match encoding {
            Encoding::Scratch => Segment::Scratch,
            Encoding::Global => Segment::Global,
            _ => Segment::Flat,
        };
        let (offset, [address, data, dst, scalar]) = match self.family {
            Gfx12 => (self.signed(95, 72), [64, 55, 32, 0]),
            Gfx10 => (self.signed(11, 0), [32, 40, 56, 48]),
            _ => (self.signed(12, 0), [32, 40, 56, 48]),
        };
        let scalar_code = self.field(scalar + 6, scalar);
        let scalar_address = match self.sgpr(scalar_code) {
            _ if segment == Segment::Flat || scalar_code == NO_SCALAR_ADDRESS => None,
            Operand::Sgpr(index) => Some(index),
            _ => None,
        };
        if !self.arch.has_architected_scratch() {
            self.refuse(self.flag(13), "loads into LDS")?;
        }
        let has_vector_address = match self.arch {
            _ if segment != Segment::Scratch => true,
            Arch::Gfx90a => scalar_address.is_none(),
            Arch::Gfx1030 => self.sgpr(scalar_code) == Operand::Null,
            Arch::Gfx942 | Arch::Gfx950 => self.flag(13),
            Arch::Gfx1100 | Arch::Gfx1151 => self.flag(55),
            Arch::Gfx1201 => self.flag(49),
        };
        let access = self.access(encoding, transfer, [data, dst], offset);
        let mut flat = Flat { access, segment, vector_address: None, scalar_address };
        let dwords = 1 + u8::from(flat.has_wide_address());
        flat.vector_address =
            has_vector_address.then(|| self.vgpr(self.field(address + 7, address), dwords, false));
        Ok(flat)
    }

    pub fn buffer(&mut self, transfer: Transfer) -> Result<Buffer> {
        let (by_offset, by_index, texture_fail) = match self.family {
            Gfx9 => (12, 13, None),
            Gfx10 => (12, 13, Some(55)),
            Gfx11 => (54, 55, Some(53)),
            Gfx12 => (62, 63, Some(22)),
        };
        self.refuse(texture_fail.is_some_and(|bit| self.flag(bit)), "the tfe modifier")?;
        self.refuse(self.family <= Gfx10 && self.flag(16), "loads into LDS")?;
        let (offset, address, data, resource, scalar_offset) = match self.family {
            Gfx12 => {
                (self.signed(95, 72), self.field(71, 64), 32, self.byte(47, 41), self.field(6, 0))
            }
            _ => {
                let offset = self.field(11, 0) as i32;
                (offset, self.field(39, 32), 40, self.byte(52, 48) * 4, self.field(63, 56))
            }
        };
        let index = self.flag(by_index).then(|| self.vgpr(address, 1, false));
        let address = address + u32::from(index.is_some());
        Ok(Buffer {
            access: self.access(Encoding::Buffer, transfer, [data; 2], offset),
            resource,
            index,
            vector_offset: self.flag(by_offset).then(|| self.vgpr(address, 1, false)),
            scalar_offset: self.source(scalar_offset, Type::B32, 0)?,
        })
    }

    /// `data` and `dst` are the positions of those fields.
    fn access(
        &mut self,
        encoding: Encoding,
        transfer: Transfer,
        [data, dst]: [u32; 2],
        offset: i32,
    ) -> VectorAccess {
        let policy = self.cache_policy(encoding);
        let accumulator = self.family == Gfx9 && self.flag(55);
        let mut register = |at: u32, dwords| self.vgpr(self.field(at + 7, at), dwords, accumulator);
        VectorAccess {
            transfer,
            dst: transfer.returns(policy).then(|| register(dst, transfer.dwords())),
            data: register(data, transfer.operands() * transfer.dwords()),
            offset,
            policy,
        }
    }

    pub fn refuse(&self, present: bool, feature: &'static str) -> Result<()> {
        if present { Err(DecodeError::Unimplemented(feature)) } else { Ok(()) }
    }
}
