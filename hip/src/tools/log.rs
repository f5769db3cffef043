//! The API log: a line as each call starts, and one as it returns (B56).

use super::arguments::{Arguments, Results};
use crate::{
    dispatch::Call,
    report,
    variables::{self, number},
};
use core::{fmt, time::Duration};
use rt_core::{Host, Linux};
use std::{fs::File, io::Write, sync::OnceLock};

/// `LOG_INFO` and `LOG_API` of clr's debug.hpp.
const LEVEL_OF_CALLS: u64 = 3;
const MASK_OF_CALLS: u64 = 1;

/// Set if the log is on. With no file, it goes to stderr.
static LOG: OnceLock<Option<File>> = OnceLock::new();

pub fn start() {
    // The log shows a program's addresses and strings.
    if variables::is_privileged()
        || number("AMD_LOG_LEVEL").is_none_or(|level| level < LEVEL_OF_CALLS)
        || number("AMD_LOG_MASK").is_some_and(|mask| mask & MASK_OF_CALLS == 0)
    {
        return;
    }
    let file = variables::path("AMD_LOG_LEVEL_FILE").and_then(|mut path| {
        path.push(format!("_{}", std::process::id()));
        let file = File::options().create(true).append(true).open(&path);
        file.map_err(|error| report(format_args!("cannot write the log {path:?}: {error}"))).ok()
    });
    _ = LOG.set(file);
}

pub fn is_on() -> bool {
    LOG.get().is_some()
}

#[inline(always)]
pub fn around(call: &Call, proceed: impl FnOnce() -> u64) -> u64 {
    let logged = LOG.get().map(|file| (file.as_ref(), enter(file.as_ref(), call)));
    let result = proceed();
    if let Some((file, start)) = logged {
        leave(file, call, result, start);
    }
    result
}

#[cold]
fn enter(file: Option<&File>, call: &Call) -> Duration {
    write(file, format_args!("{} ( {} )", call.function.name, Arguments(call)));
    Linux.now()
}

#[cold]
fn leave(file: Option<&File>, call: &Call, result: u64, start: Duration) {
    let (name, micros) = (call.function.name, Linux.now().saturating_sub(start).as_micros() as u64);
    write(file, format_args!("{name}: Returned {} : {micros} us", Results(call, result)));
}

/// In one piece, so that threads' lines do not mingle.
fn write(file: Option<&File>, message: fmt::Arguments) {
    // SAFETY: the call only reads.
    let (process, thread) = (std::process::id(), unsafe { libc::gettid() });
    let micros = Linux.now().as_micros() as u64;
    let line = format_args!("{micros} us: [pid:{process} tid:{thread}] {message}");
    match file {
        Some(mut file) => _ = file.write_all(format!("{line}\n").as_bytes()),
        None => report(line),
    }
}
