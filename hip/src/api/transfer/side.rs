//! One side of a copy of a box: a place in an array, or in pitched memory.

use crate::{
    Result,
    api::{memory::address_of, texture},
    process::process,
    types::*,
};
use core::ffi::{c_int, c_void};
use rt_core::copy::{Extent, Pitched};
use zerocopy::FromZeros;

/// The longest that `hipDeviceAttributeMaxPitch` allows.
const MAX_PITCH: usize = c_int::MAX as usize - 1;

#[derive(Clone, Copy)]
enum Memory {
    Array {
        handle: hipArray_t,
        rows: Pitched,
        size: Extent,
        element_bytes: usize,
    },
    /// A pitch or a height of 0 is that of the box.
    Pointer(hipPitchedPtr),
}

#[derive(Clone, Copy)]
pub(super) struct Side {
    memory: Memory,
    /// Its x counts bytes.
    position: hipPos,
}

impl Side {
    pub fn array(handle: hipArray_t) -> Result<Self> {
        require!(handle.0 != 0, "the array is null");
        let layout = texture::layout(handle)?;
        let (rows, size, element_bytes) = (layout.pitched(), layout.extent(), layout.element_bytes);
        let memory = Memory::Array { handle, rows, size, element_bytes };
        Ok(Self { memory, position: hipPos::new_zeroed() })
    }

    pub fn pitched(pointer: hipPitchedPtr) -> Self {
        Self { memory: Memory::Pointer(pointer), position: hipPos::new_zeroed() }
    }

    pub fn pointer(start: *const c_void, pitch: usize, rows_in_slice: usize) -> Self {
        Self::pitched(hipPitchedPtr {
            ptr: start.cast_mut(),
            pitch,
            xsize: 0,
            ysize: rows_in_slice,
        })
    }

    /// From byte `x` of row `y` of slice `z` on.
    pub fn at(self, x: usize, y: usize, z: usize) -> Self {
        Self { position: hipPos { x, y, z }, ..self }
    }

    /// The same, where `x` counts elements if this is an array.
    pub fn at_element(self, hipPos { x, y, z }: hipPos) -> Self {
        self.at(x.saturating_mul(self.element_bytes().unwrap_or(1)), y, z)
    }

    pub fn element_bytes(&self) -> Option<usize> {
        match self.memory {
            Memory::Array { element_bytes, .. } => Some(element_bytes),
            Memory::Pointer(_) => None,
        }
    }

    /// The bytes in a row, if this is an array.
    pub fn row_bytes(&self) -> Option<usize> {
        match self.memory {
            Memory::Array { size, .. } => Some(size.width),
            Memory::Pointer(_) => None,
        }
    }

    /// Where a box that is not empty lies, if it fits. `name` says which side this is.
    pub fn rows(&self, name: &str, extent: Extent) -> Result<Pitched> {
        let (hipPos { x, y, z }, Extent { width, height, depth }) = (self.position, extent);
        let fits = |start: usize, length: usize, limit: usize, unit: &str, whole: &str| {
            require!(
                start.checked_add(length).is_some_and(|end| end <= limit),
                "{length} {unit} from {start} on overrun the {name}'s {whole} of {limit}"
            );
            Ok(())
        };
        let rows = match self.memory {
            Memory::Array { rows, size, .. } => {
                fits(x, width, size.width, "bytes", "width")?;
                fits(y, height, size.height, "rows", "height")?;
                fits(z, depth, size.depth, "slices", "depth")?;
                rows
            }
            Memory::Pointer(hipPitchedPtr { ptr, pitch, ysize, .. }) => {
                require!(!ptr.is_null(), "the {name} is null");
                require!(
                    pitch <= MAX_PITCH,
                    "the {name}'s pitch is {pitch}, and the limit is {MAX_PITCH}"
                );
                if pitch != 0 {
                    fits(x, width, pitch, "bytes", "pitch")?;
                }
                if ysize != 0 && depth > 1 {
                    fits(y, height, ysize, "rows", "height")?;
                }
                let hipPitchedPtr { pitch, ysize, .. } = self.reported(extent).2;
                let slice_pitch = pitch.saturating_mul(ysize);
                Pitched { address: address_of(ptr), row_pitch: pitch, slice_pitch }
            }
        };
        let moved = rows.at(x, y, z)?;
        if moved.address != rows.address && matches!(self.memory, Memory::Pointer(_)) {
            process()?.runtime.check_offset(rows.address, moved.address)?;
        }
        Ok(moved)
    }

    /// Its fields in a `hipMemcpy3DParms`.
    pub fn reported(&self, extent: Extent) -> (hipArray_t, hipPos, hipPitchedPtr) {
        match self.memory {
            Memory::Array { handle, element_bytes, .. } => {
                let position = hipPos { x: self.position.x / element_bytes, ..self.position };
                (handle, position, hipPitchedPtr::new_zeroed())
            }
            Memory::Pointer(hipPitchedPtr { ptr, pitch, xsize, ysize }) => {
                let or = |given, default| if given == 0 { default } else { given };
                let (pitch, xsize) = (or(pitch, extent.width), or(xsize, extent.width));
                let pointer = hipPitchedPtr { ptr, pitch, xsize, ysize: or(ysize, extent.height) };
                (hipArray_t(0), self.position, pointer)
            }
        }
    }
}

/// The size of the elements that a copy's extent counts: an array's, or else bytes (B53).
pub(super) fn shared_element_bytes(dst: Option<usize>, src: Option<usize>) -> Result<usize> {
    if let (Some(dst), Some(src)) = (dst, src) {
        require!(dst == src, "the arrays have elements of {dst} and {src} bytes");
    }
    Ok(dst.or(src).unwrap_or(1))
}

/// Refuses a pitch in the calls that have an error of their own for it.
pub(super) fn check_pitch(pitch: usize, row: usize) -> Result {
    if pitch < row { Err(rt_core::Error::Pitch { pitch, row }.into()) } else { Ok(()) }
}
