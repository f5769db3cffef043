//! Loading and launching kernels, and what each wave is given.

use super::Figure;
use crate::selftest::rig::{KERNELS, Trial, applies_if, compare, hash};
use anyhow::{Context, Result};
use rt_core::Shape;
use std::time::{Duration, Instant};

/// C2 to C5, and M10 for the code.
pub fn store(trial: &Trial) -> Result<Figure> {
    let rig = trial.rig()?;
    let (out, mut quickest) = (rig.pinned(&[0])?, Duration::MAX);
    for value in (0..trial.scaled(200, 4)).map(hash) {
        let start = Instant::now();
        // SAFETY: the kernel writes one word.
        unsafe { rig.launch("store", Shape::new(1, 1), (&out, value)) }?;
        rig.stream.synchronize()?;
        quickest = quickest.min(start.elapsed());
        compare("what the kernel stored", &out, &[value])?;
    }
    Ok(Some(format!("{quickest:.1?} from launch to result")))
}

/// The number of blocks is no multiple of eight, so XCCs get unequal shares.
pub fn grid(trial: &Trial) -> Result<Figure> {
    let rig = trial.rig()?;
    let layers = (rig.blocks / 6) | 1;
    let expected = Vec::from_iter((0..6 * layers * 64).map(hash));
    let words = rig.pinned(&vec![0; expected.len()])?;
    // SAFETY: there is a word for each work-item.
    unsafe { rig.launch("visit", Shape::new([2, 3, layers], [8, 4, 2]), (&words,)) }?;
    rig.stream.synchronize()?;
    compare("the work-items' marks", &words, &expected).map(|()| None)
}

pub fn shared_memory(trial: &Trial) -> Result<Figure> {
    let rig = trial.rig()?;
    let (blocks, bytes) =
        (trial.scaled(rig.blocks, 2), rig.device.properties()?.shared_memory_bytes);
    let sums = rig.pinned(&vec![0; 256 * blocks as usize])?;
    let shape = Shape::new(blocks, 256).with_shared_memory(bytes);
    // SAFETY: there is a word for each work-item, and the kernel keeps within its LDS.
    unsafe { rig.launch("exchange", shape, (&sums, bytes / 4)) }?;
    rig.stream.synchronize()?;

    let column =
        |item: u32| (255 - item..bytes / 4).step_by(256).map(hash).fold(0, u32::wrapping_add);
    let (columns, rows) = (Vec::from_iter((0..256).map(column)), bytes / 4 / 256);
    let of_block = |block: u32| columns.iter().map(move |sum| sum.wrapping_add(rows * block));
    compare("the sums of LDS", &sums, &Vec::from_iter((0..blocks).flat_map(of_block)))
        .map(|()| None)
}

/// C3, M10. The constant that `answer` stores is an instruction's literal.
pub fn new_code(trial: &Trial) -> Result<Figure> {
    const LITERAL: [u8; 4] = 0x5eed_c0de_u32.to_le_bytes();
    let device = trial.device()?;
    let (stream, out) = (device.stream(), device.alloc_pinned::<u32>(1)?);
    let mut image = rt_core::code::select(KERNELS, device.target())?.into_owned();
    let at = image.windows(4).position(|bytes| bytes == LITERAL).context("no literal")?;
    let (mut last_address, mut reuses) = (None, 0);
    for value in (0..trial.scaled(20, 4)).map(hash) {
        image[at..][..4].copy_from_slice(&value.to_le_bytes());
        // SAFETY: the module has no constructors, and the kernel writes one word.
        let module = unsafe { device.load(&image) }?;
        // SAFETY: as above. Every compute unit is to cache the code.
        unsafe {
            let blocks = trial.scaled(4 * device.node().compute_units(), 1);
            stream.launch(&module.kernel("answer")?, Shape::new(blocks, 1), (&out,))
        }?;
        stream.synchronize()?;
        compare("the new code's constant", &out, &[value])?;
        let address = Some(module.variable("landmark")?.address);
        reuses += usize::from(std::mem::replace(&mut last_address, address) == address);
    }
    applies_if(reuses > 0, "no code was loaded where other code had been").map(|()| None)
}

/// S2 to S7: a queue's first scratch, larger scratch, and scratch for one launch only.
pub fn scratch(trial: &Trial) -> Result<Figure> {
    let rig = trial.rig()?;
    let (usual, threads) = (rig.device.scratch_threshold(), 128 * rig.blocks);
    for (stack, threshold) in [(128, usual), (192, usual), (512, 0), (512, 0), (128, usual)] {
        rig.device.set_stack_limit(stack)?;
        rig.device.set_scratch_threshold(threshold)?;
        let (out, depth) = (rig.pinned(&vec![0; threads as usize])?, stack / 32 - 2);
        // SAFETY: there is a word for each work-item, and a frame for each call.
        unsafe { rig.launch("recurse", Shape::new(rig.blocks, 128), (&out, depth)) }?;
        rig.stream.synchronize()?;
        let unwind = |first: u32| {
            let kept = (0..=depth).rev().map(|level| first.wrapping_add(level));
            kept.fold(0, |below: u32, kept| below.wrapping_mul(3).wrapping_add(kept))
        };
        let expected = Vec::from_iter((0..threads).map(hash).map(unwind));
        compare(&format!("with a stack of {stack} bytes"), &out, &expected)?;
    }
    Ok(None)
}
