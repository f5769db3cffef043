//! Follows a process through its cases, and decides which one to blame when it goes wrong.

use super::suite::Event;
use crate::conformance::Outcome;
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CaseResult {
    pub case: String,
    pub outcome: Outcome,
    /// Of CPU time, in the simulator and the program together.
    pub seconds: f32,
}

pub enum Exit {
    Success,
    Failure,
    OutOfTime,
}

pub struct Progress<'a> {
    pending: Vec<&'a str>,
    running: Option<&'a str>,
    /// Whether the simulator has complained of the case that is to end next.
    is_tainted: bool,
    has_begun: bool,
    /// The CPU time at the last event.
    mark: Duration,
    results: Vec<CaseResult>,
}

impl<'a> Progress<'a> {
    pub fn new(cases: &[&'a str]) -> Self {
        Self {
            pending: cases.to_vec(),
            running: None,
            is_tainted: false,
            has_begun: false,
            mark: Duration::ZERO,
            results: Vec::new(),
        }
    }

    pub fn has_begun(&self) -> bool {
        self.has_begun
    }

    /// Says whether the event concerned a case that was asked for, and has not yet ended.
    pub fn note(&mut self, event: Event, cpu: Duration) -> bool {
        let (Event::Started(name) | Event::Ended(name, _)) = &event;
        let Some(index) = self.pending.iter().position(|case| case == name) else { return false };
        match event {
            Event::Started(_) => self.running = Some(self.pending[index]),
            Event::Ended(_, outcome) => self.end(index, outcome, cpu),
        }
        (self.has_begun, self.mark) = (true, cpu);
        true
    }

    /// A finding that fails the run may be printed just after its case has ended. Then it costs
    /// the next case its pass, or the last, so that none goes uncounted.
    pub fn taint(&mut self) {
        self.is_tainted = true;
    }

    /// At least one case gets a result, so that repeated attempts come to an end.
    pub fn finish(mut self, exit: Exit, cpu: Duration) -> Vec<CaseResult> {
        let running = self.pending.iter().position(|case| Some(*case) == self.running);
        // A program may end with a bad status only because some case has failed.
        let has_failure = self.results.iter().any(|result| result.outcome == Outcome::Failed);
        let (outcome, is_unexplained) = match exit {
            Exit::OutOfTime => (Outcome::TimedOut, true),
            Exit::Failure => (Outcome::Failed, self.is_tainted || !has_failure),
            Exit::Success => (Outcome::Failed, self.is_tainted),
        };
        if let Some(index) = running {
            self.end(index, outcome, cpu);
        } else if self.results.is_empty() || (is_unexplained && !self.pending.is_empty()) {
            self.end(0, outcome, cpu);
        } else if let (true, Some(last)) = (is_unexplained, self.results.last_mut()) {
            last.outcome = outcome;
        }
        self.results
    }

    fn end(&mut self, index: usize, outcome: Outcome, cpu: Duration) {
        let outcome = if self.is_tainted { Outcome::Failed } else { outcome };
        let seconds = cpu.saturating_sub(self.mark).as_secs_f32();
        self.results.push(CaseResult { case: self.pending.remove(index).into(), outcome, seconds });
        (self.running, self.is_tainted) = (None, false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of cases a, b and c: `a?` starts one, `a+` passes it, `a-` fails it, and `!` is a finding.
    fn outcomes(script: &str, exit: Exit) -> String {
        let mut progress = Progress::new(&["a", "b", "c"]);
        for step in script.split_whitespace() {
            let (name, verb) = step.split_at(step.len() - 1);
            let event = match verb {
                "?" => Event::Started(name.into()),
                "+" => Event::Ended(name.into(), Outcome::Passed),
                "-" => Event::Ended(name.into(), Outcome::Failed),
                _ => {
                    progress.taint();
                    continue;
                }
            };
            progress.note(event, Duration::ZERO);
        }
        let results = progress.finish(exit, Duration::ZERO).into_iter();
        results.map(|it| format!("{} {}", it.case, it.outcome)).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn a_crash_or_a_time_out_costs_only_the_running_case() {
        assert_eq!(outcomes("a? a+ c?", Exit::Failure), "a passed, c FAILED");
        assert_eq!(outcomes("a? a+ c?", Exit::OutOfTime), "a passed, c TIMED OUT");
        assert_eq!(outcomes("a? a+ c?", Exit::Success), "a passed, c FAILED");
        assert_eq!(outcomes("a+", Exit::Failure), "a passed, b FAILED");
    }

    #[test]
    fn a_process_may_leave_cases_for_the_next_but_not_all() {
        assert_eq!(outcomes("b+", Exit::Success), "b passed");
        assert_eq!(outcomes("b-", Exit::Failure), "b FAILED");
        assert_eq!(outcomes("", Exit::Success), "a FAILED");
        assert_eq!(outcomes("z? z+", Exit::Success), "a FAILED");
    }

    #[test]
    fn a_bad_end_counts_unless_a_failure_explains_it() {
        assert_eq!(outcomes("a+ b+ c+", Exit::Failure), "a passed, b passed, c FAILED");
        assert_eq!(outcomes("a+ b+ c+", Exit::OutOfTime), "a passed, b passed, c TIMED OUT");
        assert_eq!(outcomes("a- b+ c+", Exit::Failure), "a FAILED, b passed, c passed");
    }

    #[test]
    fn a_finding_of_the_simulator_costs_a_pass() {
        assert_eq!(outcomes("a? ! a+ b+ c+", Exit::Failure), "a FAILED, b passed, c passed");
        assert_eq!(outcomes("a- b+ c+ !", Exit::Failure), "a FAILED, b passed, c FAILED");
    }
}
