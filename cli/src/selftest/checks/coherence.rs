//! Whether the fences that the runtime sends are enough (M8, M9, M11).
//!
//! Each check has a cache take some words, changes them by another path, and reads them again.

use super::Figure;
use crate::selftest::rig::{Trial, Words, applies_if, compare, hash, noise, relayed};
use anyhow::{Result, ensure};
use rt_core::Shape;
use std::sync::atomic::{AtomicU64, Ordering::*};

/// Only agent-scope fences lie between the kernels, whose blocks are on different XCCs and units.
pub fn kernel_order(trial: &Trial) -> Result<Figure> {
    let (rig, rounds) = (trial.rig()?, trial.scaled(200, 3));
    let words = noise(0, 256 * rig.blocks as usize);
    let (host, count) = (rig.pinned(&words)?, words.len());
    let (first, second) = (rig.device.alloc::<u32>(count)?, rig.device.alloc::<u32>(count)?);
    // SAFETY: every buffer has that many words.
    unsafe {
        rig.relay(first.address(), host.address(), count)?;
        for _ in 0..rounds {
            rig.relay(second.address(), first.address(), count)?;
            rig.relay(first.address(), second.address(), count)?;
        }
    }
    compare("the last kernel's words", &rig.read(&first)?, &relayed(&words, 1 + 2 * rounds))?;
    Ok(None)
}

/// gfx950 and gfx12 keep even coherent host memory in L2.
pub fn host_memory(trial: &Trial) -> Result<Figure> {
    const WORDS: usize = 2048;
    let rig = trial.rig()?;
    let (mut from, to) = (rig.pinned(&[0; WORDS])?, rig.pinned(&[0; WORDS])?);
    for round in 0..trial.scaled(500, 3) {
        from.copy_from_slice(&noise(round, WORDS));
        // SAFETY: both buffers have that many words.
        unsafe { rig.relay(to.address(), from.address(), WORDS) }?;
        rig.stream.synchronize()?;
        compare(&format!("round {round}"), &to, &relayed(&from, 1))?;
    }
    Ok(None)
}

/// This is how `printf` and device `malloc` reach the host (H3).
pub fn live_memory(trial: &Trial) -> Result<Figure> {
    let (rig, rounds) = (trial.rig()?, trial.scaled(200, 8u32));
    let letters = Words::new(&rig, 4)?;
    let [number, text, their_number, their_text] = [0, 1, 2, 3].map(|index| letters.at(index));
    let arguments = (letters.address(), rounds, rig.ticks(rig.patience));
    // SAFETY: the kernel touches two letters of two words each.
    unsafe { rig.launch("echo", Shape::new(1, 1), arguments) }?;
    for round in 1..=rounds {
        text.store(hash(round), Relaxed);
        number.store(round, Release);
        rig.await_that("a running kernel's answer", || their_number.load(Acquire) == round)?;
        compare("the answer's text", &[their_text.load(Relaxed)], &[hash(round).wrapping_add(1)])?;
    }
    Ok(None)
}

pub fn atomics(trial: &Trial) -> Result<Figure> {
    let (rig, times) = (trial.rig()?, trial.scaled(20_000, 2000u32));
    applies_if(rig.device.properties()?.host_atomics, "the link to the host has no atomics")?;
    let (words, gate) = (Words::new(&rig, 1)?, rig.gate()?);
    let narrow = words.at(0);
    // SAFETY: it is the second double word of the same line.
    let wide = unsafe { AtomicU64::from_ptr(narrow.as_ptr().cast::<u64>().add(1)) };
    let arguments = (gate.address(), gate.ticks, words.address(), times);
    // SAFETY: the kernel touches the gate and those two.
    unsafe { rig.launch("contend", Shape::new(1, 1), arguments) }?;
    let done = rig.stream.record()?;
    rig.await_beat(&gate)?;
    gate.open()?;

    let mut expected = u64::from(times);
    while !done.is_complete()? {
        for _ in 0..64 {
            narrow.fetch_add(1, Relaxed);
            wide.fetch_add(1, Relaxed);
        }
        expected += 64;
    }
    let lost = [
        (expected as u32).wrapping_sub(narrow.load(Relaxed)).into(),
        expected.wrapping_sub(wide.load(Relaxed)),
    ];
    ensure!(lost == [0, 0], "of {expected} additions of 32 and of 64 bits, {lost:?} were lost");
    Ok(None)
}
