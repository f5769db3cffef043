//! Which texels a sample reads, and their weights.
//!
//! Hardware works in fixed point: a coordinate goes to the nearest 256th of a texel, and a level of
//! detail to the nearest 256th of a level.

use amdgpu_pm4::image::{AddressMode, Filter, Geometry, Sampler};

use super::{Surface, filtered_axes};

/// One texel, or one level, in fixed point.
const ONE: i64 = 256;

/// Far beyond any image, and far from overflow.
const FARTHEST: f64 = (1u64 << 48) as f64;

#[derive(Clone, Copy, Default)]
pub struct Tap {
    /// `None` for the border colour.
    pub address: Option<u64>,
    pub weight: f64,
}

/// Up to two texels along each of three axes, in two levels.
#[derive(Clone, Copy, Default)]
pub struct Footprint {
    taps: [Tap; 16],
    count: usize,
}

impl Footprint {
    pub fn taps(&self) -> &[Tap] {
        &self.taps[..self.count]
    }

    fn push(&mut self, address: Option<u64>, weight: f64) {
        self.taps[self.count] = Tap { address, weight };
        self.count += 1;
    }
}

/// The two texels along an axis, or `None` for the border, each with its weight out of [`ONE`].
type Span = [(Option<u32>, i64); 2];

/// What all lanes of a sampling instruction share.
pub struct Lookup<'a> {
    pub surface: &'a Surface,
    pub sampler: Sampler,
    /// The axes for which the instruction has coordinates. Along any other, it reads the first texel.
    pub given: Geometry,
}

impl Lookup<'_> {
    /// The level of detail at which the longer gradient spans one texel.
    pub fn detail(&self, gradients: [[f32; 3]; 2]) -> f32 {
        let axes = 0..self.axes();
        let squared_length = |gradient: [f32; 3]| -> f64 {
            axes.clone().map(|axis| self.in_texels(gradient[axis], axis, 0).powi(2)).sum()
        };
        (squared_length(gradients[0]).max(squared_length(gradients[1])).log2() / 2.0) as f32
    }

    pub fn sample(&self, point: [f32; 3], detail: f32) -> Footprint {
        let (filter, levels) = self.levels(detail);
        let mut footprint = Footprint::default();
        for (level, share) in levels.into_iter().filter(|&(_, share)| share != 0) {
            let spans = self.spans(point, level, filter);
            for corner in 0..8 {
                let [x, y, z] = [0, 1, 2].map(|axis| spans[axis][corner >> axis & 1]);
                let weight = share * x.1 * y.1 * z.1;
                if weight != 0 {
                    let address = self.address([x.0, y.0, z.0], level);
                    footprint.push(address, weight as f64 / ONE.pow(4) as f64);
                }
            }
        }
        footprint
    }

    /// The four texels around a point, anticlockwise from the one below and to its left.
    pub fn gather(&self, point: [f32; 3], detail: f32) -> Footprint {
        let (_, [(level, _), _]) = self.levels(detail);
        let [xs, ys, zs] = self.spans(point, level, Filter::Linear);
        let mut footprint = Footprint::default();
        for (x, y) in [(0, 1), (1, 1), (1, 0), (0, 0)] {
            footprint.push(self.address([xs[x].0, ys[y].0, zs[0].0], level), 1.0);
        }
        footprint
    }

    fn axes(&self) -> usize {
        let given = 1 + usize::from(self.given.has_height());
        let has_z = self.given.has_height() && self.given.has_depth();
        filtered_axes(self.surface.image.geometry).min(given + usize::from(has_z))
    }

    fn address(&self, [x, y, z]: [Option<u32>; 3], level: u32) -> Option<u64> {
        self.surface.address([x?, y?, z?], level)
    }

    fn in_texels(&self, coordinate: f32, axis: usize, level: u32) -> f64 {
        let scale = if self.sampler.unnormalized { 1 } else { self.surface.size(level)[axis] };
        f64::from(coordinate) * f64::from(scale)
    }

    /// The filter within a level, and two levels with their weights out of [`ONE`].
    fn levels(&self, detail: f32) -> (Filter, [(u32, i64); 2]) {
        let Sampler { min_lod, max_lod, lod_bias, magnify, minify, mip_filter, .. } = self.sampler;
        let biased = fixed(detail.into(), f64::round_ties_even) + i64::from(lod_bias);
        let detail = biased.min(max_lod.into()).max(min_lod.into());
        let last = i64::from(self.surface.levels() - 1) * ONE;
        let level = match mip_filter {
            None => 0,
            Some(Filter::Point) => (detail.min(last) + ONE / 2) / ONE * ONE,
            Some(Filter::Linear) => detail.min(last),
        };
        let (first, beyond) = ((level / ONE) as u32, level % ONE);
        (if detail > 0 { minify } else { magnify }, [(first, ONE - beyond), (first + 1, beyond)])
    }

    fn spans(&self, point: [f32; 3], level: u32, filter: Filter) -> [Span; 3] {
        let (geometry, size) = (self.surface.image.geometry, self.surface.size(level));
        std::array::from_fn(|axis| {
            if axis >= self.axes() {
                let index = if axis == 2 { self.layer(point[2]).min(size[2] - 1) } else { 0 };
                return [(Some(index), ONE), (Some(index), 0)];
            }
            let (mut coordinate, mut mode) = (point[axis], self.sampler.address[axis]);
            if geometry == Geometry::Cube {
                // A face spans 1 to 2 for Mesa, and 0 to 1 for HIP's device library.
                coordinate -= if coordinate >= 1.0 { 1.0 } else { 0.0 };
                mode = AddressMode::Clamp;
            }
            let texels = self.in_texels(coordinate, axis, level);
            let position = match self.sampler.z_filter.filter(|_| axis == 2).unwrap_or(filter) {
                Filter::Linear => fixed(texels, f64::round_ties_even) - ONE / 2,
                Filter::Point if self.sampler.truncate => fixed(texels, f64::floor) & -ONE,
                Filter::Point => fixed(texels, f64::round_ties_even) & -ONE,
            };
            let (first, beyond) = (position.div_euclid(ONE), position.rem_euclid(ONE));
            let texel = |index| addressed(mode, index, size[axis].into());
            [(texel(first), ONE - beyond), (texel(first + 1), beyond)]
        })
    }

    /// A cube's coordinate is its face plus eight times its number.
    fn layer(&self, coordinate: f32) -> u32 {
        let index = coordinate.round_ties_even() as u32;
        if self.surface.image.geometry != Geometry::Cube {
            return index;
        }
        let last_cube = self.surface.size(0)[2].div_ceil(6) - 1;
        (index / 8).min(last_cube) * 6 + (index % 8).min(5)
    }
}

/// NaN becomes zero.
fn fixed(value: f64, round: fn(f64) -> f64) -> i64 {
    round(value * ONE as f64).clamp(-FARTHEST, FARTHEST) as i64
}

/// The texel that stands for `index`, or `None` for the border.
fn addressed(mode: AddressMode, index: i64, size: i64) -> Option<u32> {
    let index = match mode {
        AddressMode::Wrap => index.rem_euclid(size),
        AddressMode::Mirror => index.rem_euclid(2 * size).min((!index).rem_euclid(2 * size)),
        AddressMode::Clamp => index.clamp(0, size - 1),
        AddressMode::MirrorOnce => index.max(!index).min(size - 1),
        AddressMode::Border => index,
    };
    (0..size).contains(&index).then_some(index as u32)
}
