//! Software that is used from Python. runner.py gives its unittest cases GoogleTest's manners.

use super::simulator::Simulator;
use super::suite::{Program, Suite};
use super::{gtest, sample, sid};
use anyhow::Result;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use toolchain::{Hip, HipSource, cached, conda, python, workspace};

const FOLDER: &str = "xtask/src/conformance/software/python";
const TINYGRAD_SAMPLE: usize = 40;

pub fn triton(simulator: &Simulator) -> Result<Suite> {
    let library = Hip::V7.amd_runtime()?.folders[0].join(Hip::V7.soname());
    let compiled = cached("compiled/triton", |_| Ok(()))?;
    let variables = vec![("TRITON_LIBHIP_PATH", library), ("TRITON_HOME", compiled)];
    on_hip_7(simulator, &["triton==3.9.0", "numpy"], "triton_cases", variables)
}

pub fn iree(simulator: &Simulator) -> Result<Suite> {
    let packages = ["iree-base-runtime==3.14.0", "iree-base-compiler==3.14.0"];
    on_hip_7(simulator, &packages, "iree_cases", Vec::new())
}

pub fn hip_python(simulator: &Simulator) -> Result<Suite> {
    let kernels = HipSource::new("tests/programs/module_kernels.hip").bundle()?;
    let packages = ["hip-python==7.2.2.562.43", "numpy"];
    on_hip_7(simulator, &packages, "hip_python_cases", vec![("KERNELS", kernels)])
}

/// 0.12 is the last release that comes with its operator tests. Their reference is PyTorch.
pub fn tinygrad(simulator: &Simulator) -> Result<Suite> {
    let mut operators = tinygrad_tests(simulator, "0.12.0", "test_ops")?;
    operators.cases = sample::across(operators.cases, |it| operator(it), TINYGRAD_SAMPLE);
    let mut tiny = tinygrad_tests(simulator, "0.14.0", "test_tiny")?;
    // tinygrad works these out on the CPU.
    tiny.cases.retain(|case| !["TestTiny.test_const", "TestTiny.test_eye"].contains(&&**case));
    let programs = vec![tiny, operators];
    Ok(Suite { versions: "tinygrad 0.14.0 and 0.12.0, HIP 6.3.3".into(), programs })
}

/// The first word of a test's name.
fn operator(case: &str) -> Option<String> {
    case.split('_').nth(1).map(String::from)
}

fn tinygrad_tests(simulator: &Simulator, version: &str, module: &str) -> Result<Program> {
    let source = python::source("tinygrad", version)?;
    let python = conda::install(&["python=3.12", "pytorch=2.10=cpu_generic*", "numpy"])?;
    let libraries = Hip::V6.amd_runtime()?.folders.remove(0);
    let compiled = cached("compiled/tinygrad", |_| Ok(()))?.join(version);
    let file = source.join(format!("test/{module}.py"));
    program(simulator, format!("{module} {version}"), move || {
        let mut command = with_runner(Command::new(python.join("bin/python")), &file);
        command.env("PYTHONPATH", &source).env("DEV", "HIP").env("CACHEDB", &compiled);
        command.env("HIP_PATH", libraries.join(Hip::V6.soname()));
        command.env("ROCM_PATH", libraries.join("..")).env("SKIP_SLOW_TEST", "1");
        Ok(command)
    })
}

/// Our own cases in `module`, for the first of `packages`.
fn on_hip_7(
    simulator: &Simulator,
    packages: &[&str],
    module: &str,
    variables: Vec<(&'static str, PathBuf)>,
) -> Result<Suite> {
    let mut libraries = Hip::V7.amd_runtime()?;
    let library = libraries.folders[0].join(Hip::V7.soname());
    let root = libraries.folders[0].join("../../..");
    let runtime = sid::version(&root, "libamdhip64-7")?;
    // Only the package of headers has the name without a version, which some look for.
    let link = |folder: &Path| Ok(symlink(library, folder.join("libamdhip64.so"))?);
    libraries.folders.push(cached("hip-7-unversioned", link)?);

    let installed = python::install(packages)?;
    let file = workspace().join(FOLDER).join(module).with_extension("py");
    let program = program(simulator, module.into(), move || {
        let mut command = with_runner(libraries.command(&python::interpreter()?), &file);
        command.env("PYTHONPATH", &installed).envs(variables.clone());
        Ok(command)
    })?;
    let versions = format!("{}, {runtime}", packages[0].replace("==", " "));
    Ok(Suite { versions, programs: vec![program] })
}

fn with_runner(mut python: Command, file: &Path) -> Command {
    python.arg(workspace().join(FOLDER).join("runner.py")).arg(file).env("OMP_NUM_THREADS", "1");
    python.env("PYTHONPYCACHEPREFIX", workspace().join("target/conformance/pycache"));
    python
}

fn program(
    simulator: &Simulator,
    name: String,
    command: impl Fn() -> Result<Command> + 'static,
) -> Result<Program> {
    Ok(Program {
        name,
        gpus: "gfx1100",
        cases: gtest::list(simulator, command()?)?,
        limit: Duration::from_secs(30),
        start_up: Duration::from_secs(30),
        start: gtest::start(command),
    })
}
