//! The examples of the Rust API, run as their comments and the docs say.

use crate::dist;
use std::process::Command;
use toolchain::{Run, workspace};

#[test]
fn each_runs_on_a_harsh_gpu() {
    // With the features that the tests were built with, only the programs themselves are left to link.
    let mut build = Command::new(env!("CARGO"));
    build.args(["build", "--workspace", "--tests"]).current_dir(workspace());
    let names = ["growing", "pipeline", "raw-aql", "raw-pm4", "raw-sdma"];
    build.args(names.map(|name| format!("--bin={name}"))).read().unwrap();
    for name in names {
        let program = Command::new(workspace().join("target/debug").join(name));
        let printed = dist::bellpull(&["sim", "--harsh", "1"], &program).read().unwrap();
        assert!(printed.contains(&format!("{name}: ok")), "{printed}");
    }
}
