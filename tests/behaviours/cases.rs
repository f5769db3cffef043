//! The cases of the HIP programs in this folder, and how to build them.
//!
//! `shipped/behaviours.rs` runs them on our library, and `cargo xtask conformance behaviours` on
//! AMD's.

#[path = "../reliability/program.rs"]
pub mod reliability;

use anyhow::{Context, Result};
use std::process::Command;
use toolchain::{Hip, HipSource, Llvm, workspace};

/// One RDNA and one CDNA generation.
pub const USUAL: &[&str] = &["gfx1100", "gfx942"];
const ALL: &[&str] = &["gfx1100", "gfx942", "gfx90a", "gfx950", "gfx1030", "gfx1151", "gfx1201"];

/// One build of a file of cases.
#[derive(Clone, Copy, Debug)]
pub struct Program {
    /// What the build is called.
    pub name: &'static str,
    /// The version of HIP whose headers and soname it takes.
    pub hip: Hip,
    /// The generations that its cases run on.
    pub generations: &'static [&'static str],
    file: &'static str,
    /// Targets that only cases with a machine of their own need.
    other_targets: &'static [&'static str],
    options: &'static [&'static str],
    /// The start of the names of the cases that this build is for.
    prefix: &'static str,
    /// What a case runs on, unless it names a machine.
    machines: &'static [&'static str],
}

/// Every build.
pub const PROGRAMS: [Program; 19] = [
    Program::of("devices"),
    Program::of("modules"),
    Program::of("managed"),
    Program::of("launch"),
    // The two that are added use GWS for their barrier.
    Program {
        generations: &["gfx1100", "gfx942", "gfx90a", "gfx1030"],
        other_targets: &["gfx1201"],
        ..Program::of("cooperative")
    },
    Program::of("streams"),
    Program { generations: ALL, ..Program::of("services") },
    Program {
        name: "buffered",
        options: &["-mprintf-kind=buffered"],
        prefix: "printf",
        ..Program::of("services")
    },
    Program { other_targets: &["gfx1151"], ..Program::of_memory("memory") },
    Program::of_memory("copies"),
    Program::of_memory("pools"),
    Program::of_memory("vmm"),
    Program::of_memory("ipc"),
    // gfx942 has no image hardware.
    Program {
        generations: &["gfx1100", "gfx90a"],
        other_targets: &["gfx942", "gfx1201"],
        ..Program::of_memory("textures")
    },
    Program::of("graphs"),
    Program::of("capture"),
    Program::of("interface"),
    Program { name: "hip_6", hip: Hip::V6, ..Program::of("versions") },
    Program { name: "hip_7", ..Program::of("versions") },
];

/// A case, and a machine to run it on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Case {
    /// The program's first argument.
    pub name: String,
    /// As `bellpull sim --gpu` takes them.
    pub gpus: String,
}

impl Program {
    const fn of(file: &'static str) -> Self {
        Self {
            name: file,
            hip: Hip::V7,
            generations: USUAL,
            file,
            other_targets: &[],
            options: &[],
            prefix: "",
            machines: &["*"],
        }
    }

    /// Memory must behave alike on one GPU and on two.
    const fn of_memory(file: &'static str) -> Self {
        Self { machines: &["*", "*+*"], ..Self::of(file) }
    }

    /// The one of [`PROGRAMS`] with this name.
    pub fn named(name: &str) -> Result<Self> {
        PROGRAMS.into_iter().find(|program| program.name == name).context("no such program")
    }

    /// Each case, on each of its machines.
    pub fn cases(&self) -> Result<Vec<Case>> {
        let text = std::fs::read_to_string(workspace().join(path(self.file)))?;
        let declared = text.lines().filter_map(declaration);
        let mut cases = Vec::new();
        for (machine, name) in declared.filter(|(_, name)| name.starts_with(self.prefix)) {
            for machine in machine.as_ref().map_or(self.machines, std::slice::from_ref) {
                let on =
                    |target: &&str| Case { name: name.into(), gpus: machine.replace('*', target) };
                cases.extend(self.generations.iter().map(on));
            }
        }
        cases.dedup();
        Ok(cases)
    }

    /// Builds the program and the files that it loads. The command runs `case`.
    pub fn command(&self, case: &str) -> Result<Command> {
        let source = |file| HipSource::new(path(file)).targets(USUAL).hip(self.hip);
        let targets = [self.generations, self.other_targets].concat();
        let mut command =
            Command::new(source(self.file).targets(&targets).args(self.options).program()?);
        command.arg(case);

        // Only LLVM 22 knows gfx942's generic target.
        let kernels = |targets: &[&str]| {
            source("kernels").targets(targets).llvm(Llvm::V22).args(["-nogpuinc", "-nogpulib"])
        };
        let generic = ["gfx11-generic", "gfx9-4-generic"];
        if ["modules", "versions"].contains(&self.file) {
            command.env("KERNELS", kernels(&[&generic, USUAL].concat()).bundle()?);
        }
        if self.file == "modules" {
            command.env("KERNELS_GENERIC", kernels(&generic).bundle()?);
            for target in USUAL {
                command.env(format!("KERNELS_{target}"), kernels(&[target]).code_object()?);
            }
            command.env("PLUGIN", source("plugin").args(["-shared", "-fPIC"]).program()?);
        }
        Ok(command)
    }
}

fn path(file: &str) -> String {
    format!("tests/behaviours/{file}.hip")
}

/// The machine and the name in a line such as `CASE(name) {` or `CASE_ON("machine", name) {`.
fn declaration(line: &str) -> Option<(Option<&str>, &str)> {
    let (machine, rest) = match line.strip_prefix("CASE_ON(\"") {
        Some(rest) => rest.split_once("\",").map(|(machine, rest)| (Some(machine), rest))?,
        None => (None, line.strip_prefix("CASE(")?),
    };
    Some((machine, rest.split_once(')')?.0.trim()))
}
