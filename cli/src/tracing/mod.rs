//! `bellpull run --trace` and `--packets`. The library writes both files, and variables name them.

mod reading;
mod summary;

use anyhow::{Context, Result, ensure};
use rt_core::trace::HEAD;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use summary::Summary;

#[derive(clap::Args)]
pub struct Tracing {
    /// Write a timeline of calls, kernels and copies that Perfetto opens, and print a summary
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Trace nothing until the program calls hipProfilerStart
    #[arg(long, requires = "trace")]
    trace_paused: bool,
    /// Write each AQL, PM4 and SDMA packet that is sent, decoded
    #[arg(long, value_name = "FILE")]
    packets: Option<PathBuf>,
}

impl Tracing {
    /// Empties the files, and tells `command` and its descendants of them.
    pub fn prepare(&self, command: &mut Command) -> Result<()> {
        let trace = self.trace.as_ref().map(path::absolute).transpose()?;
        let packets = self.packets.as_ref().map(path::absolute).transpose()?;
        ensure!(trace.is_none() || trace != packets, "--trace and --packets name the same file");
        if let Some(path) = trace {
            empty_trace(&path).with_context(|| format!("cannot write the trace {path:?}"))?;
            command.env("BELLPULL_TRACE", path);
            command.env("BELLPULL_TRACE_PAUSED", if self.trace_paused { "1" } else { "0" });
        }
        if let Some(path) = packets {
            empty(&path).with_context(|| format!("cannot write the packet log {path:?}"))?;
            command.env("BELLPULL_PACKETS", path);
        }
        Ok(())
    }

    /// Mends the trace if a process died writing it, and prints its summary. The exit status stays
    /// the program's.
    pub fn finish(&self, is_simulated: bool) {
        let Some(path) = &self.trace else { return };
        let mut summary = Summary::default();
        let text = match reading::read_and_mend(path, |event| summary.add(event)) {
            Err(error) => format!("bellpull: cannot read the trace {path:?}: {error:#}\n"),
            Ok(()) if summary.is_empty() => {
                format!("bellpull: no HIP call was traced in {path:?}\n")
            }
            Ok(()) => {
                let note = if is_simulated { " Its times are simulated." } else { "" };
                format!("bellpull: the trace is in {path:?}.{note}\n{summary}")
            }
        };
        _ = io::stderr().write_all(text.as_bytes());
    }
}

/// Refuses a program, which is what `--trace ./program argument` would name.
fn empty(path: &Path) -> Result<()> {
    let metadata = fs::metadata(path).ok().filter(fs::Metadata::is_file);
    if metadata.is_some_and(|metadata| metadata.permissions().mode() & 0o111 != 0) {
        let start = start_of(path)?;
        ensure!(!start.starts_with(b"\x7fELF") && !start.starts_with(b"#!"), "it is a program");
    }
    Ok(File::create(path).map(drop)?)
}

fn empty_trace(path: &Path) -> Result<()> {
    if let Ok(metadata) = fs::metadata(path) {
        ensure!(metadata.is_file(), "it is not a regular file");
        // A program may still have it mapped, and would die if it shrank.
        if start_of(path)? == HEAD.as_bytes() {
            _ = fs::remove_file(fs::canonicalize(path)?);
        }
    }
    empty(path)
}

fn start_of(path: &Path) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    File::open(path)?.take(HEAD.len() as u64).read_to_end(&mut start)?;
    Ok(start)
}
