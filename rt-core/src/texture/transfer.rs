//! Copying a whole level of an array. A [`Transfer`] can copy any part, from its [`Layout`].

use super::{Array, Layout};
use crate::{
    Error, Plain, Result, Stream,
    copy::{Extent, Pitched, Transfer},
};
use alloc::vec::Vec;
use amdgpu_pm4::GpuAddress;

impl Layout {
    /// Its rows, as one end of a [`Transfer`].
    pub fn pitched(&self) -> Pitched {
        Pitched { address: self.address, row_pitch: self.row_pitch, slice_pitch: self.slice_pitch }
    }

    /// Its size, for a [`Transfer`].
    pub fn extent(&self) -> Extent {
        Extent::new(self.width * self.element_bytes, self.height, self.depth)
    }

    /// The number of elements.
    fn elements(&self) -> usize {
        self.width * self.height * self.depth
    }

    /// The same rows with no gaps between them, and their size.
    fn packed<T>(&self, values: *const T) -> (Pitched, Extent) {
        let address = GpuAddress::new(values.expose_provenance() as u64);
        let row_pitch = self.width * self.element_bytes;
        let rows = Pitched { address, row_pitch, slice_pitch: row_pitch * self.height };
        (rows, self.extent())
    }
}

impl Stream {
    /// Copies `values` over the first level of an array, and waits for the stream. They go along x,
    /// then y, then slices, and each has the size of an element.
    pub fn write_array<T: Plain>(&self, array: &Array, values: &[T]) -> Result<()> {
        let layout = self.layout_for::<T>(array)?;
        if layout.elements() != values.len() {
            return Err(Error::Lengths(layout.elements(), values.len()));
        }
        let (rows, extent) = layout.packed(values.as_ptr());
        let copy = Transfer::copy_box(layout.pitched(), rows, extent)?;
        // SAFETY: the slice stays borrowed until the copy is over.
        unsafe { self.prepare(&copy)?.finish() }
    }

    /// Waits for the stream, and returns the first level of an array.
    pub fn read_array<T: Plain>(&self, array: &Array) -> Result<Vec<T>> {
        let layout = self.layout_for::<T>(array)?;
        let too_big = |_| Error::OutOfMemory { bytes: layout.elements() * size_of::<T>() };
        let mut values = T::new_vec_zeroed(layout.elements()).map_err(too_big)?;
        let (rows, extent) = layout.packed(values.as_mut_ptr());
        let copy = Transfer::copy_box(rows, layout.pitched(), extent)?;
        // SAFETY: the vector outlives the copy, and any bytes are a `T`.
        unsafe { self.read_to_borrowed(copy) }?;
        Ok(values)
    }

    fn layout_for<T>(&self, array: &Array) -> Result<Layout> {
        self.device().same_runtime(array.device())?;
        if size_of::<T>() != array.format().bytes() {
            return Err(Error::Invalid("the values differ in size from the array's elements"));
        }
        Ok(array.layout())
    }
}
