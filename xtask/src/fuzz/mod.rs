//! `cargo xtask fuzz`: the long forms of the fuzzers in tests/fuzz.

mod parsers;
mod sequences;

use anyhow::{Result, ensure};
use parsers::Parsers;
use sequences::Sequences;
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Fuzz {
    /// A parser, `calls` or `handles` [default: all]
    #[arg(value_name = "TARGET")]
    targets: Vec<String>,
    /// How long to fuzz each target
    #[arg(long, default_value_t = 60)]
    seconds: u64,
    /// The first seed
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Run one input again: a parser's file, or the seed of a sequence
    #[arg(long, value_name = "FILE|SEED", requires = "targets", conflicts_with_all = ["seconds", "seed"])]
    replay: Option<PathBuf>,
    /// Take the simulator from this build of the command, such as target/dist/bin/bellpull
    #[arg(long, value_name = "FILE")]
    bellpull: Option<PathBuf>,
}

impl Fuzz {
    /// The part that `cargo xtask test --all` runs. The parsers' quick form is an ordinary test.
    pub fn run_quick() -> Result<()> {
        Sequences::ALL.iter().try_for_each(Sequences::run_quick)
    }

    pub fn run(mut self) -> Result<()> {
        let is_sequence = |name: &String| Sequences::named(name).is_some();
        let needs_parsers = self.targets.is_empty() || !self.targets.iter().all(is_sequence);
        let parsers = needs_parsers.then(Parsers::build).transpose()?;
        let mut known = parsers.as_ref().map_or(Ok(Vec::new()), Parsers::names)?;
        known.extend(Sequences::ALL.iter().map(|sequences| sequences.name.into()));
        for name in &self.targets {
            ensure!(known.contains(name), "{name:?} is not among {}", known.join(", "));
        }
        if self.targets.is_empty() {
            self.targets = known;
        }

        let simulator = self.bellpull.as_deref();
        let (time, mut failures) = (Duration::from_secs(self.seconds), 0);
        for name in &self.targets {
            let outcome = match (Sequences::named(name), &parsers, &self.replay) {
                (Some(sequences), _, Some(seed)) => {
                    sequences.replay(&seed.to_string_lossy(), simulator)
                }
                (Some(sequences), _, None) => sequences.run_for(time, self.seed, simulator),
                (None, Some(parsers), Some(file)) => parsers.replay(name, file),
                (None, Some(parsers), None) => parsers.run_for(name, time, self.seed),
                (None, None, _) => unreachable!("the parsers are built for any other target"),
            };
            if let Err(error) = outcome {
                println!("{name}: FAILED: {error:#}");
                failures += 1;
            }
        }
        ensure!(failures == 0, "{failures} of the targets failed");
        Ok(())
    }
}

/// Where and why the program panicked, if it did.
fn panic_in(log: &str) -> Option<String> {
    log.find("panicked at").map(|at| Vec::from_iter(log[at..].lines().take(2)).join("\n"))
}

/// What a failed run's log says of the cause.
fn cause_in(log: &str) -> String {
    let lines = Vec::from_iter(log.lines());
    panic_in(log).unwrap_or_else(|| lines[lines.len().saturating_sub(10)..].join("\n"))
}
