//! `cargo xtask study`: see docs/study.md.

mod clients;
mod plot;

use crate::dist;
use anyhow::{Result, ensure};
use clients::{Clients, Outcome};
use std::fs;
use toolchain::workspace;

#[derive(clap::Args)]
pub struct Study {
    /// Only make short runs, and check that they repeat and that the policies do their jobs
    #[arg(long)]
    check: bool,
    /// Add a row for this policy or plug-in, as `bellpull run --scheduler` takes it
    #[arg(long, value_name = "POLICY", conflicts_with = "check")]
    also: Vec<String>,
    /// Use target/dist as it is
    #[arg(long)]
    no_build: bool,
}

/// A row of the table.
#[derive(Clone, Copy)]
struct Case<'a> {
    title: &'a str,
    /// The program's first argument.
    mode: &'a str,
    scheduler: &'a str,
}

const fn under(scheduler: &str) -> Case<'_> {
    Case { title: scheduler, mode: "high", scheduler }
}

const EQUAL: Case = Case { title: "direct, equal priorities", mode: "normal", scheduler: "direct" };
const HARDWARE_PRIORITY: Case = Case { title: "direct, hardware priority", ..under("direct") };
const PRIORITY: Case = under("priority");
const SUSPENSION: Case = under("priority:suspend=1");
const CASES: [Case; 10] = [
    Case { title: "critical client alone", mode: "critical", scheduler: "direct" },
    Case { title: "batch client alone", mode: "batch", scheduler: "direct" },
    EQUAL,
    HARDWARE_PRIORITY,
    PRIORITY,
    under("priority:window=1"),
    SUSPENSION,
    under("fair:weight.1=4"),
    under("edf:deadline.1=1ms,deadline=50ms"),
    under("partition"),
];

const WEIGHTS: [f64; 3] = [1.0, 2.0, 4.0];
const FAIR: &str = "fair:weight.1=1,weight.2=2,weight.3=4";
/// How far a client's share may be from its due, as a part of that.
const TOLERANCE: f64 = 0.05;

/// The runs' lengths, in frames of 4 ms.
const FRAMES: u32 = 300;
const SHORT_FRAMES: u32 = 25;
const SHORT_SHARING_FRAMES: u32 = 60;

impl Study {
    pub fn run(self) -> Result<()> {
        if !self.no_build {
            dist::run()?;
        }
        let clients = Clients::build()?;
        if self.check { check(&clients) } else { self.report(&clients) }
    }

    fn report(&self, clients: &Clients) -> Result<()> {
        // A mistake in the user's own is better found before the long runs.
        self.also.iter().try_for_each(|policy| clients.compete(under(policy), 1).map(drop))?;

        println!(
            "| Case | Median, simulated µs | 99th percentile | Batch kernels a simulated second |"
        );
        println!("|---|--:|--:|--:|");
        let mut rows = Vec::new();
        for case in CASES.into_iter().chain(self.also.iter().map(|policy| under(policy))) {
            let outcome = clients.compete(case, FRAMES)?;
            let [median, tail, throughput] =
                [outcome.percentile(50), outcome.percentile(99), outcome.throughput()]
                    .map(|figure| figure.map_or(String::new(), |figure| format!("{figure:.0}")));
            println!("| {} | {median} | {tail} | {throughput} |", case.title);
            rows.push((case.title, outcome));
        }

        println!(
            "\n| Simulated share of the work | Weight 1 | Weight 2 | Weight 4 | Worst error |"
        );
        println!("|---|--:|--:|--:|--:|");
        for scheduler in ["direct", FAIR] {
            let shares = clients.share(scheduler, FRAMES)?;
            let cells: String =
                shares.iter().map(|share| format!(" {:.1}% |", 100.0 * share)).collect();
            println!("| {scheduler} |{cells} {:.1}% |", 100.0 * worst_error(&shares));
        }

        let path = workspace().join("target/study.svg");
        fs::write(&path, plot::svg(&rows))?;
        println!("\nThe plot is {}", path.display());
        Ok(())
    }
}

fn check(clients: &Clients) -> Result<()> {
    let run = |case| clients.compete(case, SHORT_FRAMES);
    let (first, second) = (run(SUSPENSION)?, run(SUSPENSION)?);
    ensure!(first == second, "two runs differ:\n{first:?}\n{second:?}");

    let outcomes = [run(EQUAL)?, run(HARDWARE_PRIORITY)?, run(PRIORITY)?, first];
    let [equal, hardware, priority, suspension] =
        outcomes.map(|outcome| outcome.percentile(99).unwrap_or(f64::NAN));
    println!(
        "simulated tail latency: {equal} µs at equal priorities, {hardware} by hardware priority, \
         {priority} under `priority`, {suspension} with suspension"
    );
    ensure!(priority < 0.8 * equal, "`priority` does not cut the tail by a fifth");
    ensure!(suspension < 0.5 * hardware, "suspension does not halve hardware priority's tail");

    let error = worst_error(&clients.share(FAIR, SHORT_SHARING_FRAMES)?);
    println!("simulated shares are within {:.1}% of their weights", 100.0 * error);
    ensure!(error <= TOLERANCE, "`fair` does not hold its weights");
    Ok(())
}

fn worst_error(shares: &[f64; 3]) -> f64 {
    let dues = WEIGHTS.map(|weight| weight / WEIGHTS.iter().sum::<f64>());
    shares.iter().zip(dues).map(|(share, due)| (share / due - 1.0).abs()).fold(0.0, f64::max)
}
