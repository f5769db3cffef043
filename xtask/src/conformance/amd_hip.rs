//! AMD's own HIP runtime and ROCr: under our HIP programs, and under rocminfo.

use super::case::{Case, Machine, Plan, Trial, Waiver};
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, time::Duration};
use toolchain::{Hip, HipSource, Libraries, debian::Suite, workspace};

const FOLDERS: [&str; 2] = ["examples/hip", "tests/programs"];
const MODULE_KERNELS: &str = "tests/programs/module_kernels.hip";
const QUICK: [&str; 3] = ["saxpy", "stack", "streams"];

pub const WAIVERS: &[Waiver] = &[
    Waiver {
        rule: "M9",
        reason: "on RDNA it keeps kernargs in cached memory, with a system fence before each reuse",
    },
    Waiver { rule: "M10", reason: "its graphs keep kernargs in VRAM, and it never flushes HDP" },
    Waiver { rule: "K10", reason: "it sleeps without bound, trusting that no interrupt is lost" },
];

pub fn programs(hip: Hip) -> Result<Vec<Case>> {
    let mut sources = Vec::new();
    for folder in FOLDERS {
        for entry in fs::read_dir(workspace().join(folder))? {
            let path = entry?.path();
            if fs::read_to_string(&path).is_ok_and(|text| text.contains(&proof(&name(&path)))) {
                sources.push(path);
            }
        }
    }
    sources.sort();
    let case = |source: PathBuf, machine| {
        let name = name(&source);
        let trial = trial(proof(&name), move || command(&source, hip));
        Case { quick: QUICK.contains(&&*name), name, machine, plan: Plan::Run(trial) }
    };
    let on =
        |machine: Machine| sources.iter().map(move |source| case(source.clone(), machine.clone()));
    Ok(Machine::usual().flat_map(on).collect())
}

fn name(source: &Path) -> String {
    source.file_stem().unwrap_or_default().display().to_string()
}

/// What each self-checking program prints at its end.
fn proof(name: &str) -> String {
    format!("{name}: ok")
}

fn command(source: &Path, hip: Hip) -> Result<Command> {
    let compile = |source| HipSource::new(source).targets(&super::TARGETS).hip(hip);
    let mut command = hip.amd_runtime()?.command(&compile(source).program()?);
    if name(source) == "module" {
        command.arg(compile(MODULE_KERNELS.as_ref()).bundle()?);
    }
    Ok(command)
}

pub fn rocminfo() -> Result<Vec<Case>> {
    let root = Suite::Experimental.unpack_with_dependencies(&["rocminfo"])?;
    let case = |target: &str| {
        let root = root.clone();
        let command = move || Ok(Libraries::of_root(&root).command(&root.join("usr/bin/rocminfo")));
        let plan = Plan::Run(trial(format!("amdgcn-amd-amdhsa--{target}"), command));
        Case { name: "rocminfo".into(), machine: Machine::plain(target), quick: false, plan }
    };
    Ok(["gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1151", "gfx1201"].map(case).into())
}

pub fn trial(proof: String, command: impl Fn() -> Result<Command> + 'static) -> Trial {
    let (limit, waivers) = (Duration::from_secs(120), WAIVERS.iter().collect());
    Trial { command: Box::new(command), limit, proof, skip_mark: None, waivers }
}
