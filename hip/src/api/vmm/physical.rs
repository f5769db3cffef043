//! Memory that has no address, and its handles.

use super::{check_flags, device_at, range_at};
use crate::{
    Out, Result,
    api::{graph::with_idle_memory, memory::address_of},
    boundary::given,
    handles::{Kind, lock},
    process::{current_device, process},
    types::*,
};
use allocator::OrderedMap;
use core::ffi::{c_int, c_ulonglong, c_void};
use rt_core::{
    Backing, Device, MemoryKind,
    vmm::{GRANULARITY, PhysicalMemory, RECOMMENDED_GRANULARITY},
};
use std::sync::Mutex;
use zerocopy::FromZeros;

/// The memory that C holds, and how many times, by handle. A handle is made of the memory's id, not
/// of a slot, because retaining mapped memory gives its old handle even after the last release.
static HELD: Mutex<OrderedMap<(PhysicalMemory, usize)>> = Mutex::new(OrderedMap::new());

// What the tag of physical memory records. Its low bits are those of `hipExtMallocWithFlags`.
const UNCACHED: u32 = hipDeviceMallocUncached;
const EXPORTABLE: u32 = 1 << 17;

fn hold(memory: PhysicalMemory) -> hipMemGenericAllocationHandle_t {
    let handle = Kind::PhysicalMemory.first_handle() | memory.id() as usize;
    lock(&HELD).get_or_insert_with(handle as u64, || (memory, 0)).1 += 1;
    hipMemGenericAllocationHandle_t(handle)
}

fn refuse(handle: hipMemGenericAllocationHandle_t) -> crate::Error {
    let cause = format_args!("{:#x} is not physical memory, or has been released", handle.0);
    hipErrorInvalidValue.because(cause)
}

pub(super) fn find(handle: hipMemGenericAllocationHandle_t) -> Result<PhysicalMemory> {
    process()?;
    lock(&HELD).get(handle.0 as u64).map(|held| held.0.clone()).ok_or_else(|| refuse(handle))
}

/// Whether memory with this tag was created for export.
pub(crate) fn is_exportable(tag: u32) -> bool {
    tag & EXPORTABLE != 0
}

/// Where memory with these properties comes from.
fn source(
    properties: &hipMemAllocationProp,
    bad_ordinal: hipError_t,
) -> Result<(&'static Device, Backing)> {
    let device = || device_at(&properties.location, bad_ordinal);
    match (properties.r#type, properties.location.r#type) {
        (hipMemAllocationTypePinned, hipMemLocationTypeHost) => {
            Ok((current_device()?, Backing::Pinned))
        }
        (hipMemAllocationTypePinned, _) => Ok((device()?, Backing::Device)),
        (hipMemAllocationTypeUncached, _) => Ok((device()?, Backing::Uncached)),
        (kind, _) => {
            Err(hipErrorInvalidValue.because(format_args!("{kind:?} cannot be allocated")))
        }
    }
}

fn check_handle_type(kind: hipMemAllocationHandleType) -> Result {
    require!(kind == hipMemHandleTypePosixFileDescriptor, "{kind:?} is not a file descriptor");
    Ok(())
}

/// Later releases of HIP 7 pass a descriptor as the pointer's value, as CUDA does, and earlier ones
/// pass its address. Programs lie above 2 MiB, and Linux's descriptors stay below a million unless
/// `fs.nr_open` is raised.
fn descriptor(given: *mut c_void) -> Result<kfd::Fd> {
    require!(!given.is_null(), "the shareable handle is null");
    if given.addr() < 2 << 20 {
        return Ok(kfd::Fd(given.addr() as c_int));
    }
    let (mut fd, len): (c_int, _) = (-1, size_of::<c_int>());
    let ours = libc::iovec { iov_base: (&raw mut fd).cast(), iov_len: len };
    let theirs = libc::iovec { iov_base: given, iov_len: len };
    // SAFETY: ours is writable, and the kernel checks the other, which may be any number.
    let copied = unsafe { libc::process_vm_readv(libc::getpid(), &ours, 1, &theirs, 1, 0) };
    require!(copied == len as isize, "{given:p} is neither a descriptor nor the address of one");
    Ok(kfd::Fd(fd))
}

export!(
    /// What the sizes of physical memory and of mappings must be, or had best be, multiples of.
    fn hipMemGetAllocationGranularity(
        granularity: Out<usize>,
        properties: Option<&hipMemAllocationProp>,
        option: hipMemAllocationGranularity_flags,
    ) -> Result {
        source(given(properties, "the properties")?, hipErrorInvalidValue)?;
        require!(option.name().is_some(), "{} is not a kind of granularity", option.0);
        let is_minimum = option == hipMemAllocationGranularityMinimum;
        granularity.set(if is_minimum { GRANULARITY } else { RECOMMENDED_GRANULARITY })
    }

    /// Allocates memory that has no address.
    fn hipMemCreate(
        handle: Out<hipMemGenericAllocationHandle_t>,
        bytes: usize,
        properties: Option<&hipMemAllocationProp>,
        flags: c_ulonglong,
    ) -> Result {
        let (handle, properties) = (handle.required()?, given(properties, "the properties")?);
        check_flags(flags)?;
        let (device, backing) = source(properties, hipErrorInvalidDevice)?;
        let mut tag = if backing == Backing::Uncached { UNCACHED } else { 0 };
        if properties.requestedHandleType != hipMemHandleTypeNone {
            check_handle_type(properties.requestedHandleType)
                .map_err(|error| error.with_code(hipErrorNotSupported))?;
            tag |= EXPORTABLE;
        }
        handle.write(hold(with_idle_memory(|| device.create_physical_in(backing, bytes, tag))?));
        Ok(())
    }

    /// Gives up one hold of physical memory. It is freed once it has no holds and no mappings.
    fn hipMemRelease(handle: hipMemGenericAllocationHandle_t) -> Result {
        // This keeps the memory until the table has been unlocked.
        let _memory = find(handle)?;
        let mut held = lock(&HELD);
        let (_, holds) = held.get_mut(handle.0 as u64).ok_or_else(|| refuse(handle))?;
        *holds -= 1;
        if *holds == 0 {
            held.remove(handle.0 as u64);
        }
        Ok(())
    }

    /// Takes another hold of the memory that is mapped at an address.
    fn hipMemRetainAllocationHandle(
        handle: Out<hipMemGenericAllocationHandle_t>,
        pointer: *mut c_void,
    ) -> Result {
        let (runtime, handle) = (&process()?.runtime, handle.required()?);
        range_at(address_of(pointer))?;
        handle.write(hold(runtime.physical_at(address_of(pointer))?));
        Ok(())
    }

    /// What physical memory was created as.
    fn hipMemGetAllocationPropertiesFromHandle(
        properties: Out<hipMemAllocationProp>,
        handle: hipMemGenericAllocationHandle_t,
    ) -> Result {
        let class = find(handle)?.class();
        properties.set(hipMemAllocationProp {
            r#type: match class.tag & UNCACHED {
                0 => hipMemAllocationTypePinned,
                _ => hipMemAllocationTypeUncached,
            },
            requestedHandleType: hipMemAllocationHandleType::of(is_exportable(class.tag)),
            location: match class.kind {
                MemoryKind::Pinned => hipMemLocation { r#type: hipMemLocationTypeHost, id: 0 },
                _ => hipMemLocation { r#type: hipMemLocationTypeDevice, id: class.device as c_int },
            },
            ..FromZeros::new_zeroed()
        })
    }

    /// A new descriptor for physical memory, which the caller closes.
    fn hipMemExportToShareableHandle(
        descriptor: Out<c_int>,
        handle: hipMemGenericAllocationHandle_t,
        kind: hipMemAllocationHandleType,
        flags: c_ulonglong,
    ) -> Result {
        let (memory, descriptor) = (find(handle)?, descriptor.required()?);
        check_flags(flags)?;
        check_handle_type(kind)?;
        require!(is_exportable(memory.class().tag), "the memory was not created for {kind:?}");
        descriptor.write(memory.export()?.into_raw().0);
        Ok(())
    }

    /// The physical memory behind a descriptor, which stays the caller's.
    fn hipMemImportFromShareableHandle(
        handle: Out<hipMemGenericAllocationHandle_t>,
        shareable: *mut c_void,
        kind: hipMemAllocationHandleType,
    ) -> Result {
        let (runtime, handle) = (&process()?.runtime, handle.required()?);
        check_handle_type(kind)?;
        handle.write(hold(runtime.import_physical(descriptor(shareable)?, EXPORTABLE)?));
        Ok(())
    }
);
