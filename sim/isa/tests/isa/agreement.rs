//! The decoder prints what LLVM's disassembler prints.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use sim_isa::{Arch, DecodeError, Instruction, WaveSize};
use toolchain::{HipSource, Opt};

use crate::disassembler::{list, native_wave_size};
use crate::opcode_table::samples;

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
        if found != expected {
            let mnemonic = expected.split(' ').next().unwrap();
            let report =
                || format!("{}: {bytes:02x?}\n  LLVM: {expected}\n  ours: {found}", arch.name());
            self.disagreements.entry(mnemonic.into()).or_insert_with(report);
        }
    }

    fn code_object(&mut self, path: &Path, arch: Arch, wave_size: WaveSize) {
        for line in list(path, arch, wave_size) {
            let text = line.text.unwrap_or_else(|| panic!("LLVM cannot read {}", path.display()));
            self.instruction(arch, wave_size, &line.bytes, &text);
        }
    }

    fn finish(self, at_least: usize) {
        let reports: Vec<String> = self.disagreements.into_values().collect();
        assert!(reports.is_empty(), "{} mnemonics differ:\n{}", reports.len(), reports.join("\n"));
        assert!(self.instructions >= at_least, "only {} instructions", self.instructions);
        println!("{} instructions agree", self.instructions);
    }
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
            if !matches!(
                Instruction::decode(arch, &sample.bytes),
                Err(DecodeError::Unimplemented(_))
            ) {
                comparison.instruction(arch, native_wave_size(arch), &sample.bytes, &sample.text);
            }
        }
    }
    comparison.finish(7000);
}

#[test]
#[ignore = "needs clang and LLVM 22"]
fn on_every_test_program() {
    let mut comparison = Comparison::default();
    for source in files_in(&["examples/hip", "tests/programs"], "hip") {
        for (arch, opt) in [(Arch::Gfx1100, Opt::O0), (Arch::Gfx1100, Opt::O2)] {
            let object = HipSource::new(&source).targets(&[arch.name()]).opt(opt).code_object();
            comparison.code_object(&object.unwrap(), arch, native_wave_size(arch));
        }
    }
    comparison.finish(100_000);
}
