//! Whether threads that launch on their own streams share a written cache line, from a trace of
//! every load and store.

use super::count::{SIMULATED_GPU, fresh_folder, our_library, simulate};
use super::report::Report;
use anyhow::{Context, Result, ensure};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::ops::Range;
use toolchain::{Hip, HipSource, wrapped};

const LINE_BYTES: u64 = 64;

/// The cache lines that one thread uses, by address.
#[derive(Default)]
struct Lines {
    touched: BTreeSet<u64>,
    written: BTreeSet<u64>,
}

pub fn run(report: &mut Report) -> Result<()> {
    let program = HipSource::new("xtask/src/bench/threads.hip").hip(Hip::V7).program()?;
    let log = fresh_folder("threads")?.join("trace");
    let (mut lackey, mut to_log) = (toolchain::valgrind()?, OsString::from("--log-file="));
    to_log.push(&log);
    lackey.args(["--tool=lackey", "--basic-counts=no", "--trace-mem=yes"]).arg(to_log);
    let printed = simulate(SIMULATED_GPU, &wrapped(lackey, &our_library().command(&program)))?;
    let doorbells: Option<Vec<_>> = printed.lines().map(range).collect();
    let doorbells = doorbells.context(printed.clone())?;

    let threads = lines_by_thread(&fs::read_to_string(&log)?);
    fs::remove_file(log)?;
    let written: usize = threads.iter().map(|thread| thread.written.len()).sum();
    ensure!(threads.len() > 1 && written > 0, "the trace shows no threads that launch");

    // Doorbells are a device's registers, which no cache holds.
    let mut shared = shared_lines(&threads);
    shared.retain(|line| !doorbells.iter().any(|range| range.contains(line)));
    println!(
        "\n{} launching threads write {written} cache lines, and share {} of those.",
        threads.len(),
        shared.len()
    );
    report.require(shared.is_empty(), format!("launching threads share the lines at {shared:x?}"));
    Ok(())
}

fn hexadecimal(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok()
}

fn range(line: &str) -> Option<Range<u64>> {
    let (start, end) = line.split_once(' ')?;
    Some(hexadecimal(start)?..hexadecimal(end)?)
}

/// A line such as ` S 04a3c040,8`: whether it writes, and its first and last bytes.
fn access(line: &str) -> Option<(bool, [u64; 2])> {
    let (kind, place) = line.strip_prefix(' ')?.split_once(' ')?;
    let (address, bytes) = place.split_once(',')?;
    let first = hexadecimal(address)?;
    Some((kind != "L", [first, first + bytes.parse::<u64>().ok()? - 1]))
}

fn lines_by_thread(trace: &str) -> Vec<Lines> {
    let of_thread = |stretch: &str| {
        let mut lines = Lines::default();
        let own = stretch.lines().take_while(|line| !line.ends_with("** end"));
        for (writes, ends) in own.filter_map(access) {
            let ends = ends.map(|byte| byte - byte % LINE_BYTES);
            lines.touched.extend(ends);
            lines.written.extend(ends.into_iter().filter(|_| writes));
        }
        lines
    };
    trace.split("** begin\n").skip(1).map(of_thread).collect()
}

/// The lines that one thread writes and another reads or writes.
fn shared_lines(threads: &[Lines]) -> BTreeSet<u64> {
    let users = |line: &u64| threads.iter().filter(|thread| thread.touched.contains(line)).count();
    threads
        .iter()
        .flat_map(|thread| &thread.written)
        .copied()
        .filter(|line| users(line) > 1)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_shared_if_one_thread_writes_it_and_another_uses_it() {
        let trace = " S 0300,8\n\
            **1** begin\nI  0400,3\n S 0100,8\n L 0200,8\n M 0300,4\n S 04bc,8\n**1** end\n L 0500,8\n\
            **1** begin\nI  0400,3\n L 0138,8\n L 0200,8\n S 04c8,1\n S 0500,8\n**1** end\n";
        assert_eq!(Vec::from_iter(shared_lines(&lines_by_thread(trace))), [0x100, 0x4c0]);
    }
}
