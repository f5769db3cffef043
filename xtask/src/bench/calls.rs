//! The cost of HIP's commonest calls, beside AMD's.

use super::count::{Instructions, Machine, SIMULATED_GPU, our_library, printed_row};
use super::report::{Report, grouped, rounded};
use super::traffic::{self, Traffic};
use anyhow::{Context, Result};
use std::collections::HashMap;
use toolchain::{Hip, HipSource, Libraries};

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

/// A row, with its name in the baseline and what it costs.
struct Measured {
    key: String,
    row: Row,
    ours: Cost,
    amds: Option<Cost>,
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
        rows.push(Measured { key: name.into(), row, ours: ours[name], amds });
        if name == ON_PM4.0 {
            rows.push(Measured { key: format!("{name}-pm4"), row: ON_PM4, ours: pm4[name], amds });
        }
    }

    println!("| Operation | Instructions | AMD's | Ratio | Target | CPU time, ns | AMD's |");
    println!("|---|--:|--:|--:|--:|--:|--:|");
    rows.iter().for_each(|row| row.show_host(report));
    if let Machine::Simulated(_) = setup.machine {
        println!(
            "\n| Operation | Ioctls | AMD's | Packets | AMD's | Signals | AMD's | Fences | AMD's |"
        );
        println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|");
        rows.iter().for_each(|row| row.show_traffic(report));
    }
    Ok(())
}

impl Measured {
    fn show_host(&self, report: &mut Report) {
        let ((_, title, target), ours) = (self.row, self.ours.instructions.all);
        let [amds, ratio, amds_time] = self.amds.map_or(Default::default(), |amds| {
            let count = amds.instructions.all;
            report.compare(title, ours as f64, count as f64, target);
            let ratio = format!("1/{:.1}", count as f64 / ours as f64);
            [grouped(count), ratio, grouped(amds.nanoseconds as u64)]
        });
        let target = target.map_or(String::new(), |target| format!("1/{target}"));
        let [ours, time] = [ours, self.ours.nanoseconds as u64].map(grouped);
        println!("| {title} | {ours} | {amds} | {ratio} | {target} | {time} | {amds_time} |");
        report.count(&self.key, self.ours.instructions.steady);
    }

    fn show_traffic(&self, report: &mut Report) {
        let ours = self.ours.traffic.unwrap_or_default();
        print!("| {} |", self.row.1);
        for (nth, kind) in traffic::KINDS.into_iter().enumerate() {
            let amds = self.amds.and_then(|amds| Some(rounded(amds.traffic?[nth])));
            print!(" {} | {} |", rounded(ours[nth]), amds.unwrap_or_default());
            // One that appears is missing from the baseline, which fails too.
            if ours[nth] > 0.0 {
                let name = format!("{}-{kind}-in-100", self.key);
                report.count(&name, (100.0 * ours[nth]).round() as u64);
            }
        }
        println!();
    }
}
