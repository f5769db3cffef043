//! Arrays, textures and surfaces (B51 to B55). Copies of arrays are with the other copies.

mod accessors;
mod array;
mod binding;
mod description;
mod format;
mod mipmap;
mod object;
mod reference;

pub use {accessors::*, array::*, binding::*, mipmap::*, object::*, reference::*};

use crate::{Result, abi::Abi, handles::lock, process::current_device, types::*};
use allocator::OrderedMap;
use rt_core::Device;
use std::sync::{Arc, Mutex};

/// Changes `hipErrorInvalidValue` to the code that HIP 7 has for this mistake.
fn since_7(code: hipError_t) -> impl Fn(crate::Error) -> crate::Error {
    move |error| match error.code {
        hipErrorInvalidValue if Abi::current().textures_follow_cuda => error.with_code(code),
        _ => error,
    }
}

/// The calling thread's device, if it has image hardware.
fn image_device() -> Result<&'static Device> {
    let device = current_device()?;
    device.texture_limits()?;
    Ok(device)
}

/// Objects whose handles must be addresses, because a kernel or the program reads through them.
struct ByAddress<T> {
    what: &'static str,
    objects: Mutex<OrderedMap<Arc<T>>>,
}

impl<T> ByAddress<T> {
    const fn new(what: &'static str) -> Self {
        Self { what, objects: Mutex::new(OrderedMap::new()) }
    }

    fn insert(&self, address: usize, object: Arc<T>) {
        lock(&self.objects).insert(address as u64, object);
    }

    fn get(&self, address: usize, code: hipError_t) -> Result<Arc<T>> {
        lock(&self.objects).get(address as u64).cloned().ok_or_else(|| self.refuse(address, code))
    }

    /// Dropping the object may wait for the GPU, so it leaves the lock first.
    fn take(&self, address: usize) -> Option<Arc<T>> {
        lock(&self.objects).remove(address as u64)
    }

    fn remove(&self, address: usize, code: hipError_t) -> Result<Arc<T>> {
        self.take(address).ok_or_else(|| self.refuse(address, code))
    }

    fn take_all(&self, matches: impl Fn(&T) -> bool) -> Vec<Arc<T>> {
        lock(&self.objects).remove_where(|object| matches(object))
    }

    fn refuse(&self, address: usize, code: hipError_t) -> crate::Error {
        match address {
            0 => code.because(format_args!("the {} is null", self.what)),
            _ => code.because(format_args!("{address:#x} is not a live {}", self.what)),
        }
    }
}

/// Destroys all of a device's arrays, objects and bindings, before its memory goes.
pub(crate) fn reset(device: &Device) {
    reference::forget_device(device);
    TEXTURES.take_all(|object| object.holds_memory_of(device));
    SURFACES.take_all(|surface| surface.device() == device);
    MIPMAPS.take_all(|mipmap| mipmap.whole.array.device() == device);
    ARRAYS.remove_all(|array| array.array.device() == device);
}
