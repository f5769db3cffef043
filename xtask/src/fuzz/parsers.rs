//! The parsers under libFuzzer. Stable rustc can add the counters, and Debian has the library.

use super::cause_in;
use crate::cargo;
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use toolchain::{Run, debian, workspace};

const LIBFUZZER: &str = "/usr/lib/llvm-19/lib/libFuzzer.a";
const COVERAGE: [&str; 4] = ["level=3", "inline-8bit-counters", "pc-table", "trace-compares"];
/// Naming the target keeps the flags from build scripts and macros.
const TARGET: &str = "x86_64-unknown-linux-gnu";

/// The program of tests/fuzz/parsers, with overflow checks and counters.
pub struct Parsers(PathBuf);

fn folder() -> PathBuf {
    workspace().join("target/fuzz")
}

impl Parsers {
    pub fn build() -> Result<Self> {
        if !Path::new(LIBFUZZER).exists() {
            debian::install(["libfuzzer-19-dev"])?;
        }
        let coverage = COVERAGE.map(|flag| format!("-Cllvm-args=-sanitizer-coverage-{flag}"));
        let flags = format!(
            "-Copt-level=2 -Cdebug-assertions -Cpasses=sancov-module {} \
             -Clink-arg={LIBFUZZER} -Clink-arg=-lstdc++",
            coverage.join(" ")
        );
        let mut build = cargo();
        build.args(["build", "--package=bellpull-fuzz", "--features=guided", "--target", TARGET]);
        build.env("RUSTFLAGS", flags).run()?;
        Ok(Self(workspace().join("target").join(TARGET).join("debug/parsers")))
    }

    pub fn names(&self) -> Result<Vec<String>> {
        Ok(Command::new(&self.0).arg("list").read()?.lines().map(String::from).collect())
    }

    pub fn replay(&self, name: &str, file: &Path) -> Result<()> {
        Command::new(&self.0).args(["replay", name]).arg(file).run()
    }

    pub fn run_for(&self, name: &str, time: Duration, seed: u64) -> Result<()> {
        let mut fuzzer = Command::new(&self.0);
        fuzzer.args(["guided", name]).arg(folder().join(name)).arg(format!("-seed={seed}"));
        // To libFuzzer, no time means no limit.
        fuzzer.arg(format!("-max_total_time={}", time.as_secs().max(1)));
        let output = fuzzer.arg("-max_len=32768").output()?;
        let log = String::from_utf8_lossy(&output.stderr);
        let saved = log.split_once("Test unit written to ").and_then(|(_, it)| it.lines().next());
        ensure!(
            output.status.success(),
            "{}\ncargo xtask fuzz {name} --replay {}",
            cause_in(log.split("\nMS: ").next().unwrap_or_default()),
            saved.unwrap_or("(no input was saved)")
        );
        // Such as `#52101 DONE   cov: 870 ft: 2194 corp: 310/12Kb`.
        let done =
            log.lines().find(|line| line.contains("\tDONE ")).context("it did not finish")?;
        let words = Vec::from_iter(done.trim_start_matches('#').split_whitespace());
        println!("{name}: {} inputs, {} edges", words[0], words[3]);
        Ok(())
    }
}
