//! GPU code: targets, the containers that compilers write, and the code objects inside them.
//!
//! An *image* is what a program hands to the runtime: a bare code object, or an offload bundle,
//! compressed or not, with a code object for each of several targets. [`select`] takes out the one
//! for a GPU, and [`CodeObject`] reads it and lays it out in memory. Nothing here touches a device.
//!
//! ```
//! use amdgpu_pm4::GpuAddress;
//! use rt_core::code::{self, CodeObject};
//!
//! let image = include_bytes!("../../kernels/builtin.hipfb");
//! let elf = code::select(image, "gfx1100".parse()?)?;
//! let object = CodeObject::parse(&elf)?;
//! assert_eq!(object.target().to_string(), "gfx11-generic");
//! assert_eq!(object.kernel("copy").unwrap().arguments.len(), 4);
//!
//! let mut memory = vec![0; object.load_size()];
//! object.load(&elf, &mut memory, GpuAddress::new(0x7f00_0000_0000))?;
//! # Ok::<(), code::Error>(())
//! ```
//!
//! # Limits
//!
//! No input causes a panic. Time and memory grow no faster than an image's uncompressed size.
//!
//! | What | At most |
//! |---|---|
//! | An image, before or after decompression, and a loaded code object | 16 GiB |
//! | A decompressed bundle of over 256 MiB | 1,024 times its compressed size |
//! | A zstd window | 128 MiB |
//! | Entries in a bundle | 1,024 |
//! | An entry's id | 256 bytes |
//! | Loadable segments | 16, aligned to at most 2 MiB |
//! | Kernels in a code object | 1,048,576 |
//! | A kernel's arguments | 4,096, and 64 hidden ones |
//! | Nesting | One plain bundle in a compressed one, and no bundle in a bundle |

mod bundle;
mod compressed;
mod elf;
mod error;
mod image;
mod kernel;
mod layout;
mod limits;
mod metadata;
mod msgpack;
mod object;
mod sort;
mod target;

pub use bundle::{Bundle, Entry, EntryKind, select};
pub use error::Error;
pub use image::{Format, image_at, image_from, images};
pub use kernel::{Argument, ArgumentKind, Hidden, HiddenArgument, Kernel, KernelKind};
pub use limits::MAX_IMAGE_BYTES;
pub use object::{CodeObject, Variable};
pub use target::{Feature, Processor, Target};

use alloc::{string::String, vec::Vec};

type Result<T> = core::result::Result<T, Error>;

fn try_push<T>(items: &mut Vec<T>, item: T) -> Result<()> {
    items.try_reserve(1)?;
    items.push(item);
    Ok(())
}

/// A name that is also a C string, since HIP hands out pointers to kernels' names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Name(String);

impl Name {
    fn new(bytes: &[u8]) -> Result<Self> {
        let text = str::from_utf8(bytes).map_err(|_| Error::Malformed("a name is not UTF-8"))?;
        let mut name = String::new();
        name.try_reserve_exact(text.len() + 1)?;
        name.push_str(text);
        name.push('\0');
        Ok(Self(name))
    }

    fn as_str(&self) -> &str {
        self.0.strip_suffix('\0').unwrap_or_default()
    }

    fn as_c_str(&self) -> &core::ffi::CStr {
        core::ffi::CStr::from_bytes_until_nul(self.0.as_bytes()).unwrap_or_default()
    }
}
