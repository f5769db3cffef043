//! Shared virtual memory: ordinary pages that the driver maps on GPUs, and moves to them (M14).

use crate::{
    Driver, Errno, Error, Host, PAGE_SIZE, Result,
    uapi::{self, Ioctl},
};
use alloc::{sync::Arc, vec::Vec};
use core::{ops::Range, ptr::NonNull};
use zerocopy::{FromBytes, IntoBytes};

pub use uapi::SvmAttribute as Attribute;

/// Where a request has the size of its argument (linux: `_IOC_SIZESHIFT`).
const SIZE_SHIFT: u32 = 16;

/// Ordinary pages in a mapping of their own. The driver forgets them when that goes.
pub struct Pages {
    start: NonNull<u8>,
    len: usize,
    host: Arc<dyn Host>,
}

// SAFETY: the pointer is only an address that this value owns.
unsafe impl Send for Pages {}
// SAFETY: as above.
unsafe impl Sync for Pages {}

impl Pages {
    /// At least `len` zeroed bytes.
    pub fn new(host: &Arc<dyn Host>, len: usize) -> Result<Self> {
        let reserve = || {
            // The extra page stays inaccessible, so that an overrun faults and hits no neighbour.
            let len =
                len.checked_next_multiple_of(PAGE_SIZE).and_then(|len| len.checked_add(PAGE_SIZE));
            let len = len.ok_or(Errno::ENOMEM)?;
            let pages = Self { start: host.reserve(len)?, len, host: host.clone() };
            // SAFETY: the addresses have just been reserved.
            unsafe { host.map_pages(pages.start, len - PAGE_SIZE, None) }.map(|()| pages)
        };
        reserve().map_err(Error::during("mmap"))
    }

    /// The first byte.
    pub fn as_ptr(&self) -> NonNull<u8> {
        self.start
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: this value owns the reservation.
        unsafe { self.host.release(self.start, self.len) }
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
