//! Running a benchmark's program, and counting its calling thread's instructions with callgrind.

use crate::dist;
use anyhow::{Context, Result, ensure};
use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use toolchain::{Libraries, time_limited, workspace, wrapped};

pub const SIMULATED_GPU: &str = "gfx1100";

/// The function of ours in which every wait for a GPU is spent.
const WAIT: &str = "::wait_until";

/// What a program runs on.
#[derive(Clone, Copy)]
pub enum Machine<'a> {
    /// These GPUs, which run no kernels.
    Simulated(&'a str),
    /// This machine's own.
    Real,
}

/// The mean instructions of an operation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Instructions {
    pub all: u64,
    /// All but those that wait for the GPU, whose number is one of time.
    pub steady: u64,
}

impl Machine<'_> {
    /// Runs a program that ends by printing "done", and returns what it printed before.
    pub fn run(self, program: &Command) -> Result<String> {
        match self {
            Self::Simulated(gpu) => finish(&wrapped(simulator(gpu), program)),
            Self::Real => finish(program),
        }
    }

    /// Counts each operation that `program` dumps as "REPEATS NAME". The profiles stay in
    /// target/bench/`label`.
    pub fn count(self, label: &str, program: &Command) -> Result<HashMap<String, Instructions>> {
        let profiles = fresh_folder(label)?;
        let mut callgrind = toolchain::valgrind()?;
        callgrind.args(["--tool=callgrind", "--instr-atstart=no", "--collect-atstart=no"]);
        callgrind.arg("--compress-strings=no").env("BENCH_MEASURE", "instructions");
        let mut output = OsString::from("--callgrind-out-file=");
        output.push(profiles.join("callgrind.out"));
        callgrind.arg(output);

        self.run(&wrapped(callgrind, program))?;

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
}

/// [`Machine::count`] on simulated GPUs, with the waits included.
pub fn count(label: &str, gpu: &str, program: &Command) -> Result<HashMap<String, u64>> {
    let costs = Machine::Simulated(gpu).count(label, program)?;
    Ok(costs.into_iter().map(|(name, cost)| (name, cost.all)).collect())
}

/// [`Machine::run`] on simulated GPUs.
pub fn simulate(gpu: &str, program: &Command) -> Result<String> {
    Machine::Simulated(gpu).run(program)
}

/// `bellpull sim`, which takes more options and then a program.
pub fn simulator(gpu: &str) -> Command {
    let mut sim = Command::new(dist::path("bin/bellpull"));
    sim.args(["sim", "--no-exec", "--gpu", gpu]);
    sim
}

/// The build that has the symbols by which [`WAIT`] is found.
pub fn our_library() -> Libraries {
    Libraries::native(dist::path("lib/symbols"))
}

/// A line that measure.h prints: a name, its repeats and their nanoseconds.
pub fn printed_row(line: &str) -> Option<(String, f64, f64)> {
    let [name, repeats, time] = Vec::from_iter(line.split(' ')).try_into().ok()?;
    Some((name.into(), repeats.parse().ok()?, time.parse().ok()?))
}

/// An empty target/bench/`label`.
pub fn fresh_folder(label: &str) -> Result<PathBuf> {
    let folder = workspace().join("target/bench").join(label);
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(&folder)?;
    Ok(folder)
}

/// The exit status would judge the runtime's conduct, which is the tests' business.
pub fn finish(command: &Command) -> Result<String> {
    let output = time_limited(900, command).output()?;
    let printed = String::from_utf8_lossy(&output.stdout);
    ensure!(
        printed.ends_with("done\n"),
        "{command:?}\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(printed.trim_end_matches("done\n").into())
}

fn mean_cost(profile: &str) -> Option<(String, Instructions)> {
    let field = |key| profile.lines().find_map(|line| line.strip_prefix(key));
    let (repeats, name) = field("desc: Trigger: Client Request: ")?.split_once(' ')?;
    let total: u64 = field("totals: ")?.parse().ok().filter(|&total| total > 0)?;

    // A call takes three lines: the callee, the number of calls, and a place with their whole cost.
    let lines = Vec::from_iter(profile.lines());
    let waits =
        lines.windows(3).filter(|call| call[0].starts_with("cfn=") && call[0].ends_with(WAIT));
    let waiting: u64 =
        waits.filter_map(|call| call[2].split(' ').nth(1)?.parse::<u64>().ok()).sum();

    let repeats = repeats.parse().ok()?;
    let [all, steady] = [total, total.checked_sub(waiting)?].map(|sum| sum.div_ceil(repeats));
    Some((name.into(), Instructions { all, steady }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_are_left_out_of_the_steady_count() {
        let profile = "desc: Trigger: Client Request: 10 module\n\
            fn=load\n0 300\ncfn=Runtime::wait_until\ncalls=10 0\n0 700\n\
            fn=Runtime::wait_until\n0 500\ncfn=relax\ncalls=50 0\n0 200\n\
            fn=relax\n0 200\ntotals: 1000\n";
        let cost = Instructions { all: 100, steady: 30 };
        assert_eq!(mean_cost(profile), Some(("module".into(), cost)));
    }
}
