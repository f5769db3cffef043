//! The decoder prints what LLVM's disassembler prints.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use rt_core::code::{self, CodeObject};
use sim_isa::{Arch, DecodeError, Instruction, WaveSize};
use toolchain::{HipSource, Opt};

use crate::disassembler::{encodings, list, native_wave_size};
use crate::opcode_table::{Sample, samples};

/// The first disagreement on each mnemonic.
#[derive(Default)]
struct Comparison {
    instructions: usize,
    disagreements: BTreeMap<String, String>,
}

impl Comparison {
    fn instruction(&mut self, arch: Arch, wave_size: WaveSize, bytes: &[u8], expected: &str) {
        self.instructions += 1;
        let found = match Instruction::decode(arch, bytes) {
            Ok(instruction) if instruction.size() == bytes.len() => instruction.text(wave_size),
            Ok(instruction) => format!("an instruction of {} bytes", instruction.size()),
            Err(error) => error.to_string(),
        };
        // LLVM puts two spaces after some image mnemonics.
        if found != expected.replace("  ", " ") {
            let mnemonic = expected.split(' ').next().unwrap();
            let report =
                || format!("{}: {bytes:02x?}\n  LLVM: {expected}\n  ours: {found}", arch.name());
            self.disagreements.entry(mnemonic.into()).or_insert_with(report);
        }
    }

    /// Each code object in the file that `arch` could run.
    fn file(&mut self, path: &Path, arch: Arch) {
        let bytes = fs::read(path).unwrap();
        let target = arch.name().parse().unwrap();
        let images = code::images(&bytes).unwrap().map(Result::unwrap);
        for elf in images.filter_map(|image| code::select(image, target).ok()) {
            let object = CodeObject::parse(&elf).unwrap();
            let wave_size = match object.kernels().first().map(|k| k.descriptor.wave_size()) {
                Some(64) => WaveSize::Wave64,
                _ => native_wave_size(arch),
            };
            let file = tempfile::NamedTempFile::new().unwrap();
            fs::write(&file, elf).unwrap();
            for line in list(file.path(), arch, wave_size) {
                let text =
                    line.text.unwrap_or_else(|| panic!("LLVM cannot read {}", path.display()));
                self.instruction(arch, wave_size, &line.bytes, &text);
            }
        }
    }

    fn finish(self, at_least: usize) {
        let reports: Vec<String> = self.disagreements.into_values().collect();
        assert!(reports.is_empty(), "{} mnemonics differ:\n{}", reports.len(), reports.join("\n"));
        assert!(self.instructions >= at_least, "only {} instructions", self.instructions);
        println!("{} instructions agree", self.instructions);
    }
}

pub fn check_file(path: &Path, arch: Arch) {
    let mut comparison = Comparison::default();
    comparison.file(path, arch);
    comparison.finish(1);
}

fn files_in(folders: &[&str], extension: &str) -> Vec<PathBuf> {
    let entries = folders.iter().flat_map(|f| toolchain::workspace().join(f).read_dir().unwrap());
    let paths = entries.map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}

#[test]
#[ignore = "needs LLVM 22"]
fn on_every_implemented_opcode() {
    let mut comparison = Comparison::default();
    for arch in Arch::ALL {
        for sample in samples(arch) {
            if is_implemented(arch, &sample.bytes) {
                comparison.instruction(arch, native_wave_size(arch), &sample.bytes, &sample.text);
            }
        }
    }
    comparison.finish(7000);
}

#[test]
#[ignore = "needs LLVM 22"]
fn on_random_operands_and_modifiers() {
    let mut comparison = Comparison::default();
    let mut random = fastrand::Rng::with_seed(1);
    for arch in Arch::ALL {
        let mut words = Vec::new();
        // Most immediates of these two name registers and messages that we do not have.
        for sample in samples(arch).iter().filter(|s| !matches!(s.encoding, "sopp" | "sopk")) {
            words.extend((0..12).map(|_| mutate(sample, &mut random)));
        }
        // LLVM's disassembler crashes on some of these, so the assembler is the judge here: it must
        // turn our text into bytes that we decode to that text again.
        let wave_size = native_wave_size(arch);
        let decoded = words.iter().flat_map(|word| Instruction::decode(arch, &word.to_le_bytes()));
        let lines = decoded.map(|found| found.text(wave_size)).filter(|line| !loses_policy(line));
        for (bytes, text) in encodings(arch, wave_size, lines) {
            comparison.instruction(arch, wave_size, &bytes, &text);
        }
    }
    comparison.finish(50_000);
}

/// The assembler accepts these cache policies, and then drops or renames them.
fn loses_policy(line: &str) -> bool {
    line.contains("_atomic_") && [" dlc", " scc", "CASCADE"].iter().any(|bit| line.contains(bit))
        || line.starts_with("buffer_") && !line.contains(',') && line.contains(" nt")
}

/// Flips a few bits, and now and then asks for a literal, SDWA or DPP.
fn mutate(sample: &Sample, random: &mut fastrand::Rng) -> u128 {
    let mut word = sample.bytes.iter().rfold(0, |word, &byte| word << 8 | u128::from(byte));
    let mut bits = 8 * sample.bytes.len() as u32;
    if sample.encoding.starts_with("vop") && random.bool() {
        let (code, extension) = match random.u8(..4) {
            0 => (255, random.u32(..)),
            1 => (249, if sample.encoding == "vop1" { 0x0006_0600 } else { 0x0606_0600 }),
            2 => (250, 0xff00_0000 | random.u32(..0x170) << 8),
            _ => (233, random.u32(..)),
        };
        let first_source = if bits == 32 { 0 } else { 32 };
        word =
            word & !(0x1ff << first_source) | code << first_source | u128::from(extension) << bits;
        bits += 32;
    }
    let flips = (0..random.u8(1..4)).fold(0u128, |flips, _| flips | 1 << random.u32(..bits));
    // The top of the first dword names the encoding.
    word ^ flips & !0xfc00_0000
}

fn is_implemented(arch: Arch, bytes: &[u8]) -> bool {
    !matches!(Instruction::decode(arch, bytes), Err(DecodeError::Unimplemented(_)))
}

#[test]
#[ignore = "needs LLVM 22"]
fn on_the_committed_code_objects() {
    let mut comparison = Comparison::default();
    let folders = ["rt-core/kernels", "rt-core/tests/kernels", "examples/kernels"];
    for path in ["hipfb", "co", "elf"].iter().flat_map(|extension| files_in(&folders, extension)) {
        Arch::ALL.into_iter().for_each(|arch| comparison.file(&path, arch));
    }
    comparison.finish(5000);
}

/// These are the builds that the runtime's own tests make, so they come from the cache.
#[test]
#[ignore = "needs clang and LLVM 22"]
fn on_every_test_program() {
    let mut comparison = Comparison::default();
    let archs = [Arch::Gfx1100, Arch::Gfx942, Arch::Gfx90a, Arch::Gfx1151];
    for path in files_in(&["examples/hip", "tests/programs"], "hip") {
        let text = fs::read_to_string(&path).unwrap();
        for opt in [Opt::O0, Opt::O2].into_iter().filter(|_| text.contains("__global__")) {
            let source = HipSource::new(&path).targets(&archs.map(Arch::name)).opt(opt);
            let has_main = text.contains("int main(");
            let built = if has_main { source.program() } else { source.bundle() }.unwrap();
            archs.into_iter().for_each(|arch| comparison.file(&built, arch));
        }
    }
    comparison.finish(300_000);
}
