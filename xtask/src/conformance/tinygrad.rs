//! tinygrad's direct backend, which opens /dev/kfd and writes its own packets.

use super::case::{Case, Machine, Plan, Trial, Waiver};
use anyhow::Result;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;
use toolchain::{Llvm, Run, cached, conda, workspace};

const VERSION: &str = "0.14.0";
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
    let clang = PathBuf::from(Llvm::V19.tool("clang")?.get_program());
    let mut command = python()?;
    command.arg(workspace().join(SCRIPT)).arg(case);
    // Naming the interface keeps tinygrad from trying PCI and USB devices when it fails.
    command.env("DEV", "KFD+AMD:LLVM").env("CACHELEVEL", "0");
    command.env("LLVM_PATH", clang.with_file_name("../lib/libLLVM.so.1")).env("CC", clang);
    Ok(command)
}

/// A Python that has tinygrad and NumPy.
fn python() -> Result<Command> {
    let python = conda::install(&["python=3.12", "pip"])?.join("bin/python");
    let packages = cached(&format!("pypi/tinygrad-{VERSION}"), |folder| {
        let mut pip = Command::new(&python);
        pip.args(["-m", "pip", "install", &format!("tinygrad=={VERSION}"), "numpy", "--target"]);
        pip.arg(folder).read().map(drop)
    })?;
    let mut command = Command::new(python);
    command.env("PYTHONPATH", packages);
    Ok(command)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "needs ruff and mypy"]
    fn the_script_is_tidy_and_typed() -> Result<()> {
        let bin = conda::install(&["ruff", "mypy", "numpy"])?.join("bin");
        for check in [
            "ruff check --no-cache",
            "ruff format --no-cache --check --line-length=100",
            "mypy --strict --cache-dir=/dev/null --ignore-missing-imports",
        ] {
            let mut words = check.split(' ');
            let tool = bin.join(words.next().unwrap_or_default());
            Command::new(tool).args(words).arg(workspace().join(SCRIPT)).read()?;
        }
        Ok(())
    }
}
