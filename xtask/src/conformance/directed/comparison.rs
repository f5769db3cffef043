//! How the directed tests fared on the two runtimes.

use super::causes;
use crate::conformance::report::list;
use crate::conformance::{Outcome, case::CaseResult};
use anyhow::{Result, ensure};
use std::collections::BTreeMap;
use std::fmt;

/// The share of the tests tried that must pass on our runtime.
const LEAST_PERCENT: u32 = 85;

#[derive(Default)]
pub struct Comparison {
    /// Whether AMD's runtime is given every test, so that its passes can be counted.
    has_both: bool,
    by_folder: BTreeMap<String, Counts>,
    total: Counts,
    /// By source file: whether every run that was tried passed, on AMD's and on ours. None if no run was.
    programs: BTreeMap<String, Option<[bool; 2]>>,
    unbuilt: Vec<String>,
    skipped: Vec<String>,
    /// By cause.
    passed_on_neither: BTreeMap<&'static str, Vec<String>>,
    passed_only_on_ours: Vec<String>,
    passed_only_on_amds: Vec<String>,
}

#[derive(Default)]
struct Counts {
    tried: u32,
    amd: u32,
    ours: u32,
}

impl Comparison {
    pub fn new(has_both: bool) -> Self {
        Self { has_both, ..Self::default() }
    }

    pub fn add_unbuilt(&mut self, program: &str, test: &str, error: &str) {
        self.programs.insert(program.into(), None);
        self.unbuilt.push(format!("{test}: {error}"));
    }

    pub fn add(&mut self, program: &str, test: &str, amd: Option<CaseResult>, ours: CaseResult) {
        let program = self.programs.entry(program.into()).or_default();
        if ours.outcome == Outcome::Skipped
            && amd.as_ref().is_some_and(|amd| amd.outcome == Outcome::Skipped)
        {
            return self.skipped.push(test.into());
        }
        let passed = [amd.as_ref(), Some(&ours)]
            .map(|result| result.is_some_and(|result| result.outcome == Outcome::Passed));
        *program = Some([0, 1].map(|on| passed[on] && program.is_none_or(|so_far| so_far[on])));
        let folder = test.rsplit_once('/').map_or("", |(folder, _)| folder);
        for counts in [self.by_folder.entry(folder.into()).or_default(), &mut self.total] {
            counts.tried += 1;
            counts.amd += u32::from(passed[0]);
            counts.ours += u32::from(passed[1]);
        }
        let Some(amd) = amd else { return };
        let line = |bad: CaseResult| format!("{test}: {}: {}", bad.outcome, bad.log.display());
        match passed {
            [true, true] => {}
            [true, false] => self.passed_only_on_amds.push(line(ours)),
            [false, true] => self.passed_only_on_ours.push(line(amd)),
            [false, false] => {
                let cause = causes::of(test).unwrap_or("The cause is not known.");
                let line = format!("{test}: {} on AMD's, {} on ours", amd.outcome, ours.outcome);
                self.passed_on_neither.entry(cause).or_default().push(line);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.total.tried == 0 && self.unbuilt.is_empty() && self.skipped.is_empty()
    }

    pub fn verdict(&self) -> Result<()> {
        let Counts { tried, ours, .. } = self.total;
        ensure!(self.passed_only_on_amds.is_empty(), "some tests passed only on AMD's runtime");
        ensure!(ours * 100 >= tried * LEAST_PERCENT, "under {LEAST_PERCENT}% passed on ours");
        Ok(())
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let neither = self.passed_on_neither.iter();
        let neither =
            neither.map(|(cause, tests)| format!("{cause}\n    {}", tests.join("\n    ")));
        list(f, "Not tried, since they do not build", &self.unbuilt)?;
        list(f, "Not tried, since they skip themselves on both runtimes", &self.skipped)?;
        list(f, "Passed on neither runtime", neither)?;
        list(f, "Passed only on ours", &self.passed_only_on_ours)?;
        list(f, "Passed only on AMD's", &self.passed_only_on_amds)?;

        let mut row = |title: &str,
                       tried: &dyn fmt::Display,
                       ours: &dyn fmt::Display,
                       amd: &dyn fmt::Display| {
            write!(f, "{title:28} {tried:>5} {ours:>15}")?;
            if self.has_both { writeln!(f, " {amd:>16}") } else { writeln!(f) }
        };
        row("Folder", &"Tried", &"Passed on ours", &"Passed on AMD's")?;
        let rows = self.by_folder.iter().map(|(folder, counts)| (&**folder, counts));
        for (folder, Counts { tried, amd, ours }) in rows.chain([("All", &self.total)]) {
            row(folder, tried, ours, amd)?;
        }
        let tried: Vec<_> = self.programs.values().flatten().collect();
        let [amd, ours] = [0, 1].map(|on| tried.iter().filter(|passed| passed[on]).count());
        row(&format!("Whole programs, of {}", self.programs.len()), &tried.len(), &ours, &amd)
    }
}

#[cfg(test)]
mod tests {
    use super::{Outcome::*, *};

    fn result(outcome: Outcome) -> CaseResult {
        CaseResult { outcome, why_skipped: None, log: "log".into(), waived: Vec::new() }
    }

    /// Whether the bar is met by these outcomes, on AMD's and on ours, after 17 passes on both.
    fn is_clean(pairs: &[(Outcome, Outcome)]) -> bool {
        let mut comparison = Comparison::default();
        for (amd, ours) in [&[(Passed, Passed); 17], pairs].concat() {
            comparison.add("kernel/test.cpp", "kernel/test", Some(result(amd)), result(ours));
        }
        comparison.verdict().is_ok()
    }

    #[test]
    fn ours_must_pass_whatever_amds_does() {
        assert!(is_clean(&[(Failed, Passed)]));
        for outcome in [Failed, TimedOut, Skipped] {
            assert!(!is_clean(&[(Passed, outcome)]));
        }
    }

    #[test]
    fn a_program_passes_only_if_all_its_runs_do() {
        let mut comparison = Comparison::default();
        comparison.add("a", "a 1", Some(result(Failed)), result(Passed));
        comparison.add("a", "a 2", Some(result(Passed)), result(Passed));
        comparison.add("b", "b", Some(result(Skipped)), result(Skipped));
        assert!(comparison.programs.into_values().eq([Some([false, true]), None]));
    }

    #[test]
    fn ours_must_pass_85_percent_of_those_tried() {
        assert!(is_clean(&[(Failed, TimedOut); 3]));
        assert!(!is_clean(&[(Failed, TimedOut); 4]));
        assert!(is_clean(&[(Skipped, Skipped); 4]));
    }
}
