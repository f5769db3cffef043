//! What operations send to the driver and the GPU, from the simulator's record.

use super::count::{finish, fresh_folder, printed_row, simulator};
use anyhow::{Context, Result};
use serde_json::Value;
use std::collections::HashMap;
use std::fs;
use std::process::Command;
use toolchain::wrapped;

/// The ioctl that measure.h leaves as a mark.
const MARK: &str = "AMDKFD_IOC_GET_VERSION";
/// AQL's number for it.
const SYSTEM_SCOPE: u64 = 2;
/// The PM4 and SDMA packets that signal, and those that write back or invalidate L2.
const SIGNALS: [&str; 3] = ["RELEASE_MEM", "FENCE", "ATOMIC"];
const FENCES: [&str; 2] = ["RELEASE_MEM", "GCR"];

/// Signals are those of completion, and fences those of system scope.
pub const KINDS: [&str; 4] = ["ioctls", "packets", "signals", "fences"];

/// How many of each kind.
pub type Traffic = [f64; KINDS.len()];

/// The mean traffic of each operation of a program that uses measure.h.
pub fn measure(label: &str, gpu: &str, program: &Command) -> Result<HashMap<String, Traffic>> {
    let path = fresh_folder(&format!("{label}-traffic"))?.join("record.jsonl");
    let mut sim = simulator(gpu);
    sim.arg("--record").arg(&path).env("BENCH_MEASURE", "traffic");
    let printed = finish(&wrapped(sim, program))?;
    let mut stretches = between_marks(&fs::read_to_string(&path)?)?;
    fs::remove_file(path)?;

    // Each operation ends with a mark, and has two stretches before that: empty batches, and its own.
    let operation = |line: &str| {
        let (name, repeats, _) = printed_row(line)?;
        let (_, own, empty) = (stretches.pop()?, stretches.pop()?, stretches.pop()?);
        Some((name, std::array::from_fn(|kind| (own[kind] - empty[kind]).max(0.0) / repeats)))
    };
    printed.lines().rev().map(operation).collect::<Option<_>>().context("the record lacks a mark")
}

fn between_marks(record: &str) -> Result<Vec<Traffic>> {
    let (mut stretches, mut sum) = (Vec::new(), Traffic::default());
    for line in record.lines() {
        let record: Value = serde_json::from_str(line)?;
        if record["name"] == MARK {
            stretches.push(std::mem::take(&mut sum));
        } else {
            sum.iter_mut().zip(traffic_of(&record)).for_each(|(sum, more)| *sum += f64::from(more));
        }
    }
    stretches.push(sum);
    Ok(stretches)
}

fn traffic_of(record: &Value) -> [u8; 4] {
    let name = record["name"].as_str().unwrap_or_default();
    match record["record"].as_str() {
        // How often a thread sleeps is a matter of time.
        Some("ioctl") => [(name != "AMDKFD_IOC_WAIT_EVENTS").into(), 0, 0, 0],
        Some("aql") => {
            let is_system = |fence| u8::from(record[fence] == SYSTEM_SCOPE);
            [0, 1, (record["signal"] != 0).into(), is_system("acquire") + is_system("release")]
        }
        Some("pm4" | "sdma") => {
            [0, 1, SIGNALS.contains(&name).into(), FENCES.contains(&name).into()]
        }
        _ => [0; 4],
    }
}
