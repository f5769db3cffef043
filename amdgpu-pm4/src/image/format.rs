//! What a texel holds, and which of its channels a shader sees where.

use crate::field::Field;
use crate::{DecodeError, Family};
use Number::*;

/// How a channel's bits become a shader's value. The discriminant is gfx9's `NUM_FORMAT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Number {
    /// An unsigned integer, read as a float from 0 to 1.
    Unorm = 0,
    /// A signed integer, read as a float from -1 to 1.
    Snorm = 1,
    /// An unsigned integer, read as a float of the same value.
    Uscaled = 2,
    /// A signed integer, read as a float of the same value.
    Sscaled = 3,
    /// An unsigned integer.
    Uint = 4,
    /// A signed integer.
    Sint = 5,
    /// A float.
    Float = 7,
    /// Like `Unorm`, but all channels except the fourth are gamma-encoded. Not for buffers.
    Srgb = 9,
}

/// A texel of one, two or four equal channels of 8, 16 or 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Format {
    shape: &'static Shape,
    number: Number,
}

/// The formats that differ only in their [`Number`].
#[derive(Debug, PartialEq, Eq, Hash)]
struct Shape {
    channels: u32,
    bits: u32,
    /// gfx9's `DATA_FORMAT`.
    data_format: u32,
    /// The `FORMAT` of the first of [`Shape::numbers`], on gfx10 and from gfx11 on.
    first_codes: [u32; 2],
}

static SHAPES: [Shape; 9] = [
    Shape { channels: 1, bits: 8, data_format: 1, first_codes: [1, 1] },
    Shape { channels: 2, bits: 8, data_format: 3, first_codes: [14, 14] },
    Shape { channels: 4, bits: 8, data_format: 10, first_codes: [56, 42] },
    Shape { channels: 1, bits: 16, data_format: 2, first_codes: [7, 7] },
    Shape { channels: 2, bits: 16, data_format: 5, first_codes: [23, 23] },
    Shape { channels: 4, bits: 16, data_format: 12, first_codes: [65, 51] },
    Shape { channels: 1, bits: 32, data_format: 4, first_codes: [20, 20] },
    Shape { channels: 2, bits: 32, data_format: 11, first_codes: [62, 48] },
    Shape { channels: 4, bits: 32, data_format: 14, first_codes: [75, 61] },
];

/// The `FORMAT` of one sRGB channel, on gfx10 and from gfx11 on. Two and four channels follow.
const FIRST_SRGB_CODES: [u32; 2] = [128, 64];

impl Shape {
    /// In the order of their codes, but for sRGB.
    const fn numbers(&self) -> &'static [Number] {
        match self.bits {
            8 => &[Unorm, Snorm, Uscaled, Sscaled, Uint, Sint, Srgb],
            16 => &[Unorm, Snorm, Uscaled, Sscaled, Uint, Sint, Float],
            _ => &[Uint, Sint, Float],
        }
    }

    fn formats(&'static self) -> impl Iterator<Item = Format> {
        self.numbers().iter().map(move |&number| Format { shape: self, number })
    }
}

impl Format {
    /// `None` if hardware has no such format, as with 8-bit floats or normalised 32-bit integers.
    pub fn new(channels: u32, bits: u32, number: Number) -> Option<Self> {
        let shape = SHAPES.iter().find(|shape| (shape.channels, shape.bits) == (channels, bits))?;
        shape.formats().find(|format| format.number == number)
    }

    /// Every format.
    pub fn all() -> impl Iterator<Item = Self> {
        SHAPES.iter().flat_map(Shape::formats)
    }

    /// 1, 2 or 4.
    pub const fn channels(self) -> u32 {
        self.shape.channels
    }

    /// The bits in each channel.
    pub const fn bits(self) -> u32 {
        self.shape.bits
    }

    /// What those bits mean.
    pub const fn number(self) -> Number {
        self.number
    }

    /// The bytes in a texel.
    pub const fn bytes(self) -> u32 {
        self.channels() * self.bits() / 8
    }

    /// An image's `FORMAT`, or on gfx9 its `DATA_FORMAT` and the `NUM_FORMAT` above that.
    pub(super) fn image_code(self, family: Family) -> u32 {
        let table = usize::from(family >= Family::Gfx11);
        match (family, self.number) {
            (Family::Gfx9, number) => (number as u32) << 6 | self.shape.data_format,
            (_, Srgb) => FIRST_SRGB_CODES[table] + self.channels().ilog2(),
            (_, number) => {
                let earlier = self.shape.numbers().iter().take_while(|&&other| other != number);
                self.shape.first_codes[table] + earlier.count() as u32
            }
        }
    }

    /// A buffer's `FORMAT`, or on gfx9 its `NUM_FORMAT` and the `DATA_FORMAT` above that.
    pub(super) fn buffer_code(self, family: Family) -> Option<u32> {
        match (family, self.number) {
            (_, Srgb) => None,
            (Family::Gfx9, number) => Some(self.shape.data_format << 3 | number as u32),
            _ => Some(self.image_code(family)),
        }
    }

    /// The format to which `code` gives `value`.
    pub(super) fn with_code(
        value: u32,
        code: impl Fn(Self) -> Option<u32>,
    ) -> Result<Self, DecodeError> {
        let found = Self::all().find(|&format| code(format) == Some(value));
        found.ok_or(DecodeError::Reserved { field: "the texel format", value })
    }
}

/// The source of one of the four values that a shader sees (`DST_SEL`).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Select {
    /// Zero.
    Zero = 0,
    /// One, as an integer or a float according to the format.
    One = 1,
    /// The first channel.
    X = 4,
    /// The second.
    Y = 5,
    /// The third.
    Z = 6,
    /// The fourth.
    W = 7,
}

impl Select {
    /// The channel's index, unless this is a constant.
    pub const fn channel(self) -> Option<usize> {
        (self as usize).checked_sub(Self::X as usize)
    }
}

/// The sources of red, green, blue and alpha.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Swizzle(pub [Select; 4]);

impl Swizzle {
    /// The format's channels in order. Missing colours are zero, and a missing alpha is one.
    pub const fn of(format: Format) -> Self {
        use Select::*;
        Self(match format.channels() {
            1 => [X, Zero, Zero, One],
            2 => [X, Y, Zero, One],
            _ => [X, Y, Z, W],
        })
    }

    const fn field(index: usize) -> Field {
        Field::new("DST_SEL", 3 * index as u32, 3)
    }

    /// The low bits of word 3 of an image's or a buffer's descriptor.
    pub(super) fn encode(self) -> u32 {
        (0..4).fold(0, |word, index| word | Self::field(index).place(self.0[index] as u32))
    }

    pub(super) fn decode(word: u32) -> Result<Self, DecodeError> {
        use Select::*;
        let select = |index| {
            let value = Self::field(index).get(word);
            let found = [Zero, One, X, Y, Z, W].into_iter().find(|&select| select as u32 == value);
            found.ok_or(DecodeError::Reserved { field: "DST_SEL", value })
        };
        Ok(Self([select(0)?, select(1)?, select(2)?, select(3)?]))
    }

    /// `BC_SWIZZLE`, which puts a border colour's alpha in the channel that is read as alpha.
    pub(super) const fn border_code(self) -> u32 {
        use Select::*;
        let [xyzw, xwyz, wzyx, wxyz, zyxw, yxwz] = [0, 1, 2, 3, 4, 5];
        match self.0 {
            [_, _, Y, X] => wzyx,
            [X, X, X, X | W] => xyzw,
            [_, _, _, X] => wxyz,
            [X, Y, ..] => xyzw,
            [X, ..] => xwyz,
            [_, X, ..] => yxwz,
            [_, _, X, _] => zyxw,
            _ => xyzw,
        }
    }
}
