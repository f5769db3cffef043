//! What commands print: text or JSON, either of which is safe on a terminal.

use anyhow::Result;
use serde::Serialize;
use std::fmt::{Display, Write as _};
use std::io::{self, ErrorKind, Write};

/// The option `--json`.
#[derive(clap::Args, Clone, Copy)]
pub struct Format {
    /// Print one JSON object instead of text
    #[arg(long)]
    pub json: bool,
}

impl Format {
    pub fn print(self, report: &(impl Display + Serialize)) -> Result<()> {
        print(&if self.json { json(report)? } else { report.to_string() })
    }
}

/// A reader that has had enough, such as `head`, is no failure.
pub fn print(text: &str) -> Result<()> {
    let mut out = io::stdout();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Printable ASCII only. JSON allows more in strings, but a terminal obeys U+009B and U+202E.
pub fn json(value: &impl Serialize) -> Result<String> {
    let mut text = String::new();
    for unit in serde_json::to_string_pretty(value)?.encode_utf16() {
        match unit {
            ..0x7f => text.push(char::from(unit as u8)),
            _ => write!(text, "\\u{unit:04x}")?,
        }
    }
    Ok(text + "\n")
}

/// Text from outside, with an escape for each character that does not print.
pub fn printable(text: &str) -> String {
    let show = |character: char| match character {
        '"' | '\'' | '\\' => character.to_string(),
        _ => character.escape_debug().to_string(),
    };
    text.chars().map(show).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNRULY: &str = "\"é\" \x1b[2J\x7f\u{9b}\u{202e}😀\n";

    #[test]
    fn json_is_ascii_and_loses_nothing() {
        let text = json(&UNRULY).unwrap();
        assert!(text.trim_end().bytes().all(|byte| (b' '..=b'~').contains(&byte)), "{text}");
        assert_eq!(serde_json::from_str::<String>(&text).unwrap(), UNRULY);
    }

    #[test]
    fn text_keeps_only_what_prints() {
        assert_eq!(printable(UNRULY), r#""é" \u{1b}[2J\u{7f}\u{9b}\u{202e}😀\n"#);
    }
}
