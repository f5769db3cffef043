//! Runs LLVM's disassembler.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use sim_isa::{Arch, WaveSize};
use toolchain::Llvm;

/// A line of a listing.
pub struct Line {
    pub address: u64,
    pub bytes: Vec<u8>,
    /// `None` where LLVM finds no instruction.
    pub text: Option<String>,
}

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// What `llvm-objdump` finds in a code object.
pub fn list(object: &Path, arch: Arch, wave_size: WaveSize) -> Vec<Line> {
    let listing = run(Llvm::V22
        .tool("llvm-objdump")
        .unwrap()
        .args(["--disassemble", "--disassemble-zeroes"])
        .arg(format!("--mcpu={}", arch.name()))
        .arg(format!("--mattr=+wavefrontsize{}", wave_size.lanes()))
        .arg(object));
    let parse = |line: &str| {
        let (text, comment) = line.strip_prefix('\t')?.rsplit_once("// ")?;
        let (address, words) = comment.split_once(": ")?;
        let words = words.split(' ').map_while(|word| u32::from_str_radix(word, 16).ok());
        Some(Line {
            address: u64::from_str_radix(address, 16).ok()?,
            bytes: words.flat_map(u32::to_le_bytes).collect(),
            text: (!text.starts_with('.')).then(|| text.trim().to_owned()),
        })
    };
    listing.lines().filter_map(parse).collect()
}

/// The bytes and text of the instruction that starts each of `words`, if one does.
pub fn disassemble(
    arch: Arch,
    wave_size: WaveSize,
    words: &[u128],
) -> Vec<Option<(Vec<u8>, String)>> {
    // The disassembler starts afresh at each label.
    let mut source = String::new();
    for (i, word) in words.iter().enumerate() {
        writeln!(source, "probe{i}: .octa {word:#x}").unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let (input, object) = (folder.path().join("probes.s"), folder.path().join("probes.o"));
    std::fs::write(&input, source).unwrap();
    run(Llvm::V22
        .tool("llvm-mc")
        .unwrap()
        .args(["--triple=amdgcn-amd-amdhsa", "--filetype=obj", "-o"])
        .args([&object, &input])
        .arg(format!("--mcpu={}", arch.name())));
    let mut found = vec![None; words.len()];
    for line in list(&object, arch, wave_size).into_iter().filter(|line| line.address % 16 == 0) {
        found[line.address as usize / 16] = line.text.map(|text| (line.bytes, text));
    }
    found
}

/// The wave size that the compiler chooses.
pub fn native_wave_size(arch: Arch) -> WaveSize {
    if arch.has_wave32() { WaveSize::Wave32 } else { WaveSize::Wave64 }
}
