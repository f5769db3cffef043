//! HIP 7's libraries and kernel handles. As in AMD's runtime, a library is a module on the device
//! that was current when it was loaded, and a kernel handle is a function.

use super::module::{FUNCTIONS, MODULES, function_named, image_at, load, read_file, unload};
use crate::{Out, Result, boundary::Text, process::process, types::*};
use core::ffi::{c_char, c_uint, c_void};

type hipLibrary_t = hipModule_t;
type hipKernel_t = hipFunction_t;

/// These calls refuse a null handle as a value, not as a handle.
fn start(handle: usize) -> Result {
    process()?;
    require!(handle != 0, "the handle is null");
    Ok(())
}

export!(
    /// Loads a code object or a bundle from memory. The options that follow are for a compiler.
    fn hipLibraryLoadData(library: Out<hipLibrary_t>, image: *const c_void) -> Result {
        // SAFETY: the image is the caller's for the length of the call.
        load(library, |_| unsafe { image_at(image) })
    }

    /// Loads a code object or a bundle from a file.
    fn hipLibraryLoadFromFile(library: Out<hipLibrary_t>, path: Text) -> Result {
        load(library, |contents| read_file(path, contents))
    }

    /// Unloads a library, after its device's work so far.
    fn hipLibraryUnload(library: hipLibrary_t) -> Result {
        unload(library)
    }

    /// Finds a kernel by its whole name.
    fn hipLibraryGetKernel(kernel: Out<hipKernel_t>, library: hipLibrary_t, name: Text) -> Result {
        start(library.0)?;
        kernel.required()?.write(function_named(library, &name.name()?)?);
        Ok(())
    }

    /// The number of a library's kernels.
    fn hipLibraryGetKernelCount(count: Out<c_uint>, library: hipLibrary_t) -> Result {
        start(library.0)?;
        count.set(MODULES.get(library.0)?.kernel_names().count() as c_uint)
    }

    /// Up to `count` of a library's kernels, in the order of their names.
    fn hipLibraryEnumerateKernels(
        kernels: *mut hipKernel_t,
        count: c_uint,
        library: hipLibrary_t,
    ) -> Result {
        start(library.0)?;
        require!(!kernels.is_null(), "the array is null");
        for (index, name) in MODULES.get(library.0)?.kernel_names().take(count as usize).enumerate()
        {
            // SAFETY: the caller gave an array of that length.
            unsafe { kernels.add(index).write(function_named(library, name)?) };
        }
        Ok(())
    }

    /// The library that holds a kernel.
    fn hipKernelGetLibrary(library: Out<hipLibrary_t>, kernel: hipKernel_t) -> Result {
        start(kernel.0)?;
        let module = FUNCTIONS.get(kernel.0)?.module;
        require!(module != 0, "the kernel is the program's own, not a library's");
        library.set(hipModule_t(module))
    }

    /// A kernel's name, which lasts as long as its library.
    fn hipKernelGetName(name: Out<*const c_char>, kernel: hipKernel_t) -> Result {
        start(kernel.0)?;
        name.set(FUNCTIONS.get(kernel.0)?.kernel.metadata().c_name().as_ptr())
    }
);
