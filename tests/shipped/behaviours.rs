//! The cases in tests/behaviours, on our library.

use crate::dist;
use bellpull_tests::{PROGRAMS, Program, USUAL};
use serde_json::Value;
use std::process::Command;
use toolchain::{Hip, Run, wrapped};

/// What `command` printed, unless the case that it runs passed.
fn failure(case: &str, mut command: Command) -> Option<String> {
    let output = command.output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|s| String::from_utf8_lossy(s));
    let passed = output.status.success() && stdout.ends_with(&format!("{case}: ok\n"));
    (!passed).then(|| format!("{command:?}\n{}\n{stdout}{stderr}", output.status))
}

fn every_case_passes(program: &str) {
    let program = Program::named(program).unwrap();
    let cases = program.cases().unwrap();
    assert!(!cases.is_empty());
    let mut failures = Vec::new();
    for (seed, case) in cases.iter().enumerate() {
        let command = program.command(&case.name).unwrap();
        for harsh in [&[][..], &["--harsh", &seed.to_string()]] {
            let options = [&["--gpu", &case.gpus], harsh].concat();
            failures.extend(failure(&case.name, dist::simulated(&options, &command)));
        }
    }
    assert!(failures.is_empty(), "{} runs failed:\n\n{}", failures.len(), failures.join("\n"));
}

macro_rules! programs {
    ($($name:ident)*) => {
        const _: () = assert!([$(stringify!($name)),*].len() == PROGRAMS.len());
        $(
            #[test]
            #[ignore = "needs clang and AMD's runtimes"]
            fn $name() {
                every_case_passes(stringify!($name));
            }
        )*
    };
}

programs!(devices modules managed launch cooperative streams services buffered hip_6 hip_7
 memory copies pools vmm ipc textures graphs capture interface);

/// Runs a scene of devices.hip as `stage` sets it up, plain and harsh, and gives each run's trace.
fn play(scene: &str, machine: &[&str], stage: impl Fn(Command) -> Command) -> [Vec<Value>; 2] {
    let command = stage(Program::named("devices").unwrap().command(scene).unwrap());
    [&[][..], &["--harsh", "1"]].map(|harsh| {
        let trace = tempfile::NamedTempFile::new().unwrap();
        let options = [machine, harsh, &["--record", trace.path().to_str().unwrap()]];
        if let Some(output) = failure(scene, dist::simulated(&options.concat(), &command)) {
            panic!("{output}");
        }
        let lines = std::fs::read_to_string(trace).unwrap();
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    })
}

#[test]
#[ignore = "needs clang, AMD's runtimes and strace"]
fn loading_a_program_touches_neither_the_driver_nor_its_topology() {
    let files_touched = |scene| {
        let mut strace = toolchain::strace().unwrap();
        strace.args(["--follow-forks", "--trace=%file", "--output=/dev/stdout"]);
        let command = Program::named("devices").unwrap().command(scene).unwrap();
        dist::simulated(&[], &wrapped(strace, &command)).read().unwrap()
    };
    assert!(!files_touched("makes_no_call").contains("kfd"));
    assert!(files_touched("the_primary_context_is_active_once_used").contains("/dev/kfd"));
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn of_64_gpus_only_the_one_in_use_costs_anything() {
    let ioctls =
        |trace: &[Value], name: &str| trace.iter().filter(|line| line["name"] == name).count();
    // Peers that could reach each other would have thousands of links for the simulator to write.
    for gpus in USUAL.iter().map(|gpu| format!("{gpu}{}", "+gfx1100,small-bar".repeat(63))) {
        for trace in play("counts_devices", &["--gpu", &gpus], |command| command) {
            // The second only asks, and only where the mode decides which code is loaded.
            let questions = ["AMDKFD_IOC_GET_VERSION", "AMDKFD_IOC_SET_XNACK_MODE"];
            assert_eq!(questions.map(|name| ioctls(&trace, name)), [1, trace.len() - 1]);
        }
        for trace in play("uses_the_first_device", &["--gpu", &gpus], |command| command) {
            // Nothing can be allocated or mapped on a GPU before this (K1).
            assert_eq!(ioctls(&trace, "AMDKFD_IOC_ACQUIRE_VM"), 1);
            assert!(trace.iter().all(|line| line.get("gpu").is_none_or(|gpu| gpu == 0)));
        }
    }
}

#[test]
#[ignore = "needs clang, AMD's runtimes and strace"]
fn a_container_may_be_given_one_gpu_of_three_or_none() {
    for (errno, cause) in
        [("ENOENT", "no such file"), ("EACCES", "permission denied"), ("EPERM", "not permitted")]
    {
        let without = |minors: &'static [u32]| {
            move |mut command: Command| {
                let mut strace = toolchain::strace().unwrap();
                strace.args(["--output=/dev/null", &format!("--inject=open,openat:error={errno}")]);
                strace.args(minors.iter().map(|n| format!("--trace-path=/dev/dri/renderD{n}")));
                wrapped(strace, command.env("CAUSE", cause))
            }
        };
        let gpus = &["--gpu", "gfx1100+gfx942+gfx1100"];
        play("uses_the_one_device_that_opens", gpus, without(&[128, 130]));
        play("finds_no_device_that_opens", gpus, without(&[128, 129, 130]));
    }
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn the_second_runtime_in_a_process_fails() {
    let mut libraries = Hip::V6.amd_runtime().unwrap();
    libraries.folders.insert(0, dist::path("lib"));
    let with_the_others = |alone: Command| {
        let mut command = libraries.command(alone.get_program().as_ref());
        command.args(alone.get_args());
        command
    };
    for gpu in USUAL {
        for scene in [
            "starts_after_rocr",
            "starts_before_rocr",
            "counts_devices_before_rocr_starts",
            "starts_after_hip_6",
        ] {
            // Being refused under K2 is the only way for the second to learn of the first.
            play(scene, &["--gpu", gpu, "--waive", "K2"], with_the_others);
        }
    }
}
