//! The room that work takes in a queue's two rings.

use super::{ARGUMENT_BYTES, CHUNKS};

/// The most that one piece of work may take from the argument ring.
pub(crate) const MAX_ARGUMENT_BYTES: u32 = (ARGUMENT_BYTES / CHUNKS / 4) as u32;

/// What a piece of work takes from the rings.
#[derive(Clone, Copy)]
pub(crate) struct Need {
    pub packets: u32,
    /// A multiple of the alignment.
    pub(super) bytes: u32,
    /// One less than the alignment.
    pub(super) mask: u32,
}

impl Need {
    /// A whole cache line each, which also covers scalar loads that read past the last argument.
    const MIN_ALIGNMENT: u32 = 64;

    /// Whether it is one packet, and arguments that may start wherever others end.
    pub fn is_simple(self) -> bool {
        self.packets == 1 && self.mask < Self::MIN_ALIGNMENT
    }

    /// The same for one that [`is_simple`](Self::is_simple), in a form that is quicker to check.
    #[inline(always)]
    pub fn simple(self) -> Self {
        Self { packets: 1, mask: 0, ..self }
    }

    /// The same, with room for a marker before it.
    pub fn after_marker(self) -> Self {
        self.and_packets(1)
    }

    /// The same, with room for more packets.
    pub fn and_packets(self, packets: u32) -> Self {
        Self { packets: self.packets + packets, ..self }
    }

    /// The same arguments, followed by `bytes` more. Also gives the offset of those.
    pub fn extended(self, bytes: usize) -> Option<(Self, u32)> {
        let total = self.bytes.checked_add(bytes.try_into().ok()?)?;
        Some((Self::with_arguments(total, self.mask + 1)?, self.bytes))
    }

    pub fn argument_bytes(self) -> usize {
        self.bytes as usize
    }

    pub fn alignment(self) -> usize {
        self.mask as usize + 1
    }

    pub const fn packets(packets: u32) -> Self {
        Self { packets, bytes: 0, mask: 0 }
    }

    /// One packet and its arguments, if they fit.
    pub fn with_arguments(bytes: u32, alignment: u32) -> Option<Self> {
        let alignment = alignment.max(Self::MIN_ALIGNMENT);
        let bytes = bytes.max(1).checked_next_multiple_of(alignment)?;
        let fits = bytes <= MAX_ARGUMENT_BYTES
            && alignment.is_power_of_two()
            && alignment as usize <= kfd::PAGE_SIZE;
        fits.then_some(Self { packets: 1, bytes, mask: alignment - 1 })
    }
}
