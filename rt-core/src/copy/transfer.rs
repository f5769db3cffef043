//! What a copy or a fill is to do, and the arithmetic of boxes.

use crate::{Error, Plain, Result};
use amdgpu_pm4::GpuAddress;

/// The size of a box of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    /// The bytes in a row.
    pub width: usize,
    /// The rows in a slice.
    pub height: usize,
    /// The slices.
    pub depth: usize,
}

impl Extent {
    /// A box of `depth` slices, each of `height` rows of `width` bytes.
    pub const fn new(width: usize, height: usize, depth: usize) -> Self {
        Self { width, height, depth }
    }

    /// Whether it holds no bytes.
    pub const fn is_empty(self) -> bool {
        self.width == 0 || self.height == 0 || self.depth == 0
    }
}

/// Where the rows of a box lie, in a GPU's memory or the host's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pitched {
    /// The box's first byte.
    pub address: GpuAddress,
    /// The bytes from one row to the next. It is ignored if a slice has one row.
    pub row_pitch: usize,
    /// The bytes from one slice to the next. It is ignored if the box has one slice.
    pub slice_pitch: usize,
}

impl Pitched {
    /// For a box of one slice.
    pub const fn rows(address: GpuAddress, row_pitch: usize) -> Self {
        Self { address, row_pitch, slice_pitch: 0 }
    }

    /// The same rows, from byte `x` of row `y` of slice `z` on. Refuses a place past all addresses.
    pub fn at(self, x: usize, y: usize, z: usize) -> Result<Self> {
        let address = self.offset(x, y, z).and_then(|to| self.address.checked_add(to as u64));
        Ok(Self { address: address.ok_or_else(too_large)?, ..self })
    }

    fn offset(self, x: usize, y: usize, z: usize) -> Option<usize> {
        x.checked_add(y.checked_mul(self.row_pitch)?)?.checked_add(z.checked_mul(self.slice_pitch)?)
    }

    /// [`at`](Self::at), for a place inside a box that has been checked.
    pub(super) fn inside(self, x: usize, y: usize, z: usize) -> Self {
        let offset = x + y * self.row_pitch + z * self.slice_pitch;
        Self { address: self.address + offset as u64, ..self }
    }

    /// Refuses rows or slices that overlap, and a box that no address space could hold.
    fn check(self, Extent { width, height, depth }: Extent) -> Result<()> {
        if height > 1 && self.row_pitch < width {
            return Err(Error::Pitch { pitch: self.row_pitch, row: width });
        }
        self.offset(width, height - 1, depth - 1).ok_or_else(too_large)?;
        if depth > 1 && self.slice_pitch < width + (height - 1) * self.row_pitch {
            return Err(Error::Invalid("a slice's pitch is less than its rows take"));
        }
        Ok(())
    }
}

fn too_large() -> Error {
    Error::Invalid("the sizes and pitches overflow the address space")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Memory(Pitched),
    /// Byte `i` of each row becomes byte `i % 4` of this.
    Pattern(u32),
}

impl Source {
    fn pattern<T: Plain>(value: T) -> Self {
        const { assert!(matches!(size_of::<T>(), 1 | 2 | 4), "an element is 1, 2 or 4 bytes") };
        let bytes = core::array::from_fn(|index| value.as_bytes()[index % size_of::<T>()]);
        Self::Pattern(u32::from_le_bytes(bytes))
    }
}

/// A copy or a fill of a range, a rectangle or a box, at any alignment.
///
/// It owns no memory, and its addresses are looked up each time that it runs. The two ends of a
/// copy must not overlap, or the destination's contents are unspecified.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub(crate) dst: Pitched,
    pub(crate) source: Source,
    /// Of the lowest rank that describes it. The pitches that it does not use are 0.
    pub(crate) extent: Extent,
    pub(crate) manner: Manner,
}

/// What a [`Transfer`] asks of its route.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Manner {
    Quickest,
    ByEngine,
    /// Only the CPU writes the destination, which is host memory. So nothing does once the call has
    /// returned, even if its wait has failed.
    CpuWrites,
}

impl Transfer {
    /// Copies a range.
    #[inline]
    pub fn copy(dst: GpuAddress, src: GpuAddress, bytes: usize) -> Self {
        Self::of_range(dst, Source::Memory(Pitched::rows(src, 0)), bytes)
    }

    /// Sets `count` elements of device or pinned memory. An element is 1, 2 or 4 bytes.
    pub fn fill<T: Plain>(dst: GpuAddress, value: T, count: usize) -> Self {
        Self::of_range(dst, Source::pattern(value), count.saturating_mul(size_of::<T>()))
    }

    /// Copies a box. Refuses rows or slices that overlap, and sizes that overflow.
    pub fn copy_box(dst: Pitched, src: Pitched, extent: Extent) -> Result<Self> {
        Self::of_box(dst, Source::Memory(src), extent)
    }

    /// Sets the elements of a box, whose width in bytes must be a whole number of them.
    pub fn fill_box<T: Plain>(dst: Pitched, value: T, extent: Extent) -> Result<Self> {
        if !extent.width.is_multiple_of(size_of::<T>()) {
            return Err(Error::Invalid("a row of the fill is not a whole number of elements"));
        }
        Self::of_box(dst, Source::pattern(value), extent)
    }

    /// Asks that a copy engine do this copy if one can, which leaves the compute units free.
    pub fn preferring_engine(self) -> Self {
        Self { manner: Manner::ByEngine, ..self }
    }

    /// How many bytes it writes.
    pub fn bytes(&self) -> usize {
        self.extent.width * self.extent.height * self.extent.depth
    }

    /// The first byte that it writes.
    pub fn destination(&self) -> GpuAddress {
        self.dst.address
    }

    /// The first byte that it reads, unless it is a fill.
    pub fn source(&self) -> Option<GpuAddress> {
        self.src().map(|src| src.address)
    }

    #[inline]
    pub(super) fn of_range(dst: GpuAddress, source: Source, bytes: usize) -> Self {
        let (dst, extent) = (Pitched::rows(dst, 0), Extent::new(bytes, 1, 1));
        Self { dst, source, extent, manner: Manner::Quickest }
    }

    fn of_box(dst: Pitched, source: Source, extent: Extent) -> Result<Self> {
        let empty = Self { dst, ..Self::of_range(dst.address, source, 0) };
        if extent.is_empty() {
            return Ok(empty.simplified());
        }
        empty.sides().try_for_each(|side| side.check(extent))?;
        Ok(Self { extent, ..empty }.simplified())
    }

    pub(crate) fn src(&self) -> Option<Pitched> {
        match self.source {
            Source::Memory(src) => Some(src),
            Source::Pattern(_) => None,
        }
    }

    fn sides(&self) -> impl Iterator<Item = Pitched> {
        core::iter::once(self.dst).chain(self.src())
    }

    fn map_sides(self, change: impl Fn(Pitched) -> Pitched) -> Self {
        let source = self.src().map_or(self.source, |src| Source::Memory(change(src)));
        Self { dst: change(self.dst), source, ..self }
    }

    pub(crate) fn is_range(&self) -> bool {
        self.extent.height == 1
    }

    /// The bytes from one side's first to past its last.
    pub(super) fn span(&self, side: Pitched) -> usize {
        let Extent { width, height, depth } = self.extent;
        width + (height - 1) * side.row_pitch + (depth - 1) * side.slice_pitch
    }

    /// Joins rows and slices that follow one another on every side.
    pub(super) fn simplified(self) -> Self {
        let mut joined = self.join_rows();
        let Extent { width, height, depth } = joined.extent;
        if joined.sides().all(|side| side.row_pitch.checked_mul(height) == Some(side.slice_pitch)) {
            joined.extent = Extent::new(width, height * depth, 1);
        }
        let joined = joined.join_rows();
        joined.map_sides(|side| Pitched {
            row_pitch: if joined.extent.height > 1 { side.row_pitch } else { 0 },
            slice_pitch: if joined.extent.depth > 1 { side.slice_pitch } else { 0 },
            ..side
        })
    }

    /// Makes each slice one row, if it is in one piece.
    fn join_rows(self) -> Self {
        let Extent { width, height, depth } = self.extent;
        if height > 1 && self.sides().any(|side| side.row_pitch != width) {
            return self;
        }
        let slices = self.map_sides(|side| Pitched::rows(side.address, side.slice_pitch));
        Self { extent: Extent::new(width * height, depth, 1), ..slices }
    }

    /// The same bytes, with the longer of the two outer axes as the rows.
    pub(super) fn tallest(self) -> Self {
        let Extent { width, height, depth } = self.extent;
        if height >= depth {
            return self;
        }
        let swap = |side: Pitched| Pitched {
            row_pitch: side.slice_pitch,
            slice_pitch: side.row_pitch,
            ..side
        };
        Self { extent: Extent::new(width, depth, height), ..self.map_sides(swap) }
    }

    /// Boxes of at most `limit` bytes that together are this one.
    pub(crate) fn pieces(self, limit: usize) -> impl Iterator<Item = Self> {
        let Extent { width, height, depth } = self.extent;
        let bytes = width.clamp(1, limit);
        let rows = height.min(limit / bytes);
        let slices = depth.min(limit / (bytes * rows));
        let steps = |end: usize, step: usize| {
            (0..end).step_by(step).map(move |start| (start, step.min(end - start)))
        };
        steps(depth, slices).flat_map(move |(z, depth)| {
            steps(height, rows).flat_map(move |(y, height)| {
                steps(width, bytes).map(move |(x, width)| {
                    let moved = self.map_sides(|side| side.inside(x, y, z));
                    Self { extent: Extent::new(width, height, depth), ..moved }.simplified()
                })
            })
        })
    }

    /// The two copies that do this one by way of a range: into that, and out of it.
    pub(super) fn through(self, range: GpuAddress) -> [Self; 2] {
        let Extent { width, height, .. } = self.extent;
        let packed = Pitched { address: range, row_pitch: width, slice_pitch: width * height };
        [Self { dst: packed, ..self }, Self { source: Source::Memory(packed), ..self }]
            .map(Self::simplified)
    }

    /// The same, for whoever has other addresses for its ends.
    pub(crate) fn moved(self, dst: GpuAddress, src: Option<GpuAddress>) -> Self {
        let src = self.src().zip(src).map(|(old, address)| Pitched { address, ..old });
        let dst = Pitched { address: dst, ..self.dst };
        Self { dst, source: src.map_or(self.source, Source::Memory), ..self }
    }
}
