//! The GPU's clock against the host's (K15).
//!
//! The host reads its clock before and after each event, so a busy machine only widens the bounds.

use super::Figure;
use crate::selftest::rig::Trial;
use anyhow::{Result, ensure};
use rt_core::{Host, Linux, Shape, trace::Timeline};
use serde_json::Value;
use std::{sync::mpsc, thread, time::Duration};

pub fn rates(trial: &Trial) -> Result<Figure> {
    const TOLERANCE: f64 = 1.01;
    let rig = trial.rig()?;
    let counter = rig.device.alloc_pinned::<u64>(1)?;
    let read = || -> Result<_> {
        let before = Linux.now();
        // SAFETY: the kernel writes one double word.
        unsafe { rig.launch("read_clock", Shape::new(1, 1), (&counter,)) }?;
        let event = rig.stream.record()?;
        event.synchronize()?;
        Ok((before..Linux.now(), event, counter[0]))
    };
    // The first launch makes a queue.
    read()?;
    let (first, first_event, first_ticks) = read()?;
    thread::sleep(Duration::from_millis(200));
    let (last, last_event, last_ticks) = read()?;

    let [least, most] = [last.start - first.end, last.end - first.start].map(|it| it.as_secs_f64());
    let hertz = rig.ticks(Duration::from_secs(1)) as f64;
    for (reader, seconds) in [
        ("events", last_event.seconds_since(&first_event)?),
        ("kernels", last_ticks.wrapping_sub(first_ticks) as f64 / hertz),
    ] {
        let is_right = (least / TOLERANCE..most * TOLERANCE).contains(&seconds);
        ensure!(is_right, "{reader} count {seconds:.4} s, and the host {least:.4} to {most:.4} s");
    }
    Ok(Some(format!("{} MHz", hertz / 1e6)))
}

pub fn trace(trial: &Trial) -> Result<Figure> {
    let device = trial.device()?;
    let (sender, events) = mpsc::channel();
    let timeline =
        Timeline::attach(device.runtime(), move |it: &str| _ = sender.send(it.to_owned()))?;
    let rig = trial.rig_on(device)?;
    let (out, mut calls) = (rig.pinned(&[0])?, Vec::new());
    let microseconds = || Linux.now().as_secs_f64() * 1e6;
    for _ in 0..trial.scaled(20, 3) {
        let before = microseconds();
        // SAFETY: the kernel writes one word.
        unsafe { rig.launch("store", Shape::new(1, 1), (&out, 0u32)) }?;
        rig.stream.synchronize()?;
        calls.push(before..microseconds());
        // The clocks drift, and are paired again.
        thread::sleep(Duration::from_millis(10));
    }
    timeline.finish();

    let events = events.try_iter().filter_map(|text| serde_json::from_str::<Value>(&text).ok());
    let kernels = events.filter(|event| event["cat"] == "kernel" && event["name"] == "store");
    let starts = Vec::from_iter(kernels.filter_map(|kernel| kernel["ts"].as_f64()));
    ensure!(starts.len() == calls.len(), "it has {} of {} kernels", starts.len(), calls.len());
    let misses = starts.iter().zip(&calls).map(|(at, call)| (call.start - at).max(at - call.end));
    let worst = misses.fold(0.0, f64::max);
    ensure!(worst < trial.scaled(1e3, 1e5), "a kernel is {worst:.0} µs outside its call");
    Ok(Some(format!("at most {worst:.0} µs outside their calls")))
}
