//! `cargo xtask test`.

use crate::{cargo, conformance::Conformance, dist, fuzz::Fuzz, kernels, no_std};
use anyhow::{Result, ensure};
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

#[derive(clap::Args)]
pub struct Test {
    /// Install compilers, headers and AMD's runtimes, and run the tests that need them too
    #[arg(long)]
    all: bool,
    /// The same, without the tests that need only Rust
    #[arg(long, conflicts_with = "all")]
    rest: bool,
}

impl Test {
    pub fn run(self) -> Result<()> {
        let needs_tools = self.all || self.rest;
        if needs_tools {
            toolchain::install_all()?;
            kernels::run(true)?;
        }
        if !self.rest {
            no_std::prove()?;
        }
        dist::run()?;

        let mut tests = cargo();
        tests.args(["test", "--workspace", "--no-fail-fast", "--"]);
        tests.args(self.all.then_some("--include-ignored")).args(self.rest.then_some("--ignored"));
        let mut tests = tests.stdout(Stdio::piped()).spawn()?;
        let mut tally = Tally::default();
        for line in BufReader::new(tests.stdout.take().expect("it is piped")).split(b'\n') {
            let line = String::from_utf8_lossy(&line?).into_owned();
            println!("{line}");
            tally.count(&line);
        }
        let status = tests.wait()?;
        let conformance = if needs_tools { Conformance::run_quick() } else { Ok(()) };
        let fuzzing = if needs_tools { Fuzz::run_quick() } else { Ok(()) };
        print!("{tally}");
        ensure!(status.success(), "the tests failed");
        conformance.and(fuzzing)
    }
}

/// The sum of what each test binary printed.
#[derive(Default)]
struct Tally {
    passed: u32,
    failed: u32,
    left_out_by_reason: BTreeMap<String, u32>,
}

impl Tally {
    fn count(&mut self, line: &str) {
        if let Some(result) = line.strip_prefix("test result: ") {
            let mut numbers = result.split(' ').filter_map(|word| word.parse::<u32>().ok());
            self.passed += numbers.next().unwrap_or(0);
            self.failed += numbers.next().unwrap_or(0);
        } else if let Some((_, reason)) = line.split_once(" ... ignored, ") {
            *self.left_out_by_reason.entry(reason.to_owned()).or_default() += 1;
        }
    }
}

impl std::fmt::Display for Tally {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if !self.left_out_by_reason.is_empty() {
            writeln!(f, "Left out, for `cargo xtask test --all` to install and run:")?;
        }
        for (reason, count) in &self.left_out_by_reason {
            writeln!(f, "{count:6}  {reason}")?;
        }
        let skipped: u32 = self.left_out_by_reason.values().sum();
        writeln!(f, "{} passed, {} failed, {skipped} skipped", self.passed, self.failed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tally_sums_binaries_and_groups_what_was_left_out() {
        let mut tally = Tally::default();
        for line in [
            "test a ... ignored, needs clang",
            "test b ... ok",
            "test result: ok. 3 passed; 0 failed; 1 ignored; 0 measured; 0 filtered out",
            "test c ... ignored, needs clang",
            "test result: FAILED. 4 passed; 2 failed; 1 ignored; 0 measured; 0 filtered out",
        ] {
            tally.count(line);
        }
        let summary = tally.to_string();
        assert!(summary.ends_with(" 2  needs clang\n7 passed, 2 failed, 2 skipped\n"), "{summary}");
    }
}
