//! Where the texture unit finds what copies put in an array, and how it blends.

use super::Figure;
use crate::selftest::rig::{Rig, Trial, applies_if, compare};
use anyhow::{Result, ensure};
use rt_core::Shape;
use rt_core::texture::{Extent, Filter, Sampling, Source, Texel};

/// x, y, a slice and a level.
type Point = [f32; 4];

/// Rows of more than 256 bytes, and sizes that do not halve evenly.
const EXTENTS: [Extent; 4] = [
    Extent::D2 { width: 70, height: 5 },
    Extent::D3 { width: 9, height: 3, depth: 6 },
    Extent::Layered2D { width: 9, height: 5, layers: 3 },
    Extent::Cubemap { side: 5 },
];
const LEVELS: u32 = 3;

pub fn sample(trial: &Trial) -> Result<Figure> {
    let rig = trial.rig()?;
    applies_if(rig.module.kernel("sample").is_ok(), "this GPU has no texture unit")?;
    let chooses_levels = rig.device.target().processor.name() != "gfx90a";
    let nearest = Sampling { normalized_coordinates: true, ..Sampling::default() };
    for extent in EXTENTS {
        let array = rig.device.mipmapped_array(f32::FORMAT, extent, LEVELS)?;
        for level in 0..LEVELS {
            let part = array.level(level)?;
            rig.stream.write_array(&part, &values(part.extent(), level))?;
        }
        for level in 0..LEVELS {
            let part = array.level(level)?;
            let found = match chooses_levels {
                true => read(&rig, &array, &nearest, &centres(part.extent(), level))?,
                false => read(&rig, &part, &nearest, &centres(part.extent(), 0))?,
            };
            compare(
                &format!("level {level} of {extent:?}"),
                &found,
                &values(part.extent(), level),
            )?;
        }
    }
    blend(&rig)
}

/// A weight has eight bits, so a blend from 0 to 256 may be off by one.
fn blend(rig: &Rig) -> Result<Figure> {
    let row = rig.device.array(f32::FORMAT, Extent::D1 { width: 2 })?;
    rig.stream.write_array(&row, &[0f32, 256.0])?;
    let weights = Vec::from_iter((0..=100).map(|step| step as f32 / 100.0));
    let points = Vec::from_iter(weights.iter().map(|weight| [0.5 + weight, 0.0, 0.0, 0.0]));
    let found =
        read(rig, &row, &Sampling { filter: Filter::Linear, ..Sampling::default() }, &points)?;
    let errors = found.iter().zip(weights).map(|(found, weight)| (found - 256.0 * weight).abs());
    let worst = errors.max_by(f32::total_cmp).unwrap_or(f32::NAN);
    ensure!(worst <= 1.001, "the linear filter's weight is off by {worst} in 256");
    Ok(Some(format!("the filter's weights are within {worst:.2} in 256")))
}

/// The first channel at each point.
fn read(rig: &Rig, from: impl Into<Source>, how: &Sampling, points: &[Point]) -> Result<Vec<f32>> {
    let texture = rig.device.texture(from.into(), how)?;
    let mut buffer = rig.device.alloc_pinned::<Point>(points.len())?;
    buffer.copy_from_slice(points);
    // SAFETY: there is a point for each work-item.
    unsafe { rig.launch("sample", Shape::new(1, points.len() as u32), (&texture, &buffer)) }?;
    rig.stream.synchronize()?;
    Ok(buffer.iter().map(|channels| channels[0]).collect())
}

fn values(extent: Extent, level: u32) -> Vec<f32> {
    (1000 * level + 1..).take(extent.sizes().iter().product()).map(|value| value as f32).collect()
}

/// The middle of each element, in the order of memory.
fn centres(extent: Extent, level: u32) -> Vec<Point> {
    let [width, height, slices] = extent.sizes();
    let middle = |at: usize, size: usize| ((at % size) as f32 + 0.5) / size as f32;
    let slice = |z| if matches!(extent, Extent::D3 { .. }) { middle(z, slices) } else { z as f32 };
    let centre =
        |i| [middle(i, width), middle(i / width, height), slice(i / width / height), level as f32];
    (0..width * height * slices).map(centre).collect()
}
