//! What a code object says about each of its kernels.

use super::Name;
use alloc::vec::Vec;
use amdgpu_pm4::descriptor::KernelDescriptor;
use core::ffi::CStr;

/// A kernel. Its descriptor and entry point lie in the code object, suitably aligned, and its
/// arguments lie within `kernarg_size`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kernel {
    pub(super) name: Name,
    /// When it runs.
    pub kind: KernelKind,
    /// From the load address to the descriptor, which a dispatch packet points at.
    pub descriptor_offset: u64,
    /// A copy of the descriptor. It has the fixed sizes of LDS and scratch, and the wave size.
    pub descriptor: KernelDescriptor,
    /// The arguments that a caller passes, in order.
    pub arguments: Vec<Argument>,
    /// The arguments that the runtime adds (C6). Unused ones are left out.
    pub hidden_arguments: Vec<HiddenArgument>,
    /// The bytes of all arguments, hidden ones included.
    pub kernarg_size: u32,
    /// What their address must be a multiple of: a power of two, and at least 16 (C5).
    pub kernarg_alignment: u32,
    /// Whether it needs more scratch than the fixed size, by an amount that is not known (C5).
    pub uses_dynamic_stack: bool,
    /// Whether it assumes that the grid is a whole number of workgroups.
    pub uniform_workgroups: bool,
    /// The most work-items that a workgroup may have.
    pub max_workgroup_size: u32,
    /// The scalar registers that a wave uses.
    pub sgprs: u32,
    /// The vector registers that a work-item uses, with the accumulation registers.
    pub vgprs: u32,
    /// The accumulation registers that a work-item uses.
    pub agprs: u32,
}

impl Kernel {
    /// The kernel's name, which is mangled unless it was declared `extern "C"`.
    pub fn name(&self) -> &str {
        self.name.as_str()
    }

    /// The same name, for C.
    pub fn c_name(&self) -> &CStr {
        self.name.as_c_str()
    }
}

/// When a kernel runs (C8).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KernelKind {
    /// When it is launched.
    Normal,
    /// After loading, to construct globals.
    Init,
    /// Before unloading, to destroy them.
    Fini,
}

/// An argument that a caller passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Argument {
    /// Where it lies among the arguments.
    pub offset: u32,
    /// Its size in bytes.
    pub size: u32,
    /// What it is.
    pub kind: ArgumentKind,
}

/// An argument that the runtime adds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HiddenArgument {
    /// Where it lies among the arguments. Its size follows from its kind.
    pub offset: u32,
    /// What it is.
    pub kind: Hidden,
}

/// Declares an enum whose variants are `.value_kind`s of LLVM's metadata.
macro_rules! value_kinds {
    ($(#[$doc:meta])* $enum:ident { $($(#[$about:meta])* $variant:ident = $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(missing_docs)]
        pub enum $enum {
            $($(#[$about])* $variant,)*
        }

        impl $enum {
            /// The kind's name in the metadata.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            pub(super) fn named(name: &[u8]) -> Option<Self> {
                $(if name == $name.as_bytes() {
                    return Some(Self::$variant);
                })*
                None
            }
        }
    };
}

value_kinds! {
    /// What an [`Argument`] is. HIP uses only the first two, and copies the bytes of either.
    ArgumentKind {
        ByValue = "by_value",
        GlobalBuffer = "global_buffer",
        DynamicSharedPointer = "dynamic_shared_pointer",
        Sampler = "sampler",
        Image = "image",
        Pipe = "pipe",
        Queue = "queue",
    }
}

value_kinds! {
    /// What a [`HiddenArgument`] is.
    Hidden {
        /// Whole workgroups in the grid, not counting a partial one.
        BlockCountX = "hidden_block_count_x",
        BlockCountY = "hidden_block_count_y",
        BlockCountZ = "hidden_block_count_z",
        /// Work-items in a whole workgroup.
        GroupSizeX = "hidden_group_size_x",
        GroupSizeY = "hidden_group_size_y",
        GroupSizeZ = "hidden_group_size_z",
        /// Work-items in the partial workgroup, or zero if there is none.
        RemainderX = "hidden_remainder_x",
        RemainderY = "hidden_remainder_y",
        RemainderZ = "hidden_remainder_z",
        /// The first work-item's global index, which is zero in HIP.
        GlobalOffsetX = "hidden_global_offset_x",
        GlobalOffsetY = "hidden_global_offset_y",
        GlobalOffsetZ = "hidden_global_offset_z",
        /// The number of dimensions.
        GridDims = "hidden_grid_dims",
        /// The buffer for buffered printf (H5).
        PrintfBuffer = "hidden_printf_buffer",
        /// The queue's hostcall buffer (H1).
        HostcallBuffer = "hidden_hostcall_buffer",
        /// The grid barrier's block (H7).
        MultigridSync = "hidden_multigrid_sync_arg",
        /// The state of device-side malloc (H6).
        Heap = "hidden_heap_v1",
        /// For OpenCL's device-side enqueue.
        DefaultQueue = "hidden_default_queue",
        /// For OpenCL's device-side enqueue.
        CompletionAction = "hidden_completion_action",
        /// The bytes of LDS that the launch added.
        DynamicLdsSize = "hidden_dynamic_lds_size",
        /// The high word of the scratch aperture.
        PrivateBase = "hidden_private_base",
        /// The high word of the LDS aperture.
        SharedBase = "hidden_shared_base",
        /// The queue's `amd_queue_t`.
        QueuePointer = "hidden_queue_ptr",
    }
}

impl Hidden {
    /// The argument's size in bytes.
    pub const fn size(self) -> u32 {
        use Hidden::*;
        match self {
            GroupSizeX | GroupSizeY | GroupSizeZ | RemainderX | RemainderY | RemainderZ
            | GridDims => 2,
            BlockCountX | BlockCountY | BlockCountZ | DynamicLdsSize | PrivateBase | SharedBase => {
                4
            }
            _ => 8,
        }
    }
}
