//! What the elements of an array are.

use crate::{Error, Plain, Result};
use amdgpu_pm4::image::{self, Number};

/// The number in each channel of an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Channel {
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    F16,
    F32,
}

impl Channel {
    /// Its size.
    pub const fn bytes(self) -> usize {
        match self {
            Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 | Self::F16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
        }
    }
}

/// An element of one, two or four equal channels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    channel: Channel,
    channels: u8,
}

impl Format {
    /// Fails unless `channels` is 1, 2 or 4.
    pub fn new(channel: Channel, channels: u32) -> Result<Self> {
        match channels {
            1 | 2 | 4 => Ok(Self { channel, channels: channels as u8 }),
            _ => Err(Error::Invalid("an element has 1, 2 or 4 channels")),
        }
    }

    /// The number in each channel.
    pub const fn channel(self) -> Channel {
        self.channel
    }

    /// How many channels it has.
    pub const fn channels(self) -> u32 {
        self.channels as u32
    }

    /// The size of an element.
    pub const fn bytes(self) -> usize {
        self.channel.bytes() * self.channels as usize
    }

    /// What the hardware calls it.
    pub(super) fn read_as(self, reading: Reading) -> Result<image::Format> {
        use Channel::*;
        let number = match (reading, self.channel) {
            (Reading::Element, U8 | U16 | U32) => Some(Number::Uint),
            (Reading::Element, I8 | I16 | I32) => Some(Number::Sint),
            (Reading::Element, F16 | F32) => Some(Number::Float),
            (Reading::Normalized, U8 | U16) => Some(Number::Unorm),
            (Reading::Normalized, I8 | I16) => Some(Number::Snorm),
            (Reading::Srgb, U8) => Some(Number::Srgb),
            _ => None,
        };
        let bits = 8 * self.channel.bytes() as u32;
        number.and_then(|number| image::Format::new(self.channels(), bits, number)).ok_or(
            Error::Invalid(
                "only 8- and 16-bit integers can be read as fractions, and unsigned bytes as sRGB",
            ),
        )
    }
}

/// What a kernel gets for each channel of a texture.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reading {
    /// The number itself, widened to 32 bits.
    #[default]
    Element,
    /// An 8- or 16-bit integer as a float, from 0 or -1 to 1.
    Normalized,
    /// An unsigned byte as a float from 0 to 1, with sRGB's gamma removed from all but the fourth.
    Srgb,
}

/// A Rust type that is an element: a number of up to 32 bits, or an array of two or four.
pub trait Texel: Plain {
    /// Its format.
    const FORMAT: Format;
}

macro_rules! texels {
    ($($number:ty => $channel:ident),*) => {$(
        texels!($number, $channel, 1);
        texels!([$number; 2], $channel, 2);
        texels!([$number; 4], $channel, 4);
    )*};
    ($type:ty, $channel:ident, $channels:literal) => {
        impl Texel for $type {
            const FORMAT: Format = Format { channel: Channel::$channel, channels: $channels };
        }
    };
}

texels!(u8 => U8, i8 => I8, u16 => U16, i16 => I16, u32 => U32, i32 => I32, f32 => F32);
