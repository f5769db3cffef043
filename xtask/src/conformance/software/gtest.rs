//! Programs that are written with GoogleTest.

use super::simulator::Simulator;
use super::suite::{Batch, Event, Outcome, Start};
use anyhow::Result;
use std::process::Command;

/// Linux limits an argument to 128 KiB.
const LONGEST_FILTER: usize = 100_000;

/// The full names of the tests that `command` would run.
pub fn list(simulator: &Simulator, mut command: Command) -> Result<Vec<String>> {
    Ok(parse_list(&simulator.output(command.arg("--gtest_list_tests"))?))
}

/// Runs tests by their full names, in the program that `command` gives.
pub fn start(command: impl Fn() -> Result<Command> + 'static) -> Start {
    Box::new(move |cases, _| {
        // rocBLAS ignores a filter that is not among its arguments.
        let mut filter = String::from("--gtest_filter=");
        for case in cases {
            if filter.len() < LONGEST_FILTER {
                filter.extend([case, ":"]);
            }
        }
        let mut command = command()?;
        command.args(["--gtest_color=no", filter.trim_end_matches(':')]);
        Ok(Batch { command, read: Box::new(read) })
    })
}

fn parse_list(text: &str) -> Vec<String> {
    let mut group = None;
    let mut names = Vec::new();
    for line in text.lines() {
        let name = line.split("  #").next().unwrap_or(line);
        match name.strip_prefix("  ") {
            Some(test) => names.extend(group.map(|group| format!("{group}{test}"))),
            None => group = Some(name).filter(|name| name.ends_with('.') && !name.contains(' ')),
        }
    }
    names.retain(|name| !name.contains("DISABLED_"));
    names
}

fn read(line: &str) -> Option<Event> {
    let name = |mark| Some(line.split_once(mark)?.1.split([' ', ',']).next()?.to_owned());
    let ends = [
        ("[       OK ] ", Outcome::Passed),
        ("[  FAILED  ] ", Outcome::Failed),
        ("[  SKIPPED ] ", Outcome::Skipped),
    ];
    let ended = ends.into_iter().find_map(|(mark, it)| Some(Event::Ended(name(mark)?, it)));
    ended.or_else(|| name("[ RUN      ] ").map(Event::Started))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_gives_full_names_amid_other_output() {
        let text = "It may take a while.\n  Device 0\nScan/0.  # TypeParam = int\n  Sum\n  \
                    DISABLED_Slow\nAll/Sort.\n  Keys/1  # GetParam() = 4\n";
        assert_eq!(parse_list(text), ["Scan/0.Sum", "All/Sort.Keys/1"]);
    }

    #[test]
    fn results_are_read_wherever_they_stand_in_a_line() {
        assert_eq!(read("[ RUN      ] A.b"), Some(Event::Started("A.b".into())));
        let ended = |outcome| Some(Event::Ended("A.b/0".into(), outcome));
        assert_eq!(read("...[       OK ] A.b/0 (3 ms)"), ended(Outcome::Passed));
        assert_eq!(read("[  FAILED  ] A.b/0, where GetParam() = 4 (0 ms)"), ended(Outcome::Failed));
        assert_eq!(read("[----------] 2 tests from A"), None);
    }
}
