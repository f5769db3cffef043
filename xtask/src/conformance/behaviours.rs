//! The cases in tests/behaviours on AMD's own runtime: the check that they expect what HIP does,
//! and that docs/compatibility.md lists each place where they do not.

use super::amd_hip::trial;
use super::case::{Case, Machine, Plan, Trial};
use anyhow::Result;
use bellpull_tests::{PROGRAMS, Program};
use std::process::Command;

pub fn cases() -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for program in PROGRAMS {
        for bellpull_tests::Case { name, gpus } in program.cases()? {
            let (title, proof) = (format!("{} {name}", program.name), format!("{name}: ok"));
            let trial = trial(proof, move || command(program, &name));
            let plan = Plan::Run(Trial { skip_mark: Some("Skipping:"), ..trial });
            cases.push(Case { name: title, machine: Machine::plain(&gpus), quick: false, plan });
        }
    }
    Ok(cases)
}

fn command(program: Program, case: &str) -> Result<Command> {
    let ours = program.command(case)?;
    let mut amds = program.hip.amd_runtime()?.command(ours.get_program().as_ref());
    amds.args(ours.get_args()).arg("--amd");
    amds.envs(ours.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Ok(amds)
}
