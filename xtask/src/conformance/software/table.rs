//! The results on both runtimes, and what falls short of the aim.

use super::journal::Journal;
use super::suite::{Program, Runtime, Suite};
use crate::conformance::Outcome;
use crate::conformance::report::list;
use std::collections::BTreeMap;
use std::fmt;

const PERCENT_TO_PASS: usize = 95;

#[derive(Default)]
pub struct Table {
    rows: Vec<Row>,
    versions: Vec<String>,
    not_passed: Vec<String>,
    shortfalls: Vec<String>,
}

struct Row {
    suite: String,
    runtime: Runtime,
    /// None for a case that has not run.
    outcomes: Vec<Option<Outcome>>,
    launches: u64,
    instructions: u64,
}

impl Table {
    pub fn add(&mut self, name: &str, suite: &Suite, journal: &Journal) {
        self.versions.push(format!("{name}: {}", suite.versions));
        let mut rows = Runtime::BOTH.map(|runtime| Row {
            suite: name.into(),
            runtime,
            outcomes: Vec::new(),
            launches: 0,
            instructions: 0,
        });
        for row in &mut rows {
            suite.programs.iter().for_each(|program| self.count(row, program, journal));
        }

        let [ours, amd] = &rows;
        let cases = suite.programs.iter().flat_map(|program| &program.cases);
        for (case, pair) in cases.zip(ours.outcomes.iter().zip(&amd.outcomes)) {
            if matches!(pair, (Some(ours), Some(Outcome::Passed)) if *ours != Outcome::Passed) {
                self.shortfalls.push(format!("{name}: {case} passes only on AMD's runtime"));
            }
        }
        if ours.count(Some(Outcome::Passed)) * 100 < ours.tried() * PERCENT_TO_PASS {
            self.shortfalls.push(format!("{name}: under {PERCENT_TO_PASS}% of those tried pass"));
        }
        if ours.tried() + amd.tried() == 0 {
            self.shortfalls.push(format!("{name}: no case was tried"));
        }
        self.rows.extend(rows);
    }

    pub fn is_clean(&self) -> bool {
        self.shortfalls.is_empty()
    }

    fn count(&mut self, row: &mut Row, program: &Program, journal: &Journal) {
        let title = format!("{} {} on {}", row.suite, program.name, row.runtime.name());
        let latest = journal.latest(&program.name, row.runtime);
        let mut evidence = BTreeMap::new();
        for case in &program.cases {
            let found = latest.get(case.as_str());
            row.outcomes.push(found.map(|(result, _)| result.outcome));
            match found.map(|(result, process)| (result.outcome, process)) {
                Some((Outcome::Passed, process)) => {
                    _ = evidence.insert(&process.log, &process.evidence)
                }
                Some((outcome @ (Outcome::Failed | Outcome::TimedOut), process)) => {
                    let log = process.log.display();
                    self.not_passed.push(format!("{title}: {case}: {outcome}: {log}"));
                }
                _ => {}
            }
        }
        if let Some(wrong) = evidence.values().find(|it| !it.is_of(row.runtime)) {
            self.shortfalls.push(format!("{title} loaded the wrong libraries: {wrong:?}"));
        }
        let launches: u64 = evidence.values().map(|it| it.launches).sum();
        if launches == 0 && !evidence.is_empty() {
            self.shortfalls.push(format!("{title} ran no kernel"));
        }
        row.launches += launches;
        row.instructions += evidence.values().map(|it| it.instructions).sum::<u64>();
    }
}

impl Row {
    fn count(&self, outcome: Option<Outcome>) -> usize {
        self.outcomes.iter().filter(|it| **it == outcome).count()
    }

    fn tried(&self) -> usize {
        self.outcomes.len() - self.count(None) - self.count(Some(Outcome::Skipped))
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        list(f, "Not passed", &self.not_passed)?;
        list(f, "Versions", &self.versions)?;
        list(f, "Shortfalls", &self.shortfalls)?;
        f.write_str("Suite       Runtime   Tried  Passed  Failed  Timed out  Skipped  Not run")?;
        writeln!(f, "  Kernels  Instructions")?;
        for row @ Row { suite, launches, instructions, .. } in &self.rows {
            let [passed, failed, timed_out, skipped] =
                [Outcome::Passed, Outcome::Failed, Outcome::TimedOut, Outcome::Skipped]
                    .map(|outcome| row.count(Some(outcome)));
            let (runtime, tried, not_run) = (row.runtime.name(), row.tried(), row.count(None));
            write!(f, "{suite:11} {runtime:8} {tried:6} {passed:7} {failed:7} {timed_out:10}")?;
            writeln!(f, " {skipped:8} {not_run:8} {launches:8} {instructions:13}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::journal::{Process, tests::process};
    use super::{Outcome::*, Runtime::*, *};
    use std::time::Duration;

    fn shortfalls(processes: impl IntoIterator<Item = Process>) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        let mut journal = Journal::open(folder.path()).unwrap();
        processes.into_iter().for_each(|process| journal.add(process).unwrap());
        let program = Program {
            name: "p".into(),
            gpus: "",
            cases: vec!["a".into(), "b".into()],
            limit: Duration::ZERO,
            start_up: Duration::ZERO,
            start: Box::new(|_, _| unreachable!()),
        };
        let mut table = Table::default();
        table.add("s", &Suite { versions: String::new(), programs: vec![program] }, &journal);
        table.shortfalls
    }

    #[test]
    fn ours_must_pass_what_amds_does_and_nearly_all() {
        let both = |ours, amd| {
            shortfalls([process(Ours, &[("a", Passed), ("b", ours)]), process(Amd, &[("b", amd)])])
        };
        assert_eq!(both(Passed, Failed), [""; 0]);
        assert_eq!(both(Skipped, Skipped), [""; 0]);
        assert_eq!(both(Skipped, Passed), ["s: b passes only on AMD's runtime"]);
        assert_eq!(both(TimedOut, TimedOut), ["s: under 95% of those tried pass"]);
        assert_eq!(shortfalls([]), ["s: no case was tried"]);
    }

    #[test]
    fn a_pass_needs_its_evidence() {
        let [mut idle, mut mixed] = [(); 2].map(|()| process(Ours, &[("a", Passed)]));
        idle.evidence.launches = 0;
        mixed.evidence.amd_libraries.insert("libhsa-runtime64.so.1".into());
        assert_eq!(shortfalls([idle]), ["s p on bellpull ran no kernel"]);
        assert!(shortfalls([mixed])[0].contains("loaded the wrong libraries"));
    }
}
