//! What compiled programs register before `main`: their GPU code, and the host addresses that stand
//! for its kernels and variables. Nothing is read until a device first needs it (B8).

mod stubs;
mod symbols;

pub use symbols::{Name, Role};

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
    variables,
};
use allocator::{NumberMap, number_map};
use core::{
    ffi::CStr,
    ptr::NonNull,
    sync::atomic::{AtomicUsize, Ordering::*},
};
use rt_core::{Device, Module, Runtime, Variable, code};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};
use stubs::Stubs;
use symbols::{Symbol, Symbols};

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
    functions: NumberMap<(usize, usize), usize>,
    /// By name.
    managed: BTreeMap<String, Storage>,
}

struct Registry {
    /// By id, with the symbols that each has registered.
    binaries: NumberMap<usize, (Arc<Binary>, Vec<Symbol>)>,
    /// The ids of those that have managed variables.
    with_managed: BTreeSet<usize>,
    symbols: Symbols,
    last_id: usize,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    binaries: number_map(),
    with_managed: BTreeSet::new(),
    symbols: Symbols::new(),
    last_id: 0,
});
static STUBS: Stubs = Stubs::new();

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
pub fn add_symbol(binary: usize, role: Role, address: usize, name: Name) {
    let Registry { binaries, symbols, .. } = &mut *lock(&REGISTRY);
    if let Some((_, registered)) = binaries.get_mut(&binary) {
        registered.push((role, address));
        symbols.insert((role, address), binary, name);
    }
}

/// `name` lasts until [`remove_binary`].
pub fn add_managed(binary: usize, name: Name, mut storage: Storage) {
    add_symbol(binary, Role::Variable, storage.address().get() as usize, name);
    if let Some(process) = process::running() {
        // If this fails, it is tried again when the binary is loaded.
        _ = storage.share(process.null_stream().device());
    }
    let mut registry = lock(&REGISTRY);
    let Some(found) = registry.binaries.get(&binary).map(|(found, _)| found.clone()) else {
        return;
    };
    registry.with_managed.insert(binary);
    drop(registry);
    lock(&found.loaded).managed.insert(name.text().to_string_lossy().into(), storage);
}

/// In the order of registration, since loading and unloading run constructors and destructors.
fn binaries() -> Vec<Arc<Binary>> {
    let registry = lock(&REGISTRY);
    (registry.binaries.keys().copied().collect::<BTreeSet<_>>().iter())
        .map(|id| registry.binaries[id].0.clone())
        .collect()
}

/// Does what cannot wait for a kernel's first use, as the runtime starts. Whatever fails here fails
/// again then.
pub fn prepare_all(runtime: &Runtime) {
    let with_managed: Vec<_> = {
        let registry = lock(&REGISTRY);
        registry.with_managed.iter().map(|id| registry.binaries[id].0.clone()).collect()
    };
    // Any copy or kernel may be given a managed variable's address.
    for binary in with_managed {
        _ = runtime.device(0).and_then(|first| lock(&binary.loaded).share_managed(&first));
    }
    if variables::number("HIP_ENABLE_DEFERRED_LOADING") == Some(0) {
        for binary in binaries() {
            runtime
                .devices()
                .for_each(|device| _ = binary.module(&mut lock(&binary.loaded), &device));
        }
    }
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
        registry.with_managed.remove(&id);
        registered.iter().for_each(|&symbol| registry.symbols.remove(symbol, id));
        (binary, registered)
    };
    for (_, address) in registered.into_iter().filter(|&(role, _)| role == Role::Variable) {
        texture::forget_reference(address);
    }
    binary.unload(|_| true);
}

fn lookup(role: Role, address: usize) -> Option<(Arc<Binary>, &'static CStr)> {
    let registry = lock(&REGISTRY);
    let (id, name) = registry.symbols.get((role, address))?;
    Some((registry.binaries.get(&id)?.0.clone(), name.text()))
}

impl Loaded {
    fn share_managed(&mut self, device: &Device) -> rt_core::Result<()> {
        self.managed.values_mut().try_for_each(|storage| storage.share(device))
    }
}

impl Binary {
    fn module<'a>(&self, loaded: &'a mut Loaded, device: &Device) -> rt_core::Result<&'a Module> {
        if !loaded.modules.contains_key(&device.index()) {
            loaded.share_managed(device)?;
            let storage = &|name: &str| loaded.managed.get(name).map(Storage::address);
            // SAFETY: the image is the program's own, and is still registered. The storage outlives it.
            let module = unsafe { spirv::load(device, code::image_at(self.image)?, storage) }?;
            loaded.modules.insert(device.index(), module);
        }
        Ok(&loaded.modules[&device.index()])
    }

    /// Unloads it from the devices with matching indices. That waits for their work.
    fn unload(&self, from: impl Fn(usize) -> bool) {
        let mut loaded = lock(&self.loaded);
        let functions: Vec<_> =
            loaded.functions.extract_if(|&(_, device), _| from(device)).collect();
        let modules: Vec<_> = loaded.modules.extract_if(.., |&device, _| from(device)).collect();
        drop(loaded);
        functions.into_iter().for_each(|(_, handle)| _ = FUNCTIONS.remove(handle));
        drop(modules);
    }
}

/// Where the handle of a stub's function on a device may be.
#[inline(always)]
pub fn recent(stub: usize, device: &Device) -> &'static AtomicUsize {
    STUBS.guess(stub, device.index())
}

/// The kernel that a host stub stands for on `device`.
pub fn function(stub: usize, device: &Device) -> Result<Arc<Function>> {
    match FUNCTIONS.find(recent(stub, device).load(Acquire)) {
        Some(function) if function.stub == stub && function.kernel.module().device() == device => {
            Ok(function)
        }
        _ => {
            let handle = function_handle(stub, device)?;
            STUBS.set(stub, device.index(), handle);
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
