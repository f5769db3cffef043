//! Checked bit fields, shared by each packet's encoder and decoder.

use crate::{DecodeError, EncodeError, GpuAddress};

/// Some bits of a dword.
#[derive(Clone, Copy)]
pub(crate) struct Field {
    name: &'static str,
    shift: u32,
    width: u32,
}

impl Field {
    pub const fn new(name: &'static str, shift: u32, width: u32) -> Self {
        Self { name, shift, width }
    }

    pub const fn max(self) -> u32 {
        u32::MAX >> (32 - self.width)
    }

    #[inline]
    pub const fn get(self, word: u32) -> u32 {
        (word >> self.shift) & self.max()
    }

    #[inline]
    pub const fn is_set(self, word: u32) -> bool {
        self.get(word) != 0
    }

    /// Reads a field that stores one less than a count.
    #[inline]
    pub const fn get_count(self, word: u32) -> u64 {
        self.get(word) as u64 + 1
    }

    /// Reads a field that holds the discriminant of one of `choices`.
    pub fn get_choice<T: Copy>(self, word: u32, choices: &[T]) -> Result<T, DecodeError> {
        let value = self.get(word);
        let choice = choices.get(value as usize).copied();
        choice.ok_or(DecodeError::Reserved { field: self.name, value })
    }

    /// Places a flag, or an enum that fits by construction.
    #[inline]
    pub const fn place(self, value: u32) -> u32 {
        debug_assert!(value <= self.max());
        value << self.shift
    }

    #[inline]
    pub fn put(self, value: impl Into<u64>) -> Result<u32, EncodeError> {
        let value = value.into();
        if value > self.max().into() {
            return Err(EncodeError::OutOfRange { field: self.name, value });
        }
        Ok(self.place(value as u32))
    }

    /// Stores one less than `count`, which therefore cannot be zero.
    #[inline]
    pub fn put_count(self, count: impl Into<u64>) -> Result<u32, EncodeError> {
        let value = count.into();
        let refusal = EncodeError::OutOfRange { field: self.name, value };
        self.put(value.wrapping_sub(1)).map_err(|_| refusal)
    }
}

/// Passes `value` on if it is a multiple of `alignment`.
#[inline]
pub(crate) fn multiple(
    field: &'static str,
    value: u64,
    alignment: u32,
) -> Result<u64, EncodeError> {
    if !value.is_multiple_of(alignment.into()) {
        return Err(EncodeError::Misaligned { field, value, alignment });
    }
    Ok(value)
}

/// The two words of an address whose low bits the hardware ignores.
#[inline]
pub(crate) fn aligned(
    field: &'static str,
    address: GpuAddress,
    alignment: u32,
) -> Result<[u32; 2], EncodeError> {
    multiple(field, address.get(), alignment).map(split)
}

pub(crate) const fn split(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}

pub(crate) const fn join(low: u32, high: u32) -> u64 {
    (high as u64) << 32 | low as u64
}

/// The first `N` words.
pub(crate) fn take<const N: usize>(words: &[u32]) -> Result<[u32; N], DecodeError> {
    words.first_chunk().copied().ok_or(DecodeError::Truncated { needed: N })
}

/// The first `needed` words.
pub(crate) fn prefix(words: &[u32], needed: usize) -> Result<&[u32], DecodeError> {
    words.get(..needed).ok_or(DecodeError::Truncated { needed })
}
