//! Compressed offload bundles (CCOB), as `clang --offload-compress` writes them.
//!
//! The header is the magic number, a 16-bit version and method, the file's size, the plain
//! bundle's size and a 64-bit hash. Version 1 lacks the file's size. Sizes are 32 bits wide until
//! version 3.

use super::{Error, Result, image::Source, limits};
use alloc::{boxed::Box, vec, vec::Vec};
use miniz_oxide::inflate::{
    TINFLStatus,
    core::{DecompressorOxide, decompress as inflate, inflate_flags::*},
};
use ruzstd::{
    decoding::{BlockDecodingStrategy, FrameDecoder},
    io::Read,
};

pub(super) const MAGIC: &[u8] = b"CCOB";

const DAMAGED: Error = Error::Malformed("its compressed data is invalid, or has the wrong length");

enum Method {
    Zlib,
    Zstd,
}

struct Header {
    method: Method,
    /// Where the compressed data starts.
    data: u64,
    file_size: Option<u64>,
    plain_size: u64,
}

impl Header {
    fn read(source: Source<'_, '_>) -> Result<Self> {
        let (version, method) = (source.number(4, 2)? as u16, source.number(6, 2)? as u16);
        let unsupported = || Error::UnsupportedCompression { version, method };
        let (file_size, plain_size, data) = match version {
            1 => (None, source.number(8, 4)?, 20),
            2 => (Some(source.number(8, 4)?), source.number(12, 4)?, 24),
            3 => (Some(source.number(8, 8)?), source.number(16, 8)?, 32),
            _ => return Err(unsupported()),
        };
        let method = match method {
            0 => Method::Zlib,
            1 => Method::Zstd,
            _ => return Err(unsupported()),
        };
        if file_size.is_some_and(|size| size < data) {
            return Err(Error::Malformed("it is shorter than its own header"));
        }
        Ok(Self { method, data, file_size, plain_size })
    }
}

pub(super) fn length(source: Source<'_, '_>) -> Result<u64> {
    let header = Header::read(source)?;
    match (header.file_size, &header.method) {
        (Some(size), _) => Ok(size),
        (None, Method::Zlib) => zlib_end(source, &header),
        (None, Method::Zstd) => zstd_end(source, header.data),
    }
}

/// Only inflating finds the end, and only a byte at a time reads nothing past it.
fn zlib_end(source: Source<'_, '_>, header: &Header) -> Result<u64> {
    let flags = TINFL_FLAG_PARSE_ZLIB_HEADER | TINFL_FLAG_HAS_MORE_INPUT;
    let (mut state, mut window) = (Box::<DecompressorOxide>::default(), vec![0; 32 << 10]);
    let (mut at, mut written) = (header.data, 0);
    while written as u64 <= header.plain_size {
        let position = written % window.len();
        let (status, read, wrote) =
            inflate(&mut state, source.read(at, 1)?, &mut window, position, flags);
        (at, written) = (at + read as u64, written + wrote);
        match status {
            TINFLStatus::Done => return Ok(at),
            TINFLStatus::NeedsMoreInput | TINFLStatus::HasMoreOutput => {}
            _ => break,
        }
    }
    Err(DAMAGED)
}

/// The header of a zstd frame (RFC 8878, 3.1.1.1).
struct Frame {
    /// None if it is the size of the contents.
    window: Option<u64>,
    first_block: u64,
    checksum_bytes: u64,
}

impl Frame {
    fn read(source: Source<'_, '_>, start: u64) -> Result<Self> {
        let [descriptor, window] = [source.number(start + 4, 1)?, source.number(start + 5, 1)?];
        if source.number(start, 4)? != 0xFD2F_B528 {
            return Err(DAMAGED);
        }
        let single_segment = descriptor >> 5 & 1;
        let dictionary_bytes = [0, 1, 2, 4][descriptor as usize & 3];
        let size_bytes = [single_segment, 2, 4, 8][descriptor as usize >> 6];
        Ok(Self {
            window: (single_segment == 0).then_some((8 + (window & 7)) << (7 + (window >> 3))),
            first_block: start + 5 + (1 - single_segment) + dictionary_bytes + size_bytes,
            checksum_bytes: descriptor & 4,
        })
    }
}

/// Steps over a frame's blocks (RFC 8878, 3.1.1.2).
fn zstd_end(source: Source<'_, '_>, start: u64) -> Result<u64> {
    let Frame { first_block: mut at, checksum_bytes, .. } = Frame::read(source, start)?;
    loop {
        let block = source.number(at, 3)?;
        let (is_last, is_run) = (block & 1 == 1, block >> 1 & 3 == 1);
        at += 3 + if is_run { 1 } else { block >> 3 };
        if is_last {
            return Ok(at + checksum_bytes);
        }
    }
}

/// The plain bundle. Memory is reserved for the size in the header, but touched only as data comes.
pub(super) fn decompress(image: &[u8]) -> Result<Vec<u8>> {
    let source = Source(&|len| image.get(..len));
    let header = Header::read(source)?;
    let end = header.file_size.unwrap_or(image.len() as u64).max(header.data);
    let data = source.read(header.data, end - header.data)?;
    let size = limits::decompressed_bytes(data.len()).check(header.plain_size)?;
    let mut plain = Vec::new();
    plain.try_reserve_exact(size)?;
    match header.method {
        Method::Zlib => decompress_zlib(data, &mut plain, size)?,
        Method::Zstd => {
            let window = Frame::read(source, header.data)?.window.unwrap_or(header.plain_size);
            decompress_zstd(data, limits::WINDOW_BYTES.check(window)?, &mut plain, size)?
        }
    }
    if plain.len() == size { Ok(plain) } else { Err(DAMAGED) }
}

fn decompress_zlib(mut data: &[u8], plain: &mut Vec<u8>, size: usize) -> Result<()> {
    let flags = TINFL_FLAG_PARSE_ZLIB_HEADER | TINFL_FLAG_USING_NON_WRAPPING_OUTPUT_BUF;
    let mut state = Box::<DecompressorOxide>::default();
    loop {
        let position = plain.len();
        plain.resize(size.min(position + (1 << 20)), 0);
        let (status, read, wrote) = inflate(&mut state, data, plain, position, flags);
        plain.truncate(position + wrote);
        data = &data[read..];
        match status {
            TINFLStatus::Done => return Ok(()),
            TINFLStatus::HasMoreOutput if wrote > 0 => {}
            _ => return Err(DAMAGED),
        }
    }
}

fn decompress_zstd(mut data: &[u8], window: usize, plain: &mut Vec<u8>, size: usize) -> Result<()> {
    // The decoder doubles its window and has buffers for a block, and panics if memory is short:
    // see first that it is not. Unused, the trial would be optimised away.
    let mut trial = Vec::<u8>::new();
    trial.try_reserve_exact((2 * window.next_power_of_two()).max(1 << 20))?;
    drop(core::hint::black_box(trial));
    let mut decoder = Box::new(FrameDecoder::new());
    decoder.set_max_window_size(window as u64);
    decoder.init(&mut data).map_err(|_| DAMAGED)?;
    while !decoder.is_finished() {
        let one = BlockDecodingStrategy::UptoBlocks(1);
        decoder.decode_blocks(&mut data, one).map_err(|_| DAMAGED)?;
        let (position, ready) = (plain.len(), decoder.can_collect());
        if ready > size - position {
            return Err(DAMAGED);
        }
        plain.resize(position + ready, 0);
        decoder.read_exact(&mut plain[position..]).map_err(|_| DAMAGED)?;
    }
    Ok(())
}
