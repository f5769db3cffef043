//! Hidden arguments: what a kernel is told besides what its caller passes (C6).

use crate::{
    Shape,
    code::{self, HiddenArgument},
};
use alloc::{boxed::Box, vec::Vec};
use amdgpu_pm4::GpuAddress;
use core::{mem::offset_of, ptr::NonNull};
use zerocopy::{FromZeros, Immutable, IntoBytes};

/// Every hidden argument, laid out as code objects from version 5 on have them (LLVM:
/// AMDGPUUsage), so that one copy fills in all of such a kernel's.
#[derive(FromZeros, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Hidden {
    /// Whole workgroups.
    block_count: [u32; 3],
    group_size: [u16; 3],
    /// The size of the last workgroup, if it is not whole.
    remainder: [u16; 3],
    reserved0: [u8; 16],
    global_offset: [u64; 3],
    grid_dims: u16,
    reserved1: [u8; 6],
    printf_buffer: GpuAddress,
    pub hostcall_buffer: GpuAddress,
    multigrid_sync: GpuAddress,
    pub heap: GpuAddress,
    default_queue: GpuAddress,
    completion_action: GpuAddress,
    dynamic_lds_size: u32,
    reserved2: [u8; 68],
    private_base: u32,
    shared_base: u32,
    queue: GpuAddress,
}

/// A range of [`Hidden`], and where it goes among a kernel's arguments.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    from: u32,
    to: u32,
    len: u32,
}

impl Hidden {
    /// The values for a queue with this descriptor.
    pub fn new(gpu: &kfd::Gpu, queue: GpuAddress) -> Self {
        Self {
            grid_dims: 3,
            private_base: GpuAddress::new(gpu.apertures().scratch_base).high(),
            shared_base: GpuAddress::new(gpu.apertures().lds_base).high(),
            queue,
            ..Self::new_zeroed()
        }
    }

    /// Fills in the hidden arguments of a launch.
    ///
    /// # Safety
    ///
    /// `arguments` has room for the kernel that the runs are of.
    #[inline]
    pub unsafe fn write(
        &mut self,
        shape: &Shape,
        group_size: [u16; 3],
        runs: &[Run],
        arguments: NonNull<u8>,
    ) {
        self.block_count = shape.blocks;
        self.group_size = group_size;
        self.remainder = shape.remainder.map(|size| size as u16);
        self.dynamic_lds_size = shape.shared_bytes;
        let values = NonNull::from(self.as_bytes()).cast::<u8>();
        for &Run { from, to, len } in runs {
            // SAFETY: a run lies within these values, and within the kernel's arguments.
            unsafe {
                arguments
                    .add(to as usize)
                    .copy_from_nonoverlapping(values.add(from as usize), len as usize)
            }
        }
    }

    /// The fewest copies that fill in `arguments`. They also cover the gaps between those.
    pub fn runs(arguments: &[HiddenArgument]) -> Box<[Run]> {
        let mut runs = Vec::<Run>::new();
        for argument in arguments {
            let next = Run {
                from: Self::offset(argument.kind) as u32,
                to: argument.offset,
                len: argument.kind.size(),
            };
            match runs.last_mut() {
                Some(run)
                    if next.from >= run.from + run.len
                        && next.to.checked_sub(run.to) == Some(next.from - run.from) =>
                {
                    run.len = next.from + next.len - run.from;
                }
                _ => runs.push(next),
            }
        }
        runs.into()
    }

    fn offset(kind: code::Hidden) -> usize {
        use code::Hidden::*;
        let element = |array: usize, index: usize| array + index * kind.size() as usize;
        match kind {
            BlockCountX => element(offset_of!(Self, block_count), 0),
            BlockCountY => element(offset_of!(Self, block_count), 1),
            BlockCountZ => element(offset_of!(Self, block_count), 2),
            GroupSizeX => element(offset_of!(Self, group_size), 0),
            GroupSizeY => element(offset_of!(Self, group_size), 1),
            GroupSizeZ => element(offset_of!(Self, group_size), 2),
            RemainderX => element(offset_of!(Self, remainder), 0),
            RemainderY => element(offset_of!(Self, remainder), 1),
            RemainderZ => element(offset_of!(Self, remainder), 2),
            GlobalOffsetX => element(offset_of!(Self, global_offset), 0),
            GlobalOffsetY => element(offset_of!(Self, global_offset), 1),
            GlobalOffsetZ => element(offset_of!(Self, global_offset), 2),
            GridDims => offset_of!(Self, grid_dims),
            PrintfBuffer => offset_of!(Self, printf_buffer),
            HostcallBuffer => offset_of!(Self, hostcall_buffer),
            MultigridSync => offset_of!(Self, multigrid_sync),
            Heap => offset_of!(Self, heap),
            DefaultQueue => offset_of!(Self, default_queue),
            CompletionAction => offset_of!(Self, completion_action),
            DynamicLdsSize => offset_of!(Self, dynamic_lds_size),
            PrivateBase => offset_of!(Self, private_base),
            SharedBase => offset_of!(Self, shared_base),
            QueuePointer => offset_of!(Self, queue),
        }
    }
}
