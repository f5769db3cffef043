//! The results so far, a line of JSON for each process, so that a long run can be resumed.

use super::evidence::Evidence;
use super::progress::CaseResult;
use super::suite::Runtime;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

#[derive(Serialize, Deserialize)]
pub struct Process {
    pub program: String,
    pub runtime: Runtime,
    /// Changes with bellpull, and with the suite's versions.
    pub build: String,
    pub log: PathBuf,
    pub evidence: Evidence,
    pub results: Vec<CaseResult>,
}

pub struct Journal {
    file: File,
    processes: Vec<Process>,
}

impl Journal {
    pub fn open(folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder)?;
        let path = folder.join("journal.jsonl");
        let file = File::options().create(true).append(true).open(&path)?;
        // A line that an interruption cut short only has its cases run again.
        let text = fs::read_to_string(path)?;
        let processes = text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        Ok(Self { file, processes })
    }

    pub fn add(&mut self, process: Process) -> Result<()> {
        // In one write, since the two runtimes may be run at the same time.
        self.file.write_all(format!("\n{}", serde_json::to_string(&process)?).as_bytes())?;
        self.processes.push(process);
        Ok(())
    }

    /// Each case's last result, and the process that gave it.
    pub fn latest(
        &self,
        program: &str,
        runtime: Runtime,
    ) -> HashMap<&str, (&CaseResult, &Process)> {
        let processes = self.processes.iter();
        let processes = processes.filter(|it| it.program == program && it.runtime == runtime);
        processes.flat_map(|it| it.results.iter().map(move |one| (&*one.case, (one, it)))).collect()
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::conformance::Outcome;

    /// A process of the program `p`, with the evidence that it should have.
    pub fn process(runtime: Runtime, results: &[(&str, Outcome)]) -> Process {
        let amds = ["libamdhip64.so.6", "libhsa-runtime64.so.1"].map(String::from);
        let has_ours = runtime == Runtime::Ours;
        let amd_libraries = amds.into_iter().filter(|_| !has_ours).collect();
        let result =
            |&(case, outcome): &(&str, _)| CaseResult { case: case.into(), outcome, seconds: 0.0 };
        Process {
            program: "p".into(),
            runtime,
            build: String::new(),
            log: format!("{results:?}").into(),
            evidence: Evidence { has_ours, amd_libraries, launches: 1, instructions: 1 },
            results: results.iter().map(result).collect(),
        }
    }

    #[test]
    fn the_last_result_survives_an_interruption() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let mut journal = Journal::open(folder.path())?;
        journal.add(process(Runtime::Ours, &[("a", Outcome::Failed), ("b", Outcome::Passed)]))?;
        journal.file.write_all(b"\n{\"program\":")?;
        journal.add(process(Runtime::Ours, &[("a", Outcome::Passed)]))?;
        journal.add(process(Runtime::Amd, &[("b", Outcome::Failed)]))?;

        let journal = Journal::open(folder.path())?;
        let latest = journal.latest("p", Runtime::Ours);
        assert_eq!(["a", "b"].map(|case| latest[case].0.outcome), [Outcome::Passed; 2]);
        Ok(())
    }
}
