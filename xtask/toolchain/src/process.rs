//! Running other programs, with failures that show the command.

use anyhow::{Context, Result, ensure};
use std::process::Command;

/// Runs a command to its end. Anything but exit status 0 is an error.
pub trait Run {
    /// Runs it with our own output streams.
    fn run(&mut self) -> Result<()>;

    /// Returns its standard output. Nothing that it prints is shown unless it fails.
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| format!("cannot start {self:?}"))?;
        ensure!(status.success(), "{self:?} failed ({status})");
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let output = self.output().with_context(|| format!("cannot start {self:?}"))?;
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|s| String::from_utf8_lossy(s));
        ensure!(output.status.success(), "{self:?} failed ({})\n{stdout}{stderr}", output.status);
        Ok(stdout.into_owned())
    }
}

/// Appends `inner` to a command that runs its arguments, such as `bellpull sim --` or `valgrind`.
/// The variables and working folder of `inner` apply to both.
pub fn wrapped(mut outer: Command, inner: &Command) -> Command {
    outer.arg(inner.get_program()).args(inner.get_args());
    for (name, value) in inner.get_envs() {
        match value {
            Some(value) => outer.env(name, value),
            None => outer.env_remove(name),
        };
    }
    if let Some(folder) = inner.get_current_dir() {
        outer.current_dir(folder);
    }
    outer
}

/// `command`, ended with its children after `seconds`. Its exit status is then 124.
pub fn time_limited(seconds: u32, command: &Command) -> Command {
    let mut timeout = Command::new("/usr/bin/timeout");
    timeout.args(["--verbose", "--kill-after=5", &seconds.to_string()]);
    wrapped(timeout, command)
}
