//! tinygrad's direct backend, which opens /dev/kfd and writes its own packets.

use super::case::{Case, Machine, Plan, Trial, Waiver};
use anyhow::Result;
use std::process::Command;
use std::time::Duration;
use toolchain::tinygrad;

const SCRIPT: &str = "xtask/src/conformance/tinygrad_cases.py";

const WAIVERS: &[Waiver] = &[
    Waiver { rule: "C5", reason: "it aligns kernargs to 8 bytes" },
    Waiver { rule: "Q11", reason: "it fills in only the fields of amd_queue_t that it needs" },
    Waiver { rule: "Q12", reason: "it leaves a new AQL ring zeroed" },
    Waiver { rule: "K1", reason: "it keeps the default memory policy" },
    Waiver { rule: "K6", reason: "it does not retry an interrupted ioctl" },
    Waiver { rule: "K8", reason: "its RUNTIME_ENABLE disables, so it hears of no queue error" },
    Waiver { rule: "Q6", reason: "it leaves the save area's header empty, to the same effect" },
    Waiver {
        rule: "Q18",
        reason: "it flushes L2 from its compute queue, rather than around copies",
    },
];

pub fn cases() -> Result<Vec<Case>> {
    let case = |name: &'static str, machine| Case {
        name: name.into(),
        machine,
        quick: false,
        plan: Plan::Run(Trial {
            command: Box::new(move || command(name)),
            limit: Duration::from_secs(180),
            proof: "matches NumPy on AMD".into(),
            skip_mark: None,
            waivers: WAIVERS.iter().collect(),
        }),
    };
    let names = ["matmul", "convolution", "training"];
    Ok(Machine::usual().flat_map(|machine| names.map(|name| case(name, machine.clone()))).collect())
}

fn command(case: &str) -> Result<Command> {
    let mut command = tinygrad::command(SCRIPT)?;
    command.arg(case);
    Ok(command)
}

#[cfg(test)]
mod tests {
    use super::*;
    use toolchain::{Run, conda, workspace};

    #[test]
    #[ignore = "needs ruff and mypy"]
    fn the_scripts_are_tidy_and_typed() -> Result<()> {
        let bin = conda::install(&["ruff", "mypy", "numpy"])?.join("bin");
        let scripts =
            Command::new("git").args(["ls-files", "*.py"]).current_dir(workspace()).read()?;
        assert!(scripts.contains(SCRIPT));
        for check in [
            "ruff check --no-cache",
            "ruff format --no-cache --check --line-length=100",
            "mypy --strict --cache-dir=/dev/null --ignore-missing-imports --no-namespace-packages",
        ] {
            let mut words = check.split(' ');
            let tool = bin.join(words.next().unwrap_or_default());
            Command::new(tool).args(words).args(scripts.lines()).current_dir(workspace()).read()?;
        }
        Ok(())
    }
}
