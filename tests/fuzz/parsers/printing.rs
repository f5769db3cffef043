//! What kernels send to `printf`. These parts of the core are private, so their files are compiled here.

#[path = "../../../rt-core/src/hostcall/buffered.rs"]
mod buffered;
#[path = "../../../rt-core/src/hostcall/format.rs"]
mod format;
#[path = "../../../rt-core/src/hostcall/messages.rs"]
mod messages;

use crate::Target;
use format::{Printf, Values, render};
use messages::{Messages, Request};
use zerocopy::FromBytes;

const FORMATS: [&str; 4] =
    ["%d %5.2s %-#8llx|%c\n", "%+.3e %s %010g %#a", "%*hhu%s%.*f", "%p%s%n%%%o %E"];
const WORDS: &str = "% %% %d %s %f %g %a %e %x %c %p %* .* . # - + 0 ' hh ll 99999";

pub const FORMAT: Target = Target {
    name: "printf",
    seeds: || FORMATS.map(call).into(),
    words: WORDS,
    run: |call| {
        let mut values = Values(call);
        let Some(format) = values.string() else { return false };
        let text = render(format, values);
        let literal = format.split(|&byte| byte == b'%').next().unwrap();
        assert!(text.starts_with(literal) && (literal != format || text == format));
        // Without a conversion, it tests little.
        literal != format && text.len() > literal.len()
    },
    // A field of 16 KiB for each word, in a vector that doubles.
    memory_per_byte: 8 << 10,
    rounds: 5000,
};

pub const HOSTCALL: Target = Target {
    name: "hostcall",
    seeds: || FORMATS.map(|format| pieces(&[&[0; 8], &call(format)[..]].concat())).into(),
    words: WORDS,
    run: |requests| {
        let mut messages = Messages::default();
        requests.chunks_exact(size_of::<Request>()).all(|request| {
            let request = Request::read_from_bytes(request).unwrap();
            messages.receive(request, print).is_some()
        })
    },
    ..FORMAT
};

pub const BUFFER: Target = Target {
    name: "printf-buffer",
    seeds: || FORMATS.map(|format| buffer(&call(format))).into(),
    words: WORDS,
    run: |buffer| {
        let format_of = |hash| FORMATS.get(hash as usize).map(|format| format.as_bytes());
        buffered::read(buffer, format_of, |call| _ = print(call)).is_some()
    },
    ..FORMAT
};

fn print(Printf { to_stderr, format, values }: Printf) -> i64 {
    render(format, values).len() as i64 + i64::from(to_stderr)
}

/// A format, and values that suit any of [`FORMATS`].
fn call(format: &str) -> Vec<u8> {
    let mut call = format.as_bytes().to_vec();
    call.resize((format.len() + 1).next_multiple_of(8), 0);
    let values = [12, u64::from_le_bytes(*b"string\0\0"), 17, (-1e300f64 / 3.0).to_bits(), 1, 99];
    call.extend(values.map(u64::to_le_bytes).as_flattened());
    call
}

/// The requests that carry a message, which is the host's first (H4).
fn pieces(message: &[u8]) -> Vec<u8> {
    let (mut requests, last) = (Vec::new(), (message.len() - 1) / 56);
    for (index, piece) in message.chunks(56).enumerate() {
        let first = usize::from(index == 0) | usize::from(index == last) << 1;
        requests.extend((first | (piece.len() / 8) << 5 | 1 << 8).to_le_bytes());
        requests.extend(piece);
        requests.resize(64 * (index + 1), 0);
    }
    requests
}

/// One record that holds its format, and one that has a hash instead (H5).
fn buffer(call: &[u8]) -> Vec<u8> {
    let mut buffer = vec![0; 8];
    buffered::prepare(&mut buffer);
    for (flags, record) in [(1, call), (2, &[0; 40])] {
        buffer.extend(((4 + record.len() as u32) << 2 | flags).to_le_bytes());
        buffer.extend(record);
    }
    let used = buffer.len() as u32 - 8;
    buffer[..4].copy_from_slice(&used.to_le_bytes());
    buffer
}
