//! Reading a trace as the library writes it: one event a line, after its separator.

use anyhow::{Result, ensure};
use rt_core::trace::{HEAD, TAIL};
use serde::Deserialize;
use std::borrow::Cow;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::Path;

/// The parts of an event that a summary needs. Times are in microseconds.
#[derive(Deserialize)]
pub struct Event<'a> {
    #[serde(rename = "ph")]
    pub phase: char,
    #[serde(rename = "cat")]
    pub category: &'a str,
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    #[serde(rename = "dur", default)]
    pub duration: f64,
    #[serde(rename = "args", default)]
    pub arguments: Arguments,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Arguments {
    pub held_us: f64,
}

/// Gives each event to `take`, and leaves the file valid JSON even if a process was killed in the
/// middle of a write.
pub fn read_and_mend(path: &Path, mut take: impl FnMut(&Event)) -> Result<()> {
    let file = File::options().read(true).write(true).open(path)?;
    let mut lines = BufReader::with_capacity(1 << 16, &file).split(b'\n');
    let Some(head) = lines.next().transpose()? else {
        return Ok(file.write_all_at([HEAD, TAIL].concat().as_bytes(), 0)?);
    };
    ensure!(head.trim_ascii_end() == HEAD.as_bytes(), "it has been overwritten");

    let (mut end, mut separator) = (head.len() as u64, b' ');
    for line in lines {
        let (line, start) = (line?, end + 1);
        end = start + line.len() as u64;
        if line == TAIL.trim().as_bytes() {
            return Ok(());
        }
        // The first event has no comma. Any other that lacks one was not finished.
        let event = line.split_first().filter(|&(&first, _)| first == b',' || separator == b' ');
        match event.and_then(|(_, text)| serde_json::from_slice(text).ok()) {
            Some(event) => {
                take(&event);
                if line[0] != separator {
                    file.write_all_at(&[separator], start)?;
                }
                separator = b',';
            }
            None => blank(&file, start, &line)?,
        }
    }
    Ok(file.write_all_at(TAIL.as_bytes(), end)?)
}

/// Overwrites a line with spaces, unless a process that outlives the program has since finished it.
fn blank(file: &File, start: u64, line: &[u8]) -> Result<()> {
    let mut now = line.trim_ascii_end().to_vec();
    file.read_exact_at(&mut now, start)?;
    if line.starts_with(&now) {
        now.fill(b' ');
        file.write_all_at(&now, start)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trace_that_is_cut_anywhere_is_mended() {
        let event = |name| format!(r#"{{"ph":"X","cat":"hip","name":"{name}"}}"#);
        let [a, b, c] = ["a", "b", "c"].map(event);
        let torn = &b[..20];
        for (text, expected) in [
            (String::new(), ""),
            (format!("{HEAD}   "), ""),
            (format!("{HEAD}\n {a}\n,{b}   {TAIL}"), "ab"),
            (format!("{HEAD}\n {a}\n {torn}   \n,{c}{TAIL}"), "ac"),
            (format!("{HEAD}\n {a}\n {b}   \n,{c}{TAIL}"), "ac"),
            (format!("{HEAD}\n {torn}   \n,{c}{TAIL}"), "c"),
            (format!("{HEAD}\n {a}\n,{b}   "), "ab"),
            (format!("{HEAD}\n {a}\n]"), "a"),
        ] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, &text).unwrap();
            let mut read = String::new();
            read_and_mend(file.path(), |event| read += &event.name).unwrap();
            let mended: serde_json::Value =
                serde_json::from_reader(file.reopen().unwrap()).unwrap();
            let events = mended["traceEvents"].as_array().unwrap();
            let kept =
                String::from_iter(events.iter().map(|event| event["name"].as_str().unwrap()));
            assert_eq!([read, kept], [expected; 2], "of {text:?}");
        }
    }
}
