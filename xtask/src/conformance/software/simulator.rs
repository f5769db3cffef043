//! Runs one process on the simulator, and ends it when a case takes too long.

use super::cpu::CpuTime;
use super::evidence::Evidence;
use super::progress::{CaseResult, Exit, Progress};
use super::suite::{Batch, Program, Runtime};
use crate::conformance::amd_hip::WAIVERS;
use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group, set_parent_process_death_signal};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};
use toolchain::{Run, wrapped};

const POLL: Duration = Duration::from_millis(250);
/// A case that hangs takes no CPU time, so it is ended after this many times its limit.
const PATIENCE: u32 = 30;

pub struct Simulator {
    pub bellpull: PathBuf,
}

impl Simulator {
    /// The standard output of a command that needs a GPU, but is no test: a listing, say.
    pub fn output(&self, command: &Command) -> Result<String> {
        let mut bellpull = Command::new(&self.bellpull);
        bellpull.args(["run", "--sim", "gfx1100", "--"]);
        wrapped(bellpull, command).read()
    }

    /// Gives a result to at least one of `cases`.
    pub fn run(
        &self,
        program: &Program,
        cases: &[&str],
        runtime: Runtime,
        log: &Path,
    ) -> Result<(Vec<CaseResult>, Evidence)> {
        let (ours, theirs) = (tempfile::tempdir()?, tempfile::tempdir()?);
        let mut batch = (program.start)(cases, theirs.path())?;
        let mut simulator = Command::new(&self.bellpull);
        simulator.args(["sim", "--threads=1", "--gpu", program.gpus]).current_dir(theirs.path());
        Evidence::request(&mut simulator, ours.path());
        match runtime {
            Runtime::Ours => simulator.arg("--").arg(&self.bellpull).arg("run"),
            Runtime::Amd => simulator.args(WAIVERS.iter().flat_map(|it| ["--waive", it.rule])),
        };
        simulator.arg("--");
        batch.command = wrapped(simulator, &batch.command);
        let results = watch(batch, program, cases, &mut File::create(log)?)?;
        Ok((results, Evidence::gather(ours.path())?))
    }
}

fn watch(
    Batch { command, mut read }: Batch,
    program: &Program,
    cases: &[&str],
    log: &mut impl Write,
) -> Result<Vec<CaseResult>> {
    writeln!(log, "{command:?}")?;
    let (mut group, lines) = Group::spawn(command)?;
    let mut progress = Progress::new(cases);
    let (mut cpu, mut polled) = (CpuTime::default(), Instant::now());
    let mut last_event = (cpu, polled);
    let exit = loop {
        let line = match lines.recv_timeout(POLL) {
            Ok(line) => Some(line),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) if group.0.wait()?.success() => {
                break Exit::Success;
            }
            Err(RecvTimeoutError::Disconnected) => break Exit::Failure,
        };
        let event = line.as_deref().and_then(&mut read);
        if event.is_some() || polled.elapsed() >= POLL {
            cpu.update(group.0.id());
            polled = Instant::now();
        }
        if let Some(line) = line {
            writeln!(log, "{line}")?;
            if is_failing_finding(&line) {
                progress.taint();
            }
        }
        if event.is_some_and(|event| progress.note(event, cpu.total())) {
            last_event = (cpu, polled);
        }
        let start_up = if progress.has_begun() { Duration::ZERO } else { program.start_up };
        let limit = program.limit + start_up;
        if cpu.most_since(last_event.0) > limit || last_event.1.elapsed() > limit * PATIENCE {
            break Exit::OutOfTime;
        }
    };
    Ok(progress.finish(exit, cpu.total()))
}

fn is_failing_finding(line: &str) -> bool {
    line.split_once("bellpull sim: ").is_some_and(|(_, finding)| {
        finding.starts_with("not simulated")
            || (finding.starts_with("rule ") && !finding.contains("broken (waived)"))
    })
}

/// A process and all that it starts, which end with this value or with us.
struct Group(Child);

impl Group {
    fn spawn(mut command: Command) -> Result<(Self, Receiver<String>)> {
        let (reader, writer) = io::pipe()?;
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).process_group(0);
        // SAFETY: it is a plain system call, which is safe after a fork.
        unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
        let child = command.spawn().with_context(|| format!("cannot start {command:?}"))?;
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            let mut lines = BufReader::new(reader).split(b'\n').map_while(Result::ok);
            lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
        });
        Ok((Self(child), lines))
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        _ = self.0.wait();
    }
}

#[cfg(test)]
mod tests {
    use super::super::suite::Event;
    use super::*;
    use crate::conformance::Outcome::{self, *};

    /// A shell stands in for the simulator. Each line that it prints passes the case of that name.
    fn outcomes(script: &str, limit: Duration) -> Vec<Outcome> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script]);
        let read = Box::new(|line: &str| Some(Event::Ended(line.into(), Passed)));
        let program = Program {
            name: String::new(),
            gpus: "",
            cases: Vec::new(),
            limit,
            start_up: Duration::from_secs(60),
            start: Box::new(|_, _| unreachable!()),
        };
        let results = watch(Batch { command, read }, &program, &["a", "b"], &mut io::sink());
        results.unwrap().iter().map(|result| result.outcome).collect()
    }

    #[test]
    fn a_case_that_never_ends_is_ended() {
        let limit = Duration::from_millis(10);
        assert_eq!(outcomes("echo a; (while :; do :; done); echo b", limit), [Passed, TimedOut]);
        assert_eq!(outcomes("echo a; kill -STOP $$", limit), [Passed, TimedOut]);
    }

    #[test]
    fn crashes_and_unwaived_findings_fail_a_case() {
        let limit = Duration::from_secs(60);
        assert_eq!(outcomes("echo a; kill -KILL $$", limit), [Passed, Failed]);
        let script = "echo 'bellpull sim: rule M9 broken (waived): x'; echo a
                      echo 'bellpull sim: rule M9 broken: x' >&2; echo b";
        assert_eq!(outcomes(script, limit), [Passed, Failed]);
    }
}
