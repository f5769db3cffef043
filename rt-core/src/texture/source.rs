//! The memory under a texture, and the words that describe it to a kernel.

use super::{
    Array, Extent, Format, Reading, Texel,
    extent::{LIMITS, within},
};
use crate::{
    Buffer, Device, Error, Result,
    memory::{Access, Place},
};
use amdgpu_pm4::{
    GpuAddress,
    image::{self, Geometry, Image, Number, TexelBuffer},
};

/// `HIP_IMAGE_OBJECT_SIZE_DWORD`
pub(super) const IMAGE_WORDS: usize = 12;

/// What a [`Texture`](super::Texture) reads.
///
/// A texture keeps an array alive. Other memory must outlast the kernels that read it, and its
/// address and pitch are multiples of [`Limits::alignment`](super::Limits::alignment).
#[derive(Clone)]
#[allow(missing_docs)]
pub enum Source {
    Array(Array),
    /// Elements for `tex1Dfetch`. An index past them reads zero.
    Linear {
        address: GpuAddress,
        format: Format,
        bytes: usize,
    },
    /// Rows of `width` elements, which start `pitch` bytes apart.
    Pitched {
        address: GpuAddress,
        format: Format,
        width: usize,
        height: usize,
        pitch: usize,
    },
}

impl From<Array> for Source {
    fn from(array: Array) -> Self {
        Self::Array(array)
    }
}

impl From<&Array> for Source {
    fn from(array: &Array) -> Self {
        Self::Array(array.clone())
    }
}

impl<T: Texel> From<&Buffer<T>> for Source {
    fn from(buffer: &Buffer<T>) -> Self {
        let bytes = buffer.len() * size_of::<T>();
        Self::Linear { address: buffer.address(), format: T::FORMAT, bytes }
    }
}

impl Source {
    /// What its elements are.
    pub fn format(&self) -> Format {
        match self {
            Self::Array(array) => array.format(),
            Self::Linear { format, .. } | Self::Pitched { format, .. } => *format,
        }
    }

    /// Whether it has no elements, so that every read gives zero.
    pub fn is_empty(&self) -> bool {
        match *self {
            Self::Array(_) => false,
            Self::Linear { format, bytes, .. } => bytes < format.bytes(),
            Self::Pitched { width, height, .. } => width == 0 || height == 0,
        }
    }

    /// The hardware's descriptor, and then what the device library cannot read from that: the
    /// channels' type and order, and the width (ROCr: `PopulateImageSrd`; ockl: image.cl).
    pub(super) fn words(&self, device: &Device, reading: Reading) -> Result<[u32; IMAGE_WORDS]> {
        let (family, texel) = (device.generation().family, self.format().read_as(reading)?);
        let mut words = [0; IMAGE_WORDS];
        let width = match *self {
            Self::Array(ref array) => {
                device.same_runtime(array.device())?;
                // Its layout is that of its own generation.
                if array.device().generation().family != family {
                    return Err(Error::Invalid("the array is on a GPU of another generation"));
                }
                let image = array.image(reading)?;
                let image = Image { base: start(device, image.base, 1)?, ..image };
                words[..8].copy_from_slice(&image.encode(family)?);
                array.extent().sizes()[0]
            }
            Self::Linear { address, format, bytes } => {
                if reading == Reading::Srgb {
                    return Err(Error::Invalid("linear memory cannot be read as sRGB"));
                }
                let width = bytes / format.bytes();
                within("the width", width.max(1), LIMITS.linear_bytes / format.bytes())?;
                let buffer = TexelBuffer::new(start(device, address, bytes)?, texel, width as u64);
                words[..4].copy_from_slice(&buffer.encode(family)?);
                width
            }
            Self::Pitched { address, format, width, height, pitch } => {
                Extent::D2 { width: width.max(1), height: height.max(1) }.check()?;
                let row = width * format.bytes();
                if pitch < row || !pitch.is_multiple_of(LIMITS.alignment) {
                    return Err(Error::Invalid(
                        "a texture's pitch must hold a row, and be a multiple of 256 bytes",
                    ));
                }
                within("the pitch", pitch.max(1), LIMITS.side * format.bytes())?;
                let mut image = Image::new(texel, Geometry::D2, [1; 3]);
                if self.is_empty() {
                    // An image has at least one texel, so this one shows none of its channels.
                    image.base = start(device, address, format.bytes())?;
                    image.swizzle = image::Swizzle([image::Select::Zero; 4]);
                } else {
                    image.base = start(device, address, pitch * (height - 1) + row)?;
                    image.size = [width as u32, height as u32, 1];
                    image.pitch = Some((pitch / format.bytes()) as u32);
                }
                words[..8].copy_from_slice(&image.encode(family)?);
                image.size[0] as usize
            }
        };
        words[8..11].copy_from_slice(&[channel_type(texel), channel_order(texel), width as u32]);
        Ok(words)
    }
}

/// What kernels call the start of a range, which must be aligned, allocated and within reach.
fn start(device: &Device, address: GpuAddress, bytes: usize) -> Result<GpuAddress> {
    if !address.get().is_multiple_of(LIMITS.alignment as u64) {
        return Err(Error::Invalid("a texture's memory must start at a multiple of 256 bytes"));
    }
    let location = device.locate(address, bytes, Access::Read)?;
    match location.place {
        Place::Pageable => Err(Error::NotAllocated(address)),
        Place::Peer { owner, mapped: false } => {
            Err(Error::NoPeerAccess { device: device.index(), peer: owner })
        }
        _ => Ok(location.gpu),
    }
}

/// `hsa_ext_image_channel_type_t`. Each kind's sizes have consecutive numbers.
fn channel_type(format: image::Format) -> u32 {
    let smallest = match format.number() {
        Number::Snorm => 0,
        Number::Unorm | Number::Srgb => 2,
        Number::Sint | Number::Sscaled => 8,
        Number::Uint | Number::Uscaled => 11,
        // As if there were a float of 8 bits.
        Number::Float => 13,
    };
    smallest + (format.bits() / 8).ilog2()
}

/// `hsa_ext_image_channel_order_t`: R, RG, sRGBA or RGBA.
fn channel_order(format: image::Format) -> u32 {
    match (format.channels(), format.number()) {
        (1, _) => 1,
        (2, _) => 3,
        (_, Number::Srgb) => 14,
        _ => 8,
    }
}
