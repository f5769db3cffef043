//! `test-backend-ops`, which compares each of ggml's operations with its own CPU back end.

use super::super::sample;
use super::super::simulator::Simulator;
use super::super::suite::{Batch, Event, Program};
use crate::conformance::Outcome;
use anyhow::{Result, ensure};
use std::collections::{HashMap, HashSet};
use std::process::Command;
use std::time::Duration;
use toolchain::wrapped;

const SAMPLE: usize = 1600;
/// Of [`Case::size`].
const LARGEST: u64 = 1 << 22;
/// A kernel may give a whole workgroup to each row, however short.
const SHORTEST_ROW: u64 = 256;
/// The cases of a process are one argument, which Linux limits to 128 KiB.
const BATCH: usize = 300;

/// The parameters that multiply a case's work, besides its largest tensor.
const FACTORS: &str = "m n k r bs nr nr23 be1 be2 n_used ne_kernel hsk nh kv nb head_count \
    head_size head_dim n_head d_state n_seq_tokens n_seqs n_embd n_tokens ns N IC ID IH IW OC K T_in";

fn command(mode: &str) -> Result<Command> {
    let mut command =
        super::command("usr/libexec/x86_64-linux-gnu/llama.cpp-tests/test-backend-ops")?;
    command.args([mode, "-b", "ROCm0"]);
    Ok(command)
}

pub fn program(simulator: &Simulator) -> Result<Program> {
    let cases = sampled(&simulator.output(command("support")?.args(["--output", "csv"]))?, SAMPLE);
    ensure!(cases.len() == SAMPLE, "test-backend-ops lists only {} cases", cases.len());
    Ok(Program {
        name: "test-backend-ops".into(),
        gpus: "gfx1100",
        cases,
        limit: Duration::from_secs(30),
        start_up: Duration::from_secs(30),
        start: Box::new(|cases, _| {
            let mut test = command("test")?;
            test.arg("-o").arg(cases[..cases.len().min(BATCH)].join(","));
            // Or a crash would take the last verdict with it.
            let mut by_line = Command::new("stdbuf");
            by_line.arg("--output=L");
            Ok(Batch { command: wrapped(by_line, &test), read: Box::new(verdict) })
        }),
    })
}

/// Reads `[ADD] ERR = 0.1 > 0.0000001   ADD(type=f32,ne=[1,1,1,1]): FAIL`, colours and all.
fn verdict(line: &str) -> Option<Event> {
    let (before, verdict) = line.rsplit_once("): ")?;
    let name = before.rsplit("  ").next()?.trim_start();
    let outcome = match verdict.trim_start_matches(|c: char| "\x1b[;0123456789m".contains(c)) {
        text if text.starts_with("OK") => Outcome::Passed,
        text if text.starts_with("not supported") => Outcome::Skipped,
        text if text.contains("FAIL") => Outcome::Failed,
        _ => return None,
    };
    Some(Event::Ended(format!("{name})"), outcome))
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Case<'a> {
    operation: &'a str,
    parameters: &'a str,
}

impl<'a> Case<'a> {
    /// From a row of the table of what the back end supports.
    fn supported(row: &'a str) -> Option<Self> {
        match row.split("\",\"").collect::<Vec<_>>()[..] {
            [_, operation, parameters, _, "1", ..] => Some(Self { operation, parameters }),
            _ => None,
        }
    }

    /// Each name with its value, which may be a list in brackets.
    fn parameters(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let mut is_in_list = false;
        let is_separator = move |c: char| {
            is_in_list = c == '[' || is_in_list && c != ']';
            c == ',' && !is_in_list
        };
        self.parameters.split(is_separator).filter_map(|parameter| parameter.split_once('='))
    }

    /// Each type of an operation has kernels of its own.
    fn kind(self) -> (&'a str, Option<&'a str>) {
        let mut types = self.parameters().filter(|(name, _)| name.starts_with("type"));
        (self.operation, types.next().map(|(_, value)| value))
    }

    /// Roughly, the elements or multiplications of the case.
    fn size(self) -> u64 {
        let (mut tensor, mut factor) = (1, 1u64);
        for (name, value) in self.parameters() {
            let numbers = value.trim_matches(['[', ']']).split(',');
            let mut numbers = numbers.filter_map(|number| number.parse::<u64>().ok());
            let times = |product: u64, number: u64| product.saturating_mul(number.max(1));
            if FACTORS.split_whitespace().any(|factor| factor == name) {
                factor = numbers.fold(factor, times);
            } else if name.starts_with("ne") && value.starts_with('[') {
                let row = numbers.next().unwrap_or(0).max(SHORTEST_ROW);
                tensor = numbers.fold(row, times).max(tensor);
            }
        }
        tensor.saturating_mul(factor)
    }
}

/// In the order in which the program runs them. An operation with no small case keeps its smallest.
fn sampled(table: &str, count: usize) -> Vec<String> {
    let mut seen = HashSet::new();
    let cases: Vec<_> =
        table.lines().filter_map(Case::supported).filter(|case| seen.insert(*case)).collect();
    let mut limits = HashMap::new();
    for case in &cases {
        let limit = limits.entry(case.operation).or_insert(u64::MAX);
        *limit = case.size().max(LARGEST).min(*limit);
    }
    let small = cases.iter().filter(|case| case.size() <= limits[case.operation]);
    let sample: HashSet<_> = sample::across(small, |case| case.kind(), count).into_iter().collect();
    let chosen = cases.iter().filter(|case| sample.contains(case));
    chosen.map(|case| format!("{}({})", case.operation, case.parameters)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_verdict_follows_any_complaint() {
        let ended = |outcome| Some(Event::Ended("ADD(type=f32,ne=[1,2])".into(), outcome));
        assert_eq!(
            verdict("  ADD(type=f32,ne=[1,2]): \x1b[1;32mOK\x1b[0m"),
            ended(Outcome::Passed)
        );
        assert_eq!(
            verdict("[ADD] NaN at index 3 (ROCm0=nan)   ADD(type=f32,ne=[1,2]): \x1b[1;31mFAIL"),
            ended(Outcome::Failed)
        );
        assert_eq!(
            verdict("  ADD(type=f32,ne=[1,2]): not supported [CPU]"),
            ended(Outcome::Skipped)
        );
        assert_eq!(verdict("  Backend ROCm0: \x1b[1;32mOK\x1b[0m"), None);
    }

    #[test]
    fn each_operation_keeps_its_small_cases_or_else_its_smallest() {
        let rows = [
            ("ADD", "type=f32,ne=[1,16384,1,1],nr=[1,1]", 1),
            ("ADD", "type=f32,ne=[1,16384,1,1],nr=[1,1]", 1),
            ("ADD", "type=f32,ne=[1,16384,1,1],nr=[1,2]", 1),
            ("ADD", "type=i8,ne=[1,1,1,1],nr=[1,1]", 0),
            ("MUL_MAT", "m=512,n=512,k=512,per=[0,1,2,3]", 1),
            ("MUL_MAT", "m=512,n=512,k=256,per=[3,3,3,3]", 1),
        ];
        let row = |(operation, parameters, supported)| {
            format!("\"ROCm0\",\"{operation}\",\"{parameters}\",\"support\",\"{supported}\",\"\"\n")
        };
        let kept = [0, 5].map(|index| format!("{}({})", rows[index].0, rows[index].1));
        assert_eq!(sampled(&rows.map(row).concat(), 10), kept);
    }
}
