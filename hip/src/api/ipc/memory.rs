//! Device memory, between processes (B41).

use super::exporter;
use super::handle::{Handle, Subject};
use super::socket::{self, Refusal, Reply};
use crate::api::memory::address_of;
use crate::process::{current_device, process, running};
use crate::{Out, Result, handles::lock, types::*};
use allocator::OrderedMap;
use core::ffi::{c_uint, c_void};
use rt_core::{GpuAddress, MemoryKind, Origin, ipc::DmaBuf, ipc::Import};
use rustix::io::Errno;

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::Mutex;

static OPENED: Mutex<Opened> =
    Mutex::new(Opened { by_pointer: OrderedMap::new(), pointers: OrderedMap::new() });

/// The handles that this process has open. Nothing waits while it is locked.
struct Opened {
    by_pointer: OrderedMap<Entry>,
    /// By the handle's token, which is a hash of the rest of it.
    pointers: OrderedMap<GpuAddress>,
}

struct Entry {
    handle: Handle,
    import: Import,
    opens: usize,
}

impl Opened {
    fn reopen(&mut self, handle: Handle, device: &rt_core::Device) -> Result<Option<GpuAddress>> {
        let Some(&pointer) = self.pointers.get(handle.token) else { return Ok(None) };
        let Some(entry) = self.live(pointer).filter(|entry| entry.handle == handle) else {
            return Ok(None);
        };
        entry.import.admit(device)?;
        entry.opens += 1;
        Ok(Some(pointer))
    }

    /// Forgets an entry that the reset of a device has closed.
    fn live(&mut self, pointer: GpuAddress) -> Option<&mut Entry> {
        if !self.by_pointer.get(pointer.get())?.import.is_open() {
            self.remove(pointer);
        }
        self.by_pointer.get_mut(pointer.get())
    }

    fn insert(&mut self, pointer: GpuAddress, entry: Entry) {
        self.remove(pointer);
        self.pointers.insert(entry.handle.token, pointer);
        self.by_pointer.insert(pointer.get(), entry);
    }

    fn remove(&mut self, pointer: GpuAddress) -> Option<Entry> {
        let entry = self.by_pointer.remove(pointer.get())?;
        self.pointers.remove(entry.handle.token);
        Some(entry)
    }
}

pub(super) fn descriptor(dmabuf: DmaBuf) -> OwnedFd {
    // SAFETY: this runtime's host is Linux, and the dma-buf gives its descriptor up.
    unsafe { OwnedFd::from_raw_fd(dmabuf.into_raw().0) }
}

/// What the exporter gives for a handle of its own.
pub(super) fn provide(handle: Handle) -> Result<(Reply, OwnedFd), Refusal> {
    let runtime = &running().ok_or(Refusal::GONE)?.runtime;
    let address = GpuAddress::new(handle.address);
    let is_same = || runtime.allocation_id(address) == Some(handle.id);
    if !is_same() {
        return Err(Refusal::GONE);
    }
    match runtime.export(address) {
        // Another thread may have freed it meanwhile, and been given the address again.
        _ if !is_same() => Err(Refusal::GONE),
        Ok(export) => Ok((Reply::of_memory(export.extent), descriptor(export.dmabuf))),
        Err(rt_core::Error::Driver(error)) => Err(Refusal(Errno::from_raw_os_error(error.errno.0))),
        Err(_) => Err(Refusal(Errno::IO)),
    }
}

/// The handle for an address of an allocation. Trying an export finds out now whether the driver
/// allows one, and closes the allocation's buffer to newcomers.
pub(super) fn handle_for(subject: Subject, address: GpuAddress, pool: u64) -> Result<[u8; 64]> {
    let runtime = &process()?.runtime;
    runtime.export(address)?;
    let id = runtime.allocation_id(address).ok_or(rt_core::Error::NotAllocated(address))?;
    exporter::sign(Handle::new(subject, id, address.get(), pool))
}

fn open(handle: Handle) -> Result<GpuAddress> {
    let device = current_device()?;
    if let Some(pointer) = lock(&OPENED).reopen(handle, device)? {
        return Ok(pointer);
    }
    let (reply, file) = socket::ask(handle)?;
    let import = device.import(kfd::Fd(file.as_raw_fd()), reply.extent())?;
    let pointer = import.address();
    // If another thread was quicker, this import is dropped, after the lock.
    let mut opened = lock(&OPENED);
    if let Some(pointer) = opened.reopen(handle, device)? {
        return Ok(pointer);
    }
    opened.insert(pointer, Entry { handle, import, opens: 1 });
    Ok(pointer)
}

export!(
    /// Makes a handle with which another process can open the allocation that holds a pointer.
    fn hipIpcGetMemHandle(handle: Out<hipIpcMemHandle_t>, pointer: *mut c_void) -> Result {
        let (runtime, handle) = (&process()?.runtime, handle.required()?);
        let address = address_of(pointer);
        let found = runtime.find(address).ok_or(rt_core::Error::NotAllocated(address))?;
        require!(
            (found.class.kind, found.origin) == (MemoryKind::Device, Origin::Allocated),
            "{address} is not from hipMalloc or its relatives, so it has no handle"
        );
        handle
            .write(hipIpcMemHandle_t { reserved: handle_for(Subject::Memory, found.address, 0)? });
        Ok(())
    }

    /// Maps another process's memory for the current device. Opening a handle again gives the same
    /// pointer, and takes another close.
    fn hipIpcOpenMemHandle(
        pointer: Out<*mut c_void>,
        handle: hipIpcMemHandle_t,
        flags: c_uint,
    ) -> Result {
        let (_, pointer) = (process()?, pointer.required()?);
        require!(
            flags == hipIpcMemLazyEnablePeerAccess,
            "the flags are {flags:#x}, and must be hipIpcMemLazyEnablePeerAccess"
        );
        let handle = Handle::parse(handle.reserved, Subject::Memory)?;
        exporter::require_foreign(handle)?;
        pointer.write(open(handle)?.get() as _);
        Ok(())
    }

    /// Undoes one open. The last close waits for the GPUs that can reach the memory.
    fn hipIpcCloseMemHandle(pointer: *mut c_void) -> Result {
        process()?;
        let pointer = address_of(pointer);
        let mut opened = lock(&OPENED);
        let entry = opened.live(pointer).ok_or_else(|| {
            hipErrorInvalidValue
                .because(format_args!("{pointer} is not an open pointer from hipIpcOpenMemHandle"))
        })?;
        entry.opens -= 1;
        let last = (entry.opens == 0).then(|| opened.remove(pointer)).flatten();
        drop(opened);
        Ok(last.map_or(Ok(()), |entry| entry.import.close())?)
    }
);
