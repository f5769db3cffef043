//! Makes a program's clock reads into system calls, which the vDSO would otherwise answer.

use crate::caller::Caller;
use object::{Endianness, Object, ObjectSymbol, read::elf::ElfFile64};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;

const FUNCTIONS: [(&str, i64); 3] = [
    ("__vdso_clock_gettime", libc::SYS_clock_gettime),
    ("__vdso_gettimeofday", libc::SYS_gettimeofday),
    ("__vdso_time", libc::SYS_time),
];

/// Writes over the start of each function, as a debugger would, in this address space alone.
pub fn redirect(thread: Caller) -> io::Result<()> {
    let maps = fs::read(thread.proc("maps"))?;
    let Some((start, end)) = String::from_utf8_lossy(&maps).lines().find_map(vdso_range) else {
        return Ok(());
    };
    let memory = File::options().read(true).write(true).open(thread.proc("mem"))?;
    let mut image = vec![0; (end - start) as usize];
    memory.read_exact_at(&mut image, start)?;
    let vdso =
        ElfFile64::<Endianness>::parse(&*image).map_err(|e| io::Error::other(e.to_string()))?;
    for symbol in vdso.dynamic_symbols() {
        if let Some((_, call)) = FUNCTIONS.iter().find(|(name, _)| symbol.name() == Ok(name)) {
            // mov eax, CALL; syscall; ret. Functions are 16 bytes apart or more.
            let [low, high, ..] = call.to_le_bytes();
            memory.write_all_at(
                &[0xb8, low, high, 0, 0, 0x0f, 0x05, 0xc3],
                start + symbol.address(),
            )?;
        }
    }
    Ok(())
}

fn vdso_range(line: &str) -> Option<(u64, u64)> {
    let [range, _, _, _, _, "[vdso]"] = line.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    let (start, end) = range.split_once('-')?;
    u64::from_str_radix(start, 16).ok().zip(u64::from_str_radix(end, 16).ok())
}
