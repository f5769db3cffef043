//! Telling the driver where managed memory should be, and asking what it was told. Both go by whole
//! pages.

use super::Origin;
use crate::{Device, Error, Result, Runtime, Stream};
use alloc::vec::Vec;
use amdgpu_pm4::GpuAddress;
use core::ops::Range;
use kfd::{Errno, svm::Attribute, uapi::*};

/// Where pages can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// The host's memory.
    Host,
    /// The memory of the device with this index.
    Device(usize),
}

/// How memory is going to be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Advice {
    /// Whether it is seldom written.
    ReadMostly(bool),
    /// Where it should stay, if anywhere.
    Prefer(Option<Home>),
    /// Whether a processor uses it wherever it is, rather than moving it. The host always can.
    InPlace(Home, bool),
    /// Whether it need be coherent only between kernels, which lets GPUs cache it.
    CoarseGrained(bool),
}

/// What all the pages of a range have in common, from [`Runtime::advice`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Advised {
    /// [`Advice::ReadMostly`].
    pub read_mostly: bool,
    /// [`Advice::Prefer`].
    pub preferred: Option<Home>,
    /// Where the last [`Stream::prefetch`] took them.
    pub prefetched: Option<Home>,
    /// The devices with [`Advice::InPlace`].
    pub in_place: Vec<usize>,
    /// [`Advice::CoarseGrained`], or none if the pages differ.
    pub coarse_grained: Option<bool>,
}

fn attribute(kind: u32, value: u32) -> Attribute {
    Attribute { kind, value }
}

fn flag(bit: u32, on: bool) -> Attribute {
    attribute(if on { KFD_IOCTL_SVM_ATTR_SET_FLAGS } else { KFD_IOCTL_SVM_ATTR_CLR_FLAGS }, bit)
}

fn explain(error: kfd::Error) -> Error {
    match error.errno {
        Errno::EFAULT | Errno::EADDRINUSE => Error::Invalid(NOT_MOVABLE),
        _ => error.into(),
    }
}

const NOT_MOVABLE: &str = "the range is neither managed memory nor ordinary memory of the process";

impl Runtime {
    /// Advises on managed memory, or on ordinary memory of the process.
    pub fn advise(&self, address: GpuAddress, bytes: usize, advice: Advice) -> Result<()> {
        let attribute = match advice {
            Advice::ReadMostly(on) => flag(KFD_IOCTL_SVM_FLAG_GPU_READ_MOSTLY, on),
            Advice::CoarseGrained(on) => flag(KFD_IOCTL_SVM_FLAG_COHERENT, !on),
            Advice::Prefer(home) => {
                attribute(KFD_IOCTL_SVM_ATTR_PREFERRED_LOC, self.location(home)?)
            }
            Advice::InPlace(Home::Host, _) => flag(KFD_IOCTL_SVM_FLAG_HOST_ACCESS, true),
            Advice::InPlace(gpu, true) => {
                attribute(KFD_IOCTL_SVM_ATTR_ACCESS_IN_PLACE, self.location(Some(gpu))?)
            }
            Advice::InPlace(gpu, false) => {
                attribute(KFD_IOCTL_SVM_ATTR_ACCESS, self.location(Some(gpu))?)
            }
        };
        self.0.driver.set_svm(self.movable(address, bytes)?, &[attribute]).map_err(explain)
    }

    /// The advice that holds for all of a range.
    pub fn advice(&self, address: GpuAddress, bytes: usize) -> Result<Advised> {
        let kinds = [
            KFD_IOCTL_SVM_ATTR_SET_FLAGS,
            KFD_IOCTL_SVM_ATTR_CLR_FLAGS,
            KFD_IOCTL_SVM_ATTR_PREFERRED_LOC,
            KFD_IOCTL_SVM_ATTR_PREFETCH_LOC,
        ];
        let access =
            self.devices().map(|device| attribute(KFD_IOCTL_SVM_ATTR_ACCESS, device.node().gpu_id));
        let questions: Vec<_> =
            kinds.into_iter().map(|kind| attribute(kind, 0)).chain(access).collect();
        let answers =
            self.0.driver.get_svm(self.movable(address, bytes)?, &questions).map_err(explain)?;
        let [set, clear, preferred, prefetched] =
            core::array::from_fn(|index| answers[index].value);
        let home = |location| match location {
            KFD_IOCTL_SVM_LOCATION_SYSMEM => Some(Home::Host),
            _ => self.device_with_id(location).map(|device| Home::Device(device.index())),
        };
        let access = answers[kinds.len()..].iter().enumerate();
        let in_place =
            access.filter(|(_, answer)| answer.kind == KFD_IOCTL_SVM_ATTR_ACCESS_IN_PLACE);
        let is_agreed = (set | clear) & KFD_IOCTL_SVM_FLAG_COHERENT != 0;
        Ok(Advised {
            read_mostly: set & KFD_IOCTL_SVM_FLAG_GPU_READ_MOSTLY != 0,
            preferred: home(preferred),
            prefetched: home(prefetched),
            in_place: in_place.map(|(index, _)| index).collect(),
            coarse_grained: is_agreed.then_some(clear & KFD_IOCTL_SVM_FLAG_COHERENT != 0),
        })
    }

    fn location(&self, home: Option<Home>) -> Result<u32> {
        match home {
            None => Ok(KFD_IOCTL_SVM_LOCATION_UNDEFINED),
            Some(Home::Host) => Ok(KFD_IOCTL_SVM_LOCATION_SYSMEM),
            Some(Home::Device(index)) => {
                self.device(index).map(|device: Device| device.node().gpu_id)
            }
        }
    }

    fn movable(&self, address: GpuAddress, bytes: usize) -> Result<Range<u64>> {
        self.check()?;
        let end =
            address.get().checked_add(bytes as u64).filter(|_| bytes != 0 && !address.is_null());
        let end = end.ok_or(Error::Invalid("the range is null or empty, or wraps around"))?;
        match self.find(address) {
            Some(found) if matches!(found.origin, Origin::Managed | Origin::Registered) => {
                found.check_extent(address, bytes)?
            }
            _ if self.0.memory.lock().owns(address.get()) => {
                return Err(Error::Invalid(NOT_MOVABLE));
            }
            _ => {}
        }
        self.prepare_to_move_memory().map(|()| address.get()..end)
    }
}

impl Stream {
    /// Moves managed memory, in stream order. Ordinary memory can go to a GPU only if that
    /// [reaches it](Runtime::reaches_pageable_memory).
    ///
    /// The driver is asked from a [host function](Self::call). Pages that it has no room for stay
    /// where they are, and still serve.
    pub fn prefetch(&self, address: GpuAddress, bytes: usize, to: Home) -> Result<()> {
        let runtime = self.device().runtime();
        let location = attribute(KFD_IOCTL_SVM_ATTR_PREFETCH_LOC, runtime.location(Some(to))?);
        let (range, driver) = (runtime.movable(address, bytes)?, runtime.0.driver.clone());
        if runtime.find(address).is_none_or(|found| found.origin != Origin::Managed) {
            if to != Home::Host && !runtime.reaches_pageable_memory() {
                return Err(Error::Unsupported(
                    "without XNACK, only managed memory can move to a GPU",
                ));
            }
            // Only now can a range that is not mapped be reported.
            runtime.advice(address, bytes)?;
        }
        self.call(move |status| {
            if status.is_ok() {
                _ = driver.set_svm(range, &[location]);
            }
        })
    }
}
