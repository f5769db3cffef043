//! Both ends of a question to a child process, whose answer is JSON on its standard output.

use super::report::{Outcome, Verdict};
use crate::output;
use anyhow::{Context, Result, ensure};
use rustix::process::{Signal, set_parent_process_death_signal};
use serde::de::DeserializeOwned;
use std::io::{self, Read};
use std::path::Path;
use std::process::{self, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, panic, sync::mpsc, thread};

/// Runs this program with `arguments`. None if it has not ended within `limit`.
pub fn ask<T: DeserializeOwned>(arguments: &[&str], limit: Duration) -> Result<Option<T>> {
    let mut command = Command::new(env::current_exe().context("cannot find myself")?);
    answer_of(command.args(arguments), limit)
}

/// A process that is stuck in the driver outlives SIGKILL. So nothing here waits without a limit,
/// and the child has none of our own streams, which a reader would wait for.
fn answer_of<T: DeserializeOwned>(command: &mut Command, limit: Duration) -> Result<Option<T>> {
    let deadline = Instant::now() + limit;
    let (mut reader, writer) = io::pipe()?;
    let spawned = command.stdin(Stdio::null()).stdout(writer).stderr(Stdio::null()).spawn();
    // The command has kept a copy of the writer.
    command.stdout(Stdio::null());
    let mut child = spawned.context("its process cannot start")?;
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let mut bytes = Vec::new();
        sender.send(reader.read_to_end(&mut bytes).map(|_| bytes))
    });

    let answer = receiver.recv_timeout(limit);
    // The driver can also stick as it tears the process down, after the pipe has closed.
    while child.try_wait()?.is_none() && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(1));
    }
    let (Ok(answer), Some(status)) = (answer, child.try_wait()?) else {
        _ = child.kill();
        return Ok(None);
    };
    ensure!(status.code().is_some(), "its process ended with {status}");
    serde_json::from_slice(&answer?).with_context(|| format!("it gave no answer, and {status}"))
}

/// Is the child: prints what `check` finds.
pub fn serve(check: impl FnOnce() -> Verdict) -> Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    panic::set_hook(Box::new(|panic| {
        // The whole path would name the user who built the program.
        let file = panic.location().and_then(|at| Some((Path::new(at.file()).file_name()?, at)));
        let place = file.map(|(name, at)| format!(" at {}:{}", name.display(), at.line()));
        let (place, message) = (place.unwrap_or_default(), panic.payload_as_str().unwrap_or("?"));
        _ = tell(&Outcome::Failed.because(format!("bellpull panicked{place}: {message}")));
        process::exit(1)
    }));
    tell(&check())
}

fn tell(verdict: &Verdict) -> Result<()> {
    output::print(&output::json(verdict)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(script: &str, limit: Duration) -> Result<Option<u32>, String> {
        let answer = answer_of(Command::new("/bin/sh").args(["-c", script]), limit);
        answer.map_err(|error| error.to_string())
    }

    #[test]
    fn an_answer_counts_only_if_the_process_ends_by_itself() {
        let (long, short) = (Duration::from_secs(60), Duration::from_millis(200));
        assert_eq!(answer("echo 7; exit 1", long), Ok(Some(7)));
        assert!(answer("echo 7; kill -9 $$", long).unwrap_err().contains("SIGKILL"));
        assert!(answer("exit 3", long).unwrap_err().contains("no answer, and exit status: 3"));
        assert_eq!(answer("exec /bin/sleep 600", short), Ok(None));
        assert_eq!(answer("echo 7; exec /bin/sleep 600 >&-", short), Ok(None));
    }

    /// The subshell stands for what SIGKILL does not end. It lasts until the folder goes.
    #[test]
    fn nothing_waits_for_a_process_that_will_not_die() {
        let folder = tempfile::tempdir().unwrap();
        let script = format!("(while [ -d {:?} ]; do /bin/sleep 0.1; done) & wait", folder.path());
        assert_eq!(answer(&script, Duration::from_millis(200)), Ok(None));
    }
}
