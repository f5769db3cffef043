//! Has the suites that keep no kernel on disk compile some, for `conformance inspect`.

use super::{rocfft, simulator::Simulator};
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::process::Command;
use toolchain::{Run, cached, python, workspace};

const TRANSFORMS: usize = 6;

/// The folder of rocFFT's cache, after some of the suite's transforms.
pub fn rocfft_kernels(bellpull: &Path) -> Result<PathBuf> {
    cached("compiled/rocfft", |folder| {
        let simulator = Simulator { bellpull: bellpull.into() };
        let program = rocfft::suite(&simulator)?.programs.remove(0);
        let cases = Vec::from_iter(program.cases.iter().take(TRANSFORMS).map(String::as_str));
        let mut command = (program.start)(&cases, folder)?.command;
        simulator.output(command.env("ROCFFT_RTC_CACHE_PATH", folder.join("kernels"))).map(drop)
    })
}

/// The folder of the code objects of the suite's model.
pub fn iree_kernels() -> Result<PathBuf> {
    cached("compiled/iree", |folder| {
        let packages =
            python::install(&["iree-base-runtime==3.14.0", "iree-base-compiler==3.14.0"])?;
        let mut python = Command::new(python::interpreter()?);
        python.args(["-B", "-c", "import iree_cases, sys; iree_cases.compiled(sys.argv[1])"]);
        python.arg(format!("--iree-hal-dump-executable-binaries-to={}", folder.display()));
        python.current_dir(workspace().join("xtask/src/conformance/software/python"));
        python.env("PYTHONPATH", packages).read().map(drop)
    })
}
