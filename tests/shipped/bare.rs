//! bare-saxpy and the guest: the runtime with no std, no libc and no loader.

use crate::dist;
use object::LittleEndian as LE;
use object::elf::{PT_DYNAMIC, PT_INTERP};
use object::read::elf::{ElfFile64, ProgramHeader};
use std::process::Command;
use toolchain::Run;

#[test]
fn it_is_static_and_small() {
    let bytes = std::fs::read(dist::path("bin/bare-saxpy")).unwrap();
    assert!(bytes.len() <= 400_000, "it is {} bytes", bytes.len());
    for segment in ElfFile64::<LE>::parse(&*bytes).unwrap().elf_program_headers() {
        assert!(![PT_INTERP, PT_DYNAMIC].contains(&segment.p_type(LE)));
    }
}

/// The guest's program, with what `listing` prints as its topology.
fn guest(listing: &str) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.env("PATH", "/usr/bin:/bin").arg("-c").arg(format!("{listing} | \"$0\""));
    // It is built beside bare-saxpy, and is not shipped.
    dist::bellpull(&["sim", "--harsh", "1"], shell.arg(dist::path("../bare/guest-printf")))
}

#[test]
fn the_guest_has_no_rustix_or_libc_and_does_not_read_sysfs() {
    let mut tree = Command::new(env!("CARGO"));
    tree.args(["tree", "--offline", "--package=guest", "--features=bare", "--edges=normal"]);
    let tree = tree.read().unwrap();
    assert!(tree.contains("bellpull-core"));
    assert!(!["rustix", "libc", "syscalls"].iter().any(|name| tree.contains(name)), "{tree}");

    let printed = String::from_utf8(guest("true").output().unwrap().stdout).unwrap();
    assert!(printed.contains("nodes/0/gpu_id: no such file"), "{printed}");
}

#[test]
fn with_no_thread_a_kernel_gets_scratch_and_prints() {
    let printed = guest("grep -r '' /sys/devices/virtual/kfd/kfd/topology/nodes").read().unwrap();
    let terms = [(7, 13), (8, 21), (9, 34), (10, 55)]
        .map(|(n, term)| format!("the GPU says: F({n}) is {term}\n"));
    assert_eq!(printed.trim_end(), terms.concat() + "fibonacci on gfx1100: ok");
}

#[test]
fn it_runs_a_kernel() {
    dist::bellpull(&["sim"], &Command::new(dist::path("bin/bare-saxpy"))).read().unwrap();
}
