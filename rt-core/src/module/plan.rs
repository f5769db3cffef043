//! What launching a kernel takes, worked out once.

use super::hidden::{Hidden, Run};
use crate::{
    Device, Error, LaunchError, MAX_BLOCK_THREADS, Result, Shape,
    code::{self, CodeObject},
    queue::{MAX_ARGUMENT_BYTES, Need},
};
use alloc::{boxed::Box, sync::Arc};
use amdgpu_pm4::GpuAddress;
use core::ptr::NonNull;

/// Where one of the caller's arguments goes. It lies within [`Plan::need`].
#[derive(Clone, Copy)]
pub(crate) struct Field {
    pub offset: u32,
    pub size: u32,
}

impl Field {
    /// # Safety
    ///
    /// `arguments` has room for the field, and `value` is as long.
    #[inline]
    pub unsafe fn write(self, arguments: NonNull<u8>, value: NonNull<u8>) {
        // SAFETY: passed on to the caller.
        unsafe {
            let to = arguments.add(self.offset as usize);
            // Most are pointers or 32-bit numbers, which are not worth a call to `memcpy`.
            match self.size {
                8 => to.cast::<u64>().write_unaligned(value.cast().read_unaligned()),
                4 => to.cast::<u32>().write_unaligned(value.cast().read_unaligned()),
                size => to.copy_from_nonoverlapping(value, size as usize),
            }
        }
    }
}

pub(crate) struct Plan {
    pub descriptor: GpuAddress,
    pub need: Need,
    pub fields: Box<[Field]>,
    pub hidden: Box<[Run]>,
    pub max_threads: u32,
    pub static_lds: u32,
    /// What the GPU has besides that.
    pub max_dynamic_lds: u32,
    pub private_bytes: u32,
    pub wave_size: u32,
    pub dynamic_stack: bool,
    pub buffers_printf: bool,
    pub calls_host: bool,
    pub uses_heap: bool,
    /// Whether it must see all that the host has written so far (M8).
    pub reads_host: bool,
    /// Whether it waits for a word of memory.
    pub blocks: bool,
    /// Whether it needs scratch or any of the above. Most kernels need none.
    pub needs_services: bool,
    object: Arc<CodeObject>,
    index: usize,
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
        Ok(Self {
            descriptor: base + kernel.descriptor_offset,
            need,
            fields: kernel
                .arguments
                .iter()
                .map(|argument| Field { offset: argument.offset, size: argument.size })
                .collect(),
            hidden: Hidden::runs(&kernel.hidden_arguments),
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
            needs_services: private_bytes != 0
                || kernel.uses_dynamic_stack
                || calls_host
                || uses_heap
                || buffers_printf,
            object: object.clone(),
            index,
        })
    }

    pub fn metadata(&self) -> &code::Kernel {
        &self.object.kernels()[self.index]
    }

    pub fn object(&self) -> &CodeObject {
        &self.object
    }

    /// The threads along each axis, if the kernel can be launched so.
    #[inline]
    pub fn check(&self, shape: &Shape) -> Result<[u32; 3]> {
        let grid = shape.grid_threads(self.max_threads).map_err(|problem| self.refuse(problem))?;
        if shape.shared_bytes > self.max_dynamic_lds {
            let bytes = u64::from(self.static_lds) + u64::from(shape.shared_bytes);
            return Err(self.refuse(LaunchError::SharedMemory {
                bytes,
                limit: self.static_lds + self.max_dynamic_lds,
            }));
        }
        Ok(grid)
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
