//! Image instructions: from their registers and descriptors to the texture unit, and back.

use amdgpu_pm4::image::{self as descriptor, Geometry, Sampler};

use super::memory::access_of;
use super::texels::{Route, Texels, unknown};
use super::{Core, Result};
use crate::instruction::{Axes, Image};
use crate::lanes::{LANES, Row, lanes_in, lanes_where};
use crate::semantics::{Detail, ImageOp};
use crate::texture::{Footprint, Lookup, Surface, Texel, filtered_axes};
use crate::wave::active_halves;
use crate::{ErrorKind, Path};

/// A half-wave's address registers, by meaning. Those that the instruction lacks are zero.
#[derive(Default)]
struct Operands {
    gradients: [[Row; 3]; 2],
    /// x, y, and the slice or layer.
    point: [Row; 3],
    level: Row,
}

fn floats(rows: &[Row; 3], lane: usize) -> [f32; 3] {
    rows.each_ref().map(|row| f32::from_bits(row[lane]))
}

impl Operands {
    fn detail(&self, lookup: &Lookup, from: Detail, lane: usize) -> f32 {
        match from {
            Detail::Zero | Detail::Given => f32::from_bits(self.level[lane]),
            Detail::Gradients => lookup.detail(self.gradients.each_ref().map(|g| floats(g, lane))),
            Detail::Neighbours => {
                let [corner, right, below] = [0, 1, 2].map(|n| floats(&self.point, lane & !3 | n));
                lookup.detail([right, below].map(|to| [0, 1, 2].map(|i| to[i] - corner[i])))
            }
        }
    }
}

impl Core<'_, '_> {
    #[inline(never)]
    pub(super) fn image(&mut self, image: &Image) -> Result {
        let family = self.dispatch.arch.family();
        for (half, active) in active_halves(self.wave.exec()) {
            let resource = descriptor::Image::decode(self.sgprs(image.resource), family);
            let surface = Surface::new(resource.map_err(unknown("an image descriptor"))?, family)
                .map_err(|error| ErrorKind::IllegalInstruction(error.to_string()))?;
            let given = image.axes.on(surface.image.geometry);
            let operands = self.image_operands(image, given, half);
            let route = Route {
                codec: surface.codec(),
                components: image.components,
                data: image.data,
                access: access_of(Path::Vector, image.op.transfer(), image.policy),
            };
            let texels = match image.op {
                ImageOp::Load { .. } | ImageOp::Store { .. } => {
                    let places = std::array::from_fn(|lane| {
                        let point = operands.point.each_ref().map(|row| row[lane]);
                        surface.address(point, operands.level[lane])
                    });
                    let store = matches!(image.op, ImageOp::Store { .. });
                    self.move_texels(route, store, (half, active), &places)?;
                    continue;
                }
                ImageOp::Query => operands.level.map(|level| query(&surface, level)),
                ImageOp::Sample(detail) | ImageOp::Gather(detail) => {
                    let sampler = Sampler::decode(self.sgprs(image.sampler), family);
                    let mut sampler = sampler.map_err(unknown("a sampler"))?;
                    sampler.unnormalized |= image.unnormalized;
                    let lookup = Lookup { surface: &surface, sampler, given };
                    let mut footprints = [Footprint::default(); LANES];
                    for lane in lanes_in(active) {
                        let point = floats(&operands.point, lane);
                        let detail = operands.detail(&lookup, detail, lane);
                        footprints[lane] = match image.op {
                            ImageOp::Gather(_) => lookup.gather(point, detail),
                            _ => lookup.sample(point, detail),
                        };
                    }
                    self.filter(image, route, route.codec.border(sampler.border), &footprints)?
                }
            };
            self.deliver_texels(route, half, active, &texels);
        }
        Ok(())
    }

    fn image_operands(&self, image: &Image, given: Geometry, half: usize) -> Operands {
        // Only gfx9, where the descriptor decides how many are read, can run past the registers.
        // Hardware then reads v0.
        let vgprs = &self.wave.vgprs;
        let registers = image.addresses.iter().map(|&v| if vgprs.has([v + 1, 0]) { v } else { 0 });
        let mut operands = Operands::default();
        let Operands { gradients, point, level } = &mut operands;
        let has_gradients = image.op.detail() == Some(Detail::Gradients);
        let gradient_axes = if has_gradients { filtered_axes(given) } else { 0 };
        let axes = [true, given.has_height(), given.has_depth()];
        let is_query = image.op == ImageOp::Query;
        let wanted = (gradients.iter_mut().flat_map(|gradient| &mut gradient[..gradient_axes]))
            .chain(point.iter_mut().zip(axes).filter(|axis| axis.1 && !is_query).map(|a| a.0))
            .chain((is_query || image.op.has_level()).then_some(level));
        wanted.zip(registers).for_each(|(row, register)| *row = *vgprs.row(half, register));
        operands
    }

    /// Reads each lane's taps, and blends or gathers them.
    fn filter(
        &mut self,
        image: &Image,
        route: Route,
        border: Texel,
        footprints: &[Footprint; LANES],
    ) -> Result<Texels> {
        let (mut texels, mut sums) = ([[0; 4]; LANES], [[-0.0; 4]; LANES]);
        for nth in 0.. {
            let taps = footprints.each_ref().map(|footprint| footprint.taps().get(nth));
            let active = lanes_where(|lane| taps[lane].is_some());
            if active == 0 {
                break;
            }
            let fetched =
                self.fetch_texels(route, active, &taps.map(|tap| tap?.address), border)?;
            for lane in lanes_in(active) {
                let (texel, taps) = (route.codec.select(fetched[lane]), footprints[lane].taps());
                if let ImageOp::Gather(_) = image.op {
                    texels[lane][nth] = texel[image.mask.trailing_zeros() as usize];
                } else if taps.len() == 1 {
                    texels[lane] = texel;
                } else if route.codec.is_integer() {
                    let what = "a linear filter of integers, which hardware leaves undefined";
                    return Err(ErrorKind::UnknownInstruction(what.into()));
                } else {
                    for (sum, value) in sums[lane].iter_mut().zip(texel) {
                        *sum += taps[nth].weight * f64::from(f32::from_bits(value));
                    }
                    texels[lane] = sums[lane].map(|sum| (sum as f32).to_bits());
                }
            }
        }
        Ok(texels)
    }
}

/// The sizes in the order of the image's coordinates, and then its levels.
fn query(surface: &Surface, level: u32) -> Texel {
    let ([width, height, depth], levels) = (surface.size(level), surface.levels());
    match surface.image.geometry {
        Geometry::D1 => [width, 0, 0, levels],
        Geometry::D1Array => [width, depth, 0, levels],
        Geometry::D2 => [width, height, 0, levels],
        _ => [width, height, depth, levels],
    }
}

impl Axes {
    /// The axes for which there are registers, on an image of this geometry.
    fn on(self, geometry: Geometry) -> Geometry {
        use Geometry::*;
        match (self, geometry) {
            (Self::Given(given), _) => given,
            (Self::Described { layered: true }, D1 | D1Array) => D1Array,
            (Self::Described { layered: true }, D2 | D2Array) => D2Array,
            (Self::Described { .. }, D1Array) => D1,
            (Self::Described { .. }, D2Array) => D2,
            (Self::Described { .. }, other) => other,
        }
    }
}
