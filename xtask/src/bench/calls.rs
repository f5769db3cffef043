//! The cost of HIP's commonest calls, beside AMD's.

use super::count::{Instructions, Machine};
use super::report::Report;
use super::traffic::{self, Traffic};
use crate::dist;
use anyhow::{Context, Result};
use std::collections::HashMap;
use toolchain::{Hip, HipSource, Libraries};

pub const SIMULATED_GPU: &str = "gfx1100";

/// An operation of calls.hip, its title, and how many times cheaper than AMD's it is to be.
type Row = (&'static str, &'static str, Option<f64>);

const ROWS: [Row; 13] = [
    ("module-launch", "`hipModuleLaunchKernel`, four arguments", Some(15.0)),
    ("chevron-launch", "`<<<>>>`, four arguments", None),
    ("null-stream-launch", "`<<<>>>` on the null stream", None),
    ("record", "`hipEventRecord`", Some(10.0)),
    ("launch-record-wait", "launch, record, wait from another stream", Some(10.0)),
    ("copy", "`hipMemcpyAsync`, 4 KiB, pinned to device", Some(8.0)),
    ("fill", "`hipMemsetAsync`, 4 KiB", None),
    ("replay", "replay a graph of 100 kernels", Some(10.0)),
    ("stream", "create and destroy a stream", Some(50.0)),
    ("malloc-free", "`hipMalloc` and `hipFree`, 4 KiB", Some(12.0)),
    ("malloc-free-async", "`hipMallocAsync` and `hipFreeAsync`, 4 KiB", None),
    ("module", "load a module, get a function, unload", Some(10.0)),
    ("pointer", "`hipPointerGetAttributes`, 10,000 live", Some(2.0)),
];
const ON_PM4: Row = ("replay", "replay that graph with PM4", Some(40.0));

/// What one operation costs.
#[derive(Clone, Copy)]
pub struct Cost {
    pub instructions: Instructions,
    /// Of all threads.
    pub nanoseconds: f64,
    /// Only the simulator can tell.
    pub traffic: Option<Traffic>,
}

/// How calls.hip is run.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub machine: Machine<'a>,
    /// What it is compiled for.
    pub target: &'a str,
}

impl Setup<'_> {
    pub const SIMULATED: Self =
        Self { machine: Machine::Simulated(SIMULATED_GPU), target: SIMULATED_GPU };

    /// Measures operations with these variables set.
    pub fn measure(
        self,
        label: &str,
        libraries: &Libraries,
        variables: &[(&str, &str)],
        operations: &[&str],
    ) -> Result<HashMap<String, Cost>> {
        let source = HipSource::new("xtask/src/bench/calls.hip").hip(Hip::V7);
        let source = source.targets(&[self.target]);
        let mut program = libraries.command(&source.program()?);
        program.arg(source.bundle()?).args(operations).envs(variables.iter().copied());

        // AMD's first run compiles its own kernels into a cache, which under valgrind takes minutes.
        let times = self.machine.run(&program)?;
        let instructions = self.machine.count(label, &program)?;
        let traffic = match self.machine {
            Machine::Simulated(gpu) => traffic::measure(label, gpu, &program)?,
            Machine::Real => HashMap::new(),
        };
        let cost = |line| {
            let (name, repeats, nanoseconds) = printed_row(line)?;
            let (instructions, traffic) = (*instructions.get(&name)?, traffic.get(&name).copied());
            Some((name, Cost { instructions, nanoseconds: nanoseconds / repeats, traffic }))
        };
        times.lines().map(cost).collect::<Option<_>>().context(times.clone())
    }
}

/// A line that measure.h prints: a name, its repeats and their nanoseconds.
pub fn printed_row(line: &str) -> Option<(String, f64, f64)> {
    let [name, repeats, time] = Vec::from_iter(line.split(' ')).try_into().ok()?;
    Some((name.into(), repeats.parse().ok()?, time.parse().ok()?))
}

pub fn our_library() -> Libraries {
    Libraries::native(dist::path("lib"))
}

pub fn run(report: &mut Report, setup: Setup) -> Result<()> {
    let names = ROWS.map(|(name, ..)| name);
    let ours = setup.measure("ours", &our_library(), &[], &names)?;
    let pm4 = setup.measure("pm4", &our_library(), &[("BELLPULL_GRAPH", "pm4")], &[ON_PM4.0])?;
    let amds = match report.in_full {
        true => setup.measure("amd", &Hip::V7.amd_runtime()?, &[], &names)?,
        false => HashMap::new(),
    };
    let mut rows = Vec::new();
    for row @ (name, ..) in ROWS {
        let amds = amds.get(name).copied();
        rows.push((name.to_owned(), row, ours[name], amds));
        rows.extend((name == ON_PM4.0).then(|| (format!("{name}-pm4"), ON_PM4, pm4[name], amds)));
    }

    println!("| Operation | Instructions | AMD's | Ratio | Target | CPU time, ns | AMD's |");
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for (key, (_, title, target), ours, amds) in &rows {
        let of_amds = |cell: &dyn Fn(&Cost) -> String| amds.as_ref().map_or(String::new(), cell);
        let (own, factor) = (ours.instructions.all, |amds: &Cost| {
            amds.instructions.all as f64 / ours.instructions.all as f64
        });
        println!(
            "| {title} | {} | {} | {} | {} | {} | {} |",
            grouped(own),
            of_amds(&|amds| grouped(amds.instructions.all)),
            of_amds(&|amds| format!("1/{:.1}", factor(amds))),
            target.map_or(String::new(), |target| format!("1/{target}")),
            grouped(ours.nanoseconds as u64),
            of_amds(&|amds| grouped(amds.nanoseconds as u64)),
        );
        if let Machine::Simulated(_) = setup.machine {
            report.count(key, ours.instructions.steady);
        }
        if let Some(amds) = amds {
            report.compare(title, own as f64, amds.instructions.all as f64, *target);
        }
    }

    if let Machine::Simulated(_) = setup.machine {
        println!(
            "\n| Operation | Ioctls | AMD's | Packets | AMD's | Signals | AMD's | Fences | AMD's |"
        );
        println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|");
        for (_, (_, title, _), ours, amds) in &rows {
            let cell = |cost: Option<&Cost>, kind: usize| {
                let count = cost.and_then(|cost| cost.traffic).map(|traffic| traffic[kind]);
                count.map_or(String::new(), |count| ((count * 100.0).round() / 100.0).to_string())
            };
            let pair = |kind| format!("{} | {}", cell(Some(ours), kind), cell(amds.as_ref(), kind));
            println!("| {title} | {} |", [0, 1, 2, 3].map(pair).join(" | "));
        }
    }
    Ok(())
}

/// A number with commas between its thousands.
pub fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}
