//! `bellpull demo`.

use crate::{Expect, bellpull};
use std::process::Command;

const RIGHT: &str = "all 100000 results are right";

#[test]
fn a_copy_of_the_binary_falls_back_on_the_simulator_and_says_so() {
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("bellpull");
    // Were this process to write it, a child of another test might hold it open, and so busy.
    Command::new("/bin/cp").arg(env!("CARGO_BIN_EXE_bellpull")).arg(&copy).prints();
    let mut demo = Command::new(copy);
    let out =
        demo.arg("demo").current_dir("/").env_clear().env("HIP_VISIBLE_DEVICES", "-1").prints();
    assert!(
        out.contains("simulated GPU") && out.contains("(gfx1100)") && out.contains(RIGHT),
        "{out}"
    );
}

#[test]
fn the_machines_own_gpu_is_preferred() {
    let out = bellpull(&["sim", "--gpu=gfx942", env!("CARGO_BIN_EXE_bellpull"), "demo"]).prints();
    assert_eq!(out, format!("Ran saxpy through libamdhip64 on AMD Instinct (gfx942): {RIGHT}.\n"));
}

#[test]
fn a_wrong_result_fails() {
    let arguments = ["sim", "--no-exec", env!("CARGO_BIN_EXE_bellpull"), "demo"];
    bellpull(&arguments).fails_with(1, "bellpull: y[");
}
