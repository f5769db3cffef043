//! Shared virtual memory: ordinary pages that the driver maps on GPUs, and moves to them (M14).

use crate::{
    Driver, Errno, Error, PAGE_SIZE, Result,
    addresses::{Addresses, Reservation},
    buffer::whole_pages,
    uapi::{self, Ioctl},
};
use alloc::{sync::Arc, vec::Vec};
use core::{ops::Range, ptr::NonNull};
use zerocopy::{FromBytes, IntoBytes};

pub use uapi::SvmAttribute as Attribute;

/// Where a request has the size of its argument (linux: `_IOC_SIZESHIFT`).
const SIZE_SHIFT: u32 = 16;

/// Ordinary pages in a mapping of their own. The driver forgets them when that goes.
pub struct Pages(Reservation);

impl Pages {
    /// At least `len` zeroed bytes, which start on a large page if they fill one.
    pub fn new(driver: &Arc<Driver>, len: usize) -> Result<Self> {
        let len = whole_pages(len)?;
        // SAFETY: the addresses have no other part.
        let mut reservation = unsafe { Addresses::reserve(driver, len, 0)?.part(0..len) }?;
        reservation.map_pages(None)?;
        Ok(Self(reservation))
    }

    /// The first byte.
    pub fn as_ptr(&self) -> NonNull<u8> {
        self.0.start()
    }
}

impl Driver {
    /// Chooses whether the process's GPUs retry after a page fault. No queue may exist yet.
    pub fn set_xnack(&self, on: bool) -> Result<()> {
        // SAFETY: the argument holds no address.
        unsafe { self.file.ioctl(uapi::SetXnackModeArgs { xnack_enabled: on.into() }) }.map(drop)
    }

    /// Sets attributes of the pages that hold `range`.
    pub fn set_svm(&self, range: Range<u64>, attributes: &[Attribute]) -> Result<()> {
        self.svm(uapi::KFD_IOCTL_SVM_OP_SET_ATTR, range, attributes).map(drop)
    }

    /// Answers each question with what the pages that hold `range` have in common.
    pub fn get_svm(&self, range: Range<u64>, questions: &[Attribute]) -> Result<Vec<Attribute>> {
        self.svm(uapi::KFD_IOCTL_SVM_OP_GET_ATTR, range, questions)
    }

    fn svm(&self, op: u32, range: Range<u64>, attributes: &[Attribute]) -> Result<Vec<Attribute>> {
        let (page, name) = (PAGE_SIZE as u64, uapi::SvmArgs::NAME);
        let end = range.end.checked_next_multiple_of(page);
        let end = end.ok_or(Error { operation: name, errno: Errno::EFAULT })?;
        let start_addr = range.start - range.start % page;
        let header = uapi::SvmArgs {
            start_addr,
            size: end - start_addr,
            op,
            nattr: attributes.len() as u32,
        };
        let mut argument = [header.as_bytes(), attributes.as_bytes()].concat();
        let request = uapi::SvmArgs::REQUEST + ((size_of_val(attributes) as u32) << SIZE_SHIFT);
        // SAFETY: the argument is as long as the request says, and the driver keeps the contents of
        // the pages as they are.
        unsafe { self.file.ioctl_raw(name, request, argument.as_mut_ptr()) }?;
        let answers = argument[size_of_val(&header)..].chunks_exact(size_of::<Attribute>());
        Ok(answers.filter_map(|bytes| Attribute::read_from_bytes(bytes).ok()).collect())
    }
}
