//! The instruction sets.

use amdgpu_pm4::Family;

/// An instruction set, named after the first chip that has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arch {
    /// CDNA 2.
    Gfx90a,
    /// CDNA 3.
    Gfx942,
    /// CDNA 4.
    Gfx950,
    /// RDNA 2.
    Gfx1030,
    /// RDNA 3.
    Gfx1100,
    /// RDNA 3.5.
    Gfx1151,
    /// RDNA 4.
    Gfx1201,
}

impl Arch {
    /// Every instruction set.
    pub const ALL: [Self; 7] = [
        Self::Gfx90a,
        Self::Gfx942,
        Self::Gfx950,
        Self::Gfx1030,
        Self::Gfx1100,
        Self::Gfx1151,
        Self::Gfx1201,
    ];

    /// The name that LLVM gives the target.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Gfx90a => "gfx90a",
            Self::Gfx942 => "gfx942",
            Self::Gfx950 => "gfx950",
            Self::Gfx1030 => "gfx1030",
            Self::Gfx1100 => "gfx1100",
            Self::Gfx1151 => "gfx1151",
            Self::Gfx1201 => "gfx1201",
        }
    }

    /// Whether waves may have 32 lanes.
    pub const fn has_wave32(self) -> bool {
        !matches!(self.family(), Family::Gfx9)
    }

    /// Whether hardware, not the kernel's prologue, works out where a wave's scratch is.
    pub const fn has_architected_scratch(self) -> bool {
        !matches!(self, Self::Gfx90a | Self::Gfx1030)
    }

    /// The layout of its instructions and descriptors.
    pub const fn family(self) -> Family {
        match self {
            Self::Gfx90a | Self::Gfx942 | Self::Gfx950 => Family::Gfx9,
            Self::Gfx1030 => Family::Gfx10,
            Self::Gfx1100 | Self::Gfx1151 => Family::Gfx11,
            Self::Gfx1201 => Family::Gfx12,
        }
    }
}

/// The number of lanes in a wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WaveSize {
    /// 32 lanes, from gfx10 on.
    Wave32,
    /// 64 lanes.
    Wave64,
}

impl WaveSize {
    /// 32 or 64.
    pub const fn lanes(self) -> usize {
        match self {
            Self::Wave32 => 32,
            Self::Wave64 => 64,
        }
    }

    /// Dwords in a lane mask.
    pub(crate) const fn halves(self) -> usize {
        self.lanes() / 32
    }
}
