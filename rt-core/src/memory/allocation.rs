//! What the runtime knows of a live allocation.

use amdgpu_pm4::GpuAddress;
use core::ptr;

/// Where memory lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemoryKind {
    /// A GPU's own memory.
    Device,
    /// Host memory that every GPU can reach.
    Pinned,
}

/// What an allocation was asked for as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryClass {
    /// Where it lives.
    pub kind: MemoryKind,
    /// The index of the device that it was allocated through.
    pub device: usize,
    /// The caller's own. Allocations with different tags share no buffer, so use few.
    pub tag: u32,
}

/// How memory came to have its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// From [`Device::allocate`](crate::Device::allocate) or its relatives.
    Allocated,
    /// The code and variables of a module.
    Module,
    /// The process's own memory, which it has pinned.
    Registered,
    /// Host memory that the driver may move to the GPU that uses it.
    Managed,
    /// From a [`pool`](crate::pool).
    Pool,
    /// Mapped at reserved addresses, by [`vmm`](crate::vmm).
    Mapped,
    /// Another process's, opened by [`ipc`](crate::ipc).
    Imported,
}

/// A live allocation, from [`Runtime::find`](crate::Runtime::find).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allocation {
    /// Its start. Memory from [`Device::pin`](crate::Device::pin) may have one for the CPU and
    /// another for the GPUs, and this is then of the kind that was looked up.
    pub address: GpuAddress,
    /// For the GPUs, and for the CPU.
    pub(super) starts: [u64; 2],
    /// The size that was asked for.
    pub bytes: usize,
    /// What it was asked for as.
    pub class: MemoryClass,
    /// How it was made.
    pub origin: Origin,
    /// Whether [`Runtime::free`](crate::Runtime::free) takes it.
    pub can_be_freed: bool,
    /// Whether copies that are called blocking must wait even when the host cannot see the result.
    pub sync_memops: bool,
}

impl Allocation {
    /// One that has the same address everywhere.
    pub(crate) fn new(
        address: GpuAddress,
        bytes: usize,
        class: MemoryClass,
        origin: Origin,
    ) -> Self {
        Self {
            address,
            starts: [address.get(); 2],
            bytes,
            class,
            origin,
            can_be_freed: matches!(origin, Origin::Allocated | Origin::Managed | Origin::Pool),
            sync_memops: false,
        }
    }

    /// What kernels call an address of this allocation.
    #[inline]
    pub fn for_gpu(&self, address: GpuAddress) -> GpuAddress {
        GpuAddress::new(self.starts[0] + (address - self.address))
    }

    /// What the CPU calls an address of this allocation.
    #[inline]
    pub fn for_host(&self, address: GpuAddress) -> *mut u8 {
        ptr::with_exposed_provenance_mut((self.starts[1] + (address - self.address)) as usize)
    }

    /// The bytes from an address of this allocation to its end.
    #[inline]
    pub fn bytes_from(&self, address: GpuAddress) -> usize {
        self.bytes - (address - self.address) as usize
    }

    /// Refuses a range that starts in this allocation and does not end in it.
    #[inline]
    pub fn check_extent(&self, address: GpuAddress, bytes: usize) -> crate::Result<()> {
        let available = self.bytes_from(address);
        if bytes > available {
            return Err(crate::Error::Overrun { address, bytes, available });
        }
        Ok(())
    }
}
