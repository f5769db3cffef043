//! `src/decode/opcodes.tsv` is what LLVM's disassembler calls each opcode of each encoding.
//! Set `BELLPULL_BLESS=1` to write the file instead of checking it.

use std::collections::BTreeMap;
use std::fmt::Write;

use sim_isa::Arch;

use crate::disassembler::{disassemble, native_wave_size};

/// An encoding: its fixed bits, where its opcode goes, and operand fields to try in turn.
struct Encoding {
    name: &'static str,
    fixed: u32,
    opcode_shift: u32,
    opcodes: u32,
    operands: Vec<u128>,
}

/// An instruction that LLVM accepts.
pub struct Sample {
    pub encoding: &'static str,
    opcode: u32,
    pub bytes: Vec<u8>,
    pub text: String,
}

fn encodings(arch: Arch) -> Vec<Encoding> {
    let generation = match arch {
        Arch::Gfx90a | Arch::Gfx942 | Arch::Gfx950 => 9,
        Arch::Gfx1030 => 10,
        Arch::Gfx1100 | Arch::Gfx1151 => 11,
        Arch::Gfx1201 => 12,
    };
    let mut all = Vec::new();
    // Every subset of the fields, fullest first, so that an operand is zero only where it must be.
    let mut add = |name, fixed, opcode_shift, opcodes, fields: &[u128], extras: &[u128]| {
        let mut subsets: Vec<u32> = (0..1 << fields.len()).collect();
        subsets.sort_by_key(|subset| subset.count_zeros());
        let chosen = |subset: u32| {
            let fields = fields.iter().enumerate();
            fields.filter(|(i, _)| subset >> i & 1 == 1).fold(0, |bits, (_, field)| bits | field)
        };
        let operands = (subsets.iter())
            .flat_map(|&subset| extras.iter().map(move |extra| (subset, extra)))
            .map(|(subset, extra)| chosen(subset) | extra);
        all.push(Encoding { name, fixed, opcode_shift, opcodes, operands: operands.collect() });
    };
    let literal = [0x1234 << 32];
    add("sop2", 0x8000_0000, 23, 0x60, &[4 << 16, 8 << 8, 12], &literal);
    add("sopk", 0xb000_0000, 23, 0x1d, &[4 << 16, 0x1801], &literal);
    add("sop1", 0xbe80_0000, 8, 0x100, &[4 << 16, 12], &[0]);
    add("sopc", 0xbf00_0000, 16, 0x80, &[8 << 8, 12], &[0]);
    add("sopp", 0xbf80_0000, 16, 0x80, &[1], &[0]);
    let smem = [16 << 6, 2, 0x40 << 32];
    match generation {
        9 => add("smem", 0xc000_0000, 18, 0x100, &smem, &[1 << 17, 0]),
        10 | 11 => add("smem", 0xf400_0000, 18, 0x100, &smem, &[0]),
        _ => add("smem", 0xf400_0000, 13, 0x40, &smem, &[0]),
    }
    add("vop2", 0, 25, 0x3e, &[4 << 17, 8 << 9, 0x10c], &literal);
    add("vop1", 0x7e00_0000, 9, 0x80, &[4 << 17, 0x10c], &[0]);
    add("vopc", 0x7c00_0000, 17, 0x100, &[8 << 9, 0x10c], &[0]);
    let sources = [0x120 << 32, 0x130 << 41, 0x140 << 50];
    // The third source of VOP3 may have to be a lane mask.
    let long_sources = [sources[0], sources[1], 0x10 << 50];
    // The extras suit a VGPR or EXEC as the destination.
    let destinations = [4, 0x7e];
    if generation == 9 {
        add("vop3", 0xd000_0000, 16, 0x380, &long_sources, &destinations);
        add("vop3p", 0xd380_0000, 16, 0x80, &sources, &[3 << 59 | 1 << 14, 0]);
    } else {
        add("vop3", 0xd400_0000, 16, 0x400, &long_sources, &destinations);
        add("vop3p", 0xcc00_0000, 16, 0x80, &sources, &[3 << 59 | 1 << 14, 0]);
    }
    if generation >= 11 {
        let operands = 0x1234 << 64 | 4 << 56 | 3 << 49 | 0x10d << 32 | 0x10c;
        add("vopd", 0xca00_0000, 17, 0x20, &[9 << 41], &[operands]);
    }
    let ds = [4 << 32, 8 << 40, 12 << 48, 16 << 56, 0x0810];
    match generation {
        9 => add("ds", 0xd800_0000, 17, 0x100, &ds, &[0, 1 << 16]),
        _ => add("ds", 0xd800_0000, 18, 0x100, &ds, &[0, 1 << 17]),
    }
    for (segment, name) in (0..).zip(["flat", "scratch", "global"]) {
        let flat = [4 << 32, 8 << 40, 16 << 56, 0x10];
        match generation {
            9 => add(name, 0xdc00_0000 | segment << 14, 18, 0x80, &flat, &[0, 1 << 16]),
            10 => {
                let extras = [0x7d << 48, 0x7d << 48 | 1 << 16];
                add(name, 0xdc00_0000 | segment << 14, 18, 0x80, &flat, &extras);
            }
            11 => {
                let extras = [0x7c << 48, 0x7c << 48 | 1 << 14];
                add(name, 0xdc00_0000 | segment << 16, 18, 0x80, &flat, &extras);
            }
            _ => {
                let flat = [4 << 64, 8 << 55, 16 << 32, 0x10 << 72];
                add(name, 0xec00_007c | segment << 24, 14, 0x80, &flat, &[0, 1 << 52]);
            }
        }
    }
    let buffer = [8 << 40 | 2 << 48 | 3 << 56 | 0x10];
    match generation {
        9 => add("buffer", 0xe000_0000, 18, 0x80, &buffer, &[0, 1 << 14]),
        10 | 11 => add("buffer", 0xe000_0000, 18, 0x100, &buffer, &[0, 1 << 14]),
        _ => add("buffer", 0xc400_0000, 14, 0x80, &[8 << 32 | 8 << 41 | 3], &[1 << 55]),
    }
    // A gather takes one component, and other instructions two or four.
    let [image, sampler] = [8 << 32 | 16 << 40 | 2 << 48, 4 << 53];
    match generation {
        9 => add("image", 0xf000_0000, 18, 0x80, &[image, sampler], &[1 << 8, 3 << 8]),
        10 => add("image", 0xf000_0008, 18, 0x80, &[image, sampler], &[1 << 8, 3 << 8]),
        11 => add("image", 0xf000_0004, 18, 0x100, &[image, sampler << 5], &[1 << 8, 3 << 8]),
        _ => {
            let [image, sampler] = [16 << 32 | 8 << 41 | 0x0b0a_0908 << 64, 16 << 55];
            let masks = [1 << 22 | 1, 3 << 22 | 1, 15 << 22 | 1 << 4];
            add("image", 0xd000_0000, 14, 0x100, &[image], &masks);
            add("sample", 0xe400_0000, 14, 0x100, &[image, sampler], &masks);
        }
    }
    all
}

/// One instruction for each opcode that LLVM knows.
pub fn samples(arch: Arch) -> Vec<Sample> {
    let mut probes = Vec::new();
    for encoding in encodings(arch) {
        for opcode in 0..encoding.opcodes {
            let word = u128::from(encoding.fixed | opcode << encoding.opcode_shift);
            probes.extend(encoding.operands.iter().map(|o| (encoding.name, opcode, word | o)));
        }
    }
    let wave_size = native_wave_size(arch);
    let words: Vec<u128> = probes.iter().map(|probe| probe.2).collect();
    let mut samples: Vec<Sample> = Vec::new();
    for ((encoding, opcode, _), line) in
        probes.into_iter().zip(disassemble(arch, wave_size, &words))
    {
        let Some((bytes, text)) = line else { continue };
        let sample = Sample { encoding, opcode, bytes, text };
        match samples.last_mut() {
            Some(last) if (last.encoding, last.opcode) == (encoding, opcode) => {
                // LLVM marks an operand of the wrong kind with a comment.
                if last.text.contains("/*") && !sample.text.contains("/*") {
                    *last = sample;
                }
            }
            _ => samples.push(sample),
        }
    }
    samples
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_opcode_table_is_what_llvm_decodes() {
    let mut rows: BTreeMap<_, [Option<u32>; 7]> = BTreeMap::new();
    for (column, arch) in Arch::ALL.into_iter().enumerate() {
        for sample in samples(arch) {
            let last_half = sample.text.rsplit(":: ").next().unwrap();
            let mnemonic = last_half.split(' ').next().unwrap().to_owned();
            rows.entry((sample.encoding, mnemonic)).or_default()[column]
                .get_or_insert(sample.opcode);
        }
    }
    let mut table = format!("encoding\tmnemonic\t{}\n", Arch::ALL.map(Arch::name).join("\t"));
    for ((encoding, mnemonic), opcodes) in rows {
        let cells = opcodes.map(|opcode| opcode.map_or("-".into(), |opcode| opcode.to_string()));
        writeln!(table, "{encoding}\t{mnemonic}\t{}", cells.join("\t")).unwrap();
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/src/decode/opcodes.tsv");
    if std::env::var_os("BELLPULL_BLESS").is_some() {
        std::fs::write(path, &table).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == table, "{path} differs from LLVM");
}
