//! bare-saxpy: the runtime with no std, no libc and no loader.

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

#[test]
fn with_no_thread_a_kernel_gets_scratch_and_prints() {
    // It is built beside bare-saxpy, and is not shipped.
    let program = Command::new(toolchain::workspace().join("target/bare/bare-printf"));
    let printed = dist::bellpull(&["sim", "--harsh", "1"], &program).read().unwrap();
    let terms = [(7, 13), (8, 21), (9, 34), (10, 55)]
        .map(|(n, term)| format!("the GPU says: F({n}) is {term}\n"));
    assert_eq!(printed.trim_end(), terms.concat() + "fibonacci on gfx1100: ok");
}

#[test]
fn it_runs_a_kernel() {
    dist::bellpull(&["sim"], &Command::new(dist::path("bin/bare-saxpy"))).read().unwrap();
}
