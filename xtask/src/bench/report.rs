//! What the parts of the benchmark find: figures for the baseline and the chart, and broken limits.

use super::chart::{self, Bar};
use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;
use std::fs;
use toolchain::workspace;

const BASELINE: &str = "xtask/src/bench/baseline.txt";
const CHART: &str = "docs/images/performance.svg";

type Counts = BTreeMap<String, u64>;

#[derive(Default)]
pub struct Report {
    /// Whether to measure AMD's library too, and all that is too slow for CI.
    pub in_full: bool,
    counts: Counts,
    bars: Vec<Bar>,
    failures: Vec<String>,
}

impl Report {
    pub fn new(in_full: bool) -> Self {
        Self { in_full, ..Self::default() }
    }

    /// Holds one of our counts to the baseline. It must not depend on the machine's load.
    pub fn count(&mut self, name: &str, count: u64) {
        self.counts.insert(name.into(), count);
    }

    /// Adds a bar to the chart. A `target` of 10 asks for a tenth of AMD's cost.
    pub fn compare(&mut self, title: &str, ours: f64, amds: f64, target: Option<f64>) {
        self.bars.push(Bar { title: title.replace('`', ""), factor: amds / ours, target });
    }

    /// Fails the run, at its end, unless a limit holds.
    pub fn require(&mut self, holds: bool, otherwise: impl Into<String>) {
        self.failures.extend((!holds).then(|| otherwise.into()));
    }

    /// Makes these counts the baseline's. Those that were not measured stay.
    pub fn save_baseline(&self) -> Result<()> {
        let mut baseline = read_baseline()?;
        baseline.extend(self.counts.clone());
        let lines = baseline.iter().map(|(name, count)| format!("{name} {count}\n"));
        Ok(fs::write(workspace().join(BASELINE), String::from_iter(lines))?)
    }

    pub fn save_chart(&self) -> Result<()> {
        Ok(fs::write(workspace().join(CHART), chart::svg(&self.bars))?)
    }

    pub fn finish(mut self) -> Result<()> {
        self.failures.extend(grown(&self.counts, &read_baseline()?));
        ensure!(self.failures.is_empty(), "{}", self.failures.join("\n"));
        Ok(())
    }
}

/// A mean, to two places.
pub fn rounded(mean: f64) -> String {
    ((mean * 100.0).round() / 100.0).to_string()
}

/// A number with commas between its thousands.
pub fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

fn read_baseline() -> Result<Counts> {
    let entry = |line: &str| {
        let (name, count) = line.rsplit_once(' ')?;
        Some((name.into(), count.parse().ok()?))
    };
    let text = fs::read_to_string(workspace().join(BASELINE)).context(BASELINE)?;
    text.lines().map(|line| entry(line).with_context(|| format!("{BASELINE}: {line:?}"))).collect()
}

fn grown(counts: &Counts, baseline: &Counts) -> Vec<String> {
    let complaint = |(name, &count): (&String, &u64)| match baseline.get(name) {
        None => Some(format!("{name} is not in the baseline, which --save updates")),
        Some(&before) if count > before && 10 * count >= 11 * before => {
            Some(format!("{name} has grown from {before} to {count}"))
        }
        Some(_) => None,
    };
    counts.iter().filter_map(complaint).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_may_not_grow_by_a_tenth_nor_lack_a_baseline() {
        let counts = |all: &[(&str, u64)]| all.iter().map(|&(name, n)| (name.into(), n)).collect();
        let baseline = counts(&[("a", 100), ("b", 100), ("c", 0), ("d", 0), ("unmeasured", 1)]);
        let now = counts(&[("a", 109), ("b", 110), ("c", 0), ("d", 1), ("new", 1)]);
        assert_eq!(
            grown(&now, &baseline),
            [
                "b has grown from 100 to 110",
                "d has grown from 0 to 1",
                "new is not in the baseline, which --save updates"
            ]
        );
    }
}
