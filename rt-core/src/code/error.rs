//! Why an image could not be used.

use super::Target;
use alloc::{
    boxed::Box,
    collections::TryReserveError,
    string::{String, ToString},
    vec::Vec,
};
use core::fmt;

/// Why an image could not be used. Names from the image are escaped and cut short, so an error is
/// safe to print.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    #[error("this is not GPU code: it starts like neither an ELF file nor an offload bundle")]
    Unrecognised,
    #[error("the image is truncated: it needs at least {needed} bytes")]
    Truncated { needed: usize },
    #[error("the image is damaged: {0}")]
    Malformed(&'static str),
    #[error("this is not a code object that can be loaded: {0}")]
    Foreign(&'static str),
    #[error("this ELF file holds no GPU code: it has no .hip_fatbin section")]
    NoFatBinary,
    #[error("code object version {0} is not supported: compile for version 4, 5 or 6")]
    UnsupportedVersion(u32),
    #[error("compressed bundles of version {version} with method {method} are not supported")]
    UnsupportedCompression { version: u16, method: u16 },
    #[error("the code object is for an unknown GPU, with ELF machine number {0:#x}")]
    UnknownMachine(u8),
    #[error("\"{0}\" is not a target such as gfx1100 or gfx90a:xnack-")]
    BadTarget(Box<str>),
    /// The image is sound, but nothing in it runs on `gpu`.
    #[error("{}", NoCode(*gpu, present, *spirv))]
    NoCodeForGpu { gpu: Target, present: Vec<String>, spirv: bool },
    /// For a caller that compiles SPIR-V, which this crate does not.
    #[error("cannot compile SPIR-V for {gpu}: {cause}")]
    Spirv { gpu: Target, cause: Box<str> },
    #[error("the code object uses the symbol \"{0}\", which it does not define")]
    UndefinedSymbol(Box<str>),
    #[error("the code object has a relocation of the unsupported type {0}")]
    UnsupportedRelocation(u32),
    #[error("a kernel has an argument of the unknown kind \"{0}\"")]
    UnknownArgumentKind(Box<str>),
    #[error("the kernel \"{name}\" is damaged: {problem}")]
    BadKernel { name: Box<str>, problem: &'static str },
    #[error("{what} is past the limit of {limit}")]
    TooLarge { what: &'static str, limit: u64 },
    #[error("there is not enough host memory to read the image")]
    OutOfMemory,
    /// [`CodeObject::load`](super::CodeObject::load) was given too little memory, or a misaligned
    /// address.
    #[error("the code object needs {bytes} bytes of memory, aligned to {alignment}")]
    BadDestination { bytes: usize, alignment: u64 },
}

impl From<TryReserveError> for Error {
    fn from(_: TryReserveError) -> Self {
        Self::OutOfMemory
    }
}

/// Text from an image, fit to stand in a message.
pub(super) fn excerpt(text: &[u8]) -> Box<str> {
    text[..text.len().min(512)].escape_ascii().to_string().into()
}

struct NoCode<'a>(Target, &'a [String], bool);

impl fmt::Display for NoCode<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(gpu, present, spirv) = *self;
        write!(f, "the image has no code for {gpu}")?;
        for (nth, target) in present.iter().enumerate() {
            write!(f, "{} {target}", if nth == 0 { ", only for" } else { "," })?;
        }
        if spirv {
            f.write_str("; it has SPIR-V, which must be compiled first")?;
        }
        write!(f, ": rebuild it with --offload-arch={}", gpu.processor)
    }
}
