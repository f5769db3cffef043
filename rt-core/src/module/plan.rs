//! What launching a kernel takes, worked out once.

use super::hidden::Layout;
use crate::{
    Device, Error, LaunchError, MAX_BLOCK_THREADS, Result, Shape,
    code::{self, CodeObject},
    device::DeviceKey,
    queue::{MAX_ARGUMENT_BYTES, Need, scratch::MAX_WAVE_BYTES},
};
use alloc::{boxed::Box, sync::Arc};
use amdgpu_pm4::{
    GpuAddress,
    aql::{Fences, KernelDispatch},
};
use core::ptr::NonNull;

/// Where one of the caller's arguments goes. It lies within [`Plan::need`].
#[derive(Clone, Copy)]
pub(crate) struct Field {
    pub offset: u32,
    pub size: u32,
}

impl Field {
    /// [`write`](Self::write), for a field of 4 or 8 bytes.
    ///
    /// # Safety
    ///
    /// As for that.
    #[inline(always)]
    pub unsafe fn write_word(self, arguments: NonNull<u8>, value: NonNull<u8>) {
        // SAFETY: passed on to the caller.
        unsafe {
            let to = arguments.add(self.offset as usize);
            match self.size {
                8 => to.cast::<u64>().write_unaligned(value.cast().read_unaligned()),
                _ => to.cast::<u32>().write_unaligned(value.cast().read_unaligned()),
            }
        }
    }

    /// # Safety
    ///
    /// `arguments` has room for the field, and `value` is as long.
    #[inline(always)]
    pub unsafe fn write(self, arguments: NonNull<u8>, value: NonNull<u8>) {
        // SAFETY: passed on to the caller.
        unsafe {
            let to = arguments.add(self.offset as usize);
            // Most are pointers or 32-bit numbers, and none is worth a call to `memcpy`.
            match self.size {
                4 | 8 => self.write_word(arguments, value),
                size => core::arch::asm!(
                    "rep movsb",
                    inout("rdi") to.as_ptr() => _,
                    inout("rsi") value.as_ptr() => _,
                    inout("rcx") size as usize => _,
                    options(nostack, preserves_flags),
                ),
            }
        }
    }
}

/// What a kernel needs besides its arguments.
pub(crate) struct Services {
    pub private_bytes: u32,
    pub heap: GpuAddress,
}

pub(crate) struct Plan {
    pub descriptor: GpuAddress,
    pub need: Need,
    pub fields: Box<[Field]>,
    /// Its device, if it is of the commonest kind: plain, with no scratch, with fields of 4 or 8 bytes,
    /// and with no hidden arguments but its geometry. Otherwise zero.
    pub common_on: DeviceKey,
    pub hidden: Layout,
    pub max_threads: u32,
    pub static_lds: u32,
    /// What the GPU has besides that.
    pub max_dynamic_lds: u32,
    pub private_bytes: u32,
    pub wave_size: u32,
    /// Whether launching it takes nothing but room in the rings, and scratch of a fixed size.
    pub is_plain: bool,
    /// The scratch of a wave, without a dynamic stack.
    pub fixed_wave_bytes: u64,
    pub dynamic_stack: bool,
    pub buffers_printf: bool,
    pub calls_host: bool,
    pub uses_heap: bool,
    /// Whether it must see all that the host has written so far (M8).
    pub reads_host: bool,
    /// Whether it waits for a word of memory.
    pub blocks: bool,

    pub object: Arc<CodeObject>,
    /// The kernel's place in the object.
    pub index: usize,
}

impl Plan {
    /// For the kernel at `index` in a code object that is loaded at `base`.
    pub fn new(
        device: &Device,
        object: &Arc<CodeObject>,
        base: GpuAddress,
        index: usize,
    ) -> Result<Self> {
        let kernel = &object.kernels()[index];
        let refuse = |problem| Error::Launch { kernel: kernel.name().into(), problem };
        let too_large = LaunchError::ArgumentsTooLarge {
            bytes: kernel.kernarg_size,
            limit: MAX_ARGUMENT_BYTES,
        };
        let need = Need::with_arguments(kernel.kernarg_size, kernel.kernarg_alignment)
            .ok_or_else(|| refuse(too_large))?;
        let (static_lds, limit) =
            (kernel.descriptor.group_segment_fixed_size, device.node().lds_size_in_kb * 1024);
        let too_much_lds = LaunchError::SharedMemory { bytes: static_lds.into(), limit };

        let takes = |kind| kernel.hidden_arguments.iter().any(|argument| argument.kind == kind);
        let (calls_host, uses_heap) =
            (takes(code::Hidden::HostcallBuffer), takes(code::Hidden::Heap));
        let buffers_printf = takes(code::Hidden::PrintfBuffer);
        let private_bytes = kernel.descriptor.private_segment_fixed_size;
        let plan = Self {
            descriptor: base + kernel.descriptor_offset,
            need,
            fields: kernel
                .arguments
                .iter()
                .map(|argument| Field { offset: argument.offset, size: argument.size })
                .collect(),
            common_on: 0,
            hidden: Layout::new(&kernel.hidden_arguments),
            max_threads: kernel.max_workgroup_size.min(MAX_BLOCK_THREADS),
            static_lds,
            max_dynamic_lds: limit.checked_sub(static_lds).ok_or_else(|| refuse(too_much_lds))?,
            private_bytes,
            wave_size: kernel.descriptor.wave_size(),
            dynamic_stack: kernel.uses_dynamic_stack,
            calls_host,
            uses_heap,
            reads_host: false,
            blocks: false,
            buffers_printf,
            fixed_wave_bytes: u64::from(private_bytes) * u64::from(kernel.descriptor.wave_size()),
            is_plain: !(kernel.uses_dynamic_stack
                || calls_host
                || uses_heap
                || buffers_printf
                || !need.is_simple()
                || device.runtime().gate().is_some()
                || device.runtime().settings().launch_blocking),
            object: object.clone(),
            index,
        };
        let is_common = plan.is_plain
            && private_bytes == 0
            && plan.fields.iter().all(|field| matches!(field.size, 4 | 8))
            && plan.hidden.has_only_geometry();
        Ok(Self { common_on: if is_common { device.key() } else { 0 }, ..plan })
    }

    pub fn metadata(&self) -> &code::Kernel {
        &self.object.kernels()[self.index]
    }

    /// The scratch that a wave needs, if each of its threads has this much.
    #[inline(always)]
    pub fn wave_bytes(&self, private_bytes: u32) -> u64 {
        u64::from(private_bytes) * u64::from(self.wave_size)
    }

    pub fn object(&self) -> &CodeObject {
        &self.object
    }

    /// The threads along each axis, if the kernel can be launched so. Unless `any_size`, the grid
    /// must also be [ordinary](Shape::ordinary_grid_threads).
    #[inline(always)]
    pub fn fits(&self, shape: &Shape, any_size: bool) -> Option<[u32; 3]> {
        let grid = match any_size {
            true => shape.grid_threads(self.max_threads),
            false => shape.ordinary_grid_threads(self.max_threads),
        };
        grid.filter(|_| shape.shared_bytes <= self.max_dynamic_lds)
    }

    /// The same for any size, or what is wrong.
    pub fn check(&self, shape: &Shape) -> Result<[u32; 3]> {
        self.fits(shape, true).ok_or_else(|| {
            let bytes = u64::from(self.static_lds) + u64::from(shape.shared_bytes);
            let too_much =
                LaunchError::SharedMemory { bytes, limit: self.static_lds + self.max_dynamic_lds };
            self.refuse(shape.problem(self.max_threads).unwrap_or(too_much))
        })
    }

    /// The part of a launch that may have to wait, and so comes before any lock is taken.
    pub fn services(&self, device: &Device) -> Result<Services> {
        let stack = if self.dynamic_stack { device.stack_limit() } else { 0 };
        let private_bytes = self.private_bytes.max(stack);
        if self.wave_bytes(private_bytes) > MAX_WAVE_BYTES {
            let limit = (MAX_WAVE_BYTES / u64::from(self.wave_size)) as u32;
            return Err(self.refuse(LaunchError::Scratch { bytes: private_bytes, limit }));
        }
        if (self.calls_host || self.buffers_printf) && !device.host_link()?.atomics {
            return Err(self.refuse(LaunchError::NoAtomics));
        }
        let heap = if self.uses_heap { device.heap()? } else { GpuAddress::NULL };
        Ok(Services { private_bytes, heap })
    }

    /// The packet of a launch.
    #[inline(always)]
    pub fn packet(
        &self,
        shape: &Shape,
        grid_size: [u32; 3],
        kernarg_address: GpuAddress,
        fences: Fences,
    ) -> KernelDispatch {
        // It fits, so each side has 16 bits.
        let [x, y, z] = shape.block;
        KernelDispatch {
            workgroup_size: [x as u16, y as u16, z as u16],
            grid_size,
            private_segment_size: self.private_bytes,
            group_segment_size: self.static_lds + shape.shared_bytes,
            kernarg_address,
            ..KernelDispatch::new(fences, self.descriptor)
        }
    }

    /// Sets a hidden address that differs from launch to launch, if the kernel takes it.
    ///
    /// # Safety
    ///
    /// `arguments` has room for the kernel's.
    pub unsafe fn set_hidden(&self, arguments: NonNull<u8>, kind: code::Hidden, value: GpuAddress) {
        for argument in
            self.metadata().hidden_arguments.iter().filter(|argument| argument.kind == kind)
        {
            // SAFETY: it lies within the arguments.
            unsafe { arguments.add(argument.offset as usize).cast().write_unaligned(value) }
        }
    }

    /// The bytes from the first argument to the end of the last that a caller passes.
    pub fn argument_bytes(&self) -> usize {
        self.fields.iter().map(|field| (field.offset + field.size) as usize).max().unwrap_or(0)
    }

    #[cold]
    pub fn refuse(&self, problem: LaunchError) -> Error {
        Error::Launch { kernel: self.metadata().name().into(), problem }
    }
}
