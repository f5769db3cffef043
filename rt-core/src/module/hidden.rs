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
    geometry: Geometry,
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

/// The part that nearly every kernel has, and most have nothing besides.
#[derive(FromZeros, IntoBytes, Immutable)]
#[repr(C, packed(2))]
struct Geometry {
    /// Whole workgroups.
    block_count: [u32; 3],
    group_size: [u16; 3],
    /// The size of the last workgroup, if it is not whole.
    remainder: [u16; 3],
    reserved0: [u8; 16],
    global_offset: [u64; 3],
    grid_dims: u16,
}

impl Geometry {
    #[inline(always)]
    fn of(shape: &Shape) -> Self {
        // A larger block is refused before its packet is published.
        let [x, y, z] = shape.block;
        Self {
            block_count: shape.blocks,
            group_size: [x as u16, y as u16, z as u16],
            remainder: shape.remainder,
            grid_dims: 3,
            ..Self::new_zeroed()
        }
    }
}

/// Where one kernel's hidden arguments go.
pub(crate) struct Layout {
    geometry: Option<u32>,
    runs: Box<[Run]>,
}

impl Layout {
    pub fn new(arguments: &[HiddenArgument]) -> Self {
        match *Hidden::runs(arguments) {
            [Run { from: 0, to, len }] if len as usize == size_of::<Geometry>() => {
                Self { geometry: Some(to), runs: Box::default() }
            }
            ref runs => Self { geometry: None, runs: runs.into() },
        }
    }

    pub fn has_only_geometry(&self) -> bool {
        self.runs.is_empty()
    }

    /// Fills in the hidden arguments of a kernel that [has no others](Self::has_only_geometry).
    ///
    /// # Safety
    ///
    /// `arguments` has room for the kernel's.
    #[inline(always)]
    pub unsafe fn write_geometry(&self, shape: &Shape, arguments: NonNull<u8>) {
        if let Some(offset) = self.geometry {
            // SAFETY: passed on to the caller.
            unsafe { arguments.add(offset as usize).cast().write_unaligned(Geometry::of(shape)) };
        }
    }
}

/// A range of [`Hidden`], and where it goes among a kernel's arguments.
#[derive(Clone, Copy)]
struct Run {
    from: u32,
    to: u32,
    len: u32,
}

impl Hidden {
    /// The values for a queue with this descriptor.
    pub fn new(gpu: &kfd::Gpu, queue: GpuAddress) -> Self {
        Self {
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
    /// `arguments` has room for the kernel that the layout is of.
    #[inline(always)]
    pub unsafe fn write(&mut self, shape: &Shape, layout: &Layout, arguments: NonNull<u8>) {
        // SAFETY: passed on to the caller.
        unsafe {
            layout.write_geometry(shape, arguments);
            if !layout.has_only_geometry() {
                (self.geometry, self.dynamic_lds_size) = (Geometry::of(shape), shape.shared_bytes);
                self.write_runs(&layout.runs, arguments);
            }
        }
    }

    /// # Safety
    ///
    /// As for [`write`](Self::write).
    #[cold]
    #[inline(never)]
    unsafe fn write_runs(&self, runs: &[Run], arguments: NonNull<u8>) {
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
    fn runs(arguments: &[HiddenArgument]) -> Vec<Run> {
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
        runs
    }

    fn offset(kind: code::Hidden) -> usize {
        use code::Hidden::*;
        let element = |array: usize, index: usize| array + index * kind.size() as usize;
        match kind {
            BlockCountX => element(offset_of!(Geometry, block_count), 0),
            BlockCountY => element(offset_of!(Geometry, block_count), 1),
            BlockCountZ => element(offset_of!(Geometry, block_count), 2),
            GroupSizeX => element(offset_of!(Geometry, group_size), 0),
            GroupSizeY => element(offset_of!(Geometry, group_size), 1),
            GroupSizeZ => element(offset_of!(Geometry, group_size), 2),
            RemainderX => element(offset_of!(Geometry, remainder), 0),
            RemainderY => element(offset_of!(Geometry, remainder), 1),
            RemainderZ => element(offset_of!(Geometry, remainder), 2),
            GlobalOffsetX => element(offset_of!(Geometry, global_offset), 0),
            GlobalOffsetY => element(offset_of!(Geometry, global_offset), 1),
            GlobalOffsetZ => element(offset_of!(Geometry, global_offset), 2),
            GridDims => offset_of!(Geometry, grid_dims),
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
