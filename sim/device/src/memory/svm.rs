//! Shared virtual memory: ordinary pages of the client that GPUs reach at the same addresses.

use super::Ranges;
use kfd::uapi::*;

#[derive(Default)]
pub(crate) struct Svm {
    pub ranges: Ranges<SvmRange>,
    /// Whether a GPU's page fault is retried, which gives it all of the client's memory.
    pub xnack: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct SvmRange {
    pub preferred: u32,
    pub prefetched: u32,
    /// `KFD_IOCTL_SVM_FLAG_*`.
    pub flags: u32,
    pub granularity: u32,
    /// A bit for each GPU.
    pub access: u64,
    pub access_in_place: u64,
}

impl SvmRange {
    pub fn admits(&self, gpu: usize) -> bool {
        (self.access | self.access_in_place) >> gpu & 1 != 0
    }
}

impl Svm {
    /// linux: svm_range_set_default_attributes.
    pub fn default_range(&self) -> SvmRange {
        SvmRange {
            preferred: KFD_IOCTL_SVM_LOCATION_UNDEFINED,
            prefetched: KFD_IOCTL_SVM_LOCATION_UNDEFINED,
            flags: KFD_IOCTL_SVM_FLAG_HOST_ACCESS | KFD_IOCTL_SVM_FLAG_COHERENT,
            granularity: 9,
            access: if self.xnack { u64::MAX } else { 0 },
            access_in_place: 0,
        }
    }

    /// The end and flags of the range through which `gpu` reaches `address`.
    pub fn translate(&self, gpu: usize, address: u64) -> Option<(u64, u32)> {
        let page_end = (address | (super::PAGE - 1)).checked_add(1)?;
        let found = self.ranges.get(address).map(|(range, value)| (range.end, *value));
        let (end, range) = found.unwrap_or((page_end, self.default_range()));
        range.admits(gpu).then_some((end, range.flags))
    }
}
