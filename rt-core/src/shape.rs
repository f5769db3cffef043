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
    pub(crate) remainder: [u32; 3],
    pub(crate) shared_bytes: u32,
}

impl Shape {
    /// A `grid` of blocks, each of `block` threads: HIP's `<<<grid, block>>>`.
    #[inline]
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
        let remainder = [0, 1, 2].map(|axis| threads[axis] % block[axis].max(1));
        Self {
            remainder,
            ..Self::new([0, 1, 2].map(|axis| threads[axis] / block[axis].max(1)), block)
        }
    }

    /// Gives each block this much `extern __shared__` memory.
    #[inline]
    pub fn with_shared_memory(self, bytes: u32) -> Self {
        Self { shared_bytes: bytes, ..self }
    }

    #[inline]
    pub(crate) fn block_threads(&self) -> u64 {
        let [x, y, z] = self.block.map(u64::from);
        (x * y).saturating_mul(z)
    }

    /// All blocks, whole or not.
    pub(crate) fn block_count(&self) -> u64 {
        let along =
            |axis: usize| u64::from(self.blocks[axis]) + u64::from(self.remainder[axis] != 0);
        along(0).saturating_mul(along(1)).saturating_mul(along(2))
    }

    /// The threads along each axis, if firmware would take the shape (Q16).
    #[inline]
    pub(crate) fn grid_threads(&self, max_block_threads: u32) -> Result<[u32; 3], LaunchError> {
        let along = |axis: usize| {
            u64::from(self.blocks[axis]) * u64::from(self.block[axis])
                + u64::from(self.remainder[axis])
        };
        let grid = [along(0), along(1), along(2)];
        let within = |count: u64, limit: u32| count.wrapping_sub(1) < limit.into();
        if within(self.block_threads(), max_block_threads)
            && grid.iter().all(|&threads| within(threads, u32::MAX))
        {
            return Ok(grid.map(|threads| threads as u32));
        }
        Err(diagnose(self.block_threads(), grid, max_block_threads))
    }
}

#[cold]
fn diagnose(threads: u64, grid: [u64; 3], limit: u32) -> LaunchError {
    let longest = grid.into_iter().max().unwrap_or(0);
    if threads == 0 {
        LaunchError::EmptyBlock
    } else if grid.contains(&0) {
        LaunchError::EmptyGrid
    } else if threads > MAX_BLOCK_THREADS.into() {
        LaunchError::Block { threads, limit: MAX_BLOCK_THREADS }
    } else if longest > u32::MAX.into() {
        LaunchError::Grid { threads: longest }
    } else {
        LaunchError::LaunchBounds { threads: threads as u32, limit }
    }
}
