//! A wave's registers.

use crate::WaveSize;
use crate::float::{Format, Rounding};
use crate::lanes::Row;
use crate::operand::{FIRST_AGPR, sgpr};
use crate::wiring::{Rows, Slot};

/// What a register or LDS holds before it is written: a NaN, and a wild pointer.
pub const UNINITIALISED: u32 = 0xffba_dbad;

pub struct Wave {
    pub size: WaveSize,
    pub every_lane: u64,
    pub pc: u64,
    /// Indexed by any `u8`, so that a tuple may run past the last register.
    sgprs: [u32; 256],
    pub scc: bool,
    pub mode: Mode,
    pub vgprs: VgprFile,
    /// Where the wave's scratch starts. gfx9 keeps this in two SGPRs instead.
    pub flat_scratch: u64,
    /// The STATUS register, but for the bits that mirror other state.
    pub status: u32,
    /// The wave's number among those resident, for `HW_ID`.
    pub slot: u32,
    pub ended: bool,
    /// How often the wave has arrived at the barrier, and how often it has begun to wait there.
    pub barrier_signals: u64,
    pub barrier_waits: u64,
    /// While the wave waits on a GWS resource, that resource's count of releases.
    pub gws_wait: Option<u64>,
}

impl Wave {
    pub fn new(size: WaveSize, vgprs: VgprFile) -> Self {
        Self {
            size,
            every_lane: u64::MAX >> (64 - size.lanes()),
            pc: 0,
            sgprs: [UNINITIALISED; _],
            scc: false,
            mode: Mode(0),
            vgprs,
            flat_scratch: 0,
            status: 0,
            slot: 0,
            ended: true,
            barrier_signals: 0,
            barrier_waits: 0,
            gws_wait: None,
        }
    }

    #[inline(always)]
    pub fn sgpr(&self, index: u8) -> u32 {
        self.sgprs[usize::from(index)]
    }

    #[inline(always)]
    pub fn set_sgpr(&mut self, index: u8, value: u32) {
        self.sgprs[usize::from(index)] = value;
    }

    #[inline(always)]
    pub fn sgpr_pair(&self, index: u8) -> u64 {
        u64::from(self.sgpr(index.wrapping_add(1))) << 32 | u64::from(self.sgpr(index))
    }

    #[inline(always)]
    pub fn set_sgpr_pair(&mut self, index: u8, value: u64) {
        self.set_sgpr(index, value as u32);
        self.set_sgpr(index.wrapping_add(1), (value >> 32) as u32);
    }

    /// A lane mask, in one SGPR or two.
    #[inline(always)]
    pub fn mask(&self, index: u8) -> u64 {
        self.sgpr_pair(index) & self.every_lane
    }

    #[inline(always)]
    pub fn set_mask(&mut self, index: u8, mask: u64) {
        match self.size {
            WaveSize::Wave32 => self.set_sgpr(index, mask as u32),
            WaveSize::Wave64 => self.set_sgpr_pair(index, mask),
        }
    }

    #[inline(always)]
    pub fn exec(&self) -> u64 {
        self.mask(sgpr::EXEC)
    }
}

/// Each half of a wave that has a lane in `mask`, with those lanes.
#[inline(always)]
pub fn active_halves(mask: u64) -> impl Iterator<Item = (usize, u32)> {
    let halves = usize::from(mask as u32 == 0)..1 + usize::from(mask >> 32 != 0);
    halves.map(move |half| (half, (mask >> (32 * half)) as u32))
}

/// The vector registers. As in hardware, the AGPRs are the file's upper part.
pub struct VgprFile {
    /// The [`Slot`]s of lanes 0 to 31, and of lanes 32 to 63.
    halves: [Vec<Row>; 2],
    count: u16,
    first_agpr: u16,
}

impl VgprFile {
    pub fn new(size: WaveSize, count: u16, first_agpr: u16) -> Self {
        let mut halves = [Vec::new(), Vec::new()];
        for rows in &mut halves[..size.halves()] {
            *rows = vec![Row::splat(UNINITIALISED); usize::from(Slot::FIRST_VGPR.0 + count)];
            rows[Slot::ZEROS.0.into()..][..2].fill(Row::default());
        }
        Self { halves, count, first_agpr }
    }

    pub fn count(&self) -> u16 {
        self.count
    }

    /// Whether the wave has the VGPRs, and the AGPRs, below these numbers.
    #[inline(always)]
    pub fn has(&self, [vgprs, agprs]: [u16; 2]) -> bool {
        vgprs <= self.count.min(FIRST_AGPR)
            && agprs <= self.count.saturating_sub(self.first_agpr).min(FIRST_AGPR)
    }

    /// Whether the wave has `count` registers from `first`.
    pub fn has_range(&self, first: u16, count: u8) -> bool {
        let end = first.saturating_add(count.into());
        self.has(if first < FIRST_AGPR { [end, 0] } else { [0, end - FIRST_AGPR] })
    }

    #[inline(always)]
    fn slot_of(&self, register: u16) -> Slot {
        let register = match register.checked_sub(FIRST_AGPR) {
            Some(agpr) => self.first_agpr + agpr,
            None => register,
        };
        Slot(Slot::FIRST_VGPR.0 + register)
    }

    #[inline(always)]
    pub fn slot(&self, half: usize, slot: Slot) -> &Row {
        &self.halves[half % 2][usize::from(slot.0)]
    }

    #[inline(always)]
    pub fn slot_mut(&mut self, half: usize, slot: Slot) -> &mut Row {
        &mut self.halves[half % 2][usize::from(slot.0)]
    }

    #[inline(always)]
    pub fn latch(&mut self, half: usize, slot: Slot) -> &mut Rows {
        self.halves[half % 2][slot.0.into()..].first_chunk_mut().expect("a latch has two rows")
    }

    #[inline(always)]
    pub fn row(&self, half: usize, register: u16) -> &Row {
        self.slot(half, self.slot_of(register))
    }

    #[inline(always)]
    pub fn row_mut(&mut self, half: usize, register: u16) -> &mut Row {
        self.slot_mut(half, self.slot_of(register))
    }

    /// The rows of the registers from `first` on.
    #[inline(always)]
    pub fn rows_from(&mut self, half: usize, first: u16) -> &mut [Row] {
        let slot = self.slot_of(first);
        &mut self.halves[half % 2][slot.0.into()..]
    }

    pub fn lane(&self, register: u16, lane: usize) -> u32 {
        self.row(lane / 32, register)[lane % 32]
    }

    pub fn lane_mut(&mut self, register: u16, lane: usize) -> &mut u32 {
        &mut self.row_mut(lane / 32, register)[lane % 32]
    }
}

/// The MODE register. Singles have a rounding and a denormal field; halves and doubles share theirs.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Mode(pub u32);

impl Mode {
    /// `GPR_IDX_EN`, on gfx9.
    pub const INDEXES_VGPRS: u32 = 1 << 27;

    pub fn indexes_vgprs(self) -> bool {
        self.0 & Self::INDEXES_VGPRS != 0
    }

    #[inline(always)]
    fn fields(self, format: Format) -> u32 {
        if format.width() == 32 { self.0 } else { self.0 >> 2 }
    }

    #[inline(always)]
    pub fn rounding(self, format: Format) -> Rounding {
        use Rounding::*;
        [NearestEven, Up, Down, TowardZero][self.fields(format) as usize % 4]
    }

    /// `omod` is ignored in IEEE mode, and while denormal results are kept.
    pub fn allows_omod(self, format: Format) -> bool {
        self.0 & 1 << 9 == 0 && self.flushes_outputs(format)
    }

    #[inline(always)]
    pub fn flushes_inputs(self, format: Format) -> bool {
        self.fields(format) & 0x10 == 0
    }

    #[inline(always)]
    pub fn flushes_outputs(self, format: Format) -> bool {
        self.fields(format) & 0x20 == 0
    }
}
