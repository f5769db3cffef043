//! How the host's cost of memory calls grows with the number of live allocations.

use super::count::{count, simulate};
use super::report::Report;
use crate::dist;
use anyhow::Result;
use toolchain::{Hip, HipSource, Libraries};

/// It has room for a million of the largest, and spares valgrind a CPU mapping for each slab.
const GPU: &str = "gfx1100,small-bar,vram=40G";
/// Each kind of memory.hip, and its title. `--check` takes the first.
const KINDS: [(&str, &str); 4] = [
    ("4k", "`hipMalloc`, 4 KiB"),
    ("256", "`hipMalloc`, 256 bytes"),
    ("33k", "`hipMalloc`, 33 KiB"),
    ("pooled", "`hipMallocAsync`, 4 KiB"),
];
const LIVE: [u32; 2] = [1000, 1_000_000];
/// How much dearer a call may be among the many than among the few.
const GROWTH_LIMIT: u64 = 2;

pub fn run(report: &mut Report) -> Result<()> {
    let program = HipSource::new("xtask/src/bench/memory.hip").hip(Hip::V7).program()?;
    let command = |libraries: &Libraries, argument| {
        let mut command = libraries.command(&program);
        command.arg(argument);
        command
    };
    let ours = Libraries::native(dist::path("lib"));

    println!("\n| Memory | Call | 1,000 live | 1,000,000 live | Growth |\n|---|---|--:|--:|--:|");
    for (kind, title) in &KINDS[..if report.in_full { KINDS.len() } else { 1 }] {
        let costs = count(&format!("memory-{kind}"), GPU, &command(&ours, kind))?;
        for call in ["allocate", "find", "free"] {
            let [few, many] = LIVE.map(|live| costs[&format!("{call}-{kind}-{live}")]);
            println!("| {title} | {call} | {few} | {many} | {:.2} |", many as f64 / few as f64);
            let complaint = format!("{title}: {call} grows from {few} to {many} instructions");
            report.require(many <= GROWTH_LIMIT * few, complaint);
        }
    }

    let reserved = |libraries| {
        Ok::<u64, anyhow::Error>(simulate(GPU, &command(libraries, &"pools"))?.trim().parse()?)
    };
    let by_ours = reserved(&ours)?;
    println!("\n1,000 idle pools reserve {by_ours} bytes of addresses.");
    if report.in_full {
        println!("With AMD's HIP 7, {} bytes.", reserved(&Hip::V7.amd_runtime()?)?);
    }
    report.require(by_ours == 0, "idle pools reserve addresses");
    Ok(())
}
