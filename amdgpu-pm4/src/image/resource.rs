//! The image descriptor.

use super::{Format, Layout, Swizzle, without};
use crate::field::{Field, multiple};
use crate::{DecodeError, EncodeError, Family, GpuAddress};

/// An image's axes (`SQ_RSRC_IMG_TYPE`).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Geometry {
    /// A row.
    D1 = 8,
    /// A rectangle.
    D2 = 9,
    /// A volume.
    D3 = 10,
    /// Square layers, of which each six are the faces of a cube.
    Cube = 11,
    /// Layers that are rows.
    D1Array = 12,
    /// Layers that are rectangles.
    D2Array = 13,
}

impl Geometry {
    const ALL: [Self; 6] = [Self::D1, Self::D2, Self::D3, Self::Cube, Self::D1Array, Self::D2Array];

    /// Whether the height may be more than one.
    pub const fn has_height(self) -> bool {
        !matches!(self, Self::D1 | Self::D1Array)
    }

    /// Whether there may be more than one slice or layer.
    pub const fn has_depth(self) -> bool {
        !matches!(self, Self::D1 | Self::D2)
    }
}

/// An image resource ("T#").
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Image {
    /// The start of its memory, a multiple of [`Layout::BASE_ALIGNMENT`].
    pub base: GpuAddress,
    /// What a texel holds.
    pub format: Format,
    /// Which channels a shader sees.
    pub swizzle: Swizzle,
    /// Its axes.
    pub geometry: Geometry,
    /// The width, height and depth of level 0. An axis that the geometry lacks is 1. For layers and
    /// faces, the depth is one past the last that a shader sees.
    pub size: [u32; 3],
    /// The layer or face that a shader sees as its first.
    pub first_layer: u32,
    /// The row pitch in texels, if it is not the one that hardware would choose. Only a linear
    /// image of one level may have its own, and from gfx10 on only one of one slice.
    pub pitch: Option<u32>,
    /// The levels in memory.
    pub levels: u32,
    /// The level that a shader sees as its first.
    pub first_level: u32,
    /// The last level that a shader sees.
    pub last_level: u32,
    /// `SW_MODE`: [`Image::LINEAR`], or one of addrlib's tiled modes.
    pub tiling: u32,
}

/// A field, and the word that it is in.
type At = (usize, Field);

const BASE_HI: Field = Field::new("an image's high address bits", 0, 8);
const SW_MODE: Field = Field::new("an image's tiling", 20, 5);
const TYPE: Field = Field::new("an image's TYPE", 28, 4);
/// Always set on gfx10, and gone since.
const RESOURCE_LEVEL: Field = Field::new("RESOURCE_LEVEL", 31, 1);
const COMPRESSION: At = (6, Field::new("COMPRESSION_EN", 21, 1));

/// The fields that move between families. From gfx10 on, the width straddles words 1 and 2, and
/// the pitch shares the depth's bits.
struct Fields {
    format: Field,
    width: Field,
    height: Field,
    depth: Field,
    pitch: Field,
    first_layer: At,
    levels: At,
    first_level: At,
    last_level: Field,
    border_swizzle: At,
    min_lod: [At; 2],
}

impl Fields {
    const fn of(family: Family) -> Self {
        const fn min_lod(word: usize, shift: u32, width: u32) -> At {
            (word, Field::new("an image's MIN_LOD", shift, width))
        }
        let (format, levels, first_level, last_level, min_lod) = match family {
            Family::Gfx9 => ((20, 10), (5, 28), (3, 12), 16, [min_lod(1, 8, 12); 2]),
            Family::Gfx10 => ((20, 9), (5, 4), (3, 12), 16, [min_lod(1, 8, 12); 2]),
            Family::Gfx11 => ((20, 8), (1, 16), (3, 12), 16, [min_lod(5, 27, 5), min_lod(6, 0, 7)]),
            Family::Gfx12 => ((17, 8), (1, 12), (1, 25), 15, [min_lod(5, 26, 6), min_lod(6, 0, 7)]),
        };
        let (side_bits, depth_bits, level_bits) =
            if matches!(family, Family::Gfx12) { (16, 14, 5) } else { (14, 13, 4) };
        let (pitch, first_layer, border_swizzle) = match family {
            Family::Gfx9 => ((13, 16), (5, 0), (4, 29)),
            _ => ((0, side_bits), (4, 16), (3, 25)),
        };
        Self {
            format: Field::new("an image's format", format.0, format.1),
            width: Field::new("an image's width", 0, side_bits),
            height: Field::new("an image's height", 14, side_bits),
            depth: Field::new("an image's depth", 0, depth_bits),
            pitch: Field::new("an image's row pitch", pitch.0, pitch.1),
            first_layer: (first_layer.0, Field::new("BASE_ARRAY", first_layer.1, depth_bits)),
            levels: (levels.0, Field::new("an image's levels", levels.1, level_bits)),
            first_level: (first_level.0, Field::new("BASE_LEVEL", first_level.1, level_bits)),
            last_level: Field::new("LAST_LEVEL", last_level, level_bits),
            border_swizzle: (border_swizzle.0, Field::new("BC_SWIZZLE", border_swizzle.1, 3)),
            min_lod,
        }
    }
}

impl Image {
    /// The [`tiling`](Self::tiling) that [`Layout`] describes.
    pub const LINEAR: u32 = 0;

    /// A linear image of one level, with no address yet.
    pub const fn new(format: Format, geometry: Geometry, size: [u32; 3]) -> Self {
        Self {
            base: GpuAddress::NULL,
            format,
            swizzle: Swizzle::of(format),
            geometry,
            size,
            first_layer: 0,
            pitch: None,
            levels: 1,
            first_level: 0,
            last_level: 0,
            tiling: Self::LINEAR,
        }
    }

    /// The same image with `levels` levels, all of which a shader sees.
    pub const fn with_levels(self, levels: u32) -> Self {
        Self { levels, first_level: 0, last_level: levels.saturating_sub(1), ..self }
    }

    /// The size of a level. Layers and faces do not shrink.
    pub fn level_size(&self, level: u32) -> [u32; 3] {
        let [width, height, depth] = self.size.map(|size| size.unbounded_shr(level).max(1));
        [width, height, if self.geometry == Geometry::D3 { depth } else { self.size[2] }]
    }

    /// Where the texels are if the image is linear. It fails if hardware has no such image.
    pub fn layout(&self, family: Family) -> Result<Layout, EncodeError> {
        let (fields, [width, height, depth]) = (Fields::of(family), self.size);
        fields.width.put_count(width)?;
        fields.height.put_count(height)?;
        fields.depth.put_count(depth)?;
        fields.levels.1.put_count(self.levels)?;
        let limits = [
            ("a 1D image's height", height, if self.geometry.has_height() { height } else { 1 }),
            ("a flat image's depth", depth, if self.geometry.has_depth() { depth } else { 1 }),
            ("the first layer of this image", self.first_layer, depth - 1),
            ("the last level of this image", self.last_level, self.levels - 1),
            ("the first level of this image", self.first_level, self.last_level),
        ];
        if let Some((field, value, _)) = limits.into_iter().find(|(_, value, most)| value > most) {
            return Err(EncodeError::OutOfRange { field, value: value.into() });
        }
        let layout = Layout::new(self, family)?;
        fields.pitch.put_count(layout.pitch())?;
        Ok(layout)
    }

    pub(super) fn has_pitch_field(&self, family: Family) -> bool {
        self.levels == 1 && (family == Family::Gfx9 || !self.geometry.has_depth())
    }

    /// The descriptor's eight words. A tiled image's pitch, which follows from its mode, is left out.
    pub fn encode(&self, family: Family) -> Result<[u32; 8], EncodeError> {
        let (fields, layout) = (Fields::of(family), self.layout(family)?);
        let base = multiple("an image's address", self.base.get(), Layout::BASE_ALIGNMENT)? >> 8;
        let [width, height, depth] = self.size.map(|size| size - 1);
        let mut words = [0; 8];
        words[0] = base as u32;
        words[1] = BASE_HI.put(base >> 32)? | fields.format.place(self.format.image_code(family));
        if family == Family::Gfx9 {
            words[2] = width;
        } else {
            words[1] |= width << 30;
            words[2] = width >> 2 | RESOURCE_LEVEL.place((family == Family::Gfx10).into());
        }
        words[2] |= fields.height.place(height);
        words[3] = self.swizzle.encode()
            | fields.last_level.place(self.last_level)
            | SW_MODE.put(self.tiling)?
            | TYPE.place(self.geometry as u32);
        words[4] = fields.depth.place(depth);
        if self.tiling == Self::LINEAR && self.has_pitch_field(family) {
            words[4] |= fields.pitch.put_count(layout.pitch())?;
        } else if self.tiling == Self::LINEAR && family == Family::Gfx9 {
            // With levels, the field gives the height of them all (addrlib's `epitchIsHeight`).
            words[4] |= fields.pitch.put_count(layout.rows())?;
        }
        for ((word, field), value) in [
            (fields.first_layer, self.first_layer),
            (fields.levels, self.levels - 1),
            (fields.first_level, self.first_level),
            (fields.border_swizzle, self.swizzle.border_code()),
        ] {
            words[word] |= field.place(value);
        }
        Ok(words)
    }

    /// Reads a descriptor. Compressed and multisampled images are refused. The fields may still
    /// contradict each other, which [`layout`](Self::layout) notices.
    pub fn decode(words: [u32; 8], family: Family) -> Result<Self, DecodeError> {
        let fields = Fields::of(family);
        let get = |(word, field): At| field.get(words[word]);
        let value = TYPE.get(words[3]);
        let geometry = Geometry::ALL.into_iter().find(|&geometry| geometry as u32 == value);
        let geometry = geometry.ok_or(DecodeError::Reserved { field: "an image's TYPE", value })?;
        without(&words, &[COMPRESSION, fields.min_lod[0], fields.min_lod[1]])?;
        if family == Family::Gfx10 && !RESOURCE_LEVEL.is_set(words[2]) {
            return Err(DecodeError::Reserved { field: "RESOURCE_LEVEL", value: 0 });
        }
        let width = if family == Family::Gfx9 { words[2] } else { words[2] << 2 | words[1] >> 30 };
        let format = fields.format.get(words[1]);
        let mut image = Self {
            base: GpuAddress::new(crate::field::join(words[0], BASE_HI.get(words[1])) << 8),
            format: Format::with_code(format, |format| Some(format.image_code(family)))?,
            swizzle: Swizzle::decode(words[3])?,
            geometry,
            size: [
                fields.width.get(width) + 1,
                if geometry.has_height() { fields.height.get(words[2]) + 1 } else { 1 },
                if geometry.has_depth() { fields.depth.get(words[4]) + 1 } else { 1 },
            ],
            first_layer: get(fields.first_layer),
            pitch: None,
            levels: get(fields.levels) + 1,
            first_level: get(fields.first_level),
            last_level: fields.last_level.get(words[3]),
            tiling: SW_MODE.get(words[3]),
        };
        if image.tiling == Self::LINEAR
            && let Ok(own) = Layout::new(&image, family)
        {
            let pitch = fields.pitch.get(words[4]) + 1;
            if image.has_pitch_field(family) {
                // From gfx10 on, a field of zero leaves the choice to hardware.
                let is_given = pitch > 1 || family == Family::Gfx9;
                image.pitch = (is_given && pitch != own.pitch()).then_some(pitch);
            } else if family == Family::Gfx9 && pitch != own.rows() {
                let field = "the PITCH of an image with levels";
                return Err(DecodeError::Reserved { field, value: pitch - 1 });
            }
        }
        Ok(image)
    }
}
