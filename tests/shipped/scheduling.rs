//! `bellpull run --scheduler`: the C API's cases under each policy, and plug-ins.

use crate::dist;
use bellpull_tests::PROGRAMS;
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;
use toolchain::{HipSource, Run, workspace};

const EXAMPLE: &str = "examples/shortest-first";

/// Every case under every policy, harsh, taking turns through the case's machines. Only one run in
/// `BELLPULL_TEST_SHARE` is made, and `BELLPULL_TEST_SEED` chooses which, and all the dice.
#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn the_c_api_behaves_under_every_policy() {
    let variable =
        |name, usual: u64| std::env::var(name).map_or(usual, |text| text.parse().unwrap());
    let (share, seed) = (variable("BELLPULL_TEST_SHARE", 31), variable("BELLPULL_TEST_SEED", 0));
    let (mut turn, mut runs, mut failures) = (seed, 0, 0);
    for program in PROGRAMS {
        for machines in program.cases().unwrap().chunk_by(|a, b| a.name == b.name) {
            for policy in ["priority", "priority:suspend=1", "fair", "edf", "partition", "random"] {
                turn += 1;
                if turn % share != 0 {
                    continue;
                }
                let case = &machines[(turn + turn / 6) as usize % machines.len()];
                let options = ["--gpu", &case.gpus, "--harsh", &turn.to_string()];
                let mut command = dist::simulated(&options, &program.command(&case.name).unwrap());
                command.env(
                    "BELLPULL_SCHEDULER",
                    policy.replace("random", &format!("random:seed={turn}")),
                );
                runs += 1;
                let printed = command.read();
                if !printed
                    .as_ref()
                    .is_ok_and(|text| text.trim_end().ends_with(&format!("{}: ok", case.name)))
                {
                    failures += 1;
                    println!("{command:?}\n{printed:?}\n");
                }
            }
        }
    }
    println!("{failures} of {runs} runs failed");
    assert!(runs > 0 && failures == 0);
}

/// Compiles a plug-in as docs/scheduling.md does.
fn compile(folder: &TempDir, source: &str, options: &[&str]) -> PathBuf {
    let output = folder.path().join("policy.so");
    let mut cc = Command::new("cc");
    cc.current_dir(workspace()).args(["-shared", "-fPIC", "-Wall", "-Werror", "-Iinclude", source]);
    cc.args(options).arg("-o").arg(&output).read().unwrap();
    output
}

fn order() -> Command {
    Command::new(
        HipSource::new(format!("{EXAMPLE}/order.hip")).targets(&["gfx1100"]).program().unwrap(),
    )
}

fn under(scheduler: &str) -> Command {
    dist::bellpull(
        &["run", "--sim", "gfx1100", "--virtual-time", "--scheduler", scheduler],
        &order(),
    )
}

/// The errors of a command that must fail.
fn errors(mut command: Command) -> String {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn the_manual_shows_both_policies_whole_in_under_60_lines() {
    let read = |path: &str| std::fs::read_to_string(workspace().join(path)).unwrap();
    for file in ["src/lib.rs", "shortest_first.c"] {
        let source = read(&format!("{EXAMPLE}/{file}"));
        assert!(
            source.lines().count() < 60 && read("docs/scheduling.md").contains(&source),
            "{file}"
        );
    }
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn the_manuals_policies_reorder_an_unmodified_program() {
    let folder = TempDir::new().unwrap();
    // Cargo builds it beside this test, which depends on it.
    let rust = std::env::current_exe().unwrap().with_file_name("libshortest_first.so");
    let c = compile(&folder, &format!("{EXAMPLE}/shortest_first.c"), &["-Wextra"]);
    let printed = |scheduler: &str| under(scheduler).read().unwrap().trim().to_owned();
    assert_eq!(printed("edf:window=1"), "LLLsss");
    for plug_in in [&rust, &c].map(|path| path.to_str().unwrap()) {
        assert_eq!(printed(plug_in), "LsssLL");
        assert_eq!(printed(&format!("{plug_in}:window=1,limit=9s")), "LsssLL");
        let refused = errors(under(&format!("{plug_in}:widow=1")));
        assert!(
            refused.contains("\"shortest-first\" cannot start") && refused.contains("window"),
            "{refused}"
        );
    }
    // A bare name is a file in this folder, and is not searched for.
    under("policy.so").current_dir(folder.path()).read().unwrap();
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn a_c_plug_in_has_every_field_and_ability() {
    let folder = TempDir::new().unwrap();
    let plug_in = compile(&folder, "tests/programs/every_ability.c", &[]);
    let trace = folder.path().join("trace");
    let mut command =
        dist::simulated(&["--virtual-time", "--record", trace.to_str().unwrap()], &order());
    let keys = "weight.2=3,deadline.2=1.5ms,priority.2=low";
    let printed =
        command.env("BELLPULL_SCHEDULER", format!("{}:{keys}", plug_in.display())).read().unwrap();
    let told = "short_kernel kind=0 queue=0 engine=0/0 stream=2 priority=0 weight=3 graph=0 \
        deadline=1500000 bytes=0 grid=1 block=1 registers=1 memory=0/0/0 units=96 now=1\n";
    assert_eq!(printed.matches(told).count(), 6, "{printed}");

    let trace = std::fs::read_to_string(trace).unwrap();
    let records: Vec<Value> =
        trace.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let of = |kind: &'static str| records.iter().filter(move |record| record["record"] == kind);
    // The GPU's units come in pairs.
    assert!(of("cu_mask").map(|record| &record["mask"][0]).eq([3].iter()));
    let updates: Vec<_> = of("update_queue").map(|record| record["active"] == true).collect();
    assert_eq!(updates.iter().filter(|&&active| active).count(), 12, "{updates:?}");
    assert_eq!(of("update_queue").next_back().unwrap()["priority"], 11);
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn bad_plug_ins_are_refused_and_one_that_holds_for_ever_is_named() {
    let folder = TempDir::new().unwrap();
    let built = |option| compile(&folder, "tests/programs/every_ability.c", &[option]);
    let refused = |path: &Path, words: &str| {
        // By the command, and by the library if the command is not used.
        let mut alone = dist::simulated(&[], &order());
        alone.env("BELLPULL_SCHEDULER", path);
        for said in [under(path.to_str().unwrap()), alone].map(errors) {
            assert!(said.contains(words), "{said}");
        }
    };
    refused(Path::new("fifo"), "the policies are direct, priority, fair, edf, partition, random");
    refused(&folder.path().join("missing.so"), "No such file");
    refused(&built("-Dbellpull_scheduler=other"), "undefined symbol: bellpull_scheduler");
    refused(
        &built("-DVERSION=2"),
        "was built for version 2 of the interface, and this is version 1",
    );

    let said = errors(under(built("-DHOLD").to_str().unwrap()));
    assert!(
        said.contains("policy \"every-ability\" has held \"long_kernel\" of stream 1 for 5."),
        "{said}"
    );
}
