//! Modules that a program loads itself, and their kernels and variables.

mod image;

pub(crate) use image::{image_at, read_file};

use crate::{
    Out, Result,
    boundary::Text,
    handles::{Kind, Table, lock},
    process::{current_device, process},
    registry,
    types::*,
};
use core::{
    ffi::{c_char, c_int, c_uint, c_void},
    ptr,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};
use rt_core::{Kernel, code};
use std::{collections::BTreeMap, sync::Mutex};

pub(crate) struct Module {
    pub module: rt_core::Module,
    /// Handles, by name: asking twice gives the same one.
    functions: Mutex<BTreeMap<String, usize>>,
}

pub(crate) struct Function {
    pub kernel: Kernel,
    /// The host stub that stands for it, or zero.
    pub stub: usize,
    /// The handle of its module, or zero.
    pub module: usize,
    /// The most dynamic shared memory that the program has said it will ask for.
    pub declared_shared: Mutex<Option<c_int>>,
}

pub(crate) static MODULES: Table<Module> = Table::new(Kind::Module);
pub(crate) static FUNCTIONS: Table<Function> = Table::new(Kind::Function);
/// How many modules the program has ever loaded.
static LOADS: AtomicUsize = AtomicUsize::new(0);

pub(crate) fn load(
    out: Out<hipModule_t>,
    image: impl FnOnce(&mut Vec<u8>) -> Result<&[u8]>,
) -> Result {
    let (device, out) = (current_device()?, out.required()?);
    // SAFETY: the caller asked for this code to be run.
    let module = unsafe { crate::spirv::load(device, image(&mut Vec::new())?, &|_| None) }?;
    out.write(hipModule_t(MODULES.insert(Module { module, functions: Mutex::default() })?));
    LOADS.fetch_add(1, Relaxed);
    Ok(())
}

pub(crate) fn unload(handle: hipModule_t) -> Result {
    process()?;
    let code = if handle.0 == 0 { hipErrorInvalidHandle } else { hipErrorNotFound };
    let module = MODULES.remove(handle.0).map_err(|_| MODULES.refuse(code, handle.0))?;
    super::texture::forget_module(handle);
    let functions = core::mem::take(&mut *lock(&module.functions));
    functions.into_values().try_for_each(|handle| FUNCTIONS.remove(handle).map(drop))
}

pub(crate) fn function_named(handle: hipModule_t, name: &str) -> Result<hipFunction_t> {
    let module = MODULES.get(handle.0)?;
    let mut functions = lock(&module.functions);
    if let Some(&function) = functions.get(name) {
        return Ok(hipFunction_t(function));
    }
    let function = FUNCTIONS.insert(Function {
        kernel: module.module.kernel(name)?,
        stub: 0,
        module: handle.0,
        declared_shared: Mutex::default(),
    })?;
    functions.insert(name.into(), function);
    Ok(hipFunction_t(function))
}

impl Module {
    /// Those that a program can launch: not constructors and destructors.
    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        let kernels = self.module.code().kernels().iter();
        kernels.filter(|kernel| kernel.kind == code::KernelKind::Normal).map(code::Kernel::name)
    }
}

export!(
    /// Loads a code object or a bundle from a file.
    fn hipModuleLoad(module: Out<hipModule_t>, path: Text) -> Result {
        load(module, |contents| read_file(path, contents))
    }

    /// Loads a code object or a bundle from memory.
    fn hipModuleLoadData(module: Out<hipModule_t>, image: *const c_void) -> Result {
        // SAFETY: the image is the caller's for the length of the call.
        load(module, |_| unsafe { image_at(image) })
    }

    /// [`hipModuleLoadData`]. The options that follow are for a compiler, and none is involved.
    fn hipModuleLoadDataEx(module: Out<hipModule_t>, image: *const c_void) -> Result {
        // SAFETY: the image is the caller's for the length of the call.
        load(module, |_| unsafe { image_at(image) })
    }

    /// [`hipModuleLoadData`].
    fn hipModuleLoadFatBinary(module: Out<hipModule_t>, image: *const c_void) -> Result {
        // SAFETY: the image is the caller's for the length of the call.
        load(module, |_| unsafe { image_at(image) })
    }

    /// Unloads a module, after its device's work so far.
    fn hipModuleUnload(module: hipModule_t) -> Result {
        super::graph::capture::forbid()?;
        unload(module)
    }

    /// Finds a kernel by its whole name.
    fn hipModuleGetFunction(
        function: Out<hipFunction_t>,
        module: hipModule_t,
        name: Text,
    ) -> Result {
        process()?;
        let (out, name) = (function.required()?, name.name()?);
        out.write(function_named(module, &name).map_err(|error| {
            // rocBLAS finds each of its kernels by asking one module after another.
            let is_search = error.code == hipErrorNotFound && LOADS.load(Relaxed) > 1;
            if is_search { error.quiet() } else { error }
        })?);
        Ok(())
    }

    /// The number of a module's kernels.
    fn hipModuleGetFunctionCount(count: Out<c_uint>, module: hipModule_t) -> Result {
        process()?;
        count.set(MODULES.get(module.0)?.kernel_names().count() as c_uint)
    }

    /// Finds a variable by its whole name.
    fn hipModuleGetGlobal(
        address: Out<usize>,
        bytes: Out<usize>,
        module: hipModule_t,
        name: Text,
    ) -> Result {
        process()?;
        let name = name.name()?;
        let variable = MODULES.get(module.0)?.module.variable(&name)?;
        address.set_if_wanted(variable.address.get() as usize);
        bytes.set_if_wanted(variable.bytes);
        Ok(())
    }

    /// The function that a host stub stands for on the current device.
    fn hipGetFuncBySymbol(function: Out<hipFunction_t>, stub: *const c_void) -> Result {
        let (device, out) = (current_device()?, function.required()?);
        out.write(hipFunction_t(registry::function_handle(stub.addr(), device)?));
        Ok(())
    }

    /// A kernel's name, which lasts as long as its module. Null for a bad handle.
    fn hipKernelNameRef(function: hipFunction_t) -> *const c_char {
        FUNCTIONS
            .find(function.0)
            .map_or(ptr::null(), |function| function.kernel.metadata().c_name().as_ptr())
    }

    /// The name of the kernel that a host stub stands for. Null if it stands for none.
    fn hipKernelNameRefByPtr(stub: *const c_void) -> *const c_char {
        registry::kernel_name(stub.addr()).map_or(ptr::null(), |name| name.as_ptr())
    }
);
