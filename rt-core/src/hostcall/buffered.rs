//! `printf` by way of a buffer, for kernels compiled with `-mprintf-kind=buffered` (H5).
//!
//! The buffer starts with the bytes used and the bytes available. Each record starts with a word
//! that holds its size (clr: rocprintf.cpp).

use super::format::{Printf, Values};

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

/// Prints the records, up to the first that makes no sense. `format_of` knows the hashes.
pub(super) fn read<'a>(
    buffer: &'a [u8],
    format_of: impl Fn(u64) -> Option<&'a [u8]>,
    mut print: impl FnMut(Printf),
) -> Option<()> {
    let used = u32::from_le_bytes(*buffer.first_chunk()?) as usize;
    let mut records = buffer.get(HEADER_BYTES..)?.get(..used)?;
    while let Some(&control) = records.first_chunk() {
        let control = u32::from_le_bytes(control);
        let (record, rest) = records.split_at_checked((control >> SIZE_SHIFT) as usize)?;
        let mut values = Values(record.get(4..)?);
        let format =
            if control & HASHED != 0 { format_of(values.word()?) } else { values.string() }?;
        print(Printf { to_stderr: control & TO_STDERR != 0, format, values });
        records = rest;
    }
    Some(())
}
