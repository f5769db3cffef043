//! What a suite tells the harness: its cases, how to start some, and how to read their results.

use crate::conformance::Outcome;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

pub struct Suite {
    /// Of the software, and of AMD's runtime that it runs on.
    pub versions: String,
    pub programs: Vec<Program>,
}

/// Cases that can share a process. Some of them must launch kernels.
pub struct Program {
    pub name: String,
    /// As `bellpull sim --gpu` takes them.
    pub gpus: &'static str,
    pub cases: Vec<String>,
    /// The CPU time that a case may take in the simulator, and again in the program.
    pub limit: Duration,
    /// What a process may take besides, before its first case starts.
    pub start_up: Duration,
    pub start: Start,
}

/// Prepares a process for the cases given, or for some of them: the rest are offered again. The
/// folder is empty, and lasts as long as the process.
pub type Start = Box<dyn Fn(&[&str], &Path) -> Result<Batch>>;

/// Interprets a line of standard output or standard error.
pub type Read = Box<dyn FnMut(&str) -> Option<Event>>;

pub struct Batch {
    /// Runs on AMD's runtime as it stands, and on ours under `bellpull run`.
    pub command: Command,
    pub read: Read,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Event {
    /// A program that never says so must run its cases in the order given.
    Started(String),
    Ended(String, Outcome),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum Runtime {
    Ours,
    Amd,
}

impl Runtime {
    pub const BOTH: [Self; 2] = [Self::Ours, Self::Amd];

    pub fn name(self) -> &'static str {
        match self {
            Self::Ours => "bellpull",
            Self::Amd => "AMD",
        }
    }
}
