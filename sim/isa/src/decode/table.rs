//! Which mnemonic each opcode has on each architecture.
//!
//! `opcodes.tsv` is written by the test that checks it against LLVM's disassembler.

use std::collections::HashMap;
use std::sync::OnceLock;

use crate::Arch;
use crate::semantics::Operation;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Encoding {
    Sop1,
    Sop2,
    Sopc,
    Sopk,
    Sopp,
    Smem,
    Vop1,
    Vop2,
    Vopc,
    Vop3,
    Vop3p,
    Vopd,
    Ds,
    Flat,
    Scratch,
    Global,
    Buffer,
    Image,
    /// The image instructions that take a sampler, on gfx12.
    Sample,
}

pub struct Opcode {
    pub arch: Arch,
    pub encoding: Encoding,
    pub mnemonic: &'static str,
    operation: OnceLock<Option<Operation>>,
}

impl Opcode {
    pub fn find(arch: Arch, encoding: Encoding, number: u32) -> Option<&'static Self> {
        table(arch).get(&(encoding, number))
    }

    /// `None` if the simulator lacks the instruction.
    pub fn operation(&self) -> Option<&Operation> {
        let named = || Operation::named(self.arch, self.encoding, self.mnemonic);
        self.operation.get_or_init(named).as_ref()
    }

    /// The mnemonic without the suffix that names its encoding.
    pub fn stem(&self) -> &'static str {
        self.mnemonic.trim_end_matches("_e32").trim_end_matches("_e64")
    }
}

impl Arch {
    /// Each of the architecture's mnemonics, `tbuffer_*` aside, and whether the simulator
    /// implements it. One with several encodings comes several times.
    pub fn mnemonics(self) -> impl Iterator<Item = (&'static str, bool)> {
        table(self).values().map(|opcode| (opcode.stem(), opcode.operation().is_some()))
    }
}

type Table = HashMap<(Encoding, u32), Opcode>;

fn table(arch: Arch) -> &'static Table {
    static TABLES: [OnceLock<Table>; Arch::ALL.len()] = [const { OnceLock::new() }; _];
    let entry = |row: &'static str| {
        let mut cells = row.split('\t');
        let (encoding, mnemonic) = (cells.next()?.parse().ok()?, cells.next()?);
        let number = cells.nth(arch as usize)?.parse().ok()?;
        Some(((encoding, number), Opcode { arch, encoding, mnemonic, operation: OnceLock::new() }))
    };
    let rows = include_str!("opcodes.tsv").lines().skip(1);
    TABLES[arch as usize].get_or_init(|| rows.filter_map(entry).collect())
}
