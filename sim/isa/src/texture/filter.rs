//! Which texels a sample reads, and their weights.
//!
//! Hardware works in fixed point: a coordinate goes to the nearest 256th of a texel, and a level of
//! detail to the nearest 256th of a level.

use amdgpu_pm4::image::{AddressMode, Filter, Geometry, Sampler};

use super::{Places, Surface, filtered_axes};
use crate::lanes::{LANES, Row, lanes_in, lanes_where};

/// One texel, or one level, in fixed point.
const ONE: i64 = 256;

/// Far beyond any image, and far from overflow.
const FARTHEST: f64 = (1u64 << 48) as f64;

/// One texel for each active lane. A lane with no place takes the border colour.
pub struct Tap {
    pub active: u32,
    pub places: Places,
    pub weights: [f64; LANES],
}

/// Each lane's level, with its weight out of [`ONE`], and the filter within it.
struct Levels {
    index: Row,
    share: Row,
    filters: [Filter; LANES],
}

/// Two neighbouring texels along an axis, as far as it decides their addresses.
#[derive(Default)]
struct Span {
    parts: [Places; 2],
    /// Out of [`ONE`].
    weights: [Row; 2],
    /// The lanes in which a weight is not zero.
    used: [u32; 2],
}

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

    /// Visits up to two texels along each of three axes, in two levels.
    #[inline(always)]
    pub fn sample<E>(
        &self,
        active: u32,
        point: &[Row; 3],
        details: &Row,
        mut visit: impl FnMut(&Tap) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut levels = self.levels(details);
        for _ in 0..2 {
            let active = active & lanes_where(|lane| levels.share[lane] != 0);
            if active == 0 {
                break;
            }
            let [xs, ys, zs] = self.spans(active, point, &levels, false);
            for corner in 0..8 {
                let [x, y, z] = [corner & 1, corner >> 1 & 1, corner >> 2];
                let active = xs.used[x] & ys.used[y] & zs.used[z];
                if active != 0 {
                    let factors = [&levels.share, &xs.weights[x], &ys.weights[y], &zs.weights[z]];
                    let product = |lane: usize| factors.map(|row| f64::from(row[lane] as i32));
                    let weights = std::array::from_fn(|lane| {
                        product(lane).iter().product::<f64>() / ONE.pow(4) as f64
                    });
                    let places = Places::sum([&xs.parts[x], &ys.parts[y], &zs.parts[z]]);
                    visit(&Tap { active, places, weights })?;
                }
            }
            levels.index.update(|_, index| index + 1);
            levels.share.update(|_, share| ONE as u32 - share);
        }
        Ok(())
    }

    /// The four texels around each point, anticlockwise from the one below and to its left.
    pub fn gather(&self, active: u32, point: &[Row; 3], details: &Row) -> [Places; 4] {
        let levels = Levels { filters: [Filter::Linear; LANES], ..self.levels(details) };
        let [xs, ys, zs] = self.spans(active, point, &levels, true);
        [(0, 1), (1, 1), (1, 0), (0, 0)]
            .map(|(x, y)| Places::sum([&xs.parts[x], &ys.parts[y], &zs.parts[0]]))
    }

    fn axes(&self) -> usize {
        let given = 1 + usize::from(self.given.has_height());
        let has_z = self.given.has_height() && self.given.has_depth();
        filtered_axes(self.surface.image.geometry).min(given + usize::from(has_z))
    }

    #[inline(always)]
    fn in_texels(&self, coordinate: f32, axis: usize, level: u32) -> f64 {
        let scale = if self.sampler.unnormalized { 1 } else { self.surface.size(level)[axis] };
        f64::from(coordinate) * f64::from(scale)
    }

    /// The finer of the two levels that each lane may blend.
    #[inline(always)]
    fn levels(&self, details: &Row) -> Levels {
        let Sampler { min_lod, max_lod, lod_bias, magnify, minify, mip_filter, .. } = self.sampler;
        let mut details = *details;
        details.update(|_, bits| {
            let biased = fixed(f32::from_bits(bits).into()) + i64::from(lod_bias);
            biased.min(max_lod.into()).max(min_lod.into()) as u32
        });
        let filters = details.map(|detail| if detail > 0 { minify } else { magnify });
        let (one, last) = (ONE as u32, self.surface.levels() - 1);
        let positions = details.map(|detail| match mip_filter {
            None => 0,
            Some(Filter::Point) => (detail.min(last * one) + one / 2) / one * one,
            Some(Filter::Linear) => detail.min(last * one),
        });
        let (index, share) = (positions.map(|at| at / one), positions.map(|at| one - at % one));
        Levels { index: Row(index), share: Row(share), filters }
    }

    /// A texel of no weight is placed only if `always`.
    #[inline(always)]
    fn spans(&self, active: u32, point: &[Row; 3], levels: &Levels, always: bool) -> [Span; 3] {
        [
            self.span(0, active, &point[0], levels, always),
            self.span(1, active, &point[1], levels, always),
            self.span(2, active, &point[2], levels, always),
        ]
    }

    #[inline(always)]
    fn span(&self, axis: usize, active: u32, at: &Row, levels: &Levels, always: bool) -> Span {
        let (is_filtered, is_cube) =
            (axis < self.axes(), self.surface.image.geometry == Geometry::Cube);
        let mode =
            if is_filtered && !is_cube { self.sampler.address[axis] } else { AddressMode::Clamp };
        let own_filter = self.sampler.z_filter.filter(|_| axis == 2);
        let (mut span, mut firsts) = (Span::default(), [0; LANES]);
        for lane in lanes_in(active) {
            let coordinate = f32::from_bits(at[lane]);
            let position = if is_filtered {
                // A face spans 1 to 2 for Mesa, and 0 to 1 for HIP's device library.
                let origin = if is_cube && coordinate >= 1.0 { 1.0 } else { 0.0 };
                let texels = self.in_texels(coordinate - origin, axis, levels.index[lane]);
                match own_filter.unwrap_or(levels.filters[lane]) {
                    Filter::Linear => fixed(texels) - ONE / 2,
                    Filter::Point if self.sampler.truncate => fixed(texels.floor()),
                    Filter::Point => fixed(texels) & -ONE,
                }
            } else if axis == 2 {
                i64::from(self.layer(coordinate)) * ONE
            } else {
                0
            };
            let beyond = position.rem_euclid(ONE) as u32;
            firsts[lane] = position.div_euclid(ONE);
            (span.weights[0][lane], span.weights[1][lane]) = (ONE as u32 - beyond, beyond);
        }
        for nth in 0..2 {
            span.used[nth] = lanes_where(|lane| span.weights[nth][lane] != 0);
            span.parts[nth] = Places::new(if always { active } else { span.used[nth] }, |lane| {
                let (index, level) = (firsts[lane] + nth as i64, levels.index[lane]);
                self.surface.part(axis, index, level).or_else(|| {
                    let size = self.surface.size(level)[axis];
                    self.surface.part(axis, addressed(mode, index, size.into()), level)
                })
            });
        }
        span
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
#[inline(always)]
fn fixed(value: f64) -> i64 {
    (value * ONE as f64).round_ties_even().clamp(-FARTHEST, FARTHEST) as i64
}

/// The index that stands for one outside the image. For a border, it stays outside.
fn addressed(mode: AddressMode, index: i64, size: i64) -> i64 {
    match mode {
        AddressMode::Wrap => index.rem_euclid(size),
        AddressMode::Mirror => index.rem_euclid(2 * size).min((!index).rem_euclid(2 * size)),
        AddressMode::Clamp => index.clamp(0, size - 1),
        AddressMode::MirrorOnce => index.max(!index).min(size - 1),
        AddressMode::Border => index,
    }
}
