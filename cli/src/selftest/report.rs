//! What `selftest` prints. It is meant for others, so it names no user, host or serial number.

use super::checks::{Check, NOT_CHECKED};
use crate::doctor::{Cause, Diagnosis};
use crate::{gpu::Gpu, output::printable, system::Platform};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, time::Duration};

#[derive(Serialize)]
pub struct Report {
    pub passed: bool,
    system: Platform,
    driver: Option<String>,
    variables: BTreeMap<String, String>,
    /// What `doctor` finds. Its sentences may hold names.
    findings: Vec<Cause>,
    pub gpus: Vec<Section>,
    /// Why no GPU was checked.
    error: Option<String>,
}

#[derive(Serialize)]
pub struct Section {
    #[serde(flatten)]
    pub gpu: Gpu,
    pub checks: Vec<Row>,
}

#[derive(Serialize)]
pub struct Row {
    name: &'static str,
    claim: &'static str,
    #[serde(flatten)]
    verdict: Verdict,
    milliseconds: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Verdict {
    pub outcome: Outcome,
    /// The reason or, for a pass, any figure that was measured.
    pub detail: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Passed,
    Failed,
    Hung,
    NotApplicable,
    Skipped,
}

impl Outcome {
    const ALL: [Self; 5] =
        [Self::Passed, Self::Failed, Self::Hung, Self::NotApplicable, Self::Skipped];

    pub fn because(self, detail: impl ToString) -> Verdict {
        Verdict { outcome: self, detail: Some(detail.to_string()) }
    }

    fn is_bad(self) -> bool {
        matches!(self, Self::Failed | Self::Hung)
    }

    fn word(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "FAILED",
            Self::Hung => "HUNG",
            Self::NotApplicable => "not applicable",
            Self::Skipped => "skipped",
        }
    }
}

impl Row {
    pub fn new(&Check { name, claim, .. }: &Check, verdict: Verdict, time: Duration) -> Self {
        Self { name, claim, verdict, milliseconds: time.as_millis() as u64 }
    }

    pub fn label(name: &str) -> String {
        format!("  {name:18}")
    }

    pub fn result(&self) -> String {
        let Verdict { outcome, detail } = &self.verdict;
        let detail = detail.as_ref().map(|detail| format!(": {}", printable(detail)));
        let claim =
            outcome.is_bad().then(|| format!("{}expected: {}\n", Self::label(""), self.claim));
        format!("{}{}\n{}", outcome.word(), detail.unwrap_or_default(), claim.unwrap_or_default())
    }
}

impl Report {
    pub fn new<'a>(
        system: Platform,
        variables: impl Iterator<Item = (&'a String, &'a String)>,
        diagnosis: &Diagnosis,
        error: Option<String>,
    ) -> Self {
        Self {
            passed: false,
            system,
            driver: diagnosis.driver.clone(),
            variables: variables.map(|(name, value)| (name.clone(), numbers_only(value))).collect(),
            findings: diagnosis.findings.iter().map(|finding| finding.cause).collect(),
            gpus: Vec::new(),
            error,
        }
    }

    fn outcomes(&self) -> impl Iterator<Item = Outcome> {
        self.gpus.iter().flat_map(|gpu| &gpu.checks).map(|row| row.verdict.outcome)
    }

    /// A GPU that the driver could not start has failed, though it has no rows.
    pub fn has_passed(&self) -> bool {
        self.outcomes().any(|outcome| outcome == Outcome::Passed)
            && !self.outcomes().any(Outcome::is_bad)
            && !self.findings.contains(&Cause::DriverError)
    }

    pub fn heading(&self) -> String {
        let variables = self.variables.iter().map(|(name, value)| format!("{name}={value}"));
        let lines = [
            ("Driver: amdkfd", Vec::from_iter(self.driver.clone())),
            ("Variables:", variables.collect()),
            ("`bellpull doctor` finds:", self.findings.iter().map(Cause::to_string).collect()),
        ];
        let lines = lines.iter().filter(|(_, values)| !values.is_empty());
        let lines =
            lines.map(|(label, values)| format!("{label} {}\n", printable(&values.join(" "))));
        self.system.to_string() + &String::from_iter(lines)
    }

    pub fn ending(&self) -> String {
        if let Some(error) = &self.error {
            return format!("\n{}\n", printable(error));
        }
        let tally = Outcome::ALL.into_iter().filter_map(|kind| {
            let count = self.outcomes().filter(|&outcome| outcome == kind).count();
            (count > 0).then(|| format!("{count} {}", kind.word()))
        });
        let place = if self.system.simulated { ", in simulation" } else { "" };
        format!("\n{}{place}.\nNot checked: {NOT_CHECKED}.\n", Vec::from_iter(tally).join(", "))
    }
}

/// Indices and versions are kept. A UUID is a serial number.
fn numbers_only(value: &str) -> String {
    let is_plain = !value.contains(char::is_alphabetic);
    if is_plain { value.into() } else { "(withheld)".into() }
}
