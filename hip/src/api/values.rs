//! Functions that return plain values, and need no device.

use crate::abi::Abi;
use crate::types::*;
use crate::{Out, Result, api_ids};
use core::ffi::{c_char, c_int, c_uint};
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

    /// The name of the function that tracers know by this number.
    fn hipApiName(id: u32) -> *const c_char {
        let mut names = api_ids::COMMON.iter().chain(Abi::current().later_api_ids);
        names.nth(id as usize).map_or(c"unknown", |name| name).as_ptr()
    }

    /// The name of the kind of GPU work that tracers know by this number.
    fn hipGetCmdName(kind: c_uint) -> *const c_char {
        api_ids::command_name(kind).as_ptr()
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
