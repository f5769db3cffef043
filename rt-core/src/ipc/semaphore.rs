//! Semaphores of other interfaces, such as Vulkan.

use crate::{Device, Result};
use kfd::{Fd, SyncObject};

/// How a [`Semaphore`] counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SemaphoreKind {
    /// It is signalled or not, and a wait takes the signal. Values are ignored.
    Binary,
    /// Its value only grows, and a wait is for one that is at least as great.
    Timeline,
}

/// A DRM sync object. A user queue cannot touch one, so the host does: it signals in
/// [`Stream::call`](crate::Stream::call), and waits during [`Stream::hold`](crate::Stream::hold).
pub struct Semaphore {
    object: SyncObject,
    kind: SemaphoreKind,
}

impl Device {
    /// Opens the semaphore behind a descriptor, which stays the caller's.
    pub fn import_semaphore(&self, fd: Fd, kind: SemaphoreKind) -> Result<Semaphore> {
        Ok(Semaphore { object: SyncObject::import(self.render_node()?, fd)?, kind })
    }
}

impl Semaphore {
    /// Signals it now.
    pub fn signal(&self, value: u64) -> Result<()> {
        match self.kind {
            SemaphoreKind::Binary => self.object.signal(0)?,
            // Every timeline is there already, and the driver's point 0 would replace it.
            SemaphoreKind::Timeline if value == 0 => {}
            SemaphoreKind::Timeline => self.object.signal(value)?,
        }
        Ok(())
    }

    /// Completes a wait if that needs no waiting, and says whether it did.
    pub fn try_wait(&self, value: u64) -> Result<bool> {
        if self.kind == SemaphoreKind::Timeline {
            return Ok(value == 0 || self.object.is_signalled(value)?);
        }
        let is_signalled = self.object.is_signalled(0)?;
        if is_signalled {
            self.object.reset()?;
        }
        Ok(is_signalled)
    }
}
