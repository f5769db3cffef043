//! Each kind of bad input gives HIP's error and a message that names the cause. None crashes or
//! hangs, and after most the runtime works as before, which bad_input.hip checks.

use crate::dist;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use toolchain::{Hip, HipSource, time_limited, wrapped};

/// bad_input.hip for gfx1100, about to make `mistake`.
fn making(mistake: &str, hip: Hip) -> Command {
    let program = HipSource::new("tests/programs/bad_input.hip").hip(hip).program().unwrap();
    let mut command = Command::new(program);
    command.arg(mistake);
    command
}

fn kernels() -> HipSource {
    HipSource::new("tests/programs/module_kernels.hip")
}

/// The calls give `errors`, less their prefix, and what the runtime says holds each of `words`.
#[track_caller]
fn gives(mut command: Command, errors: &[&str], words: &[&str]) {
    let output = command.output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|s| String::from_utf8_lossy(s));
    let context = format!("{command:?}\n{}\n{stderr}", output.status);
    let short = |line: &str| line.trim_start_matches("hip").trim_start_matches("Error").to_owned();
    assert_eq!(Vec::from_iter(stdout.lines().map(short)), errors, "{context}");
    assert!(output.status.success(), "{context}");
    let said = Vec::from_iter(stderr.lines().filter(|line| line.starts_with("bellpull: ")));
    for word in words {
        assert!(said.iter().any(|line| line.contains(word)), "{word:?} is not named: {context}");
    }
}

#[track_caller]
fn mistake_gives(mistake: &str, errors: &[&str], words: &[&str]) {
    gives(dist::simulated(&[], &making(mistake, Hip::V7)), errors, words);
}

#[track_caller]
fn loading_gives(how: &str, file: &Path, error: &str, words: &[&str]) {
    gives(dist::simulated(&[], making(how, Hip::V7).arg(file)), &[error], words);
}

/// The program, with each open of `path` failing, whatever the machine has there.
fn unable_to_open(path: &str, errno: &str) -> Command {
    let mut strace = toolchain::strace().unwrap();
    strace.args(["--output=/dev/null", "--trace-path", path]);
    strace.arg(format!("--inject=open,openat:error={errno}"));
    wrapped(strace, &making("no-gpu", Hip::V7))
}

#[test]
#[ignore = "needs clang, AMD's runtimes and strace"]
fn no_driver_or_no_permission() {
    for (errno, cause) in [("ENOENT", "no such file"), ("EACCES", "permission denied")] {
        let mut command = time_limited(60, &unable_to_open("/dev/kfd", errno));
        command.env("LD_LIBRARY_PATH", dist::path("lib"));
        gives(command, &["NoDevice"; 4], &["/dev/kfd", cause]);
    }
    let node = "/dev/dri/renderD128";
    let command = dist::simulated(&[], &unable_to_open(node, "EACCES"));
    gives(command, &["NoDevice"; 4], &[node, "permission denied"]);
}

fn code_objects() -> [PathBuf; 3] {
    let compressed = kernels().args(["--offload-compress"]);
    [kernels().code_object(), kernels().bundle(), compressed.bundle()].map(Result::unwrap)
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn a_truncated_code_object() {
    let cut = tempfile::NamedTempFile::new().unwrap();
    for whole in code_objects().map(|path| fs::read(path).unwrap()) {
        for length in [30, whole.len() / 2, whole.len() - 9] {
            fs::write(&cut, &whole[..length]).unwrap();
            loading_gives("load-file", cut.path(), "InvalidImage", &["truncated"]);
        }
    }
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn a_foreign_code_object() {
    let text = toolchain::workspace().join("LICENSE-MIT");
    for how in ["load-file", "load-data"] {
        loading_gives(how, Path::new("/bin/true"), "InvalidImage", &["another kind of processor"]);
        loading_gives(how, &text, "InvalidImage", &["not GPU code"]);
    }
    let missing = "/no such folder/kernels.hsaco";
    loading_gives("load-file", Path::new(missing), "FileNotFound", &[missing]);
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn no_code_for_this_gpu() {
    let other = kernels().targets(&["gfx90a"]);
    for (hip, error) in [(Hip::V6, "NoBinaryForGpu"), (Hip::V7, "InvalidImage")] {
        let launch = dist::simulated(&["--gpu", "gfx942"], &making("no-code", hip));
        gives(launch, &[error], &["store_one", "gfx942", "gfx1100"]);
        for file in [other.bundle(), other.code_object()] {
            let load = dist::simulated(&[], making("load-file", hip).arg(file.unwrap()));
            gives(load, &[error], &["gfx90a", "gfx1100"]);
        }
    }
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn a_stale_handle() {
    mistake_gives("stale-stream", &["InvalidHandle"; 3], &["stream"]);
    mistake_gives(
        "stale-event",
        &["InvalidHandle", "InvalidHandle", "ContextIsDestroyed"],
        &["event"],
    );
    mistake_gives("stale-memory", &["InvalidValue"; 2], &["0x"]);
    let mut unloaded = making("stale-module", Hip::V7);
    unloaded.arg(kernels().bundle().unwrap());
    gives(dist::simulated(&[], &unloaded), &["InvalidHandle", "NotFound"], &["module"]);
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn a_null_pointer() {
    let errors = [&["InvalidValue"; 8][..], &["InvalidDeviceFunction"]].concat();
    mistake_gives("null-pointer", &errors, &["null"]);
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn too_much_memory() {
    mistake_gives("overrun", &["InvalidValue"; 2], &["3 bytes"]);
    mistake_gives("huge-allocation", &["OutOfMemory"], &["memory"]);
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn an_oversized_launch() {
    mistake_gives("huge-block", &["InvalidConfiguration"], &["1024"]);
    mistake_gives("huge-grid", &["InvalidConfiguration"], &["grid"]);
    mistake_gives("huge-shared-memory", &["InvalidValue"], &["65536"]);
    mistake_gives("over-launch-bounds", &["LaunchFailure"], &["256"]);
    gives(dist::simulated(&[], &making("huge-block", Hip::V6)), &["InvalidValue"], &["1024"]);
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn a_wild_store() {
    let errors = ["Success", "IllegalAddress", "IllegalAddress"];
    mistake_gives("wild-store", &errors, &["0x1234567000", "store_one"]);
}
