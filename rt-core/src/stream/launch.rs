//! Launching kernels.

use crate::{
    Arguments, Kernel, LaunchError, RawArguments, Result, Shape, Stream,
    code::Hidden,
    copy::Transfer,
    hostcall::buffered,
    module::Plan,
    queue::{Need, Purpose, scratch::Demand},
    schedule::Job,
};
use amdgpu_pm4::GpuAddress;
use core::ptr::NonNull;

impl Stream {
    /// Launches a kernel. The number and sizes of the arguments are checked.
    ///
    /// # Safety
    ///
    /// A kernel can write to any memory that the GPU maps. It must stay within what it is given,
    /// and the host must not use a [`PinnedBuffer`](crate::PinnedBuffer) while the kernel does.
    #[inline(always)]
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
    pub unsafe fn launch_raw(
        &self,
        kernel: &Kernel,
        shape: &Shape,
        arguments: RawArguments,
    ) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe {
            if self.try_launch(kernel, shape, arguments) {
                return Ok(());
            }
            self.dispatch_plain(self.plan_of(kernel)?, shape, arguments)?;
        }
        if self.device.runtime().settings().launch_blocking { self.synchronize() } else { Ok(()) }
    }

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
                self.dispatch(plan, shape, plan.need, None, &mut |to, _| {
                    plan.set_hidden(
                        to,
                        Hidden::PrintfBuffer,
                        GpuAddress::new(buffer.expose_provenance() as u64),
                    );
                    arguments.write(plan, to)
                })?;
                self.synchronize()?;
                let printed = core::slice::from_raw_parts(buffer, bytes);
                self.device.runtime().print_buffer(plan.object(), printed);
            }
            Ok(())
        })
    }

    /// Publishes a kernel that takes nothing but its arguments.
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
            self.dispatch(plan, shape, plan.need, None, &mut |to, _| arguments.write(plan, to))
        }
    }

    /// Publishes a kernel. `write` is given the arguments' place for the CPU and for the GPU.
    /// `transfer` is what the kernel does, if it is one of the runtime's copies or fills.
    ///
    /// # Safety
    ///
    /// The kernel is loaded on this device and may run, and `need` covers its arguments.
    pub(super) unsafe fn dispatch(
        &self,
        plan: &Plan,
        shape: &Shape,
        need: Need,
        transfer: Option<&Transfer>,
        write: &mut dyn FnMut(NonNull<u8>, GpuAddress) -> core::result::Result<(), LaunchError>,
    ) -> Result<()> {
        let (grid, services) = (plan.check(shape)?, plan.services(&self.device)?);
        let job =
            Job { kernel: Some((&plan.object, plan.index, shape)), transfer, ..Job::on(self) };
        job.place()?;
        let mut turn = self.turn(need)?;
        let (queue, state) = (turn.queue, &mut *turn.state);
        state.hidden.heap = services.heap;
        if plan.calls_host {
            state.hidden.hostcall_buffer = queue.hostcall_buffer(&self.device)?;
        }
        let (to, address) = state.ring.arguments();
        // SAFETY: the need covers the arguments.
        unsafe { state.hidden.write(shape, &plan.hidden, to) };
        write(to, address).map_err(|problem| plan.refuse(problem))?;

        // The packet must follow each of these. No kernel both takes scratch and blocks.
        let wave_bytes = plan.wave_bytes(services.private_bytes);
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
        if plan.blocks {
            state.block(&self.device, 1)?;
        }
        if plan.reads_host {
            state.ring.acquire_from_system();
        }
        let mut packet = plan.packet(shape, grid, address, state.ring.kernel_fences());
        packet.private_segment_size = services.private_bytes;
        // SAFETY: the ring has room. Modules and allocations wait for the device before they go.
        unsafe { state.ring.push_with_arguments(need, packet, Some(job)) };
        Ok(())
    }
}
