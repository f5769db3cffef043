//! Image instructions: from their registers and descriptors to the texture unit, and back.

use amdgpu_pm4::image::Geometry;

use super::memory::access_of;
use super::texels::Route;
use super::{Core, Result};
use crate::instruction::{Axes, Image};
use crate::lanes::{LANES, Row, lanes_where, vectorised};
use crate::semantics::{Detail, ImageOp};
use crate::texture::{Lookup, Surface, Tap, Texels, filtered_axes};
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
    /// Each lane's level of detail, as a float.
    fn details(&self, lookup: &Lookup, from: Detail) -> Row {
        let gradients = |lane: usize| match from {
            Detail::Gradients => self.gradients.each_ref().map(|gradient| floats(gradient, lane)),
            _ => {
                let [corner, right, below] = [0, 1, 2].map(|n| floats(&self.point, lane & !3 | n));
                [right, below].map(|to| [0, 1, 2].map(|axis| to[axis] - corner[axis]))
            }
        };
        match from {
            Detail::Zero | Detail::Given => self.level,
            _ => Row(std::array::from_fn(|lane| lookup.detail(gradients(lane)).to_bits())),
        }
    }
}

impl Core<'_, '_> {
    #[inline(never)]
    pub(super) fn image(&mut self, image: &Image) -> Result {
        for (half, active) in active_halves(self.wave.exec()) {
            let surface = &*self.surface(image.resource)?;
            let given = image.axes.on(surface.image.geometry);
            let operands = self.image_operands(image, given, half);
            let route = Route {
                codec: surface.codec(),
                components: image.components,
                half,
                active,
                data: image.data,
                access: access_of(Path::Vector, image.op.transfer(), image.policy),
            };
            match image.op {
                ImageOp::Load { .. } | ImageOp::Store { .. } => {
                    let places = surface.places(active, &operands.point, &operands.level);
                    self.move_texels(route, matches!(image.op, ImageOp::Store { .. }), &places)?;
                }
                ImageOp::Query => self.deliver_texels(route, |component| {
                    Row(operands.level.map(|level| query(surface, level)[component]))
                }),
                ImageOp::Sample(from) | ImageOp::Gather(from) => {
                    let mut sampler = self.sampler(image.sampler)?;
                    sampler.unnormalized |= image.unnormalized;
                    let lookup = &Lookup { surface, sampler, given };
                    let (point, details) = (&operands.point, &operands.details(lookup, from));
                    if image.op == ImageOp::Sample(from) {
                        vectorised(
                            #[inline(always)]
                            || self.sample(route, lookup, point, details),
                        )?;
                    } else {
                        let component = image.mask.trailing_zeros() as usize;
                        self.gather(route, lookup, point, details, component)?;
                    }
                }
            }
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

    #[inline(always)]
    fn sample(&mut self, route: Route, lookup: &Lookup, point: &[Row; 3], details: &Row) -> Result {
        let (codec, border) = (route.codec, route.codec.border(lookup.sampler.border));
        let (mut channels, mut fetched) = (Texels::default(), Texels::default());
        let (mut sums, mut blended) = ([[-0.0; LANES]; 4], 0);
        let sums = &mut sums[..codec.format.channels() as usize];
        lookup.sample(
            route.active,
            point,
            details,
            #[inline(always)]
            |&Tap { active, ref places, ref weights }| -> Result {
                self.fetch_texels(Route { active, ..route }, places, border, &mut fetched)?;
                // A lane's only texel keeps its bits, as integers and NaNs need.
                let alone = active & lanes_where(|lane| weights[lane] == 1.0);
                if alone != 0 {
                    (0..4)
                        .for_each(|index| channels[index].merge(&fetched[index], alone, u32::MAX));
                }
                blended |= active & !alone;
                for (sums, row) in sums.iter_mut().zip(&fetched).filter(|_| alone != active) {
                    for lane in 0..LANES {
                        let term = weights[lane] * f64::from(f32::from_bits(row[lane]));
                        sums[lane] += if weights[lane] == 0.0 { -0.0 } else { term };
                    }
                }
                Ok(())
            },
        )?;
        if blended != 0 && codec.is_integer() {
            let what = "a linear filter of integers, which hardware leaves undefined";
            return Err(ErrorKind::UnknownInstruction(what.into()));
        }
        for (index, row) in channels.iter_mut().enumerate().filter(|_| blended != 0) {
            let blend = |sums: &[f64; LANES]| Row(sums.map(|sum| (sum as f32).to_bits()));
            row.merge(&sums.get(index).map_or(fetched[index], blend), blended, u32::MAX);
        }
        self.deliver_texels(route, |component| codec.select(&channels, component));
        Ok(())
    }

    fn gather(
        &mut self,
        route: Route,
        lookup: &Lookup,
        point: &[Row; 3],
        details: &Row,
        component: usize,
    ) -> Result {
        let border = route.codec.border(lookup.sampler.border);
        let (mut gathered, mut fetched) = (Texels::default(), Texels::default());
        for (row, places) in gathered.iter_mut().zip(&lookup.gather(route.active, point, details)) {
            self.fetch_texels(route, places, border, &mut fetched)?;
            *row = route.codec.select(&fetched, component);
        }
        self.deliver_texels(route, |nth| gathered[nth]);
        Ok(())
    }
}

/// The sizes in the order of the image's coordinates, and then its levels.
fn query(surface: &Surface, level: u32) -> [u32; 4] {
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
