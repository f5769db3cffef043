//! The quick form: each parser on the same mutations every time.

#[path = "parsers/machine.rs"]
mod machine;
mod start;

use std::process::Command;

fn parsers(arguments: &[&str]) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_parsers")).args(arguments).output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|s| String::from_utf8_lossy(s));
    assert!(output.status.success(), "{arguments:?}: {}\n{stdout}{stderr}", output.status);
    stdout.into()
}

/// A failure leaves its input in the file that it names, for `cargo xtask fuzz TARGET --replay`.
#[test]
fn every_parser_survives_seeded_mutations() {
    for target in parsers(&["list"]).lines() {
        let input = format!("{}/fuzz-{target}", env!("CARGO_TARGET_TMPDIR"));
        print!("{}", parsers(&["seeded", target, &input]));
    }
}
