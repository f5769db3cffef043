//! Allocating memory, and asking about pointers.

use crate::{
    Out, Result,
    process::{current_device, process},
    types::*,
};
use core::{
    ffi::{c_int, c_uint, c_void},
    ptr::{self, NonNull},
};
use rt_core::{Allocation, Device, GpuAddress, MemoryKind};

pub(crate) fn address_of(pointer: *const c_void) -> GpuAddress {
    GpuAddress::new(pointer.expose_provenance() as u64)
}

pub(crate) fn pointer_to(address: GpuAddress) -> *mut c_void {
    ptr::with_exposed_provenance_mut(address.get() as usize)
}

/// The tag of `__managed__` variables. No flag has its bit.
pub(crate) const MANAGED_TAG: u32 = 1 << 16;

/// The flags are kept as the allocation's tag.
fn allocate(out: Out<*mut c_void>, kind: MemoryKind, flags: c_uint, bytes: usize) -> Result {
    allocate_by(out, bytes, |device| device.allocate(kind, flags, bytes))
}

fn allocate_by(
    out: Out<*mut c_void>,
    bytes: usize,
    allocate: impl FnOnce(&Device) -> rt_core::Result<GpuAddress>,
) -> Result {
    let (device, out) = (current_device()?, out.required()?.write(ptr::null_mut()));
    if bytes != 0 {
        *out = pointer_to(allocate(device)?);
    }
    Ok(())
}

/// All pinned memory is portable, mapped and coherent, which is the most that the flags ask for.
fn allocate_pinned(out: Out<*mut c_void>, bytes: usize, flags: c_uint) -> Result {
    const COHERENCE: c_uint = hipHostMallocCoherent | hipHostMallocNonCoherent;
    const KNOWN: c_uint = COHERENCE
        | hipHostMallocPortable
        | hipHostMallocMapped
        | hipHostMallocWriteCombined
        | hipHostMallocUncached
        | hipHostMallocNumaUser;
    require!(flags & !KNOWN == 0, "{flags:#x} is not a set of hipHostMalloc flags");
    require!(flags & COHERENCE != COHERENCE, "memory cannot be both coherent and non-coherent");
    allocate(out, MemoryKind::Pinned, flags, bytes)
}

fn free(pointer: *mut c_void) -> Result {
    let process = process()?;
    if !pointer.is_null() {
        // SAFETY: no Rust value owns what C allocated, and the caller gives it up.
        unsafe { process.runtime.free(address_of(pointer)) }?;
    }
    Ok(())
}

fn non_null(pointer: *mut u8) -> Result<NonNull<u8>> {
    NonNull::new(pointer).ok_or_else(|| hipErrorInvalidValue.because("the pointer is null"))
}

fn find(pointer: *const c_void) -> Result<Option<Allocation>> {
    Ok(process()?.runtime.find(address_of(pointer)))
}

/// Asking is how programs tell pinned memory from other memory, so a refusal prints nothing.
fn find_pinned(pointer: *const c_void) -> Result<Allocation> {
    Ok(find(pointer)?
        .filter(|found| found.class.kind == MemoryKind::Pinned)
        .ok_or(hipErrorInvalidValue)?)
}

export!(
    /// Allocates memory on the current device.
    fn hipMalloc(pointer: Out<*mut c_void>, bytes: usize) -> Result {
        allocate(pointer, MemoryKind::Device, 0, bytes)
    }

    /// [`hipMalloc`], fine-grained memory, or a word for
    /// [`hipStreamWaitValue64`](super::hipStreamWaitValue64).
    fn hipExtMallocWithFlags(pointer: Out<*mut c_void>, bytes: usize, flags: c_uint) -> Result {
        match flags {
            hipDeviceMallocDefault => allocate(pointer, MemoryKind::Device, flags, bytes),
            hipMallocSignalMemory => {
                require!(bytes == size_of::<u64>(), "signal memory has 8 bytes, not {bytes}");
                allocate(pointer, MemoryKind::Pinned, flags, bytes)
            }
            hipDeviceMallocFinegrained => {
                allocate_by(pointer, bytes, |device| device.allocate_fine_grained(flags, bytes))
            }
            hipDeviceMallocUncached | hipDeviceMallocContiguous => Err(hipErrorNotSupported
                .because("uncached and contiguous device memory are not implemented")),
            _ => Err(hipErrorInvalidValue
                .because(format_args!("{flags:#x} is not a kind of device memory"))),
        }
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

    /// Pins the program's own memory. Kernels need [`hipHostGetDevicePointer`] to reach it.
    fn hipHostRegister(pointer: *mut u8, bytes: usize, flags: c_uint) -> Result {
        // As with hipHostMalloc, it is always the most that these ask for.
        const KNOWN: c_uint = hipHostRegisterPortable
            | hipHostRegisterMapped
            | hipExtHostRegisterCoarseGrained
            | hipExtHostRegisterUncached;
        let device = current_device()?;
        if flags & hipHostRegisterIoMemory != 0 {
            return Err(hipErrorNotSupported.because("I/O memory cannot be registered"));
        }
        require!(flags & !KNOWN == 0, "{flags:#x} is not a set of hipHostRegister flags");
        require!(bytes != 0, "the size is zero");
        // SAFETY: the program keeps the memory for as long as its kernels and copies use it.
        unsafe { device.pin(non_null(pointer)?, bytes, flags) }?;
        Ok(())
    }

    /// Undoes [`hipHostRegister`], after the work that may be using the memory.
    fn hipHostUnregister(pointer: *mut u8) -> Result {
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

    /// The address that kernels use for pinned memory, which is the host's own unless the memory
    /// was registered.
    fn hipHostGetDevicePointer(
        device_pointer: Out<*mut c_void>,
        pointer: *mut c_void,
        flags: c_uint,
    ) -> Result {
        require!(flags == 0, "the flags must be zero");
        device_pointer.set(pointer_to(find_pinned(pointer)?.for_gpu(address_of(pointer))))
    }

    /// The flags that pinned memory was allocated with.
    fn hipHostGetFlags(flags: Out<c_uint>, pointer: *mut c_void) -> Result {
        flags.set(find_pinned(pointer)?.class.tag)
    }

    /// The allocation that holds an address.
    fn hipMemGetAddressRange(
        base: Out<*mut c_void>,
        bytes: Out<usize>,
        pointer: *mut c_void,
    ) -> Result {
        let found = find(pointer)?.ok_or(hipErrorNotFound)?;
        base.set_if_wanted(pointer_to(found.address));
        bytes.set_if_wanted(found.bytes);
        Ok(())
    }

    /// The size of the allocation that holds an address.
    fn hipMemPtrGetInfo(pointer: *mut c_void, bytes: Out<usize>) -> Result {
        bytes.set(find(pointer)?.ok_or(hipErrorInvalidValue)?.bytes)
    }

    /// What kind of memory an address is in.
    fn hipPointerGetAttributes(
        attributes: Out<hipPointerAttribute_t>,
        pointer: *mut c_void,
    ) -> Result {
        /// `hipInvalidDeviceId`
        const NO_DEVICE: c_int = -2;
        let null = ptr::null_mut();
        let (found, address) = (find(pointer)?, address_of(pointer));
        let class = found.map(|found| found.class);
        let is_managed = class.is_some_and(|class| class.tag == MANAGED_TAG);
        let (r#type, devicePointer, hostPointer) = match found {
            None => (hipMemoryTypeUnregistered, null, null),
            Some(_) if is_managed => (hipMemoryTypeManaged, pointer, pointer),
            Some(found) if found.class.kind == MemoryKind::Pinned => (
                hipMemoryTypeHost,
                pointer_to(found.for_gpu(address)),
                found.for_host(address).cast(),
            ),
            Some(_) => (hipMemoryTypeDevice, pointer, null),
        };
        attributes.set(hipPointerAttribute_t {
            r#type,
            device: class.map_or(NO_DEVICE, |class| class.device as c_int),
            devicePointer,
            hostPointer,
            isManaged: is_managed.into(),
            allocationFlags: class.map_or(0, |class| class.tag & !MANAGED_TAG),
        })
    }
);
