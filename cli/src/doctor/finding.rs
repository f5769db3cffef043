//! One thing that is wrong, and its remedy.

use crate::output::printable;
use serde::{Deserialize, Serialize};
use std::fmt;

/// The kinds of finding. Scripts rely on their names, which `docs/commands.md` lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    Wsl,
    NoCard,
    OtherDriver,
    DriverBlocked,
    DriverNotInstalled,
    DriverNotLoaded,
    CardNotTaken,
    NoAmdkfd,
    CardNotListed,
    DeviceNotGiven,
    DeviceMissing,
    DeviceCgroup,
    DeviceMode,
    NotInGroup,
    GroupNotInEffect,
    SecurityPolicy,
    DriverError,
    UnknownChip,
    OldKernel,
    Hidden,
    Override,
    BadVariable,
    NoAtomics,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Finding {
    pub cause: Cause,
    pub problem: String,
    pub remedy: String,
    /// Shell commands that carry the remedy out, or that say more.
    pub commands: Vec<String>,
}

impl Cause {
    pub fn finding(self, problem: impl Into<String>, remedy: impl Into<String>) -> Finding {
        Finding { cause: self, problem: problem.into(), remedy: remedy.into(), commands: vec![] }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl Finding {
    pub fn run(mut self, command: impl Into<String>) -> Self {
        self.commands.push(command.into());
        self
    }

    /// Ends with the command that shows the driver's own account.
    pub fn read_the_log(self) -> Self {
        self.run("sudo dmesg | grep -E 'amdgpu|kfd'")
    }
}

/// Joins findings that have one remedy, as a machine's device nodes often do.
pub fn merge(findings: Vec<Finding>) -> Vec<Finding> {
    let mut merged = Vec::<Finding>::new();
    for new in findings {
        let is_alike = |old: &&mut Finding| {
            (old.cause, &old.remedy, &old.commands) == (new.cause, &new.remedy, &new.commands)
        };
        match merged.iter_mut().find(is_alike) {
            Some(old) if old.problem.contains(&new.problem) => {}
            Some(old) => old.problem = format!("{} {}", old.problem, new.problem),
            None => merged.push(new),
        }
    }
    merged
}

/// One word of a shell command.
pub fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| "''".into(), String::from)
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}\n  {}", printable(&self.problem), printable(&self.remedy))?;
        self.commands.iter().try_for_each(|command| writeln!(f, "    {}", printable(command)))
    }
}
