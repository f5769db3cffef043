//! Allocating and freeing memory.

mod managed;
mod peers;
mod pointers;
mod prefetch;

pub use {managed::*, peers::*, pointers::*};

use crate::api::graph;
use crate::{
    Out, Result,
    process::{current_device, process},
    types::*,
};
use core::{
    ffi::{c_uint, c_void},
    ptr::{self, NonNull},
};
use rt_core::{Backing, GpuAddress};

pub(crate) fn address_of(pointer: *const c_void) -> GpuAddress {
    GpuAddress::new(pointer.expose_provenance() as u64)
}

pub(crate) fn pointer_to(address: GpuAddress) -> *mut c_void {
    ptr::with_exposed_provenance_mut(address.get() as usize)
}

/// Programs count on a null pointer after any failure.
fn cleared(out: Out<'_, *mut c_void>) -> Result<&mut *mut c_void> {
    Ok(out.required()?.write(ptr::null_mut()))
}

/// The flags are kept as the allocation's tag.
#[inline(always)]
fn allocate(out: &mut *mut c_void, backing: Backing, flags: c_uint, bytes: usize) -> Result {
    graph::capture::forbid()?;
    let device = process()?.null_stream().device();
    if bytes != 0 {
        *out =
            pointer_to(graph::with_idle_memory(move || device.allocate_in(backing, flags, bytes))?);
    }
    Ok(())
}

/// Allocates rows that each start where a texture may, and returns their pitch.
fn allocate_pitched(
    out: &mut *mut c_void,
    hipExtent { width, height, depth }: hipExtent,
) -> Result<usize> {
    const PITCH_ALIGNMENT: usize = 256;
    let pitch = width.checked_next_multiple_of(PITCH_ALIGNMENT);
    let pitch = pitch.ok_or_else(|| {
        hipErrorInvalidValue.because(format_args!("a row cannot have {width} bytes"))
    })?;
    allocate(out, Backing::Device, 0, pitch.saturating_mul(height).saturating_mul(depth))
        .map(|()| pitch)
}

/// All pinned memory is portable, mapped and coherent, whether or not the flags ask for that.
fn allocate_pinned(out: Out<*mut c_void>, bytes: usize, flags: c_uint) -> Result {
    let out = cleared(out)?;
    const COHERENCE: c_uint = hipHostMallocCoherent | hipHostMallocNonCoherent;
    const KNOWN: c_uint = COHERENCE
        | hipHostMallocPortable
        | hipHostMallocMapped
        | hipHostMallocWriteCombined
        | hipHostMallocUncached
        | hipHostMallocNumaUser;
    require!(flags & !KNOWN == 0, "{flags:#x} is not a set of hipHostMalloc flags");
    require!(flags & COHERENCE != COHERENCE, "memory cannot be both coherent and non-coherent");
    let backing = match flags {
        _ if flags & hipHostMallocUncached != 0 => Backing::PinnedUncached,
        _ if flags & hipHostMallocNumaUser != 0 => Backing::PinnedByPolicy,
        _ => Backing::Pinned,
    };
    allocate(out, backing, flags, bytes)
}

#[inline(always)]
fn free(pointer: *mut c_void) -> Result {
    graph::capture::forbid()?;
    let process = process()?;
    if let Some(result) = graph::free_allocation(address_of(pointer), None) {
        return result;
    }
    if !pointer.is_null() {
        // SAFETY: no Rust value owns what C allocated, and the caller gives it up.
        unsafe { process.runtime.free(address_of(pointer)) }?;
    }
    Ok(())
}

fn non_null(pointer: *mut u8) -> Result<NonNull<u8>> {
    NonNull::new(pointer).ok_or_else(|| hipErrorInvalidValue.because("the pointer is null"))
}

export!(
    /// Allocates memory on the current device.
    fn hipMalloc(pointer: Out<*mut c_void>, bytes: usize) -> Result {
        allocate(cleared(pointer)?, Backing::Device, 0, bytes)
    }

    /// [`hipMalloc`] of another kind of memory, or of a word for
    /// [`hipStreamWaitValue64`](super::hipStreamWaitValue64).
    fn hipExtMallocWithFlags(pointer: Out<*mut c_void>, bytes: usize, flags: c_uint) -> Result {
        let pointer = cleared(pointer)?;
        let backing = match flags {
            hipDeviceMallocDefault => Backing::Device,
            hipDeviceMallocFinegrained => Backing::FineGrained,
            hipDeviceMallocUncached => Backing::Uncached,
            hipDeviceMallocContiguous => Backing::Contiguous,
            hipMallocSignalMemory => {
                require!(bytes == size_of::<u64>(), "signal memory has 8 bytes, not {bytes}");
                Backing::Pinned
            }
            _ => {
                return Err(hipErrorInvalidValue
                    .because(format_args!("{flags:#x} is not a kind of device memory")));
            }
        };
        allocate(pointer, backing, flags, bytes)
    }

    /// Allocates `height` rows of `width` bytes.
    fn hipMallocPitch(
        pointer: Out<*mut c_void>,
        pitch: Out<usize>,
        width: usize,
        height: usize,
    ) -> Result {
        let (pointer, pitch) = (cleared(pointer)?, pitch.required()?);
        pitch.write(allocate_pitched(pointer, hipExtent { width, height, depth: 1 })?);
        Ok(())
    }

    /// [`hipMallocPitch`], for elements of a size that the pitch always suits.
    fn hipMemAllocPitch(
        pointer: Out<*mut c_void>,
        pitch: Out<usize>,
        width: usize,
        height: usize,
        element_bytes: c_uint,
    ) -> Result {
        require!(width != 0 && height != 0, "the width or the height is zero");
        require!(
            [4, 8, 16].contains(&element_bytes),
            "an element has 4, 8 or 16 bytes, not {element_bytes}"
        );
        let (pointer, pitch) = (cleared(pointer)?, pitch.required()?);
        pitch.write(allocate_pitched(pointer, hipExtent { width, height, depth: 1 })?);
        Ok(())
    }

    /// Allocates slices of rows.
    fn hipMalloc3D(pitched: Out<hipPitchedPtr>, extent: hipExtent) -> Result {
        let (pitched, mut ptr) = (pitched.required()?, ptr::null_mut::<c_void>());
        let pitch = allocate_pitched(&mut ptr, extent)?;
        pitched.write(hipPitchedPtr { ptr, pitch, xsize: extent.width, ysize: extent.height });
        Ok(())
    }

    /// Allocates host memory that every device can reach.
    fn hipHostMalloc(pointer: Out<*mut c_void>, bytes: usize, flags: c_uint) -> Result {
        allocate_pinned(pointer, bytes, flags)
    }

    /// [`hipHostMalloc`].
    fn hipHostAlloc(pointer: Out<*mut c_void>, bytes: usize, flags: c_uint) -> Result {
        allocate_pinned(pointer, bytes, flags)
    }

    /// [`hipHostMalloc`] with no flags.
    fn hipMallocHost(pointer: Out<*mut c_void>, bytes: usize) -> Result {
        allocate_pinned(pointer, bytes, hipHostMallocDefault)
    }

    /// [`hipHostMalloc`] with no flags.
    fn hipMemAllocHost(pointer: Out<*mut c_void>, bytes: usize) -> Result {
        allocate_pinned(pointer, bytes, hipHostMallocDefault)
    }

    /// Frees memory, after the work that may be using it.
    fn hipFree(pointer: *mut c_void) -> Result {
        free(pointer)
    }

    /// [`hipFree`].
    fn hipHostFree(pointer: *mut c_void) -> Result {
        free(pointer)
    }

    /// [`hipFree`].
    fn hipFreeHost(pointer: *mut c_void) -> Result {
        free(pointer)
    }

    /// Pins the program's own memory. Without SVM, kernels need [`hipHostGetDevicePointer`].
    fn hipHostRegister(pointer: *mut u8, bytes: usize, flags: c_uint) -> Result {
        // As with hipHostMalloc, it is always the most that these ask for.
        const KNOWN: c_uint = hipHostRegisterPortable
            | hipHostRegisterMapped
            | hipExtHostRegisterCoarseGrained
            | hipExtHostRegisterUncached
            | hipHostRegisterIoMemory;
        graph::capture::forbid()?;
        let device = current_device()?;
        require!(flags & !KNOWN == 0, "{flags:#x} is not a set of hipHostRegister flags");
        if flags & hipHostRegisterIoMemory != 0 {
            return Err(hipErrorNotSupported.because("I/O memory cannot be registered"));
        }
        require!(bytes != 0, "the size is zero");
        // SAFETY: the program keeps the memory for as long as its kernels and copies use it.
        unsafe { device.pin(non_null(pointer)?, bytes, flags) }?;
        Ok(())
    }

    /// Undoes [`hipHostRegister`], after the work that may be using the memory.
    fn hipHostUnregister(pointer: *mut u8) -> Result {
        graph::capture::forbid()?;
        process()?.runtime.unpin(non_null(pointer)?).map_err(|error| match error {
            rt_core::Error::NotAllocated(_) => hipErrorHostMemoryNotRegistered
                .because(format_args!("no registered range starts at {pointer:p}")),
            _ => error.into(),
        })
    }

    /// The current device's free and total memory.
    fn hipMemGetInfo(free: Out<usize>, total: Out<usize>) -> Result {
        let info = current_device()?.memory_info()?;
        free.set_if_wanted(info.free as usize);
        total.set_if_wanted(info.total as usize);
        Ok(())
    }
);
