//! Failures that a test asks for, and the ioctl through which a program can ask for its own.

use super::{Answer, Call, Usage, ioctl::Argument};
use kfd::{Errno, uapi::*};
use std::mem::offset_of;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// Which of a process's calls fail, without taking effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Faults {
    /// How many calls succeed first.
    pub after: u64,
    /// What the failures give. Opening or reading a file gives `EMFILE` instead.
    pub errno: Errno,
    /// Whether all from then on fail, as when memory has run out, rather than one. Only the calls
    /// that need memory are then counted or failed.
    pub lasting: bool,
}

/// The calls that [`Faults`] have failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Injected {
    /// All of them.
    pub calls: u64,
    /// Those that were to give something back, which the client may then have to leak.
    pub releases: u64,
}

/// What a call does with the driver's or the host's resources.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    File,
    Take,
    Release,
    Other,
}

#[derive(Default)]
pub(super) struct Injector {
    faults: Option<Faults>,
    injected: Injected,
}

/// The argument of an ioctl on `/dev/kfd` that no real driver has. `docs/reliability.md` describes it.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(super) struct Control {
    operation: u32,
    /// An error number, or a GPU's index.
    value: u32,
    after: u64,
    injected: [u64; 2],
    objects: [u64; 5],
    bytes: [u64; 3],
}

impl Ioctl for Control {
    const NAME: &'static str = "BELLPULL_SIM_CONTROL";
    const NUMBER: u8 = 0xf0;
    /// `_IOWR('K', 0xf0, Control)`
    const REQUEST: u32 = 3 << 30
        | (size_of::<Self>() as u32) << 16
        | (Request::KFD as u32) << 8
        | Self::NUMBER as u32;
}

const COUNT: u32 = 0;
const FAIL_ONE: u32 = 1;
const FAIL_ALL: u32 = 2;
const MEND: u32 = 3;
const RESET: u32 = 4;

impl Call<'_> {
    /// Replaces the process's faults, and says what the old ones did.
    pub fn set_faults(&mut self, faults: Option<Faults>) -> Injected {
        let fresh = Injector { faults, ..Default::default() };
        std::mem::replace(&mut self.process.injector, fresh).injected
    }

    /// Counts a call, and fails it if its turn has come.
    pub fn inject(&mut self, purpose: Purpose) -> Result<(), Errno> {
        let Injector { faults: slot, injected } = &mut self.process.injector;
        let Some(faults) = slot else { return Ok(()) };
        if faults.lasting && matches!(purpose, Purpose::Release | Purpose::Other) {
            return Ok(());
        } else if faults.after > 0 {
            faults.after -= 1;
            return Ok(());
        }
        let errno = if purpose == Purpose::File { Errno::EMFILE } else { faults.errno };
        slot.take_if(|faults| !faults.lasting);
        injected.calls += 1;
        injected.releases += u64::from(purpose == Purpose::Release);
        Err(errno)
    }

    pub(super) fn inject_ioctl(
        &mut self,
        request: Request,
        argument: Argument,
    ) -> Result<(), Errno> {
        if self.process.injector.faults.is_none() {
            return Ok(());
        }
        let operation = argument.address.wrapping_add(offset_of!(AmdgpuGemVa, operation) as u64);
        self.inject(match request.0 {
            AmdgpuGemVa::REQUEST if self.client().get(operation) == Ok(AMDGPU_VA_OP_UNMAP) => {
                Purpose::Release
            }
            UnmapMemoryFromGpuArgs::REQUEST
            | FreeMemoryOfGpuArgs::REQUEST
            | DestroyQueueArgs::REQUEST
            | DestroyEventArgs::REQUEST
            | DrmGemClose::REQUEST
            | DrmSyncobjDestroy::REQUEST => Purpose::Release,
            UpdateQueueArgs::REQUEST | SetCuMaskArgs::REQUEST | WaitEventsArgs::REQUEST => {
                Purpose::Other
            }
            _ => Purpose::Take,
        })
    }

    pub(super) fn control(&mut self, args: &mut Control) -> Answer {
        let Control { operation, value, after, .. } = *args;
        let faults = Faults { after, errno: Errno(value as i32), lasting: operation == FAIL_ALL };
        let Injected { calls, releases } = self.process.injector.injected;
        match operation {
            COUNT => {}
            FAIL_ONE | FAIL_ALL if (1..4096).contains(&value) => _ = self.set_faults(Some(faults)),
            MEND => _ = self.set_faults(None),
            RESET if (value as usize) < self.process.contexts.len() => self.reset(value as usize),
            _ => return Err(Errno::EINVAL.into()),
        }
        let usage = self.common.usage([&*self.process].into_iter());
        let Usage { buffers, gpu_mappings, events, queues, sync_objects, .. } = usage;
        args.objects = [buffers, gpu_mappings, events, queues, sync_objects].map(|n| n as u64);
        args.bytes = [usage.vram_bytes, usage.gtt_bytes, usage.userptr_bytes];
        args.injected = [calls, releases];
        Ok(())
    }
}
