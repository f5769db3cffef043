//! Buffer objects and the memory behind them.

use crate::{Client, FileId};
use kfd::{Errno, uapi::*};
use rustix::fs::{self, FallocateFlags, MemfdFlags, SealFlags};
use rustix::mm::{self, MapFlags, ProtFlags};
use sim_isa::AtomicWidth;
use std::os::fd::OwnedFd;
use std::ptr;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::*};
use std::sync::{Arc, Mutex};

/// A memfd that stands for a device node. Only the pages that are touched cost memory.
pub(crate) struct SparseFile {
    pub fd: OwnedFd,
    pub id: FileId,
}

impl SparseFile {
    pub fn new(name: &str, size: u64) -> Result<Self, Errno> {
        let create = || {
            let fd = fs::memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
            fs::ftruncate(&fd, size)?;
            // Clients hold this file too, and shrinking it would take pages from under our mappings.
            fs::fcntl_add_seals(&fd, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
            Ok(Self { id: FileId(fs::fstat(&fd)?.st_ino), fd })
        };
        create().map_err(|error: rustix::io::Errno| Errno(error.raw_os_error()))
    }
}

/// A limited amount of memory, which its buffers give back when they die.
pub(crate) struct Heap {
    pub size: u64,
    used: AtomicU64,
}

impl Heap {
    pub fn new(size: u64) -> Arc<Self> {
        Arc::new(Self { size, used: AtomicU64::new(0) })
    }

    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    fn take(&self, bytes: u64) -> Result<(), Errno> {
        let fits = |used: u64| used.checked_add(bytes).filter(|&sum| sum <= self.size);
        self.used.try_update(Relaxed, Relaxed, fits).map(drop).map_err(|_| Errno::ENOMEM)
    }
}

/// Where a byte really is: the simulator's physical address.
///
/// A `Local` place is made only from a [`Buffer`], and is used only while that buffer lives and
/// within its bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Place {
    /// In the simulator's own mapping of a memfd.
    Local(u64),
    /// In the client's ordinary memory.
    User(u64),
}

impl Place {
    pub fn address(self) -> u64 {
        let (Self::Local(address) | Self::User(address)) = self;
        address
    }

    pub fn plus(self, offset: u64) -> Self {
        match self {
            Self::Local(address) => Self::Local(address.wrapping_add(offset)),
            Self::User(address) => Self::User(address.wrapping_add(offset)),
        }
    }

    pub fn align_down(self, alignment: u64) -> Self {
        self.plus((self.address() % alignment).wrapping_neg())
    }

    pub fn pointer(self) -> Option<*mut u8> {
        matches!(self, Self::Local(_))
            .then(|| ptr::with_exposed_provenance_mut(self.address() as usize))
    }

    /// Aligned words are read whole, as on PCIe, because the client may be storing to them.
    pub fn read(self, client: &dyn Client, bytes: &mut [u8]) -> Result<(), Errno> {
        let Some(from) = self.pointer() else { return client.read(self.address(), bytes) };
        // SAFETY: A local place is in a live buffer, and the atomics' alignment is checked.
        unsafe {
            match bytes.len() {
                8 if from.cast::<u64>().is_aligned() => bytes
                    .copy_from_slice(&AtomicU64::from_ptr(from.cast()).load(Acquire).to_le_bytes()),
                4 if from.cast::<u32>().is_aligned() => bytes
                    .copy_from_slice(&AtomicU32::from_ptr(from.cast()).load(Acquire).to_le_bytes()),
                len => ptr::copy_nonoverlapping(from, bytes.as_mut_ptr(), len),
            }
        }
        Ok(())
    }

    pub fn write(self, client: &dyn Client, bytes: &[u8]) -> Result<(), Errno> {
        let Some(to) = self.pointer() else { return client.write(self.address(), bytes) };
        // SAFETY: As for `read`.
        unsafe {
            if let (Ok(word), true) = (bytes.try_into(), to.cast::<u64>().is_aligned()) {
                AtomicU64::from_ptr(to.cast()).store(u64::from_le_bytes(word), Release);
            } else if let (Ok(word), true) = (bytes.try_into(), to.cast::<u32>().is_aligned()) {
                AtomicU32::from_ptr(to.cast()).store(u32::from_le_bytes(word), Release);
            } else {
                ptr::copy_nonoverlapping(bytes.as_ptr(), to, bytes.len());
            }
        }
        Ok(())
    }

    /// An atomic read-modify-write, which returns the old value.
    pub fn update(
        self,
        client: &dyn Client,
        width: AtomicWidth,
        update: &dyn Fn(u64) -> u64,
    ) -> Result<u64, Errno> {
        if !self.address().is_multiple_of(width.bytes() as u64) {
            return Err(Errno::EFAULT);
        }
        match self.pointer() {
            // SAFETY: A local place is in a live buffer, and this one is aligned.
            Some(pointer) => Ok(unsafe { width.update(pointer, update) }),
            None => client.update(self.address(), width, update),
        }
    }
}

/// A buffer object. Handles, mappings and dma-bufs share it, and the last one frees it.
pub(crate) struct Buffer {
    /// The GPU that it was allocated on.
    pub gpu: usize,
    pub size: u64,
    /// `KFD_IOC_ALLOC_MEM_FLAGS_*`.
    pub flags: u32,
    pub place: Place,
    /// The file and offset from which a client maps it.
    pub file: Option<(Arc<SparseFile>, u64)>,
    /// What clients that share it have told each other.
    pub metadata: Mutex<Option<Box<AmdgpuGemMetadata>>>,
    heap: Option<Arc<Heap>>,
}

impl Buffer {
    /// Part of a device file. Registers belong to no heap.
    pub fn in_file(
        gpu: usize,
        flags: u32,
        file: &Arc<SparseFile>,
        offset: u64,
        size: u64,
        heap: Option<&Arc<Heap>>,
    ) -> Result<Arc<Self>, Errno> {
        let mut buffer = Self::charged(gpu, flags, size, heap)?;
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: The kernel picks an unused address.
        let mapped = unsafe {
            mm::mmap(ptr::null_mut(), size as usize, access, MapFlags::SHARED, &file.fd, offset)
        };
        buffer.place = Place::Local(mapped.map_err(|_| Errno::ENOMEM)?.expose_provenance() as u64);
        buffer.file = Some((file.clone(), offset));
        Ok(Arc::new(buffer))
    }

    pub fn userptr(
        gpu: usize,
        flags: u32,
        address: u64,
        size: u64,
        heap: &Arc<Heap>,
    ) -> Result<Arc<Self>, Errno> {
        let mut buffer = Self::charged(gpu, flags, size, Some(heap))?;
        buffer.place = Place::User(address);
        Ok(Arc::new(buffer))
    }

    fn charged(gpu: usize, flags: u32, size: u64, heap: Option<&Arc<Heap>>) -> Result<Self, Errno> {
        heap.map_or(Ok(()), |heap| heap.take(size))?;
        let (place, metadata) = (Place::User(0), Mutex::default());
        Ok(Self { gpu, size, flags, place, file: None, metadata, heap: heap.cloned() })
    }

    pub fn has(&self, flags: u32) -> bool {
        self.flags & flags != 0
    }

    pub fn is_vram(&self) -> bool {
        self.has(KFD_IOC_ALLOC_MEM_FLAGS_VRAM)
    }

    /// Whether it was asked to be coherent with the CPU in any way.
    pub fn is_coherent(&self) -> bool {
        self.has(
            KFD_IOC_ALLOC_MEM_FLAGS_COHERENT
                | KFD_IOC_ALLOC_MEM_FLAGS_EXT_COHERENT
                | KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED,
        )
    }

    pub fn is_userptr(&self) -> bool {
        self.file.is_none()
    }

    /// Whether this is doorbells or registers, and not memory.
    pub fn is_mmio(&self) -> bool {
        self.heap.is_none()
    }

    /// A word that the driver or firmware shares with the client.
    pub fn word(&self, index: u32) -> &AtomicU64 {
        let offset = u64::from(index) * 8;
        let pointer = self.place.plus(offset).pointer().filter(|_| offset < self.size);
        // SAFETY: The word is aligned, and lies in a mapping that lives as long as `self`.
        unsafe { AtomicU64::from_ptr(pointer.expect("a word of a file buffer").cast()) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let (Some(pointer), Some((file, offset))) = (self.place.pointer(), &self.file) {
            // SAFETY: `in_file` made this mapping, and its last user is gone.
            _ = unsafe { mm::munmap(pointer.cast(), self.size as usize) };
            let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            _ = fs::fallocate(&file.fd, punch, *offset, self.size);
        }
        if let Some(heap) = &self.heap {
            heap.used.fetch_sub(self.size, Relaxed);
        }
    }
}
