//! The limits on what an image may claim. docs/library.md sets them beside what libraries hold.

use super::{Error, Result};

/// The largest image, before or after decompression, and the largest loaded code object.
pub const MAX_IMAGE_BYTES: u64 = 16 << 30;

/// What is counted, and the most that there may be.
#[derive(Clone, Copy)]
pub(super) struct Limit(&'static str, u64);

pub(super) const IMAGE_BYTES: Limit = Limit("the image's size", MAX_IMAGE_BYTES);
pub(super) const LOADED_BYTES: Limit = Limit("the loaded code object's size", MAX_IMAGE_BYTES);
/// What libzstd accepts by default, and what clang asks for at most.
pub(super) const WINDOW_BYTES: Limit = Limit("the zstd window", 128 << 20);
pub(super) const ENTRIES: Limit = Limit("the number of bundle entries", 1024);
pub(super) const ID_BYTES: Limit = Limit("a bundle entry's id", 256);
pub(super) const SEGMENTS: Limit = Limit("the number of segments", 16);
/// No buffer is aligned to more.
pub(super) const ALIGNMENT: Limit = Limit("a segment's alignment", kfd::LARGE_PAGE_SIZE as u64);
pub(super) const KERNELS: Limit = Limit("the number of kernels", 1 << 20);
/// They may overlap, so only this bounds the work of a launch.
pub(super) const ARGUMENTS: Limit = Limit("the number of a kernel's arguments", 4096);
pub(super) const HIDDEN_ARGUMENTS: Limit = Limit("the number of a kernel's hidden arguments", 64);

/// zstd can make 32,768 bytes of each. A small bundle may do that, as a table of zeros does.
pub(super) fn decompressed_bytes(compressed: usize) -> Limit {
    let limit = (1024 * compressed as u64).clamp(256 << 20, MAX_IMAGE_BYTES);
    Limit("the decompressed bundle's size", limit)
}

impl Limit {
    /// A number that the input gave, unless it is past the limit.
    #[inline]
    pub fn check(self, number: u64) -> Result<usize> {
        let Self(what, limit) = self;
        if number > limit {
            return Err(Error::TooLarge { what, limit });
        }
        Ok(number as usize)
    }

    /// Refuses one more than these.
    pub fn check_room<T>(self, items: &[T]) -> Result<usize> {
        self.check(items.len() as u64 + 1)
    }
}
