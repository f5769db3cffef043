//! The table of results, and what it leaves to explain.

use super::Outcome;
use super::case::{Case, CaseResult, Machine};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

#[derive(Default)]
pub struct Report {
    rows: Vec<Row>,
    /// By reason, the cases and their GPUs.
    left_out: BTreeMap<String, BTreeMap<String, Vec<String>>>,
    waivers: BTreeSet<String>,
    failures: Vec<String>,
}

struct Row {
    suite: String,
    machine: Machine,
    /// Passed, failed, timed out, left out.
    counts: [u32; 4],
}

impl Report {
    pub fn add(&mut self, suite: &str, case: &Case, result: CaseResult) {
        let column = match &result.outcome {
            Outcome::Passed => 0,
            Outcome::Failed => 1,
            Outcome::TimedOut => 2,
            Outcome::Skipped => 3,
        };
        self.row(suite, &case.machine).counts[column] += 1;
        match result.outcome {
            Outcome::Passed => {}
            Outcome::Skipped => {
                let reason = result.why_skipped.unwrap_or_default();
                let machines = self.left_out.entry(reason).or_default().entry(case.name.clone());
                machines.or_default().push(case.machine.to_string());
            }
            bad => self.failures.push(format!("{suite}: {case}: {bad}: {}", result.log.display())),
        }
        let waivers = result.waived.iter();
        self.waivers
            .extend(waivers.map(|waiver| format!("{suite}, {}: {}", waiver.rule, waiver.reason)));
    }

    fn row(&mut self, suite: &str, machine: &Machine) -> &mut Row {
        match self.rows.iter().position(|row| row.suite == suite && row.machine == *machine) {
            Some(index) => &mut self.rows[index],
            None => self.rows.push_mut(Row {
                suite: suite.into(),
                machine: machine.clone(),
                counts: [0; 4],
            }),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn is_clean(&self) -> bool {
        self.failures.is_empty()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let left_out = self.left_out.iter().map(|(reason, cases)| {
            let cases = cases
                .iter()
                .map(|(name, machines)| format!("\n    {name} on {}", machines.join(", ")));
            format!("{reason}{}", cases.collect::<String>())
        });
        list(f, "Left out", left_out)?;
        list(f, "Waivers used", &self.waivers)?;
        list(f, "Not passed", &self.failures)?;

        let width = self.rows.iter().map(|row| row.machine.to_string().len()).max().unwrap_or(0);
        writeln!(f, "Suite      {:width$}  Passed  Failed  Timed out  Left out", "Machine")?;
        for Row { suite, machine, counts: [passed, failed, timed_out, left_out] } in &self.rows {
            let machine = machine.to_string();
            writeln!(
                f,
                "{suite:10} {machine:width$} {passed:7} {failed:7} {timed_out:10} {left_out:9}"
            )?;
        }
        Ok(())
    }
}

pub fn list(
    f: &mut fmt::Formatter<'_>,
    title: &str,
    items: impl IntoIterator<Item: fmt::Display>,
) -> fmt::Result {
    let lines: String = items.into_iter().map(|item| format!("  {item}\n")).collect();
    if lines.is_empty() { Ok(()) } else { writeln!(f, "{title}:\n{lines}") }
}
