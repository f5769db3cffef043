//! The ioctl tables, and the copying of arguments in and out (linux: kfd_ioctl, drm_ioctl).

use super::{Answer, Call, WaitId, faults::Control, file::File, refuse, unsupported};
use crate::{FileId, Record, Rule};
use kfd::{Errno, uapi::*};

pub(crate) enum Outcome {
    Done(Result<(), Errno>),
    Parked(WaitId),
}

/// The argument of an ioctl, in the client's memory.
#[derive(Clone, Copy)]
pub(super) struct Argument {
    pub address: u64,
    /// The size in the request, which differs between versions of the headers.
    pub size: usize,
}

macro_rules! table {
    ($call:ident, $request:ident, $argument:ident; $($args:ty => $serve:expr,)*) => {
        match $request.number() {
            $(<$args>::NUMBER => $call.serve::<$args>($argument, $serve),)*
            _ => $call.fail($request, unsupported("the simulator lacks this ioctl")),
        }
    };
}

/// The first ioctl number that a version of amdkfd lacks (linux: the history in kfd_ioctl.h).
fn command_end(minor: u32) -> u8 {
    match minor {
        ..=4 => SvmArgs::NUMBER,
        5..=8 => GetAvailableMemoryArgs::NUMBER,
        9..=11 => ExportDmabufArgs::NUMBER,
        12 => RuntimeEnableArgs::NUMBER,
        _ => AMDKFD_COMMAND_END as u8,
    }
}

impl Call<'_> {
    pub fn ioctl(&mut self, file: FileId, request: Request, address: u64) -> Outcome {
        let argument = Argument { address, size: request.size() };
        if request.0 == Control::REQUEST {
            return Outcome::Done(self.serve(argument, Self::control));
        } else if let Err(errno) = self.inject_ioctl(request, argument) {
            return Outcome::Done(Err(errno));
        }
        let is_kfd = request.kind() == Request::KFD
            && (1..command_end(self.common.config.driver_minor)).contains(&request.number());
        Outcome::Done(match self.common.files.get(&file) {
            Some(File::Kfd { opener }) if is_kfd && *opener != self.process.id => {
                let why = "another process opened this /dev/kfd";
                self.fail(request, refuse(Rule::K3, Errno::EBADF, why))
            }
            Some(File::Kfd { .. }) if is_kfd && request.number() == WaitEventsArgs::NUMBER => {
                return self.wait_events(argument);
            }
            Some(File::Kfd { .. }) if is_kfd => self.kfd_ioctl(request, argument),
            Some(File::Render(_)) if request.kind() == Request::DRM => {
                self.drm_ioctl(file, request, argument)
            }
            Some(_) => Err(Errno::ENOTTY),
            None => Err(Errno::EBADF),
        })
    }

    fn kfd_ioctl(&mut self, request: Request, argument: Argument) -> Result<(), Errno> {
        table! { self, request, argument;
            GetVersionArgs => Self::get_version,
            GetProcessAperturesNewArgs => Self::get_apertures,
            AcquireVmArgs => Self::acquire_vm,
            SetMemoryPolicyArgs => Self::set_memory_policy,
            RuntimeEnableArgs => Self::runtime_enable,
            SetXnackModeArgs => Self::set_xnack_mode,
            SetTrapHandlerArgs => Self::set_trap_handler,
            SetScratchBackingVaArgs => Self::set_scratch_backing_va,
            GetTileConfigArgs => Self::get_tile_config,
            GetClockCountersArgs => Self::get_clock_counters,
            GetAvailableMemoryArgs => Self::available_memory,
            AllocMemoryOfGpuArgs => Self::allocate,
            FreeMemoryOfGpuArgs => Self::free,
            MapMemoryToGpuArgs => Self::map,
            UnmapMemoryFromGpuArgs => Self::unmap,
            ExportDmabufArgs => Self::export_dmabuf,
            ImportDmabufArgs => Self::import_dmabuf,
            GetDmabufInfoArgs => Self::get_dmabuf_info,
            SvmArgs => |call, args| call.svm(args, argument),
            CreateEventArgs => Self::create_event,
            DestroyEventArgs => |call, args| call.process.events.destroy(args.event_id),
            SetEventArgs => |call, args| call.process.events.set_from_cpu(args.event_id),
            ResetEventArgs => |call, args| call.process.events.reset(args.event_id),
            CreateQueueArgs => Self::create_counting_queue,
            DestroyQueueArgs => Self::destroy_queue,
            UpdateQueueArgs => Self::update_queue,
            SetCuMaskArgs => Self::set_cu_mask,
            AllocQueueGwsArgs => Self::alloc_queue_gws,
        }
    }

    fn drm_ioctl(
        &mut self,
        file: FileId,
        request: Request,
        argument: Argument,
    ) -> Result<(), Errno> {
        table! { self, request, argument;
            DrmVersion => Self::drm_version,
            DrmClient => Self::drm_client,
            DrmGetCap => Self::drm_capability,
            AmdgpuInfo => |call, args| call.amdgpu_info(file, args),
            DrmPrimeFdToHandle => |call, args| call.prime_import(file, args),
            DrmPrimeHandleToFd => |call, args| call.prime_export(file, args),
            DrmGemClose => |call, args| call.gem_close(file, args),
            AmdgpuGemVa => |call, args| call.gem_va(file, args),
            AmdgpuGemMmap => |call, args| call.gem_mmap(file, args),
            AmdgpuGemOp => |call, args| call.gem_op(file, args),
            AmdgpuGemMetadata => |call, args| call.gem_metadata(file, args),
            DrmSyncobjCreate => |call, args| call.sync_create(file, args),
            DrmSyncobjDestroy => |call, args| call.sync_destroy(file, args),
            DrmSyncobjHandleToFd => |call, args| call.sync_export(file, args),
            DrmSyncobjFdToHandle => |call, args| call.sync_import(file, args),
            DrmSyncobjReset => |call, args| call.sync_replace(file, args.handles, args.count_handles, None),
            DrmSyncobjSignal => |call, args| call.sync_replace(file, args.handles, args.count_handles, Some(0)),
            DrmSyncobjTimelineSignal => |call, args| call.sync_add_points(file, args),
            DrmSyncobjTimelineWait => |call, args| call.sync_wait(file, args),
        }
    }

    fn fail(&mut self, request: Request, refusal: Answer) -> Result<(), Errno> {
        self.settle(&format!("ioctl {:#x}", request.0), refusal)
    }

    fn serve<T: Ioctl>(
        &mut self,
        argument: Argument,
        serve: impl FnOnce(&mut Self, &mut T) -> Answer,
    ) -> Result<(), Errno> {
        let mut args = self.copy_in(argument)?;
        let answer = serve(self, &mut args);
        self.conclude(argument, &args, answer)
    }

    /// A short struct is zero-extended (K5).
    pub(super) fn copy_in<T: Ioctl>(&self, argument: Argument) -> Result<T, Errno> {
        let mut args = T::new_zeroed();
        if Request(T::REQUEST).copies_in() {
            let len = argument.size.min(size_of::<T>());
            self.client().read(argument.address, &mut args.as_mut_bytes()[..len])?;
        }
        Ok(args)
    }

    /// Results are copied back after a failure too (K6).
    pub(super) fn conclude<T: Ioctl>(
        &mut self,
        argument: Argument,
        args: &T,
        answer: Answer,
    ) -> Result<(), Errno> {
        let mut result = self.settle(T::NAME, answer);
        if Request(T::REQUEST).copies_out() {
            let len = argument.size.min(size_of::<T>());
            result = self.client().write(argument.address, &args.as_bytes()[..len]).and(result);
        }
        let errno = result.err().map_or(0, |errno| errno.0);
        self.common.journal.record(|| Record::Ioctl { name: T::NAME, errno });
        result
    }
}
