//! `bellpull doctor` as a whole. Each cause has its test in `src/doctor/tests.rs`.

use crate::{Expect, json, simulated};

#[test]
fn the_exit_status_says_whether_a_gpu_can_be_used() {
    let out = simulated(&["--gpu=gfx942"], &["doctor"]).prints();
    assert!(out.contains("GPU 0 can be used: AMD Instinct (gfx942)"), "{out}");
    assert!(out.contains("simulated") && !out.contains("Note"), "{out}");

    let (out, _) = simulated(&[], &["doctor"]).env("HIP_VISIBLE_DEVICES", "1\x1b[2J").ends_with(1);
    assert!(out.contains(r#"Problem: HIP_VISIBLE_DEVICES="1\u{1b}[2J" hides every GPU."#), "{out}");
    assert!(out.ends_with("    unset HIP_VISIBLE_DEVICES\n\nNo GPU can be used.\n"), "{out}");
}

#[test]
fn json_names_each_cause_and_its_commands() {
    let mut doctor = simulated(&["--gpu=gfx1100+gfx1030"], &["doctor", "--json"]);
    let report = json(&doctor.env("HSA_OVERRIDE_GFX_VERSION", "10.3.0").prints());
    assert_eq!((&report["usable"], &report["system"]["simulated"]), (&true.into(), &true.into()));
    assert_eq!(report["gpus"][0]["target"], "gfx1030");
    assert_eq!(report["findings"][0]["cause"], "override");
    assert_eq!(report["findings"][0]["commands"][0], "unset HSA_OVERRIDE_GFX_VERSION");

    let report = json(&doctor.env("HSA_OVERRIDE_GFX_VERSION", "9.4.2").ends_with(1).0);
    assert_eq!((&report["usable"], &report["gpus"][0]), (&false.into(), &().into()));
}
