//! The grid of a launch.

use crate::{LaunchError, MAX_BLOCK_THREADS};

/// Sizes along x, y and z. A number or a shorter array converts to one, with ones for the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dim3(pub [u32; 3]);

impl From<u32> for Dim3 {
    fn from(x: u32) -> Self {
        Self([x, 1, 1])
    }
}

impl From<[u32; 2]> for Dim3 {
    fn from([x, y]: [u32; 2]) -> Self {
        Self([x, y, 1])
    }
}

impl From<[u32; 3]> for Dim3 {
    fn from(sizes: [u32; 3]) -> Self {
        Self(sizes)
    }
}

/// How many threads a kernel runs with, and how they are grouped into blocks.
///
/// ```
/// use rt_core::Shape;
///
/// assert_eq!(Shape::covering(1000, 256), Shape::new(4, 256));
/// let tiles = Shape::covering([1920, 1080], [16, 16]).with_shared_memory(16 * 16 * 4);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// Whole blocks.
    pub(crate) blocks: [u32; 3],
    pub(crate) block: [u32; 3],
    /// The threads of a last, smaller block.
    pub(crate) remainder: [u16; 3],
    pub(crate) shared_bytes: u32,
}

impl Shape {
    /// A `grid` of blocks, each of `block` threads: HIP's `<<<grid, block>>>`.
    #[inline(always)]
    pub fn new(grid: impl Into<Dim3>, block: impl Into<Dim3>) -> Self {
        Self { blocks: grid.into().0, block: block.into().0, remainder: [0; 3], shared_bytes: 0 }
    }

    /// The fewest whole blocks that have at least `threads`.
    pub fn covering(threads: impl Into<Dim3>, block: impl Into<Dim3>) -> Self {
        let (Dim3(threads), Dim3(block)) = (threads.into(), block.into());
        Self::new([0, 1, 2].map(|axis| threads[axis].div_ceil(block[axis].max(1))), block)
    }

    /// Exactly `threads`: the last block along each axis may be smaller than the others.
    pub fn exactly(threads: impl Into<Dim3>, block: impl Into<Dim3>) -> Self {
        let (Dim3(threads), Dim3(block)) = (threads.into(), block.into());
        // One that does not fit is of a block that will be refused.
        let remainder = [0, 1, 2]
            .map(|axis| (threads[axis] % block[axis].max(1)).try_into().unwrap_or(u16::MAX));
        Self {
            remainder,
            ..Self::new([0, 1, 2].map(|axis| threads[axis] / block[axis].max(1)), block)
        }
    }

    /// Gives each block this much `extern __shared__` memory.
    #[inline(always)]
    pub fn with_shared_memory(self, bytes: u32) -> Self {
        Self { shared_bytes: bytes, ..self }
    }

    #[inline(always)]
    pub(crate) fn block_threads(&self) -> u64 {
        let [x, y, z] = self.block;
        (u64::from(x) * u64::from(y)).saturating_mul(z.into())
    }

    /// The blocks along each axis, whole or not; the threads of a block; and its dynamic shared bytes.
    pub fn dimensions(&self) -> (Dim3, Dim3, u32) {
        let along =
            |axis: usize| self.blocks[axis].saturating_add((self.remainder[axis] != 0).into());
        (Dim3([0, 1, 2].map(along)), Dim3(self.block), self.shared_bytes)
    }

    /// All blocks, whole or not.
    pub(crate) fn block_count(&self) -> u64 {
        let along =
            |axis: usize| u64::from(self.blocks[axis]) + u64::from(self.remainder[axis] != 0);
        along(0).saturating_mul(along(1)).saturating_mul(along(2))
    }

    #[inline(always)]
    fn grid(&self) -> [u64; 3] {
        let along = |axis: usize| {
            u64::from(self.blocks[axis]) * u64::from(self.block[axis])
                + u64::from(self.remainder[axis])
        };
        [along(0), along(1), along(2)]
    }

    /// The threads along each axis, if firmware would take the shape (Q16).
    #[inline(always)]
    pub(crate) fn grid_threads(&self, max_block_threads: u32) -> Option<[u32; 3]> {
        let [x, y, z] = self.grid();
        // One less than zero does not fit in 32 bits either.
        let below = x.wrapping_sub(1) | y.wrapping_sub(1) | z.wrapping_sub(1);
        // An empty block makes an empty grid.
        let fits = (x | y | z | below) >> 32 == 0 && self.block_is_within(max_block_threads);
        fits.then_some([x as u32, y as u32, z as u32])
    }

    /// The same, but only for a grid of a size that every API allows: under 2^31 threads along x, and
    /// under 2^16 whole blocks along y and z. It costs no more, and spares callers a test of their own.
    #[inline(always)]
    pub(crate) fn ordinary_grid_threads(&self, max_block_threads: u32) -> Option<[u32; 3]> {
        // Within the other limits, y and z lose no bits.
        let [x, y, z] = self.grid();
        let (y, z) = (y as u32, z as u32);
        let fits = (self.blocks[1] | self.blocks[2]) >> 16 == 0
            && x >> 31 == 0
            && x.wrapping_mul(y.into()).wrapping_mul(z.into()) != 0
            && self.block_is_within(max_block_threads);
        fits.then_some([x as u32, y, z])
    }

    #[inline(always)]
    fn block_is_within(&self, threads: u32) -> bool {
        // Within the first limit, the last product cannot overflow.
        let ([width, height, depth], limit) = (self.block, u64::from(threads));
        let slice = u64::from(width) * u64::from(height);
        slice <= limit && slice * u64::from(depth) <= limit
    }

    /// Why firmware would not take it.
    pub(crate) fn problem(&self, limit: u32) -> Option<LaunchError> {
        let (threads, grid) = (self.block_threads(), self.grid());
        let longest = grid.into_iter().max().unwrap_or(0);
        if threads == 0 {
            Some(LaunchError::EmptyBlock)
        } else if grid.contains(&0) {
            Some(LaunchError::EmptyGrid)
        } else if threads > MAX_BLOCK_THREADS.into() {
            Some(LaunchError::Block { threads, limit: MAX_BLOCK_THREADS })
        } else if longest > u32::MAX.into() {
            Some(LaunchError::Grid { threads: longest })
        } else {
            (threads > limit.into())
                .then_some(LaunchError::LaunchBounds { threads: threads as u32, limit })
        }
    }
}
