//! Why some directed tests pass on neither runtime.

/// A cause, and the starts of the names of the tests that have it.
const CAUSES: &[(&str, &[&str])] = &[];

pub fn of(test: &str) -> Option<&'static str> {
    let name = test.rsplit('/').next().unwrap_or(test);
    let matches = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    CAUSES.iter().find(|(_, starts)| matches(starts)).map(|&(cause, _)| cause)
}
