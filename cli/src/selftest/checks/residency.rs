//! How many blocks the GPU runs at once.

use super::Figure;
use crate::selftest::rig::{Rig, Trial, applies_if, compare};
use anyhow::{Result, ensure};
use rt_core::{CuMask, Shape, StreamOptions};

/// A block that takes a compute unit's whole LDS has the unit to itself.
pub fn mask(trial: &Trial) -> Result<Figure> {
    let rig = trial.rig()?;
    let (gpu, xccs) = (rig.device.properties()?, rig.device.node().num_xcc);
    // Units go in pairs, and are dealt to the XCCs in turn.
    let allowed = gpu.compute_units / 2 / (2 * xccs) * (2 * xccs);
    applies_if(allowed > 0, "this GPU has too few compute units to divide")?;
    let cu_mask = Some(CuMask::new(&rig.device, |unit| unit < allowed)?);
    let rig = rig.on(rig.device.stream_with(StreamOptions { cu_mask, ..Default::default() }));

    let (running, seen) = (rig.zeros(1)?, rig.pinned(&vec![0; gpu.compute_units as usize])?);
    let shape = Shape::new(gpu.compute_units, 1).with_shared_memory(gpu.shared_memory_bytes);
    // SAFETY: there is a word for each block.
    unsafe { rig.launch("crowd", shape, (&running, &seen, trial.scaled(500, 64u32))) }?;
    rig.stream.synchronize()?;
    let most = seen.iter().copied().max().unwrap_or(0);
    ensure!((1..=allowed).contains(&most), "{most} units were in use, and the mask has {allowed}");
    Ok(Some(format!("{most} of its {allowed} units were in use at once")))
}

fn cooperative_rig(trial: &Trial) -> Result<Rig> {
    let rig = trial.rig()?;
    applies_if(rig.device.can_cooperate(), "this GPU or its link has no grid barrier")?;
    Ok(rig)
}

/// Q23. LDS limits the first grid, and wave slots the second.
pub fn cooperative(trial: &Trial) -> Result<Figure> {
    let rig = cooperative_rig(trial)?;
    let (gather, mut sizes) = (rig.module.kernel("gather")?, Vec::new());
    // The grid fills the GPU, so a screen stands still for as long as it waits.
    let ticks = rig.ticks(trial.scaled(rig.patience / 8, rig.patience));
    let lds = rig.device.properties()?.shared_memory_bytes;
    for (threads, shared_bytes) in [(64, lds), (256, 0)] {
        let (blocks, words) = (gather.resident_blocks(threads, shared_bytes), rig.zeros(2)?);
        let shape = Shape::new(blocks, threads).with_shared_memory(shared_bytes);
        // SAFETY: the kernel touches two words.
        unsafe { rig.stream.launch_cooperative(&gather, shape, (&words, blocks, ticks)) }?;
        let [started, gave_up] = rig.read(&words)?[..] else { unreachable!() };
        ensure!(started == blocks, "{started} of {blocks} blocks ran");
        ensure!(
            gave_up == 0,
            "{blocks} blocks of {threads} with {shared_bytes} bytes of LDS did not all run at \
             once; is another program using the GPU?"
        );
        sizes.push(blocks.to_string());
    }
    Ok(Some(format!("{} blocks", sizes.join(" and "))))
}

/// Q23. No deadline can end a wait at this barrier.
pub fn barrier(trial: &Trial) -> Result<Figure> {
    let rig = cooperative_rig(trial)?;
    applies_if(rig.module.kernel("meet").is_ok(), "this GPU's grids meet through atomics")?;
    let (blocks, rounds) = (rig.device.properties()?.multiprocessors, trial.scaled(100, 3u32));
    let (arrivals, seen) = (rig.zeros(rounds as usize)?, rig.zeros(blocks as usize)?);
    let (meet, arguments) = (rig.module.kernel("meet")?, (&arrivals, &seen, blocks, rounds));
    // SAFETY: there is a word for each round, and one for each block.
    unsafe { rig.stream.launch_cooperative(&meet, Shape::new(blocks, 1), arguments) }?;
    let expected = vec![blocks * rounds; blocks as usize];
    compare("the arrivals that each block saw", &rig.read(&seen)?, &expected).map(|()| None)
}
