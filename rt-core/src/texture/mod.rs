//! Arrays, and the textures and surfaces through which kernels use them.
//!
//! An [`Array`] is device memory in the image hardware's linear layout. A [`Texture`] reads an
//! array, or ordinary memory, as its [`Sampling`] says. A [`Surface`] reads and writes an array's
//! elements. A kernel takes them as HIP's `hipTextureObject_t` and `hipSurfaceObject_t`.
//!
//! ```
//! use rt_core::texture::{Extent, Filter, Sampling, Texel};
//!
//! # let runtime = rt_core::Runtime::new(sim_device::SimHost::default())?;
//! let device = runtime.device(0)?;
//! let array = device.array(f32::FORMAT, Extent::D2 { width: 2, height: 2 })?;
//! device.stream().write_array(&array, &[0.0f32, 1.0, 2.0, 3.0])?;
//! let blending = Sampling { filter: Filter::Linear, ..Sampling::default() };
//! let texture = device.texture(&array, &blending)?;
//! // Given `&texture`, a kernel's `tex2D<float>(texture, 1.0f, 1.0f)` is 1.5.
//! # Ok::<(), rt_core::Error>(())
//! ```
//!
//! gfx942 and gfx950 have no image hardware, and refuse with [`Error::Unsupported`].

mod array;
mod extent;
mod format;
mod object;
mod sampling;
mod source;
mod transfer;

pub use amdgpu_pm4::image::{AddressMode, Border, Filter};
pub use array::{Array, Layout};
pub use extent::{CUBE_FACES, Extent, Limits};
pub use format::{Channel, Format, Reading, Texel};
pub use object::{Surface, Texture};
pub use sampling::Sampling;
pub use source::Source;

use crate::{Device, Error, Result};

impl Device {
    /// The limits of its image hardware. It fails if there is none.
    pub fn texture_limits(&self) -> Result<Limits> {
        let none = Error::Unsupported("this GPU has no image hardware, for arrays or textures");
        self.generation().images.then_some(extent::LIMITS).ok_or(none)
    }
}
