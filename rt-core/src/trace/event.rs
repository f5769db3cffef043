//! Events in Chrome's Trace Event Format, as JSON.
//!
//! A traced launch writes four, so they are put together from pieces rather than by `core::fmt`.

use alloc::string::String;
use core::{fmt::Write, time::Duration};

/// What a trace starts with. Events follow, with commas between them.
pub const HEAD: &str = "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[";
/// What a trace ends with.
pub const TAIL: &str = "\n]}\n";

/// A row of the timeline: a thread, or something that is shown as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Track {
    pub process: u32,
    pub thread: u32,
}

/// An event that is being written. It is one line, whatever its strings hold.
///
/// ```
/// # use rt_core::trace::{Event, Track};
/// # use std::time::Duration;
/// let (mut text, track) = (String::new(), Track { process: 1, thread: 2 });
/// let mut event = Event::slice(&mut text, "hip", "a\"b", track, Duration::ZERO, Duration::from_nanos(1500));
/// assert_eq!(
///     event.number("bytes", 8).finish(),
///     r#"{"ph":"X","cat":"hip","name":"a\"b","pid":1,"tid":2,"ts":0.000,"dur":1.500,"args":{"bytes":8}}"#
/// );
/// ```
pub struct Event<'a> {
    text: &'a mut String,
    has_arguments: bool,
}

impl<'a> Event<'a> {
    /// Starts an event of the format's type `phase`, in place of what `text` held.
    pub fn new(
        text: &'a mut String,
        phase: char,
        category: &'static str,
        name: &str,
        track: Track,
        at: Duration,
    ) -> Self {
        text.clear();
        text.push_str("{\"ph\":\"");
        text.push(phase);
        text.push_str("\",\"cat\":\"");
        text.push_str(category);
        text.push_str("\",\"name\":");
        push_string(text, name);
        text.push_str(",\"pid\":");
        push_number(text, track.process.into());
        text.push_str(",\"tid\":");
        push_number(text, track.thread.into());
        text.push_str(",\"ts\":");
        push_time(text, at);
        Self { text, has_arguments: false }
    }

    /// Something that took time.
    pub fn slice(
        text: &'a mut String,
        category: &'static str,
        name: &str,
        track: Track,
        start: Duration,
        duration: Duration,
    ) -> Self {
        let event = Self::new(text, 'X', category, name, track, start);
        event.text.push_str(",\"dur\":");
        push_time(event.text, duration);
        event
    }

    /// The whole event that gives a track its title. `what` is `process_name` or `thread_name`.
    pub fn title(text: &'a mut String, what: &str, track: Track, title: &str) -> &'a str {
        let mut event = Self::new(text, 'M', "__metadata", what, track, Duration::ZERO);
        event.text("name", title).finish();
        event.text
    }

    /// Pairs it with another: the two ends of an arrow, or of a wait. It precedes any arguments.
    pub(super) fn id(&mut self, id: u64) -> &mut Self {
        self.text.push_str(",\"id\":");
        push_number(self.text, id);
        self
    }

    /// Makes an arrow end at the slice around it, rather than at the next.
    pub(super) fn enclosed(&mut self) -> &mut Self {
        self.text.push_str(",\"bp\":\"e\"");
        self
    }

    fn argument(&mut self, key: &'static str) -> &mut String {
        self.text.push_str(if self.has_arguments { ",\"" } else { ",\"args\":{\"" });
        self.has_arguments = true;
        self.text.push_str(key);
        self.text.push_str("\":");
        self.text
    }

    /// Adds an argument that is a number.
    pub fn number(&mut self, key: &'static str, value: u64) -> &mut Self {
        push_number(self.argument(key), value);
        self
    }

    /// Adds an argument that is any text.
    pub fn text(&mut self, key: &'static str, value: &str) -> &mut Self {
        push_string(self.argument(key), value);
        self
    }

    /// Adds an argument in microseconds.
    pub fn time(&mut self, key: &'static str, value: Duration) -> &mut Self {
        push_time(self.argument(key), value);
        self
    }

    /// Adds an argument that is a size in three dimensions.
    pub fn sizes(&mut self, key: &'static str, sizes: [u32; 3]) -> &mut Self {
        let text = self.argument(key);
        for (before, size) in ['[', ',', ','].into_iter().zip(sizes) {
            text.push(before);
            push_number(text, size.into());
        }
        text.push(']');
        self
    }

    /// Ends it, and gives its text.
    pub fn finish(&mut self) -> &str {
        self.text.push_str(if self.has_arguments { "}}" } else { "}" });
        self.text
    }
}

#[inline(never)]
fn push_number(text: &mut String, number: u64) {
    match number {
        0..10 => text.push(char::from(b'0' + number as u8)),
        _ => text.push_str(itoa::Buffer::new().format(number)),
    }
}

/// The format counts microseconds.
#[inline(never)]
fn push_time(text: &mut String, time: Duration) {
    let nanos = time.as_nanos() as u64;
    push_number(text, nanos / 1000);
    text.push('.');
    for unit in [100, 10, 1] {
        text.push(char::from(b'0' + (nanos / unit % 10) as u8));
    }
}

/// Beyond what JSON asks, it escapes all that a terminal would obey or an editor take for a new line.
#[inline(never)]
fn push_string(text: &mut String, string: &str) {
    let is_plain = |byte: u8| (b' '..=b'~').contains(&byte) & (byte != b'"') & (byte != b'\\');
    text.push('"');
    // With no early exit, the test is made on many bytes at once.
    if string.bytes().fold(true, |all, byte| all & is_plain(byte)) {
        text.push_str(string);
    } else {
        for unit in string.encode_utf16() {
            match u8::try_from(unit) {
                Ok(byte) if is_plain(byte) => text.push(byte.into()),
                Ok(byte @ (b'"' | b'\\')) => text.extend(['\\', byte.into()]),
                _ => _ = write!(text, "\\u{unit:04x}"),
            }
        }
    }
    text.push('"');
}
