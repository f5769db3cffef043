//! Counting the calling thread's instructions with callgrind, on a simulated GPU that runs nothing.

use crate::dist;
use anyhow::{Context, Result, ensure};
use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::process::Command;
use toolchain::{time_limited, workspace, wrapped};

/// The mean instructions of each operation that `program` dumps as "REPEATS NAME", by name. The
/// profiles stay in target/bench/`label`.
pub fn count(label: &str, gpu: &str, program: &Command) -> Result<HashMap<String, u64>> {
    let profiles = workspace().join("target/bench").join(label);
    if profiles.exists() {
        fs::remove_dir_all(&profiles)?;
    }
    fs::create_dir_all(&profiles)?;

    let mut callgrind = toolchain::valgrind()?;
    callgrind.args(["--tool=callgrind", "--instr-atstart=no", "--collect-atstart=no"]);
    let mut output = OsString::from("--callgrind-out-file=");
    output.push(profiles.join("callgrind.out"));
    callgrind.arg(output);

    simulate(gpu, &wrapped(callgrind, program))?;

    let mut costs = HashMap::new();
    let dumps = (1..).map(|number| profiles.join(format!("callgrind.out.{number}")));
    for dump in dumps.take_while(|dump| dump.exists()) {
        let cost = mean_cost(&fs::read_to_string(&dump)?);
        let (name, cost) = cost.with_context(|| format!("no count in {dump:?}"))?;
        fs::rename(dump, profiles.join(format!("{name}.out")))?;
        costs.insert(name, cost);
    }
    Ok(costs)
}

/// Runs a program that ends by printing "done", and returns what it printed before.
pub fn simulate(gpu: &str, program: &Command) -> Result<String> {
    let mut sim = Command::new(dist::path("bin/bellpull"));
    sim.args(["sim", "--no-exec", "--gpu", gpu, "--"]);
    // The exit status would judge the runtime's conduct, which is the tests' business.
    let output = time_limited(900, &wrapped(sim, program)).output()?;
    let printed = String::from_utf8_lossy(&output.stdout);
    ensure!(
        printed.ends_with("done\n"),
        "{program:?}\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(printed.trim_end_matches("done\n").into())
}

fn mean_cost(profile: &str) -> Option<(String, u64)> {
    let field = |key| profile.lines().find_map(|line| line.strip_prefix(key));
    let (repeats, name) = field("desc: Trigger: Client Request: ")?.split_once(' ')?;
    let total: u64 = field("totals: ")?.parse().ok().filter(|&total| total > 0)?;
    Some((name.into(), total.div_ceil(repeats.parse().ok()?)))
}
