//! Whether waves come back whole from their save area (Q5, Q8, M6).

use super::Figure;
use crate::selftest::rig::{Rig, Trial, applies_if, compare, hash, noise, relayed};
use anyhow::{Result, ensure};
use rt_core::raw::{Acquire, Aql, Launch, Queue, Release, Signal};
use rt_core::{GpuAddress, Shape};
use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use std::time::{Duration, Instant};
use std::{ptr, ptr::NonNull, thread};

const BLOCKS: u32 = 16;
const THREADS: u32 = 128 * BLOCKS;
const ROUNDS: u32 = 4;

/// What the kernel `endure` makes of the values that it has kept.
fn endured() -> Vec<u32> {
    let fold = |item: u32| {
        let registers = (32 * item..32 * (item + 1)).map(hash);
        registers.fold(hash(item ^ 127), |folded, value| folded.wrapping_mul(3).wrapping_add(value))
    };
    (0..THREADS).map(fold).collect()
}

pub fn suspend(trial: &Trial) -> Result<Figure> {
    let rig = trial.rig()?;
    let (out, gate) = (rig.pinned(&[0; THREADS as usize])?, rig.gate()?);
    let arguments = (gate.address(), gate.ticks, &out);
    let launch = Launch::new(&rig.module.kernel("endure")?, Shape::new(BLOCKS, 128), arguments)?;
    let done = Signal::new(&rig.device)?;
    let mut queue = Queue::<Aql>::new(&rig.device)?;
    // SAFETY: there is a word for each work-item, and all that the packets name outlives the queue.
    unsafe { queue.push(Acquire)?.push(&launch)?.push(Release(&done))?.publish() }?;

    let mut slowest = Duration::ZERO;
    for _ in 0..ROUNDS {
        rig.await_beat(&gate)?;
        let start = Instant::now();
        queue.suspend()?;
        slowest = slowest.max(start.elapsed());
        // The last store may still be on the bus.
        let [first, second] = [2, 10].map(|pause| {
            thread::sleep(Duration::from_millis(pause));
            gate.beats()
        });
        ensure!(first == second, "the kernel went on running while its queue was suspended");
        queue.resume()?;
    }
    gate.open()?;
    queue.wait(&done)?;
    compare("the waves' registers and LDS", &out, &endured())?;
    Ok(Some(format!("suspending took at most {slowest:.1?}")))
}

pub fn evict(trial: &Trial) -> Result<Figure> {
    let rig = trial.rig()?;
    let (pages, seen) = (Pages::pin(&rig)?, rig.pinned(&[0; Pages::WORDS])?);
    for round in 0..trial.scaled(ROUNDS, 2) {
        let (out, gate) = (rig.pinned(&[0; THREADS as usize])?, rig.gate()?);
        // SAFETY: there is a word for each work-item.
        unsafe {
            rig.launch("endure", Shape::new(BLOCKS, 128), (gate.address(), gate.ticks, &out))
        }?;
        rig.await_beat(&gate)?;
        let words = noise(round, Pages::WORDS);
        pages.replace(&words)?;
        rig.await_beat(&gate)?;
        gate.open()?;
        rig.stream.synchronize()?;
        compare("the waves' registers and LDS", &out, &endured())?;

        // SAFETY: both ranges have that many words.
        unsafe { rig.relay(seen.address(), pages.on_gpu, Pages::WORDS) }?;
        rig.stream.synchronize()?;
        compare("a kernel's view of the new pages", &seen, &relayed(&words, 1))?;
    }
    Ok(None)
}

/// Ordinary memory that the GPU maps, until the process ends.
pub struct Pages {
    on_host: NonNull<u32>,
    on_gpu: GpuAddress,
}

impl Pages {
    pub const WORDS: usize = 2048;
    const BYTES: usize = 4 * Self::WORDS;

    pub fn pin(rig: &Rig) -> Result<Self> {
        let retries = rig.device.runtime().reaches_pageable_memory();
        applies_if(!retries, "with XNACK on, the driver replaces pages without evicting")?;
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel picks unused addresses, which are never unmapped.
        unsafe {
            let start =
                mm::mmap_anonymous(ptr::null_mut(), Self::BYTES, access, MapFlags::PRIVATE)?;
            let on_host = NonNull::new_unchecked(start.cast::<u32>());
            Ok(Self { on_host, on_gpu: rig.device.pin(on_host.cast(), Self::BYTES, 0)? })
        }
    }

    /// Throws the pages away, for which the driver takes all of the process's queues off the GPU
    /// (linux: svm_range_evict), and fills new ones.
    pub fn replace(&self, words: &[u32]) -> Result<()> {
        // SAFETY: the range is this value's own, and no kernel is reading it.
        unsafe {
            mm::madvise(self.on_host.as_ptr().cast(), Self::BYTES, Advice::LinuxDontNeed)?;
            NonNull::slice_from_raw_parts(self.on_host, Self::WORDS)
                .as_mut()
                .copy_from_slice(words);
        }
        Ok(())
    }
}
