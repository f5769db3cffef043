//! Arrays of lanes, and the means to run loops over them on the host's vector unit.

use std::ops::{Deref, DerefMut};

/// Lanes in a [`Row`]. A wave64 is run as two halves.
pub const LANES: usize = 32;

/// One 32-bit register of 32 lanes.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Row(pub [u32; LANES]);

impl Row {
    #[inline(always)]
    pub fn splat(value: u32) -> Self {
        Self([value; LANES])
    }

    /// Replaces each lane with `update(lane, old)`.
    #[inline(always)]
    pub fn update(&mut self, update: impl Fn(usize, u32) -> u32) {
        // A copy cannot overlap what `update` reads, so the loop vectorises.
        let mut row = *self;
        for lane in 0..LANES {
            row[lane] = update(lane, row[lane]);
        }
        *self = row;
    }

    /// Takes the `bits` of `from` in the `active` lanes.
    #[inline(always)]
    pub fn merge(&mut self, from: &Self, active: u32, bits: u32) {
        if active & bits == u32::MAX {
            *self = *from;
        } else {
            self.update(|lane, old| {
                let taken = if active & 1 << lane != 0 { bits } else { 0 };
                old & !taken | from[lane] & taken
            });
        }
    }
}

/// [`Row::merge`], for callers that are many and should stay small.
#[inline(never)]
pub fn merge_apart(row: &mut Row, from: &Row, active: u32, bits: u32) {
    vectorised_into(
        row,
        #[inline(always)]
        |row| row.merge(from, active, bits),
    );
}

impl Deref for Row {
    type Target = [u32; LANES];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Row {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// As `array::from_fn`, in a form that vectorises.
#[inline(always)]
pub fn each_lane<T: Copy + Default>(value: impl Fn(usize) -> T) -> [T; LANES] {
    let mut values = [T::default(); LANES];
    for (lane, place) in values.iter_mut().enumerate() {
        *place = value(lane);
    }
    values
}

/// The lanes for which `test` holds.
#[inline(always)]
pub fn lanes_where(test: impl Fn(usize) -> bool) -> u32 {
    let mut mask = 0;
    for lane in 0..LANES {
        mask |= u32::from(test(lane)) << lane;
    }
    mask
}

/// The lanes in `mask`, lowest first.
#[inline(always)]
pub fn lanes_in(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % LANES)?;
        mask &= mask - 1;
        Some(lane)
    })
}

/// Whether the host has AVX2 and the extensions that came with it.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn has_avx2() -> bool {
    static SUPPORTED: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        use std::is_x86_feature_detected as has;
        has!("avx2") && has!("fma") && has!("bmi1") && has!("bmi2") && has!("popcnt")
    });
    *SUPPORTED
}

/// Runs `work` compiled for AVX2 and FMA, if the host has them. Only what is inlined into `work`
/// gains, hence the `inline(always)` on the way to each lane loop.
#[inline(always)]
pub fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    vectorised_into(
        &mut (),
        #[inline(always)]
        |()| work(),
    )
}

/// As [`vectorised`], and lets the compiler know that `output` overlaps nothing that `work` reads.
#[inline(always)]
pub fn vectorised_into<T, R>(output: &mut T, work: impl FnOnce(&mut T) -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,fma,bmi1,bmi2,popcnt")]
        fn with_avx2<T, R>(output: &mut T, work: impl FnOnce(&mut T) -> R) -> R {
            work(output)
        }
        if has_avx2() {
            // SAFETY: the host has these features.
            return unsafe { with_avx2(output, work) };
        }
    }
    #[cold]
    #[inline(never)]
    fn portable<T, R>(output: &mut T, work: impl FnOnce(&mut T) -> R) -> R {
        work(output)
    }
    portable(output, work)
}
