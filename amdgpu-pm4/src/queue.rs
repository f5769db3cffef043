//! The queue descriptor and the signal, which the host shares with firmware.
//!
//! The layouts and names are those of ROCr's `amd_hsa_queue.h` and `amd_hsa_signal.h`. Firmware
//! writes to both while they are in use: reach a live field through an atomic at its
//! [`offset_of!`](core::mem::offset_of), never through a reference to the struct.

use crate::GpuAddress;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// `hsa_queue_t`: the part of a queue that HSA specifies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct HsaQueue {
    /// 0 if several threads may write packets, 1 if only one does, 2 if cooperative.
    pub queue_type: u32,
    /// [`FEATURE_KERNEL_DISPATCH`](Self::FEATURE_KERNEL_DISPATCH).
    pub features: u32,
    /// The ring.
    pub base_address: GpuAddress,
    /// An [`AmdSignal`] of the doorbell kind, for kernels that enqueue work.
    pub doorbell_signal: GpuAddress,
    /// The ring's length in packets.
    pub size: u32,
    /// Zero.
    pub reserved1: u32,
    /// Tells this queue from the process's others.
    pub id: u64,
}

impl HsaQueue {
    /// `HSA_QUEUE_FEATURE_KERNEL_DISPATCH`.
    pub const FEATURE_KERNEL_DISPATCH: u32 = 1;
}

/// `amd_queue_t`: an AQL queue as firmware and kernels see it (Q11).
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C, align(64))]
pub struct AmdQueue {
    /// The ring and its size.
    pub hsa_queue: HsaQueue,
    /// With [`CAPS_SW_ASYNC_RECLAIM`](Self::CAPS_SW_ASYNC_RECLAIM), the struct is longer (S7).
    pub caps: u32,
    /// Zero.
    pub reserved1: [u32; 3],
    /// How many packets the host has written.
    pub write_dispatch_id: u64,
    /// The high word of the flat addresses that reach LDS.
    pub group_segment_aperture_base_hi: u32,
    /// The high word of the flat addresses that reach scratch.
    pub private_segment_aperture_base_hi: u32,
    /// The number of CUs, less one.
    pub max_cu_id: u32,
    /// The number of waves in a CU, less one.
    pub max_wave_id: u32,
    /// Unused from gfx9 on.
    pub max_legacy_doorbell_dispatch_id_plus_1: u64,
    /// Unused from gfx9 on.
    pub legacy_doorbell_lock: u32,
    /// Zero.
    pub reserved2: [u32; 9],
    /// How many packets firmware has consumed, which is not how many have completed (Q13).
    pub read_dispatch_id: u64,
    /// The offset of `read_dispatch_id`, by which firmware finds the start of this struct.
    pub read_dispatch_id_field_base_byte_offset: u32,
    /// An encoded [`TmpringSize`](crate::scratch::TmpringSize).
    pub compute_tmpring_size: u32,
    /// An encoded [`ScratchResource`](crate::scratch::ScratchResource).
    pub scratch_resource_descriptor: [u32; 4],
    /// The scratch memory.
    pub scratch_backing_memory_location: GpuAddress,
    /// Its size, which only the longer struct's firmware reads.
    pub scratch_backing_memory_byte_size: u64,
    /// A wave's bytes of scratch, divided by 64.
    pub scratch_wave64_lane_byte_size: u32,
    /// Any of the `PROPERTY_` bits.
    pub queue_properties: u32,
    /// Zero.
    pub reserved4: [u32; 2],
    /// The signal that firmware sets to an `INACTIVE_` code when it stalls (S5).
    pub queue_inactive_signal: GpuAddress,
    /// Zero.
    pub reserved5: [u32; 14],
}

impl AmdQueue {
    /// The host has provided `amd_queue_v2_t`.
    pub const CAPS_SW_ASYNC_RECLAIM: u32 = 1 << 1;

    /// Pointers are 64 bits wide.
    pub const PROPERTY_IS_PTR64: u32 = 1 << 1;
    /// Firmware writes start and end times to completion signals.
    pub const PROPERTY_ENABLE_PROFILING: u32 = 1 << 3;
    /// The scratch serves one dispatch (S7).
    pub const PROPERTY_USE_SCRATCH_ONCE: u32 = 1 << 4;

    /// A wave64 dispatch needs more scratch than the queue has.
    pub const INACTIVE_SCRATCH_WAVE64: i64 = 0x1;
    /// A wave32 dispatch needs more scratch than the queue has.
    pub const INACTIVE_SCRATCH_WAVE32: i64 = 0x400;
    /// Either of those.
    pub const INACTIVE_SCRATCH: i64 = Self::INACTIVE_SCRATCH_WAVE64 | Self::INACTIVE_SCRATCH_WAVE32;
    /// The dispatch that had scratch for one use has completed.
    pub const INACTIVE_SCRATCH_USED: i64 = 0x200;
}

/// `amd_signal_t`: a counter that firmware decrements, and how to wake its waiters (Q15).
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C, align(64))]
pub struct AmdSignal {
    /// [`KIND_USER`](Self::KIND_USER), or -1 for a doorbell.
    pub kind: i64,
    /// The value, or a doorbell's address.
    pub value: i64,
    /// The event's slot in the event page. If it is null, no interrupt is raised.
    pub event_mailbox_ptr: GpuAddress,
    /// The event to wake.
    pub event_id: u32,
    /// Zero.
    pub reserved1: u32,
    /// When the packet started, in GPU ticks.
    pub start_ts: u64,
    /// When the packet ended, in GPU ticks.
    pub end_ts: u64,
    /// A doorbell's queue.
    pub queue_ptr: GpuAddress,
    /// Zero.
    pub reserved3: [u32; 2],
}

impl AmdSignal {
    /// An ordinary signal.
    pub const KIND_USER: i64 = 1;
}

const _: () = assert!(size_of::<AmdQueue>() == 256 && size_of::<AmdSignal>() == 64);
