//! `bellpull selftest`, on sound GPUs and on defective ones.

use crate::{Expect, bellpull, json, simulated};
use serde_json::Value;

fn selftest(machine: &[&str], arguments: &[&str], status: i32) -> Value {
    json(&simulated(machine, &["selftest", "--json"]).args(arguments).ends_with(status).0)
}

/// The names of a GPU's checks that had this outcome.
fn with_outcome<'a>(report: &'a Value, gpu: usize, outcome: &str) -> Vec<&'a str> {
    let checks = report["gpus"][gpu]["checks"].as_array().unwrap().iter();
    checks.filter(|it| it["outcome"] == outcome).map(|it| it["name"].as_str().unwrap()).collect()
}

const CHECKS: usize = 35;

/// Every check passes but these, and the two that no single simulated GPU has a use for.
#[track_caller]
fn passes_but_for(machine: &[&str], inapplicable: &[&str]) {
    let report = selftest(machine, &[], 0);
    let mut found = with_outcome(&report, 0, "not-applicable");
    found.retain(|name| !["migration", "peers"].contains(name));
    assert_eq!(found, inapplicable);
    assert_eq!(with_outcome(&report, 0, "passed").len(), CHECKS - 2 - inapplicable.len());
}

macro_rules! sound_machines {
    ($($name:ident: $machine:expr, but for $inapplicable:expr;)*) => {$(
        #[test]
        fn $name() {
            passes_but_for(&$machine, &$inapplicable);
        }
    )*};
}

const ON_SEVERAL_XCCS: [&str; 4] = ["textures", "pm4-graphs", "pm4-preemption", "grid-barrier"];

// A plain gfx1100 is among the commands of the manual.
sound_machines! {
    gfx90a_passes: ["--gpu=gfx90a", "--harsh=1"], but for [];
    gfx942_passes: ["--gpu=gfx942", "--harsh=2"], but for ON_SEVERAL_XCCS;
    gfx950_passes: ["--gpu=gfx950", "--harsh=3"], but for ON_SEVERAL_XCCS;
    gfx1030_passes: ["--gpu=gfx1030", "--harsh=4"], but for [];
    gfx1151_passes: ["--gpu=gfx1151", "--harsh=5"], but for ["grid-barrier"];
    gfx1201_passes: ["--gpu=gfx1201", "--harsh=6"], but for ["grid-barrier"];
    gfx1100_passes_in_a_poor_slot_with_an_old_kernel:
        ["--gpu=gfx1100:small-bar,no-atomics,no-hdp", "--driver=1.11", "--harsh=7"],
        but for ["atomics", "virtual-memory", "cooperative", "grid-barrier", "debug-trap", "abort"];
}

/// Every check, in the order in which they run.
fn names() -> Vec<String> {
    let help = bellpull(&["selftest", "--help"]).prints();
    let listed = help.lines().filter_map(|line| line.trim().strip_prefix("- ")?.split_once(':'));
    listed.map(|(name, _)| name.into()).collect()
}

/// The checks before the one that the simulator's manual names all pass, and that one fails.
#[test]
fn each_defect_is_blamed_on_the_right_check() {
    let manual = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/simulator.md");
    let (manual, names) = (std::fs::read_to_string(manual).unwrap(), names());
    let blame = |defect: &str| {
        let row = manual.lines().find(|line| line.starts_with(&format!("| `{defect}` |")));
        let culprit = row.unwrap().rsplit('`').nth(1).unwrap();
        let names = names.iter().map(String::as_str);
        let mut checks = Vec::from_iter(names.take_while(|&name| name != culprit));
        let gpu = format!("--gpu=gfx1100:defect={defect}");
        if defect == "hung-sdma" {
            selftest(&[&gpu], &checks, 0);
            return;
        }
        checks.push(culprit);
        assert_eq!(
            with_outcome(&selftest(&[&gpu], &checks, 1), 0, "failed"),
            [culprit],
            "{defect}"
        );
    };
    // Much of the time goes in sleeping.
    std::thread::scope(|scope| {
        for defects in sim_device::Defect::NAMES.chunks(5) {
            scope.spawn(|| defects.iter().for_each(|defect| blame(defect)));
        }
    });
}

#[test]
fn a_hang_ends_at_the_time_limit_and_spares_the_gpu_more_work() {
    let arguments = ["selftest", "--time-limit", " 0.5 s", "copy-engine", "scratch"];
    let (out, _) = simulated(&["--gpu=gfx1100:defect=hung-sdma"], &arguments).ends_with(1);
    let expected = "  copy-engine       HUNG: it had not ended after 500ms
                    expected: SDMA copies ranges and rectangles
  scratch           skipped: copy-engine hung\n\n1 HUNG, 1 skipped, in simulation.\n";
    assert!(out.contains(expected), "{out}");
}

#[test]
fn only_the_defective_gpu_is_blamed() {
    let report = selftest(&["--gpu=gfx942:defect=lost-blocks+gfx942"], &["grid", "new-code"], 1);
    assert_eq!(with_outcome(&report, 0, "passed"), ["new-code"]);
    assert_eq!(with_outcome(&report, 1, "passed"), ["grid", "new-code"]);
    let detail = report["gpus"][0]["checks"][0]["detail"].as_str().unwrap();
    assert!(detail.contains("384 of 1920 are wrong; number 1536 is 0x0, not "), "{detail}");
}

#[test]
fn a_gpu_with_a_screen_is_spared_the_risky_checks_unless_asked() {
    let (machine, names) = (["--gpu=gfx1030:screen"], names());
    let last = Vec::from_iter(names[CHECKS - 7..].iter().map(String::as_str));
    let report = selftest(&machine, &last, 0);
    assert_eq!(report["gpus"][0]["drives_screen"], true);
    assert_eq!(with_outcome(&report, 0, "skipped"), last[1..]);
    let report = selftest(&machine, &["--risky", "abort"], 0);
    assert_eq!(with_outcome(&report, 0, "passed"), ["abort"]);
}

#[test]
fn each_gpu_is_checked_against_the_next() {
    let report = selftest(&["--gpu=gfx942+gfx942+gfx1100:small-bar", "--harsh=1"], &["peers"], 0);
    let links = [0, 1, 2].map(|gpu| report["gpus"][gpu]["checks"][0]["detail"].clone());
    assert_eq!(links, ["over xGMI", "through the host, since they have no link", "over PCIe"]);
}

#[test]
fn the_report_says_what_ran_where_and_names_nobody() {
    let mut command =
        simulated(&["--gpu=gfx1100+gfx1201"], &["selftest", "Kernel, peers\r", "queue"]);
    command.env("ROCR_VISIBLE_DEVICES", "GPU-0be1190110000001").env("HIP_VISIBLE_DEVICES", "0");
    let out = command.env("USER", "a-name").env("HOSTNAME", "a-name").prints();
    for line in [
        "The GPUs are simulated",
        "Driver: amdkfd 1.17\n",
        "Variables: HIP_VISIBLE_DEVICES=0 ROCR_VISIBLE_DEVICES=(withheld)\n",
        "GPU 0: AMD Radeon Graphics (gfx1201)\n",
        "  Firmware       mec 0xa1e, sdma 0x346\n",
        "  queue             passed\n  kernel            passed: ",
        "  peers             not applicable: there is no other GPU\n",
        "2 passed, 1 not applicable, in simulation.\n",
    ] {
        assert!(out.contains(line), "{out}lacks {line:?}");
    }
    let data = command.arg("--json").prints();
    for secret in ["0be11901", "a-name", env!("CARGO_MANIFEST_DIR")] {
        assert!(!out.contains(secret) && !data.contains(secret), "{out}{data}");
    }
}

#[test]
fn xnack_reaches_the_checks_and_serialising_variables_do_not() {
    let mut command = simulated(&["--gpu=gfx90a"], &["selftest", "--json", "streams", "eviction"]);
    command.envs(["HSA_XNACK", "HIP_LAUNCH_BLOCKING", "GPU_MAX_HW_QUEUES"].map(|name| (name, "1")));
    let report = json(&command.prints());
    assert_eq!(with_outcome(&report, 0, "passed"), ["streams"]);
    assert_eq!(with_outcome(&report, 0, "not-applicable"), ["eviction"]);
}

#[test]
fn nothing_checked_is_no_pass() {
    assert_eq!(selftest(&[], &["peers"], 1)["passed"], false);
    let (out, _) = simulated(&[], &["selftest"]).env("HIP_VISIBLE_DEVICES", "-1").ends_with(1);
    assert!(out.ends_with("finds: hidden\n\nNo GPU can be used. `bellpull doctor` says why.\n"));
}

#[test]
fn a_gpu_that_runs_no_kernel_is_blamed_once() {
    let report = selftest(&["--no-exec"], &[], 1);
    assert_eq!(with_outcome(&report, 0, "passed"), ["queue"]);
    assert_eq!(with_outcome(&report, 0, "failed"), ["kernel"]);
    assert_eq!(with_outcome(&report, 0, "skipped").len(), CHECKS - 2);
}

#[test]
fn bad_arguments_are_refused() {
    bellpull(&["selftest", "scrach"]).fails_with(2, "a similar value exists: 'scratch'");
    for limit in ["0", "-1", "nan", "1e9", "1,5", "5ms", ""] {
        bellpull(&["selftest", &format!("--time-limit={limit}")]).fails_with(2, "0.1 to 3600");
    }
}
