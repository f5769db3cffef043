//! `bellpull info`.

use crate::{Expect, json, simulated};
use std::process::Command;

fn info() -> Command {
    let gpus = "--gpu=gfx942+gfx1100:small-bar,no-atomics,vram=512M";
    simulated(&[gpus, "--driver=1.14"], &["info"])
}

#[test]
fn each_gpu_is_described() {
    let out = info().prints();
    let [driver, first, second] = out.split("\n\n").collect::<Vec<_>>()[..] else {
        panic!("{out}")
    };
    assert_eq!(driver, "Driver: amdkfd 1.14, simulated");
    for fact in ["GPU 0: ", "gfx942:sramecc+:xnack-", "Wave size      64", "large BAR"] {
        assert!(first.contains(fact), "{first}");
    }
    for fact in ["GPU 1: ", "gfx1100", "512 MiB, small BAR", "Host atomics   no"] {
        assert!(second.contains(fact), "{second}");
    }
}

#[test]
fn json_has_the_same_facts() {
    let report = json(&info().arg("--json").prints());
    assert_eq!((&report["driver"], &report["simulated"]), (&"1.14".into(), &true.into()));
    let gpu = &report["gpus"][1];
    assert_eq!((&gpu["target"], &gpu["chip"]), (&"gfx1100".into(), &"1002:744c".into()));
    assert_eq!((&gpu["memory_bytes"], &gpu["large_bar"]), (&(512 << 20).into(), &false.into()));
    assert_eq!(gpu["firmware"], serde_json::json!({"mec": 2390, "sdma": 24}));
    assert_eq!(gpu["uuid"], "GPU-0be1190110000001");
}

#[test]
fn visibility_variables_apply() {
    let out = info().env("HIP_VISIBLE_DEVICES", "1").prints();
    assert!(out.contains("GPU 0: AMD Radeon") && !out.contains("gfx942"), "{out}");
    info().env("ROCR_VISIBLE_DEVICES", "7").fails_with(1, "ROCR_VISIBLE_DEVICES");
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    info().stdout(writer).prints();
}
