//! The process's connection to amdkfd.

use crate::{
    Errno, Error, Fd, Host, Result,
    addresses::AddressSpace,
    uapi::{self, Ioctl},
};
use alloc::{sync::Arc, vec, vec::Vec};
use core::fmt;

/// The device node of amdkfd.
pub const KFD_PATH: &str = "/dev/kfd";

/// An open device node.
pub(crate) struct File {
    pub(crate) host: Arc<dyn Host>,
    pub(crate) fd: Fd,
}

impl File {
    pub(crate) fn open(host: &Arc<dyn Host>, path: &str) -> Result<Self> {
        Ok(Self { fd: host.open(path).map_err(Error::during("open"))?, host: host.clone() })
    }

    /// Makes an ioctl. An interrupted one is repeated with what the driver wrote back (K6).
    ///
    /// # Safety
    ///
    /// Each address in `argument` is valid for what the request does with it.
    pub(crate) unsafe fn ioctl<T: Ioctl>(&self, mut argument: T) -> Result<T> {
        // SAFETY: the argument has the request's type, and the caller vouches for its addresses.
        unsafe { self.ioctl_raw(T::NAME, T::REQUEST, (&raw mut argument).cast()) }?;
        Ok(argument)
    }

    /// # Safety
    ///
    /// As for [`Host::ioctl`].
    pub(crate) unsafe fn ioctl_raw(
        &self,
        name: &'static str,
        request: u32,
        argument: *mut u8,
    ) -> Result<()> {
        loop {
            // SAFETY: passed on to the caller.
            match unsafe { self.host.ioctl(self.fd, request, argument) } {
                Err(Errno::EINTR | Errno::EAGAIN) => {}
                result => return result.map_err(Error::during(name)),
            }
        }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: this value owns the descriptor.
        unsafe { self.host.close(self.fd) }
    }
}

/// The version of amdkfd's interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    /// Always 1 so far.
    pub major: u32,
    /// Rises with each addition.
    pub minor: u32,
}

// linux: the history at the top of kfd_ioctl.h (K5).
impl Version {
    /// The XNACK mode and shared virtual memory.
    pub const SVM: Self = Self { major: 1, minor: 5 };
    /// The query for free memory.
    pub const AVAILABLE_MEMORY: Self = Self { major: 1, minor: 9 };
    /// Buffers can be exported as dma-bufs.
    pub const EXPORT_DMABUF: Self = Self { major: 1, minor: 12 };
    /// Reports of wave and packet errors.
    pub const RUNTIME_ENABLE: Self = Self { major: 1, minor: 13 };
    /// Ages, which let several threads wait for one event.
    pub const EVENT_AGE: Self = Self { major: 1, minor: 14 };
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// An open `/dev/kfd`, and the addresses that the process shares with its GPUs.
pub struct Driver {
    pub(crate) file: File,
    pub(crate) addresses: AddressSpace,
    version: Version,
}

impl Driver {
    /// Opens amdkfd. This binds no GPU.
    pub fn open(host: &Arc<dyn Host>) -> Result<Arc<Self>> {
        let file = File::open(host, KFD_PATH)?;
        // SAFETY: the argument holds no address.
        let version = unsafe { file.ioctl(uapi::GetVersionArgs::default()) }?;
        let version = Version { major: version.major_version, minor: version.minor_version };
        Ok(Arc::new(Self { file, addresses: AddressSpace::new(host), version }))
    }

    /// The host that the driver is reached through.
    pub fn host(&self) -> &Arc<dyn Host> {
        &self.file.host
    }

    /// The version of the driver's interface.
    pub fn version(&self) -> Version {
        self.version
    }

    /// Whether the process's GPUs retry after a page fault.
    pub fn xnack(&self) -> Result<bool> {
        if self.version < Version::SVM {
            return Ok(false);
        }
        // A negative mode asks without changing.
        // SAFETY: the argument holds no address.
        Ok(unsafe { self.file.ioctl(uapi::SetXnackModeArgs { xnack_enabled: -1 }) }?.xnack_enabled
            > 0)
    }

    /// Has wave and packet errors reported to each queue's error word (K8). Call it once, before
    /// any queue exists.
    pub fn enable_error_reports(&self) -> Result<()> {
        let mode_mask = uapi::KFD_RUNTIME_ENABLE_MODE_ENABLE_MASK;
        // SAFETY: the argument's one address, for debuggers, is null.
        unsafe { self.file.ioctl(uapi::RuntimeEnableArgs { mode_mask, ..Default::default() }) }?;
        Ok(())
    }

    /// The address windows of every GPU that the process may use (K7).
    pub(crate) fn apertures(&self) -> Result<Vec<uapi::ProcessDeviceApertures>> {
        // SAFETY: with a count of zero the driver only counts.
        let mut query = unsafe { self.file.ioctl(uapi::GetProcessAperturesNewArgs::default()) }?;
        let mut apertures = vec![Default::default(); query.num_of_nodes as usize];
        query.kfd_process_device_apertures_ptr = apertures.as_mut_ptr() as u64;
        // SAFETY: the array is as long as the count says.
        unsafe { self.file.ioctl(query) }?;
        Ok(apertures)
    }
}
