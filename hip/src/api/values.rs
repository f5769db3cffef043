//! Functions that return plain values, and need no device.

use crate::abi::Abi;
use crate::types::*;
use crate::{Out, Result};
use core::ffi::{CStr, c_char, c_int, c_uint};
use half::f16;

export!(
    /// Gives the version of HIP that this library follows.
    fn hipRuntimeGetVersion(version: Out<c_int>) -> Result {
        version.set(Abi::current().version)
    }

    /// Gives the same as [`hipRuntimeGetVersion`], as AMD's does.
    fn hipDriverGetVersion(version: Out<c_int>) -> Result {
        version.set(Abi::current().version)
    }

    /// Names this build, for debuggers.
    fn amd_dbgapi_get_build_name() -> *const c_char {
        concat!("bellpull ", env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
    }

    /// An empty string, as in distributions' builds of AMD's library.
    fn amd_dbgapi_get_git_hash() -> *const c_char {
        c"".as_ptr()
    }

    /// Zero, as in distributions' builds of AMD's library.
    fn amd_dbgapi_get_build_id() -> usize {
        0
    }

    /// The name of the kind of GPU work that tracers know by this number.
    fn hipGetCmdName(kind: c_uint) -> *const c_char {
        command_name(kind).as_ptr()
    }

    /// Describes an array element by the bits in each of its channels.
    fn hipCreateChannelDesc(
        x: c_int,
        y: c_int,
        z: c_int,
        w: c_int,
        f: hipChannelFormatKind,
    ) -> hipChannelFormatDesc {
        hipChannelFormatDesc { x, y, z, w, f }
    }

    /// Rounds to half precision. Older compilers call this from host code.
    fn __gnu_f2h_ieee(value: f32) -> u16 {
        f16::from_f32(value).to_bits()
    }

    /// Widens from half precision. Older compilers call this from host code.
    fn __gnu_h2f_ieee(bits: u16) -> f32 {
        f16::from_bits(bits).to_f32()
    }
);

/// Kinds of work are numbered as OpenCL's `CL_COMMAND_*`, with additions of AMD's.
fn command_name(kind: u32) -> &'static CStr {
    match kind {
        0 => c"InternalMarker",
        0x11f0 => c"KernelExecution",
        0x11f1 => c"Task",
        0x11f2 => c"NativeKernel",
        0x11f3 => c"CopyDeviceToHost",
        0x11f4 => c"CopyHostToDevice",
        0x11f5 => c"CopyDeviceToDevice",
        0x11f6 => c"ReadImage",
        0x11f7 => c"WriteImage",
        0x11f8 => c"CopyImage",
        0x11f9 => c"CopyImageToBuffer",
        0x11fa => c"CopyBufferToImage",
        0x11fb => c"MapBuffer",
        0x11fc => c"MapImage",
        0x11fd => c"UnmapMemObject",
        0x11fe => c"Marker",
        0x11ff => c"AcquireGLObjects",
        0x1200 => c"ReleaseGLObjects",
        0x1201 => c"CopyDeviceToHost2D",
        0x1202 => c"CopyHostToDevice2D",
        0x1203 => c"CopyDeviceToDevice2D",
        0x1204 => c"User",
        0x1205 => c"Barrier",
        0x1206 => c"MigrateMemObjects",
        0x1207 => c"FillBuffer",
        0x1208 => c"FillImage",
        0x1209 => c"SvmFree",
        0x120a => c"SvmMemcpy",
        0x120b => c"SvmMemFill",
        0x120c => c"SvmMap",
        0x120d => c"SvmUnmap",
        0x4501 => c"StreamWait",
        0x4502 => c"StreamWrite",
        _ => c"Unknown command kind",
    }
}
