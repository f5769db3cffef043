//! Texture and surface objects: descriptors in memory, which a kernel is given the address of.

use super::{Array, Filter, Reading, Sampling, Source, source::IMAGE_WORDS};
use crate::{Argument, Device, Error, PinnedBuffer, Result};
use amdgpu_pm4::GpuAddress;

/// `HIP_TEXTURE_OBJECT_SIZE_DWORD`: an image's words, then a sampler's four, then padding.
const OBJECT_WORDS: usize = 20;

/// As in AMD's runtime, the words are in pinned memory, so making them takes no GPU work.
struct Object {
    /// Dropped first, which waits for the kernels that may be using the source.
    words: PinnedBuffer<u32>,
    source: Source,
    device: Device,
}

impl Object {
    fn new(device: &Device, source: Source, reading: Reading, sampler: [u32; 4]) -> Result<Self> {
        let image = source.words(device, reading)?;
        let mut words = device.alloc_pinned(OBJECT_WORDS)?;
        words[..IMAGE_WORDS].copy_from_slice(&image);
        words[IMAGE_WORDS..][..sampler.len()].copy_from_slice(&sampler);
        Ok(Self { words, source, device: device.clone() })
    }
}

/// What a kernel samples, as a `hipTextureObject_t`. Dropping it waits for every device's work so far.
pub struct Texture(Object);

/// What a kernel reads and writes an array through, as a `hipSurfaceObject_t`. Dropping it waits
/// for every device's work so far.
pub struct Surface(Object);

impl Device {
    /// Makes a texture for this device's kernels.
    pub fn texture(&self, source: impl Into<Source>, sampling: &Sampling) -> Result<Texture> {
        self.texture_limits()?;
        let (source, generation) = (source.into(), self.generation());
        let levels = match &source {
            Source::Array(array) => {
                let blends_slices =
                    sampling.filter == Filter::Linear && array.extent().geometry().has_depth();
                if blends_slices && !generation.filters_slices {
                    return Err(Error::Unsupported(
                        "gfx90a has no linear filter for 3D, layered or cubemap arrays",
                    ));
                }
                array.levels()
            }
            _ => 1,
        };
        let sampler = sampling.sampler(levels)?.encode(generation.family)?;
        Object::new(self, source, sampling.reading, sampler).map(Texture)
    }
}

impl Array {
    /// Makes a surface over its first level.
    pub fn surface(&self) -> Result<Surface> {
        Object::new(self.device(), self.level(0)?.into(), Reading::Element, [0; 4]).map(Surface)
    }
}

impl Texture {
    /// What it reads.
    pub fn source(&self) -> &Source {
        &self.0.source
    }
}

macro_rules! objects {
    ($($type:ty)*) => {$(
        impl $type {
            /// What a kernel is passed for it.
            pub fn address(&self) -> GpuAddress {
                self.0.words.address()
            }

            /// The device that it was made for.
            pub fn device(&self) -> &Device {
                &self.0.device
            }
        }

        impl Argument for &$type {
            type Value = GpuAddress;

            fn value(&self) -> GpuAddress {
                self.address()
            }
        }
    )*};
}

objects!(Texture Surface);
