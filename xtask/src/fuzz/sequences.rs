//! The programs of tests/fuzz/calls, on the development build of the library, which checks for
//! overflow. Each seed is a process, and also picks its machine and its variables.

use super::{cause_in, panic_in};
use crate::{cargo, dist};
use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use toolchain::{Hip, HipSource, Run, time_limited, workspace, wrapped};

const CALLS_PER_SEED: &str = "1500";
/// Little memory keeps the copies that succeed short.
const MACHINES: [&str; 4] = [
    "gfx1100,vram=256M+gfx1100,vram=256M",
    "gfx942,vram=256M+gfx942,vram=256M",
    "gfx1100,small-bar,no-atomics,vram=256M+gfx942,vram=256M",
    "gfx1100,vram=256M",
];
/// One seed in five has each.
const VARIABLES: [(&str, &str); 5] = [
    ("AMD_LOG_LEVEL", "3"),
    ("BELLPULL_GRAPH", "pm4"),
    ("BELLPULL_SCHEDULER", "fair"),
    ("GPU_MAX_HW_QUEUES", "1"),
    ("HIP_LAUNCH_BLOCKING", "1"),
];

pub struct Sequences {
    pub name: &'static str,
    quick_seeds: u64,
}

/// What has been built for a run.
struct Programs {
    simulator: PathBuf,
    libraries: PathBuf,
    fuzzer: PathBuf,
}

impl Sequences {
    pub const ALL: [Self; 2] =
        [Self { name: "calls", quick_seeds: 24 }, Self { name: "handles", quick_seeds: 1 }];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|sequences| sequences.name == name)
    }

    pub fn run_quick(&self) -> Result<()> {
        self.run(&self.build(Some(&dist::path("bin/bellpull")))?, 1..=self.quick_seeds)
    }

    pub fn run_for(&self, time: Duration, first_seed: u64, simulator: Option<&Path>) -> Result<()> {
        let (programs, start) = (self.build(simulator)?, Instant::now());
        self.run(&programs, (first_seed..).take_while(|_| start.elapsed() < time))
    }

    /// Shows each call as it is made.
    pub fn replay(&self, seed: &str, simulator: Option<&Path>) -> Result<()> {
        let seed = seed.parse().with_context(|| format!("{seed:?} is not a seed"))?;
        let mut command = self.build(simulator)?.command(seed);
        command.env("AMD_LOG_LEVEL", "3").stdout(std::process::Stdio::null()).run()
    }

    fn build(&self, simulator: Option<&Path>) -> Result<Programs> {
        let (target, libraries) = (workspace().join("target"), workspace().join("target/fuzz/lib"));
        if simulator.is_none() {
            cargo().args(["build", "--quiet", "--package=bellpull"]).run()?;
        }
        let simulator = simulator.map_or(target.join("debug/bellpull"), Path::to_owned);
        hip_link::build(workspace(), &target.join("hip"), false, &libraries)?;
        let source = HipSource::new(format!("tests/fuzz/calls/{}.hip", self.name)).hip(Hip::V7);
        let source = source.targets(&["gfx1100", "gfx942"]).args(["-Xarch_host", "-O0"]);
        Ok(Programs { simulator, libraries, fuzzer: source.program()? })
    }

    fn run(&self, programs: &Programs, seeds: impl Iterator<Item = u64>) -> Result<()> {
        let (name, mut failures, mut sequences) = (self.name, 0, 0);
        let mut counts = BTreeMap::<String, [u64; 2]>::new();
        for seed in seeds {
            let output = programs.command(seed).output()?;
            let [stdout, stderr] =
                [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
            // The library turns a panic into an error, which some calls may give anyway.
            if !output.status.success() || panic_in(&stderr).is_some() {
                let (cause, status) = (cause_in(&stderr), output.status);
                println!("{cause}\n{status}: cargo xtask fuzz {name} --replay {seed}\n");
                failures += 1;
            }
            sequences += 1;
            for line in stdout.lines() {
                if let [function, tried, succeeded] = Vec::from_iter(line.split(' '))[..] {
                    let sums = counts.entry(function.into()).or_default();
                    *sums = [sums[0] + tried.parse::<u64>()?, sums[1] + succeeded.parse::<u64>()?];
                }
            }
        }
        let [tried, succeeded] = [0, 1].map(|nth| counts.values().map(|it| it[nth]).sum::<u64>());
        let reached = counts.values().filter(|[_, succeeded]| *succeeded > 0).count();
        println!(
            "{name}: {sequences} sequences, {tried} calls, {succeeded} succeeded; \
             {reached} of {} functions succeeded at least once",
            counts.len()
        );
        ensure!(failures == 0 && succeeded > 0, "{failures} sequences failed");
        Ok(())
    }
}

impl Programs {
    fn command(&self, seed: u64) -> Command {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut fuzzer = Command::new(&self.fuzzer);
        fuzzer.args([&seed.to_string(), CALLS_PER_SEED]);
        fuzzer.arg(workspace().join("rt-core/tests/kernels/fixture-v5.co"));
        fuzzer.envs(VARIABLES.into_iter().filter(|_| rng.u8(..5) == 0));

        let mut bellpull = Command::new(&self.simulator);
        bellpull.args([
            "sim",
            "--no-exec",
            "--threads=1",
            "--gpu",
            MACHINES[rng.usize(..MACHINES.len())],
        ]);
        bellpull.args((rng.u8(..4) == 0).then(|| format!("--harsh={seed}")));
        bellpull.arg("--").env("LD_LIBRARY_PATH", &self.libraries);
        time_limited(120, &wrapped(bellpull, &fuzzer))
    }
}
