//! Telling images apart, and finding where they end.
//!
//! HIP passes an image as a pointer with no length. Each format's headers give the length, so it
//! can be found by asking for ever longer prefixes, none of which goes past the end.

use super::{Error, Result, bundle, compressed, elf, limits};
use core::{iter, ptr::NonNull, slice};

/// The kinds of image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// An ELF file: a code object, or a host's program or library.
    Elf,
    /// A plain offload bundle.
    Bundle,
    /// A compressed offload bundle.
    CompressedBundle,
}

impl Format {
    /// The format that `bytes` start like.
    pub fn of(bytes: &[u8]) -> Result<Self> {
        Self::detect(|magic| bytes.starts_with(magic))
    }

    fn detect(starts_with: impl Fn(&[u8]) -> bool) -> Result<Self> {
        let magics = [
            (Self::Elf, &b"\x7fELF"[..]),
            (Self::Bundle, bundle::MAGIC),
            (Self::CompressedBundle, compressed::MAGIC),
        ];
        let found = magics.into_iter().find(|(_, magic)| starts_with(magic));
        found.map(|(format, _)| format).ok_or(Error::Unrecognised)
    }
}

/// An image whose length is not known yet.
#[derive(Clone, Copy)]
pub(super) struct Source<'a, 'f>(pub &'f dyn Fn(usize) -> Option<&'a [u8]>);

impl<'a> Source<'a, '_> {
    /// The `len` bytes at `offset`.
    pub fn read(self, offset: u64, len: u64) -> Result<&'a [u8]> {
        let needed = limits::IMAGE_BYTES.check(offset.saturating_add(len))?;
        let bytes = (self.0)(needed).and_then(|prefix| prefix.get(offset as usize..needed));
        let Some(bytes) = bytes else { return Err(Error::Truncated { needed }) };
        Ok(bytes)
    }

    /// The little-endian number of `len` bytes at `offset`.
    #[inline]
    pub fn number(self, offset: u64, len: u64) -> Result<u64> {
        let mut bytes = [0; 8];
        bytes[..len as usize].copy_from_slice(self.read(offset, len)?);
        Ok(u64::from_le_bytes(bytes))
    }
}

/// The whole of an image, given a function that returns its first `len` bytes, or `None` if there
/// are not that many.
pub fn image_from<'a>(prefix: &dyn Fn(usize) -> Option<&'a [u8]>) -> Result<&'a [u8]> {
    let source = Source(prefix);
    // A byte at a time, since what is not an image may be shorter than any magic number.
    let byte = |at: usize| prefix(at + 1)?.get(at);
    let starts_with = |magic: &[u8]| (0..magic.len()).all(|at| byte(at) == Some(&magic[at]));
    let len = match Format::detect(starts_with)? {
        Format::Elf => elf::length(source)?,
        Format::Bundle => bundle::length(source)?,
        Format::CompressedBundle => compressed::length(source)?,
    };
    source.read(0, len)
}

/// The whole of the image at `start`. Only its headers are read, unless it is a compressed bundle
/// of version 1, which does not record its length.
///
/// # Safety
///
/// The memory stays valid and unchanged for `'a`. If it starts with an image's magic number, it is
/// as long as that image's headers say. If not, it reaches the first byte that shows so.
pub unsafe fn image_at<'a>(start: NonNull<u8>) -> Result<&'a [u8]> {
    // SAFETY: `image_from` asks only for lengths that the caller has vouched for.
    image_from(&|len| Some(unsafe { slice::from_raw_parts(start.as_ptr(), len) }))
}

/// The images in a file: the file itself, or if it is a host's program, library or object file,
/// the bundles of its `.hip_fatbin` section. An error ends the sequence.
pub fn images(file: &[u8]) -> Result<impl Iterator<Item = Result<&[u8]>>> {
    let (mut rest, several) = match Format::of(file)? {
        Format::Elf if !elf::is_for_gpu(file) => (elf::fat_binary(file)?, true),
        _ => (file, false),
    };
    Ok(iter::from_fn(move || {
        // The linker pads between the bundles of different translation units.
        let here = &rest[rest.iter().position(|&byte| byte != 0)?..];
        let image = image_from(&|len| here.get(..len));
        rest = match image {
            Ok(image) if several => &here[image.len()..],
            _ => &[],
        };
        Some(image)
    }))
}
