//! The descriptor of a buffer of texels.

use super::{Format, Swizzle, without};
use crate::field::Field;
use crate::{DecodeError, EncodeError, Family, GpuAddress};

/// A buffer resource ("V#") for `buffer_load_format_*` and `buffer_store_format_*`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TexelBuffer {
    /// The first texel.
    pub base: GpuAddress,
    /// What a texel holds.
    pub format: Format,
    /// Which channels a shader sees.
    pub swizzle: Swizzle,
    /// The bytes from one texel to the next.
    pub stride: u32,
    /// The number of texels. An index past them reads zero and writes nothing.
    pub records: u64,
}

const BASE_HI: Field = Field::new("a texel buffer's high address word", 0, 16);
const STRIDE: Field = Field::new("a texel buffer's stride", 16, 14);
const NUM_RECORDS: Field = Field::new("a texel buffer's length", 0, 32);
const FORMAT: Field = Field::new("a texel buffer's format", 12, 7);
/// Always set on gfx10, and gone since.
const RESOURCE_LEVEL: Field = Field::new("RESOURCE_LEVEL", 24, 1);
const TYPE: Field = Field::new("a buffer's TYPE", 30, 2);

impl TexelBuffer {
    /// `texels` texels with no gaps between them.
    pub const fn new(base: GpuAddress, format: Format, texels: u64) -> Self {
        Self { base, format, swizzle: Swizzle::of(format), stride: format.bytes(), records: texels }
    }

    /// The descriptor's four words.
    pub fn encode(&self, family: Family) -> Result<[u32; 4], EncodeError> {
        let srgb = EncodeError::OutOfRange {
            field: "a texel buffer's format",
            value: self.format.image_code(family).into(),
        };
        Ok([
            self.base.low(),
            BASE_HI.put(self.base.high())? | STRIDE.put(self.stride)?,
            NUM_RECORDS.put(self.records)?,
            self.swizzle.encode()
                | FORMAT.place(self.format.buffer_code(family).ok_or(srgb)?)
                | RESOURCE_LEVEL.place((family == Family::Gfx10).into()),
        ])
    }

    /// Reads a descriptor, without the fields that interleave records and choose the bounds check.
    pub fn decode(words: [u32; 4], family: Family) -> Result<Self, DecodeError> {
        without(&words, &[(3, TYPE)])?;
        Ok(Self {
            base: GpuAddress::from_words(words[0], BASE_HI.get(words[1])),
            format: Format::with_code(FORMAT.get(words[3]), |format| format.buffer_code(family))?,
            swizzle: Swizzle::decode(words[3])?,
            stride: STRIDE.get(words[1]),
            records: words[2].into(),
        })
    }
}
