//! Static programs in a root that holds nothing else: no loader, no libc, no /proc and no /tmp.
//! The simulator adds only the device nodes and the driver's part of /sys.

use crate::dist;
use std::path::Path;
use toolchain::{Hip, HipSource, Llvm, Run};

fn output_alone(program: &Path) -> String {
    let mut bwrap = toolchain::bwrap().unwrap();
    bwrap.args(["--clearenv", "--ro-bind"]).arg(program).args([
        "/app",
        "--remount-ro",
        "/",
        "/app",
    ]);
    dist::bellpull(&["sim", "--harsh", "1"], &bwrap).read().unwrap()
}

#[test]
#[ignore = "needs bubblewrap"]
fn bare_saxpy_runs_alone() {
    let printed = output_alone(&dist::path("bin/bare-saxpy"));
    assert_eq!(printed, "saxpy of 10000 elements on gfx1100: ok\n");
}

#[test]
#[ignore = "needs clang, AMD's headers and bubblewrap"]
fn static_hip_programs_run_alone() {
    let folder = tempfile::tempdir().unwrap();
    // The second needs scratch, for which the library starts a thread.
    for (source, name) in [("examples/hip", "saxpy"), ("tests/programs", "stack")] {
        let object = HipSource::new(format!("{source}/{name}.hip")).hip(Hip::V7).object().unwrap();
        let program = folder.path().join(name);
        let mut link = Llvm::V19.tool("clang++").unwrap();
        link.args(["-static", "-s", "-Wl,--gc-sections"])
            .arg(object)
            .arg("-L")
            .arg(dist::path("lib"));
        link.args(["-lamdhip64", "-o"]).arg(&program).read().unwrap();
        assert_eq!(output_alone(&program), format!("{name}: ok\n"));
        assert!(std::fs::metadata(program).unwrap().len() < 4_000_000);
    }
}
