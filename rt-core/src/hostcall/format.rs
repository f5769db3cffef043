//! C's `printf` formats, for hosts that may have no libc. The output is glibc's.

use alloc::{format, string::String, vec::Vec};

/// Widths and precisions come from kernels, and are cut to this.
const MAX_WIDTH: usize = 1 << 14;
/// One call's text ends with the conversion that takes it past this.
const MAX_TEXT_BYTES: usize = 16 << 20;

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

/// One call of `printf`, as a kernel sent it.
pub(super) struct Printf<'a> {
    pub to_stderr: bool,
    pub format: &'a [u8],
    pub values: Values<'a>,
}

/// The text ends where the values run out, or at a conversion that C lacks.
pub(super) fn render(mut format: &[u8], mut values: Values) -> Vec<u8> {
    let mut text = Vec::new();
    while text.len() <= MAX_TEXT_BYTES
        && let Some(&byte) = format.split_off_first()
    {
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
        while let Some(flag) = take(format, b"-0#+ 'I") {
            match flag {
                b'-' => spec.left = true,
                b'0' => spec.zeros = true,
                b'#' => spec.alternate = true,
                b'+' => spec.plus = "+",
                b' ' if spec.plus.is_empty() => spec.plus = " ",
                // The others ask for a locale's digits and groups, and the C locale has none.
                _ => {}
            }
        }
        let width = number(format)?;
        (spec.left, spec.width) =
            (spec.left || width < 0, MAX_WIDTH.min(width.unsigned_abs() as usize));
        if take(format, b".").is_some() {
            spec.precision =
                usize::try_from(number(format)?).ok().map(|precision| precision.min(MAX_WIDTH));
        }
        while let Some(length) = take(format, b"hlLjzZtq") {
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
            b'p' => return self.pointer(word),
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

    fn pointer(&mut self, word: u64) -> (String, String) {
        if word == 0 {
            self.zeros = false;
            return (String::new(), "(nil)".into());
        }
        (self.conversion, self.bits, self.alternate) = (b'x', 64, true);
        let (prefix, digits) = self.integer(word);
        (format!("{}{prefix}", self.plus), digits)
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
#[path = "format/tests.rs"]
mod tests;
