//! Asking about pointers.

use super::{address_of, pointer_to};
use crate::{
    Out, Result,
    abi::Abi,
    api::{context::context_of, pool},
    fallible,
    process::process,
    types::*,
};
use core::{
    ffi::{c_int, c_uint, c_void},
    ptr,
};
use rt_core::{Allocation, MemoryKind, Origin};

#[inline(always)]
fn find(pointer: *const c_void) -> Result<Option<Allocation>> {
    Ok(process()?.runtime.find(address_of(pointer)))
}

/// Asking is how programs tell pinned memory from other memory, so a refusal prints nothing.
fn find_pinned(pointer: *const c_void) -> Result<Allocation> {
    Ok(find(pointer)?
        .filter(|found| found.class.kind == MemoryKind::Pinned)
        .ok_or(hipErrorInvalidValue)?)
}

fn memory_type(found: &Allocation) -> hipMemoryType {
    if found.class.kind == MemoryKind::Pinned { hipMemoryTypeHost } else { hipMemoryTypeDevice }
}

/// An attribute's value, in the width that AMD's runtime stores. Programs give no more room.
enum Value {
    Flag(bool),
    Number(u32),
    Pointer(*mut c_void),
}

impl Value {
    /// # Safety
    ///
    /// `data` has room for the attribute.
    unsafe fn store(self, data: *mut c_void) {
        // SAFETY: passed on to the caller.
        unsafe {
            match self {
                Self::Flag(value) => data.cast::<bool>().write(value),
                Self::Number(value) => data.cast::<u32>().write_unaligned(value),
                Self::Pointer(value) => data.cast::<*mut c_void>().write_unaligned(value),
            }
        }
    }

    /// What stands for an attribute that memory does not have.
    fn absent(attribute: hipPointer_attribute) -> Self {
        match attribute {
            HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS
            | HIP_POINTER_ATTRIBUTE_IS_MANAGED
            | HIP_POINTER_ATTRIBUTE_MAPPED => Self::Flag(false),
            HIP_POINTER_ATTRIBUTE_CONTEXT
            | HIP_POINTER_ATTRIBUTE_DEVICE_POINTER
            | HIP_POINTER_ATTRIBUTE_HOST_POINTER
            | HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR
            | HIP_POINTER_ATTRIBUTE_MEMPOOL_HANDLE => Self::Pointer(ptr::null_mut()),
            HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL => Self::Number(hipInvalidDeviceId as u32),
            _ => Self::Number(0),
        }
    }
}

/// None if the memory does not have the attribute, as ordinary host memory has hardly any.
fn attribute_of(pointer: *mut c_void, attribute: hipPointer_attribute) -> Result<Option<Value>> {
    use Value::*;
    let (runtime, address) = (&process()?.runtime, address_of(pointer));
    require!(attribute.name().is_some(), "{} is not an attribute of pointers", attribute.0);
    if attribute == HIP_POINTER_ATTRIBUTE_P2P_TOKENS
        || attribute == HIP_POINTER_ATTRIBUTE_CONTEXT && !Abi::current().pointers_have_contexts
    {
        return Err(hipErrorNotSupported.because(format_args!("there is no {attribute:?}")));
    }
    let Some(found) = runtime.find(address) else {
        return Ok((attribute == HIP_POINTER_ATTRIBUTE_ACCESS_FLAGS).then_some(Number(0)));
    };
    let is_plain = found.class.kind == MemoryKind::Device && found.origin == Origin::Allocated;
    let handle = |value| Pointer(ptr::without_provenance_mut(value));
    Ok(Some(match attribute {
        HIP_POINTER_ATTRIBUTE_CONTEXT => handle(context_of(found.class.device).0),
        HIP_POINTER_ATTRIBUTE_MEMORY_TYPE => Number(memory_type(&found).0),
        HIP_POINTER_ATTRIBUTE_DEVICE_POINTER => Pointer(pointer_to(found.for_gpu(address))),
        HIP_POINTER_ATTRIBUTE_HOST_POINTER if found.class.kind == MemoryKind::Pinned => {
            Pointer(found.for_host(address).cast())
        }
        HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS => Flag(found.sync_memops),
        HIP_POINTER_ATTRIBUTE_BUFFER_ID => {
            return Ok(runtime.allocation_id(address).map(|id| Number(id as u32)));
        }
        HIP_POINTER_ATTRIBUTE_IS_MANAGED => Flag(found.origin == Origin::Managed),
        HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL => Number(found.class.device as u32),
        HIP_POINTER_ATTRIBUTE_IS_LEGACY_HIP_IPC_CAPABLE
        | HIP_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE => Number(is_plain.into()),
        HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR => Pointer(pointer_to(found.address)),
        HIP_POINTER_ATTRIBUTE_RANGE_SIZE => Number(found.bytes.try_into().map_err(|_| {
            hipErrorInvalidValue.because(
                "the attribute has 32 bits, too few for this size; use hipMemGetAddressRange",
            )
        })?),
        HIP_POINTER_ATTRIBUTE_MAPPED => Flag(true),
        HIP_POINTER_ATTRIBUTE_ACCESS_FLAGS => Number(found.class.tag),
        HIP_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES => {
            Number(pool::handle_types_of(address).unwrap_or(0))
        }
        HIP_POINTER_ATTRIBUTE_MEMPOOL_HANDLE => {
            handle(pool::handle_of(address).map_or(0, |pool| pool.0))
        }
        _ => return Ok(None),
    }))
}

export!(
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
        let (null, address) = (ptr::null_mut(), address_of(pointer));
        let Some(found) = find(pointer)? else {
            return attributes.set(hipPointerAttribute_t {
                device: hipInvalidDeviceId,
                ..zerocopy::FromZeros::new_zeroed()
            });
        };
        let is_managed = found.origin == Origin::Managed;
        attributes.set(hipPointerAttribute_t {
            r#type: if is_managed { hipMemoryTypeManaged } else { memory_type(&found) },
            device: found.class.device as c_int,
            devicePointer: pointer_to(found.for_gpu(address)),
            hostPointer: if found.class.kind == MemoryKind::Pinned {
                found.for_host(address).cast()
            } else {
                null
            },
            isManaged: is_managed.into(),
            allocationFlags: found.class.tag,
        })
    }

    /// One attribute of the allocation that holds an address.
    fn hipPointerGetAttribute(
        data: *mut c_void,
        attribute: hipPointer_attribute,
        pointer: *mut c_void,
    ) -> Result {
        require!(!data.is_null() && !pointer.is_null(), "a pointer is null");
        let value = attribute_of(pointer, attribute)?;
        // Asking is how programs tell kinds of memory apart, so a refusal prints nothing.
        let result = value.as_ref().map(drop).ok_or(hipErrorInvalidValue.into());
        // SAFETY: the caller gave a place for this attribute.
        unsafe { value.unwrap_or(Value::absent(attribute)).store(data) };
        result
    }

    /// Several attributes. One that the memory does not have is no error.
    fn hipDrvPointerGetAttributes(
        count: c_uint,
        attributes: *const hipPointer_attribute,
        data: *const *mut c_void,
        pointer: *mut c_void,
    ) -> Result {
        require!(
            count != 0 && !(attributes.is_null() || data.is_null() || pointer.is_null()),
            "a pointer is null, or the list is empty"
        );
        let answer = |index| {
            // SAFETY: the caller gave lists of that length.
            let (attribute, place) = unsafe { (*attributes.add(index), *data.add(index)) };
            require!(!place.is_null(), "the pointer for result {index} is null");
            let value = match attribute_of(pointer, attribute) {
                Err(error) if error.code == hipErrorNotSupported => None,
                value => value?,
            };
            Ok((value.unwrap_or(Value::absent(attribute)), place))
        };
        for (value, place) in fallible::collect((0..count as usize).map(answer))? {
            // SAFETY: the caller gave a place for each attribute.
            unsafe { value.store(place) };
        }
        Ok(())
    }

    /// Sets whether blocking copies and fills of an allocation always wait for the device.
    fn hipPointerSetAttribute(
        value: Option<&u8>,
        attribute: hipPointer_attribute,
        pointer: *mut c_void,
    ) -> Result {
        let runtime = &process()?.runtime;
        require!(value.is_some() && !pointer.is_null(), "a pointer is null");
        require!(attribute == HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS, "{attribute:?} cannot be set");
        let set = runtime.set_sync_memops(address_of(pointer), value != Some(&0));
        set.map_err(|error| hipErrorInvalidDevicePointer.because(error))
    }
);
