//! Counting the host's calls, and failing those that a test has chosen.

use super::SimHost;
use crate::{Faults, Injected, driver::Purpose};
use kfd::Errno;
use std::collections::BTreeMap;
use std::sync::{MutexGuard, PoisonError};

/// What has been called, and what is to fail.
#[derive(Default)]
pub(super) struct Script {
    calls: Calls,
    failing_paths: BTreeMap<String, Errno>,
    failing_ioctls: BTreeMap<u64, Errno>,
}

/// How often each [`Host`](kfd::Host) method that is a system call on Linux has been called.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Calls {
    pub open: u64,
    pub close: u64,
    pub read_file: u64,
    pub ioctl: u64,
    pub reserve: u64,
    pub map: u64,
    pub unmap: u64,
    pub release: u64,
    pub wait: u64,
    pub wake: u64,
}

impl Calls {
    /// All of them together.
    pub fn total(&self) -> u64 {
        let Self { open, close, read_file, ioctl, reserve, map, unmap, release, wait, wake } =
            *self;
        open + close + read_file + ioctl + reserve + map + unmap + release + wait + wake
    }
}

impl SimHost {
    /// Makes every open or read of a path fail.
    pub fn fail_open(&self, path: &str, errno: Errno) {
        self.script().failing_paths.insert(path.into(), errno);
    }

    /// Makes one ioctl fail without reaching the driver. The next one is number 0.
    pub fn fail_ioctl(&self, nth: u64, errno: Errno) {
        let mut script = self.script();
        let number = script.calls.ioctl + nth;
        script.failing_ioctls.insert(number, errno);
    }

    /// Replaces the faults of its opens, reads, ioctls and mappings, and says what the old ones did.
    pub fn set_faults(&self, faults: Option<Faults>) -> Injected {
        self.0.process.call(|call| call.set_faults(faults))
    }

    /// The calls so far.
    pub fn calls(&self) -> Calls {
        self.script().calls
    }

    fn script(&self) -> MutexGuard<'_, Script> {
        self.0.script.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn count(&self, counter: fn(&mut Calls) -> &mut u64) {
        *counter(&mut self.script().calls) += 1;
    }

    pub(super) fn inject(&self, purpose: Purpose) -> Result<(), Errno> {
        self.0.process.call(|call| call.inject(purpose))
    }

    pub(super) fn check_path(&self, path: &str) -> Result<(), Errno> {
        self.inject(Purpose::File)?;
        self.script().failing_paths.get(path).map_or(Ok(()), |&errno| Err(errno))
    }

    /// Counts an ioctl, and fails it if it is one of those chosen.
    pub(super) fn check_ioctl(&self) -> Result<(), Errno> {
        let mut script = self.script();
        let number = script.calls.ioctl;
        script.calls.ioctl += 1;
        script.failing_ioctls.remove(&number).map_or(Ok(()), Err)
    }
}
