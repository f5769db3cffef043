//! Images whose code must first be compiled from SPIR-V (B9, B10).

use crate::{comgr::Comgr, fallible, handles::lock};
use rt_core::{
    Device, Error, GpuAddress, Module, Result,
    code::{self, Bundle, EntryKind, Format, Target},
};
use std::{
    collections::HashMap,
    sync::{Arc, LazyLock, Mutex},
};

/// `HIP_FORCE_SPIRV_CODEOBJECT`: a bundle's native code does not count.
static IS_FORCED: LazyLock<bool> =
    LazyLock::new(|| crate::variables::is_on("HIP_FORCE_SPIRV_CODEOBJECT"));

/// Spares a second GPU of the same kind, or a second load, the compiler.
#[derive(Default)]
struct Compiled {
    /// By the SPIR-V itself, since an image's address can be used again for another.
    objects: HashMap<(Target, Vec<u8>), Arc<Vec<u8>>>,
    bytes: usize,
}

static COMPILED: LazyLock<Mutex<Compiled>> = LazyLock::new(Mutex::default);
/// Past this, [`COMPILED`] starts afresh: a program may generate code without end.
const MAX_COMPILED_BYTES: usize = 256 << 20;

/// [`Device::load_sharing`], which falls back on a bundle's SPIR-V.
///
/// # Safety
///
/// As for [`Device::load_sharing`].
pub unsafe fn load(
    device: &Device,
    image: &[u8],
    storage: &dyn Fn(&str) -> Option<GpuAddress>,
) -> Result<Module> {
    // SAFETY: passed on to the caller.
    let load = |image: &[u8]| unsafe { device.load_sharing(image, storage) };
    if !*IS_FORCED || Format::of(image)? == Format::Elf {
        match load(image) {
            Err(Error::Code(error))
                if matches!(*error, code::Error::NoCodeForGpu { spirv: true, .. }) => {}
            outcome => return outcome,
        }
    }
    let (bundle, gpu) = (Bundle::open(image)?, device.target());
    match bundle.entries().find(|entry| entry.kind() == EntryKind::Spirv) {
        Some(entry) => load(&compile(entry.bytes, gpu)?),
        None => Err(refuse(gpu, "HIP_FORCE_SPIRV_CODEOBJECT is set, and the image has none")),
    }
}

fn refuse(gpu: Target, cause: &str) -> Error {
    code::Error::Spirv { gpu, cause: cause.into() }.into()
}

fn compile(spirv: &[u8], gpu: Target) -> Result<Arc<Vec<u8>>> {
    // Before our lock: a library's constructor can get here while it holds the loader's.
    let comgr = Comgr::open().map_err(|cause| refuse(gpu, &cause))?;
    let (key, mut compiled) = ((gpu, fallible::to_vec(spirv)?), lock(&COMPILED));
    if let Some(object) = compiled.objects.get(&key) {
        return Ok(object.clone());
    }
    let object = Arc::new(comgr.compile(spirv, gpu).map_err(|cause| refuse(gpu, &cause))??);
    if compiled.bytes > MAX_COMPILED_BYTES {
        *compiled = Compiled::default();
    }
    compiled.bytes += spirv.len() + object.len();
    compiled.objects.insert(key, object.clone());
    Ok(object)
}
