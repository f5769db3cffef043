//! What image and typed-buffer instructions do.

use super::{Half, Transfer};
use crate::Arch;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ImageOp {
    Load {
        has_level: bool,
    },
    Store {
        has_level: bool,
    },
    /// The size of a level, and the number of levels.
    Query,
    Sample(Detail),
    /// One component of each of the four texels that a linear filter would blend.
    Gather(Detail),
}

/// Where a sample's level of detail comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Zero,
    /// A register after the coordinates.
    Given,
    /// Two gradients before the coordinates.
    Gradients,
    /// The differences between the coordinates of each four lanes.
    Neighbours,
}

impl ImageOp {
    /// `None` unless the instruction takes a sampler.
    pub fn detail(self) -> Option<Detail> {
        match self {
            Self::Sample(detail) | Self::Gather(detail) => Some(detail),
            _ => None,
        }
    }

    pub fn has_level(self) -> bool {
        matches!(self, Self::Load { has_level: true } | Self::Store { has_level: true })
            || self.detail() == Some(Detail::Given)
    }

    /// A plain transfer in the same direction, for its cache policy.
    pub fn transfer(self) -> Transfer {
        in_direction(matches!(self, Self::Store { .. }), 4)
    }
}

/// The operation of `image_{name}`.
pub fn named(arch: Arch, name: &str) -> Option<ImageOp> {
    let (verb, suffix) = name.split_once('_').unwrap_or((name, ""));
    let detail = match suffix {
        // gfx90a has only this form, which the device library uses there for `image_sample_lz`.
        "" if arch == Arch::Gfx90a => Some(Detail::Zero),
        "" => Some(Detail::Neighbours),
        "lz" => Some(Detail::Zero),
        "l" => Some(Detail::Given),
        "d" => Some(Detail::Gradients),
        _ => None,
    };
    match (verb, suffix) {
        ("load", "" | "mip") => Some(ImageOp::Load { has_level: suffix == "mip" }),
        ("store", "" | "mip") => Some(ImageOp::Store { has_level: suffix == "mip" }),
        ("get", "resinfo") => Some(ImageOp::Query),
        ("sample", _) => detail.map(ImageOp::Sample),
        ("gather4", _) => detail.map(ImageOp::Gather),
        _ => None,
    }
}

/// Which of a texel's four components are in registers, and how.
#[derive(Clone, Copy)]
pub struct Components {
    pub mask: u8,
    /// For 16-bit values, the half of the first register at which they start.
    pub half: Option<Half>,
}

impl Components {
    pub fn dwords(self) -> u8 {
        let count = self.mask.count_ones().max(1) as u8;
        if self.half.is_some() { count.div_ceil(2) } else { count }
    }

    /// Each component's index, with its register's offset and its shift in that register.
    pub fn places(self) -> impl Iterator<Item = (usize, u16, u32)> {
        let indices = (0..4).filter(move |index| self.mask >> index & 1 == 1);
        indices.zip(0..).map(move |(index, nth)| match self.half {
            None => (index, nth, 0),
            Some(Half::Low) => (index, nth / 2, 16 * u32::from(nth % 2)),
            Some(Half::High) => (index, nth, 16),
        })
    }
}

/// A buffer instruction that converts through its descriptor's format.
#[derive(Clone, Copy)]
pub struct TypedOp {
    pub store: bool,
    pub components: Components,
}

impl TypedOp {
    /// The plain transfer that names the same registers.
    pub fn transfer(self) -> Transfer {
        in_direction(self.store, 4 * self.components.dwords())
    }
}

/// The operation of `buffer_{name}`, if that has a format.
pub fn typed(name: &str) -> Option<TypedOp> {
    let has = |wanted| name.split('_').any(|word| word == wanted);
    let (_, components) = name.rsplit_once('_')?;
    let half = has("d16").then(|| if has("hi") { Half::High } else { Half::Low });
    (has("format") && "xyzw".starts_with(components)).then(|| TypedOp {
        store: has("store"),
        components: Components { mask: (1 << components.len()) - 1, half },
    })
}

pub fn in_direction(store: bool, bytes: u8) -> Transfer {
    match store {
        true => Transfer::Store { bytes, half: Half::Low },
        false => Transfer::Load { bytes, signed: false, half: None },
    }
}
