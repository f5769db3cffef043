//! The host's cost of HIP calls, in the calling thread's instructions, beside AMD's.

use super::count::{count, simulate};
use crate::dist;
use anyhow::{Result, ensure};
use std::collections::HashMap;
use toolchain::{Hip, HipSource, Libraries};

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

fn measure(label: &str, libraries: &Libraries) -> Result<HashMap<String, u64>> {
    let source = HipSource::new("xtask/src/bench/calls.hip").hip(Hip::V7);
    let mut program = libraries.command(&source.program()?);
    program.arg(source.bundle()?);
    // AMD's first run compiles its own kernels into a cache, which under valgrind takes minutes.
    simulate("gfx1100", &program)?;
    count(label, "gfx1100", &program)
}
