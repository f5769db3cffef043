//! Each way in which bytes are moved. `docs/copies.md` says which size takes which.

use super::Figure;
use crate::selftest::rig::{Trial, applies_if, compare, noise, relayed};
use anyhow::{Context, Result};
use rt_core::copy::{Extent, Pitched, Transfer};
use rt_core::raw::{Queue, Release, Sdma, Signal};
use std::time::Instant;

/// Our own copy kernels, at odd places, and the CPU's stores to a GPU that takes them (M10).
pub fn small(trial: &Trial) -> Result<Figure> {
    const WORDS: usize = 1024;
    let rig = trial.rig()?;
    let (mut buffer, out) = (rig.device.alloc::<u32>(WORDS)?, rig.pinned(&[0; WORDS])?);
    for round in 0..trial.scaled(500, 3) {
        let words = noise(round, WORDS);
        rig.stream.write(&mut buffer, &words)?;
        // SAFETY: both buffers have that many words.
        unsafe { rig.relay(out.address(), buffer.address(), WORDS) }?;
        rig.stream.synchronize()?;
        compare("a kernel's view of an upload", &out, &relayed(&words, 1))?;
    }

    let mut model = Vec::from_iter(noise(0, 4 * WORDS).iter().map(|word| (word >> 24) as u8));
    let buffer = rig.stream.upload(&model)?;
    for (to, from, bytes) in [(0, 2048, 2048), (2049, 3, 1021), (7, 3001, 13), (4095, 18, 1)] {
        let at = |offset: usize| buffer.address() + offset as u64;
        // SAFETY: the ranges lie in the buffer, and apart.
        unsafe {
            rig.stream.transfer(&Transfer::copy(at(to), at(from), bytes))?;
            rig.stream.transfer(&Transfer::fill(at(from), bytes as u8, bytes))?;
        }
        model.copy_within(from..from + bytes, to);
        model[from..from + bytes].fill(bytes as u8);
        compare(
            &format!("a copy and fill of {bytes} bytes"),
            &rig.stream.download(&buffer)?,
            &model,
        )?;
    }
    Ok(None)
}

/// Q17 to Q19. The range is longer than one packet may be.
pub fn engine(trial: &Trial) -> Result<Figure> {
    let rig = trial.rig()?;
    // A stream that can have no SDMA queue would use a kernel, and say nothing.
    let done = Signal::new(&rig.device)?;
    let mut queue = Queue::<Sdma>::new(&rig.device).context("there is no SDMA queue")?;
    // SAFETY: the signal outlives the queue.
    unsafe { queue.push(Release(&done))?.publish() }?;
    queue.wait(&done)?;
    drop(queue);

    let words = noise(0, 4099).repeat(trial.scaled(2048, 257));
    let (from, mut back) = (rig.pinned(&words)?, rig.device.alloc_pinned(words.len())?);
    let (mut buffer, mut seconds) = (rig.device.alloc::<u32>(words.len())?, f64::MAX);
    for _ in 0..trial.scaled(3, 1) {
        let start = Instant::now();
        rig.stream.write(&mut buffer, &from)?;
        rig.stream.synchronize()?;
        seconds = seconds.min(start.elapsed().as_secs_f64());
    }
    // A fault in both directions could undo itself.
    compare("a range on the GPU", &rig.read(&buffer)?, &words)?;
    rig.stream.read(&buffer, &mut back)?;
    compare("a range back on the host", &back, &words)?;

    let (width, rows, pitches) = (100, 90, [128, 111]);
    let [to, source] = [(buffer.address(), pitches[0]), (from.address(), pitches[1])]
        .map(|(address, pitch)| Pitched::rows(address, 4 * pitch));
    // SAFETY: both rectangles lie in their buffers.
    unsafe {
        rig.stream.transfer(&Transfer::copy_box(to, source, Extent::new(4 * width, rows, 1))?)
    }?;
    let mut expected = words.clone();
    for row in 0..rows {
        expected[row * pitches[0]..][..width].copy_from_slice(&words[row * pitches[1]..][..width]);
    }
    rig.stream.read(&buffer, &mut back)?;
    compare("a rectangle", &back, &expected)?;
    Ok(Some(format!("{:.1} GB/s to the GPU", size_of_val(&*words) as f64 / seconds / 1e9)))
}

/// Q18, M8. SDMA works behind the caches, which hold both buffers from the round before.
pub fn caches(trial: &Trial) -> Result<Figure> {
    const WORDS: usize = 8192;
    let rig = trial.rig()?;
    let (mut host, back) = (rig.pinned(&[0; WORDS])?, rig.pinned(&[0; WORDS])?);
    let (first, second) = (rig.device.alloc::<u32>(WORDS)?, rig.device.alloc::<u32>(WORDS)?);
    for round in 0..trial.scaled(300, 3) {
        host.copy_from_slice(&noise(round, WORDS));
        // SAFETY: every buffer has that many words, and the host waits before it looks.
        unsafe {
            rig.stream.transfer(&Transfer::copy(first.address(), host.address(), 4 * WORDS))?;
            rig.relay(second.address(), first.address(), WORDS)?;
            rig.stream.transfer(&Transfer::copy(back.address(), second.address(), 4 * WORDS))?;
        }
        rig.stream.synchronize()?;
        compare(&format!("round {round}"), &back, &relayed(&host, 1))?;
    }
    Ok(None)
}

/// M5, M8.
pub fn peers(trial: &Trial) -> Result<Figure> {
    let device = trial.device()?;
    let count = device.runtime().devices().len();
    applies_if(count > 1, "there is no other GPU")?;
    let peer = device.runtime().device((device.index() + 1) % count)?;
    let (rig, other) = (trial.rig_on(device)?, peer.stream());
    for count in [1000, 300_000] {
        let words = noise(count as u32, count);
        let (ours, mut theirs) = (rig.stream.upload(&words)?, peer.alloc::<u32>(count)?);
        rig.stream.copy(&mut theirs, &ours)?;
        rig.stream.synchronize()?;
        compare(&format!("a copy to GPU {}", peer.index()), &other.download(&theirs)?, &words)?;
    }
    let Some(link) = rig.device.link_to(&peer) else {
        return Ok(Some("through the host, since they have no link".into()));
    };

    const WORDS: usize = 1024;
    rig.device.enable_peer_access(&peer)?;
    let (mut theirs, out) = (peer.alloc::<u32>(WORDS)?, rig.pinned(&[0; WORDS])?);
    for round in 0..trial.scaled(100, 3) {
        let words = noise(round, WORDS);
        other.write(&mut theirs, &words)?;
        rig.stream.wait(&other.record()?)?;
        // SAFETY: both buffers have that many words, and this GPU has access to the peer's.
        unsafe { rig.relay(out.address(), theirs.address(), WORDS) }?;
        rig.stream.synchronize()?;
        compare(&format!("a kernel's view of GPU {}", peer.index()), &out, &relayed(&words, 1))?;
    }
    Ok(Some(if link.xgmi { "over xGMI" } else { "over PCIe" }.into()))
}
