//! The static library that we ship. Cargo's is four times the size, with all of std's debugging
//! information and of the compiler's built-in functions.

use crate::{MAJORS, exports, run};
use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::{fs, io};

/// HIP's dispatch table names every function, so a section for each would let no linker drop any.
const SECTIONS: &str = "SECTIONS {
    .text 0 : { *(.text .text.*) }
    .rodata 0 : { *(.rodata .rodata.*) }
    .data.rel.ro 0 : { *(.data.rel.ro .data.rel.ro.*) }
    .data 0 : { *(.data .data.*) }
    .bss 0 : { *(.bss .bss.*) }
    .gcc_except_table 0 : { *(.gcc_except_table .gcc_except_table.*) }
    /DISCARD/ : { *(.llvmbc .llvmcmd .llvm_addrsig) }
}";

/// Writes an archive of one object, which holds what HIP's functions reach in `whole`.
pub fn slim(whole: &Path, script: &Path, out: &Path) -> io::Result<()> {
    let names = BTreeSet::from_iter(MAJORS.into_iter().flat_map(exports).map(|(name, _)| name));
    let names = Vec::from_iter(names);
    fs::write(script, format!("EXTERN({})\n{SECTIONS}\n", names.join(" ")))?;
    let mut cc = Command::new("cc");
    // With `-r`, ld collects garbage only if it is given a root on its command line.
    cc.args(["-r", "-nostdlib", "-Wl,--gc-sections,-u,hipInit,--strip-debug,--discard-all"]);
    let linked = run(cc.arg("-T").arg(script).arg(whole).arg("-o").arg(out));
    fs::remove_file(script).and(linked)?;
    fs::write(out, archive_of(&fs::read(out)?, &names))
}

/// In the format of GNU `ar`, which a host with only Rust and a linker may lack.
fn archive_of(object: &[u8], symbols: &[&str]) -> Vec<u8> {
    const MAGIC: &[u8] = b"!<arch>\n";
    let member = |name: &str, bytes: &[u8]| {
        let header = format!("{name:16}{0:<12}{0:<6}{0:<6}{1:<8}{2:<10}`\n", 0, 644, bytes.len());
        [header.as_bytes(), bytes, &b"\n"[..bytes.len() % 2]].concat()
    };
    // A count, the offset of the member that defines each symbol, and their names.
    let index = |offset: usize| {
        let [count, offset] = [symbols.len(), offset].map(|number| (number as u32).to_be_bytes());
        let names = symbols.join("\0") + "\0";
        member("/", &[&count[..], &offset.repeat(symbols.len()), names.as_bytes()].concat())
    };
    [MAGIC, &index(MAGIC.len() + index(0).len()), &member("amdhip64.o/", object)].concat()
}
