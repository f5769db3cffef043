//! Queues, and the firmware that takes packets from them.

use super::Figure;
use crate::selftest::rig::{Trial, compare, hash, noise, relayed};
use anyhow::{Context, Result, ensure};
use rt_core::raw::{Acquire, Aql, Launch, Queue, Release, Signal};
use rt_core::{Priority, Shape, StreamOptions};
use std::{thread, time::Duration, time::Instant};

/// Q9, Q11, Q15. Without PCIe atomics it shows how firmware signals then (M11).
pub fn signal(trial: &Trial) -> Result<Figure> {
    let device = trial.device()?;
    let done = Signal::new(&device)?;
    let mut queue = Queue::<Aql>::new(&device)?;
    queue.push(Release(&done))?;
    ensure!(!done.is_done(), "the signal was complete before its packet was sent");
    // SAFETY: the signal outlives the queue.
    unsafe { queue.publish() }?;
    queue.wait(&done)?;
    Ok(None)
}

/// Q12, Q13. The ring holds 4,096 packets.
pub fn ring(trial: &Trial) -> Result<Figure> {
    let (rig, launches) = (trial.rig()?, trial.scaled(100_000, 4200));
    let (mix, state) = (rig.module.kernel("mix")?, rig.zeros(1)?);
    let (start, mut expected) = (Instant::now(), 0u32);
    for value in (0..launches).map(hash) {
        // SAFETY: the kernel touches one word.
        unsafe { rig.stream.launch(&mix, Shape::new(1, 1), (&state, value)) }?;
        expected = expected.wrapping_mul(31).wrapping_add(value);
    }
    compare("the sum of all launches", &rig.read(&state)?, &[expected])?;
    Ok(Some(format!("{:.1?} a kernel", start.elapsed() / launches)))
}

/// Q3. Where the GPU has fewer slots than this, the queues must take turns.
pub fn many(trial: &Trial) -> Result<Figure> {
    const QUEUES: usize = 10;
    let rig = trial.rig()?;
    let (mix, states) = (rig.module.kernel("mix")?, rig.pinned(&[0; 32 * QUEUES])?);
    let mut lanes = Vec::new();
    for index in 0..QUEUES as u64 {
        let launch = Launch::new(&mix, Shape::new(1, 1), (states.address() + 128 * index, 1u32))?;
        lanes.push((Queue::<Aql>::new(&rig.device)?, launch, Signal::new(&rig.device)?));
    }
    // The pause lets the scheduler take idle queues off the GPU, and the GPU power down.
    for (pause, expected) in [(0, 1), (trial.scaled(300, 1), 32)] {
        thread::sleep(Duration::from_millis(pause));
        for (queue, launch, done) in &mut lanes {
            done.rearm();
            // SAFETY: each queue is dropped before its launch and signal, and has a word of its own.
            unsafe { queue.push(Acquire)?.push(&*launch)?.push(Release(done))?.publish() }?;
        }
        lanes.iter().try_for_each(|(queue, _, done)| queue.wait(done))?;
        let found = Vec::from_iter(states.iter().copied().step_by(32));
        compare("the queues' results", &found, &[expected; QUEUES])?;
    }
    Ok(None)
}

/// Q2, Q14. One stream is held by a kernel, a second waits for it, and a third must pass both.
pub fn streams(trial: &Trial) -> Result<Figure> {
    use Priority::*;
    const WORDS: usize = 1024;
    let rig = trial.rig()?;
    let stream =
        |priority| rig.on(rig.device.stream_with(StreamOptions { priority, ..Default::default() }));
    for (round, priorities) in (0..).zip([[Normal; 3], [High, High, Low], [Low, Low, High]]) {
        let ([held, follower, free], words) = (priorities.map(stream), noise(round, WORDS));
        let (source, middle) = (rig.pinned(&words)?, rig.device.alloc::<u32>(WORDS)?);
        let (followed, passed) = (rig.pinned(&[0; WORDS])?, rig.pinned(&[0; WORDS])?);
        let gate = held.hold()?;
        // SAFETY: every buffer has that many words.
        unsafe {
            held.relay(middle.address(), source.address(), WORDS)?;
            follower.stream.wait(&held.stream.record()?)?;
            follower.relay(followed.address(), middle.address(), WORDS)?;
            free.relay(passed.address(), source.address(), WORDS)?;
        }
        free.stream.synchronize()?;
        let has_waited = !follower.stream.is_idle()?;
        gate.open()
            .with_context(|| format!("of {priorities:?}, the last did not pass the first"))?;
        ensure!(has_waited, "a stream did not wait for an event");
        follower.stream.synchronize()?;
        compare("the stream that passed", &passed, &relayed(&words, 1))?;
        compare("the stream that waited", &followed, &relayed(&words, 2))?;
    }
    Ok(None)
}
