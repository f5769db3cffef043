//! Pools and their allocations, between processes.

use super::handle::{Handle, Subject};
use super::{exporter, failed, memory, socket};
use crate::api::memory::address_of;
use crate::api::pool::{find, register};
use crate::process::{current_device, process};
use crate::{Out, Result, types::*};
use core::ffi::{c_int, c_uint, c_void};
use rustix::fs::{MemfdFlags, memfd_create};
use std::os::fd::{AsRawFd, IntoRawFd};

/// Tells a pool from those of all other processes.
fn source(handle: Handle) -> u128 {
    u128::from(handle.exporter) << 64 | u128::from(handle.pool)
}

fn require_descriptor(kind: hipMemAllocationHandleType, flags: c_uint) -> Result {
    require!(kind == hipMemHandleTypePosixFileDescriptor, "{kind:?} is not a descriptor");
    require!(flags == 0, "the flags are {flags:#x}, and must be 0");
    Ok(())
}

export!(
    /// Gives a new descriptor that stands for a pool. It is a file that holds a handle.
    fn hipMemPoolExportToShareableHandle(
        fd: Out<c_int>,
        pool: hipMemPool_t,
        kind: hipMemAllocationHandleType,
        flags: c_uint,
    ) -> Result {
        let (pool, fd) = (find(pool)?, fd.required()?);
        require_descriptor(kind, flags)?;
        require!(pool.options().exportable, "the pool was not created with that kind of handle");
        let gpu_id = pool.device().node().gpu_id.into();
        let handle = exporter::sign(Handle::new(Subject::Pool, gpu_id, 0, pool.id()))?;
        let file = memfd_create("hip-pool", MemfdFlags::CLOEXEC)
            .and_then(|file| rustix::io::write(&file, &handle).map(|_| file));
        fd.write(file.map_err(failed("making a descriptor"))?.into_raw_fd());
        Ok(())
    }

    /// Makes a pool for the allocations of an exported one. The descriptor stays the caller's.
    fn hipMemPoolImportFromShareableHandle(
        pool: Out<hipMemPool_t>,
        fd: *mut c_void,
        kind: hipMemAllocationHandleType,
        flags: c_uint,
    ) -> Result {
        let (current, pool) = (current_device()?, pool.required()?);
        require_descriptor(kind, flags)?;
        let (fd, mut bytes) = (c_int::try_from(fd as isize).unwrap_or(-1), [0; 64]);
        // SAFETY: the buffer is as long as the call is told, and a bad descriptor is an error.
        let len = unsafe { libc::pread(fd, bytes.as_mut_ptr().cast(), bytes.len(), 0) };
        require!(len == 64, "{fd} is not a descriptor from hipMemPoolExportToShareableHandle");
        let handle = Handle::parse(bytes, Subject::Pool)?;
        let mut devices = current.runtime().devices();
        let owner = devices.find(|device| u64::from(device.node().gpu_id) == handle.id);
        pool.write(register(owner.as_ref().unwrap_or(current).import_pool(source(handle))?)?);
        Ok(())
    }

    /// Makes a handle with which a process that has imported a pool can open a pointer from it.
    fn hipMemPoolExportPointer(data: Out<hipMemPoolPtrExportData>, pointer: *mut c_void) -> Result {
        let (runtime, data) = (&process()?.runtime, data.required()?);
        let address = address_of(pointer);
        let pool = runtime.pool_of(address).filter(|pool| pool.options().exportable);
        let pool = pool.ok_or_else(|| {
            hipErrorInvalidValue
                .because(format_args!("{address} is not from a pool that can be exported"))
        })?;
        let reserved = memory::handle_for(Subject::Block, address, pool.id())?;
        data.write(hipMemPoolPtrExportData { reserved });
        Ok(())
    }

    /// Maps an allocation of an exported pool, until `hipFree` or `hipFreeAsync`.
    fn hipMemPoolImportPointer(
        pointer: Out<*mut c_void>,
        pool: hipMemPool_t,
        data: Option<&hipMemPoolPtrExportData>,
    ) -> Result {
        let (pool, pointer) = (find(pool)?, pointer.required()?);
        let data = data.ok_or_else(|| hipErrorInvalidValue.because("the export data is null"))?;
        let handle = Handle::parse(data.reserved, Subject::Block)?;
        require!(
            pool.source() == Some(source(handle)),
            "the pool is not an import of the one that the pointer is from, or the data is damaged"
        );
        let (reply, file) = socket::ask(handle)?;
        pointer.write(pool.import(kfd::Fd(file.as_raw_fd()), reply.extent())?.get() as _);
        Ok(())
    }
);
