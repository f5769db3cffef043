//! The kernel descriptor, from which firmware sets up a kernel's waves (C4).
//!
//! The layout and names are those of LLVM's `AMDHSAKernelDescriptor.h`. The compiler writes
//! descriptors, so their fields are only read here.

use crate::{Family, GpuAddress};
use bitfield::bitfield;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// `kernel_descriptor_t`: what a kernel's `.kd` symbol names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct KernelDescriptor {
    /// Bytes of LDS, without the dynamic part.
    pub group_segment_fixed_size: u32,
    /// Bytes of scratch for each work-item, without a dynamic stack.
    pub private_segment_fixed_size: u32,
    /// Bytes of arguments, or zero if the compiler did not say.
    pub kernarg_size: u32,
    /// Zero.
    pub reserved0: [u8; 4],
    /// From the descriptor to the first instruction.
    pub kernel_code_entry_byte_offset: i64,
    /// Zero.
    pub reserved1: [u8; 20],
    /// `COMPUTE_PGM_RSRC3`.
    pub compute_pgm_rsrc3: Rsrc3,
    /// `COMPUTE_PGM_RSRC1`.
    pub compute_pgm_rsrc1: Rsrc1,
    /// `COMPUTE_PGM_RSRC2`.
    pub compute_pgm_rsrc2: Rsrc2,
    /// The user SGPRs that the kernel expects, and its wave size.
    pub kernel_code_properties: CodeProperties,
    /// The arguments that the kernel would like in SGPRs (C7).
    pub kernarg_preload: KernargPreload,
    /// Zero.
    pub reserved3: [u8; 4],
}

const _: () = assert!(size_of::<KernelDescriptor>() == 64);

impl KernelDescriptor {
    /// What a descriptor's address must be a multiple of.
    pub const ALIGNMENT: u64 = 64;
    /// What the entry point must be a multiple of.
    pub const ENTRY_ALIGNMENT: u64 = 256;
    /// How far past the entry point firmware starts a wave whose arguments it has preloaded.
    pub const PRELOAD_ENTRY_OFFSET: u64 = 256;

    /// The entry point of the descriptor at `address`.
    pub const fn entry(&self, address: GpuAddress) -> GpuAddress {
        address.wrapping_offset(self.kernel_code_entry_byte_offset)
    }

    /// The lanes in a wave: 32 or 64.
    pub fn wave_size(&self) -> u32 {
        if self.kernel_code_properties.enable_wavefront_size32() { 32 } else { 64 }
    }
}

bitfield! {
    /// `COMPUTE_PGM_RSRC1`: register counts and floating-point modes.
    #[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
    #[repr(transparent)]
    pub struct Rsrc1(pub u32);
    impl Debug;
    /// Blocks of VGPRs, less one. See [`vgprs`](Self::vgprs).
    pub granulated_workitem_vgpr_count, _: 5, 0;
    /// Blocks of SGPRs, less one. Only gfx9 reads it.
    pub granulated_wavefront_sgpr_count, _: 9, 6;
    /// The waves' starting priority.
    pub priority, _: 11, 10;
    /// The low byte of the MODE register: the next four fields together.
    pub float_mode, _: 19, 12;
    /// How 32-bit floats round.
    pub float_round_mode_32, _: 13, 12;
    /// How 16-bit and 64-bit floats round.
    pub float_round_mode_16_64, _: 15, 14;
    /// Which 32-bit denormals are kept: inputs (bit 0) and results (bit 1).
    pub float_denorm_mode_32, _: 17, 16;
    /// The same for 16-bit and 64-bit floats.
    pub float_denorm_mode_16_64, _: 19, 18;
    /// Waves start in the trap handler's mode.
    pub privileged, _: 20;
    /// Clamping turns NaN into zero. Before gfx12.
    pub enable_dx10_clamp, _: 21;
    /// Signalling NaNs are quieted. Before gfx12.
    pub enable_ieee_mode, _: 23;
    /// 16-bit overflow gives the largest finite value.
    pub fp16_overflow, _: 26;
    /// A workgroup may span both CUs of a WGP. From gfx10 on.
    pub wgp_mode, _: 29;
    /// Loads and samples report completion in order. From gfx10 on.
    pub mem_ordered, _: 30;
    /// Every wave makes progress. From gfx10 on.
    pub fwd_progress, _: 31;
}

impl Rsrc1 {
    /// The VGPRs that each lane may use, with the accumulation registers on gfx90a and later gfx9.
    pub fn vgprs(self, family: Family, wave_size: u32) -> u32 {
        let block = if family == Family::Gfx9 || wave_size == 32 { 8 } else { 4 };
        (self.granulated_workitem_vgpr_count() + 1) * block
    }
}

bitfield! {
    /// `COMPUTE_PGM_RSRC2`: the registers that hardware initialises, and exceptions.
    #[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
    #[repr(transparent)]
    pub struct Rsrc2(pub u32);
    impl Debug;
    /// Waves are given scratch.
    pub enable_private_segment, _: 0;
    /// The SGPRs that firmware fills, preloaded arguments included.
    pub user_sgpr_count, _: 5, 1;
    /// A trap handler is present. Firmware sets this.
    pub enable_trap_handler, _: 6;
    /// An SGPR holds the workgroup's X index.
    pub enable_sgpr_workgroup_id_x, _: 7;
    /// An SGPR holds the workgroup's Y index.
    pub enable_sgpr_workgroup_id_y, _: 8;
    /// An SGPR holds the workgroup's Z index.
    pub enable_sgpr_workgroup_id_z, _: 9;
    /// An SGPR holds the wave's place in its workgroup.
    pub enable_sgpr_workgroup_info, _: 10;
    /// How many of the work-item's indices are given, less one.
    pub enable_vgpr_workitem_id, _: 12, 11;
    /// Blocks of LDS. Under AQL, firmware sets this from the packet.
    pub granulated_lds_size, _: 23, 15;
    /// The arithmetic exceptions that trap.
    pub enable_exceptions, _: 30, 24;
}

bitfield! {
    /// `COMPUTE_PGM_RSRC3`, whose fields depend on the family.
    #[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
    #[repr(transparent)]
    pub struct Rsrc3(pub u32);
    impl Debug;
    /// gfx9: the first accumulation register is VGPR `4 * (accum_offset + 1)`.
    pub accum_offset, _: 5, 0;
    /// gfx9: a workgroup's waves may run on different CUs.
    pub tg_split, _: 16;
    /// gfx10 and gfx11: blocks of VGPRs that the halves of a wave64 share.
    pub shared_vgpr_count, _: 3, 0;
    /// gfx11: the 128-byte lines of code that are fetched ahead of a wave's start.
    pub inst_pref_size_gfx11, _: 9, 4;
    /// gfx12: the same.
    pub inst_pref_size_gfx12, _: 11, 4;
}

bitfield! {
    /// `kernel_code_properties`. The user SGPRs that are enabled pack in this order.
    #[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
    #[repr(transparent)]
    pub struct CodeProperties(pub u16);
    impl Debug;
    /// Four SGPRs hold the scratch resource descriptor.
    pub enable_sgpr_private_segment_buffer, _: 0;
    /// Two SGPRs point at the dispatch packet.
    pub enable_sgpr_dispatch_ptr, _: 1;
    /// Two SGPRs point at the queue descriptor.
    pub enable_sgpr_queue_ptr, _: 2;
    /// Two SGPRs point at the arguments.
    pub enable_sgpr_kernarg_segment_ptr, _: 3;
    /// Two SGPRs hold the packet's index.
    pub enable_sgpr_dispatch_id, _: 4;
    /// Two SGPRs hold the scratch address.
    pub enable_sgpr_flat_scratch_init, _: 5;
    /// One SGPR holds a work-item's scratch size.
    pub enable_sgpr_private_segment_size, _: 6;
    /// Waves have 32 lanes.
    pub enable_wavefront_size32, _: 10;
    /// The compiler could not bound the stack (C5).
    pub uses_dynamic_stack, _: 11;
}

bitfield! {
    /// `kernarg_preload`: the arguments that follow the other user SGPRs.
    #[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
    #[repr(transparent)]
    pub struct KernargPreload(pub u16);
    impl Debug;
    /// How many dwords are loaded.
    pub length, _: 6, 0;
    /// The dword of the arguments at which they start.
    pub offset, _: 15, 7;
}
