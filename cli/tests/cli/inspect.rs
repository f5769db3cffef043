//! `bellpull inspect`. The figures are those that llvm-readelf gives for the same files.

use crate::{Expect, bellpull, json};
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::NamedTempFile;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../rt-core/tests/kernels").join(name)
}

fn inspect(file: impl AsRef<Path>) -> Command {
    let mut command = bellpull(&["inspect"]);
    command.arg(file.as_ref());
    command
}

/// A copy of a fixture, changed.
fn altered(name: &str, change: impl FnOnce(&mut Vec<u8>)) -> NamedTempFile {
    let (mut bytes, file) = (std::fs::read(fixture(name)).unwrap(), NamedTempFile::new().unwrap());
    change(&mut bytes);
    std::fs::write(&file, bytes).unwrap();
    file
}

fn replace_all(bytes: &mut [u8], old: &[u8], new: &[u8]) {
    while let Some(at) = bytes.windows(old.len()).position(|window| window == old) {
        bytes[at..][..old.len()].copy_from_slice(new);
    }
}

/// The lines that name a bundle or a target, without their sizes.
fn headings(listing: &str) -> Vec<&str> {
    let lines = listing.lines().filter(|line| !line.starts_with(' '));
    lines.map(|line| line.split(": ").next().unwrap()).collect()
}

#[test]
fn a_code_object_is_listed_in_full() {
    let listing = inspect(fixture("fixture-v4.co")).prints();
    let (heading, rest) = listing.split_once('\n').unwrap();
    assert!(heading.starts_with("gfx942:sramecc+: code object v4, "), "{heading}");
    assert_eq!(
        rest,
        "  constructor amdgcn.device.init
    threads:   wave64, up to 1 a block
    registers: 32 VGPR, 60 SGPR
    memory:    0 bytes of LDS, 16384 bytes of scratch a thread and a dynamic stack
    arguments: 56 bytes
    hidden:    global_offset_x global_offset_y global_offset_z printf_buffer default_queue \
completion_action multigrid_sync_arg
  kernel mixed
    threads:   wave64, up to 128 a block
    registers: 8 VGPR, 18 SGPR
    memory:    400 bytes of LDS, 0 bytes of scratch a thread
    arguments: 48 bytes, by_value 0..1, by_value 8..32, by_value 32..34, global_buffer 40..48
  variable global: size 1
  variable pointer: size 8
  variable table: size 16
  variable zeros: size 1000
"
    );
}

#[test]
fn bundles_and_libraries_are_opened() {
    let listing = inspect(fixture("fixture-ccob3.hipfb")).prints();
    assert_eq!(headings(&listing), ["bundle 1", "gfx90a:xnack-", "gfx1100"]);
    assert!(listing.contains(" bytes, compressed\n") && listing.contains("and a dynamic stack\n"));

    let listing = inspect(fixture("host.elf")).prints();
    assert_eq!(headings(&listing), ["bundle 1", "gfx1100", "bundle 2", "gfx1100"]);
    assert!(listing.contains("  kernel first\n") && listing.contains("  kernel second\n"));
}

#[test]
fn names_stay_text() {
    let file = altered("fixture-v5.co", |bytes| replace_all(bytes, b"mixed", b"\x1b[2J\n"));
    assert!(inspect(&file).prints().contains("  kernel \\u{1b}[2J\\n\n"));
}

#[test]
fn json_gives_figures_as_numbers_and_names_as_they_are() {
    let name = "\u{9b}2J\"";
    let file = altered("fixture-v4.co", |bytes| replace_all(bytes, b"mixed", name.as_bytes()));
    let listing = json(&inspect(&file).arg("--json").prints());
    assert_eq!(listing["images"][0]["packing"], "none");
    let code = &listing["images"][0]["entries"][0];
    assert_eq!((&code["target"], &code["version"]), (&"gfx942:sramecc+".into(), &4.into()));
    let kernel = code["kernels"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap();
    assert_eq!((&kernel["lds_bytes"], &kernel["vgprs"]), (&400.into(), &8.into()));
    let argument = serde_json::json!({"kind": "global_buffer", "offset": 40, "bytes": 8});
    assert_eq!(kernel["arguments"][3], argument);
    assert_eq!(code["variables"][3], serde_json::json!({"name": "zeros", "bytes": 1000}));

    let (listing, _) = inspect("/bin/sh").arg("--json").ends_with(1);
    assert!(json(&listing)["error"].as_str().unwrap().contains("no .hip_fatbin section"));
}

#[test]
fn odd_entries_are_named_and_the_rest_is_listed() {
    let file = altered("tests.hipfb", |bytes| {
        replace_all(bytes, b"--gfx11-generic", b"--gfx99-generic");
        replace_all(bytes, b"amdgcn-amd-amdhsa--gfx10-3", b"spirv64-amd-amdhsa--amdgcn");
        let first = bytes.windows(4).position(|window| window == b"\x7fELF").unwrap();
        bytes[first + 8] = 0;
    });
    let (listing, errors) = inspect(&file).ends_with(1);
    let expected =
        ["bundle 1", "gfx90a", "gfx9-4-generic", "SPIR-V", "gfx99-generic", "gfx12-generic"];
    assert_eq!(headings(&listing), expected);
    assert!(listing.contains("gfx90a: code object version 2 is not supported"), "{listing}");
    assert!(errors.ends_with("1 of its code objects cannot be read\n"), "{errors}");

    let listing = json(&inspect(&file).arg("--json").ends_with(1).0);
    let kinds = listing["images"][0]["entries"].as_array().unwrap().iter().map(|it| &it["kind"]);
    assert_eq!(Vec::from_iter(kinds), ["damaged", "code", "spirv", "unknown-gpu", "code"]);
}

#[test]
fn bad_files_are_refused_by_name_and_cause() {
    inspect("no such file").fails_with(1, "\"no such file\": No such file");
    inspect("/").fails_with(1, "Is a directory");
    inspect("/dev/null").fails_with(1, "not GPU code");
    inspect("/dev/zero").fails_with(1, "not GPU code");
    inspect(fixture("fixture.hip")).fails_with(1, "not GPU code");
    inspect("/bin/sh").fails_with(1, "no .hip_fatbin section");
    for name in ["fixture-v5.co", "fixture-ccob2.hipfb", "tests.hipfb", "host.elf"] {
        let file = altered(name, |bytes| bytes.truncate(bytes.len() / 2));
        inspect(&file).fails_with(1, "truncated");
    }
    let file = altered("fixture-ccob3.hipfb", |bytes| bytes[32..40].fill(0));
    inspect(&file).fails_with(1, "bundle 1: the image is damaged: its compressed data");
}
