//! Launching kernels.
//!
//! A steady launch takes two uncontended locks, writes its arguments and one packet, and rings the
//! doorbell. It makes no system call and no allocation, and carries no signal.

use super::Turn;
use crate::{
    Arguments, Kernel, LaunchError, RawArguments, Result, Shape, Stream,
    code::Hidden,
    hostcall::{Hostcalls, buffered},
    module::Plan,
    queue::{
        Need, Purpose,
        scratch::{Demand, MAX_WAVE_BYTES},
    },
};
use amdgpu_pm4::{GpuAddress, aql::KernelDispatch};
use core::ptr::NonNull;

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
        // SAFETY: passed on to the caller.
        arguments.with_bytes(|values| unsafe {
            self.launch_raw(kernel, &shape, RawArguments::Values(values))
        })
    }

    /// Launches a kernel with arguments in any of the forms that C has.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch), and the arguments are as their form describes.
    #[inline]
    pub unsafe fn launch_raw(
        &self,
        kernel: &Kernel,
        shape: &Shape,
        arguments: RawArguments,
    ) -> Result<()> {
        let plan = self.plan_of(kernel)?;
        // SAFETY: passed on to the caller.
        unsafe { self.dispatch_plain(plan, shape, arguments) }?;
        if self.device.runtime().settings().launch_blocking { self.synchronize() } else { Ok(()) }
    }

    #[inline]
    pub(super) fn plan_of<'a>(&self, kernel: &'a Kernel) -> Result<&'a Plan> {
        let loaded = kernel.module().device();
        if *loaded != self.device {
            self.device.same_runtime(loaded)?;
            let problem =
                LaunchError::WrongDevice { loaded: loaded.index(), stream: self.device.index() };
            return Err(kernel.plan.refuse(problem));
        }
        Ok(&kernel.plan)
    }

    /// A kernel that was compiled for buffered `printf` is waited for, as in AMD's runtime (H5).
    #[cold]
    unsafe fn dispatch_and_print(
        &self,
        plan: &Plan,
        shape: &Shape,
        arguments: RawArguments,
    ) -> Result<()> {
        let bytes = self.device.printf_buffer_bytes() as usize;
        self.with_staging(bytes, |buffer| {
            // SAFETY: the staging is this call's own, and is read only after the kernel is over.
            // The caller vouches for the kernel.
            unsafe {
                buffered::prepare(core::slice::from_raw_parts_mut(buffer, bytes));
                self.dispatch(plan, shape, plan.need, |to, _| {
                    plan.set_hidden(
                        to,
                        Hidden::PrintfBuffer,
                        GpuAddress::new(buffer.expose_provenance() as u64),
                    );
                    arguments.write(plan, to)
                })?;
                self.synchronize()?;
                buffered::print(
                    self.device.runtime(),
                    plan.object(),
                    core::slice::from_raw_parts(buffer, bytes),
                );
            }
            Ok(())
        })
    }

    /// Publishes a kernel that takes nothing but its arguments.
    #[inline]
    pub(crate) unsafe fn dispatch_plain(
        &self,
        plan: &Plan,
        shape: &Shape,
        arguments: RawArguments,
    ) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe {
            if plan.buffers_printf {
                return self.dispatch_and_print(plan, shape, arguments);
            }
            self.dispatch(plan, shape, plan.need, |to, _| arguments.write(plan, to))
        }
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
        let grid_size = plan.check(shape)?;
        let services =
            if plan.needs_services { self.prepare_services(plan)? } else { Services::NONE };
        self.submit(need, |mut turn| {
            let workgroup_size = shape.block.map(|size| size as u16);
            let (to, kernarg_address) = turn.state.ring.arguments(need);
            if plan.needs_services {
                self.bind_services(&mut turn, plan, &services)?;
            }
            // SAFETY: the need covers the arguments.
            unsafe { turn.state.hidden.write(shape, workgroup_size, &plan.hidden, to) };
            write(to, kernarg_address)?;
            if plan.needs_services {
                self.commit_services(&mut turn, plan, shape, &services)?;
            }
            let packet = KernelDispatch {
                workgroup_size,
                grid_size,
                private_segment_size: services.private_bytes,
                group_segment_size: plan.static_lds + shape.shared_bytes,
                kernarg_address,
                ..KernelDispatch::new(turn.state.ring.kernel_fences(), plan.descriptor)
            };
            // SAFETY: the ring has room. Modules and allocations wait for the device before they go.
            unsafe { turn.state.ring.push_with_arguments(need, packet) };
            Ok(())
        })
    }

    /// The part that may have to wait, and so comes before any lock is taken.
    #[inline(never)]
    pub(super) fn prepare_services(&self, plan: &Plan) -> Result<Services> {
        let stack = if plan.dynamic_stack { self.device.stack_limit() } else { 0 };
        let private_bytes = plan.private_bytes.max(stack);
        let limit = (MAX_WAVE_BYTES / u64::from(plan.wave_size)) as u32;
        if private_bytes > limit {
            return Err(plan.refuse(LaunchError::Scratch { bytes: private_bytes, limit }));
        }
        if (plan.calls_host || plan.buffers_printf) && !self.device.host_link().atomics {
            return Err(plan.refuse(LaunchError::NoAtomics));
        }
        let heap = if plan.uses_heap { self.device.heap()? } else { GpuAddress::NULL };
        Ok(Services { private_bytes, heap })
    }

    #[inline(never)]
    fn bind_services(&self, turn: &mut Turn, plan: &Plan, services: &Services) -> Result<()> {
        turn.state.hidden.heap = services.heap;
        if plan.calls_host {
            let hostcalls = turn.queue.hostcalls.get_or_make(|| Hostcalls::new(&self.device))?;
            turn.state.hidden.hostcall_buffer = hostcalls.address();
        }
        Ok(())
    }

    /// What the packet must follow at once. No kernel both takes scratch and blocks.
    #[inline(never)]
    fn commit_services(
        &self,
        turn: &mut Turn,
        plan: &Plan,
        shape: &Shape,
        services: &Services,
    ) -> Result<()> {
        let state = &mut *turn.state;
        let wave_bytes = u64::from(services.private_bytes) * u64::from(plan.wave_size);
        if !state.scratch.covers(wave_bytes) {
            let demand = Demand {
                position: state.ring.position(),
                wave_bytes,
                waves_per_group: (shape.block_threads() as u32).div_ceil(plan.wave_size),
                groups: shape.block_count(),
                resident: state.purpose == Purpose::Cooperative,
            };
            state.scratch.plan(&self.device, demand)?;
        }
        if plan.reads_host {
            state.ring.acquire_from_system();
        }
        if plan.blocks {
            state.block(&self.device, 1)?;
        }
        Ok(())
    }
}

/// What a kernel needs besides its arguments.
pub(super) struct Services {
    private_bytes: u32,
    heap: GpuAddress,
}

impl Services {
    const NONE: Self = Self { private_bytes: 0, heap: GpuAddress::NULL };
}
