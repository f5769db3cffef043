//! One GPU: its render node, and the process's address space on it.

use crate::{
    Buffer, Driver, Errno, Error, Lazy, Result, Version, driver::File, queue::DoorbellPage,
    topology::Node, uapi,
};
use alloc::sync::Arc;

/// An open DRM render node. Opening one shows that the GPU may be used, and binds nothing.
pub struct RenderNode(pub(crate) File);

impl RenderNode {
    /// Opens the render node of `node`.
    pub fn open(driver: &Driver, node: &Node) -> Result<Arc<Self>> {
        Ok(Arc::new(Self(File::open(driver.host(), &node.render_node())?)))
    }

    /// What amdgpu knows about the chip.
    pub fn device_info(&self) -> Result<uapi::AmdgpuInfoDevice> {
        let mut info = uapi::AmdgpuInfoDevice::default();
        let query = uapi::AmdgpuInfo {
            return_pointer: &raw mut info as u64,
            return_size: size_of_val(&info) as u32,
            query: uapi::AMDGPU_INFO_DEV_INFO,
            ..Default::default()
        };
        // SAFETY: the driver writes at most `return_size` bytes.
        unsafe { self.0.ioctl(query) }?;
        Ok(info)
    }
}

/// A GPU whose address space is bound to this process.
pub struct Gpu {
    pub(crate) doorbells: Lazy<DoorbellPage>,
    pub(crate) render: Arc<RenderNode>,
    apertures: uapi::ProcessDeviceApertures,
    driver: Arc<Driver>,
}

impl Gpu {
    /// Binds the GPU. The driver holds on to `render` for the life of the process, and refuses any
    /// other with `EBUSY` (K2).
    pub fn acquire(
        driver: &Arc<Driver>,
        node: &Node,
        render: &Arc<RenderNode>,
    ) -> Result<Arc<Self>> {
        let gpu_id = node.gpu_id;
        let apertures = driver.apertures()?.into_iter().find(|entry| entry.gpu_id == gpu_id);
        let apertures = apertures
            .ok_or(Error { operation: "finding the GPU's apertures", errno: Errno::ENODEV })?;
        // SAFETY: neither argument holds an address that the driver follows.
        unsafe {
            driver.file.ioctl(uapi::AcquireVmArgs { drm_fd: render.0.fd.0 as u32, gpu_id })?;
            // From gfx9 on, page tables say what is coherent, so the alternate aperture is empty.
            driver.file.ioctl(uapi::SetMemoryPolicyArgs {
                gpu_id,
                default_policy: uapi::KFD_IOC_CACHE_POLICY_NONCOHERENT,
                alternate_policy: uapi::KFD_IOC_CACHE_POLICY_COHERENT,
                ..Default::default()
            })?;
        }
        let doorbells = Lazy::new(driver.host());
        Ok(Arc::new(Self { doorbells, render: render.clone(), apertures, driver: driver.clone() }))
    }

    /// How ioctls name it.
    pub fn id(&self) -> u32 {
        self.apertures.gpu_id
    }

    /// The driver that it was reached through.
    pub fn driver(&self) -> &Arc<Driver> {
        &self.driver
    }

    /// The windows of its address space.
    pub fn apertures(&self) -> &uapi::ProcessDeviceApertures {
        &self.apertures
    }

    /// Has waves that trap or fault enter the code at the start of `handler` (K13). The driver
    /// takes no handler back, so the buffer stays for the life of the process.
    ///
    /// # Safety
    ///
    /// The buffer is executable, is mapped on this GPU, and holds a trap handler for it.
    pub unsafe fn set_trap_handler(&self, mut handler: Buffer) -> Result<()> {
        let request = uapi::SetTrapHandlerArgs {
            tba_addr: handler.address().get(),
            gpu_id: self.id(),
            ..Default::default()
        };
        // SAFETY: passed on to the caller.
        unsafe { self.driver.file.ioctl(request) }?;
        handler.abandon();
        Ok(())
    }

    /// How much more of its memory can be allocated, if the driver can tell.
    pub fn available_memory(&self) -> Result<Option<u64>> {
        if self.driver.version() < Version::AVAILABLE_MEMORY {
            return Ok(None);
        }
        let query = uapi::GetAvailableMemoryArgs { gpu_id: self.id(), ..Default::default() };
        // SAFETY: the argument holds no address.
        Ok(Some(unsafe { self.driver.file.ioctl(query) }?.available))
    }

    /// The GPU's clock and the host's, read together (K15).
    pub fn clocks(&self) -> Result<uapi::GetClockCountersArgs> {
        let query = uapi::GetClockCountersArgs { gpu_id: self.id(), ..Default::default() };
        // SAFETY: the argument holds no address.
        unsafe { self.driver.file.ioctl(query) }
    }
}
