//! The packet log that `BELLPULL_PACKETS` asks for.

use crate::{report, variables};
use core::{
    fmt::Write as _,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};
use rt_core::{Error, Runtime, trace::PacketLog};
use std::{fs::File, io::Write};

/// Each submission is appended in one write before the GPU has it, so the log outlives a hang, and
/// processes can share it.
pub fn observe(runtime: &Runtime) -> rt_core::Result<()> {
    let Some(path) = variables::path("BELLPULL_PACKETS") else { return Ok(()) };
    let file = File::options().create(true).append(true).open(&path).map_err(|error| {
        Error::Setting(
            format!("BELLPULL_PACKETS is {path:?}, which cannot be written: {error}").into(),
        )
    })?;
    let (process, has_failed) = (std::process::id(), AtomicBool::new(false));
    PacketLog::attach(runtime, move |lines| {
        let mut text = String::new();
        lines.lines().for_each(|line| _ = writeln!(text, "{process} {line}"));
        if let Err(error) = (&file).write_all(text.as_bytes())
            && !has_failed.swap(true, Relaxed)
        {
            report(format_args!("packets are missing from the log {path:?}: {error}"));
        }
    })
}
