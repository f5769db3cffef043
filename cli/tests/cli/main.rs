//! Drives the real binary.

mod atomics;
mod demo;
mod doctor;
mod driver;
mod info;
mod inspect;
mod manual;
mod run;
mod selftest;
mod sim;
mod tracing;
mod virtual_time;

use serde_json::Value;
use std::process::{Command, Output};

fn bellpull(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_bellpull"));
    command.args(arguments).env("PATH", "/usr/bin:/bin");
    command
}

/// `bellpull ARGUMENTS` on a simulated machine with these options.
fn simulated(options: &[&str], arguments: &[&str]) -> Command {
    let mut command = bellpull(&["sim"]);
    command.args(options).arg("--").arg(env!("CARGO_BIN_EXE_bellpull")).args(arguments);
    command
}

/// Parses a command's JSON, all of whose fields the manual must name.
#[track_caller]
fn json(text: &str) -> Value {
    fn check(value: &Value, manual: &str) {
        value.as_array().into_iter().flatten().for_each(|element| check(element, manual));
        for (field, value) in value.as_object().into_iter().flatten() {
            assert!(manual.contains(&format!("`{field}`")), "{field} is not documented");
            let is_map = ["firmware", "parameters", "variables"].contains(&field.as_str());
            if !(is_map && value.is_object()) {
                check(value, manual);
            }
        }
    }
    assert!(text.chars().all(|character| matches!(character, '\n' | ' '..='~')), "{text}");
    let value = serde_json::from_str(text).unwrap();
    check(&value, manual::text().split_once("## JSON").unwrap().1);
    value
}

trait Expect {
    /// Checks the exit code, and returns the standard output and error.
    fn ends_with(&mut self, code: i32) -> (String, String);

    /// Checks that it succeeds with no complaint, and returns the standard output.
    #[track_caller]
    fn prints(&mut self) -> String {
        let (out, errors) = self.ends_with(0);
        assert_eq!(errors, "");
        out
    }

    #[track_caller]
    fn fails_with(&mut self, code: i32, message: &str) {
        let (_, errors) = self.ends_with(code);
        assert!(errors.contains(message), "{errors}");
    }
}

impl Expect for Command {
    #[track_caller]
    fn ends_with(&mut self, code: i32) -> (String, String) {
        let Output { status, stdout, stderr } = self.output().unwrap();
        let [out, errors] =
            [stdout, stderr].map(|text| String::from_utf8_lossy(&text).into_owned());
        assert_eq!(status.code(), Some(code), "{self:?}\n{out}{errors}");
        (out, errors)
    }
}

/// Runs `body` in a copy of this test under `bellpull ARGUMENTS`, and has `check` run that command.
fn as_guest(arguments: &[&str], body: impl FnOnce(), check: impl FnOnce(&mut Command)) {
    if std::env::var_os("BELLPULL_TEST_GUEST").is_some() {
        return body();
    }
    let mut command = bellpull(arguments);
    command.arg("--").args(this_test()).env("BELLPULL_TEST_GUEST", "1");
    check(&mut command);
}

/// The command line that runs the current test alone.
fn this_test() -> [std::ffi::OsString; 3] {
    let name = std::thread::current().name().unwrap().into();
    [std::env::current_exe().unwrap().into(), "--exact".into(), name]
}

fn guest_passes(command: &mut Command) {
    let (out, _) = command.ends_with(0);
    assert!(out.contains("1 passed"), "{out}");
}
