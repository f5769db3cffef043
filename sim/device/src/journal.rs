//! Where findings and records gather until a front end takes them.

use crate::{Config, Finding, Record, Rule, Verdict};
use std::collections::HashMap;

/// A client that breaks a rule in a loop would otherwise bury its other findings.
const FINDINGS_PER_RULE: u32 = 8;

pub(crate) struct Journal {
    waivers: Vec<Rule>,
    counts: HashMap<Verdict, u32>,
    pub findings: Vec<Finding>,
    pub tracing: bool,
    pub records: Vec<Record>,
}

impl Journal {
    pub fn new(config: &Config) -> Self {
        Self {
            waivers: config.waivers.clone(),
            counts: HashMap::new(),
            findings: Vec::new(),
            tracing: config.trace,
            records: Vec::new(),
        }
    }

    pub fn report(&mut self, verdict: Verdict, message: String) {
        let mut finding = Finding { verdict, message, waived: false };
        if let Some(rule) = finding.rule() {
            let count = self.counts.entry(verdict).or_default();
            if *count == FINDINGS_PER_RULE {
                return;
            }
            *count += 1;
            finding.waived = self.waivers.contains(&rule);
        }
        self.findings.push(finding);
    }

    pub fn imprudent(&mut self, rule: Rule, message: String) {
        self.report(Verdict::Imprudent(rule), message);
    }

    pub fn record(&mut self, record: impl FnOnce() -> Record) {
        if self.tracing {
            self.records.push(record());
        }
    }
}
