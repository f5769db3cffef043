//! The sampler descriptor.

use super::without;
use crate::field::Field;
use crate::{DecodeError, EncodeError, Family};

/// What a coordinate outside the image reads (`SQ_TEX_CLAMP`).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AddressMode {
    /// The image repeats.
    Wrap = 0,
    /// The image repeats, and every other copy is reflected.
    Mirror = 1,
    /// The nearest texel.
    Clamp = 2,
    /// The image is reflected about zero, and then clamped.
    MirrorOnce = 3,
    /// The border colour.
    Border = 6,
}

/// How neighbouring texels, or levels, are combined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Filter {
    /// The nearest is taken.
    Point,
    /// The two nearest are blended.
    Linear,
}

/// The colours that need no table (`SQ_TEX_BORDER_COLOR`).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Border {
    /// All zero.
    TransparentBlack,
    /// Zero, with an alpha of one.
    OpaqueBlack,
    /// All one.
    OpaqueWhite,
}

/// A sampler ("S#"). Levels of detail count in units of which [`Sampler::LEVEL`] make a level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sampler {
    /// For x, y and z.
    pub address: [AddressMode; 3],
    /// Coordinates count texels, where otherwise the image spans 0 to 1.
    pub unnormalized: bool,
    /// The point filter rounds coordinates down, where otherwise they go to the nearest 256th of a
    /// texel first. HIP's device library counts on the latter.
    pub truncate: bool,
    /// The filter at a level of detail of zero or less.
    pub magnify: Filter,
    /// The filter above that.
    pub minify: Filter,
    /// The filter between a 3D image's slices. `None` is the same as within them.
    pub z_filter: Option<Filter>,
    /// The filter between levels. `None` reads only the first.
    pub mip_filter: Option<Filter>,
    /// The least level of detail.
    pub min_lod: u32,
    /// The greatest.
    pub max_lod: u32,
    /// Added to the level of detail before it is clamped.
    pub lod_bias: i32,
    /// The colour of [`AddressMode::Border`].
    pub border: Border,
}

const CLAMP: [Field; 3] =
    [Field::new("CLAMP_X", 0, 3), Field::new("CLAMP_Y", 3, 3), Field::new("CLAMP_Z", 6, 3)];
const FORCE_UNNORMALIZED: Field = Field::new("FORCE_UNNORMALIZED", 15, 1);
const TRUNC_COORD: Field = Field::new("TRUNC_COORD", 27, 1);
const LOD_BIAS: Field = Field::new("the level-of-detail bias", 0, 14);
const XY_MAG_FILTER: Field = Field::new("XY_MAG_FILTER", 20, 2);
const XY_MIN_FILTER: Field = Field::new("XY_MIN_FILTER", 22, 2);
const Z_FILTER: Field = Field::new("Z_FILTER", 24, 2);
const MIP_FILTER: Field = Field::new("MIP_FILTER", 26, 2);
const BORDER_COLOR_TYPE: Field = Field::new("BORDER_COLOR_TYPE", 30, 2);

/// What would change a sample's value, and has no place in [`Sampler`].
const OTHER_FEATURES: [(usize, Field); 4] = [
    (0, Field::new("MC_COORD_TRUNC", 19, 1)),
    (0, Field::new("FORCE_DEGAMMA", 20, 1)),
    (0, Field::new("FILTER_MODE", 29, 2)),
    (2, Field::new("LOD_BIAS_SEC", 14, 6)),
];

const fn lod_fields(family: Family) -> [Field; 2] {
    let width = if matches!(family, Family::Gfx12) { 13 } else { 12 };
    [
        Field::new("the least level of detail", 0, width),
        Field::new("the greatest level of detail", width, width),
    ]
}

impl Sampler {
    /// One level of detail.
    pub const LEVEL: u32 = 256;
    /// The greatest level of detail that every family can hold.
    pub const MAX_LOD: u32 = 16 * Self::LEVEL - 1;

    /// A sampler of the first level, with normalised coordinates, as ROCr makes them.
    pub const fn new(address: [AddressMode; 3], filter: Filter) -> Self {
        Self {
            address,
            unnormalized: false,
            truncate: false,
            magnify: filter,
            minify: filter,
            z_filter: None,
            mip_filter: None,
            min_lod: 0,
            max_lod: Self::MAX_LOD,
            lod_bias: 0,
            border: Border::TransparentBlack,
        }
    }

    /// The descriptor's four words.
    pub fn encode(&self, family: Family) -> Result<[u32; 4], EncodeError> {
        let clamps = (0..3).fold(0, |word, i| word | CLAMP[i].place(self.address[i] as u32));
        let optional = |filter: Option<Filter>| filter.map_or(0, |filter| filter as u32 + 1);
        let [min_lod, max_lod] = lod_fields(family);
        let bias = self.lod_bias as u32 & LOD_BIAS.max();
        if signed_bias(bias) != self.lod_bias {
            let value = self.lod_bias.unsigned_abs().into();
            return Err(EncodeError::OutOfRange { field: "the level-of-detail bias", value });
        }
        Ok([
            clamps
                | FORCE_UNNORMALIZED.place(self.unnormalized.into())
                | TRUNC_COORD.place(self.truncate.into()),
            min_lod.put(self.min_lod)? | max_lod.put(self.max_lod)?,
            LOD_BIAS.place(bias)
                | XY_MAG_FILTER.place(self.magnify as u32)
                | XY_MIN_FILTER.place(self.minify as u32)
                | Z_FILTER.place(optional(self.z_filter))
                | MIP_FILTER.place(optional(self.mip_filter)),
            BORDER_COLOR_TYPE.place(self.border as u32),
        ])
    }

    /// Reads a descriptor. Anisotropic filters, half borders and border tables are refused.
    pub fn decode(words: [u32; 4], family: Family) -> Result<Self, DecodeError> {
        use AddressMode as Mode;
        without(&words, &OTHER_FEATURES)?;
        let mode = |field: Field| match field.get(words[0]) {
            value if value == Mode::Border as u32 => Ok(Mode::Border),
            _ => field
                .get_choice(words[0], &[Mode::Wrap, Mode::Mirror, Mode::Clamp, Mode::MirrorOnce]),
        };
        let filters = [Filter::Point, Filter::Linear];
        let optional = [None, Some(Filter::Point), Some(Filter::Linear)];
        let borders = [Border::TransparentBlack, Border::OpaqueBlack, Border::OpaqueWhite];
        let [min_lod, max_lod] = lod_fields(family).map(|field| field.get(words[1]));
        Ok(Self {
            address: [mode(CLAMP[0])?, mode(CLAMP[1])?, mode(CLAMP[2])?],
            unnormalized: FORCE_UNNORMALIZED.is_set(words[0]),
            truncate: TRUNC_COORD.is_set(words[0]),
            magnify: XY_MAG_FILTER.get_choice(words[2], &filters)?,
            minify: XY_MIN_FILTER.get_choice(words[2], &filters)?,
            z_filter: Z_FILTER.get_choice(words[2], &optional)?,
            mip_filter: MIP_FILTER.get_choice(words[2], &optional)?,
            min_lod,
            max_lod,
            lod_bias: signed_bias(LOD_BIAS.get(words[2])),
            border: BORDER_COLOR_TYPE.get_choice(words[3], &borders)?,
        })
    }
}

const fn signed_bias(bits: u32) -> i32 {
    let unused = LOD_BIAS.max().leading_zeros();
    (bits << unused) as i32 >> unused
}
