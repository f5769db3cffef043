extern crate std;

use super::*;
use std::ffi::CString;

fn ours(format: &str, values: &[u8]) -> String {
    String::from_utf8(render(format.as_bytes(), Values(values))).unwrap()
}

macro_rules! glibc {
    ($format:expr, $value:expr) => {{
        let (format, mut text) = (CString::new($format.as_str()).unwrap(), [0u8; 1024]);
        // SAFETY: the format takes one value of this type.
        let len = unsafe {
            libc::snprintf(text.as_mut_ptr().cast(), text.len(), format.as_ptr(), $value)
        };
        String::from_utf8(text[..len as usize].into()).unwrap()
    }};
}

#[test]
fn numbers_agree_with_glibc() {
    let mut rng = fastrand::Rng::with_seed(1);
    let floats = [
        0.0,
        -0.0,
        0.5,
        1.5,
        2.5,
        1e-5,
        0.0001,
        123456.789,
        1e21,
        1.0 / 3.0,
        5e-324,
        f64::MAX,
        f64::INFINITY,
        f64::NAN,
    ];
    for _ in 0..30_000 {
        let flags: String = "-0#+ '".chars().filter(|_| rng.u8(..4) == 0).collect();
        let size = format!(
            "{}{}",
            ["", "1", "8", "30"][rng.usize(..4)],
            ["", ".", ".1", ".5", ".20"][rng.usize(..5)]
        );
        let word = (rng.i64(..) >> rng.u32(..64)) as u64;
        let spec = format!(
            "<%{flags}{size}{}{}>",
            ["", "h", "hh", "l", "ll", "z"][rng.usize(..6)],
            rng.choice("diuoxXp".bytes()).unwrap() as char
        );
        assert_eq!(ours(&spec, &word.to_le_bytes()), glibc!(spec, word), "{spec} of {word:#x}");

        let value = if rng.bool() {
            floats[rng.usize(..floats.len())]
        } else {
            f64::from_bits(rng.u64(..))
        };
        let spec = format!("<%{flags}{size}{}>", rng.choice("fFeEgGaA".bytes()).unwrap() as char);
        assert_eq!(ours(&spec, &value.to_le_bytes()), glibc!(spec, value), "{spec} of {value:e}");
    }
}

#[test]
fn strings_stars_and_pointers() {
    let words =
        |words: &[i64]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
    assert_eq!(
        ours("%5.2s|%-3c|%s|100%%", b"abcdefgh\0\0\0\0\0\0\0\0x\0\0\0\0\0\0\0%d\0\0\0\0\0\0"),
        "   ab|x  |%d|100%"
    );
    assert_eq!(ours("%*d|%.*d|%n%p %p", &words(&[-3, 7, -1, 8, 0, 255, 0])), "7  |8|0xff (nil)");
}

#[test]
fn a_bad_format_ends_the_text() {
    assert_eq!(ours("a%db%dc", &[0; 8]), "a0b");
    assert_eq!(ours("a%yb", &[0; 8]), "a");
    assert_eq!(ours("a%s", b"unended!"), "a");
    assert_eq!(ours("%99999999999999d", &[0; 8]).len(), MAX_WIDTH);
    let flood = ours(&"%16384c".repeat(2000), &[b'x'; 16_000]);
    assert_eq!(flood.len(), MAX_TEXT_BYTES + MAX_WIDTH);
}
