//! DRM sync objects, which Vulkan's semaphores are on Linux (linux: drm_syncobj.c).

use crate::{Errno, Fd, RenderNode, Result, uapi};
use alloc::sync::Arc;

/// A sync object that another interface has made. It holds one fence, or a timeline of them. Point 0
/// stands for the one fence.
pub struct SyncObject {
    render: Arc<RenderNode>,
    handle: u32,
}

impl SyncObject {
    /// Opens the object behind a descriptor, which stays the caller's.
    pub fn import(render: &Arc<RenderNode>, fd: Fd) -> Result<Self> {
        let request = uapi::DrmSyncobjFdToHandle { fd: fd.0, ..Default::default() };
        // SAFETY: the argument holds no address.
        let handle = unsafe { render.0.ioctl(request) }?.handle;
        Ok(Self { render: render.clone(), handle })
    }

    fn handles(&self) -> u64 {
        &raw const self.handle as u64
    }

    /// Gives a point a fence that is signalled already.
    pub fn signal(&self, point: u64) -> Result<()> {
        let (file, handles, points) = (&self.render.0, self.handles(), &raw const point as u64);
        // SAFETY: each array has one element, which is only read.
        unsafe {
            match point {
                0 => file
                    .ioctl(uapi::DrmSyncobjSignal { handles, count_handles: 1, pad: 0 })
                    .map(drop),
                _ => file
                    .ioctl(uapi::DrmSyncobjTimelineSignal {
                        handles,
                        points,
                        count_handles: 1,
                        flags: 0,
                    })
                    .map(drop),
            }
        }
    }

    /// Whether a point has a fence, and that is signalled. It does not sleep.
    pub fn is_signalled(&self, point: u64) -> Result<bool> {
        let request = uapi::DrmSyncobjTimelineWait {
            handles: self.handles(),
            points: &raw const point as u64,
            count_handles: 1,
            // Without this, a point that has no fence yet is an error.
            flags: uapi::DRM_SYNCOBJ_WAIT_FLAGS_WAIT_FOR_SUBMIT,
            ..Default::default()
        };
        // SAFETY: each array has one element, which is only read.
        match unsafe { self.render.0.ioctl(request) } {
            Err(error) if error.errno == Errno::ETIME => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }

    /// Takes its fence away.
    pub fn reset(&self) -> Result<()> {
        let request = uapi::DrmSyncobjReset { handles: self.handles(), count_handles: 1, pad: 0 };
        // SAFETY: the array has one element, which is only read.
        unsafe { self.render.0.ioctl(request) }.map(drop)
    }
}

impl Drop for SyncObject {
    fn drop(&mut self) {
        // SAFETY: the argument holds no address.
        _ = unsafe { self.render.0.ioctl(uapi::DrmSyncobjDestroy { handle: self.handle, pad: 0 }) };
    }
}
