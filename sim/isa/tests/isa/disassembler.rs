//! Runs LLVM's assembler and disassembler.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use sim_isa::{Arch, WaveSize};
use tempfile::NamedTempFile;
use toolchain::{Llvm, Run};

/// A line of a listing.
pub struct Line {
    pub address: u64,
    pub bytes: Vec<u8>,
    /// `None` where LLVM finds no instruction.
    pub text: Option<String>,
}

fn tool(name: &str, arch: Arch, wave_size: WaveSize) -> Command {
    let mut command = Llvm::V22.tool(name).unwrap();
    command.arg(format!("--mcpu={}", arch.name()));
    command.arg(format!("--mattr=+wavefrontsize{}", wave_size.lanes()));
    command
}

/// An object file of `source`.
pub fn assemble(arch: Arch, wave_size: WaveSize, source: &str) -> NamedTempFile {
    let [input, object] = [(); 2].map(|()| NamedTempFile::new().unwrap());
    fs::write(&input, source).unwrap();
    let mut llvm_mc = tool("llvm-mc", arch, wave_size);
    llvm_mc.args(["--triple=amdgcn-amd-amdhsa", "--filetype=obj", "-o"]);
    llvm_mc.args([object.path(), input.path()]).read().unwrap();
    object
}

/// What `llvm-objdump` finds in a code object.
pub fn list(object: &Path, arch: Arch, wave_size: WaveSize) -> Vec<Line> {
    let mut objdump = tool("llvm-objdump", arch, wave_size);
    let listing =
        objdump.args(["--disassemble", "--disassemble-zeroes"]).arg(object).read().unwrap();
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
    let object = assemble(arch, wave_size, &source);
    let mut found = vec![None; words.len()];
    for line in
        list(object.path(), arch, wave_size).into_iter().filter(|line| line.address % 16 == 0)
    {
        found[line.address as usize / 16] = line.text.map(|text| (line.bytes, text));
    }
    found
}

/// The bytes and text of those lines of assembly that LLVM accepts.
pub fn encodings(
    arch: Arch,
    wave_size: WaveSize,
    lines: impl Iterator<Item = String>,
) -> Vec<(Vec<u8>, String)> {
    let source = NamedTempFile::new().unwrap();
    fs::write(&source, Vec::from_iter(lines).join("\n")).unwrap();
    let mut llvm_mc = tool("llvm-mc", arch, wave_size);
    llvm_mc.args(["--triple=amdgcn-amd-amdhsa", "--show-encoding"]).arg(source.path());
    let listing = String::from_utf8(llvm_mc.output().unwrap().stdout).unwrap();
    let parse = |line: &str| {
        let (text, list) = line.strip_suffix(']')?.split_once("; encoding: [")?;
        let bytes =
            list.split(',').map(|byte| u8::from_str_radix(byte.strip_prefix("0x")?, 16).ok());
        Some((bytes.collect::<Option<_>>()?, text.trim().to_owned()))
    };
    listing.lines().filter_map(parse).collect()
}

/// The wave size that the compiler chooses.
pub fn native_wave_size(arch: Arch) -> WaveSize {
    if arch.has_wave32() { WaveSize::Wave32 } else { WaveSize::Wave64 }
}
