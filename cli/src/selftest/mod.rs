//! `bellpull selftest`.
//!
//! This process never opens the driver. Each check is a child, so that one that faults, crashes or
//! sticks in the driver costs one line of the report.

mod checks;
mod child;
mod report;
mod rig;

use crate::doctor::Diagnosis;
use crate::output::{self, Format};
use crate::system::{self, System};
use crate::{gpu::Gpu, program};
use anyhow::{Context, Result, anyhow};
use checks::{CHECKS, Check, Stakes};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use report::{Outcome, Report, Row, Section, Verdict};
use rig::Trial;
use std::ffi::OsStr;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

const TIME_LIMIT: Duration = Duration::from_secs(20);
const SIMULATED_TIME_LIMIT: Duration = Duration::from_secs(120);

/// Check that each GPU does what bellpull expects of it, and print a report for a bug
///
/// The checks run simplest first, each in a process of its own. The exit status is 0 if some passed
/// and none failed or hung. HIP_VISIBLE_DEVICES chooses the GPUs.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  bellpull selftest
  bellpull selftest --json > report.json
  bellpull selftest --risky abort page-fault
  bellpull sim --gpu gfx1100:defect=fast-clock -- bellpull selftest clocks   # see one fail")]
pub struct Selftest {
    /// Run only these checks
    #[arg(value_name = "CHECK", value_delimiter = ',', value_parser = CheckName)]
    only: Vec<String>,
    /// Even on a GPU that drives a screen, run the checks whose failure could reset it
    #[arg(long)]
    risky: bool,
    /// How long each check may take [default: 20, or 120 on a simulated GPU]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    time_limit: Option<Duration>,
    #[command(flatten)]
    format: Format,
    /// Be the process that runs one check on this GPU
    #[arg(long, hide = true, value_name = "GPU", requires = "only")]
    child: Option<usize>,
}

/// Takes a name in any case, and with spaces around it or `_` for `-`.
#[derive(Clone)]
struct CheckName;

impl TypedValueParser for CheckName {
    type Value = String;

    fn parse_ref(
        &self,
        command: &clap::Command,
        argument: Option<&clap::Arg>,
        typed: &OsStr,
    ) -> Result<String, clap::Error> {
        let name = typed.to_string_lossy().trim().to_lowercase().replace('_', "-");
        let names = PossibleValuesParser::new(CHECKS.iter().map(|check| check.name));
        names.parse_ref(command, argument, name.as_ref())
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue>>> {
        Some(Box::new(CHECKS.iter().map(|check| PossibleValue::new(check.name).help(check.claim))))
    }
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim().trim_end_matches('s').trim().parse().ok();
    let seconds = seconds.filter(|seconds| (0.1..=3600.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("give a number of seconds from 0.1 to 3600")
}

impl Selftest {
    pub fn execute(self) -> Result<ExitStatus> {
        let system = System::current();
        let usual_limit = if system.is_simulated() { SIMULATED_TIME_LIMIT } else { TIME_LIMIT };
        if let Some(gpu) = self.child {
            let check = self.chosen().next().context("no check is named")?;
            child::serve(|| check.run(&Trial::new(system, gpu)))?;
            return Ok(ExitStatus::default());
        }

        let limit = self.time_limit.unwrap_or(usual_limit);
        let (diagnosis, error) = match diagnose(limit.max(usual_limit)) {
            Ok(diagnosis) if diagnosis.gpus.is_empty() => {
                (diagnosis, Some("No GPU can be used. `bellpull doctor` says why.".into()))
            }
            Ok(diagnosis) => (diagnosis, None),
            Err(error) => (Diagnosis::default(), Some(format!("{error:#}."))),
        };
        let variables = system.variables.iter().filter(|(name, _)| system::chooses_gpus(name));
        let mut report = Report::new(system.platform(), variables, &diagnosis, error);
        self.show(&report.heading())?;
        for gpu in diagnosis.gpus {
            report.gpus.push(self.check_gpu(gpu, limit)?);
        }
        report.passed = report.has_passed();
        self.format.json.then(|| output::print(&output::json(&report)?)).transpose()?;
        self.show(&report.ending())?;
        Ok(program::status_if(report.passed))
    }

    fn chosen(&self) -> impl Iterator<Item = &'static Check> {
        let is_named = |check: &Check| self.only.iter().any(|it| it == check.name);
        CHECKS.iter().filter(move |check| self.only.is_empty() || is_named(check))
    }

    /// Text is printed as it comes, so that if the machine freezes, the last line says where.
    fn show(&self, text: &str) -> Result<()> {
        if self.format.json { Ok(()) } else { output::print(text) }
    }

    fn check_gpu(&self, gpu: Gpu, limit: Duration) -> Result<Section> {
        self.show(&format!("\n{gpu}\n"))?;
        let (mut checks, mut stopped_by) = (Vec::new(), None);
        for check in self.chosen() {
            self.show(&Row::label(check.name))?;
            let start = Instant::now();
            let verdict = match (&stopped_by, check.stakes) {
                (Some(reason), _) => Outcome::Skipped.because(reason),
                (_, Stakes::Risky) if gpu.drives_screen && !self.risky => {
                    Outcome::Skipped.because("a failure could reset the screen; see --risky")
                }
                _ => run_in_child(check, gpu.index, limit),
            };
            match (verdict.outcome, check.stakes) {
                // More work could turn a stuck queue into a reset.
                (Outcome::Hung, _) => stopped_by = Some(format!("{} hung", check.name)),
                (Outcome::Failed, Stakes::Basic) => {
                    stopped_by = Some(format!("{} failed", check.name))
                }
                _ => {}
            }
            let row = Row::new(check, verdict, start.elapsed());
            self.show(&row.result())?;
            checks.push(row);
        }
        Ok(Section { gpu, checks })
    }
}

fn diagnose(limit: Duration) -> Result<Diagnosis> {
    let answer = child::ask(&["doctor", "--json"], limit).context("The GPUs cannot be listed")?;
    answer.ok_or_else(|| anyhow!("The driver did not list its GPUs within {limit:?}"))
}

fn run_in_child(check: &Check, gpu: usize, limit: Duration) -> Verdict {
    match child::ask(&["selftest", "--child", &gpu.to_string(), check.name], limit) {
        Ok(Some(verdict)) => verdict,
        Ok(None) => Outcome::Hung.because(format!("it had not ended after {limit:?}")),
        Err(error) => Outcome::Failed.because(format!("{error:#}")),
    }
}
