//! What a process pays from loading the library to the end of its first kernel: see docs/startup.md.

mod growth;
mod system_calls;

use super::calls::Setup;
use super::count::Machine;
use super::report::Report;
use crate::dist;
use anyhow::{Context, Result};
use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use system_calls::SystemCalls;
use toolchain::{Hip, HipSource, Libraries};

const MIB: f64 = (1 << 20) as f64;
/// The libraries take turns, so that a change in the machine's load falls on both.
const RUNS: usize = 21;
const TIME_TARGET: f64 = 20.0;
/// What a C++ program has loaded anyway.
const SYSTEM_LIBRARIES: [&str; 5] = ["ld-linux", "libc.", "libm.", "libgcc_s.", "libstdc++."];

/// What one run says of itself.
struct Run {
    milliseconds: f64,
    resident_bytes: u64,
    threads: u64,
    library_bytes: u64,
}

/// All runs on one library, fastest first.
struct Start {
    runs: Vec<Run>,
    calls: SystemCalls,
}

impl Start {
    fn most(&self, figure: fn(&Run) -> u64) -> f64 {
        self.runs.iter().map(figure).max().unwrap_or_default() as f64
    }

    fn median_milliseconds(&self) -> f64 {
        self.runs[self.runs.len() / 2].milliseconds
    }
}

/// A title, the decimals to show, the most that ours may be, and the figure.
type Row = (&'static str, usize, Option<f64>, fn(&Start) -> f64);

const ROWS: [Row; 7] = [
    ("time, median, ms", 2, None, Start::median_milliseconds),
    ("time, least, ms", 2, None, |start| start.runs[0].milliseconds),
    ("ioctls", 0, Some(60.0), |start| start.calls.ioctls as f64),
    ("all system calls", 0, None, |start| start.calls.all as f64),
    ("resident memory, MiB", 1, Some(8.0), |start| start.most(|run| run.resident_bytes) / MIB),
    ("threads", 0, Some(1.0), |start| start.most(|run| run.threads)),
    ("libraries on disk, MiB", 2, Some(2.5), |start| start.most(|run| run.library_bytes) / MIB),
];

pub fn run(report: &mut Report, Setup { machine, target }: Setup) -> Result<()> {
    let source = HipSource::new("xtask/src/bench/startup.hip").hip(Hip::V7).targets(&[target]);
    let source = source.args(["-Wl,--as-needed"]);
    let (host, library) =
        (source.program()?, source.args(["-DLIBRARY", "-shared", "-fPIC"]).program()?);
    let amds = report.in_full.then(|| Hip::V7.amd_runtime()).transpose()?;
    let on = |libraries: Libraries| {
        let mut command = libraries.command(&host);
        command.arg(&library);
        command
    };
    let programs = [Libraries::native(dist::path("lib"))].into_iter().chain(amds).map(on);
    let starts =
        measure(machine, &Vec::from_iter(programs), if report.in_full { RUNS } else { 1 })?;
    let (ours, amds) = (&starts[0], starts.get(1));

    println!(
        "\n| From load to first finished kernel | bellpull | AMD's HIP 7 | Ratio |\n|---|--:|--:|--:|"
    );
    for (title, decimals, limit, figure) in ROWS {
        let own = figure(ours);
        let peer = amds.map(figure).map(|peer| format!("{peer:.decimals$} | 1/{:.1}", peer / own));
        println!("| {title} | {own:.decimals$} | {} |", peer.as_deref().unwrap_or("|"));
        if let Some(limit) = limit {
            report.require(own <= limit, format!("start-up: {title}: {own} is over {limit}"));
        }
    }
    if let Some(amds) = amds {
        let [own, peer] = [ours, amds].map(Start::median_milliseconds);
        report.compare("time to the first kernel", own, peer, Some(TIME_TARGET));
    }
    if let Machine::Simulated(gpu) = machine {
        report.count("startup-ioctls", ours.calls.steady_ioctls);
        growth::run(report, gpu)?;
    }
    Ok(())
}

fn measure(machine: Machine, programs: &[Command], rounds: usize) -> Result<Vec<Start>> {
    let mut starts = Vec::new();
    for program in programs {
        // This fills the page cache, and the cache into which AMD's compiles its own kernels.
        machine.run(program)?;
        starts.push(Start { runs: Vec::new(), calls: SystemCalls::of(machine, program)? });
    }
    for _ in 0..rounds {
        for (program, start) in programs.iter().zip(&mut starts) {
            let printed = machine.run(program)?;
            start.runs.push(read_run(&printed).with_context(|| format!("cannot read {printed}"))?);
        }
    }
    for start in &mut starts {
        start.runs.sort_by(|a, b| a.milliseconds.total_cmp(&b.milliseconds));
    }
    Ok(starts)
}

fn read_run(printed: &str) -> Option<Run> {
    let field = |key| {
        let value = printed.lines().find_map(|line| line.strip_prefix(key))?;
        value.split_whitespace().next()?.parse::<u64>().ok()
    };
    let is_library = |path: &&str| {
        let name = path.rsplit('/').next().unwrap_or_default();
        name.contains(".so") && !SYSTEM_LIBRARIES.iter().any(|system| name.starts_with(system))
    };
    let mapped = printed.lines().filter_map(|line| Some(&line[line.find(" /")? + 1..]));
    let libraries: BTreeSet<_> = mapped.filter(is_library).collect();
    let sizes = libraries.iter().map(|path| Some(fs::metadata(path).ok()?.len()));
    Some(Run {
        milliseconds: field("Microseconds:")? as f64 / 1000.0,
        resident_bytes: field("VmHWM:")? << 10,
        threads: field("Threads:")?,
        library_bytes: sizes.sum::<Option<u64>>().filter(|&bytes| bytes > 0)?,
    })
}
