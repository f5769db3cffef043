//! The host's cost of HIP calls, in the calling thread's instructions, beside AMD's.

use crate::dist;
use anyhow::{Context, Result, ensure};
use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::process::Command;
use toolchain::{Hip, HipSource, Libraries, time_limited, workspace, wrapped};

/// The most instructions that a steady launch may cost.
const LAUNCH_LIMIT: u64 = 500;

/// Each operation of calls.hip, its title, and whether the limit applies to it.
const OPERATIONS: [(&str, &str, bool); 10] = [
    ("module-launch", "`hipModuleLaunchKernel`, four arguments", true),
    ("chevron-launch", "`<<<>>>`, four arguments", true),
    ("null-stream-launch", "`<<<>>>` on the null stream", true),
    ("record", "`hipEventRecord`", false),
    ("launch-record-wait", "launch, record, wait from another stream", false),
    ("malloc-free", "`hipMalloc` and `hipFree`, 4 KiB", false),
    ("copy", "`hipMemcpyAsync`, 4 KiB, pinned to device", false),
    ("stream", "create and destroy a stream", false),
    ("module", "load a module, get a function, unload", false),
    ("pointer", "`hipPointerGetAttributes`, 10,000 live", false),
];

pub fn run(with_amd: bool) -> Result<()> {
    let ours = measure("ours", &Libraries::native(dist::path("lib")))?;
    let amds = with_amd.then(|| measure("amd", &Hip::V7.amd_runtime()?)).transpose()?;

    println!("| Operation | bellpull | AMD's HIP 7 | Ratio |\n|---|--:|--:|--:|");
    let mut over = Vec::new();
    for (name, title, limited) in OPERATIONS {
        let cost = ours[name];
        let peer = amds.as_ref().map_or("|".into(), |amds| {
            format!("{} | 1/{:.1}", amds[name], amds[name] as f64 / cost as f64)
        });
        println!("| {title} | {cost} | {peer} |");
        over.extend((limited && cost > LAUNCH_LIMIT).then_some(title));
    }
    ensure!(over.is_empty(), "over {LAUNCH_LIMIT} instructions: {}", over.join("; "));
    Ok(())
}

/// The mean instructions of each operation. The profiles stay in target/bench/`label`.
fn measure(label: &str, libraries: &Libraries) -> Result<HashMap<String, u64>> {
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

    let source = HipSource::new("xtask/src/bench/calls.hip").hip(Hip::V7);
    let mut program = libraries.command(&source.program()?);
    program.arg(source.bundle()?);
    // AMD's first run compiles its own kernels into a cache, which under valgrind takes minutes.
    simulate(&program)?;
    simulate(&wrapped(callgrind, &program))?;

    let mut costs = HashMap::new();
    for (number, (name, ..)) in (1..).zip(OPERATIONS) {
        let profile = profiles.join(format!("{name}.out"));
        fs::rename(profiles.join(format!("callgrind.out.{number}")), &profile)?;
        let cost = mean_cost(name, &fs::read_to_string(&profile)?);
        costs.insert(name.into(), cost.with_context(|| format!("no count in {profile:?}"))?);
    }
    Ok(costs)
}

fn simulate(program: &Command) -> Result<()> {
    let mut sim = Command::new(dist::path("bin/bellpull"));
    sim.args(["sim", "--no-exec", "--"]);
    // The exit status would judge the runtime's conduct, which is the tests' business.
    let output = time_limited(900, &wrapped(sim, program)).output()?;
    ensure!(output.stdout == b"done\n", "{program:?}\n{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

fn mean_cost(name: &str, profile: &str) -> Option<u64> {
    let field = |key| profile.lines().find_map(|line| line.strip_prefix(key));
    let repeats = field("desc: Trigger: Client Request: ")?.strip_suffix(name)?;
    let total: u64 = field("totals: ")?.parse().ok().filter(|&total| total > 0)?;
    Some(total.div_ceil(repeats.trim().parse().ok()?))
}
