//! C's `printf` formats, for hosts that may have no libc. The output is glibc's.

use crate::{Output, Runtime};
use alloc::{format, string::String, vec::Vec};

/// Widths and precisions come from kernels, and are cut to this.
const MAX_WIDTH: usize = 1 << 14;

/// A kernel's arguments: eight bytes for each number, and strings in place, padded to eight (H4).
pub(super) struct Values<'a>(pub &'a [u8]);

impl<'a> Values<'a> {
    pub fn word(&mut self) -> Option<u64> {
        let (word, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(u64::from_le_bytes(*word))
    }

    pub fn string(&mut self) -> Option<&'a [u8]> {
        let len = self.0.iter().position(|&byte| byte == 0)?;
        let string = &self.0[..len];
        self.0 = self.0.get((len + 1).next_multiple_of(8)..).unwrap_or_default();
        Some(string)
    }
}

/// A pointer, so that a program whose runtime has no output links none of the formats.
#[derive(Clone, Copy)]
pub(crate) struct Formats(fn(&[u8], Values) -> Vec<u8>);

impl Formats {
    pub const ALL: Self = Self(render);
}

/// Returns what `printf` would.
pub(super) fn print(runtime: &Runtime, to_stderr: bool, format: &[u8], values: Values) -> i64 {
    let (Some(print), Some(Formats(render))) = (&runtime.0.print, runtime.0.formats) else {
        return -1;
    };
    let text = render(format, values);
    print(if to_stderr { Output::Stderr } else { Output::Stdout }, &text);
    text.len() as i64
}

/// The text ends where the values run out, or at a conversion that C lacks.
fn render(mut format: &[u8], mut values: Values) -> Vec<u8> {
    let mut text = Vec::new();
    while let Some(&byte) = format.split_off_first() {
        if byte != b'%' {
            text.push(byte);
        } else if Spec::parse(&mut format, &mut values)
            .and_then(|spec| spec.write(&mut text, &mut values))
            .is_none()
        {
            break;
        }
    }
    text
}

/// One conversion.
#[derive(Default)]
struct Spec {
    left: bool,
    zeros: bool,
    alternate: bool,
    /// What stands before a number that is not negative.
    plus: &'static str,
    width: usize,
    precision: Option<usize>,
    bits: u32,
    conversion: u8,
}

impl Spec {
    fn parse(format: &mut &[u8], values: &mut Values) -> Option<Self> {
        fn take(format: &mut &[u8], set: &[u8]) -> Option<u8> {
            set.contains(format.first()?).then(|| format.split_off_first().copied())?
        }
        let mut number = |format: &mut &[u8]| match take(format, b"*") {
            Some(_) => Some(values.word()? as i32),
            None => Some(
                core::iter::from_fn(|| take(format, b"0123456789")).fold(0i32, |number, digit| {
                    number.saturating_mul(10).saturating_add((digit - b'0').into())
                }),
            ),
        };
        let mut spec = Self { bits: 32, ..Self::default() };
        while let Some(flag) = take(format, b"-0#+ ") {
            match flag {
                b'-' => spec.left = true,
                b'0' => spec.zeros = true,
                b'#' => spec.alternate = true,
                b'+' => spec.plus = "+",
                _ => spec.plus = if spec.plus.is_empty() { " " } else { spec.plus },
            }
        }
        let width = number(format)?;
        (spec.left, spec.width) =
            (spec.left || width < 0, MAX_WIDTH.min(width.unsigned_abs() as usize));
        if take(format, b".").is_some() {
            spec.precision =
                usize::try_from(number(format)?).ok().map(|precision| precision.min(MAX_WIDTH));
        }
        while let Some(length) = take(format, b"hlLjztq") {
            spec.bits = if length == b'h' { (spec.bits / 2).max(8) } else { 64 };
        }
        spec.conversion = *format.split_off_first()?;
        Some(spec)
    }

    fn write(mut self, text: &mut Vec<u8>, values: &mut Values) -> Option<()> {
        match self.conversion {
            b'%' => text.push(b'%'),
            b'n' => _ = values.word()?,
            b'c' => self.pad(text, &[values.word()? as u8]),
            b's' => {
                // Buffered printf gives a null string no bytes at all, which shows only at the end.
                let string = if values.0.is_empty() { &[] } else { values.string()? };
                self.pad(
                    text,
                    string.get(..self.precision.unwrap_or(usize::MAX)).unwrap_or(string),
                );
            }
            _ => self.number(text, values.word()?)?,
        }
        Some(())
    }

    fn number(&mut self, text: &mut Vec<u8>, word: u64) -> Option<()> {
        let (prefix, body) = match self.conversion {
            b'd' | b'i' | b'u' | b'o' | b'x' | b'X' | b'p' => self.integer(word),
            b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A' => {
                self.float(f64::from_bits(word))
            }
            _ => return None,
        };
        let digits =
            if self.zeros && !self.left { self.width.saturating_sub(prefix.len()) } else { 0 };
        let mut number = format!("{prefix}{body:0>digits$}");
        if self.conversion.is_ascii_uppercase() {
            number.make_ascii_uppercase();
        }
        self.pad(text, number.as_bytes());
        Some(())
    }

    fn pad(&self, text: &mut Vec<u8>, field: &[u8]) {
        let spaces = self.width.saturating_sub(field.len());
        let (before, after) = if self.left { (0, spaces) } else { (spaces, 0) };
        text.resize(text.len() + before, b' ');
        text.extend(field);
        text.resize(text.len() + after, b' ');
    }

    /// What stands before any padding zeros, and what after.
    fn integer(&mut self, word: u64) -> (String, String) {
        let unused = 64 - self.bits;
        let (signed, unsigned) = ((word << unused) as i64 >> unused, word << unused >> unused);
        let (prefix, mut digits) = match self.conversion {
            b'p' if word == 0 => {
                self.zeros = false;
                return (String::new(), "(nil)".into());
            }
            b'p' => ("0x", format!("{word:x}")),
            b'd' | b'i' => {
                (if signed < 0 { "-" } else { self.plus }, format!("{}", signed.unsigned_abs()))
            }
            b'u' => ("", format!("{unsigned}")),
            b'o' => ("", format!("{unsigned:o}")),
            _ => (if self.alternate && unsigned != 0 { "0x" } else { "" }, format!("{unsigned:x}")),
        };
        if let Some(precision) = self.precision {
            self.zeros = false;
            digits = format!("{:0>precision$}", digits.trim_start_matches('0'));
        }
        if self.alternate && self.conversion == b'o' && !digits.starts_with('0') {
            digits.insert(0, '0');
        }
        (prefix.into(), digits)
    }

    fn float(&mut self, value: f64) -> (String, String) {
        let sign = if value.is_sign_negative() { "-" } else { self.plus };
        let (value, precision) = (value.abs(), self.precision.unwrap_or(6));
        if !value.is_finite() {
            self.zeros = false;
            return (sign.into(), if value.is_nan() { "nan" } else { "inf" }.into());
        }
        let fixed = |precision: usize| (format!("{value:.precision$}"), String::new());
        let scientific = |precision: usize| {
            let text = format!("{value:.precision$e}");
            let (digits, exponent) = text.split_once('e').unwrap_or_default();
            (String::from(digits), exponent.parse::<isize>().unwrap_or(0))
        };
        let with_exponent =
            |(digits, exponent): (String, isize)| (digits, format!("e{exponent:+03}"));

        let kind = self.conversion.to_ascii_lowercase();
        let (mut digits, exponent) = match kind {
            b'f' => fixed(precision),
            b'e' => with_exponent(scientific(precision)),
            b'a' => hexadecimal(value, self.precision),
            _ => match scientific(precision.max(1) - 1) {
                (_, exponent) if (-4..precision.max(1) as isize).contains(&exponent) => {
                    fixed((precision.max(1) as isize - 1 - exponent) as usize)
                }
                parts => with_exponent(parts),
            },
        };
        if !digits.contains('.') {
            digits.push('.');
        }
        let shortest =
            (kind == b'g' && !self.alternate) || (kind == b'a' && self.precision.is_none());
        let digits = if shortest { digits.trim_end_matches('0') } else { &digits };
        let digits = if self.alternate { digits } else { digits.trim_end_matches('.') };
        (format!("{sign}{}", if kind == b'a' { "0x" } else { "" }), format!("{digits}{exponent}"))
    }
}

/// The digits and the exponent of `%a`, for a value that is finite and not negative.
fn hexadecimal(value: f64, precision: Option<usize>) -> (String, String) {
    const FRACTION_DIGITS: usize = 13;
    let (biased, fraction) = ((value.to_bits() >> 52) as i64, value.to_bits() & ((1 << 52) - 1));
    let exponent = if value == 0.0 { 0 } else { biased.max(1) - 1023 };
    let precision = precision.unwrap_or(FRACTION_DIGITS);
    let kept = precision.min(FRACTION_DIGITS);
    // Rounds to nearest, and a tie to even.
    let (significand, unit) =
        (u64::from(biased != 0) << 52 | fraction, 1u64 << (4 * (FRACTION_DIGITS - kept)));
    let rounded = (2 * significand + unit - 1 + significand / unit % 2) / (2 * unit);
    let mut digits =
        format!("{rounded:0len$x}{:0<zeros$}", "", len = kept + 1, zeros = precision - kept);
    digits.insert(1, '.');
    (digits, format!("p{exponent:+}"))
}

#[cfg(test)]
mod tests {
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
            let flags: String = "-0#+ ".chars().filter(|_| rng.u8(..4) == 0).collect();
            let size = format!(
                "{}{}",
                ["", "1", "8", "30"][rng.usize(..4)],
                ["", ".", ".1", ".5", ".20"][rng.usize(..5)]
            );
            let word = (rng.i64(..) >> rng.u32(..64)) as u64;
            let spec = format!(
                "<%{flags}{size}{}{}>",
                ["", "h", "hh", "l", "ll", "z"][rng.usize(..6)],
                rng.choice("diuoxX".bytes()).unwrap() as char
            );
            assert_eq!(ours(&spec, &word.to_le_bytes()), glibc!(spec, word), "{spec} of {word:#x}");

            let value = if rng.bool() {
                floats[rng.usize(..floats.len())]
            } else {
                f64::from_bits(rng.u64(..))
            };
            let spec =
                format!("<%{flags}{size}{}>", rng.choice("fFeEgGaA".bytes()).unwrap() as char);
            assert_eq!(
                ours(&spec, &value.to_le_bytes()),
                glibc!(spec, value),
                "{spec} of {value:e}"
            );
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
        assert_eq!(
            ours("%*d|%.*d|%n%p %p", &words(&[-3, 7, -1, 8, 0, 255, 0])),
            "7  |8|0xff (nil)"
        );
    }

    #[test]
    fn a_bad_format_ends_the_text() {
        assert_eq!(ours("a%db%dc", &[0; 8]), "a0b");
        assert_eq!(ours("a%yb", &[0; 8]), "a");
        assert_eq!(ours("a%s", b"unended!"), "a");
        assert_eq!(ours("%99999999999999d", &[0; 8]).len(), MAX_WIDTH);
    }
}
