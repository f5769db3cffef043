//! Ordinary HIP C++ programs give right answers on our library.
//!
//! `cargo xtask conformance` runs the same programs on AMD's, which shows that they expect only
//! what HIP promises.

use crate::dist;
use std::path::Path;
use std::process::Command;
use toolchain::{Hip, HipSource, Opt, Run};

/// The generations whose whole instruction set the simulator runs.
const FULL_GENERATIONS: &[&str] = &["gfx1100", "gfx942", "gfx90a", "gfx1151"];
/// The others, on which it runs saxpy and the runtime's own kernels.
const OTHER_GENERATIONS: &[&str] = &["gfx950", "gfx1030", "gfx1201"];

/// One build of a program that checks its own results.
struct Program {
    name: &'static str,
    command: Command,
}

impl Program {
    fn build(name: &'static str, configure: impl Fn(HipSource) -> HipSource) -> Self {
        let folder = if EXAMPLES.contains(&name) { "examples/hip" } else { "tests/programs" };
        let source = configure(HipSource::new(Path::new(folder).join(name).with_extension("hip")));
        let mut command = Command::new(source.program().unwrap());
        if name == "module" {
            let kernels = configure(HipSource::new("tests/programs/module_kernels.hip"));
            command.arg(kernels.bundle().unwrap());
            command.arg(kernels.args(["--offload-compress"]).bundle().unwrap());
        }
        Self { name, command }
    }

    fn for_full_generations(name: &'static str, opt: Opt) -> Self {
        Self::build(name, |source| source.targets(FULL_GENERATIONS).opt(opt))
    }

    /// Runs a command that wraps this program. Neither the runtime nor the simulator may complain.
    fn passes(&self, mut command: Command) {
        let output = command.output().unwrap();
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|s| String::from_utf8_lossy(s));
        let passed = output.status.success() && stdout == format!("{}: ok\n", self.name);
        assert!(passed, "{command:?}\n{}\n{stdout}{stderr}", output.status);
        assert!(!stderr.contains("bellpull sim:"), "{command:?}\n{stderr}");
    }

    fn passes_under_sim(&self, options: &[&str]) {
        self.passes(dist::simulated(options, &self.command));
    }
}

const EXAMPLES: [&str; 3] = ["saxpy", "matmul", "reduction"];

fn under_run_and_sim(name: &'static str, opt: Opt) {
    let program = Program::for_full_generations(name, opt);
    program.passes(dist::bellpull(&["run", "--sim", "gfx1100"], &program.command));
    program.passes_under_sim(&[]);
}

fn in_harsh_mode(name: &'static str, gpu: &str) {
    for (opt, seed) in [(Opt::O0, "1"), (Opt::O2, "2")] {
        Program::for_full_generations(name, opt).passes_under_sim(&["--gpu", gpu, "--harsh", seed]);
    }
}

fn built_for_hip_7(name: &'static str) {
    Program::build(name, |source| source.hip(Hip::V7)).passes_under_sim(&[]);
}

macro_rules! programs {
    ($($name:ident)*) => {$(
        programs!(@tests $name {
            unoptimised: under_run_and_sim(Opt::O0);
            optimised: under_run_and_sim(Opt::O2);
            hip_7: built_for_hip_7();
            harsh_gfx1100: in_harsh_mode("gfx1100");
            harsh_gfx942: in_harsh_mode("gfx942");
            harsh_gfx90a: in_harsh_mode("gfx90a");
            harsh_gfx1151: in_harsh_mode("gfx1151");
        });
    )*};
    (@tests $name:ident { $($test:ident: $check:ident($($argument:expr)?);)* }) => {
        mod $name {
            use super::*;
            $(
                #[test]
                #[ignore = "needs clang and AMD's runtimes"]
                fn $test() {
                    $check(stringify!($name) $(, $argument)?);
                }
            )*
        }
    };
}

programs! {
    saxpy matmul reduction
    atomics copies launch maths module properties sort stack streams symbols threads warp
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn saxpy_runs_on_the_other_generations() {
    let program = Program::build("saxpy", |source| source.targets(OTHER_GENERATIONS).hip(Hip::V7));
    for gpu in OTHER_GENERATIONS {
        program.passes_under_sim(&["--gpu", gpu]);
        program.passes_under_sim(&["--gpu", gpu, "--harsh", "3"]);
    }
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn bare_code_objects_of_each_version_load() {
    let mut program = Program::for_full_generations("module", Opt::O2);
    for version in [4, 5, 6] {
        let kernels = HipSource::new("tests/programs/module_kernels.hip");
        let kernels = kernels.args([format!("-mcode-object-version={version}")]);
        program.command.arg(kernels.code_object().unwrap());
    }
    program.passes_under_sim(&[]);
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn a_program_with_an_rpath_to_amds_library_runs_on_ours() {
    let amds = Hip::V6.amd_runtime().unwrap().folders.remove(0);
    // DT_RPATH, unlike DT_RUNPATH, comes before LD_LIBRARY_PATH.
    let rpath = format!("-Wl,--disable-new-dtags,-rpath,{}", amds.display());
    let mut program = Program::build("saxpy", |source| source.args([&rpath]));
    program.command.env("LD_DEBUG", "files");
    let loads_rocr = |mut command: Command| {
        let output = command.output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), "saxpy: ok\n", "{command:?}");
        String::from_utf8_lossy(&output.stderr).contains("libhsa-runtime64")
    };
    assert!(loads_rocr(dist::simulated(&[], &program.command)));
    assert!(!loads_rocr(dist::bellpull(&["run", "--sim", "gfx1100"], &program.command)));
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn programs_link_against_our_shared_and_static_libraries() {
    let object = HipSource::new("examples/hip/saxpy.hip").hip(Hip::V7).object().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("saxpy");
    for library in ["-lamdhip64", "-l:libamdhip64.a"] {
        let mut link = toolchain::Llvm::V19.tool("clang++").unwrap();
        link.arg(&object).arg("-L").arg(dist::path("lib")).args([library, "-o"]).arg(&path);
        link.read().unwrap();
        Program { name: "saxpy", command: Command::new(&path) }.passes_under_sim(&[]);
    }
}

#[test]
#[ignore = "needs clang, AMD's runtimes and valgrind"]
fn a_program_runs_under_valgrind() {
    let program = Program::for_full_generations("saxpy", Opt::O2);
    let mut valgrind = toolchain::valgrind().unwrap();
    valgrind.arg("--tool=none");
    program.passes(dist::simulated(&[], &toolchain::wrapped(valgrind, &program.command)));
}
