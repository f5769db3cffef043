//! Images whose code must first be compiled from SPIR-V (B9, B10).

use rt_core::{Device, Module};

/// [`Device::load`], for every image that a program hands to HIP.
///
/// # Safety
///
/// As for [`Device::load`].
pub unsafe fn load(
    device: &Device,
    image: &[u8],
    storage: &dyn Fn(&str) -> Option<rt_core::GpuAddress>,
) -> rt_core::Result<Module> {
    // SAFETY: passed on to the caller.
    unsafe { device.load_sharing(image, storage) }
}
