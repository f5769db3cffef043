//! The files of `bellpull run --trace` and `--packets`. What they hold is tested in tests/shipped.

use crate::{Expect, bellpull};
use std::fs;

#[test]
fn a_file_that_cannot_be_written_is_refused_before_the_program_runs() {
    let folder = tempfile::tempdir().unwrap();
    fs::copy("/bin/true", folder.path().join("program")).unwrap();
    for (options, cause) in [
        (&["--trace", "missing/trace.json"][..], "cannot write the trace"),
        (&["--packets", "missing/packets"], "cannot write the packet log"),
        (&["--trace", "/dev/null"], "not a regular file"),
        (&["--trace", "."], "not a regular file"),
        (&["--trace", "program"], "it is a program"),
        (&["--trace", "both", "--packets", "./both"], "the same file"),
    ] {
        let mut run = bellpull(&[&["run"], options, &["touch", "ran"]].concat());
        run.current_dir(&folder).fails_with(1, cause);
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    assert_eq!(fs::read(folder.path().join("program")).unwrap(), fs::read("/bin/true").unwrap());
    bellpull(&["run", "--trace-paused", "true"]).fails_with(2, "--trace");
}

#[test]
fn a_program_that_makes_no_call_leaves_an_empty_trace_and_its_own_status() {
    let trace = tempfile::NamedTempFile::new().unwrap();
    fs::write(&trace, "an older file").unwrap();
    for _ in 0..2 {
        let mut run =
            bellpull(&["run", "--trace", trace.path().to_str().unwrap(), "sh", "-c", "exit 3"]);
        run.fails_with(3, "no HIP call was traced");
        let written: serde_json::Value =
            serde_json::from_slice(&fs::read(&trace).unwrap()).unwrap();
        assert_eq!(written["traceEvents"], serde_json::json!([]));
    }
}
