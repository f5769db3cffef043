//! The packets that HSA specifies.

use super::{Fences, Header, PacketType};
use crate::GpuAddress;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// `hsa_kernel_dispatch_packet_t`: runs a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct KernelDispatch {
    /// Has type [`PacketType::KernelDispatch`].
    pub header: Header,
    /// The number of dimensions, 1 to 3, in the low two bits.
    pub setup: u16,
    /// Work-items in a workgroup.
    pub workgroup_size: [u16; 3],
    /// Zero.
    pub reserved0: u16,
    /// Work-items, not workgroups, in the grid.
    pub grid_size: [u32; 3],
    /// Bytes of scratch for each work-item.
    pub private_segment_size: u32,
    /// Bytes of LDS for each workgroup, fixed and dynamic together.
    pub group_segment_size: u32,
    /// The kernel's [`KernelDescriptor`](crate::descriptor::KernelDescriptor).
    pub kernel_object: GpuAddress,
    /// The kernel's arguments.
    pub kernarg_address: GpuAddress,
    /// Zero.
    pub reserved2: u64,
    /// Decremented when the kernel completes.
    pub completion_signal: GpuAddress,
}

impl KernelDispatch {
    /// A three-dimensional dispatch of one work-item, with no arguments, memory or signal.
    #[inline(always)]
    pub const fn new(fences: Fences, kernel_object: GpuAddress) -> Self {
        Self {
            header: Header::new(PacketType::KernelDispatch, fences),
            setup: 3,
            workgroup_size: [1; 3],
            reserved0: 0,
            grid_size: [1; 3],
            private_segment_size: 0,
            group_segment_size: 0,
            kernel_object,
            kernarg_address: GpuAddress::NULL,
            reserved2: 0,
            completion_signal: GpuAddress::NULL,
        }
    }

    /// The number of dimensions. Zero is an error.
    pub const fn dimensions(&self) -> u16 {
        self.setup & 3
    }
}

/// `hsa_barrier_and_packet_t` and `hsa_barrier_or_packet_t`: holds the queue for signals to be 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Barrier {
    /// Has type [`PacketType::BarrierAnd`] or [`PacketType::BarrierOr`].
    pub header: Header,
    /// Zero.
    pub reserved0: [u16; 3],
    /// The signals to wait for. A null one satisfies AND, and does not satisfy OR.
    pub dep_signal: [GpuAddress; 5],
    /// Zero.
    pub reserved2: u64,
    /// Decremented when the barrier completes.
    pub completion_signal: GpuAddress,
}

impl Barrier {
    /// Waits for all of `signals`.
    #[inline]
    pub const fn and(fences: Fences, signals: [GpuAddress; 5], completion: GpuAddress) -> Self {
        Self {
            header: Header::new(PacketType::BarrierAnd, fences),
            reserved0: [0; 3],
            dep_signal: signals,
            reserved2: 0,
            completion_signal: completion,
        }
    }

    /// Waits for any of `signals`.
    pub const fn or(fences: Fences, signals: [GpuAddress; 5], completion: GpuAddress) -> Self {
        let header = Header::new(PacketType::BarrierOr, fences);
        Self { header, ..Self::and(fences, signals, completion) }
    }

    /// Waits for one signal, unless that is null.
    #[inline]
    pub const fn after(fences: Fences, signal: GpuAddress, completion: GpuAddress) -> Self {
        let none = GpuAddress::NULL;
        Self::and(fences, [signal, none, none, none, none], completion)
    }

    /// Waits for no signal: it only fences and completes.
    #[inline]
    pub const fn marker(fences: Fences, completion: GpuAddress) -> Self {
        Self::and(fences, [GpuAddress::NULL; 5], completion)
    }
}
