//! The simulator has every instruction that real libraries use.
//!
//! `tests/opcodes` lists the mnemonics in Debian's builds of ROCm's libraries, each with its share
//! of the code.

use std::collections::HashSet;

use sim_isa::Arch;

fn missing(arch: Arch, list: &str) -> Vec<&str> {
    let implemented: HashSet<_> = arch.mnemonics().filter(|m| m.1).map(|m| m.0).collect();
    let mnemonics = list.lines().skip(1).map(|line| line.split('\t').next().unwrap());
    mnemonics.filter(|name| !implemented.contains(name)).collect()
}

#[test]
fn gfx1100_has_what_libraries_use() {
    assert_eq!(missing(Arch::Gfx1100, include_str!("../opcodes/gfx1100.tsv")), [""; 0]);
}

#[test]
fn gfx942_has_what_libraries_use() {
    assert_eq!(missing(Arch::Gfx942, include_str!("../opcodes/gfx942.tsv")), [""; 0]);
}
