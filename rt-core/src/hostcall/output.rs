//! Giving the host what kernels print.

use super::{
    buffered,
    format::{self, Printf, Values},
};
use crate::{Output, Runtime, code::CodeObject};
use alloc::vec::Vec;

/// A pointer, so that a program whose runtime has no output links none of the formats.
#[derive(Clone, Copy)]
pub(crate) struct Formats(fn(&[u8], Values) -> Vec<u8>);

impl Formats {
    pub const ALL: Self = Self(format::render);
}

impl Runtime {
    /// Returns what `printf` would.
    pub(super) fn printf(&self, Printf { to_stderr, format, values }: Printf) -> i64 {
        let (Some(print), Some(Formats(render))) = (&self.0.print, self.0.formats) else {
            return -1;
        };
        let text = render(format, values);
        print(if to_stderr { Output::Stderr } else { Output::Stdout }, &text);
        text.len() as i64
    }

    /// Prints what a kernel of `object` has left in its buffer.
    pub(crate) fn print_buffer(&self, object: &CodeObject, buffer: &[u8]) {
        buffered::read(buffer, |hash| object.printf_format(hash), |call| _ = self.printf(call));
    }
}
