//! The descriptors that image and typed-buffer instructions read, and where a linear image keeps
//! its texels.
//!
//! Fields are those of ROCr's `image/resource_*.h`. Mip levels and cubes, which ROCr leaves unused,
//! follow Mesa's `ac_descriptors.c`. `Family::Gfx9` means gfx90a, since later gfx9 has no images.
//!
//! ```
//! use amdgpu_pm4::image::{Format, Geometry, Image, Number};
//! use amdgpu_pm4::{Family, GpuAddress};
//!
//! let format = Format::new(4, 8, Number::Unorm).unwrap();
//! let mut image = Image::new(format, Geometry::D2, [100, 50, 1]);
//! let layout = image.layout(Family::Gfx11)?;
//! assert_eq!((layout.level(0).unwrap().row_pitch, layout.bytes()), (512, 512 * 50));
//!
//! image.base = GpuAddress::new(0x7f00_0000_1000);
//! let words = image.encode(Family::Gfx11)?;
//! assert_eq!(Image::decode(words, Family::Gfx11)?, image);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod buffer;
mod format;
mod layout;
mod resource;
mod sampler;

pub use buffer::TexelBuffer;
pub use format::{Format, Number, Select, Swizzle};
pub use layout::{Layout, Level};
pub use resource::{Geometry, Image};
pub use sampler::{AddressMode, Border, Filter, Sampler};

use crate::DecodeError;
use crate::field::Field;

/// Refuses a descriptor that turns on any of `features`, each given with its word.
fn without(words: &[u32], features: &[(usize, Field)]) -> Result<(), DecodeError> {
    features.iter().try_for_each(|(word, field)| field.get_choice(words[*word], &[()]))
}
