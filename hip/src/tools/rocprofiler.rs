//! Giving the dispatch tables to rocprofiler-register, which passes them to a profiler (B58).
//!
//! AMD's library always links it. We use it if it is there, and load it if a profiler is.

use crate::{abi::Abi, dispatch, report, variables};
use core::{
    ffi::{CStr, c_char, c_int, c_void},
    ptr::NonNull,
};

const LIBRARY: &CStr = c"librocprofiler-register.so.0";
const REGISTER: &CStr = c"rocprofiler_register_library_api_table";

/// From rocprofiler-register.h, as are the codes.
type Register = unsafe extern "C" fn(
    name: *const c_char,
    import: extern "C" fn() -> u32,
    version: u32,
    tables: &mut *mut c_void,
    count: u64,
    identifier: &mut u64,
) -> c_int;
const ROCP_REG_SUCCESS: c_int = 0;
const ROCP_REG_NO_TOOLS: c_int = 1;

/// `ROCPROFILER_REGISTER_COMPUTE_VERSION` of HIP's version. Its address names this library.
extern "C" fn version() -> u32 {
    let version = Abi::current().version as u32;
    let [major, minor, patch] = [version / 10_000_000, version / 100_000 % 100, version % 100_000];
    // The patch number is a build's, and would carry into the others.
    10_000 * major + 100 * minor + patch.min(99)
}

/// A handle from the loader, which is never closed.
struct Library(NonNull<c_void>);

/// Looks in every library that is loaded, or in the one with a handle.
fn symbol(library: Option<&Library>, name: &CStr) -> *mut c_void {
    let library = library.map_or(libc::RTLD_DEFAULT, |library| library.0.as_ptr());
    // SAFETY: the handle is one of the loader's. Reading the error hides it from the program.
    unsafe {
        let address = libc::dlsym(library, name.as_ptr());
        if address.is_null() {
            libc::dlerror();
        }
        address
    }
}

/// The signs that rocprofiler-register itself looks for.
fn is_a_profiler_waiting() -> bool {
    ["ROCP_TOOL_LIBRARIES", "ROCPROFILER_REGISTER_LIBRARY", "ROCPROFILER_REGISTER_FORCE_LOAD"]
        .iter()
        .any(|name| variables::path(name).is_some())
        || !symbol(None, c"rocprofiler_configure").is_null()
}

fn find() -> Option<Register> {
    let mut address = symbol(None, REGISTER);
    if address.is_null() && is_a_profiler_waiting() {
        // SAFETY: the library is AMD's, and the user asked for a profiler.
        let library = unsafe { libc::dlopen(LIBRARY.as_ptr(), libc::RTLD_LAZY) };
        let Some(library) = NonNull::new(library).map(Library) else {
            report(format_args!("the profiler sees no HIP call: {LIBRARY:?} cannot be loaded"));
            return None;
        };
        address = symbol(Some(&library), REGISTER);
    }
    // SAFETY: the function has this type.
    unsafe { core::mem::transmute(address) }
}

/// The slots still hold hooks, so a profiler's wrappers lead to those, and tools that come later
/// see every call too.
pub fn register() {
    let Some(register) = find() else { return };
    for (name, mut table) in dispatch::tables() {
        // SAFETY: the table has AMD's layout, and lasts as long as the process.
        let status = unsafe { register(name.as_ptr(), version, version(), &mut table, 1, &mut 0) };
        if ![ROCP_REG_SUCCESS, ROCP_REG_NO_TOOLS].contains(&status) {
            report(format_args!(
                "rocprofiler-register refused the table {name:?} with code {status}"
            ));
        }
    }
}
