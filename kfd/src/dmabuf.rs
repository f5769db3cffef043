//! Buffers as descriptors, which other processes and drivers can take (M12).
//!
//! ```
//! use kfd::{Buffer, Driver, Gpu, Host, Placement, RenderNode, dmabuf::DmaBufInfo, topology};
//!
//! # let host: std::sync::Arc<dyn Host> = std::sync::Arc::new(sim_device::SimHost::default());
//! # let driver = Driver::open(&host)?;
//! # let node = topology::gpus(&*host).remove(0)?;
//! # let gpu = Gpu::acquire(&driver, &node, &RenderNode::open(&driver, &node)?)?;
//! let dmabuf = Buffer::new(&gpu, Placement::Vram.data(), 8192)?.export()?;
//! assert_eq!(DmaBufInfo::of(&driver, dmabuf.as_raw())?.gpu_id, gpu.id());
//! assert_eq!(Buffer::import(&gpu, dmabuf.as_raw())?.size(), 8192);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use crate::{Driver, Errno, Error, Fd, Host, Result, Version, uapi};
use alloc::sync::Arc;

/// An open dma-buf. The memory behind it lasts as long as any descriptor or import of it.
pub struct DmaBuf {
    host: Arc<dyn Host>,
    /// Taken only when it is given away.
    fd: Option<Fd>,
}

/// What the driver knows of a dma-buf.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DmaBufInfo {
    /// Its size, in bytes.
    pub size: usize,
    /// The GPU that it was allocated through.
    pub gpu_id: u32,
    /// Whether it is that GPU's own memory. An APU's never is (M5).
    pub in_vram: bool,
}

impl DmaBuf {
    /// Exports the VRAM or GTT behind one of amdkfd's handles.
    pub(crate) fn export(driver: &Driver, handle: u64) -> Result<Self> {
        if driver.version() < Version::EXPORT_DMABUF {
            let operation = "exporting a dma-buf, which takes Linux 6.4,";
            return Err(Error { operation, errno: Errno::EOPNOTSUPP });
        }
        let request = uapi::ExportDmabufArgs { handle, flags: uapi::DRM_CLOEXEC, dmabuf_fd: 0 };
        // SAFETY: the argument holds no address, and the descriptor is a new one.
        unsafe {
            let fd = Fd(driver.file.ioctl(request)?.dmabuf_fd as i32);
            Ok(Self::from_raw(driver.host(), fd))
        }
    }

    /// Takes over a descriptor. If it is no dma-buf, its uses fail.
    ///
    /// # Safety
    ///
    /// `fd` is open on `host`, and nothing else closes it.
    pub unsafe fn from_raw(host: &Arc<dyn Host>, fd: Fd) -> Self {
        Self { host: host.clone(), fd: Some(fd) }
    }

    /// The descriptor, which stays this value's.
    pub fn as_raw(&self) -> Fd {
        self.fd.unwrap_or(Fd(-1))
    }

    /// The descriptor, which the caller must close.
    pub fn into_raw(mut self) -> Fd {
        self.fd.take().unwrap_or(Fd(-1))
    }
}

impl Drop for DmaBuf {
    fn drop(&mut self) {
        if let Some(fd) = self.fd {
            // SAFETY: this value owns the descriptor.
            unsafe { self.host.close(fd) }
        }
    }
}

impl DmaBufInfo {
    /// Describes any descriptor. It is an error unless that is a dma-buf of an AMD GPU's.
    pub fn of(driver: &Driver, fd: Fd) -> Result<Self> {
        let query = uapi::GetDmabufInfoArgs { dmabuf_fd: fd.0 as u32, ..Default::default() };
        // SAFETY: the argument's one address, for metadata, is null.
        let info = unsafe { driver.file.ioctl(query) }?;
        let in_vram = info.flags & uapi::KFD_IOC_ALLOC_MEM_FLAGS_VRAM != 0;
        Ok(Self { size: info.size as usize, gpu_id: info.gpu_id, in_vram })
    }
}
