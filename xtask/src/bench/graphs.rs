//! The host's cost of instantiating and replaying graphs, in instructions, beside AMD's.

use super::count::{SIMULATED_GPU, count, our_library, simulate};
use super::report::Report;
use anyhow::Result;
use std::collections::HashMap;
use std::process::Command;
use toolchain::{Hip, HipSource};

/// The most instructions that a replay on AQL may cost for each node.
const NODE_LIMIT: u64 = 25;
/// How far apart two costs may be, in percent, and still count as the same.
const TOLERANCE: u64 = 10;

#[derive(Clone, Copy, PartialEq)]
enum Runtime {
    Aql,
    Pm4,
    Amd,
}

use Runtime::*;

/// Each argument of graphs.hip, its title, and who runs it. A replay that outgrows the AQL ring waits
/// for the GPU, so its count would be one of time.
const OPERATIONS: [(&str, &str, &[Runtime]); 9] = [
    ("replay-10", "Replay 10 kernels", &[Aql, Pm4, Amd]),
    ("replay-1000", "Replay 1,000", &[Aql, Pm4, Amd]),
    ("replay-4000", "Replay 4,000", &[Aql, Pm4, Amd]),
    ("replay-10000", "Replay 10,000", &[Pm4, Amd]),
    ("update-10", "Update one of 10, and replay", &[Aql, Pm4, Amd]),
    ("update-1000", "Update one of 1,000, and replay", &[Aql, Pm4, Amd]),
    ("instantiate-1000", "Instantiate 1,000", &[Aql, Pm4, Amd]),
    ("instantiate-10000", "Instantiate 10,000", &[Aql, Pm4, Amd]),
    ("instantiate-100000", "Instantiate 100,000", &[Aql, Pm4]),
];

/// The one operation that takes too long for a quick check.
const LARGEST: &str = "instantiate-100000";

type Costs = HashMap<String, u64>;

pub fn run(report: &mut Report) -> Result<()> {
    let in_full = report.in_full;
    let (aql, pm4) = (measure(Aql, in_full)?, measure(Pm4, in_full)?);
    let amds = if in_full { measure(Amd, in_full)? } else { Costs::new() };

    println!("\n| Operation | AQL | PM4 | AMD's HIP 7 |\n|---|--:|--:|--:|");
    for (name, title, _) in OPERATIONS {
        let cell = |costs: &Costs| costs.get(name).map_or(String::new(), u64::to_string);
        println!("| {title} | {} | {} | {} |", cell(&aql), cell(&pm4), cell(&amds));
    }

    let is_within = |cost: u64, of: u64| 100 * cost <= (100 + TOLERANCE) * of;
    report.require(
        aql["replay-1000"] <= 1000 * NODE_LIMIT && aql["replay-4000"] <= 4000 * NODE_LIMIT,
        format!("a replay on AQL costs over {NODE_LIMIT} instructions a node"),
    );
    report.require(
        is_within(pm4["replay-10000"], pm4["replay-10"])
            && is_within(pm4["update-1000"], pm4["update-10"]),
        "the cost of a replay on PM4 grows with the graph",
    );
    for costs in [aql, pm4] {
        report.require(
            is_within(costs["instantiate-10000"], 10 * costs["instantiate-1000"])
                && costs
                    .get(LARGEST)
                    .is_none_or(|&cost| is_within(cost, 100 * costs["instantiate-1000"])),
            "the cost of instantiation grows faster than the graph",
        );
    }
    Ok(())
}

fn measure(runtime: Runtime, in_full: bool) -> Result<Costs> {
    let (label, libraries) = match runtime {
        Aql => ("aql", our_library()),
        Pm4 => ("pm4", our_library()),
        Amd => ("amd", Hip::V7.amd_runtime()?),
    };
    let program = HipSource::new("xtask/src/bench/graphs.hip").hip(Hip::V7).program()?;
    let command = |operations: &[&str]| -> Command {
        let mut command = libraries.command(&program);
        command.args(operations).env("BELLPULL_GRAPH", label);
        command
    };
    if runtime == Amd {
        // Its first run compiles its own kernels into a cache, which under valgrind takes minutes.
        simulate(SIMULATED_GPU, &command(&["replay-10"]))?;
    }
    let chosen = OPERATIONS.iter().filter(|(.., runtimes)| runtimes.contains(&runtime));
    let names =
        Vec::from_iter(chosen.map(|&(name, ..)| name).filter(|&name| in_full || name != LARGEST));
    count(&format!("graphs-{label}"), SIMULATED_GPU, &command(&names))
}
