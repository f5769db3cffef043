//! `printf` by way of a buffer, for kernels compiled with `-mprintf-kind=buffered` (H5).
//!
//! The buffer starts with the bytes used and the bytes available. Each record starts with a word
//! that holds its size (clr: rocprintf.cpp).

use super::format::{self, Values};
use crate::{Runtime, code::CodeObject};

const HEADER_BYTES: usize = 8;
const TO_STDERR: u32 = 1;
/// The record has the hash of a format that is in the metadata, instead of the format.
const HASHED: u32 = 2;
const SIZE_SHIFT: u32 = 2;

pub(crate) fn prepare(buffer: &mut [u8]) {
    let available = (buffer.len() - HEADER_BYTES) as u32;
    buffer[..4].fill(0);
    buffer[4..HEADER_BYTES].copy_from_slice(&available.to_le_bytes());
}

/// Prints the records, up to the first that makes no sense.
pub(crate) fn print(runtime: &Runtime, object: &CodeObject, buffer: &[u8]) -> Option<()> {
    let used = u32::from_le_bytes(*buffer.first_chunk()?) as usize;
    let mut records = buffer.get(HEADER_BYTES..)?.get(..used)?;
    while let Some(&control) = records.first_chunk() {
        let control = u32::from_le_bytes(control);
        let (record, rest) = records.split_at_checked((control >> SIZE_SHIFT) as usize)?;
        let mut values = Values(record.get(4..)?);
        let text = if control & HASHED != 0 {
            find_format(object, values.word()?)
        } else {
            values.string()
        };
        format::print(runtime, control & TO_STDERR != 0, text?, values);
        records = rest;
    }
    Some(())
}

/// An entry is `0:0:HASH,FORMAT` (LLVM: AMDGPUEmitPrintf.cpp).
fn find_format(object: &CodeObject, hash: u64) -> Option<&[u8]> {
    object.printf_formats().find_map(|entry| {
        let mut parts = entry.splitn(2, |&byte| byte == b',');
        let digits = str::from_utf8(parts.next()?).ok()?.rsplit(':').next()?;
        parts.next().filter(|_| u64::from_str_radix(digits, 16) == Ok(hash))
    })
}
