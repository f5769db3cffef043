//! Launching kernels.
//!
//! A steady launch takes two uncontended locks, writes its arguments and one packet, and rings the
//! doorbell. It makes no system call and no allocation, and carries no signal.

use super::Turn;
use crate::{
    Arguments, Kernel, LaunchError, Result, Shape, Stream,
    hostcall::Hostcalls,
    module::Plan,
    queue::{
        Need,
        scratch::{Demand, MAX_WAVE_BYTES},
    },
};
use amdgpu_pm4::{GpuAddress, aql::KernelDispatch};
use core::{ffi::c_void, ptr::NonNull};
use zerocopy::IntoBytes;

/// Most arguments are pointers or 32-bit numbers, which are not worth a call to `memcpy`.
#[inline]
unsafe fn copy_argument(to: *mut u8, from: *const u8, size: u32) {
    // SAFETY: the caller vouches for both places.
    unsafe {
        match size {
            8 => to.cast::<u64>().write_unaligned(from.cast::<u64>().read_unaligned()),
            4 => to.cast::<u32>().write_unaligned(from.cast::<u32>().read_unaligned()),
            _ => to.copy_from_nonoverlapping(from, size as usize),
        }
    }
}

impl Stream {
    /// Launches a kernel. The number and sizes of the arguments are checked.
    ///
    /// # Safety
    ///
    /// A kernel can write to any memory that the GPU maps. It must stay within what it is given,
    /// and the host must not use a [`PinnedBuffer`](crate::PinnedBuffer) while the kernel does.
    #[inline]
    pub unsafe fn launch(
        &self,
        kernel: &Kernel,
        shape: Shape,
        arguments: impl Arguments,
    ) -> Result<()> {
        self.run(kernel, |plan| {
            // SAFETY: passed on to the caller.
            arguments.with_bytes(|values| unsafe { self.dispatch_values(plan, &shape, values) })
        })
    }

    /// Launches a kernel with an array of pointers to its arguments, as HIP's `kernelParams`.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch). Unless it is null, the array has a pointer for each
    /// argument, which is null or points at a value of that argument's size.
    #[inline]
    pub unsafe fn launch_raw(
        &self,
        kernel: &Kernel,
        shape: Shape,
        arguments: *const *const c_void,
    ) -> Result<()> {
        self.run(kernel, |plan| {
            if arguments.is_null() && !plan.fields.is_empty() {
                return Err(plan
                    .refuse(LaunchError::ArgumentCount { expected: plan.fields.len(), given: 0 }));
            }
            let write = |to: NonNull<u8>, _| {
                plan.fields.iter().enumerate().try_for_each(|(index, field)| {
                    // SAFETY: the caller vouches for the array and its values, and the field lies
                    // within the arguments.
                    unsafe {
                        let from = NonNull::new(arguments.add(index).read().cast_mut());
                        let from =
                            from.ok_or_else(|| plan.refuse(LaunchError::NullArgument(index)))?;
                        copy_argument(
                            to.add(field.offset as usize).as_ptr(),
                            from.as_ptr().cast(),
                            field.size,
                        );
                    }
                    Ok(())
                })
            };
            // SAFETY: passed on to the caller.
            unsafe { self.dispatch(plan, &shape, plan.need, write) }
        })
    }

    /// Launches a kernel with its arguments laid out already, as HIP's `extra`.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    pub unsafe fn launch_packed(
        &self,
        kernel: &Kernel,
        shape: Shape,
        arguments: &[u8],
    ) -> Result<()> {
        // SAFETY: passed on to the caller.
        self.run(kernel, |plan| unsafe { self.dispatch_packed(plan, &shape, arguments) })
    }

    #[inline]
    fn run(&self, kernel: &Kernel, dispatch: impl FnOnce(&Plan) -> Result<()>) -> Result<()> {
        let loaded = kernel.module().device();
        if *loaded != self.device {
            self.device.same_runtime(loaded)?;
            return Err(kernel.plan.refuse(LaunchError::WrongDevice {
                loaded: loaded.index(),
                stream: self.device.index(),
            }));
        }
        dispatch(&kernel.plan)?;
        if self.device.runtime().settings().launch_blocking { self.synchronize() } else { Ok(()) }
    }

    pub(super) unsafe fn dispatch_values(
        &self,
        plan: &Plan,
        shape: &Shape,
        values: &[&[u8]],
    ) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { self.dispatch(plan, shape, plan.need, |to, _| write_values(plan, to, values)) }
    }

    pub(crate) unsafe fn dispatch_packed(
        &self,
        plan: &Plan,
        shape: &Shape,
        arguments: &[u8],
    ) -> Result<()> {
        let (expected, given) = (plan.argument_bytes(), arguments.len());
        // What follows the last argument is padding, if there is an argument at all.
        if given < expected || (expected == 0 && given != 0) {
            return Err(plan.refuse(LaunchError::ArgumentBytes { expected, given }));
        }
        let write = |to: NonNull<u8>, _| {
            // SAFETY: every field lies within the arguments.
            unsafe { to.as_ptr().copy_from_nonoverlapping(arguments.as_ptr(), expected) };
            Ok(())
        };
        // SAFETY: passed on to the caller.
        unsafe { self.dispatch(plan, shape, plan.need, write) }
    }

    /// Publishes a kernel. `write` is given the arguments' place for the CPU and for the GPU.
    ///
    /// # Safety
    ///
    /// The kernel is loaded on this device and may run, and `need` covers its arguments.
    #[inline]
    pub(super) unsafe fn dispatch(
        &self,
        plan: &Plan,
        shape: &Shape,
        need: Need,
        write: impl FnOnce(NonNull<u8>, GpuAddress) -> Result<()>,
    ) -> Result<()> {
        let grid_size =
            shape.grid_threads(plan.max_threads).map_err(|problem| plan.refuse(problem))?;
        if shape.shared_bytes > plan.max_dynamic_lds {
            let bytes = u64::from(plan.static_lds) + u64::from(shape.shared_bytes);
            return Err(plan.refuse(LaunchError::SharedMemory {
                bytes,
                limit: plan.static_lds + plan.max_dynamic_lds,
            }));
        }
        let services =
            if plan.needs_services { self.prepare_services(plan)? } else { Services::NONE };

        self.submit(need, |mut turn| {
            if plan.needs_services {
                self.bind_services(&mut turn, plan, &services)?;
            }
            let state = &mut *turn.state;
            let workgroup_size = shape.block.map(|size| size as u16);
            state.hidden.block_count = shape.blocks;
            state.hidden.group_size = workgroup_size;
            state.hidden.remainder = shape.remainder.map(|size| size as u16);
            state.hidden.dynamic_lds_size = shape.shared_bytes;

            let (to, kernarg_address) = state.ring.arguments(need);
            let hidden = state.hidden.as_bytes().as_ptr();
            for run in &plan.hidden {
                // SAFETY: a run lies within the hidden values, and within the kernel's arguments.
                unsafe {
                    to.add(run.to as usize)
                        .as_ptr()
                        .copy_from_nonoverlapping(hidden.add(run.from as usize), run.len as usize)
                };
            }
            write(to, kernarg_address)?;

            // Last, because firmware must see the kernel that the scratch was planned for.
            let wave_bytes = u64::from(services.private_bytes) * u64::from(plan.wave_size);
            if !state.scratch.covers(wave_bytes) {
                let waves_per_group = (shape.block_threads() as u32).div_ceil(plan.wave_size);
                state.scratch.plan(
                    &self.device,
                    Demand {
                        position: state.ring.position(),
                        wave_bytes,
                        waves_per_group,
                        groups: shape.block_count(),
                    },
                )?;
            }
            let packet = KernelDispatch {
                workgroup_size,
                grid_size,
                private_segment_size: services.private_bytes,
                group_segment_size: plan.static_lds + shape.shared_bytes,
                kernarg_address,
                ..KernelDispatch::new(state.ring.kernel_fences(), plan.descriptor)
            };
            // SAFETY: the ring has room. Modules and allocations wait for the device before they go.
            unsafe { state.ring.push_with_arguments(need, packet) };
            Ok(())
        })
    }

    /// The part that may have to wait, and so comes before any lock is taken.
    #[inline(never)]
    fn prepare_services(&self, plan: &Plan) -> Result<Services> {
        let stack = if plan.dynamic_stack { self.device.stack_limit() } else { 0 };
        let private_bytes = plan.private_bytes.max(stack);
        let limit = (MAX_WAVE_BYTES / u64::from(plan.wave_size)) as u32;
        if private_bytes > limit {
            return Err(plan.refuse(LaunchError::Scratch { bytes: private_bytes, limit }));
        }
        if plan.calls_host && !self.device.host_link().atomics {
            return Err(plan.refuse(LaunchError::NoAtomics));
        }
        let heap = if plan.uses_heap { self.device.heap()? } else { GpuAddress::NULL };
        Ok(Services { private_bytes, heap })
    }

    #[inline(never)]
    fn bind_services(&self, turn: &mut Turn, plan: &Plan, services: &Services) -> Result<()> {
        turn.state.hidden.heap = services.heap;
        if plan.reads_host {
            turn.state.ring.acquire_from_system();
        }
        if plan.calls_host {
            let hostcalls = turn.queue.hostcalls.get_or_make(|| Hostcalls::new(&self.device))?;
            turn.state.hidden.hostcall_buffer = hostcalls.address();
        }
        Ok(())
    }
}

/// What a kernel needs besides its arguments.
struct Services {
    private_bytes: u32,
    heap: GpuAddress,
}

impl Services {
    const NONE: Self = Self { private_bytes: 0, heap: GpuAddress::NULL };
}

/// # Safety
///
/// `to` has room for the kernel's arguments.
#[inline]
pub(super) unsafe fn write_values(plan: &Plan, to: NonNull<u8>, values: &[&[u8]]) -> Result<()> {
    if values.len() != plan.fields.len() {
        return Err(plan.refuse(LaunchError::ArgumentCount {
            expected: plan.fields.len(),
            given: values.len(),
        }));
    }
    for (index, (field, value)) in plan.fields.iter().zip(values).enumerate() {
        let (expected, given) = (field.size as usize, value.len());
        if given != expected {
            return Err(plan.refuse(LaunchError::ArgumentSize { index, expected, given }));
        }
        // SAFETY: the field lies within the arguments, and the value is as long.
        unsafe {
            copy_argument(to.add(field.offset as usize).as_ptr(), value.as_ptr(), field.size)
        };
    }
    Ok(())
}
