//! The man pages, the completions, and the commands in `docs/commands.md`.

use crate::{Expect, bellpull};
use std::os::unix::fs::symlink;
use std::{fs, path::Path, process::Command};

pub fn text() -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/commands.md")).unwrap()
}

#[test]
fn man_pages_and_completions_go_where_they_are_looked_for() {
    let prefix = tempfile::tempdir().unwrap();
    bellpull(&["manual"]).arg(prefix.path()).prints();
    let read = |path: &str| fs::read_to_string(prefix.path().join("share").join(path)).unwrap();
    assert!(read("man/man1/bellpull.1").contains(r"bellpull\-doctor(1)"));
    assert!(read("man/man1/bellpull-selftest.1").contains(r"\-\-time\-limit"));
    assert!(read("zsh/site-functions/_bellpull").starts_with("#compdef bellpull"));
    assert!(read("fish/vendor_completions.d/bellpull.fish").contains("-l risky"));
    let script = bellpull(&["completions", "BASH"]).prints();
    assert_eq!(read("bash-completion/completions/bellpull"), script);

    let complete = r#"source share/bash-completion/completions/bellpull
        COMP_WORDS=(bellpull selftest scr) COMP_CWORD=2
        _bellpull bellpull scr selftest; echo "${COMPREPLY[@]}""#;
    let out = Command::new("/bin/bash").args(["-c", complete]).current_dir(&prefix).prints();
    assert_eq!(out, "scratch\n");
    bellpull(&["manual", "/dev/null"]).fails_with(1, "cannot write \"/dev/null/share/");
}

/// Those that need a GPU get a simulated one. `install` has tests of its own.
#[test]
fn the_commands_in_the_manual_run() {
    let (text, home) = (text(), tempfile::tempdir().unwrap());
    symlink(env!("CARGO_BIN_EXE_bellpull"), home.path().join("bellpull")).unwrap();
    let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let lines = blocks.flat_map(str::lines).filter(|line| line.starts_with("bellpull "));
    let lines = Vec::from_iter(lines.filter(|line| !line.starts_with("bellpull install")));
    assert!(lines.len() >= 9, "{lines:?}");

    // The demo's HIP program holds no GPU code, and the library that does is no program.
    let library = concat!(env!("CARGO_MANIFEST_DIR"), "/../rt-core/tests/kernels/host.elf");
    for line in lines {
        let saxpy = if line.contains("inspect") { library } else { "bellpull demo --program" };
        let machine = if line.contains("sim ") { "" } else { "bellpull sim -- " };
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &format!("{machine}{}", line.replace("./saxpy", saxpy))]);
        shell.current_dir(&home).env("HOME", home.path()).env("PATH", home.path()).ends_with(0);
    }
}
