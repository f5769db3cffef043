//! The program that a command runs, and the exit statuses that are ours rather than its own.

use sim_launcher::Error;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

#[derive(clap::Args)]
pub struct Program {
    /// The program to run, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    words: Vec<OsString>,
}

impl Program {
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]);
        command
    }
}

/// Statuses from 125 on mean what they do for `env` and `timeout`.
#[derive(Clone, Copy)]
pub enum Failure {
    Other = 1,
    BrokenRule = 123,
    CannotSimulate = 125,
    CannotRun = 126,
    NotFound = 127,
}

impl From<Failure> for ExitStatus {
    fn from(failure: Failure) -> Self {
        Self::from_raw((failure as i32) << 8)
    }
}

pub fn status_if(succeeded: bool) -> ExitStatus {
    if succeeded { ExitStatus::default() } else { Failure::Other.into() }
}

pub fn status_for(error: &anyhow::Error) -> ExitStatus {
    ExitStatus::from(match error.downcast_ref() {
        Some(Error::Start { source, .. }) if source.kind() == ErrorKind::NotFound => {
            Failure::NotFound
        }
        Some(Error::Start { .. }) => Failure::CannotRun,
        Some(_) => Failure::CannotSimulate,
        None => Failure::Other,
    })
}
