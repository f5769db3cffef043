//! Programs that are written with GoogleTest.

use super::sid;
use super::simulator::Simulator;
use super::suite::{Batch, Event, Program, Start};
use crate::conformance::Outcome;
use anyhow::{Context, Result};
use std::path::PathBuf;
use std::process::Command;
use std::{fs, time::Duration};

/// Linux limits an argument to 128 KiB.
const LONGEST_FILTER: usize = 100_000;

#[derive(Debug, PartialEq, Eq)]
pub struct Test {
    pub name: String,
    /// Its value or its type, if it has either.
    pub parameter: String,
}

impl Test {
    /// For a test in a [`Folder`]: its program, and its name without group or parameter.
    pub fn operation(&self) -> (String, String) {
        let program = self.name.split(' ').next().unwrap_or_default();
        let test = self.name.split('.').nth(1).and_then(|test| test.split('/').next());
        (program.into(), test.unwrap_or_default().into())
    }
}

/// The full names of the tests that `command` would run.
pub fn list(simulator: &Simulator, command: Command) -> Result<Vec<String>> {
    Ok(tests(simulator, command)?.into_iter().map(|test| test.name).collect())
}

/// Runs tests by their full names, in the program that `command` gives.
pub fn start(command: impl Fn() -> Result<Command> + 'static) -> Start {
    Box::new(move |cases, _| {
        Ok(Batch { command: filtered(command()?, cases), read: Box::new(read) })
    })
}

/// Unpacked packages of sid that hold many test programs. A test's name starts with its program's.
#[derive(Clone)]
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn programs(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for package in self.packages()? {
            for file in fs::read_dir(package)? {
                names.push(file?.file_name().display().to_string());
            }
        }
        names.retain(|name| name.starts_with("test_"));
        names.sort();
        Ok(names)
    }

    pub fn list(&self, simulator: &Simulator, programs: &[impl AsRef<str>]) -> Result<Vec<Test>> {
        let mut all = Vec::new();
        for program in programs.iter().map(AsRef::as_ref) {
            let found = tests(simulator, self.command(program)?)?.into_iter();
            all.extend(found.map(|test| Test { name: format!("{program} {}", test.name), ..test }));
        }
        Ok(all)
    }

    pub fn program(&self, name: &str, tests: Vec<Test>, limit: Duration) -> Program {
        let folder = self.clone();
        Program {
            name: name.into(),
            gpus: "gfx1100",
            cases: tests.into_iter().map(|test| test.name).collect(),
            limit,
            start_up: Duration::from_secs(30),
            start: Box::new(move |cases, _| folder.batch(cases)),
        }
    }

    /// Runs those of `cases` that lie in the same program as the first.
    fn batch(&self, cases: &[&str]) -> Result<Batch> {
        let program = cases[0].split(' ').next().unwrap_or_default();
        let prefix = format!("{program} ");
        let tests: Vec<_> = cases.iter().filter_map(|case| case.strip_prefix(&prefix)).collect();
        let read = move |line: &str| {
            let mut event = read(line)?;
            let (Event::Started(name) | Event::Ended(name, _)) = &mut event;
            name.insert_str(0, &prefix);
            Some(event)
        };
        Ok(Batch { command: filtered(self.command(program)?, &tests), read: Box::new(read) })
    }

    fn command(&self, program: &str) -> Result<Command> {
        let mut places = self.packages()?.into_iter().map(|package| package.join(program));
        let file = places.find(|file| file.exists()).with_context(|| format!("no {program}"))?;
        sid::command(&[&self.0], &file)
    }

    fn packages(&self) -> Result<Vec<PathBuf>> {
        fs::read_dir(self.0.join("usr/libexec/rocm"))?.map(|entry| Ok(entry?.path())).collect()
    }
}

fn tests(simulator: &Simulator, mut command: Command) -> Result<Vec<Test>> {
    Ok(parse_list(&simulator.output(command.arg("--gtest_list_tests"))?))
}

/// rocBLAS ignores a filter that is not among its arguments.
fn filtered(mut command: Command, tests: &[&str]) -> Command {
    let mut filter = String::from("--gtest_filter=");
    for test in tests {
        if filter.len() < LONGEST_FILTER {
            filter.extend([test, ":"]);
        }
    }
    command.args(["--gtest_color=no", filter.trim_end_matches(':')]);
    command
}

fn parse_list(text: &str) -> Vec<Test> {
    let mut group = None;
    let mut tests = Vec::new();
    for line in text.lines() {
        let (name, comment) = line.split_once("  # ").unwrap_or((line, ""));
        let parameter = comment.split_once(" = ").map_or("", |(_, parameter)| parameter);
        match name.strip_prefix("  ") {
            Some(test) => tests.extend(group.map(|(group, of_group)| Test {
                name: format!("{group}{test}"),
                parameter: format!("{of_group}{parameter}"),
            })),
            None => {
                group = (name.ends_with('.') && !name.contains(' ')).then_some((name, parameter))
            }
        }
    }
    tests.retain(|test| !test.name.contains("DISABLED_"));
    tests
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
        let test = |name: &str, it: &str| Test { name: name.into(), parameter: it.into() };
        assert_eq!(parse_list(text), [test("Scan/0.Sum", "int"), test("All/Sort.Keys/1", "4")]);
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
