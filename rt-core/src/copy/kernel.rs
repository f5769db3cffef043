//! A transfer as one launch of a kernel from `kernels/builtin.hip`.

use super::{
    Extent, Mover, Pitched, Transfer,
    route::{Located, Route},
    transfer::Source,
};
use crate::{
    Device, Result, Shape,
    module::{Builtins, Plan},
};
use amdgpu_pm4::GpuAddress;
use zerocopy::IntoBytes;

const BLOCK_THREADS: usize = 256;
/// What a thread moves in a turn.
const CHUNK_BYTES: usize = 16;
/// Enough blocks to hide the latency of memory. Each loops over its share.
const BLOCKS_PER_CU: usize = 8;

/// All that the packet of a transfer needs.
#[derive(Clone, Copy)]
pub(crate) struct Launch<'a> {
    /// It [reads the host](Plan::reads_host) if the source is not the GPU's own memory.
    pub plan: &'a Plan,
    pub shape: Shape,
    /// The kernels for ranges take only the first four.
    words: [u64; 11],
}

impl Launch<'_> {
    /// For [`RawArguments::Packed`](crate::RawArguments::Packed).
    pub fn arguments(&self) -> &[u8] {
        &self.words.as_bytes()[..self.plan.argument_bytes()]
    }

    /// The arguments of a range's kernel.
    pub fn range_words(&self) -> [u64; 4] {
        let [dst, from, bytes, threads, ..] = self.words;
        [dst, from, bytes, threads]
    }

    /// The same copy, from another address.
    pub fn reading(self, src: GpuAddress) -> Self {
        let mut words = self.words;
        words[1] = src.get();
        Self { words, ..self }
    }
}

impl Device {
    /// The launch that does a transfer, if a stream would do it with one kernel on this GPU.
    pub(crate) fn lower(&self, transfer: &Transfer) -> Result<Option<Launch<'_>>> {
        let Some(located) = Located::new(self, transfer)? else {
            return self.launch_for(transfer, false).map(Some);
        };
        let Route::Direct(Mover::Kernel { reads_outside }) = located.route(self)? else {
            return Ok(None);
        };
        self.launch_for(&located.for_gpu(), reads_outside).map(Some)
    }

    /// The launch for a transfer whose addresses are this GPU's.
    pub(crate) fn launch_for(
        &self,
        transfer: &Transfer,
        reads_outside: bool,
    ) -> Result<Launch<'_>> {
        Ok(self.launch_with(self.builtins()?, &transfer.tallest(), reads_outside))
    }

    /// The same, given the [tallest](Transfer::tallest) form. Most of it folds away for a caller that
    /// is known to have a range.
    #[inline(always)]
    pub(super) fn launch_with<'a>(
        &self,
        builtins: &'a Builtins,
        transfer: &Transfer,
        reads_outside: bool,
    ) -> Launch<'a> {
        let (plans, from, src) = match transfer.source {
            Source::Memory(src) if reads_outside => (&builtins.copy_in, src.address.get(), src),
            Source::Memory(src) => (&builtins.copy, src.address.get(), src),
            Source::Pattern(word) => (&builtins.fill, word.into(), transfer.dst),
        };
        let (dst, Extent { width, height, depth }) = (transfer.dst, transfer.extent);
        let lanes = if transfer.is_range() { BLOCK_THREADS } else { lanes_for_row(dst, width) };

        let max_blocks = self.node().compute_units() as usize * BLOCKS_PER_CU;
        let x = width.div_ceil(lanes * CHUNK_BYTES).clamp(1, max_blocks);
        let (mut y, mut z) = (1, 1);
        if !transfer.is_range() {
            y = height.div_ceil(BLOCK_THREADS / lanes).min(max_blocks / x);
            z = depth.min(max_blocks / (x * y));
        }
        let pair = |low: usize, high: usize| (low | high << 32) as u64;
        let words = [
            dst.address.get(),
            from,
            width as u64,
            pair(x * lanes, lanes.ilog2() as usize),
            pair(y * BLOCK_THREADS / lanes, z),
            height as u64,
            depth as u64,
            dst.row_pitch as u64,
            dst.slice_pitch as u64,
            src.row_pitch as u64,
            src.slice_pitch as u64,
        ];
        Launch {
            plan: if transfer.is_range() { &plans.range } else { &plans.of_box },
            shape: Shape::new([x, y, z].map(|blocks| blocks as u32), BLOCK_THREADS as u32),
            words,
        }
    }
}

/// How many of a block's threads share a row: a power of two. Narrow rows leave the others to the
/// next rows, but keep enough for the single bytes at their edges.
fn lanes_for_row(dst: Pitched, width: usize) -> usize {
    let all_bits = dst.address.get() as usize | dst.row_pitch | dst.slice_pitch | width;
    let for_edges = if all_bits.is_multiple_of(CHUNK_BYTES) { 0 } else { width.min(CHUNK_BYTES) };
    width.div_ceil(CHUNK_BYTES).clamp(for_edges, BLOCK_THREADS).next_power_of_two()
}
