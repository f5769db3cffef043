//! Packets that copy and fill memory.

use super::opcode;
use crate::{
    DecodeError, EncodeError, Family, GpuAddress,
    field::{Field, aligned, multiple, prefix, take},
};

/// The most that one copy or fill can move on every generation (Q17). The packets' count field
/// is wider, but some engines read only 22 bits of it.
pub const MAX_PORTABLE_BYTES: u32 = 0x3F_FFE0;

const BYTE_COUNT: Field = Field::new("the transfer's length", 0, 30);

/// COPY_LINEAR: copies bytes, at any alignment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CopyLinear {
    /// Where they go.
    pub dst: GpuAddress,
    /// Where they come from.
    pub src: GpuAddress,
    /// How many: at least one. See [`MAX_PORTABLE_BYTES`].
    pub bytes: u32,
}

impl CopyLinear {
    /// The packet's length.
    pub const DWORDS: usize = 7;

    /// The copies, of at most [`MAX_PORTABLE_BYTES`] each, that together move `bytes`.
    pub fn split(dst: GpuAddress, src: GpuAddress, bytes: u64) -> impl Iterator<Item = Self> {
        (0..bytes).step_by(MAX_PORTABLE_BYTES as usize).map(move |done| Self {
            dst: dst + done,
            src: src + done,
            bytes: (bytes - done).min(MAX_PORTABLE_BYTES.into()) as u32,
        })
    }

    /// The packet's dwords.
    #[inline]
    pub fn encode(self) -> Result<[u32; Self::DWORDS], EncodeError> {
        let (Self { dst, src, .. }, count) = (self, BYTE_COUNT.put_count(self.bytes)?);
        Ok([opcode::COPY_LINEAR, count, 0, src.low(), src.high(), dst.low(), dst.high()])
    }

    pub(super) fn decode([_, count, _, src0, src1, dst0, dst1]: [u32; Self::DWORDS]) -> Self {
        Self {
            dst: GpuAddress::from_words(dst0, dst1),
            src: GpuAddress::from_words(src0, src1),
            bytes: BYTE_COUNT.get_count(count) as u32,
        }
    }
}

/// COPY_LINEAR with the broadcast bit: copies the same bytes to two places.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CopyBroadcast {
    /// The copy to the first place.
    pub copy: CopyLinear,
    /// The second place.
    pub second_dst: GpuAddress,
}

impl CopyBroadcast {
    /// The packet's length.
    pub const DWORDS: usize = 9;

    pub(super) const BROADCAST: Field = Field::new("broadcast", 27, 1);

    /// The packet's dwords.
    pub fn encode(self) -> Result<[u32; Self::DWORDS], EncodeError> {
        let mut words = [0, 0, 0, 0, 0, 0, 0, self.second_dst.low(), self.second_dst.high()];
        words[..CopyLinear::DWORDS].copy_from_slice(&self.copy.encode()?);
        words[0] |= Self::BROADCAST.place(1);
        Ok(words)
    }

    pub(super) fn decode([copy @ .., low, high]: [u32; Self::DWORDS]) -> Self {
        Self { copy: CopyLinear::decode(copy), second_dst: GpuAddress::from_words(low, high) }
    }
}

/// One side of a [`CopyRect`]. Everything but the base counts elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Surface {
    /// The surface's first byte: a multiple of 4.
    pub base: GpuAddress,
    /// Where the box starts.
    pub origin: [u32; 3],
    /// From one row to the next. In bytes it is a multiple of 4.
    pub pitch: u64,
    /// From one slice to the next, or 1 if the box has one slice.
    pub slice_pitch: u64,
}

/// COPY_LINEAR_SUBWIN: copies a box between pitched surfaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CopyRect {
    /// Where it goes.
    pub dst: Surface,
    /// Where it comes from.
    pub src: Surface,
    /// An element is `1 << element_log2` bytes: at most 16.
    pub element_log2: u8,
    /// The box's size in elements, rows and slices.
    pub extent: [u32; 3],
}

/// The fields of a [`CopyRect`], which gfx12 resized.
struct RectLayout {
    x: Field,
    y: Field,
    z: Field,
    pitch: Field,
    slice_pitch: Field,
}

impl RectLayout {
    const fn of(family: Family) -> Self {
        let (xy, z, pitch, slice_pitch) = match family {
            Family::Gfx12 => (16, 14, 16, 32),
            _ => (14, 11, 19, 28),
        };
        Self {
            x: Field::new("the box's x", 0, xy),
            y: Field::new("the box's y", 16, xy),
            z: Field::new("the box's z", 0, z),
            pitch: Field::new("the row pitch", 32 - pitch, pitch),
            slice_pitch: Field::new("the slice pitch", 0, slice_pitch),
        }
    }

    fn encode(&self, surface: Surface, element_log2: u8) -> Result<[u32; 5], EncodeError> {
        let [low, high] = aligned("the surface's address", surface.base, 4)?;
        let [x, y, z] = surface.origin;
        let pitch = self.pitch.put_count(surface.pitch)?;
        multiple("the row pitch in bytes", surface.pitch << element_log2, 4)?;
        let slice_pitch = self.slice_pitch.put_count(surface.slice_pitch)?;
        Ok([low, high, self.x.put(x)? | self.y.put(y)?, self.z.put(z)? | pitch, slice_pitch])
    }

    fn decode(&self, words: &[u32]) -> Surface {
        Surface {
            base: GpuAddress::from_words(words[0], words[1]),
            origin: [self.x.get(words[2]), self.y.get(words[2]), self.z.get(words[3])],
            pitch: self.pitch.get_count(words[3]),
            slice_pitch: self.slice_pitch.get_count(words[4]),
        }
    }
}

impl CopyRect {
    /// The packet's length.
    pub const DWORDS: usize = 13;

    const ELEMENT: Field = Field::new("the element size", 29, 3);

    /// The packets that together copy a box, with the widest elements that it allows. Here all
    /// sizes count bytes, the surfaces' origins are zero, and their bases need no alignment.
    ///
    /// Gives none if a pitch is not whole dwords, or is too long for its field.
    pub fn split(
        family: Family,
        dst: Surface,
        src: Surface,
        [width, height, depth]: [u32; 3],
    ) -> Option<impl Iterator<Item = Self>> {
        let layout = RectLayout::of(family);
        let slice_pitch = move |side: Surface| if depth > 1 { side.slice_pitch } else { 0 };
        let pitches = dst.pitch | src.pitch | slice_pitch(dst) | slice_pitch(src);
        // A base is a whole dword, so the rest of an address becomes the origin, in elements.
        let skew = |side: Surface| side.base.get() % 4;
        let log2 = (pitches | u64::from(width) | skew(dst) | skew(src) | 16).trailing_zeros();
        let fits = |side: Surface| {
            skew(side) + u64::from(width) <= side.pitch
                && layout.pitch.put_count(side.pitch >> log2).is_ok()
                && layout.slice_pitch.put_count((slice_pitch(side) >> log2).max(1)).is_ok()
        };
        if !(pitches.is_multiple_of(4) && fits(dst) && fits(src)) {
            return None;
        }
        let tile_of = move |side: Surface, start: [u32; 3]| {
            let [x, y, z] = start.map(u64::from);
            let offset = (x << log2) + y * side.pitch + z * slice_pitch(side);
            Surface {
                base: GpuAddress::new(side.base.get() - skew(side) + offset),
                origin: [(skew(side) >> log2) as u32, 0, 0],
                pitch: side.pitch >> log2,
                slice_pitch: (slice_pitch(side) >> log2).max(1),
            }
        };
        let steps = |end: u32, field: Field| {
            let step = field.max() + 1;
            (0..end).step_by(step as usize).map(move |start| (start, step.min(end - start)))
        };
        let RectLayout { x, y, z, .. } = layout;
        Some(steps(depth, z).flat_map(move |(z, depth)| {
            steps(height, y).flat_map(move |(y, height)| {
                steps(width >> log2, x).map(move |(x, width)| Self {
                    dst: tile_of(dst, [x, y, z]),
                    src: tile_of(src, [x, y, z]),
                    element_log2: log2 as u8,
                    extent: [width, height, depth],
                })
            })
        }))
    }

    /// The packet's dwords.
    pub fn encode(self, family: Family) -> Result<[u32; Self::DWORDS], EncodeError> {
        if self.element_log2 > 4 {
            let value = self.element_log2.into();
            return Err(EncodeError::OutOfRange { field: "the element size", value });
        }
        let (layout, [x, y, z]) = (RectLayout::of(family), self.extent);
        let mut words = [0; Self::DWORDS];
        words[0] = opcode::COPY_RECT | Self::ELEMENT.put(self.element_log2)?;
        words[1..6].copy_from_slice(&layout.encode(self.src, self.element_log2)?);
        words[6..11].copy_from_slice(&layout.encode(self.dst, self.element_log2)?);
        words[11] = layout.x.put_count(x)? | layout.y.put_count(y)?;
        words[12] = layout.z.put_count(z)?;
        Ok(words)
    }

    pub(super) fn decode(words: [u32; Self::DWORDS], family: Family) -> Result<Self, DecodeError> {
        let layout = RectLayout::of(family);
        let extent = [(layout.x, words[11]), (layout.y, words[11]), (layout.z, words[12])];
        Ok(Self {
            src: layout.decode(&words[1..6]),
            dst: layout.decode(&words[6..11]),
            element_log2: Self::ELEMENT.get_choice(words[0], &[0, 1, 2, 3, 4])?,
            extent: extent.map(|(field, word)| field.get_count(word) as u32),
        })
    }
}

/// CONST_FILL: repeats a byte or a dword.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fill {
    /// The first byte to fill.
    pub dst: GpuAddress,
    /// What is repeated.
    pub pattern: u32,
    /// Whether all of the pattern is repeated, or only its low byte. If all, `dst` and `bytes`
    /// are multiples of 4.
    pub dwords: bool,
    /// How much is filled: at least one element. See [`MAX_PORTABLE_BYTES`].
    pub bytes: u32,
}

impl Fill {
    /// The packet's length.
    pub const DWORDS: usize = 5;

    const FILL_SIZE: Field = Field::new("the fill's element size", 30, 2);

    /// The packet's dwords.
    pub fn encode(self) -> Result<[u32; Self::DWORDS], EncodeError> {
        let (log2, element) = if self.dwords { (2, 4) } else { (0, 1) };
        let [low, high] = aligned("the fill's address", self.dst, element)?;
        let bytes = multiple("the fill's length", self.bytes.into(), element)?;
        // A dword fill ignores the count's low bits, which ROCr clears and kfdtest sets.
        let count = BYTE_COUNT.put_count(bytes)? & !(element - 1);
        Ok([opcode::CONST_FILL | Self::FILL_SIZE.place(log2), low, high, self.pattern, count])
    }

    pub(super) fn decode(words: [u32; Self::DWORDS]) -> Result<Self, DecodeError> {
        let [header, low, high, pattern, count] = words;
        let (dwords, count) = match Self::FILL_SIZE.get(header) {
            0 => (false, count),
            2 => (true, count | 3),
            value => return Err(DecodeError::Reserved { field: "the fill's element size", value }),
        };
        let bytes = BYTE_COUNT.get_count(count) as u32;
        Ok(Self { dst: GpuAddress::from_words(low, high), pattern, dwords, bytes })
    }
}

/// WRITE_LINEAR: stores the dwords that it carries. It can pass an earlier copy (Q19).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Write<'a> {
    /// Where the first goes: a multiple of 4.
    pub dst: GpuAddress,
    /// At least one dword.
    pub data: &'a [u32],
}

impl<'a> Write<'a> {
    const COUNT: Field = Field::new("the write's length", 0, 20);

    /// The packet's dwords.
    pub fn encode(self) -> Result<impl Iterator<Item = u32> + 'a, EncodeError> {
        let [low, high] = aligned("the write's address", self.dst, 4)?;
        let head = [opcode::WRITE, low, high, Self::COUNT.put_count(self.data.len() as u64)?];
        Ok(head.into_iter().chain(self.data.iter().copied()))
    }

    pub(super) fn decode(words: &'a [u32]) -> Result<Self, DecodeError> {
        let [_, low, high, count] = take(words)?;
        let data = &prefix(words, 4 + Self::COUNT.get_count(count) as usize)?[4..];
        Ok(Self { dst: GpuAddress::from_words(low, high), data })
    }
}
