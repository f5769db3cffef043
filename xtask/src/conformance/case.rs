//! One run of an outside program on one simulated machine.

use super::Outcome;
use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group};
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::{fmt, time::Duration};
use toolchain::{workspace, wrapped};

const HARSH_SEED: &str = "1";
/// The exit status of `timeout` when the time ran out.
const TIMED_OUT: i32 = 124;

pub struct Case {
    pub name: String,
    pub machine: Machine,
    /// Whether CI runs it.
    pub quick: bool,
    pub plan: Plan,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Machine {
    /// As `bellpull sim --gpu` takes them.
    pub gpus: String,
    pub harsh: bool,
}

pub enum Plan {
    Run(Trial),
    LeaveOut { reason: &'static str },
}

pub struct Trial {
    /// Builds the program, if that is still to do.
    pub command: Box<dyn Fn() -> Result<Command>>,
    pub limit: Duration,
    /// Text that the program prints only once it has checked its result.
    pub proof: String,
    /// Text with which the program says that it has skipped its work.
    pub skip_mark: Option<&'static str>,
    pub waivers: Vec<&'static Waiver>,
}

/// Leave for an outside client to break a rule of the driver contract.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Waiver {
    pub rule: &'static str,
    pub reason: &'static str,
}

pub struct CaseResult {
    pub outcome: Outcome,
    pub why_skipped: Option<String>,
    pub log: PathBuf,
    /// The waivers that the run had need of.
    pub waived: Vec<&'static Waiver>,
}

pub struct Runner {
    pub bellpull: PathBuf,
    /// Whether to repeat cases that have passed.
    pub again: bool,
}

impl Runner {
    pub fn run(&self, suite: &str, case: &Case) -> Result<CaseResult> {
        let folder = workspace().join("target/conformance").join(suite);
        let stem = case.to_string().replace(|c: char| !c.is_alphanumeric() && c != '.', "-");
        let [log, mark] = ["log", "passed"].map(|kind| folder.join(format!("{stem}.{kind}")));
        let trial = match &case.plan {
            Plan::Run(trial) => trial,
            &Plan::LeaveOut { reason } => {
                let (outcome, why_skipped) = (Outcome::Skipped, Some(reason.into()));
                return Ok(CaseResult { outcome, why_skipped, log, waived: Vec::new() });
            }
        };

        let mut command = wrapped(self.simulator(&case.machine, trial), &(trial.command)()?);
        let identity = identity(&command);
        let has_passed = fs::read_to_string(&mark).is_ok_and(|text| text == identity);
        let status = if has_passed && log.exists() && !self.again {
            eprint!("already ");
            ExitStatus::default()
        } else {
            fs::create_dir_all(&folder)?;
            fs::write(&mark, "")?;
            let file = File::create(&log)?;
            command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file);
            let mut timeout =
                command.current_dir(&folder).spawn().context("cannot start timeout")?;
            let status = timeout.wait()?;
            // It leads a group. A test that fails can leave forked children there, spinning.
            _ = kill_process_group(Pid::from_child(&timeout), Signal::KILL);
            status
        };

        let output = String::from_utf8_lossy(&fs::read(&log)?).into_owned();
        let outcome = trial.judge(status, &output);
        if outcome == Outcome::Passed {
            fs::write(mark, identity)?;
        }
        let is_used = |waiver: &&Waiver| output.contains(&format!("rule {} broken", waiver.rule));
        Ok(CaseResult {
            outcome,
            why_skipped: trial.excuse(&output),
            log,
            waived: trial.waivers.iter().copied().filter(is_used).collect(),
        })
    }

    fn simulator(&self, machine: &Machine, trial: &Trial) -> Command {
        let mut command = Command::new("timeout");
        command.args(["--kill-after=5", &trial.limit.as_secs().to_string()]);
        command.arg(&self.bellpull).args(["sim", "--gpu", &machine.gpus]);
        command.args(machine.harsh.then_some(["--harsh", HARSH_SEED]).into_iter().flatten());
        command.args(trial.waivers.iter().flat_map(|waiver| ["--waive", waiver.rule])).arg("--");
        command
    }
}

impl Trial {
    /// Why the program skipped its work, if it says that it did.
    fn excuse(&self, output: &str) -> Option<String> {
        let (_, why) = output.lines().find_map(|line| line.split_once(self.skip_mark?))?;
        Some(format!("it skips itself: {}", why.trim()))
    }

    fn judge(&self, status: ExitStatus, output: &str) -> Outcome {
        match status.code() {
            Some(TIMED_OUT) => Outcome::TimedOut,
            Some(0) if self.excuse(output).is_some() => Outcome::Skipped,
            Some(0) if output.contains(&self.proof) => Outcome::Passed,
            _ => Outcome::Failed,
        }
    }
}

/// Changes when the command does, or a file that it names, such as the simulator.
fn identity(command: &Command) -> String {
    let mut hasher = DefaultHasher::new();
    format!("{command:?}").hash(&mut hasher);
    for file in command.get_args().map(Path::new).filter(|path| path.is_file()) {
        file.metadata().and_then(|file| file.modified()).ok().hash(&mut hasher);
    }
    format!("{:016x}", hasher.finish())
}

impl Machine {
    pub fn plain(gpus: &str) -> Self {
        Self { gpus: gpus.into(), harsh: false }
    }

    /// Each of the usual targets, plain and harsh.
    pub fn usual() -> impl Iterator<Item = Self> {
        let both = |gpus| [false, true].map(|harsh| Self { harsh, ..Self::plain(gpus) });
        super::TARGETS.into_iter().flat_map(both)
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.gpus, if self.harsh { " harsh" } else { "" })
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.name, self.machine)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::process::ExitStatusExt;

    #[test]
    fn a_pass_takes_status_0_and_the_proof_and_no_skip() {
        let trial = Trial {
            command: Box::new(|| Ok(Command::new("true"))),
            limit: Duration::ZERO,
            proof: "ok".into(),
            skip_mark: Some("Skipping:"),
            waivers: Vec::new(),
        };
        let judge = |code: i32, output| trial.judge(ExitStatus::from_raw(code << 8), output);
        assert_eq!(judge(0, "ok"), Outcome::Passed);
        assert_eq!(judge(0, ""), Outcome::Failed);
        assert_eq!(judge(123, "ok"), Outcome::Failed);
        assert_eq!(judge(124, "ok"), Outcome::TimedOut);
        assert_eq!(judge(0, "Skipping: no APU\nok"), Outcome::Skipped);
        assert_eq!(trial.excuse("Skipping: no APU\nok").unwrap(), "it skips itself: no APU");
        assert_eq!(trial.judge(ExitStatus::from_raw(9), "ok"), Outcome::Failed);
    }
}
