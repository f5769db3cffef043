//! The API log, the dispatch tables and profilers (B56 to B58), and traces.

mod tracing;

use crate::dist;
use std::process::Command;
use toolchain::{Hip, HipSource, Libraries, debian::Suite};

/// The profiler in a HIP 6 build brings a rocprofiler-register of its own. In a HIP 7 build it is
/// found only by AMD's.
fn program(hip: Hip) -> std::path::PathBuf {
    let exported = match hip {
        Hip::V6 => "rocprofiler_register_library_api_table",
        Hip::V7 => "rocprofiler_set_api_table",
    };
    let source = HipSource::new("tests/behaviours/tools.hip").hip(hip);
    let export = format!("-Wl,--export-dynamic-symbol={exported}");
    source.args(["-Xarch_host", "-O0", &export]).program().unwrap()
}

/// Runs a scene that must pass, and gives its standard output and error.
fn play(scene: &str, mut command: Command) -> [String; 2] {
    let output = dist::simulated(&[], command.arg(scene)).output().unwrap();
    let [out, errors] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(output.status.success() && out.ends_with(&format!("{scene}: ok\n")), "{out}{errors}");
    [out, errors]
}

fn logged(variables: &[(&str, &str)]) -> [String; 2] {
    let mut command = Command::new(program(Hip::V7));
    command.envs(variables.iter().copied());
    play("makes_calls_to_log", command)
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn the_log_has_each_call_with_its_arguments_and_results() {
    let [out, log] = logged(&[("AMD_LOG_LEVEL", "3")]);
    let word = out.lines().find_map(|line| line.strip_prefix("word=")).unwrap();
    let mut rest = log.as_str();
    for expected in [
        "] __hipRegisterFatBinary ( data=0x",
        ", size=4096 )\n",
        &format!("] hipMalloc: Returned hipSuccess, *ptr={word} : "),
        r#"] hipLaunchKernel ( function_address="_Z5storePii", numBlocks={1, 2, 3}, dimBlocks={4, 1, 1}"#,
        ", sharedMemBytes=16, stream=null )\n",
        &format!("src={word}, sizeBytes=4, kind=hipMemcpyDeviceToHost )\n"),
        &format!("pitchedDevPtr={{{word}, 0x40, 0x10, 0x2}}, value=1, extent={{16, 2, 3}} )\n"),
        "] hipMemcpy_spt ( dst=0x",
        r#"] hipExtModuleLaunchKernel ( f="_Z5storePii", globalWorkSizeX=2, "#,
        "extra=null, startEvent=null, stopEvent=null, flags=1 )\n",
        "] hipCreateChannelDesc ( x=8, y=16, z=0, w=32, f=2 )\n",
        "minMipMapLevelClamp=0.5, maxMipMapLevelClamp=2.25 )\n",
        ", fname=null )\n",
        "] hipModuleLoad: Returned hipErrorInvalidValue : ",
        r#", fname="no\n\"such\"\u{1b}[2J" )"#,
        ", numDevices=0, flags=3 )\n",
        "] __hipUnregisterFatBinary: Returned",
    ] {
        rest = rest.split_once(expected).unwrap_or_else(|| panic!("no {expected} in\n{log}")).1;
    }
    assert_eq!(log.matches("] hipMalloc ( ").count(), 1);
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn the_log_obeys_amds_variables() {
    let has_calls = |variables: &[(&str, &str)]| logged(variables)[1].contains("hipMalloc");
    assert!(!has_calls(&[]) && !has_calls(&[("AMD_LOG_LEVEL", "2")]));
    assert!(!has_calls(&[("AMD_LOG_LEVEL", "4"), ("AMD_LOG_MASK", "0xfe")]));
    assert!(has_calls(&[("AMD_LOG_LEVEL", "4"), ("AMD_LOG_MASK", "0xff")]));

    let folder = tempfile::tempdir().unwrap();
    let stem = folder.path().join("log");
    assert!(!has_calls(&[("AMD_LOG_LEVEL", "3"), ("AMD_LOG_LEVEL_FILE", stem.to_str().unwrap())]));
    let file = folder.path().read_dir().unwrap().next().unwrap().unwrap();
    assert!(file.file_name().to_str().unwrap().starts_with("log_"));
    assert!(std::fs::read_to_string(file.path()).unwrap().contains("hipMalloc: Returned"));
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn a_profiler_gets_both_tables_from_a_register_in_the_process() {
    let mut command = Command::new(program(Hip::V6));
    command.env("AMD_LOG_LEVEL", "3");
    let [_, log] = play("a_profiler_wraps_the_tables", command);
    // Its wrappers lead to our hooks.
    assert_eq!(log.matches("] hipMalloc ( ").count(), 1);
}

#[test]
#[ignore = "needs clang, AMD's runtimes and rocprofiler-register"]
fn amds_register_is_loaded_for_a_profiler_and_accepts_the_tables() {
    let root = Suite::Experimental.unpack_with_dependencies(&["librocprofiler-register-0"]);
    let mut libraries = Libraries::of_root(&root.unwrap());
    libraries.folders.insert(0, dist::path("lib"));
    let mut command = libraries.command(&program(Hip::V7));
    command.env("ROCPROFILER_REGISTER_FORCE_LOAD", "1");
    assert_eq!(play("a_profiler_wraps_the_tables", command)[1], "");

    let mut without = Command::new(program(Hip::V7));
    without.env("ROCPROFILER_REGISTER_FORCE_LOAD", "1").arg("makes_calls_to_log");
    let output = dist::simulated(&[], &without).output().unwrap();
    assert!(output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("the profiler sees no HIP call"));
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn a_tracer_hears_of_calls_until_it_is_removed() {
    for hip in Hip::ALL {
        play("a_tracer_hears_of_calls", Command::new(program(hip)));
    }
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn a_tracer_hears_of_kernels_and_copies_if_it_is_early_or_expected() {
    play("a_tracer_hears_of_work", Command::new(program(Hip::V7)));
    play("a_late_tracer_is_told_what_it_misses", Command::new(program(Hip::V7)));
    let mut expected = Command::new(program(Hip::V7));
    expected.env("BELLPULL_TRACER", "1");
    play("a_late_tracer_hears_of_work", expected);
}
