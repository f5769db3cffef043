//! Device memory as dma-bufs, for other drivers and interfaces.

use super::{failed, memory::descriptor};
use crate::api::memory::address_of;
use crate::handles::{Kind, Table};
use crate::process::{current_device, process};
use crate::{Out, Result, boundary::given, types::*};
use core::ffi::{c_int, c_uint, c_ulonglong, c_void};
use rt_core::ipc::Extent;
use std::os::fd::{AsRawFd, BorrowedFd, IntoRawFd, OwnedFd};

struct ExternalMemory {
    dmabuf: OwnedFd,
    bytes: u64,
}

static EXTERNAL: Table<ExternalMemory> = Table::new(Kind::ExternalMemory);

export!(
    /// Gives a new dma-buf descriptor that starts with a range of device memory.
    fn hipMemGetHandleForAddressRange(
        fd: Out<c_int>,
        pointer: *mut c_void,
        bytes: usize,
        kind: c_uint,
        flags: c_ulonglong,
    ) -> Result {
        let (runtime, fd) = (&process()?.runtime, fd.required()?);
        require!(kind == hipMemRangeHandleTypeDmaBufFd, "{kind} is not a kind of handle");
        // The one flag asks for a mapping over PCIe, which the importing driver arranges.
        require!(
            flags & !u64::from(hipMemRangeFlagDmaBufMappingTypePcie) == 0,
            "{flags:#x} is not a set of flags for a range"
        );
        require!(bytes > 0, "the range is empty");
        let address = address_of(pointer);
        let found = runtime.find(address).ok_or(rt_core::Error::NotAllocated(address))?;
        let skipped = (address - found.address) as usize;
        found.check_extent(address, bytes)?;
        let export = runtime.export(address)?;
        // The call has no way to report an offset, and without it the caller would use other bytes.
        if let offset @ 1.. = export.extent.offset + skipped {
            return Err(hipErrorNotSupported.because(format_args!(
                "{address} is {offset} bytes into its dma-buf: give the start of an allocation of \
                 more than 1 MiB"
            )));
        }
        fd.write(descriptor(export.dmabuf).into_raw_fd());
        Ok(())
    }

    /// Takes in memory that another interface has exported as a dma-buf. As with AMD's runtime, the
    /// descriptor stays the caller's.
    fn hipImportExternalMemory(
        memory: Out<hipExternalMemory_t>,
        description: Option<&hipExternalMemoryHandleDesc>,
    ) -> Result {
        let (runtime, memory) = (&process()?.runtime, memory.required()?);
        let &hipExternalMemoryHandleDesc { r#type: kind, handle, size, flags, .. } =
            given(description, "the description")?;
        require!(flags & !hipExternalMemoryDedicated == 0, "{flags:#x} is not a set of flags");
        require!(
            kind == hipExternalMemoryHandleTypeOpaqueFd,
            "external memory must be a descriptor, and this is {kind:?}"
        );
        // The union's first member.
        let fd = handle[0] as c_int;
        let limit = runtime.dmabuf_bytes(kfd::Fd(fd))? as u64;
        require!((1..=limit).contains(&size), "the size is {size}, and the dma-buf has {limit}");
        // SAFETY: the driver has just found it open, and the caller keeps it so for the call.
        let dmabuf = unsafe { BorrowedFd::borrow_raw(fd) }.try_clone_to_owned();
        let dmabuf = dmabuf.map_err(failed("copying the descriptor"))?;
        memory.write(hipExternalMemory_t(EXTERNAL.insert(ExternalMemory { dmabuf, bytes: size })?));
        Ok(())
    }

    /// Maps part of external memory for the current device, until `hipFree`.
    fn hipExternalMemoryGetMappedBuffer(
        pointer: Out<*mut c_void>,
        memory: hipExternalMemory_t,
        description: Option<&hipExternalMemoryBufferDesc>,
    ) -> Result {
        let (device, pointer) = (current_device()?, pointer.required()?);
        let &hipExternalMemoryBufferDesc { offset, size, flags, .. } =
            given(description, "the description")?;
        let memory = EXTERNAL.get(memory.0).map_err(|e| e.with_code(hipErrorInvalidValue))?;
        require!(flags == 0, "the flags are {flags:#x}, and must be 0");
        require!(
            size <= memory.bytes.saturating_sub(offset),
            "{size} bytes at {offset} pass the end of the memory, which has {}",
            memory.bytes
        );
        let extent = Extent { offset: offset as usize, bytes: size as usize };
        let address = device.import_allocation(kfd::Fd(memory.dmabuf.as_raw_fd()), extent)?;
        pointer.write(address.get() as _);
        Ok(())
    }

    /// Destroys external memory. Its mapped buffers last until they are freed.
    fn hipDestroyExternalMemory(memory: hipExternalMemory_t) -> Result {
        process()?;
        EXTERNAL.remove(memory.0).map(drop).map_err(|e| e.with_code(hipErrorInvalidValue))
    }
);
