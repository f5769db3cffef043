//! Graphs, and the join between a stream and the PM4 queue that replays them (Q21, Q22).

use super::{Figure, preemption::Pages};
use crate::selftest::rig::{Rig, Trial, applies_if, compare, noise, relay_launch, relayed};
use anyhow::{Context, Result};
use rt_core::graph::{Backend, Graph, Operation};
use rt_core::raw::{Pm4, Queue};
use std::{thread, time::Duration};

pub fn aql(trial: &Trial) -> Result<Figure> {
    replay(&trial.rig()?, Backend::Aql, || Ok(()))
}

pub fn pm4(trial: &Trial) -> Result<Figure> {
    replay(&pm4_rig(trial)?, Backend::Pm4, || Ok(()))
}

pub fn evicted_pm4(trial: &Trial) -> Result<Figure> {
    let rig = pm4_rig(trial)?;
    let pages = Pages::pin(&rig)?;
    replay(&rig, Backend::Pm4, || pages.replace(&noise(0, Pages::WORDS)))
}

/// A graph that can have no PM4 queue would use AQL, and say nothing.
fn pm4_rig(trial: &Trial) -> Result<Rig> {
    let rig = trial.rig()?;
    applies_if(rig.device.node().num_xcc == 1, "only AQL spreads a kernel over several XCCs")?;
    Queue::<Pm4>::new(&rig.device).context("there is no PM4 queue")?;
    Ok(rig)
}

/// Puts replays between kernels of the stream, behind one that runs for as long as `meanwhile`.
fn replay(rig: &Rig, backend: Backend, meanwhile: impl Fn() -> Result<()>) -> Result<Figure> {
    const WORDS: usize = 2048;
    const REPLAYS: usize = 3;
    let (relay, mut host) = (rig.module.kernel("relay")?, rig.pinned(&[0; WORDS])?);
    let buffers = [rig.zeros(WORDS)?, rig.zeros(WORDS)?];
    let [first, second] = buffers.each_ref().map(|buffer| buffer.address());
    let (mut graph, mut last) = (Graph::new(), None);
    for (to, from) in [(second, first), (first, second)] {
        let (shape, arguments) = relay_launch(to, from, WORDS);
        // SAFETY: both buffers have that many words, and outlive the graph.
        let operation = unsafe { Operation::kernel(&relay, shape, arguments) }?;
        last = Some(graph.add(operation, last.as_slice())?);
    }
    let mut graph = graph.compile_for(backend)?;

    for round in 0..3 {
        let words = noise(round, WORDS);
        host.copy_from_slice(&words);
        let gate = rig.hold()?;
        // SAFETY: every buffer has that many words, and the host waits before it looks.
        unsafe {
            rig.relay(first, host.address(), WORDS)?;
            (0..REPLAYS).try_for_each(|_| graph.launch(&rig.stream))?;
            rig.relay(host.address(), first, WORDS)?;
        }
        // Time for a replay that does not wait to run too early.
        thread::sleep(Duration::from_millis(10));
        meanwhile()?;
        gate.open()?;
        rig.stream.synchronize()?;
        compare(&format!("round {round}"), &host, &relayed(&words, 2 + 2 * REPLAYS))?;
    }
    Ok(None)
}
