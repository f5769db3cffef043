//! The hipRTC functions that libamdhip64 exports. Compiling is no job of a runtime's, so they are
//! passed on to AMD's libhiprtc, which needs no ROCr and is loaded when one is first called.

use crate::{abi::Abi, report};
use core::ffi::{c_char, c_int};
use libloading::Library;
use std::sync::OnceLock;

/// hiprtc.h has no code for a missing library.
const HIPRTC_ERROR_INTERNAL_ERROR: c_int = 11;

fn library() -> Option<&'static Library> {
    static LIBRARY: OnceLock<Option<Library>> = OnceLock::new();
    if let Some(library) = LIBRARY.get() {
        return library.as_ref();
    }
    let name = format!("libhiprtc.so.{}", Abi::current().major());
    // Before our lock: a library's constructor can get here while it holds the loader's.
    // SAFETY: the library is AMD's, and the program asked for it.
    let library = unsafe { Library::new(&name) };
    let missing = |_: &_| report(format_args!("hipRTC needs AMD's {name}, which cannot be loaded"));
    LIBRARY.get_or_init(|| library.inspect_err(missing).ok()).as_ref()
}

// Every argument is an integer or a pointer, so each is passed on as the register that it fills.
macro_rules! forward {
    ($type:ty = $failure:expr; $($name:ident($($argument:ident)*))*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: usize),*) -> $type {
            type Function = unsafe extern "C" fn($($argument: usize),*) -> $type;
            let Some(library) = library() else { return $failure };
            // SAFETY: it is the same function, and the caller vouches for the arguments.
            unsafe { library.get::<Function>(stringify!($name)).map_or($failure, |function| function($($argument),*)) }
        }
    )*};
}

forward! {
    *const c_char = c"AMD's libhiprtc cannot be loaded".as_ptr();
    hiprtcGetErrorString(result)
}

forward! {
    c_int = HIPRTC_ERROR_INTERNAL_ERROR;
    hiprtcAddNameExpression(program expression)
    hiprtcCompileProgram(program count options)
    hiprtcCreateProgram(program source name count headers header_names)
    hiprtcDestroyProgram(program)
    hiprtcGetBitcode(program bitcode)
    hiprtcGetBitcodeSize(program size)
    hiprtcGetCode(program code)
    hiprtcGetCodeSize(program size)
    hiprtcGetLoweredName(program expression name)
    hiprtcGetProgramLog(program log)
    hiprtcGetProgramLogSize(program size)
    hiprtcLinkAddData(link kind image size name count options values)
    hiprtcLinkAddFile(link kind path count options values)
    hiprtcLinkComplete(link code size)
    hiprtcLinkCreate(count options values link)
    hiprtcLinkDestroy(link)
    hiprtcVersion(major minor)
}
