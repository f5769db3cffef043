//! What compiled programs register before `main`: their GPU code, and the host addresses that stand
//! for its kernels and variables. Nothing is read until a device first needs it (B8).

use crate::{
    Result,
    api::{
        module::{FUNCTIONS, Function},
        texture,
    },
    handles::lock,
    managed::Storage,
    process, spirv,
    types::*,
};
use core::{
    ffi::CStr,
    ptr::NonNull,
    sync::atomic::{AtomicUsize, Ordering::*},
};
use rt_core::{Device, Module, Runtime, Variable, code};
use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

/// One translation unit's bundle. Its memory, and its names', is the program's or the library's,
/// and lasts until it is unregistered.
struct Binary {
    image: NonNull<u8>,
    loaded: Mutex<Loaded>,
}

// SAFETY: the image is constant.
unsafe impl Send for Binary {}
// SAFETY: as above.
unsafe impl Sync for Binary {}

#[derive(Default)]
struct Loaded {
    /// By device.
    modules: BTreeMap<usize, Module>,
    /// Handles, by stub and device.
    functions: BTreeMap<(usize, usize), usize>,
    /// By name.
    managed: BTreeMap<String, Storage>,
}

/// What a host address stands for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Kernel,
    Variable,
}

/// A role and a host address.
type Symbol = (Role, usize);

struct Registry {
    /// By id, with the symbols that each has registered.
    binaries: BTreeMap<usize, (Arc<Binary>, Vec<Symbol>)>,
    /// By role, host address and binary. Several binaries may hold one inline function or template.
    symbols: BTreeMap<(Role, usize, usize), &'static CStr>,
    last_id: usize,
}

static REGISTRY: Mutex<Registry> =
    Mutex::new(Registry { binaries: BTreeMap::new(), symbols: BTreeMap::new(), last_id: 0 });

/// The function that was last found for each hash of a stub and a device, so that a launch takes no
/// process-wide lock. An entry is only a guess, which the function itself confirms.
static RECENT: [AtomicUsize; 1 << RECENT_BITS] = [const { AtomicUsize::new(0) }; 1 << RECENT_BITS];
const RECENT_BITS: u32 = 15;

/// Returns the binary's id.
///
/// # Safety
///
/// `image` is a bundle that lasts until [`remove_binary`].
pub unsafe fn add_binary(image: NonNull<u8>) -> usize {
    let mut registry = lock(&REGISTRY);
    registry.last_id += 1;
    let id = registry.last_id;
    registry
        .binaries
        .insert(id, (Arc::new(Binary { image, loaded: Mutex::default() }), Vec::new()));
    id
}

/// `name` lasts until [`remove_binary`].
pub fn add_symbol(binary: usize, role: Role, address: usize, name: &'static CStr) {
    let Registry { binaries, symbols, .. } = &mut *lock(&REGISTRY);
    if let Some((_, registered)) = binaries.get_mut(&binary) {
        registered.push((role, address));
        symbols.insert((role, address, binary), name);
    }
}

/// `name` lasts until [`remove_binary`].
pub fn add_managed(binary: usize, name: &'static CStr, mut storage: Storage) {
    add_symbol(binary, Role::Variable, storage.address().get() as usize, name);
    if let Some(process) = process::running() {
        // If this fails, it is tried again when the binary is loaded.
        _ = storage.share(process.null_stream().device());
    }
    let binary = lock(&REGISTRY).binaries.get(&binary).map(|(binary, _)| binary.clone());
    if let Some(binary) = binary {
        lock(&binary.loaded).managed.insert(name.to_string_lossy().into(), storage);
    }
}

fn binaries() -> Vec<Arc<Binary>> {
    lock(&REGISTRY).binaries.values().map(|(binary, _)| binary.clone()).collect()
}

/// Called as the runtime starts.
pub fn prepare_all(runtime: &Runtime) {
    binaries().iter().for_each(|binary| binary.prepare(runtime));
}

/// Unloads every binary from a device. Each is loaded again on its next use.
pub fn unload_all(device: &Device) {
    binaries().iter().for_each(|binary| binary.unload(|index| index == device.index()));
}

pub fn remove_binary(id: usize) {
    // The child's exit must not touch the parent's queues, nor wait for a lock that it was copied with.
    if process::is_forked() {
        return;
    }
    let (binary, registered) = {
        let mut registry = lock(&REGISTRY);
        let Some((binary, registered)) = registry.binaries.remove(&id) else { return };
        registered
            .iter()
            .for_each(|&(role, address)| _ = registry.symbols.remove(&(role, address, id)));
        (binary, registered)
    };
    for (_, address) in registered.into_iter().filter(|&(role, _)| role == Role::Variable) {
        texture::forget_reference(address);
    }
    binary.unload(|_| true);
}

fn lookup(role: Role, address: usize) -> Option<(Arc<Binary>, &'static CStr)> {
    let registry = lock(&REGISTRY);
    let (&(.., id), name) =
        registry.symbols.range((role, address, 0)..=(role, address, usize::MAX)).next()?;
    Some((registry.binaries.get(&id)?.0.clone(), name))
}

impl Binary {
    fn module<'a>(&self, loaded: &'a mut Loaded, device: &Device) -> rt_core::Result<&'a Module> {
        use std::collections::btree_map::Entry::*;
        let entry = match loaded.modules.entry(device.index()) {
            Occupied(entry) => return Ok(entry.into_mut()),
            Vacant(entry) => entry,
        };
        loaded.managed.values_mut().try_for_each(|storage| storage.share(device))?;
        let storage = &|name: &str| loaded.managed.get(name).map(Storage::address);
        // SAFETY: the image is the program's own, and is still registered. The storage outlives it.
        Ok(entry.insert(unsafe { spirv::load(device, code::image_at(self.image)?, storage) }?))
    }

    /// Does what cannot wait for a kernel's first use. Whatever fails here fails again then.
    fn prepare(&self, runtime: &Runtime) {
        let is_eager =
            std::env::var("HIP_ENABLE_DEFERRED_LOADING").is_ok_and(|value| value.trim() == "0");
        let mut loaded = lock(&self.loaded);
        // Any copy or kernel may be given a managed variable's address.
        _ = runtime.device(0).and_then(|first| {
            loaded.managed.values_mut().try_for_each(|storage| storage.share(&first))
        });
        runtime
            .devices()
            .filter(|_| is_eager)
            .for_each(|device| _ = self.module(&mut loaded, &device));
    }

    /// Unloads it from the devices with matching indices. That waits for their work.
    fn unload(&self, from: impl Fn(usize) -> bool) {
        let mut loaded = lock(&self.loaded);
        let functions: Vec<_> =
            loaded.functions.extract_if(.., |&(_, device), _| from(device)).collect();
        let modules: Vec<_> = loaded.modules.extract_if(.., |&device, _| from(device)).collect();
        drop(loaded);
        functions.into_iter().for_each(|(_, handle)| _ = FUNCTIONS.remove(handle));
        drop(modules);
    }
}

/// Where the handle of a stub's function on a device may be.
#[inline(always)]
pub fn recent(stub: usize, device: &Device) -> &'static AtomicUsize {
    // Fibonacci hashing: the top bits of the product depend on all of the key.
    let hash = (stub ^ device.index() << 48).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    &RECENT[hash >> (usize::BITS - RECENT_BITS)]
}

/// The kernel that a host stub stands for on `device`.
pub fn function(stub: usize, device: &Device) -> Result<Arc<Function>> {
    let recent = recent(stub, device);
    match FUNCTIONS.find(recent.load(Acquire)) {
        Some(function) if function.stub == stub && function.kernel.module().device() == device => {
            Ok(function)
        }
        _ => {
            let handle = function_handle(stub, device)?;
            recent.store(handle, Release);
            FUNCTIONS.get(handle)
        }
    }
}

/// The handle of the function that a host stub stands for on `device`.
#[cold]
pub fn function_handle(stub: usize, device: &Device) -> Result<usize> {
    let Some((binary, name)) = lookup(Role::Kernel, stub) else {
        return Err(match stub {
            0 => hipErrorInvalidDeviceFunction.because("the kernel is null"),
            _ => hipErrorInvalidDeviceFunction
                .because(format_args!("{stub:#x} is not the address of a kernel")),
        });
    };
    let (mut loaded, name) = (lock(&binary.loaded), name.to_string_lossy());
    if let Some(&handle) = loaded.functions.get(&(stub, device.index())) {
        return Ok(handle);
    }
    let kernel = binary.module(&mut loaded, device).and_then(|module| module.kernel(&name));
    let kernel =
        kernel.map_err(|error| name_symbol(error, &name, hipErrorInvalidDeviceFunction))?;
    let handle = FUNCTIONS.insert(Function {
        kernel,
        stub,
        module: 0,
        declared_shared: Mutex::default(),
    })?;
    loaded.functions.insert((stub, device.index()), handle);
    Ok(handle)
}

/// The variable that a host address stands for on `device`.
pub fn variable(symbol: usize, device: &Device) -> Result<Variable> {
    let unknown = || {
        hipErrorInvalidSymbol
            .because(format_args!("{symbol:#x} is not the address of a device variable"))
    };
    let (binary, name) = lookup(Role::Variable, symbol).ok_or_else(unknown)?;
    let name = name.to_string_lossy();
    let variable =
        binary.module(&mut lock(&binary.loaded), device).and_then(|module| module.variable(&name));
    variable.map_err(|error| name_symbol(error, &name, hipErrorInvalidSymbol))
}

/// The program never asked for a module, so an error says which of its symbols needed one.
fn name_symbol(error: rt_core::Error, name: &str, missing: hipError_t) -> crate::Error {
    match error {
        rt_core::Error::NotFound { .. } => missing.because(error),
        rt_core::Error::Code(_) => {
            let cause = format!("cannot load {}: {error}", name.escape_debug());
            crate::Error::from(error).code.because(cause)
        }
        _ => error.into(),
    }
}

pub fn kernel_name(stub: usize) -> Option<&'static CStr> {
    lookup(Role::Kernel, stub).map(|(_, name)| name)
}
