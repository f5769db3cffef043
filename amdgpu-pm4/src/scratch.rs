//! How a queue describes its scratch memory (S3, S4).
//!
//! The layouts are those of ROCr's `registers.h`, and the values those of `InitScratchSRD`.

use crate::{EncodeError, Family, GpuAddress, field::Field, field::multiple};

/// `COMPUTE_TMPRING_SIZE`: how many waves have scratch, and how much each has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TmpringSize {
    /// Waves in each XCC before gfx11, and in each shader engine from then on.
    pub waves: u32,
    /// Bytes for each wave: a multiple of [`unit`](Self::unit).
    pub wave_bytes: u64,
}

impl TmpringSize {
    const WAVES: Field = Field::new("the number of scratch waves", 0, 12);

    /// The most waves that the register can count.
    pub const MAX_WAVES: u32 = Self::WAVES.max();

    const fn wave_size(family: Family) -> Field {
        let width = match family {
            Family::Gfx9 | Family::Gfx10 => 13,
            Family::Gfx11 => 15,
            Family::Gfx12 => 18,
        };
        Field::new("a wave's scratch size", 12, width)
    }

    /// The bytes in which a wave's scratch is counted.
    pub const fn unit(family: Family) -> u32 {
        match family {
            Family::Gfx9 | Family::Gfx10 => 1024,
            Family::Gfx11 | Family::Gfx12 => 256,
        }
    }

    /// The most scratch that the register can give a wave.
    pub const fn max_wave_bytes(family: Family) -> u64 {
        Self::wave_size(family).max() as u64 * Self::unit(family) as u64
    }

    /// The register's value.
    pub fn encode(self, family: Family) -> Result<u32, EncodeError> {
        let unit = Self::unit(family);
        let units = multiple("a wave's scratch size", self.wave_bytes, unit)? / u64::from(unit);
        Ok(Self::WAVES.put(self.waves)? | Self::wave_size(family).put(units)?)
    }

    /// Reads the register's value.
    pub const fn decode(word: u32, family: Family) -> Self {
        let wave_bytes = Self::wave_size(family).get(word) as u64 * Self::unit(family) as u64;
        Self { waves: Self::WAVES.get(word), wave_bytes }
    }
}

/// The buffer resource descriptor (SRD) that swizzles scratch among a wave's lanes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ScratchResource {
    /// The scratch memory.
    pub base: GpuAddress,
    /// Its size, divided by the number of XCCs.
    pub bytes_per_xcc: u64,
}

impl ScratchResource {
    const BASE_HI: Field = Field::new("the scratch address's high word", 0, 16);
    const NUM_RECORDS: Field = Field::new("the scratch size", 0, 32);

    /// The descriptor's four words.
    pub fn encode(self, family: Family) -> Result<[u32; 4], EncodeError> {
        // Word 3 selects XYZW, 32-bit unsigned elements and ADD_TID_ENABLE. gfx9 gives an index
        // stride of 64; later firmware fills that in, and OOB_SELECT turns bounds checks off.
        let (swizzle_enable, word3) = match family {
            Family::Gfx9 => (1 << 31, 0x00EA_4FAC),
            Family::Gfx10 => (1 << 31, 0x2181_4FAC),
            Family::Gfx11 | Family::Gfx12 => (1 << 30, 0x2081_4FAC),
        };
        let word1 = Self::BASE_HI.put(self.base.high())? | swizzle_enable;
        Ok([self.base.low(), word1, Self::NUM_RECORDS.put(self.bytes_per_xcc)?, word3])
    }

    /// Reads a descriptor's base and size. Encode the result again to check the other fields.
    pub const fn decode(words: [u32; 4]) -> Self {
        let base = GpuAddress::from_words(words[0], Self::BASE_HI.get(words[1]));
        Self { base, bytes_per_xcc: words[2] as u64 }
    }
}
